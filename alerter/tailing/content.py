"""Recognises content that is not log text: binary files, and holes (runs of NULs)."""

import codecs
import re

from alerter.tailing.files import WINDOW_BYTES, OpenFile

# gzip, zip (and so PyTorch's checkpoints), zstd, xz, ELF, PNG, NumPy, HDF5, SQLite
_MAGIC = (
    b"\x1f\x8b\x08",
    b"PK\x03\x04",
    b"\x28\xb5\x2f\xfd",
    b"\xfd7zXZ",
    b"\x7fELF",
    b"\x89PNG",
    b"\x93NUMPY",
    b"\x89HDF",
    b"SQLite format 3\0",
)
_CONTROLS = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f\x7f]")  # those that neither text nor a progress bar uses
_MAX_CONTROL_SHARE = 0.03  # of the characters: random bytes have 0.1, and text in any 8-bit encoding has none
_MAX_NOISE_SHARE = 0.2  # controls and invalid UTF-8 together: random bytes have 0.5

_HOLE = b"\0" * 4  # UTF-16 never has this many in a row, and a stray NUL is not worth waiting for
_HOLES = re.compile(rb"\0{4,}")
HOLE_TIMEOUT_S = 10.0  # writes that NFS reordered arrive within seconds; a hole left by truncation never fills


def is_binary(file: OpenFile) -> bool:
    """Both ends must look binary, or a log that starts with a burst of garbage would never be read."""
    head = file.read(0, WINDOW_BYTES)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return False
    return head.startswith(_MAGIC) or (_is_noise(head) and _is_noise(file.before(file.size)))


def _is_noise(sample: bytes) -> bool:
    text = sample.replace(b"\0", b"").decode(errors="replace")
    controls = len(_CONTROLS.findall(text))
    return controls > _MAX_CONTROL_SHARE * len(text) and controls + text.count("\ufffd") > _MAX_NOISE_SHARE * len(text)


def was_truncated_under_writer(file: OpenFile, end: int) -> bool:
    """True if the file was truncated and its writer carried on at offset `end`, leaving a permanent hole."""
    return file.size > end and not (file.read(0, min(end, WINDOW_BYTES)) + file.before(end)).strip(b"\0")


def has_hole(data: bytes) -> bool:
    return b"\0" in data and _HOLE in data  # the first search is many times faster


def without_holes(data: bytes) -> bytes:
    return _HOLES.sub(b"", data) if has_hole(data) else data


class Holes:
    """Waits for the holes in one file to be filled. Holes that exist at the same time share one timeout."""

    def __init__(self, lasting_end: int = 0) -> None:
        self._permanent_end = lasting_end  # holes before this offset have timed out, and are skipped
        self._awaited_end = 0
        self._awaited_since = 0.0

    def stable_prefix(self, data: bytes, offset: int, size: int, now: float) -> bytes:
        """The prefix of `data` that will not change. It was read at `offset`, in a file of `size` bytes."""
        if now - self._awaited_since >= HOLE_TIMEOUT_S:
            self._permanent_end = max(self._permanent_end, self._awaited_end)
        hole = data.find(_HOLE, max(0, self._permanent_end - offset))
        if hole >= 0:
            if offset + hole >= self._awaited_end:
                self._awaited_end, self._awaited_since = size, now
            return data[:hole]
        if offset + len(data) >= size and data.endswith(_HOLE):
            return data.rstrip(b"\0")  # trailing NULs block no later data, so they need no timeout
        return data

    def is_awaiting(self, offset: int) -> bool:
        return self._permanent_end < self._awaited_end and offset < self._awaited_end
