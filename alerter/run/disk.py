"""What surveys of the disk have shown of a run's saves, placed in the run's progress.

A name with a step in it places its save. Any other save is only known to lie between what the log showed before it was
written, and what the log showed when it next grew: output may be buffered for a long time.
"""

from bisect import bisect_right
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from alerter.observations.checkpoints import DiskSave, SaveState, Space, Survey
from alerter.run.save import Save

GONE_KEPT = 8  # saves that were pruned or overwritten: enough for a cadence in each of two series
MARK_EVERY_S = 2.0
MARKS_KEPT = 48  # which reach back further than a survey lags
OTHER_UNIT = 0.75  # a name's step that is below this share of what the log had reached counts something else


class Position(NamedTuple):
    """Where the run stands."""

    now: float
    launch: int
    origin: int
    progress: int
    in_steps: bool  # its progress is its step, or it has shown none yet
    step_time: float | None


class Disk(Struct):
    saves: list[Save] = []  # in the order in which they began
    abandoned: list[DiskSave] = []  # still there, though a later launch went back beyond them
    space: Space | None = None
    growth_bytes: int | None = None  # what a save adds once old ones are pruned or overwritten
    unreadable: str = ""  # why the folder cannot be read
    written_at: float | None = None  # when a save was last written to, on the clock of `run.now`
    marks: list[tuple[float, int]] = []  # the progress that this launch's log had shown, at some recent times
    marked_launch: int = 0

    @property
    def prunes(self) -> bool:
        """The run deletes or overwrites its older saves."""
        return any(save.is_gone and save.launch == self.saves[-1].launch for save in self.saves)

    def unfinished(self, launch: int) -> list[Save]:
        """The launch's saves since the last that was finished."""
        last_done = max((index for index, save in enumerate(self.saves) if save.done), default=-1)
        return [save for save in self.saves[last_done + 1 :] if save.launch == launch]

    def take(self, survey: Survey, run: Position) -> None:
        self.space, self.growth_bytes, self.unreadable = survey.space, survey.growth_bytes, survey.unreadable
        if survey.unreadable:
            return
        latest, present = {save.path: save for save in self.saves}, []
        self.abandoned = [found for found in survey.saves if any(_is_same(old, found) for old in self.abandoned)]
        for found in survey.saves:
            if found in self.abandoned:
                continue
            known = latest.get(found.path)
            if known and known.disk and _is_same(known.disk, found):
                self.saves.remove(known)
            else:
                known = self._placed(found, run.now - max(0.0, survey.taken_at - found.began_at), run)
            present.append(replace(known, disk=found, done=found.state is SaveState.COMPLETE, is_gone=False))
            if known.disk is None or known.disk.written_at != found.written_at:
                written_at = run.now - (0.0 if known.disk else max(0.0, survey.taken_at - found.written_at))
                self.written_at = max(written_at, written_at if self.written_at is None else self.written_at)
        gone = [replace(save, is_gone=True) for save in self.saves if save.done]  # others had a temporary name
        self.saves = sorted([*gone[-GONE_KEPT:], *present], key=lambda save: save.began_at)

    def note_progress(self, run: Position) -> bool:
        """The log has been read to its end, and shown new reports. Says whether that has placed a save."""
        if self.marked_launch != run.launch:
            self.marks, self.marked_launch = [], run.launch
        if len(self.marks) > 1 and self.marks[-1][0] - self.marks[-2][0] < MARK_EVERY_S:
            self.marks.pop()
        self.marks.append((run.now, run.progress))
        del self.marks[:-MARKS_KEPT]
        waiting = [index for index, save in enumerate(self.saves) if save.until is None and save.launch == run.launch]
        for index in waiting:
            save = self.saves[index]
            self.saves[index] = replace(save, until=run.progress, in_steps=save.in_steps and run.in_steps)
        return bool(waiting)

    def abandon(self, saves: list[Save]) -> None:
        self.abandoned += [save.disk for save in saves if save.disk and not save.is_gone]
        self.saves = [save for save in self.saves if save not in saves]

    def _placed(self, found: DiskSave, began_at: float, run: Position) -> Save:
        save = Save(0, found.step, run.origin, path=found.path, launch=run.launch, began_at=began_at)
        if found.is_inherited:
            place = found.step if found.step is not None and run.in_steps else run.origin
            return replace(save, progress=place, until=place, launch=run.launch - 1, in_steps=run.in_steps)
        marks = self.marks if self.marked_launch == run.launch else []
        index = bisect_right(marks, began_at, key=lambda mark: mark[0])
        shown = marks[index - 1][1] if index else 0
        in_steps = run.in_steps and (found.step is None or found.step >= OTHER_UNIT * shown)
        if found.step is not None and in_steps:
            progress = found.step
        else:
            progress = shown or max(run.origin, run.progress - int((run.now - began_at) / (run.step_time or 1e9)))
        return replace(save, progress=progress, in_steps=in_steps, best="best" in found.series.lower())


def _is_same(earlier: DiskSave, found: DiskSave) -> bool:
    """After a restart of the daemon, a save's beginning may be put a little differently."""
    is_unchanged = earlier.written_at == found.written_at
    is_continued = earlier.began_at == found.began_at and earlier.state is not SaveState.INCOMPLETE
    return earlier.path == found.path and (is_unchanged or is_continued or earlier.state is SaveState.WRITING)
