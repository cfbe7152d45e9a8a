"""A run's checkpoints as they are on disk. Times are seconds since the epoch, and paths are absolute."""

from enum import StrEnum

from msgspec import Struct


class SaveState(StrEnum):
    COMPLETE = "complete"
    WRITING = "writing"  # not whole yet, and written to in the last few minutes
    INCOMPLETE = "incomplete"  # not whole, and no longer written to. It may still be finished later.


class DiskSave(Struct, frozen=True, kw_only=True):
    """One save: a file or a folder. Overwritten in place, it is a new save with the same path and a new `began_at`."""

    path: str
    series: str  # its name with `#` for each number, so that `best.pt` can be told from `step-#.pt`
    step: int | None = None
    epoch: int | None = None
    number: int | None = None  # the step, or else the epoch, or else a number in its name that may be either
    size_bytes: int  # of a folder with many like files, estimated from a sample of them
    began_at: float  # the earliest write that is known of; it stays the same while the save is written
    written_at: float  # the latest
    state: SaveState
    flaw: str = ""  # why it is not complete, to follow a colon: "optimizer.pt is cut short"
    is_inherited: bool = False  # it is older than the run, which resumed from it


class Space(Struct, frozen=True, kw_only=True):
    """The room for the next saves."""

    folder: str
    free_bytes: int
    is_quota: bool = False  # the user's quota leaves less than the file system does


class Survey(Struct, frozen=True, kw_only=True):
    """All of a run's saves that are on disk now. One comes only when something has changed.

    The first surveys of a run that has many saves hold the newest, and later ones add the older.
    """

    taken_at: float
    saves: tuple[DiskSave, ...] = ()  # oldest first
    space: Space | None = None  # where the newest save is
    growth_bytes: int | None = None  # what a save adds once old ones are pruned or overwritten; None until two are seen
    unreadable: str = ""  # why a folder cannot be read. The saves are then as last seen, and their age proves nothing.

    @property
    def kept_bytes(self) -> int:
        return sum(save.size_bytes for save in self.saves)

    @property
    def last_complete(self) -> DiskSave | None:
        return next((save for save in reversed(self.saves) if save.state is SaveState.COMPLETE), None)


class Candidate(Struct, frozen=True):
    """A checkpoint that an alert might tell people to go back to."""

    path: str
    step: int | None = None
    written_at: float | None = None  # as a survey gave it. If it has been written to since, it is another save.


class Soundness(StrEnum):
    WHOLE = "whole"
    MISSING = "missing"
    OVERWRITTEN = "overwritten"
    INCOMPLETE = "incomplete"
    NON_FINITE = "non_finite"
    UNCHECKED = "unchecked"  # the disk did not answer or refused, or the format is unknown: nothing is known against it


class Check(Struct, frozen=True, kw_only=True):
    """What was found of one candidate."""

    path: str
    step: int | None = None  # the candidate's, or else the one in its name
    soundness: Soundness
    reason: str = ""  # why it is not whole, to follow a colon: "its weights are NaN (lm_head.weight)"
    values_sampled: int = 0  # weights that were read; 0 where the format does not give their types


class Checks(Struct, frozen=True):
    """The answer to a list of candidates, in their order. It ends with the first that is whole or unchecked."""

    results: tuple[Check, ...] = ()

    @property
    def whole(self) -> Check | None:
        return next((check for check in self.results if check.soundness is Soundness.WHOLE), None)
