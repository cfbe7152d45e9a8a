"""The framing of a `.wandb` file, which is that of a LevelDB log.

The file is a series of 32 KiB blocks, the first of which starts with a 7-byte header. A record is one chunk, or is
split into several so that no chunk crosses the end of a block. After damage, reading can start again at any block.
"""

import struct
import zlib
from collections.abc import Iterator

from msgspec import Struct

from alerter.parsing.metrics_files.protos import MAX_RECORD_BYTES

BLOCK_BYTES = 32 << 10

_FILE_HEADER_BYTES = 7
_CHUNK_HEADER = struct.Struct("<IHB")  # checksum, length, type
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4


class RecordReader(Struct):
    records: int = 0
    damaged: int = 0
    offset: int = 0  # of `buffer` in the file
    buffer: bytes = b""  # the start of a chunk
    skip: int = _FILE_HEADER_BYTES  # bytes to pass before the next chunk
    partial: bytes | None = None  # the chunks so far of a split record; None if there is none, or it is being skipped
    is_lost: bool = False  # since a damaged chunk, no record has begun

    def feed(self, data: bytes) -> Iterator[bytes]:
        """The whole, undamaged records that `data` completes. `records` is the number of the one just given."""
        data, at = self.buffer + data, self.skip
        while True:
            room = BLOCK_BYTES - (self.offset + at) % BLOCK_BYTES
            if room < _CHUNK_HEADER.size:  # padding
                at += room
                continue
            if at + _CHUNK_HEADER.size > len(data):
                break
            checksum, length, kind = _CHUNK_HEADER.unpack_from(data, at)
            start = at + _CHUNK_HEADER.size
            if not _WHOLE <= kind <= _LAST or _CHUNK_HEADER.size + length > room:
                self._note_damage()
                at += room
                continue
            if start + length > len(data):
                break
            at = start + length
            if zlib.crc32(data[start - 1 : at]) != checksum:  # it covers the type too
                self._note_damage()
            elif (record := self._join(kind, data[start:at])) is not None:
                yield record
        used = min(at, len(data))
        self.offset, self.buffer, self.skip = self.offset + used, data[used:], at - used

    def _join(self, kind: int, chunk: bytes) -> bytes | None:
        if kind in (_WHOLE, _FIRST):
            self.partial, self.is_lost = chunk, False
        elif self.partial is not None:
            self.partial = self.partial + chunk if len(self.partial) + len(chunk) <= MAX_RECORD_BYTES else None
        if kind in (_FIRST, _MIDDLE) or self.is_lost:
            return None
        self.records += 1
        record, self.partial = self.partial, None
        return record

    def _note_damage(self) -> None:
        self.records += not self.is_lost
        self.damaged += not self.is_lost
        self.partial, self.is_lost = None, True
