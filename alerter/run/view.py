"""What rules may know of a run. A view cannot be written to, and gives copies of all that could be.

The one exception is a series, which all rules share: a rule may set the `hold` of an excursion, and nothing else.
"""

from collections.abc import Mapping
from copy import copy
from operator import attrgetter
from typing import Any, Final, Literal, Self

from msgspec.structs import replace

from alerter.detect.series import LOSS_PARTS, Series, SeriesKey
from alerter.figures import count, duration, number
from alerter.model import JobState, Quote, Sample
from alerter.observations.launches import LaunchProfile, Points
from alerter.run.cadence import Cadence
from alerter.run.disk import Disk
from alerter.run.facts import Death, Launch, Run
from alerter.run.inspections import Inspections
from alerter.run.metrics import is_loss, is_phase_time
from alerter.run.pace import Pace
from alerter.run.rhythm import Rhythm
from alerter.run.save import Save
from alerter.run.scaler import Scaler
from alerter.run.state import Phase, Signal, State


def _value(name: str) -> Any:
    return property(attrgetter(f"_run.{name}"))


def _copy(name: str, *parts: str) -> Any:
    """`parts` are its fields that could be written to in turn. Copying only those is many times quicker."""
    read = attrgetter(f"_run.{name}")

    def copied(view: "RunView") -> Any:
        whole = copy(read(view))
        for part in parts if whole is not None else ():
            held = getattr(whole, part)
            setattr(whole, part, {key: copy(held[key]) for key in held} if isinstance(held, dict) else copy(held))
        return whole

    return property(copied)


