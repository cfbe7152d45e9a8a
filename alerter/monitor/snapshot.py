"""All that a monitor remembers, as bytes.

A snapshot is a cache of the logs. Its version is a digest of the types that it is made of, the built-in rules' states
among them, so no change to one can be forgotten: the snapshot is refused, and the logs are read again.
"""

import hashlib
from collections.abc import Iterator
from functools import cache

import msgspec
from msgspec import Struct, field
from msgspec.inspect import CustomType, EnumType, Field, Type, multi_type_info

from alerter.incidents.case import Cases
from alerter.parsing.decoder import DecoderState
from alerter.rules import built_in
from alerter.run.curve import Floats
from alerter.run.tracking import RunState


class SnapshotError(Exception):
    """The snapshot is outdated or damaged. Read the logs again."""


class Snapshot(Struct):
    run: RunState
    cases: Cases = field(default_factory=Cases)
    rules: dict[str, bytes] = {}  # each one's own state
    decoders: dict[str, DecoderState] = {}
    generations: dict[str, int] = {}
    peeks: dict[str, float] = {}  # when to look at each file's unfinished end
    version: str = ""


def encode(snapshot: Snapshot) -> bytes:
    snapshot.version = version()
    return msgspec.msgpack.encode(snapshot, enc_hook=Floats.tobytes)


def decode(data: bytes) -> Snapshot:
    try:
        snapshot = msgspec.msgpack.decode(data, type=Snapshot, dec_hook=lambda _, packed: Floats(packed))
    except (msgspec.DecodeError, ValueError, TypeError) as error:
        raise SnapshotError(str(error)) from error
    if snapshot.version != version():
        raise SnapshotError("it was made of other types")
    return snapshot


@cache
def version() -> str:
    return digest(Snapshot, *(rule.State for _, rule in sorted(built_in().items())))


def digest(*types: type) -> str:
    """It changes with the name, order or type of any field that these types hold, however deep."""
    return hashlib.blake2b(" ".join(_describe(multi_type_info(types), set())).encode(), digest_size=8).hexdigest()


def _describe(part: object, seen: set[int]) -> Iterator[str]:
    if isinstance(part, tuple):
        for each in part:
            yield from _describe(each, seen)
    elif isinstance(part, Field):
        yield part.name
        yield from _describe(part.type, seen)
    elif isinstance(part, EnumType):
        yield from (repr(member.value) for member in part.cls)
    elif isinstance(part, Type):
        yield type(part).__name__
        if id(part) not in seen and not isinstance(part, CustomType):
            seen.add(id(part))
            yield from _describe(msgspec.structs.astuple(part), seen)
