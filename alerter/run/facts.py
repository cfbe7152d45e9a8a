"""What is known of a run, as data. Only this package writes it; everything else reads it through `RunView`."""

from dataclasses import dataclass, field
from enum import IntEnum

from msgspec import Struct

from alerter.details import ErrorDetails, StopReason
from alerter.model import Cause, JobState, Quote, Sample
from alerter.observations.launches import LaunchProfile
from alerter.run.cadence import Cadence
from alerter.run.disk import Disk
from alerter.run.inspections import Inspections
from alerter.run.pace import Pace
from alerter.run.rhythm import Rhythm
from alerter.run.save import Save
from alerter.run.scaler import Scaler
from alerter.run.sketch import Sketch
from alerter.run.state import ENDED, LOOP_OVER, PHASES, TRANSITIONS, Phase, Signal, State
from alerter.run.statistics import Statistics
from alerter.run.timeouts import Timeout


class Certainty(IntEnum):
    """How sure it is that the program died."""

    MENTION = 0  # an error with no traceback, as a handler prints it
    TRACEBACK = 1  # which healthy programs print too
    FATAL = 2  # an error that is known to kill
    EXIT = 3  # the launcher or the scheduler says so


class Death(Struct, kw_only=True):
    """All the errors of one dying launch, however many ranks printed them."""

    certainty: Certainty = Certainty.MENTION
    confirmed: bool = False
    cause: Cause = Cause.EXCEPTION
    is_named: bool = False  # a line or the scheduler has given that cause
    file: str = ""
    line: int = 0  # of the first error
    first: Quote | None = None  # None if only the scheduler told of it
    reason: Quote | None = None  # the line that shows the cause
    message: str = ""  # the error in that line
    error: ErrorDetails = ErrorDetails()  # and all else that the line shows
    frame: ErrorDetails | None = None  # the last of its traceback in the user's own code
    timeout: Timeout = Timeout()
    signal: str | None = None
    rank: int | None = None  # the first to show that cause
    host: str | None = None
    ranks: tuple[int, ...] = ()  # all that printed an error
    status: int | None = None  # with which the first process to fail by itself exited
    is_uncaught: bool = False  # its traceback has unwound the whole training script
    reported_host: str | None = None  # of the rank that a launcher's report names next
    is_blamed: bool = False  # `rank` and `host` are from a launcher's report
    requeued: bool = False
    has_successor: bool = False  # the next job has begun
    after_training: bool = False  # the last step had been reached
    in_save: bool = False  # a save had begun, and had not ended
    is_placed: bool = True  # if not, it was read from a file with no times, and may be an earlier launch's

    @property
    def has_failed(self) -> bool:
        return self.status is not None

    @property
    def succeeded(self) -> bool:
        """The released name of `has_successor`."""
        return self.has_successor


class Launch(Struct):
    """One start of the program."""

    number: int = 0
    line: int = 1
    announced: bool = False  # the log showed its start-up, rather than beginning in the middle
    resumed: bool = False  # it carries on from an earlier launch or a checkpoint
    first_step: int | None = None
    first_epoch: float | None = None
    epochs: int | None = None  # that it means to train for
    reports: int = 0
    origin: int = 0  # the progress that it began from
    stride: int = 0  # the progress between its latest two reports
    is_placed: bool = False  # its reports have settled where it began
    loaded: bool = False  # the log spoke of loading a checkpoint, which may be only pretrained weights
    file: str = ""  # that its reports are in
    reason: str = ""  # the boundary that began it; empty for the first
    first_loss: float | None = None
    stop: StopReason | None = None  # why it said that it stopped training early
    # How it stood when the next launch began:
    reached: int = 0
    total: int | None = None
    epoch: float | None = None
    loss: float | None = None
    save: Save | None = None  # the run's last checkpoint
    death: Death | None = None


@dataclass(slots=True)  # written at every report, which is slow in a Struct
class Run:
    """`RunView` says what each field means."""

    key: str
    name: str
    now: float = 0.0
    line: int = 0
    time: float | None = None
    step: int | None = None
    total: int | None = None
    progress: int = 0
    state: State = State.STARTING
    launch: Launch = field(default_factory=Launch)
    saves: list[Save] = field(default_factory=list)
    logged_saves: list[Save] = field(default_factory=list)
    disk: Disk = field(default_factory=Disk)
    latest: dict[str, float] = field(default_factory=dict)
    reshapes: int = 0
    reinforcement: bool = False
    pace: Pace = field(default_factory=Pace)
    job: JobState | None = None
    epoch: float | None = None
    file: str = ""
    previous: Launch | None = None
    is_training: bool = False
    is_buffered: bool = False
    ignores_lines: bool = False
    death: Death | None = None
    rhythm: Rhythm = field(default_factory=Rhythm)
    cadence: Cadence = field(default_factory=Cadence)
    scaler: Scaler = field(default_factory=Scaler)
    statistics: Statistics = field(default_factory=Statistics)
    looked: Inspections = field(default_factory=Inspections)  # perhaps in an earlier silence
    last_report: Sample | None = None
    last_task: Quote | None = None  # the latest line of other work, if that came after `last_report`
    last_line: Quote | None = None
    slowness: Sketch = field(default_factory=Sketch)
    earlier: LaunchProfile | None = None
    outputs: tuple[str, ...] = ()

    def signal(self, signal: Signal) -> None:
        self.state = TRANSITIONS.get((self.state, signal), self.state)

    @property
    def phase(self) -> Phase:
        return PHASES[self.state]

    @property
    def finishing(self) -> bool:
        return self.state in LOOP_OVER

    @property
    def ended(self) -> bool:
        return self.state in ENDED

    @property
    def last_work(self) -> Quote | None:
        return self.last_task or (self.last_report.quote if self.last_report else None)

    @property
    def inspections(self) -> Inspections:
        return self.looked.current(self.rhythm)

    @property
    def step_time(self) -> float | None:
        return self.pace.seconds_per_step or self.rhythm.seconds_per_step

    def last_save(self, before: int | None = None) -> Save | None:
        usable = (save for save in reversed(self.saves) if save.done and (before is None or save.place < before))
        return next(usable, None)
