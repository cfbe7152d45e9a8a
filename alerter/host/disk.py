"""File-system calls that are counted, and that are refused on a mount where earlier ones have not returned.

A call on a hung mount never returns and cannot be interrupted, so the thread that made it is lost until the mount is
back. Refusing further calls there bounds the threads that are lost, and leaves other mounts alone.
"""

import errno
import os
import stat
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple, TypeVar

from alerter.host.mounts import mount_of

T = TypeVar("T")

HUNG_S = 0.5  # a call that has taken this long may never return
MOST_HUNG_CALLS = 4  # on one mount. Fewer may be the fault of single files, as when one of Lustre's targets is down.
NO_ANSWER = "the file system does not answer"
_MOST_LINKS = 40  # as in the kernel
_CALLS_TO_LIST = 5  # open, fstat, a read with entries, an empty read, close
_ENTRIES_IN_A_READ = 500


class Entry(NamedTuple):
    name: str
    is_folder: bool
    is_link: bool


class File(NamedTuple):
    size: int
    read: Callable[[int, int], bytes]  # offset, length


class Disk:
    """Any method may raise OSError."""

    def __init__(self) -> None:
        self.calls = 0  # system calls so far
        self._under_way: dict[int, tuple[str, float]] = {}  # thread -> its call's path, and when it began

    def stat(self, path: str) -> os.stat_result:
        return self.call(path, lambda: os.stat(path))

    def entries(self, folder: str, most: int) -> list[Entry]:
        """At most so many, in no order. A name that is not text is left out, since no alert could hold it."""

        def read() -> list[Entry]:
            with os.scandir(folder) as listing:
                return [
                    Entry(entry.name, entry.is_dir(follow_symlinks=False), entry.is_symlink())
                    for entry in islice(listing, most)
                    if entry.name.isprintable()
                ]

        found = self.call(folder, read, _CALLS_TO_LIST)
        self.calls += len(found) // _ENTRIES_IN_A_READ
        return found

    @contextmanager
    def open(self, path: str) -> Iterator[File]:
        descriptor = self.call(path, lambda: os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), 2)
        try:
            status = self.call(path, lambda: os.fstat(descriptor))
            if not stat.S_ISREG(status.st_mode):
                raise OSError(errno.EINVAL, "not a regular file", path)
            yield File(status.st_size, lambda at, length: self.call(path, lambda: os.pread(descriptor, length, at)))
        finally:
            os.close(descriptor)

    def head(self, path: str, length: int) -> bytes:
        with self.open(path) as file:
            return file.read(0, length)

    def resolve(self, path: str) -> str:
        """`os.path.realpath`, a name at a time, so that a call which hangs is put down to the right mount."""
        if not path.isprintable():
            raise OSError(errno.EILSEQ, "its name is not text")
        resolved, names, links = "/", path.split("/"), 0
        while names:
            here = os.path.normpath(os.path.join(resolved, names.pop(0)))
            target = self._link_target(here) if here != resolved else None
            if target is None:
                resolved = here
            elif (links := links + 1) > _MOST_LINKS or not target.isprintable():
                raise OSError(errno.ELOOP, "a link in it cannot be followed", path)
            else:
                resolved, names = "/" if target.startswith("/") else resolved, target.split("/") + names
        return resolved

    def call(self, path: str, function: Callable[[], T], calls: int = 1) -> T:
        """Do something that touches this path's mount."""
        now, thread = time.monotonic(), threading.get_ident()
        hung = [other for other, began in list(self._under_way.values()) if now - began > HUNG_S]
        if len(hung) >= MOST_HUNG_CALLS and list(map(mount_of, hung)).count(mount_of(path)) >= MOST_HUNG_CALLS:
            raise TimeoutError(errno.ETIMEDOUT, NO_ANSWER, path)
        self.calls += calls
        self._under_way[thread] = path, now
        try:
            return function()
        finally:
            del self._under_way[thread]

    def _link_target(self, path: str) -> str | None:
        try:
            return self.call(path, lambda: os.readlink(path))
        except OSError as error:
            if error.errno == errno.EINVAL:
                return None
            raise


def why(error: Exception) -> str:
    """In words for a message. Anything but an OSError is a fault of ours."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror[0].lower() + error.strerror[1:]
    return repr(error)
