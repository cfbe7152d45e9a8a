"""One save, from one look to the next."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from msgspec.structs import replace

from alerter.checkpoints.contents import Contents, Save, SavedFile
from alerter.checkpoints.evidence import Shape, read_headers, shape_of, shortfall
from alerter.checkpoints.formats.tensors import spread
from alerter.checkpoints.markers import read_ending
from alerter.host.disk import Disk
from alerter.observations.checkpoints import DiskSave, SaveState

ABANDONED_S = 300.0  # with no write. Gathering a large model's state between two files takes a minute or two.
SETTLED_S = 4.0  # with no write, for a save of which nothing else tells whether it is finished
_RECONSIDER_S = 120.0  # an incomplete save may be finished by a write to a file that is not being watched
_HEADERS_READ = 4  # of the files that were written last
_MOST_STATS = 1000  # of one save, once as it seems finished without a marker, and once as it seems abandoned

Predecessors: TypeAlias = Callable[["TrackedSave", float], Sequence[Shape]]


class TrackedSave:
    """Between examinations, only its folder and the first and last files that were written are watched."""

    def __init__(self, disk: Disk, save: Save, since: float) -> None:
        self._disk, self.save, self._since = disk, save, since
        self.report: DiskSave | None = None
        self.shape: Shape | None = None  # once its own markers and headers have shown nothing wrong
        self._watched: list[SavedFile] = []
        self._has_other_parts = False
        self.holds_checkpoint = False  # as far as its own name and files show
        self._folder_changed_at: float | None = None
        self._replaced: SavedFile | None = None  # the last file of the save that this one overwrites
        self._written_seen_at = self._examined_at = 0.0  # on our clock, which the file system's may differ from

    @property
    def is_writing(self) -> bool:
        return self.report is not None and self.report.state is SaveState.WRITING

    def relist(self, save: Save) -> None:
        """It may have gained or lost parts."""
        self._has_other_parts |= save != self.save
        self.save = save

    def needs_examining(self, now: float, *, is_newest: bool) -> bool:
        if self.report is None or self.is_writing or self._has_other_parts:
            return True
        if is_newest and self.report.state is SaveState.INCOMPLETE and now - self._examined_at >= _RECONSIDER_S:
            return True
        try:
            if self.save.is_folder and self._disk.stat(self.save.path).st_mtime != self._folder_changed_at:
                return True
            return any(self._disk.stat(file.path).st_mtime != file.written_at for file in self._watched)
        except FileNotFoundError:
            return True

    def examine(self, now: float, predecessors: Predecessors, *, is_newest: bool) -> None:
        """Raises FileNotFoundError if it has gone."""
        self._examined_at, self._has_other_parts = now, False
        self._folder_changed_at = self._disk.stat(self.save.path).st_mtime
        contents = Contents(self._disk, self.save)
        if self.report and self.report.state is SaveState.COMPLETE:
            if all(file.written_at <= self.report.written_at for file in contents.data):  # pruned, or notes were added
                self.report = replace(self.report, size_bytes=contents.size)
                self._watch(contents)
                return
            self._notice_overwriting(contents)
        flaw, is_certain = self._judge(contents, predecessors, is_newest=is_newest)
        quiet_s = self._quiet_s(contents, now)
        if flaw and quiet_s >= ABANDONED_S and is_newest and (self.report is None or self.is_writing):
            contents.add_extremes(_MOST_STATS)
            quiet_s = self._quiet_s(contents, now)
        if not flaw and not is_certain and quiet_s < SETTLED_S:
            flaw = "it was written a moment ago"
        self._record(contents, flaw, quiet_s)

    def _notice_overwriting(self, contents: Contents) -> None:
        """Files that were only added belong to the same save."""
        times = {file.name: file.written_at for file in contents.data}
        if self.report and any(times.get(file.name) != file.written_at for file in self._watched):
            self._since = max(self._since, self.report.written_at)
            self._replaced, self.report, self.shape = self._watched[-1], None, None

    def _judge(self, contents: Contents, predecessors: Predecessors, *, is_newest: bool) -> tuple[str, bool]:
        """What is wrong with it; and if nothing is, whether that shows that no more is to come."""
        ending = read_ending(self._disk, self.save, contents)
        self.holds_checkpoint |= self.save.name.is_certain or bool(ending.flaw or ending.finished_at)
        self.holds_checkpoint |= any(file.holds_tensors for file in contents.files)
        if flaw := ending.flaw or ("" if contents.data else "it holds no data yet"):
            return flaw, False
        if self._replaced in contents.files and not ending.finished_at:
            return f"{self._replaced.name} is still that of the save before", False
        shape = shape_of(contents, ending)
        earlier = predecessors(self, self._written_at(contents))
        lack = "" if ending.finished_at else shortfall(shape, earlier)
        if is_newest and not (lack or ending.finished_at):
            contents.add_extremes(_MOST_STATS)
        tensor_files = [file for file in contents.data if file.holds_tensors]
        latest = tensor_files[-1:] if ending.finished_at and not is_newest else tensor_files[-_HEADERS_READ:]
        smallest = sorted(tensor_files, key=lambda file: file.size)[: 1 if is_newest else 0]
        headers = read_headers(self._disk.open, dict.fromkeys([*latest, *smallest]))
        self.shape = None if headers.flaw else shape
        is_all_verified = headers.verified >= len(latest) > 0
        is_alone = not self.save.is_folder and not self.save.name.is_part and len(self.save.members) == 1
        if is_alone and is_all_verified and all(len(each) == 1 for each in earlier):
            return "", True  # whatever its size: such files also hold samples and predictions
        return headers.flaw or lack, bool(ending.finished_at or (is_all_verified and earlier))

    def _written_at(self, contents: Contents) -> float:
        files = contents.data or contents.files
        return max((file.written_at for file in files), default=self._folder_changed_at or 0.0)

    def _quiet_s(self, contents: Contents, now: float) -> float:
        written_at = self._written_at(contents)
        if self.report is None:
            self._written_seen_at = min(now, written_at)
        elif written_at > self.report.written_at:
            self._written_seen_at = now
        return now - self._written_seen_at

    def _record(self, contents: Contents, flaw: str, quiet_s: float) -> None:
        written_at = max(self._written_at(contents), self.report.written_at if self.report else 0.0)
        own_writes = (file.written_at for file in contents.files if file.written_at > self._since)
        unfinished = SaveState.WRITING if quiet_s < ABANDONED_S else SaveState.INCOMPLETE
        was_old = self.report is None or self.report.written_at <= self._since
        self.report = DiskSave(
            path=self.save.path,
            series=self.save.name.series,
            step=self.save.name.step,
            epoch=self.save.name.epoch,
            number=self.save.name.number,
            size_bytes=contents.size,
            began_at=min([*own_writes, written_at]) if was_old or not self.report else self.report.began_at,
            written_at=written_at,
            state=unfinished if flaw else SaveState.COMPLETE,
            flaw=flaw,
        )
        self._watch(contents)

    def _watch(self, contents: Contents) -> None:
        self._watched = spread(contents.data, 2)
