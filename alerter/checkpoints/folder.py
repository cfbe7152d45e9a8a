"""Follows the saves in one folder. A look at a folder in which nothing happens takes a handful of calls."""

from collections import deque
from contextlib import suppress
from typing import NamedTuple

from alerter.checkpoints.contents import MOST_ENTRIES, Save, saves_in
from alerter.checkpoints.evidence import PREDECESSORS, Shape
from alerter.checkpoints.tracked import TrackedSave
from alerter.host.disk import Disk
from alerter.observations.checkpoints import DiskSave

MOST_SAVES = 256  # that are followed, the newest first
_FIRST_EXAMINED = 3  # of the saves that have just appeared; older ones follow, one at each look
_MOST_SERIES = 4  # whose newest save is looked at every time; all others take turns
_REMEMBERED_SHAPES = 32


class _Earlier(NamedTuple):
    series: str
    began_at: float
    shape: Shape


class Folder:
    def __init__(self, disk: Disk, path: str, since: float) -> None:
        self._disk, self._given_path, self._since = disk, path, since
        self.path: str | None = None  # with links followed
        self.owner = -1
        self._saves: dict[str, TrackedSave] = {}  # the newest first, as far as names and listings tell
        self._listed: set[str] = set()
        self._listed_at: list[float] = []  # the folder's time at the last two listings
        self._earlier: deque[_Earlier] = deque(maxlen=_REMEMBERED_SHAPES)  # they outlast pruning and overwriting
        self._looks = 0

    @property
    def reports(self) -> list[DiskSave]:
        """With those that are older than the run, and without folders of samples that are named like saves."""
        series = {tracked.save.name.series for tracked in self._saves.values() if tracked.holds_checkpoint}
        return [each.report for each in self._saves.values() if each.report and each.report.series in series]

    @property
    def has_backlog(self) -> bool:
        return any(tracked.report is None for tracked in self._saves.values())

    def look(self, now: float, resumed_number: int | None) -> None:
        """Raises OSError if the folder cannot be read. One that does not exist holds no saves."""
        try:
            has_new = self._list()
        except (FileNotFoundError, NotADirectoryError):
            self.path, self._saves, self._listed, self._listed_at = None, {}, set(), []
            return
        self._looks += 1
        unexamined = [tracked for tracked in self._saves.values() if tracked.report is None]
        fresh = unexamined[: _FIRST_EXAMINED if has_new else 1]
        newest = self._newest(resumed_number)
        known = [tracked for tracked in self._saves.values() if tracked.report]
        writing = [tracked for tracked in known if tracked.is_writing][:_MOST_SERIES]
        in_turn = [known[self._looks % len(known)]] if known else []
        for tracked in dict.fromkeys([*writing, *newest, *in_turn, *reversed(fresh)]):
            is_newest = tracked in newest or tracked in writing or (has_new and tracked in fresh[:1])
            if tracked.needs_examining(now, is_newest=is_newest):
                self._examine(tracked, now, is_newest=is_newest)

    def _list(self) -> bool:
        """Returns whether it has new saves. It is listed once more after each change, since its time may be coarse."""
        self.path = self.path or self._disk.resolve(self._given_path)
        status = self._disk.stat(self.path)
        self.owner = status.st_uid
        if self._listed_at == [status.st_mtime] * 2:
            return False
        saves = {save.members[0]: save for save in saves_in(self.path, self._disk.entries(self.path, MOST_ENTRIES))}
        self._listed_at = [*self._listed_at[-1:], status.st_mtime]
        new = sorted(saves.keys() - self._listed, key=lambda name: _recency(saves[name]), reverse=True)
        self._listed = set(saves)
        names = [*new, *(name for name in self._saves if name in saves)][:MOST_SAVES]
        self._saves = {
            name: self._saves.get(name) or TrackedSave(self._disk, saves[name], self._since) for name in names
        }
        for name, tracked in self._saves.items():
            tracked.relist(saves[name])
        return bool(new)

    def _newest(self, resumed_number: int | None) -> list[TrackedSave]:
        """Of each series the last that was written, and the one that the run would overwrite next."""
        by_time = sorted((each.report.written_at, name) for name, each in self._saves.items() if each.report)
        latest = {self._saves[name].save.name.series: (at, self._saves[name]) for at, name in by_time}
        chosen = []
        for written_at, tracked in sorted(latest.values(), key=lambda pair: pair[0])[-_MOST_SERIES:]:
            reached = tracked.save.name.number if written_at > self._since else resumed_number
            ahead = {
                name.number: other
                for other in self._saves.values()
                if (name := other.save.name).series == tracked.save.name.series and other.report
                if name.number is not None and name.number > (reached or 0)
            }
            chosen += [tracked, ahead[min(ahead)]] if ahead else [tracked]
        return chosen

    def _examine(self, tracked: TrackedSave, now: float, *, is_newest: bool) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):  # the next listing will show that it has gone
            tracked.examine(now, self._predecessors, is_newest=is_newest)
        report = tracked.report
        if report and tracked.shape and not tracked.is_writing and report.written_at > self._since:
            earlier = _Earlier(report.series, report.began_at, tracked.shape)
            others = [other for other in self._earlier if other[:2] != earlier[:2]]
            self._earlier = deque(sorted([*others, earlier], key=lambda each: each.began_at), _REMEMBERED_SHAPES)

    def _predecessors(self, tracked: TrackedSave, written_at: float) -> list[Shape]:
        before = tracked.report.began_at if tracked.report else written_at
        series = tracked.save.name.series
        return [each.shape for each in self._earlier if each.series == series and each.began_at < before][
            -PREDECESSORS:
        ]


def _recency(save: Save) -> tuple[float, str]:
    """One without a number, such as `last.pt`, may be overwritten at any time."""
    return float("inf") if save.name.number is None else save.name.number, save.members[0]
