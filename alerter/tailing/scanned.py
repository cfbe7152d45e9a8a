"""Which globs have had their first scan. A log that appears under one of them is new; any other log is history.

A glob that was removed from the config still counts until all current globs are scanned, so that editing a glob loses
no log that both versions match. Thread-safe.
"""

import threading
from collections.abc import Collection, Mapping

from alerter.tailing.globs import Selection, WatchPattern


class ScannedGlobs:
    def __init__(self, scanned: Collection[str]) -> None:
        self._scanned = {watch: Selection(WatchPattern(watch)) for watch in scanned}  # replaced, never mutated
        self._watches: Mapping[str, Selection] = {}
        self._lock = threading.Lock()

    def __contains__(self, watch: str) -> bool:
        return watch in self._scanned

    def covers(self, *aliases: str) -> bool:
        return any(selection.covers(path) for selection in self._scanned.values() for path in aliases)

    def watch(self, watches: Mapping[str, Selection]) -> None:
        with self._lock:
            self._watches = watches
            self._update(self._scanned)

    def add(self, selection: Selection) -> None:
        with self._lock:
            self._update(self._scanned | {selection.watch: selection})

    def _update(self, scanned: Mapping[str, Selection]) -> None:
        current = {watch: selection for watch, selection in self._watches.items() if watch in scanned}
        self._scanned = current if len(current) == len(self._watches) else {**scanned, **current}
