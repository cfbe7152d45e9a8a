"""One checkpoint, as data."""

from msgspec import Struct

from alerter.model import Quote


class Save(Struct, frozen=True):
    """One checkpoint, however many lines and ranks spoke of it."""

    line: int
    step: int | None
    progress: int
    time: float | None = None
    seconds: float | None = None  # how long it took, where the log shows that
    path: str | None = None
    best: bool = False  # made because validation improved
    routine: bool = False  # known to be made whatever validation says
    done: bool = False  # the log said so, or later work did in a log that never says so
    failed: bool = False
    launch: int = 0  # the number of the one that made it
    in_steps: bool = True  # the run's progress is its step, rather than a count of batches or reports
    announced: bool = False  # the log said that it began
    confirmed: bool = False  # the log said that it ended
    quote: Quote | None = None  # its first line

    @property
    def place(self) -> int:
        """The progress that it holds."""
        return self.step if self.step is not None and self.in_steps else self.progress

    @property
    def at(self) -> str:
        """Where it was made, to follow a verb: ` at step 1,200`."""
        if self.step is not None or self.in_steps:
            return f" at step {self.progress if self.step is None else self.step:,}"
        return f" on line {self.line:,}" if self.line else ""
