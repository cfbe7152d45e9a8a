"""A run's time, divided by what it went on."""

import math

from msgspec import Struct
from msgspec.structs import asdict, astuple


class WallTime(Struct, kw_only=True):
    """Seconds, each counted once."""

    training: float = 0.0
    evaluations: float = 0.0
    saves: float = 0.0
    evaluations_and_saves: float = 0.0  # that came together, and were not timed apart
    stalls: float = 0.0
    restarts: float = 0.0  # between one launch's last sign of work and the next one's first report
    work_done_twice: float = 0.0  # steps that an earlier launch had already taken
    unknown: float = 0.0

    @property
    def total(self) -> float:
        return math.fsum(astuple(self))

    def parts(self) -> list[tuple[str, float]]:
        """Those that took any time, each by its name in words."""
        return [(name.replace("_", " "), seconds) for name, seconds in asdict(self).items() if seconds > 0]

    def plus(self, other: "WallTime", times: float = 1.0) -> "WallTime":
        return WallTime(**{name: getattr(self, name) + times * getattr(other, name) for name in self.__struct_fields__})

    def move(self, seconds: float, source: str, target: str) -> float:
        """As much of it as the source holds, which is returned."""
        moved: float = max(0.0, min(seconds, getattr(self, source)))
        setattr(self, source, getattr(self, source) - moved)
        setattr(self, target, getattr(self, target) + moved)
        return moved
