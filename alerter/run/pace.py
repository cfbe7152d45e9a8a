"""How fast a run goes, and which of its reports say so fairly.

A run is judged by one speed: the best that it prints, or else one derived from its timestamps or stopwatch. Arrival
times are never used. Whatever the source, rules read it as a *slowness*, which is proportional to the time of a step.
"""

import math
from dataclasses import dataclass, field

from alerter.figures import number
from alerter.model import Figure, Sample
from alerter.quantiles import median
from alerter.run.metrics import SPEEDS, STEP_TIME
from alerter.run.stopwatch import Stopwatch

ROUTINE = 3  # interruptions before this many readings in a row are part of the normal pace
ALIKE = 0.1  # speeds, or lengths of a loop, that differ by less than this share are the same
LAPSE_REPORTS = 250  # with only another speed to offer, after which that one takes over
BAR_MEMORY = 40  # readings that a bar's smoothed rate takes to forget a pause, or the leap with which a resume begins
SPARSER = 8  # times as far apart: such reports are of other steps than before, such as those that evaluate
TIMES_KEPT = 24  # whose median is the typical time of a step

_LEAST, _MOST = 1e-12, 1e15  # a speed or a step time outside these is garbage, which would overflow the sums


def is_other_loop(batches: int | None, now: int | None) -> bool:
    """A counter that ends somewhere else counts something else: another stage, data set or progress bar."""
    return bool(batches and now and abs(now - batches) > ALIKE * batches)


