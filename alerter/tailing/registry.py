"""The state shared by all roots: which root reads each log, and how far it has been read.

A path has one owner at a time, and only its owner moves its position. Any thread may read it. Nothing here does I/O, so
a root that hangs cannot block the others.
"""

import heapq
import threading
from collections.abc import Collection, Mapping, Sequence
from itertools import chain

from alerter.tailing.globs import Selection
from alerter.tailing.names import is_within
from alerter.tailing.reports import Position
from alerter.tailing.scanned import ScannedGlobs

DAY_S = 86_400.0  # a log that has not changed for this long is old
MAX_ACTIVE_LOGS = 10_000  # logs; it bounds the daemon's memory, and the load on a file server


class LogRegistry:
    def __init__(self, positions: Mapping[str, Position], scanned: Collection[str]) -> None:
        self.scanned = ScannedGlobs(scanned)
        self.ignored: Collection[str] = ()  # files and folders that no glob reads
        self.ended: set[str] = set()  # logs whose run is over
        self.always_read: set[str] = set()  # logs to read however old they are
        self.release_count = 0  # rises when a root gives up a log, which another root may then claim
        self.overflow_mtime = 0.0  # the newest mtime among the logs beyond MAX_ACTIVE_LOGS
        self._positions: dict[str, Position] = {}
        self._by_inode: dict[int, str] = {}
        self._owners: dict[str, object] = {}
        self._unowned_since: dict[str, float] = {}
        self._active: dict[object, Sequence[float]] = {}
        self._lock = threading.Lock()
        for path, position in positions.items():
            self.record(path, position)

    def position(self, path: str) -> Position | None:
        return self._positions.get(path)

    def positions(self) -> dict[str, Position]:
        return self._positions.copy()

    def ignores(self, path: str, base: str) -> bool:
        """True if a glob that starts at `base` should skip the path. A glob inside an ignored folder skips nothing."""
        return any(is_within(path, ignored) and not is_within(base, ignored) for ignored in self.ignored)

    def is_wanted(self, path: str, selection: Selection) -> bool:
        """Whether a log that this glob once found is still to be read."""
        return not (selection.excludes(path) or self.ignores(path, selection.base))

    def path_of(self, inode: int) -> str | None:
        """The log that has this inode, or had it before a rotation. The caller must confirm it by content."""
        return self._by_inode.get(inode)

    def record(self, path: str, position: Position) -> None:
        old = self._positions.get(path)
        self._positions[path] = position
        if old is None or old.fingerprint.inode != position.fingerprint.inode or old.rotated is not position.rotated:
            with self._lock:
                self._unindex(path, old)
                self._by_inode.update(
                    (fingerprint.inode, path) for fingerprint in (*position.rotated, position.fingerprint)
                )

    def rewind(self, path: str, position: Position) -> None:
        self.record(path, position)
        self.always_read.add(path)

    def forget_abandoned(self, now: float) -> list[str]:
        """Forget and return the logs that no root has owned for a day."""
        with self._lock:
            unowned = self._positions.copy().keys() - self._owners.keys()
        self._unowned_since = {path: self._unowned_since.get(path, now) for path in unowned}
        abandoned = [path for path, since in self._unowned_since.items() if now - since >= DAY_S]
        for path in abandoned:
            self.forget(path)
        return abandoned

    def forget(self, path: str) -> None:
        with self._lock:
            self._unindex(path, self._positions.pop(path, None))
            self._owners.pop(path, None)
        self.ended.discard(path)
        self.always_read.discard(path)

    def _unindex(self, path: str, position: Position | None) -> None:
        for fingerprint in (*position.rotated, position.fingerprint) if position else ():
            if self._by_inode.get(fingerprint.inode) == path:
                del self._by_inode[fingerprint.inode]

    def owner(self, path: str) -> object | None:
        return self._owners.get(path)

    def claim(self, path: str, owner: object) -> bool:
        with self._lock:
            return self._owners.setdefault(path, owner) is owner

    def release(self, path: str) -> None:
        """Its position stays, for whoever claims it next."""
        with self._lock:
            self._owners.pop(path, None)
            self.release_count += 1

    def count_active(self, owner: object, mtimes: Sequence[float]) -> int:
        """Update one root's active logs. Returns how far the total over all roots exceeds the limit."""
        with self._lock:
            self._active.pop(owner, None)
            if mtimes:
                self._active[owner] = mtimes
            excess = max(0, sum(map(len, self._active.values())) - MAX_ACTIVE_LOGS)
            self.overflow_mtime = heapq.nsmallest(excess, chain(*self._active.values()))[-1] if excess else 0.0
        return excess
