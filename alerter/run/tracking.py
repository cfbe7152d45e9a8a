"""All that the life cycle remembers. It is stored in the monitor's snapshot."""

from msgspec import Struct, field

from alerter.run.boundaries import FileEvidence
from alerter.run.ending import Ending
from alerter.run.facts import Run
from alerter.run.history import History
from alerter.run.metrics import BatchShape
from alerter.run.metrics_files import MetricsFiles
from alerter.run.overflows import OverflowFilter
from alerter.run.profiles import Profiler
from alerter.run.progress import ProgressTracker
from alerter.run.saves import SaveTracker
from alerter.run.trainer_steps import TrainerSteps


class LaunchState(Struct):
    """What starts afresh with each launch."""

    began_at: float = 0.0
    tracker: ProgressTracker = field(default_factory=ProgressTracker)
    trainer: TrainerSteps = field(default_factory=TrainerSteps)
    ending: Ending = field(default_factory=Ending)
    overflows: OverflowFilter = field(default_factory=OverflowFilter)
    shape: BatchShape = field(default_factory=BatchShape)
    files: dict[str, FileEvidence] = {}
    heading: float | None = None  # the present epoch, in a log that prints it on a line before the epoch's reports
    has_figures: bool = False  # a report has printed more than a speed
    has_scaler: bool = False  # or a loss scale, or a count of skipped steps
    same_step_loss: float | None = None  # of the latest report that did not move the step
    has_text_times: bool = False
    text_reports: int = 0  # with a loss, in a log that a metrics file leads
    is_mid_evaluation: bool = False  # the latest line was one batch of an evaluation, and not its result

    def evidence_of(self, file: str) -> FileEvidence:
        return self.files.get(file) or self.files.setdefault(file, FileEvidence())


class RunState(Struct):
    run: Run
    launch: LaunchState = field(default_factory=LaunchState)
    saves: SaveTracker = field(default_factory=SaveTracker)
    metrics_files: MetricsFiles = field(default_factory=MetricsFiles)
    history: History = field(default_factory=History)
    profiler: Profiler = field(default_factory=Profiler)
