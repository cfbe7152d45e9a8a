"""Reading a regular file during one poll.

No descriptor is kept between polls. Opening the file again makes NFS ask its server, replaces a stale handle, and lets
a deleted log's space be freed.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from zlib import crc32

from alerter.tailing.mounts import is_local
from alerter.tailing.reports import Fingerprint

NOT_FOUND_ERRORS = (FileNotFoundError, NotADirectoryError)
WINDOW_BYTES = 4096  # bytes under each checksum: a page, and more than most tracebacks, which two launches may share
_FLAGS = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY  # in case a FIFO or a terminal has replaced the file
_MTIME_STEP_S = 1.0  # Lustre counts whole seconds, so a change this soon after the last may leave no trace
_CLOCK_SKEW_S = 3600.0  # a file server's clock may be this far behind ours


class OpenFile:
    def __init__(self, path: str, descriptor: int) -> None:
        status = os.fstat(descriptor)
        self.path = path
        self.inode = status.st_ino
        self.links = status.st_nlink
        self.size = status.st_size
        self.mtime = status.st_mtime
        self.status = status
        self._descriptor = descriptor

    def read(self, start: int, end: int) -> bytes:
        return os.pread(self._descriptor, end - start, start) if start < end else b""

    def is_in_place(self) -> bool:
        """True if its path still refers to this file."""
        with open_regular(self.path) as file:
            return file is not None and file.inode == self.inode

    def before(self, end: int) -> bytes:
        return self.read(max(0, end - WINDOW_BYTES), end)

    def fingerprint(self, length: int) -> Fingerprint:
        head = self.read(0, min(length, WINDOW_BYTES))
        return Fingerprint(length, self.inode, self.mtime, crc32(head), crc32(self.before(length)))

    def matches(self, fingerprint: Fingerprint) -> bool:
        """True if the file starts with the fingerprinted bytes. Its size is ignored, since NFS may give a stale one."""
        if crc32(self.before(fingerprint.length)) != fingerprint.tail:
            return False
        return fingerprint.length <= WINDOW_BYTES or crc32(self.read(0, WINDOW_BYTES)) == fingerprint.head

    def extend(self, fingerprint: Fingerprint, before: bytes, data: bytes) -> Fingerprint:
        """The fingerprint after `data` is appended. `before` is the window that ends at the old fingerprint."""
        both = before + data if len(data) < WINDOW_BYTES or fingerprint.length < WINDOW_BYTES else data
        head = fingerprint.head if fingerprint.length >= WINDOW_BYTES else crc32(both[:WINDOW_BYTES])
        return Fingerprint(fingerprint.length + len(data), self.inode, self.mtime, head, crc32(both[-WINDOW_BYTES:]))

    def read_after(self, fingerprint: Fingerprint, end: int) -> tuple[bytes, bytes] | None:
        """The window that ends at the fingerprint, and the bytes from there to `end`. None if that window has changed.

        One system call reads both, so a truncation cannot happen between the check and the read.
        """
        overlap = min(fingerprint.length, WINDOW_BYTES)
        block = self.read(fingerprint.length - overlap, max(end, fingerprint.length))
        before = block[:overlap]
        return (before, block[overlap:]) if crc32(before) == fingerprint.tail else None


@contextmanager
def open_regular(path: str) -> Iterator[OpenFile | None]:
    """None if nothing is there, or no regular file. A FIFO is not opened, as that would release its writer."""
    try:
        descriptor = os.open(path, _FLAGS) if stat.S_ISREG(os.stat(path).st_mode) else None
    except NOT_FOUND_ERRORS:
        descriptor = None
    if descriptor is None:
        yield None
        return
    try:
        yield OpenFile(path, descriptor)
    finally:
        os.close(descriptor)


class ChangeStamp:
    """Detects with one `stat` that a file or folder has not changed, so that a quiet one need not be read."""

    __slots__ = ("_digest", "_is_trusted", "_local", "_since")

    def __init__(self) -> None:
        self._digest = 0
        self._since = 0.0
        self._local = False
        self._is_trusted = False

    def take(self, status: os.stat_result, now: float, wall: float) -> None:
        """Record a `stat` result. It must have been taken before the content was read."""
        digest = _digest(status)
        if digest != self._digest:
            self._digest, self._since, self._local = digest, now, is_local(status.st_dev)
        self._is_trusted = now - self._since > _MTIME_STEP_S or wall - status.st_mtime > _CLOCK_SKEW_S

    def invalidate(self) -> None:
        self._is_trusted = False

    def is_unchanged(self, path: str) -> bool:
        if not self._is_trusted:
            return False
        try:
            return _digest(os.stat(path) if self._local else _fresh_status(path)) == self._digest
        except OSError:
            return False


def digest_of(path: str) -> int | None:
    """A number that changes when the file or folder does."""
    try:
        return _digest(os.stat(path))
    except NOT_FOUND_ERRORS:
        return None


def _fresh_status(path: str) -> os.stat_result:
    """`stat` that bypasses NFS's attribute cache. The path must be a regular file or a folder."""
    descriptor = os.open(path, _FLAGS)
    try:
        return os.fstat(descriptor)
    finally:
        os.close(descriptor)


def _digest(status: os.stat_result) -> int:
    return hash((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
