"""The state that a root shares with its finder and followers."""

from collections.abc import Callable

from alerter.tailing.registry import DAY_S, LogRegistry
from alerter.tailing.reports import Report
from alerter.tailing.rotation import Rotations


class RootContext:
    def __init__(self, registry: LogRegistry, emit: Callable[[Report], None]) -> None:
        self.registry = registry
        self.emit = emit
        self.rotations = Rotations(registry)
        self.now = 0.0  # when the present turn began, on the monotonic clock
        self.wall = 0.0  # the same moment on the wall clock, for comparing with file times

    def begin_turn(self, now: float, wall: float) -> None:
        self.now, self.wall = now, wall
        self.rotations.refresh()

    def is_old(self, mtime: float) -> bool:
        """True if a log has not changed for a day, or is beyond the limit on active logs."""
        return mtime < self.wall - DAY_S or mtime <= self.registry.overflow_mtime
