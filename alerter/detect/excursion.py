"""One stretch of a series above its normal level. Values are turned so that up is worse."""

import math
from enum import IntEnum
from itertools import pairwise

from msgspec import Struct

from alerter.detect.profile import OPENING
from alerter.model import Figure, Quote, Sample
from alerter.quantiles import median

WINDOWS = (1, 2, 3, 5, 9, 17, 33, 65, 129)  # lengths, in values, over which an excursion is compared with earlier ones
NO_STEP = -1  # as the last healthy one: there was none in this launch
TRACE_POINTS = 24  # that keep the shape of a whole excursion, however long


class Point(Struct, frozen=True, array_like=True):
    """A figure, with the report that it comes from."""

    value: float  # as printed
    sample: Sample

    @property
    def where(self) -> str:
        return self.sample.where

    def evidence(self, name: str) -> dict[str, Figure]:
        """The figure under this name, and its place under `<name>_step` and `<name>_line`."""
        return {name: self.value, f"{name}_step": self.sample.step, f"{name}_line": self.sample.line}


class Hold(IntEnum):
    """How long the normal level stands still for an excursion."""

    NONE = 0  # no rule objects: it will be learned as part of what is normal
    UNTIL_LEVEL = 1  # until it is over, or has settled at a new level
    UNTIL_BACK = 2


class Excursion(Struct):
    onset: Sample  # the first report that may be part of it
    first: Point
    peak: Point
    latest: Point
    top: float  # the peak's value, turned
    healthy: int = NO_STEP  # the progress of the last report before it
    lately: float | None = None  # the level over the last part of the run before it
    hold: Hold = Hold.NONE  # set by a rule that objects to it
    length: int = 0
    values: list[float] = []  # the latest
    held: list[float] = []  # for each window that it has filled, the level that most of the latest values reach
    highest: list[float] = []  # and the highest that this has been
    trace: list[float] = []  # a value for each `stride` since it began
    stride: int = 1
    peaked_at: int = 0  # its length then

    def add(self, value: float, point: Point) -> None:
        values, self.latest = self.values, point
        values.append(value)
        self.length += 1
        if value > self.top:
            self.top, self.peak, self.peaked_at = value, point, self.length
        if self.length > WINDOWS[-1]:
            del values[0]
        self.held = [median(values[-window:]) for window in WINDOWS if window <= self.length]
        self.highest = [*map(max, self.highest, self.held), *self.held[len(self.highest) :]]
        if self.length % self.stride == 0:
            self.trace.append(median(values[-self.stride :]))
            if len(self.trace) == TRACE_POINTS:
                self.trace, self.stride = self.trace[1::2], 2 * self.stride

    def restart_noise(self) -> float:
        """How far the batches of this excursion can move an average that began again with the epoch."""
        first, latest = self.first.sample, self.latest.sample
        is_in_first_epoch = latest.epoch == first.epoch and (latest.batch or 0) >= (first.batch or 0)
        is_in_next_long_epoch = (latest.epoch or 0) == (first.epoch or 0) + 1 and self.length > 3 * OPENING
        if latest.batch is None or not (is_in_first_epoch or is_in_next_long_epoch):
            return 0.0
        since = latest.batch - (first.batch or 1) + 1 if is_in_first_epoch else latest.batch
        return math.sqrt(max(1, since)) / max(1, latest.batch)

    def jitter(self) -> float:
        """How far its values move from one to the next, as a rise, apart from their trend."""
        if len(self.values) < 2 or min(self.values) <= 0:
            return 0.0
        moves = [after - before for before, after in pairwise(map(math.log, self.values))]
        trend = median(moves)
        return median(abs(move - trend) for move in moves)

    def is_steady(self) -> bool:
        """Whether it has gained in each quarter of its length, and is not levelling off. One jump is no such climb."""
        trace, last = self.trace, len(self.trace) - 1
        if last < 8:
            return False
        marks = [last * part // 4 for part in range(5)]
        gains = [(trace[end] - trace[start]) / (end - start) for start, end in pairwise(marks)]
        is_flattening = gains == sorted(gains, reverse=True) and gains[-1] < 0.6 * gains[0]
        return min(gains) > 0 and max(gains[:-1]) <= sum(gains) / 2 and not is_flattening

    def quotes(self) -> list[Quote]:
        """Where it began, where it was worst, and where it stands."""
        return list(dict.fromkeys(point.sample.quote for point in (self.first, self.peak, self.latest)))
