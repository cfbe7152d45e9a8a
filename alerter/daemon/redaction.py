"""Takes tokens out of a snapshot before it is stored, since a snapshot holds a run's last few lines as printed."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec

from alerter.sinks.text import mask, may_need_masking

_MIN_TEXT_LENGTH = 12  # anything shorter is a name of ours, or too short to hold a token
_NUMBERS = frozenset((float, int))


def redacted(snapshot: bytes, secrets: Collection[str], names: Collection[str]) -> bytes:
    """`names` identify the run and its files, and stay as they are."""
    if not may_need_masking(snapshot, secrets):
        return snapshot

    def clean(value: Any) -> Any:
        kind = type(value)
        if kind is dict:
            return {clean(key): clean(item) for key, item in value.items()}
        if kind is list and not _NUMBERS.issuperset(map(type, value)):  # windows of figures are long
            return [clean(item) for item in value]
        if kind is str and len(value) >= _MIN_TEXT_LENGTH and value not in names:
            return mask(value, secrets)
        return clean_bytes(value) if kind is bytes else value

    def clean_bytes(data: bytes) -> bytes:
        """A rule's own state, packed figures, or an unfinished line, which need not be valid UTF-8."""
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            if isinstance(inner := msgspec.msgpack.decode(data), dict | list):
                return data if (cleaned := clean(inner)) == inner else msgspec.msgpack.encode(cleaned)
        return mask(data.decode(errors="surrogateescape"), secrets).encode(errors="surrogateescape")

    return clean_bytes(snapshot)
