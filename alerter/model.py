"""The words that every stage shares.

Lines are numbered from 1 by `\\n` alone. A `time` is what the log printed, in seconds, with its zone ignored: only
differences between two of one run mean anything. These structs are stored, so a new field needs a default.
"""

import math
from enum import Enum, StrEnum
from functools import total_ordering
from typing import Any, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import asdict

from alerter.details import (
    BannerDetails,
    CheckpointDetails,
    EpochDetails,
    ErrorDetails,
    EvaluationDetails,
    FinishDetails,
    MatchDetails,
    OutputDetails,
    OverflowDetails,
)

Figure: TypeAlias = bool | int | float | str | list[int | float | str] | None


@total_ordering
class Severity(Enum):
    INFO = "info"  # recorded; interrupts nobody
    WARNING = "warning"  # look today
    CRITICAL = "critical"  # the GPUs are being wasted now

    def __lt__(self, other: "Severity") -> bool:
        return _RANKS[self] < _RANKS[other]

    def __str__(self) -> str:
        return self.value


_RANKS = {severity: rank for rank, severity in enumerate(Severity)}


class Cause(StrEnum):
    """Why a job died."""

    CUDA_OOM = "cuda_oom"
    HOST_OOM = "host_oom"
    NCCL = "nccl"
    CUDA_ERROR = "cuda_error"
    HARDWARE = "hardware"
    DISK = "disk"
    TIME_LIMIT = "time_limit"
    PREEMPTED = "preempted"
    CANCELLED = "cancelled"
    NODE_FAILURE = "node_failure"
    SIGNAL = "signal"
    EXCEPTION = "exception"


class Quote(Struct, frozen=True, array_like=True):
    """A log line that shows the trouble."""

    line: int
    text: str
    file: str | None = None  # left out, it is the file being read


class Sample(Struct, gc=False):
    """One progress report."""

    line: int
    step: int | None  # the global step
    time: float | None
    metrics: dict[str, float]
    text: str = ""  # the report as printed, for quoting
    total: int | None = None  # the global step at which the run means to end
    epoch: float | None = None
    batch: int | None = None  # a counter that may start again: the place in an epoch, or in a progress bar
    batches: int | None = None  # where that counter ends
    elapsed: float | None = None  # seconds on a stopwatch that the line prints
    rank: int | None = None
    bar: bool = False  # a redrawn progress bar, which repeats its last values until it has new ones
    epochs: int | None = None  # that the run means to train for
    names_training: bool = False  # it has only a count, but its words say that training is what is counted
    is_trainer_log: bool = False  # a dictionary of Hugging Face's Trainer, which prints no step and may come late
    # Filled in by the run:
    file: str = ""
    progress: int = 0  # the run's, when this was measured

    @property
    def quote(self) -> Quote:
        return Quote(self.line, self.text, self.file or None)

    @property
    def where(self) -> str:
        """Its place as the log names it: `step 1,200`, `epoch 3, batch 40`, or else `line 312`."""
        if self.step is not None:
            return f"step {self.step:,}"
        if self.epoch is None:
            return (
                f"{self.batch}/{self.batches} of the bar on line {self.line:,}"
                if self.bar and self.batches
                else f"line {self.line:,}"
            )
        return f"epoch {round(self.epoch, 3):g}" + ("" if self.batch is None else f", batch {self.batch:,}")


class EventKind(StrEnum):
    LAUNCH = "launch"  # a start-up banner; one launch prints many
    RESUME = "resume"  # a checkpoint was loaded
    SHAPE = "shape"  # the batch size or sequence length was announced
    EPOCH = "epoch"
    EVAL = "eval"  # an evaluation began, is under way or reported
    OVERFLOW = "overflow"  # a step was skipped for its gradients
    SAVE_BEGUN = "save_begun"
    SAVE_DONE = "save_done"
    SAVE_FAILED = "save_failed"
    SAVE_SKIPPED = "save_skipped"  # no save was made, because the monitored metric did not improve
    OUTPUT = "output"  # the program said where it writes; see OutputDetails
    ERROR = "error"
    FINISH = "finish"
    MATCH = "match"  # a line that a `pattern` rule asked for
    HEARTBEAT = "heartbeat"  # a buffered file's writer has flushed all that it had up to this event's time


