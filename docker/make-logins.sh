#!/bin/sh
# Gives the three services, and each meter named as an argument, a random password in
# secrets/logins/NAME. A password that exists is kept.
#
# It also gives each meter a key in secrets/keys/ID, and writes secrets/keyrings/ from those files.
# One holds a key on each line, the newest last; an empty one revokes its meter.
set -eu
cd "$(dirname "$0")"

# The outer folder keeps this machine's other users out. What is inside must be readable by the
# containers' users, and each container is given only its own part.
mkdir -p secrets
chmod 700 secrets
umask 022
mkdir -p secrets/logins secrets/keys secrets/keyrings

random() {
  od -An -v -N"$1" -tx1 /dev/urandom | tr -d ' \n'
}

for name in centre eavesdropper fleet "$@"; do
  case "$name" in
    "" | -* | *[!A-Za-z0-9_-]*)
      echo "make-logins.sh: a name may hold only letters, digits, _ and -: $name" >&2
      exit 2
      ;;
  esac
  if [ ! -s "secrets/logins/$name" ]; then
    random 24 >"secrets/logins/$name"
    echo "made secrets/logins/$name"
  fi
done

# keyring NAME ID...: written in place, so that a running container sees the change.
keyring() {
  file="secrets/keyrings/$1.json"
  shift
  entries=""
  for id; do
    keys=$(awk 'NF { printf "%s\"%s\"", comma, $1; comma = ", " }' "secrets/keys/$id")
    [ "$id" != centre ] || id=/centre
    entries="$entries${entries:+, }\"$id\": [$keys]"
  done
  printf '{"format": "netsim keyring", "version": 1, "keys": {%s}}\n' "$entries" >"$file"
}

fleet=$(sed -n '/^user fleet$/,/^$/s|^topic write netsim/reports/||p' mosquitto/acl)
meters=$(ls secrets/logins | grep -vx -e centre -e eavesdropper -e fleet || true)
for name in centre $fleet $meters; do
  [ -e "secrets/keys/$name" ] || echo "$(random 32)" >"secrets/keys/$name"
done
keyring centre centre $fleet $meters
keyring fleet $fleet
for name in $meters; do
  keyring "$name" "$name"
done
