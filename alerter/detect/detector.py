"""The one detector of excursions. A run is its own control.

A *rise* is the logarithm of a value over the normal level, so that the size of a metric does not matter. An excursion
is unusual if, over some window of its latest values, it has held a rise that is both large and several times what this
run has held over such a window before. Smoothing, heavy tails and cycles need no special case: they are in that record.

The normal level stands still during an excursion. One that no rule objects to is then learned.
"""

import math
from dataclasses import dataclass, field
from operator import sub, truediv
from typing import NamedTuple

from alerter.detect.excursion import WINDOWS, Excursion, Hold, Point
from alerter.model import Sample
from alerter.quantiles import median

KEPT = 48  # calm values, from which the noise is taken
LEVEL_REPORTS = 16  # whose median is the level
DOUBT = (0.03, 0.35)  # the least and the most rise that begins an excursion; between them it is twice the noise
CHANCE = 2.2  # standard deviations that the median of a window reaches by chance
SPILL = 0.5  # of the rise held over one window, that is expected over the next: what was brief may come twice in a row
HALF_LIFE = 2000  # reports in which an earlier excursion is half forgotten
SMOOTHED = 3.0  # times as many reports that a smoothed series needs, to have shown as much
EXPLOSION = 7.0  # a rise this far beyond the usual, a thousandfold, is unusual however young or wild the run
SETTLE_REPORTS = 300  # that an excursion must last before it can have settled at a new level
TALL = 0.4  # a rise that one good value does not prove to be over
FLAT = 0.1  # of its height: an excursion that has gained less in its second half has stopped climbing


class Criteria(NamedTuple):
    """When an excursion matters to a rule."""

    size: float  # the least rise, as a share of the level, that matters if it lasts
    brevity: float  # reports: an excursion of about this length must rise twice as far, and a shorter one further still
    margin: float = 3.0  # times the rise that is usual for this run
    youth: float = 8.0  # divided by the reports seen, the least rise that matters: a run's first values are wild
    longest: int = WINDOWS[-1]  # window to look at
    smoothed_size: float = 0.0  # `size` for an average, which a few hard batches lift for as long as it recalls them
    raw_margin: float = math.inf  # a lower `margin`, for a series that has long shown that it is no average

    def scaled(self, factor: float) -> "Criteria":
        size, smoothed_size = self.size * factor, self.smoothed_size * factor
        margin, raw_margin = self.margin * math.sqrt(factor), self.raw_margin * math.sqrt(factor)
        return self._replace(size=size, smoothed_size=smoothed_size, margin=margin, raw_margin=raw_margin)