class RunView:
    __slots__ = ("_run",)

    key: Final[str] = _value("key")
    name: Final[str] = _value("name")
    now: Final[float] = _value("now")  # the monotonic clock, for waiting alone
    file: Final[str] = _value("file")  # the one being read
    line: Final[int] = _value("line")
    time: Final[float | None] = _value("time")  # the latest printed time
    step: Final[int | None] = _value("step")  # the latest printed global step
    total: Final[int | None] = _value("total")
    epoch: Final[float | None] = _value("epoch")
    progress: Final[int] = _value("progress")  # `step`, or else the batches or reports counted through the launch
    reports: Final[int] = _value("launch.reports")  # of this launch
    phase: Final[Phase] = _value("phase")
    finishing: Final[bool] = _value("finishing")  # the last step or the end of a training loop was reached
    ended: Final[bool] = _value("ended")
    is_training: Final[bool] = _value("is_training")  # by its progress, a framework's start-up, or its watch
    is_buffered: Final[bool] = _value("is_buffered")  # its progress comes from a file whose writer holds it back
    ignores_lines: Final[bool] = _value("ignores_lines")  # its watch drops some lines unread
    reinforcement: Final[bool] = _value("reinforcement")  # the loss is an RL policy loss, which has no normal level
    reshapes: Final[int] = _value("reshapes")  # rises when the batch size or the sequence length changes
    step_time: Final[float | None] = _value("step_time")  # seconds for one unit of progress, for forecasts and costs
    stride: Final[int] = _value("launch.stride")  # the progress between its latest two reports
    printed_step_time: Final[float | None] = _value("pace.seconds_per_step")  # as far as the log itself shows it
    is_speed_derived: Final[bool] = _value("pace.derived")
    reading_steps: Final[int] = _value("pace.steps")  # the progress that the latest reading of speed covers
    is_warming_up: Final[bool] = _value("statistics.learning_rate.is_warming_up")
    live_since: Final[float | None] = _value("rhythm.live_since")  # when this launch was first seen as it wrote
    job: Final[JobState | None] = _value("job")
    inspections: Final[Inspections] = _value("inspections")  # of its processes, during the present silence
    earlier: Final[LaunchProfile | None] = _value("earlier")  # the latest launch that is known to have done this work
    readings: Final[int] = _value("slowness.count")  # of speed, since the launch began or its batch changed shape
    last_work: Final[Quote | None] = _value("last_work")  # the latest line that showed training, evaluating or saving
    last_line: Final[Quote | None] = _value("last_line")  # the latest line of any kind
    outputs: Final[tuple[str, ...]] = _value("outputs")  # the latest paths that it said it writes to, as printed
    last_report: Final[Sample | None] = _copy("last_report", "metrics")  # the latest that moved `progress`
    latest: Final[Mapping[str, float]] = _copy("latest")  # each metric's last value
    saves: Final[list[Save]] = _copy("saves")  # the latest few and all that are on disk, oldest first
    disk: Final[Disk] = _copy("disk", "saves", "abandoned", "marks")  # what the disk alone shows of them
    launch: Final[Launch] = _copy("launch")
    previous: Final[Launch | None] = _copy("previous", "death")
    death: Final[Death | None] = _copy("death")  # suspected or confirmed
    pace: Final[Pace] = _copy("pace", "stopwatch", "step_times")
    cadence: Final[Cadence] = _copy("cadence")
    scaler: Final[Scaler] = _copy("scaler")

    def __init__(
        self, key: str, name: str, *, phase: Phase = Phase.STARTING, finishing: bool = False, **facts: Any
    ) -> None:
        """A view of a made-up run, for a rule's own tests."""
        last_work = facts.pop("last_work", None)
        self._run = Run(key, name, state=State(phase), last_task=last_work, **facts)
        if finishing:
            self._run.signal(Signal.LOOP_END)

    @property
    def rhythm(self) -> Rhythm:
        """A copy, made by hand since it is asked for after every read."""
        rhythm = self._run.rhythm
        others = {activity: replace(pauses) for activity, pauses in rhythm.others.items()}
        return replace(rhythm, steps=replace(rhythm.steps), others=others)

    @classmethod
    def of(cls, run: Run) -> Self:
        view = cls.__new__(cls)
        view._run = run
        return view

    def has(self, metric: str) -> bool:
        """Whether this launch has printed it."""
        return metric in self._run.latest

    def stand_in(self, metric: str) -> str:
        """The series to judge for a metric: itself, or the sum of the loss's parts where no total is printed."""
        latest = self._run.latest
        return LOSS_PARTS if metric == "loss" and metric not in latest and any(map(is_loss, latest)) else metric

    def series(self, metric: str, direction: Literal["up", "down"] = "up") -> Series | None:
        """One that some rule has asked for in `series_in`, once it has a value."""
        series = self._run.statistics.find(SeriesKey(metric, direction))
        return series if series and series.profile.last is not None else None

    def slowness_so_far(self) -> Points:
        """Those `readings`, whole at both ends and thinned in between."""
        return self._run.slowness.points()

    def why_unjudged(self, metric: str) -> str | None:
        """Why the metric has no normal level in this run, if it has none."""
        series = self.series(metric)
        if series is None and not self.has(metric):
            return f"the log prints no {metric}"
        if self.reinforcement and metric.startswith("loss"):
            return "an RL policy loss has no normal level; give this rule a `metric` such as reward or kl"
        if series and series.profile.is_sum and metric.startswith("loss"):
            return "the log prints a running sum of the loss, which rises by design"
        return None

    def slow_phase(self, sample: Sample, step_s: float) -> str:
        """Where the time of a slow step went, if its report prints a phase that took most of it."""
        phases = {name: value for name, value in sample.metrics.items() if is_phase_time(name)}
        long = [name for name, seconds in phases.items() if step_s / 2 <= seconds <= 1.5 * step_s]
        if "data_time_s" in long:
            waited = f"{number(phases['data_time_s'])} s"
            return (
                f"At {sample.where} it waited {waited} for data: add loader workers, or move the data to a faster disk"
            )
        name = min(long, key=phases.__getitem__, default=None)  # a longer one likely contains it
        return f"At {sample.where}, `{name}` took {number(phases[name])} s of the step: profile that" if name else ""

    def last_save(self, before: int | None = None) -> Save | None:
        """The latest finished checkpoint, or the latest from before some progress."""
        return self._run.last_save(before)

    def unsaved(self) -> int | None:
        """The progress that a death would lose now. None if nothing shows that this run saves at all."""
        run, save = self._run, self.last_save()
        if save is None and not (run.saves or run.launch.resumed):
            return None
        return max(0, run.progress - max(save.place if save else 0, run.launch.origin))

    def span(self, progress: int) -> str:
        """An amount of progress in the log's own unit: `1,200 steps`, `3 epochs`."""
        return count(progress, self._unit())

    def work(self, steps: int) -> str:
        """The same with its time, where that is known: `1,200 steps (2 h 10 min)`."""
        seconds = self.step_time
        return f"{self.span(steps)} ({duration(steps * seconds)})" if seconds else self.span(steps)

    def at_step(self) -> str:
        """Where the run is, to follow a verb: ` at step 1,200 of 5,000`. Empty where the log does not say."""
        if self.step is not None:
            return f" at step {self.step:,} of {self.total:,}" if self.total else f" at step {self.step:,}"
        if self.epoch is not None:
            return f" in epoch {round(self.epoch, 2):g}"
        report = self._run.last_report
        if report and report.bar and report.batches:
            return f" at {report.batch}/{report.batches} of its progress bar"
        return ""

    def _unit(self) -> str:
        run, report = self._run, self._run.last_report
        if report is None or run.step is not None or report.batch is not None or report.step is not None:
            return "step"
        epochs = 0.0 if run.epoch is None or run.launch.first_epoch is None else run.epoch - run.launch.first_epoch
        return "epoch" if epochs == run.launch.reports - 1 > 0 else "report"