@dataclass(slots=True)  # written at every report, which is slow in a Struct
class Pace:
    seconds_per_step: float | None = None  # typical wall time of one unit of progress, where the log shows it
    metric: str | None = None  # the metric that speed is read from
    value: float | None = None  # its latest value
    derived: bool = False  # `value` was worked out from printed times
    slowness: float | None = None  # the latest report's reading; None if it gave none, or an excused one
    steps: int = 1  # the progress that this reading covers
    series: int = 0  # rises whenever later readings cannot be compared with earlier ones

    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    step_times: list[float] = field(default_factory=list)
    timed: bool = False  # `step_times` come from the stopwatch, which counts all that a printed time leaves out
    progress: int | None = None  # at the latest reading
    batch: int = 0
    batches: int | None = None
    lapse: int = 0
    interrupted: bool = True
    interruptions: int = 0  # readings in a row that followed one
    fading: float = 0.0  # the latest slowness, if it was excused
    fair: float = 0.0  # the latest that was not
    bar_skew: int = BAR_MEMORY  # readings for which a bar's stopwatch is read in place of its rate

    def observe(self, sample: Sample, progress: int) -> None:
        """Take in a report, before the rules see it."""
        self.slowness, metrics = None, sample.metrics
        if sample.batch is not None:
            self._follow_loop(sample.batch, sample.batches)
        if "eval_loss" in metrics:  # it evaluated before it printed this report
            self.interrupted = True
        lap = None if sample.time is None and sample.elapsed is None else self.stopwatch.lap(sample, progress)
        value, steps = metrics.get(self.metric or ""), None
        if value is None or self.derived:
            value = self._choose_source(sample, lap)
        if lap is not None or (not self.timed and (STEP_TIME in metrics or "steps_per_s" in metrics)):
            self._learn_step_time(sample, lap)
        if self.derived or (sample.bar and value and self._is_bar_skewed(value, lap)):
            value, steps = lap, self.stopwatch.steps
        if value is not None and _LEAST < value < _MOST:
            self._read(value, steps, progress)
            # Steps whose loss is NaN are skipped or cut short, and so are no measure of the others.
            if math.isnan(metrics.get("loss", 0.0)) or (sample.elapsed and self._is_stale_average(value, sample)):
                self.slowness = None

    def interrupt(self) -> None:
        """A save, an evaluation or an epoch start explains why the next report is slow."""
        self.interrupted = True

    def restart(self) -> None:
        """A new launch began, or the batch changed shape."""
        self.stopwatch, self.step_times, self.timed = Stopwatch(), [], False
        self._begin_series(None, derived=False)

    @property
    def unit(self) -> str:
        return SPEEDS[self.metric or STEP_TIME]

    def speed(self, slowness: float) -> float:
        """A slowness in the unit of `metric`."""
        return slowness if self.metric == STEP_TIME else 1 / slowness

    def change(self, normal: float, slow: float) -> str:
        """From one slowness to another, in the run's own unit: `from 9.35k to 1.69k tok/s`."""
        return f"from {number(self.speed(normal))} to {number(self.speed(slow))} {self.unit}"

    def evidence(self, normal: float, slow: float) -> dict[str, Figure]:
        return {"metric": self.metric, "normal": self.speed(normal), "value": self.speed(slow)}

    def band(self, slowness: float) -> tuple[float, float]:
        """The speeds that are as good as this one, for a chart."""
        return self.speed(slowness) * (1 - ALIKE), self.speed(slowness) * (1 + ALIKE)

    def blind(self) -> str | None:
        return None if self.metric else "the log prints no speed, step time or timestamps"

    def _is_bar_skewed(self, step_time: float, lap: float | None) -> bool:
        """Take in a bar's rate, which spreads one pause over many steps until it agrees with the stopwatch again."""
        if self.metric != STEP_TIME:
            return False
        if lap is not None and self.stopwatch.is_pause:
            self.bar_skew = BAR_MEMORY
        elif self.bar_skew:
            self.bar_skew = 0 if lap and math.isclose(step_time, lap, rel_tol=2 * ALIKE) else self.bar_skew - 1
        return self.bar_skew > 0

    def _is_stale_average(self, step_time: float, sample: Sample) -> bool:
        """An average since the start carries one long pause for ever, though the stopwatch shows no slowness."""
        if self.derived or self.metric != STEP_TIME or step_time < (self.seconds_per_step or 0.0) * (1 + ALIKE):
            return False
        return math.isclose(step_time * (sample.batch or sample.step or 0), sample.elapsed or 0.0, rel_tol=ALIKE / 3)

    def _follow_loop(self, batch: int, batches: int | None) -> None:
        if is_other_loop(self.batches, batches):
            self.restart()
        self.interrupted |= batch < self.batch
        self.batch, self.batches = batch, batches or self.batches

    def _choose_source(self, sample: Sample, lap: float | None) -> float | None:
        """The value to read from a report that lacks the printed speed in use, if there is one in use."""
        if self.metric is not None and not self.derived:
            self.lapse += lap is not None or not SPEEDS.keys().isdisjoint(sample.metrics)
            if self.lapse < LAPSE_REPORTS:
                return None
        for metric in SPEEDS:
            if sample.metrics.get(metric, 0.0) > 0:
                self._begin_series(metric, derived=False)
                return sample.metrics[metric]
        if lap is not None and not self.derived:
            self._begin_series(STEP_TIME, derived=True)
        return lap

    def _begin_series(self, metric: str | None, *, derived: bool) -> None:
        self.metric, self.derived = metric, derived
        self.series += 1
        self.value = self.progress = None
        self.interrupted, self.interruptions, self.fair, self.bar_skew = True, 0, 0.0, BAR_MEMORY

    def _learn_step_time(self, sample: Sample, lap: float | None) -> None:
        if lap is None:
            rate = sample.metrics.get("steps_per_s")
            lap = sample.metrics.get(STEP_TIME, 1 / rate if rate else None)
        elif not self.timed:
            self.timed, self.step_times = True, []
        if lap is None or not _LEAST < lap < _MOST:
            return
        times = self.step_times
        times.append(lap)
        if len(times) <= TIMES_KEPT or len(times) == 2 * TIMES_KEPT:
            del times[:-TIMES_KEPT]
            self.seconds_per_step = median(times)

    def _read(self, value: float, steps: int | None, progress: int) -> None:
        last, earlier_steps = self.progress, self.steps
        self.steps = steps or (progress - last if last is not None and progress > last else 1)
        if self.fair and steps is None and self.steps > SPARSER * earlier_steps > SPARSER:
            self.series += 1
        self.value, self.progress, self.lapse = value, progress, 0
        slowness = value if self.metric == STEP_TIME else 1.0 / value
        if self.interrupted:
            self.interrupted = False
            self.interruptions += 1
            excused = self.interruptions <= ROUTINE
            self.series += self.interruptions == ROUTINE + 1 and slowness > 2 * self.fair > 0  # it times other work now
        else:  # a smoothed speed may still be shedding the pause
            self.interruptions = 0
            excused = slowness * (1 + ALIKE) < self.fading and self.fair * (1 + ALIKE) < slowness
        if excused:
            self.fading = slowness
        else:
            self.fading, self.fair, self.slowness = 0.0, slowness, slowness
