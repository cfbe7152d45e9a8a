"""The daemon's interface to the tailing threads.

No method does I/O on a log or waits for a thread that does. Only `rescan` may be called from more than one thread.
`emit` is called on the readers' threads, and must not block.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial

from alerter.tailing.finder import Assignment, FollowRequest
from alerter.tailing.globs import Selection, WatchPattern
from alerter.tailing.mounts import mount_of
from alerter.tailing.names import is_within, spell, unspell
from alerter.tailing.reader import RootReader
from alerter.tailing.registry import LogRegistry
from alerter.tailing.reports import Checked, CheckFailed, Chunk, Gone, Position, ReadProblem, Report, Rewound

HUNG_AFTER_S = 30.0  # in one call to the file system; a busy file server takes seconds
_MAX_ROOTS = 8  # with a thread of their own; further ones share a thread for each mount


class Tailer:
    def __init__(
        self, emit: Callable[[Report], None], positions: Mapping[str, Position], scanned: Collection[str]
    ) -> None:
        """`positions` are the logs' stored positions; `scanned` are the watches that have had their first scan."""
        self._emit = emit
        self._registry = LogRegistry({unspell(path): position for path, position in positions.items()}, scanned)
        self._readers: dict[str, RootReader] = {}  # by folder
        self._watches: dict[str, Selection] = {}
        self._scanned_by: dict[str, RootReader] = {}  # by watch
        self._requests: dict[RootReader, dict[str, FollowRequest]] = {}
        self._in_flight: dict[int, tuple[Chunk, RootReader]] = {}  # by id(chunk); keeping the chunk keeps its id unique
        self._lock = threading.Lock()  # guards against a concurrent `rescan`

    def ignore(self, paths: Iterable[str]) -> None:
        """Set the resolved files and folders that every glob skips. Call it before `watch`."""
        self._registry.ignored = tuple(paths)

    def watch(self, patterns: Sequence[WatchPattern]) -> None:
        """Replace the globs. A log that several match belongs to the first, and keeps its position."""
        with self._lock:
            self._watches = {}
            for pattern in patterns:
                self._watches.setdefault(pattern.glob, Selection(pattern))
            self._registry.scanned.watch(self._watches)
            self._scanned_by = {watch: self._reader_at(selection.base) for watch, selection in self._watches.items()}
            for path, position in self._registry.positions().items():
                selection = self._watches.get(position.watch)
                if selection and self._registry.is_wanted(path, selection):
                    self._adopt(self._scanned_by[position.watch], path, position.watch)
            for reader in self._readers.values():
                self._assign(reader)

    def follow(self, path: str, tag: str, *, is_new: bool) -> None:
        """Read one file, however old, as soon as it exists."""
        path = unspell(path)
        with self._lock:
            reader = self._requested_from(path) or self._reader_for(path)
            requests, request = self._requests.setdefault(reader, {}), FollowRequest(tag, is_new)
            if requests.get(path) != request:
                requests[path] = request
                self._assign(reader)
                if self._registry.position(path):
                    self._adopt(reader, path, tag)

    def unfollow(self, path: str) -> None:
        """Undo `follow`, given the same path."""
        path = unspell(path)
        with self._lock:
            if reader := self._requested_from(path):
                del self._requests[reader][path]
                self._assign(reader)

    def set_ended(self, path: str, ended: bool) -> None:
        """A log whose run has ended is polled less often."""
        if ended:
            self._registry.ended.add(unspell(path))
        elif unspell(path) in self._registry.ended:
            self._registry.ended.discard(unspell(path))
            if reader := self._reader_of(path):
                reader.submit(partial(reader.root.poll_soon, unspell(path)))

    def reread(self, path: str, position: Position) -> None:
        """Read the log again from `position`. Chunks that precede the `Rewound` report are from the old position."""
        if reader := self._reader_of(path):
            reader.submit(partial(reader.root.reread, unspell(path), position))
        else:
            self._registry.rewind(unspell(path), position)
            self._emit(Rewound(path))

    def check(self, path: str) -> None:
        """Poll now, and report `Checked` once nothing is unread. If the log cannot be read, report `CheckFailed`."""
        if reader := self._reader_of(path):
            if reader.busy_for(time.monotonic()) >= HUNG_AFTER_S:
                self._emit(CheckFailed(path))
                return
            reader.submit(partial(reader.root.check, unspell(path)))
        else:
            self._emit(Checked(path))

    def consumed(self, chunk: Chunk) -> None:
        """Let the reader read more. Call it once for every chunk, even one that was discarded."""
        _, reader = self._in_flight.pop(id(chunk))
        reader.consumed(len(chunk.data))

    def rescan(self) -> None:
        """Look for new logs, and release the threads and positions that are no longer needed."""
        with self._lock:
            for folder, reader in list(self._readers.items()):
                if reader.is_idle and not self._requests.get(reader) and reader not in self._scanned_by.values():
                    self._requests.pop(reader, None)
                    self._readers.pop(folder).stop()
                else:
                    reader.submit(reader.root.rescan)
            for path in self._registry.forget_abandoned(time.monotonic()):
                self._emit(Gone(spell(path)))

    def hung_roots(self, now: float) -> list[ReadProblem]:
        """The roots whose thread is stuck in a file system call, and so cannot report. `now` is `time.monotonic()`."""
        stuck = {reader.root.name for reader in self._all_readers() if reader.busy_for(now) >= HUNG_AFTER_S}
        return [ReadProblem(name, "the file system does not answer", hung=True) for name in sorted(stuck)]

    def root_of(self, path: str) -> str | None:
        """The name of the root that reads this log, as it appears in a `ReadProblem`."""
        reader = self._reader_of(path)
        return reader.root.name if reader else None

    def lag(self) -> int:
        """Bytes that are known to be unread."""
        return sum(reader.root.lag for reader in self._all_readers())

    def stop(self) -> None:
        """Returns at once. A report may still follow, and may be ignored."""
        with self._lock:
            self._scanned_by.clear()
            while self._readers:
                self._readers.popitem()[1].stop()

    def _all_readers(self) -> list[RootReader]:
        with self._lock:
            return list(self._readers.values())

    def _reader_of(self, path: str) -> RootReader | None:
        path = unspell(path)
        owner = self._registry.owner(path)
        with self._lock:
            owners = (reader for reader in self._readers.values() if reader.root is owner)
            return next(owners, None) or self._requested_from(path)

    def _requested_from(self, path: str) -> RootReader | None:
        return next((reader for reader, requests in self._requests.items() if path in requests), None)

    def _reader_for(self, path: str) -> RootReader:
        """Named files may be in thousands of folders, so they get no thread for each."""
        mount = mount_of(path)
        above = [folder for folder in self._readers if is_within(path, folder) and is_within(folder, mount)]
        return self._readers[max(above, key=len)] if above else self._start(mount)

    def _reader_at(self, folder: str) -> RootReader:
        if folder not in self._readers and len(self._readers) >= _MAX_ROOTS:
            folder = mount_of(folder)
        return self._readers.get(folder) or self._start(folder)

    def _start(self, folder: str) -> RootReader:
        def emit(report: Report) -> None:
            if isinstance(report, Chunk):
                self._in_flight[id(report)] = report, reader
            self._emit(report)

        reader = self._readers[folder] = RootReader(folder, self._registry, emit)
        return reader

    def _assign(self, reader: RootReader) -> None:
        own = tuple(watch for watch, scanner in self._scanned_by.items() if scanner is reader)
        reader.assign(Assignment(self._watches, own, dict(self._requests.get(reader, {}))))

    def _adopt(self, reader: RootReader, path: str, watch: str) -> None:
        if self._registry.owner(path) is None and self._registry.claim(path, reader.root):
            reader.submit(partial(reader.root.adopt, path, watch))
