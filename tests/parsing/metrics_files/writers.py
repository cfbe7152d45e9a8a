"""Writes metrics files by the formats' definitions, with none of the code under test."""

import json
import struct
import zlib

import google_crc32c
import msgspec

from alerter.model import Sample
from alerter.parsing.decoder import DecoderState, open_decoder, restore_decoder
from tests.parsing.reading import DIALECT

TFEVENTS = "runs/a/events.out.tfevents.1900000000.node7.4242.0"
WANDB = "wandb/run-20300317_174640-a1b2/run-a1b2.wandb"
START = 1_900_000_000
BLOCK = 32 << 10


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    """A protobuf field. An int is a varint and a float a double."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def _masked(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def tf_header(length):
    return struct.pack("<Q", length) + _masked(struct.pack("<Q", length))


def tf_record(payload):
    return tf_header(len(payload)) + payload + _masked(payload)


def tf_event(step, *fields):
    return tf_record(field(1, float(START + step)) + field(2, step) + b"".join(fields))


def tf_value(step, tag, value_fields):
    return tf_event(step, field(5, field(1, field(1, tag) + value_fields)))


def scalars(step, values):
    """A record for each scalar, as PyTorch writes them."""
    return b"".join(tf_value(step, tag, b"\x15" + struct.pack("<f", value)) for tag, value in values.items())


def wandb_file(*records):
    data = bytearray(b":W&B\xe1\xbe\x00")
    for record in records:
        is_first = True
        while is_first or record:
            if (room := BLOCK - len(data) % BLOCK) < 7:
                data += bytes(room)
                continue
            chunk, record = record[: room - 7], record[room - 7 :]
            kind = (2 if record else 1) if is_first else (3 if record else 4)
            data += struct.pack("<IHB", zlib.crc32(bytes([kind]) + chunk), len(chunk), kind) + chunk
            is_first = False
    return bytes(data)


def history(call, values):
    """A key that is a tuple is nested."""
    items = []
    for key, value in (values | {"_step": call, "_timestamp": START + call}).items():
        name = b"".join(field(2, part) for part in key) if isinstance(key, tuple) else field(1, key)
        items.append(field(1, name + field(16, json.dumps(value))))
    return field(2, b"".join(items))


def console(text, *, stream=0, second=0):
    return field(13, field(1, stream) + field(2, field(1, START + second)) + field(3, text))


def stats(second):
    return field(7, field(2, field(1, START + second)))


def exit_code(code):
    return field(18, field(1, code))


def read(path, data, dialect=DIALECT):
    decoder = open_decoder(path, dialect)
    return decoder.feed(data) + decoder.finish()


def steps(path, data, dialect=DIALECT):
    return [(it.step, it.metrics) for it in read(path, data, dialect) if isinstance(it, Sample)]


def restored(decoder):
    state = msgspec.msgpack.decode(msgspec.msgpack.encode(decoder.state), type=DecoderState)
    return restore_decoder(state, DIALECT)
