# A broker, an emulated fleet, a legitimate centre and an eavesdropper.
# Run ./make-logins.sh first: there are no default passwords or keys. See docs/docker.md.
name: netsim

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-netsim: &netsim
  <<: *confined
  build:
    context: ..
    dockerfile: docker/Dockerfile
  configs:
    - source: scenario
      target: /scenario.toml
  depends_on: [broker]

services:
  broker:
    <<: *confined
    image: eclipse-mosquitto:2.0
    user: "1883:1883"
    entrypoint: [sh, /config/start.sh, /logins]
    command: []
    ports: ["127.0.0.1:${NETSIM_PORT:-1883}:1883"]
    volumes:
      - ./mosquitto:/config:ro
      - type: bind
        source: ./secrets/logins
        target: /logins
        read_only: true
        bind: {create_host_path: false}

  centre:
    <<: *netsim
    command: >-
      mqtt fuse /scenario.toml --broker mqtt://centre@broker:1883 --patience 60
      --password-file /run/secrets/centre --centre lfc --journal /data/centre.db
      --keyring /run/secrets/centre.json
    secrets: [centre, centre.json]
    volumes: ["centre:/data"]

  eavesdropper:
    <<: *netsim
    command: >-
      mqtt fuse /scenario.toml --broker mqtt://eavesdropper@broker:1883 --patience 60
      --password-file /run/secrets/eavesdropper --centre efc --journal /data/eavesdropper.db
    secrets: [eavesdropper]
    volumes: ["eavesdropper:/data"]

  fleet:
    <<: *netsim
    command: >-
      mqtt meters /scenario.toml --broker mqtt://fleet@broker:1883 --patience 60
      --password-file /run/secrets/fleet --meter meter --hypothesis ${NETSIM_HYPOTHESIS:-h0}
      --keyring /run/secrets/fleet.json
    secrets: [fleet, fleet.json]

configs:
  scenario: {file: ./scenario.toml}

secrets:
  centre: {file: ./secrets/logins/centre}
  eavesdropper: {file: ./secrets/logins/eavesdropper}
  fleet: {file: ./secrets/logins/fleet}
  centre.json: {file: ./secrets/keyrings/centre.json}
  fleet.json: {file: ./secrets/keyrings/fleet.json}

volumes:
  centre:
  eavesdropper:
