"""A run's series, and the changes after which each has a new normal.

The user intends some changes: another batch shape, a new stage or fold, a restart of the learning rate's schedule, a
launch that does not carry on from the last. Each begins a new *regime*.
"""

from dataclasses import dataclass, field

from alerter.detect.series import LOSS_PARTS, SLOWNESS, Series, SeriesKey
from alerter.model import Sample
from alerter.run.metrics import has_loss, is_evaluation, is_loss
from alerter.run.pace import Pace, is_other_loop

WARM_RESTART = 2.0  # times its low: a learning rate that had decayed and has risen this much lifts the loss with it
WARM_UP_REPORTS = 15  # without a new peak, which end a warm-up: a rate printed with few digits rises in stairs


@dataclass(slots=True)  # written at every report, which is slow in a Struct
class LearningRate:
    peak: float = 0.0
    low: float = 0.0  # since the peak
    since_peak: int = 0  # reports
    has_risen: bool = False
    has_peaked: bool = False  # it has fallen, or long stood still, so no later rise is a warm-up

    @property
    def is_warming_up(self) -> bool:
        return self.has_risen and not self.has_peaked and self.since_peak < WARM_UP_REPORTS

    def read(self, rate: float) -> bool:
        """Take in a rate, and say whether the schedule has restarted."""
        has_restarted = rate <= WARM_RESTART * self.peak > 0 and self.peak > self.low * WARM_RESTART < rate
        if rate > self.peak:
            self.has_peaked |= self.since_peak > 2 * WARM_UP_REPORTS or self.low < self.peak
            self.has_risen, self.low, self.peak, self.since_peak = self.peak > 0, rate, rate, 0
        else:
            self.since_peak += 1
            if has_restarted or rate < self.low:
                self.low = rate
        return has_restarted


@dataclass(slots=True)
class Statistics:
    series: dict[str, Series] = field(default_factory=dict)
    regime: int = 0
    learning_rate: LearningRate = field(default_factory=LearningRate)
    epoch: float = 0.0
    batches: int | None = None

    def find(self, key: SeriesKey) -> Series | None:
        return self.series.get(" ".join(key))

    def obtain(self, key: SeriesKey) -> Series:
        series = self.find(key)
        if series is None:
            series = Series(key.metric, 1.0 if key.direction == "up" else -1.0, is_evaluation(key.metric), regime=-1)
            self.series[" ".join(key)] = series
        return series

    def follow(self, sample: Sample) -> None:
        """Take in a report, and begin a regime if it shows a new stage or a restarted schedule."""
        if (sample.epoch is not None or sample.batches) and has_loss(sample):
            is_new_fold = sample.epoch is not None and sample.epoch < self.epoch / 2
            if is_new_fold or is_other_loop(self.batches, sample.batches):
                self.begin_stage()
            self.epoch, self.batches = (
                self.epoch if sample.epoch is None else sample.epoch,
                sample.batches or self.batches,
            )
        if (rate := sample.metrics.get("lr")) is not None and self.learning_rate.read(rate):
            self.regime += 1

    def begin_stage(self) -> None:
        self.regime, self.learning_rate, self.epoch, self.batches = self.regime + 1, LearningRate(), 0.0, None

    def end_epoch(self) -> None:
        for series in self.series.values():
            series.end_epoch()

    def begin_launch(self) -> None:
        for series in self.series.values():
            series.interrupt()

    def feed(self, series: Series, sample: Sample, pace: Pace) -> bool:
        """Give a series its value from a report, and say whether there is anything for a rule to look at."""
        metric, regime = series.metric, self.regime
        if metric == SLOWNESS:
            value, regime = pace.slowness, pace.series
        elif metric == LOSS_PARTS:
            value = sum(value for name, value in sample.metrics.items() if is_loss(name))
        else:
            value = sample.metrics[metric]
        if value is None:
            return False
        if series.regime != regime:
            series.regime = regime
            if metric == SLOWNESS or not series.is_held:  # trouble that has begun is not explained by a later change
                series.restart()
        return series.add(value, sample)


def has_value(metric: str, printed: tuple[str, ...]) -> bool:
    """Whether a report with these metrics may give a value to the series of this one."""
    return metric in printed or metric == SLOWNESS or (metric == LOSS_PARTS and any(map(is_loss, printed)))