class Event(Struct):
    """Anything other than a progress report that matters."""

    kind: EventKind
    line: int
    text: str = ""
    time: float | None = None
    step: int | None = None
    rank: int | None = None
    host: str | None = None
    cause: Cause | None = None
    details: dict[str, float | str | bool] = {}  # as a format wrote them; the properties below give them typed

    @property
    def banner(self) -> BannerDetails:
        return BannerDetails.read(self.details)

    @property
    def heading(self) -> EpochDetails:
        return EpochDetails.read(self.details)

    @property
    def evaluation(self) -> EvaluationDetails:
        return EvaluationDetails.read(self.details)

    @property
    def checkpoint(self) -> CheckpointDetails:
        return CheckpointDetails.read(self.details)

    @property
    def output(self) -> OutputDetails:
        return OutputDetails.read(self.details)

    @property
    def overflow(self) -> OverflowDetails:
        return OverflowDetails.read(self.details)

    @property
    def error(self) -> ErrorDetails:
        return ErrorDetails.read(self.details)

    @property
    def finish(self) -> FinishDetails:
        return FinishDetails.read(self.details)

    @property
    def match(self) -> MatchDetails:
        return MatchDetails.read(self.details)


Record: TypeAlias = Sample | Event


class JobState(Struct, frozen=True, kw_only=True):
    """The scheduler's word on a job, as of the moment it is heard."""

    id: str  # as people write it: 4242, or 4242_7 in an array
    state: str  # Slurm's word in upper case, such as RUNNING or TIMEOUT; expect unknown ones
    name: str = ""
    user: str = ""
    nodes: str = ""
    gpus: int = 0
    elapsed_s: float = 0.0
    limit_s: float | None = None
    exit_code: int | None = None
    signal: int | None = None
    attempt: int = 0  # rises with each requeue
    array: str | None = None  # the id of its job array
    array_size: int | None = None
    successor: str | None = None  # a queued job that will carry this one on
    reason: str = ""  # why it is waiting, in Slurm's words, such as Priority or DependencyNeverSatisfied

    @property
    def is_running(self) -> bool:
        return self.state in ("RUNNING", "COMPLETING")

    @property
    def has_many_nodes(self) -> bool:
        return "[" in self.nodes or "," in self.nodes


class Topic(StrEnum):
    """What an incident is about, so that one can explain another."""

    INSTABILITY = "instability"  # of the loss, the gradients or the reward
    SLOWDOWN = "slowdown"
    HANG = "hang"
    SAVES = "saves"
    DEATH = "death"


class Traits(Struct, frozen=True, kw_only=True):
    """What an incident's rule says of how it is to be told."""

    deed: str = ""  # what runs with this trouble did, as in "14 of 60 runs diverged"
    is_acceptable: bool = False  # `alerter accept` can make its level the new normal
    is_death: bool = False  # the program is gone
    is_good_news: bool = False
    is_once_per_name: bool = False  # it is about the script, so later jobs of that name are only recorded


class NodeFault(Struct, frozen=True):
    """Trouble that a bad node may have caused."""

    kind: str  # as a later alert recalls it: "a hang"
    hosts: tuple[str, ...] = ()  # those that the evidence points at; left empty, it may be any of the job's
    is_of_node: bool = False  # the program is an unlikely cause


class Finding(Struct, kw_only=True):
    """A rule's verdict that something is wrong. The first opens an incident, and later ones replace its figures."""

    severity: Severity
    summary: str  # what happened, against what is normal here: one sentence that fits a phone's first lines
    evidence: dict[str, Figure] = {}
    cost: str = ""  # what it costs; left empty, the work not yet saved is named
    advice: str = ""  # what to do next
    rollback: bool = False  # the advice should name the last checkpoint from before the onset
    magnitude: float = 0.0  # how bad, on any scale: people hear again when it has doubled
    quotes: list[Quote] = []  # left empty, the line that decided it is quoted
    line: int | None = None  # where it was decided, if not at the present line
    onset_step: int | None = None  # where the trouble began
    metric: str | None = None  # the series to chart
    normal: tuple[float, float] | None = None  # that series' normal band
    likely: str = ""  # a guess at the cause, which goes before the advice unless the log shows a better one
    healthy_step: int | None = None  # of the last report known to be healthy, if not the one before the onset
    file: str | None = None  # that `line` is in, if not the one being read
    is_placed: bool = True  # if not, nothing shows at which step or in which launch it happened
    cause: Cause | None = None  # of a death
    problem: str = ""  # which of the rule's kinds of trouble this is; people hear again when it or the cause changes
    explains: tuple[str, ...] = ()  # topics and causes, besides those that its rule always explains
    time_lost_s: float | None = None
    time_lost_fraction: float | None = None  # of wall time, while it lasts
    stacks: list[str] = []  # what the run's processes were seen to do, as lines
    traits: Traits | None = None  # if not its rule's
    node_fault: NodeFault | None = None


class Doubt(Struct, frozen=True):
    """A rule's verdict that the run is not well, though not bad enough for a finding. It delays a recovery."""


