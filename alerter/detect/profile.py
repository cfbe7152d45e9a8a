"""What kind of series a metric is, worked out once for all rules. Values here are as printed."""

from dataclasses import dataclass, field
from itertools import pairwise
from operator import sub

from alerter.model import Sample
from alerter.quantiles import median

OPENING = 5  # the first values, which show where the series began and whether it is a sum
EVEN = 2.5  # times the least that a value of a running sum adds: the most that another does
TURNS = 0.58  # raw values turn at two chances in three, and an average at one in two or fewer
RAW_TURNS = 0.62  # a share that an average seldom reaches by chance
LEVELS_KEPT = 32


@dataclass(slots=True)  # written at every report, which is slow in a Struct
class Profile:
    opening: list[float] = field(default_factory=list)
    is_sum: bool = False  # it adds up since the epoch began, and so rises by design
    is_signed: bool = False  # it has been on both sides of zero
    turns: float = 0.0
    chances_to_turn: float = 0.0
    epoch_end: float | None = None  # where the previous epoch left it
    levels: list[float] = field(default_factory=list)  # evenly spread over its calm past
    levels_seen: int = 0
    # Of a value that repeats:
    last: float | None = None
    before: float | None = None  # the value before `last`
    repeats: int = 0
    repeated_from: Sample | None = None  # the first report with it
    longest: int = 1  # of the earlier streaks of equal values
    changes: int = 0
    was_slowing: bool = False  # `before` was repeated too
    has_left_zero: bool = False  # as a hinge loss does, or one with a batch of masked labels now and then

    @property
    def start(self) -> float:
        return median(self.opening[:3]) if self.opening else 0.0

    @property
    def typical(self) -> float | None:
        """The level at which it has spent most of its time."""
        return median(self.levels) if self.levels else None

    def repeat(self, sample: Sample, before: Sample | None) -> None:
        self.repeats += 1
        if self.repeats == 1:
            self.repeated_from = before or sample

    def change(self, value: float) -> None:
        last = self.last
        self.was_slowing = self.repeats > 0
        if self.was_slowing:
            self.longest, self.repeats, self.repeated_from = max(self.longest, self.repeats + 1), 0, None
        if last is None or last * value <= 0 or self.is_sum or self.changes < OPENING:
            self._look_at(value)
        self.before, self.last = last, value
        self.changes += 1

    def note_level(self, level: float) -> None:
        self.levels_seen += 1
        if self.levels_seen % (1 << (self.levels_seen // LEVELS_KEPT).bit_length()) == 0:
            self.levels = [*self.levels[:: 2 if len(self.levels) >= LEVELS_KEPT - 1 else 1], level]

    @property
    def is_smoothed(self) -> bool:
        """It is a moving or running average."""
        return self.turns < TURNS * self.chances_to_turn

    @property
    def is_raw(self) -> bool:
        """It is clearly no average. A series may be neither."""
        return self.turns > RAW_TURNS * self.chances_to_turn

    def note_calm(self, values: list[float]) -> None:
        """Count how often the latest calm values turn about their trend. Earlier counts fade."""
        moves = list(map(sub, values[1:], values))
        if len(moves) >= 2 * OPENING:
            trend = median(moves)
            turns = [(a < trend) != (b < trend) for a, b in pairwise(moves) if a != trend != b]
            self.turns, self.chances_to_turn = 0.6 * self.turns + sum(turns), 0.6 * self.chances_to_turn + len(turns)

    def _look_at(self, value: float) -> None:
        last = self.last
        self.has_left_zero |= last == 0
        self.is_signed |= last is not None and last * value <= 0 and min(last, value) < 0
        if self.is_sum:  # which falls only as it starts again, so never twice in a row
            self.is_sum = not value < (last or 0.0) < (self.before or 0.0)
        elif len(self.opening) < OPENING:
            self.opening.append(value)
            self.is_sum = len(self.opening) == OPENING and _adds_evenly(self.opening)


def _adds_evenly(opening: list[float]) -> bool:
    """Each value of a sum adds about as much as the first was, whereas a loss that diverges gathers pace."""
    rises = [after - before for before, after in pairwise(opening)]
    gathers_pace = rises == sorted(rises) and rises[-1] > EVEN / 2 * rises[-2]
    return 0 < max(opening[0], *rises) <= EVEN * min(rises) and not gathers_pace
