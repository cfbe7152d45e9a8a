"""Each metric's curve, in bounded memory.

The latest reports are kept whole. Older ones are thinned to the lowest and highest of each stretch, so that no spike
is lost. What is kept depends only on the values, never on how they were batched.
"""

import math
from array import array
from typing import Any

from msgspec import Struct, field

BLOCK = 64  # reports that are thinned at a time; a power of two
WHOLE = 48  # at least so many of the latest are kept whole


class Floats(array):  # type: ignore[type-arg]
    """A quarter of the memory of a list. Stored as its bytes."""

    def __new__(cls, values: Any = ()) -> "Floats":
        floats: Floats = super().__new__(cls, "d", values)
        return floats


class Curve(Struct, array_like=True):
    steps: Floats = field(default_factory=Floats)  # the progress at each value; it falls back at a relaunch
    values: Floats = field(default_factory=Floats)
    thinned: int = 0  # the first so many points are pairs that each stand for a stretch
    stretch: int = 2  # reports
    filled: int = 0  # reports in the last stretch, while that is incomplete

    def extend(self, steps: Floats, values: Floats, points: int) -> None:
        """Add reports, keeping about `points` for all that is not recent."""
        self.steps.extend(steps)
        self.values.extend(values)
        while blocks := max(0, len(self.values) - self.thinned - WHOLE) // BLOCK:
            self._thin(max(BLOCK, min(blocks * BLOCK, self.stretch - self.filled)))
            while self.thinned > points and self.thinned % 4 == 0 and not self.filled:
                self.thinned = self._squeeze(0, self.thinned, 4)
                self.stretch *= 2

    def of_latest_launch(self) -> tuple[list[float], list[float]]:
        """The curve that leads to the present: without the steps that a relaunch went back over."""
        steps, values = self.steps.tolist(), self.values.tolist()
        if steps == sorted(steps):
            return steps, values
        kept = [len(steps) - 1]
        for index in reversed(range(len(steps) - 1)):
            if steps[index] < steps[kept[-1]] or (steps[index] == steps[index + 1] and kept[-1] == index + 1):
                kept.append(index)
        return [steps[index] for index in reversed(kept)], [values[index] for index in reversed(kept)]

    def _thin(self, reports: int) -> None:
        start = self.thinned - 2 if self.filled else self.thinned
        end = self.thinned + reports
        self.thinned = self._squeeze(start, end, self.stretch if self.stretch <= BLOCK else end - start)
        self.filled = (self.filled + reports) % self.stretch

    def _squeeze(self, start: int, end: int, width: int) -> int:
        """Keep two of every `width` points from start to end, and return where those now end."""
        kept = [
            at + index for at in range(start, end, width) for index in _extremes(self.values[at : at + width].tolist())
        ]
        self.steps[start:end] = array("d", [self.steps[index] for index in kept])
        self.values[start:end] = array("d", [self.values[index] for index in kept])
        return start + len(kept)


def _extremes(values: list[float]) -> tuple[int, int]:
    """Where the lowest and the highest are, in order. NaN counts as highest."""
    if math.isnan(sum(values)):
        values = [math.inf if math.isnan(value) else value for value in values]
    low, high = values.index(min(values)), values.index(max(values))
    if low == high:
        return 0, len(values) - 1
    return (low, high) if low < high else (high, low)
