"""One checkpoint, as data."""

from msgspec import Struct

from alerter.model import Quote
from alerter.observations.checkpoints import DiskSave, SaveState


class Save(Struct, frozen=True, omit_defaults=True):
    """One checkpoint, however many lines, ranks and files showed it."""

    line: int  # 0 if only the disk shows it
    step: int | None
    progress: int  # of one that only the disk shows, and without a step: what the log had reached before it
    time: float | None = None
    seconds: float | None = None  # how long it took, where the log shows that
    path: str | None = None
    best: bool = False  # made because validation improved
    routine: bool = False  # known to be made whatever validation says
    done: bool = False  # the disk shows so, or else the log said so, or later work did in a log that never says so
    failed: bool = False
    launch: int = 0  # the number of the one that made it
    in_steps: bool = True  # the run's progress is its step, rather than a count of batches or reports
    announced: bool = False  # the log said that it began
    confirmed: bool = False  # the log said that it ended
    quote: Quote | None = None  # its first line
    background: bool = False  # it is written while training goes on
    began_at: float = 0.0  # on the clock of `run.now`
    disk: DiskSave | None = None  # as it was last seen there
    is_gone: bool = False  # it was on disk, and the latest survey does not have it
    until: int | None = None  # what the log had reached when it first grew after the save appeared on disk

    @property
    def place(self) -> int:
        """The progress that it holds."""
        return self.step if self.step is not None and self.in_steps else self.progress

    @property
    def is_placed(self) -> bool:
        """If not, it holds some progress between `progress` and `until`."""
        return self.line > 0 or (self.step is not None and self.in_steps)

    @property
    def is_cut_short(self) -> bool:
        return self.disk is not None and self.disk.state is SaveState.INCOMPLETE

    @property
    def at(self) -> str:
        """Where it was made, to follow a verb: ` at step 1,200`."""
        if self.step is not None:
            return f" at step {self.step:,}"
        if not self.line:
            return f" after step {self.progress:,}" if self.in_steps and self.progress else ""
        return f" at step {self.progress:,}" if self.in_steps else f" on line {self.line:,}"
