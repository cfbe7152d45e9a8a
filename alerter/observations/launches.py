"""What is remembered of a launch, to compare later ones with it. It is stored, so a new field needs a default."""

import struct
from collections.abc import Iterable
from typing import TypeAlias

from msgspec import Struct

Points: TypeAlias = list[tuple[float, float]]  # each a progress and a value, in order

_POINT = struct.Struct("<dd")


class Length(Struct, frozen=True, omit_defaults=True):
    """How long a launch means to train, as far as its log says."""

    steps: int | None = None
    epochs: int | None = None
    batches: int | None = None  # of an epoch, or of its progress bar


class LaunchProfile(Struct, frozen=True, kw_only=True):
    id: str  # the same however often its log is read
    run: str
    run_key: str
    job: str | None = None
    job_name: str = ""
    nodes: str = ""  # as Slurm abbreviates them
    gpus: int = 0  # 0 if unknown
    shape: list[str] = []  # what it printed of its batch size and sequence length
    length: Length = Length()
    origin: int = 0  # the progress that it began from
    reached: int = 0
    first_epoch: float | None = None
    epoch: float | None = None
    last_save: int | None = None
    outcome: str = ""  # its latest phase
    speed_metric: str | None = None
    is_speed_derived: bool = False  # from printed times
    packed_slowness: bytes = b""
    packed_losses: bytes = b""

    @property
    def slowness(self) -> Points:
        """Proportional to the time of a step. Like `losses`, it is whole at both ends and thinned in between."""
        return list(_POINT.iter_unpack(self.packed_slowness))

    @property
    def losses(self) -> Points:
        return list(_POINT.iter_unpack(self.packed_losses))


def pack(points: Iterable[tuple[float, float]]) -> bytes:
    """A seventh of the memory, which counts for a thousand profiles."""
    return b"".join(_POINT.pack(*point) for point in points)


def nearest(points: Points, progress: float, count: int) -> list[float]:
    """The values of the points that lie nearest to this progress."""
    return [value for _, value in sorted(points, key=lambda point: abs(point[0] - progress))[:count]]
