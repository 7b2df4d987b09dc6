"""The keyed format as docs/firmware.md gives it. It shares no code with netsim's."""

import hashlib
import json
import struct
import time

from cryptography.hazmat.primitives.ciphers.aead import AESSIV


def keyed(scenario):
    return scenario.replace("[[sensors]]", '[[sensors]]\ncipher = "keyed"')


def keys_in(file):
    content = json.loads(file.read_text())
    keys = content.get("keyring", content)["keys"]
    return {name: [*map(bytes.fromhex, own)] for name, own in keys.items()}


def seal(key, place, number, content):
    header = b"\1" + hashlib.sha256(key).digest()[:4] + number.to_bytes(8)
    return header + AESSIV(key).encrypt(content, [header + place.encode()])


def unseal(keys, place, payload):
    key = next(each for each in keys if hashlib.sha256(each).digest()[:4] == payload[1:5])
    content = AESSIV(key).decrypt(payload[13:], [payload[:13] + place.encode()])
    return int.from_bytes(payload[5:13]), content


def report(key, sensor, seq, symbols, boot="b", first=0, slots=(), design="", age=0, when=None):
    microseconds = time.time_ns() // 1000 if when is None else round(when * 1e6)
    head = struct.pack(">QQf8sB", microseconds, first, age, design.encode(), len(boot))
    body = bytes(symbols) + b"".join(slot.to_bytes(4) for slot in slots)
    return seal(key, f"reports/{sensor}", seq, head + boot.encode() + body)


def ack(key, sensor, seq, following, boot, refused="", when=None):
    head = struct.pack(">QQB", round((when or time.time()) * 1e6), following, len(boot))
    return seal(key, f"acks/{sensor}", seq, head + (boot + refused).encode())


def answer(keys, sensor, payload):
    seq, content = unseal(keys, f"acks/{sensor}", payload)
    _, following, length = struct.unpack_from(">QQB", content)
    boot, refused = content[17 : 17 + length].decode(), content[17 + length :].decode()
    return {"seq": seq, "next": following, "boot": boot, "refused": refused}
