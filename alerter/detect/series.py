"""One metric of a run: its profile, and the detector at two time scales.

`jumps` compares each report with the level just before it. `drifts` compares the medians of a few reports with the best
level that the run has held. Both work on values that are turned so that up is worse.
"""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from alerter.detect.detector import KEPT, Detector
from alerter.detect.excursion import NO_STEP, Point
from alerter.detect.profile import Profile
from alerter.model import Record, Sample
from alerter.quantiles import median

BLOCK = 5  # reports in each value of `drifts`
EVALUATION_WEIGHT = 9  # an evaluation is an average already, and counts for so many reports
RESTLESS = 0.3  # noise or harmless rises beyond this mean a loss near its floor, which swings by factors
SETBACK = 0.1  # of what it has gained since its start: less than this such a loss gives back without harm

SLOWNESS = "slowness"  # the time of a step, by whatever speed the run prints or its times show
LOSS_PARTS = "loss_parts"  # their sum, where a log prints no total


class SeriesKey(NamedTuple):
    metric: str
    direction: Literal["up", "down"] = "up"  # the way that is worse


@dataclass(slots=True)  # written at every report, which is slow in a Struct
class Series:
    metric: str
    sign: float = 1.0
    is_evaluation: bool = False
    count: int = 0  # values so far
    regime: int = 0  # that its normal was learned in
    profile: Profile = field(default_factory=Profile)
    jumps: Detector = field(default_factory=Detector)
    drifts: Detector = field(default_factory=Detector)
    block: list[tuple[float, int, Sample]] = field(default_factory=list)
    latest: Sample | None = None  # the report that gave the latest value, in this launch
    is_new_block: bool = False  # the latest value completed one

    def add(self, printed: float, sample: Sample) -> bool:
        """Take in a value, and say whether there is anything for a rule to look at."""
        self.is_new_block = False
        if not math.isfinite(printed):
            return False
        profile, before, self.latest = self.profile, self.latest, sample
        if printed != profile.last:
            profile.change(printed)
        else:
            profile.repeat(sample, before)
            if not printed or (sample.bar and self.metric != SLOWNESS):  # no measurement, or the same one redrawn
                return True
        if profile.is_sum and self.metric.startswith("loss"):
            return False
        self.count += 1
        value = self.sign * printed
        self.block.append((value, self.count, sample))
        is_away = self.jumps.add(value, printed, sample) and self._note_start(self.jumps, sample, before)
        if len(self.block) == BLOCK or (self.is_evaluation and self.block):
            is_away |= self._add_block()
        return is_away or profile.repeats >= BLOCK

    def restart(self) -> None:
        """Learn what is normal afresh."""
        weight = EVALUATION_WEIGHT if self.is_evaluation else 1
        self.jumps, self.drifts = Detector(weight), Detector(max(weight, BLOCK), keeps_best=True)
        self.profile, self.block = Profile(), []

    def interrupt(self) -> None:
        """The program was started again, and carries on: what is normal stays."""
        self.jumps.excursion = self.drifts.excursion = self.drifts.last_well = self.latest = None
        self.block.clear()

    def end_epoch(self) -> None:
        """Many losses drop as an epoch begins, and rise through it."""
        level, ended = self.recent_level, self.profile.epoch_end
        if level is not None and not self.is_held and self.jumps.rise(self.sign * level) < math.log(2):
            self.profile.epoch_end = min(self.sign * level, math.inf if ended is None else ended)

    def has_value_from(self, record: Record | None) -> bool:
        return record is not None and record is self.latest

    @property
    def recent_level(self) -> float | None:
        """The median of its latest few values, as printed."""
        values = (self.jumps.excursion or self.jumps).values[-2 * BLOCK :]
        return self.sign * median(values) if values else None

    @property
    def later_level(self) -> float:
        """The median of the later half of its calm past, turned. A steady rise stays within a few times that."""
        levels = self.profile.levels
        return median(levels[len(levels) // 2 :]) if self.count > KEPT and levels else math.inf

    @property
    def has_improved(self) -> bool:
        """It has been clearly better than it began."""
        start = self.sign * self.profile.start
        return self.drifts.level < start - max(SETBACK, 2 * self.jumps.noise) * abs(start)

    @property
    def is_held(self) -> bool:
        """A rule objects to its present excursion."""
        jump, drift = self.jumps.excursion, self.drifts.excursion
        return bool((jump and jump.hold) or (drift and drift.hold))

    def harmless(self, detector: Detector) -> float:
        """The highest level that a loss can go back to without harm, however unusual the rise."""
        level, ended = detector.level, self.profile.epoch_end
        is_restless = max(self.jumps.noise, *detector.usual[2:3], 0.0) > RESTLESS
        least = level + (SETBACK if is_restless else SETBACK / 50) * (self.sign * self.profile.start - level)
        lately = detector.excursion.lately if detector.excursion else None
        return max([least, *(former + SETBACK * abs(former) for former in (ended, lately) if former is not None)])

    def band(self, detector: Detector) -> tuple[float, float]:
        """The values that are normal, as printed, for a chart."""
        level, width = self.sign * detector.level, detector.ceiling - detector.level
        return level - width, level + width

    def _add_block(self) -> bool:
        block, drifts, profile = self.block, self.drifts, self.profile
        block.sort()
        value, _, sample = block[len(block) // 2]
        block.clear()
        self.is_new_block = True
        if profile.is_signed:
            distance = max(abs(self.sign * profile.start - value), *map(abs, profile.opening))
            self.jumps.travel = drifts.travel = (
                max(drifts.travel, distance) if drifts.excursion is None else drifts.travel
            )
        is_due = self.count < KEPT or self.count % KEPT < BLOCK
        if is_due and self.metric != SLOWNESS:  # slow steps that come in runs look smoothed, and would hide a slowdown
            profile.note_calm(self.jumps.values)
            self.jumps.is_smoothed = drifts.is_smoothed = profile.is_smoothed
            self.jumps.is_raw = drifts.is_raw = profile.is_raw
        # A median calms raw values, but a smoothed series wanders beyond its short-term noise.
        noise = self.jumps.noise * (1.5 if self.jumps.is_smoothed else 1.25 / math.sqrt(BLOCK))
        if drifts.excursion is None or (self.count < KEPT and noise > drifts.noise and not self.is_held):
            drifts.noise = noise
        if not self.is_held:
            profile.note_level(value)
        return drifts.add(value, self.sign * value, sample) and self._note_start(drifts, sample, drifts.last_well)

    def _starts_over(self, point: Point, before: Sample) -> bool:
        """In a log that counts nothing, a loss that leaps back to its start after other output is the next fold's."""
        sample, first = point.sample, self.profile.opening[0]
        is_uncounted = sample.step is None and sample.epoch is None and self.metric == "loss"
        follows_output = sample.line - before.line > math.ceil(before.line / self.count)
        return is_uncounted and follows_output and point.value > first / 2 > self.jumps.level

    def _note_start(self, detector: Detector, sample: Sample, healthy: Sample | None) -> bool:
        excursion = detector.excursion
        if excursion and excursion.length == 1:
            if detector is self.jumps and healthy and self._starts_over(excursion.first, healthy):
                self.restart()
                return False
            excursion.healthy = healthy.progress if healthy else NO_STEP
            excursion.lately = median(self.profile.levels[-5:]) if detector.keeps_best and self.profile.levels else None
        return True