@dataclass(slots=True)  # written at every report, which is slow in a Struct
class Detector:
    weight: int = 1  # the reports behind each value
    keeps_best: bool = False  # the level is the lowest that was ever held, so no slow climb can drag it along
    is_smoothed: bool = False
    is_raw: bool = False
    travel: float = 0.0  # for a series that crosses zero, a distance against which rises are measured

    level: float = math.inf
    noise: float = 0.0  # as a rise. The medians of a series take it from the series.
    ceiling: float = math.inf  # a value above it begins an excursion
    seen: int = 0  # calm values, but for ...
    unseen: int = 0  # those since the level and noise were worked out ...
    due: int = 3  # ... which is done again after so many
    values: list[float] = field(default_factory=list)
    usual: list[float] = field(default_factory=list)  # for each window, the highest rise that passed without harm
    usual_at: int = 0  # `seen` when that was last brought up to date
    last_well: Sample | None = None  # the latest report that was no worse than the best level, give or take its noise
    excursion: Excursion | None = None
    has_settled: bool = False  # the latest excursion ended at a new level, and not back at the old one

    def add(self, value: float, printed: float, sample: Sample) -> bool:
        """Take in a value, and say whether it is part of an excursion."""
        if value <= self.ceiling and self.excursion is None:
            self.values.append(value)
            self.unseen += 1
            if self.keeps_best:
                self._follow_best(value, sample)
            if self.unseen >= self.due:
                self._refresh()
            return False
        excursion = self.excursion
        if excursion is None or self._leaps_from(excursion, value):
            excursion = self._begin(value, Point(printed, sample))
        excursion.add(value, Point(printed, sample))
        if self.seen < LEVEL_REPORTS and excursion.length > 3 and not (self.keeps_best or excursion.hold):
            self.noise = max(self.noise, excursion.jitter())  # so few calm values may have agreed by chance
        if self._is_back(excursion, value):
            self._end(excursion)
        elif self._is_new_level(excursion):
            self.move_on()
        return self.excursion is not None

    def rise(self, value: float) -> float:
        """How far a value is above the normal level."""
        scale = max(abs(self.level), self.travel)
        return math.log1p((value - self.level) / scale) if scale and value > self.level else 0.0

    def limit(self, index: int, criteria: Criteria) -> float:
        """The rise that would be unusual over `WINDOWS[index]`."""
        window, seen = WINDOWS[index], max(1, self.seen + self.unseen)
        # The level is itself a median of a few values, and a best level is the luckiest of many.
        chance = CHANCE * self.noise * math.sqrt(1 / window + (1 / 2 if self.keeps_best else 1 / LEVEL_REPORTS))
        youth = criteria.youth / (seen * self.weight)
        if self.is_smoothed:  # its values are far from independent, so it has shown less, and a median calms it less
            chance, youth = max(chance, CHANCE * self.noise), SMOOTHED * youth
            chance = max(chance, self.excursion.restart_noise() if self.excursion else 0.0)
        usual = max(self._usual()[index], chance) * (1 + min(1.0, window / seen))
        is_known_raw = self.is_raw and seen * self.weight >= WINDOWS[-1]
        margin = min(criteria.margin, criteria.raw_margin) if is_known_raw else criteria.margin
        bar = max(math.log1p(criteria.size), margin * usual, youth)
        bar *= 1 + criteria.brevity / max(0.25, window * self.weight - 1)
        if self.is_smoothed and not (self.keeps_best and self.excursion and self.excursion.is_steady()):
            bar = max(bar, math.log1p(criteria.smoothed_size))
        return min(bar, usual + EXPLOSION) if window > 2 else bar

    def unusual(self, criteria: Criteria, floor: float = -math.inf) -> float | None:
        """The level that the present excursion holds, if that is unusual and above `floor`."""
        held = self.excursion.held if self.excursion else ()
        least = math.log1p(criteria.size)
        if not held or self.rise(held[0]) <= least / 2:  # it may be over already
            return None
        for index in reversed(range(len(held))):
            rise = self.rise(held[index]) if WINDOWS[index] <= criteria.longest and held[index] > floor else 0.0
            if rise > least and rise > self.limit(index, criteria):
                return held[index]
        return None

    def trigger(self, criteria: Criteria) -> tuple[int, float]:
        """The least that would be unusual now: for how many reports, and the value."""
        indexes = [index for index, window in enumerate(WINDOWS) if window <= criteria.longest]
        index = min(indexes, key=lambda index: self.limit(index, criteria))
        rise = math.expm1(min(self.limit(index, criteria), 100.0)) * max(abs(self.level), self.travel)
        return WINDOWS[index] * self.weight, self.level + rise

    def stays_doubled(self) -> bool:
        """The excursion has been at twice the normal level for long, and shows no sign of coming back."""
        excursion = self.excursion
        if excursion is None or excursion.length * self.weight < WINDOWS[-1] // 2 or self.is_falling_back():
            return False
        return self.rise(min(excursion.held[2:] or excursion.held)) >= math.log(2)

    def is_falling_back(self) -> bool:
        """The latest values have given up a quarter of the excursion's height, as those of a spike do."""
        held, highest = (self.excursion.held, self.excursion.highest) if self.excursion else ([], [])
        index = min(len(held) - 1, 0 if self.keeps_best else 4)
        return bool(held) and self.rise(held[index]) < 0.75 * self.rise(highest[min(len(held) - 1, max(2, index))])

    def move_on(self) -> None:
        """Take the level that the excursion has reached for normal."""
        excursion = self.excursion
        if excursion is not None:
            self.has_settled = excursion.hold is not Hold.NONE
            self.values = [] if excursion.hold or self.rise(excursion.held[-1]) > 2 * TALL else self.values
            self.values += excursion.values
            self.excursion, self.level, self.unseen = None, math.inf, self.unseen + excursion.length
            self._refresh()

    def _follow_best(self, value: float, sample: Sample) -> None:
        if value <= self.level + max(self.noise, DOUBT[0] / 2) * abs(self.level):
            self.last_well = sample
        if value < self.level < math.inf and (held := self._held_level()) < self.level:
            self.level = held
            self._set_ceiling()

    def _held_level(self) -> float:
        return median(self.values[-max(3, LEVEL_REPORTS // self.weight) :])

    def _refresh(self) -> None:
        values = self.values
        self.seen += self.unseen
        del values[:-KEPT]
        held, is_first = self._held_level(), self.level == math.inf
        self.level = min(self.level, held) if self.keeps_best else held
        while len(values) > LEVEL_REPORTS and min(values[:2]) > 1.5 * held > 0:  # the bend of a steep fall is no noise
            del values[0]
        if not self.keeps_best:
            noise = self._measure_noise()
            self.noise = noise if is_first or noise > self.noise else (self.noise + noise) / 2
        self.unseen, self.due = 0, min(LEVEL_REPORTS, len(values) // 4 + 1)
        self._follow_fall()

    def _follow_fall(self) -> None:
        """On a curve that falls faster than its noise, the level must not lag."""
        latest = median(self.values[-5:])
        if not self.keeps_best and latest + self.noise * abs(self.level) / (1 + self.noise) < self.level:
            self.level, self.due = latest, min(self.due, 4)
        self._set_ceiling()

    def _measure_noise(self) -> float:
        """Changes over a few values show the noise whatever the trend, and their upper tail shows a skew."""
        values = self.values
        lag, is_positive = min(4, len(values) // 3) or 1, min(values) > 0 and not self.travel
        moves = sorted(map(truediv if is_positive else sub, values[lag:], values))
        if not moves:
            return 0.0
        middle, high = moves[len(moves) // 2], moves[len(moves) * 9 // 10]
        return math.log(high / middle) / 1.8 if is_positive else self.rise(self.level + (high - middle) / 1.8)

    def _set_ceiling(self) -> None:
        doubt = min(max(DOUBT[0], 2 * self.noise), DOUBT[1])
        self.ceiling = self.level + math.expm1(doubt) * max(abs(self.level), self.travel)

    def _begin(self, value: float, point: Point) -> Excursion:
        self.move_on()
        if self.rise(value) > TALL:
            self._follow_fall()
        onset = self.last_well if self.keeps_best and self.last_well else point.sample
        self.excursion, self.has_settled = Excursion(onset, point, point, point, value), False
        return self.excursion

    def _leaps_from(self, excursion: Excursion, value: float) -> bool:
        """A jump from the top of a slight, slow rise is an excursion of its own."""
        is_slow = excursion.hold is Hold.NONE and not self.keeps_best and excursion.length > LEVEL_REPORTS // 2
        return is_slow and self.rise(value) > 3 * self.rise(excursion.top)

    def _is_back(self, excursion: Excursion, value: float) -> bool:
        """A tall one is over once all but a little of it has been given back."""
        latest = max(value, excursion.held[min(2, excursion.length - 1, len(excursion.held) - 1)])
        if excursion.length == 2 and self.rise(excursion.top) > max(TALL, 4 * self.noise):
            return False
        is_nearly = excursion.hold is not Hold.NONE and self.rise(latest) < FLAT * min(1.0, self.rise(excursion.top))
        return latest <= self.ceiling or is_nearly

    def _end(self, excursion: Excursion) -> None:
        self.excursion = None
        if excursion.hold is Hold.NONE:
            rises = [*map(self.rise, excursion.highest), *[0.0] * (len(WINDOWS) - len(excursion.highest))]
            for index in range(1, len(rises)):
                rises[index] = max(rises[index], SPILL * rises[index - 1])
            self.usual, self.usual_at = list(map(max, self._usual(), rises)), self.seen
            self.values += excursion.values
            self.unseen += excursion.length

    def _usual(self) -> list[float]:
        left = 0.5 ** ((self.seen - self.usual_at) * self.weight / HALF_LIFE)
        return [rise * left for rise in self.usual] or [0.0] * len(WINDOWS)

    def _is_new_level(self, excursion: Excursion) -> bool:
        if excursion.hold is Hold.NONE:  # a level that was learned from few values counts for little
            is_outweighed = excursion.length > 2 * (self.seen + self.unseen)
            is_rising = excursion.peaked_at == excursion.length and self.rise(excursion.top) > TALL
            if is_outweighed and not is_rising and not (self.keeps_best and self.seen > 3):
                return True
            if not self.keeps_best:
                return excursion.length > WINDOWS[-1]
        if excursion.hold is Hold.UNTIL_BACK or excursion.length * self.weight < SETTLE_REPORTS:
            return False
        trace, quarter = excursion.trace, len(excursion.trace) // 4
        earlier, later = median(trace[-3 * quarter : -quarter]), median(trace[-quarter:])
        return later - earlier <= FLAT * (later - self.level)
