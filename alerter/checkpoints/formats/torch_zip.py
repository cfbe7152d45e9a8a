"""`torch.save`: an uncompressed zip with a pickle and a record for each tensor's data. Its directory comes last.

A `.distcp` file is many of these, one after another.
"""

import io
import struct
import zipfile
from typing import NamedTuple

from alerter.checkpoints.formats.pickles import read_index
from alerter.checkpoints.formats.tensors import FEWEST_VALUES, WIDTHS, DamagedError, Tensor, TooLargeError, spread
from alerter.host.disk import File

MAGIC = b"PK\x03\x04"
_END_MAGIC, _END_BYTES = b"PK\x05\x06", 22
_TAIL_BYTES = 4096  # more than an archive with nothing in it
_LONGEST_DIRECTORY_READ = 1 << 20  # bytes: about 14,000 tensors
_LONGEST_PICKLE_READ = 1 << 18  # bytes: about 2,000 tensors, which is enough for a sample
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # the magic, and the lengths of the name and the padding


class Archive(NamedTuple):
    start: int  # in the file
    tensors: list[Tensor]
    step: int | None


def check_end(file: File) -> None:
    tail = file.read(max(0, file.size - _TAIL_BYTES), _TAIL_BYTES)
    if not tail[-_END_BYTES:].startswith(_END_MAGIC):
        raise DamagedError("is cut short")
    if file.size < _TAIL_BYTES and b"/version" in tail and b"/data.pkl" not in tail:
        raise DamagedError("holds no data")  # torch closes the archive properly, even after an exception


def read_archive(file: File, end: int, most_tensors: int) -> Archive:
    """The one that ends there. Raises DamagedError unless it holds all that its pickle refers to."""
    try:
        records = zipfile.ZipFile(_Window(file, end)).infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError, struct.error):
        raise DamagedError("has a damaged directory") from None
    start = min((record.header_offset for record in records), default=0)
    by_name = {record.filename.partition("/")[2]: record for record in records}
    if "data.pkl" not in by_name or any(record.compress_type != zipfile.ZIP_STORED for record in records):
        return Archive(start, [], None)
    pickle = by_name["data.pkl"]
    index = read_index(file.read(_data_offset(file, pickle), min(pickle.file_size, _LONGEST_PICKLE_READ)))
    floats = []
    for storage in index.storages:
        record = by_name.get(f"data/{storage.key}")
        if record is None or record.file_size < storage.values * WIDTHS.get(storage.type or "", 0):
            raise DamagedError("lacks some of its tensors")
        if storage.type and storage.values >= FEWEST_VALUES:
            floats.append((Tensor(storage.name, storage.type, 0, storage.values), record))
    tensors = [tensor._replace(offset=_data_offset(file, record)) for tensor, record in spread(floats, most_tensors)]
    return Archive(start, tensors, index.step)


def _data_offset(file: File, record: zipfile.ZipInfo) -> int:
    header = file.read(record.header_offset, _LOCAL_HEADER.size) if 0 <= record.header_offset < file.size else b""
    if len(header) < _LOCAL_HEADER.size or not header.startswith(MAGIC):
        raise DamagedError("is damaged")
    _, name_bytes, padding_bytes = _LOCAL_HEADER.unpack(header)
    return record.header_offset + _LOCAL_HEADER.size + int(name_bytes + padding_bytes)


class _Window(io.RawIOBase):
    """The file up to `end`, for `zipfile`."""

    def __init__(self, file: File, end: int) -> None:
        self._file, self._end, self._at = file, end, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        at = offset + (0, self._at, self._end)[whence]
        if not 0 <= at <= self._end:
            raise DamagedError("has a damaged directory")
        self._at = at
        return at

    def read(self, size: int = -1) -> bytes:
        size = self._end - self._at if size < 0 else min(size, self._end - self._at)
        if size > _LONGEST_DIRECTORY_READ:
            raise TooLargeError
        data = self._file.read(self._at, size)
        self._at += len(data)
        return data
