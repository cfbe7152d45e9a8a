"""File system events, through watchdog. They only bring a poll or a scan forward, so no failure here is fatal.

Each root has its own observer, because `schedule()` on a hung mount blocks all of an observer's watches. An event costs
far more than a poll, so when there are too many the waker pauses, and its root polls more often instead.
"""

import errno
import logging
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from alerter.tailing.names import is_within, spell

if TYPE_CHECKING:
    from watchdog.events import FileSystemEvent
    from watchdog.observers.api import BaseObserver, ObservedWatch

log = logging.getLogger(__name__)

MAX_EVENTS_PER_S = 100  # at about 0.2 ms each, these cost as much as polling 1,000 live logs
_FIRST_PAUSE_S = 2.0  # doubles each time that the overload returns at once
_MAX_PAUSE_S = 120.0
_RETRY_S = 300.0  # after inotify's limits were met
MAX_WATCHES = 8  # each is a thread
_MAX_FOLDERS = 2_000  # in a tree that is watched whole: each takes an inotify watch, which editors need too
_MAX_ENTRIES = 50_000  # watchdog lists the whole tree, while the root waits
_REMEASURE_S = 3600.0  # a tree grows by a folder for each run, and watchdog adds a watch for each


class Waker:
    def __init__(self, on_event: Callable[[str, bool], None], note_progress: Callable[[], None]) -> None:
        """`notice(path, is_new)` is called on watchdog's thread. A folder's path ends in a slash."""
        self.is_overloaded = False
        self.paused_until: float | None = None
        self._on_event = on_event
        self._note_progress = note_progress
        self._observer: BaseObserver | None = None
        self._watches: dict[tuple[str, bool], ObservedWatch] = {}
        self._small: dict[str, bool] = {}
        self._measured_at = -math.inf
        self._retry_at = -math.inf
        self._events = 0
        self._counted_since = 0.0
        self._pause_s = 0.0
        self._resumed_at = -math.inf

    def set_folders(self, folders: Mapping[str, bool], active: Sequence[str], now: float) -> bool:
        """Watch `folders`, recursively where the value is true. In a tree too large for that, watch the `active` ones.

        Returns True if one of `folders` is newly watched, in which case a change in it may have been missed.
        """
        if self.paused_until is not None:
            if now < self.paused_until:
                return False
            self._resumed_at, self.paused_until = now, None
        if now - self._measured_at >= _REMEASURE_S:
            self._small, self._measured_at = {}, now
        wanted = self._choose(folders, active)
        if self._observer:
            # An emitter dies with its folder, and scheduling that path again would silently do nothing.
            alive = {emitter.watch for emitter in self._observer.emitters if emitter.is_alive()}
            for key in [key for key, watch in self._watches.items() if key not in wanted or watch not in alive]:
                self._observer.unschedule(self._watches.pop(key))
        fresh = [key for key in wanted if key not in self._watches]
        for folder, recursive in fresh:
            self._note_progress()
            if now >= self._retry_at:
                self._schedule(folder, recursive, now)
        return any(key in self._watches and key[0] in folders for key in fresh)

    def pause(self, now: float) -> None:
        """Stop watching until `set_folders` is called after `paused_until`."""
        again = now - self._resumed_at < _FIRST_PAUSE_S
        self._pause_s = min(2 * self._pause_s, _MAX_PAUSE_S) if again else _FIRST_PAUSE_S
        self.paused_until = now + self._pause_s
        self.stop()
        self.is_overloaded = False

    def stop(self) -> None:
        if self._observer:
            self._observer.stop()
            self._observer.join()
        self._observer = None
        self._watches.clear()

    def dispatch(self, event: "FileSystemEvent") -> None:
        """What watchdog calls. It must not raise, or the observer dies."""
        now = time.monotonic()
        if now - self._counted_since >= 1.0:
            self._events, self._counted_since = 0, now
        self._events += 1
        self.is_overloaded |= self._events > MAX_EVENTS_PER_S
        path = os.fsdecode(event.dest_path or event.src_path)
        self._on_event(f"{path}/" if event.is_directory else path, event.event_type != "modified")

    def _choose(self, folders: Mapping[str, bool], active: Sequence[str]) -> list[tuple[str, bool]]:
        deep = [folder for folder in folders if folders[folder] and os.path.isdir(folder)][:MAX_WATCHES]
        self._small = {
            top: self._small[top] if top in self._small else _is_small(top, self._note_progress) for top in deep
        }
        trees = [top for top in deep if self._small[top]]
        others = dict.fromkeys([*deep, *active, *folders])
        single = [folder for folder in others if not any(is_within(folder, top) for top in trees)]
        return ([(top, True) for top in trees] + [(folder, False) for folder in single])[:MAX_WATCHES]

    def _schedule(self, folder: str, recursive: bool, now: float) -> None:
        from watchdog import events, observers  # 7 MiB and 50 ms, which only the daemon needs

        # Without a filter, our own reads would raise events.
        kinds = [
            events.FileModifiedEvent,
            events.FileCreatedEvent,
            events.FileMovedEvent,
            events.DirCreatedEvent,
            events.DirMovedEvent,
        ]
        if not os.path.isdir(folder):
            return
        try:
            if self._observer is None:
                self._observer = observers.Observer()
                self._observer.start()
            self._watches[folder, recursive] = self._observer.schedule(
                self,  # type: ignore[arg-type]  # it needs only `dispatch`, and a subclass would need the import
                folder,
                recursive=recursive,
                event_filter=kinds,
            )
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EMFILE):
                if self._retry_at == -math.inf:
                    log.warning("The logs in %s are only polled: %s", spell(folder), error.strerror)
                self._retry_at = now + _RETRY_S


def _is_small(top: str, note_progress: Callable[[], None]) -> bool:
    folders, entries = [top], 0
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as listing:
            for entry in listing:
                note_progress()
                entries += 1
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                if len(folders) > _MAX_FOLDERS or entries > _MAX_ENTRIES:
                    return False
    return True
