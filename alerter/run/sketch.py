"""A series in a few dozen points: its start and its end whole, and ever fewer in between.

Which reports are kept depends only on their count, so two launches that report alike are sampled at the same steps.
"""

from dataclasses import dataclass, field

from alerter.observations.launches import Points
from alerter.run.curve import Floats

START = 24  # values that are kept whole
END = 8
GROWTH = 1.25  # of the count, from one sampled value to the next: 100,000 values leave about 70 points


@dataclass(slots=True)  # written at every report, which is slow in a Struct
class Sketch:
    count: int = 0
    next: int = 1  # the count at which a value is next sampled
    sampled: Floats = field(default_factory=Floats)  # a progress, its value, the next progress, and so on
    latest: Floats = field(default_factory=Floats)  # likewise

    def add(self, progress: int, value: float) -> None:
        self.count += 1
        latest = self.latest
        latest.append(progress)
        latest.append(value)
        if self.count == self.next:
            self.sampled.extend(latest[-2:])
            self.next = self.count + 1 if self.count < START else int(self.count * GROWTH)
        if len(latest) == 4 * END:
            del latest[: 2 * END]

    def points(self) -> Points:
        latest = _pairs(self.latest)[-END:]
        return [point for point in _pairs(self.sampled) if point[0] < latest[0][0]] + latest


def _pairs(flat: Floats) -> Points:
    return list(zip(flat[::2], flat[1::2], strict=True))
