"""Decides which logs each sweep polls. Rarely polled logs are spread over the sweeps, to avoid bursts of I/O."""

import math
from enum import Enum
from typing import Generic, TypeVar

T = TypeVar("T")

_MIN_BATCH = 20  # logs per sweep: cheap enough, and in a small tree no log then waits for minutes


class PollInterval(float, Enum):
    """Seconds between two polls of a log, at most."""

    ACTIVE = 2.0
    BUFFERED = 8.0  # TensorBoard's writer holds its records back for up to two minutes
    ENDED = 15.0  # still polled, since a requeued job writes to the same log
    OLD = 180.0


class PollSchedule(Generic[T]):
    def __init__(self) -> None:
        self._members: dict[PollInterval, dict[T, None]] = {interval: {} for interval in PollInterval}
        self._rounds: dict[PollInterval, list[T]] = {interval: [] for interval in PollInterval}

    def at(self, *intervals: PollInterval) -> list[T]:
        return [member for interval in intervals for member in self._members[interval]]

    def set_interval(self, member: T, interval: PollInterval) -> None:
        if member not in self._members[interval]:
            self.remove(member)
            self._members[interval][member] = None

    def remove(self, member: T) -> None:
        for members in self._members.values():
            members.pop(member, None)

    def due(self, elapsed: float) -> list[T]:
        """Those to poll in a sweep that comes `elapsed` seconds after the last."""
        return [
            *self._members[PollInterval.ACTIVE],
            *self._next_batch(PollInterval.BUFFERED, elapsed),
            *self._next_batch(PollInterval.ENDED, elapsed),
            *self._next_batch(PollInterval.OLD, elapsed),
        ]

    def _next_batch(self, interval: PollInterval, elapsed: float) -> list[T]:
        members, waiting = self._members[interval], self._rounds[interval]
        if not waiting:
            waiting.extend(members)
        sweeps = interval // PollInterval.ACTIVE
        size = math.ceil(max(_MIN_BATCH, len(members) / sweeps) * min(elapsed / PollInterval.ACTIVE, 1.0)) or 1
        batch = waiting[-size:]
        del waiting[-size:]
        return [member for member in batch if member in members]