class Recovery(Struct, frozen=True):
    """A rule's verdict that the trouble is over."""

    note: str = ""
    calm: int = 0  # times that this must be said, with no finding in between, before the incident resolves
    is_back: bool = True  # it has healed, rather than become the new normal
    is_certain: bool = False  # it tells of a fact and not of a noisy level, so a relapse need not be waited for


class Plot(Struct, frozen=True, kw_only=True):
    """A metric around an incident: enough for a chart or a sparkline."""

    metric: str
    steps: list[float]
    values: list[float]
    normal: tuple[float, float] | None = None
    onset: float | None = None
    saves: list[float] = []


class Related(Struct, frozen=True):
    """An incident that another one absorbed."""

    id: str
    rule: str
    severity: Severity
    summary: str


class Checkpoint(Struct, frozen=True):
    """The one that an incident tells people to go back to."""

    step: int | None
    path: str | None
    checked: bool = False  # it was found whole on disk


class ActionStatus(StrEnum):
    PLANNED = "planned"
    HELD = "held"  # it would be planned, but something speaks against it for now
    BEGUN = "begun"
    DONE = "done"
    SKIPPED = "skipped"  # its time had come, but a last check spoke against it
    FAILED = "failed"


class Action(Struct, frozen=True):
    """What is to be done, or has been done, to an incident's job."""

    do: str  # cancel or requeue
    status: ActionStatus
    text: str
    dry_run: bool = False

    @property
    def is_news(self) -> bool:
        """People must hear of it, even where a message cannot be edited."""
        return self.status not in (ActionStatus.HELD, ActionStatus.BEGUN)


class Closure(StrEnum):
    """Why an incident was resolved although its trouble had not passed."""

    RUN_ENDED = "run_ended"
    ACCEPTED = "accepted"
    RULE_OFF = "rule_off"
    UNWATCHED = "unwatched"


class Incident(Struct, frozen=True, kw_only=True):
    """One trouble of one run, as it stands."""

    id: str
    rule: str
    severity: Severity  # the highest it reached
    status: Literal["open", "resolved"] = "open"
    run: str | None = None  # the run's name; None for trouble of the daemon's own
    run_key: str | None = None
    file: str | None = None
    line: int | None = None
    end_line: int | None = None
    step: int | None = None
    summary: str
    evidence: dict[str, Figure] = {}
    absorbed_by: str | None = None
    absorbed: list[Related] = []
    cost: str = ""
    before: str = ""  # what came just before
    advice: str = ""
    resolution: str = ""
    quotes: list[Quote] = []
    labels: dict[str, str] = {}
    job: JobState | None = None
    plot: Plot | None = None
    checkpoint: Checkpoint | None = None
    cause: Cause | None = None  # of a death
    closure: Closure | None = None
    time_lost_fraction: float | None = None  # of wall time, while it lasts
    stacks: list[str] = []  # what the run's processes were seen to do, as lines
    suspect_hosts: tuple[str, ...] = ()  # of its node fault and those that it absorbed: a requeue keeps off them
    action: Action | None = None
    lasted_s: float | None = None  # once it has resolved; in a replay, by the log's clock
    traits: Traits = Traits()
    node_fault: NodeFault | None = None

    def to_json(self) -> dict[str, Any]:
        """The public form: what `replay --json` prints and machine sinks receive."""
        fields = {name: getattr(self, name) for name in _PUBLIC_FIELDS}
        fields["severity"] = self.severity.value
        fields["evidence"] = {name: json_safe(value) for name, value in self.evidence.items()}
        fields["quotes"] = [{"line": q.line, "text": q.text, "file": q.file or self.file} for q in self.quotes]
        fields["checkpoint"] = self.checkpoint and asdict(self.checkpoint)
        if self.action:
            fields["action"] = asdict(self.action)
        if self.stacks:
            fields["stacks"] = self.stacks
        if self.absorbed_by:
            fields["absorbed_by"] = self.absorbed_by
        if self.absorbed:
            fields["absorbed"] = [related.id for related in self.absorbed]
        if self.job:
            fields["job"] = {name: getattr(self.job, name) for name in ("id", "name", "user", "state", "nodes", "gpus")}
        return fields


_PUBLIC_FIELDS = (
    *("id", "rule", "severity", "status", "run", "file", "line", "end_line", "step", "summary", "evidence"),
    *("cost", "before", "advice", "resolution", "quotes", "labels"),
)

ChangeKind: TypeAlias = Literal["opened", "updated", "resolved"]


class Change(Struct, frozen=True):
    """An incident opened, changed markedly, or resolved."""

    kind: ChangeKind
    incident: Incident


def json_safe(value: Figure) -> Figure:
    """JSON has no NaN or infinity, so they are spelled as strings."""
    if isinstance(value, list):
        return [str(item) if isinstance(item, float) and not math.isfinite(item) else item for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
