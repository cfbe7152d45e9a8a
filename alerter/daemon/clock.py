"""The clock for deadlines. It counts only the time during which the daemon was running."""

import time
from collections.abc import Callable

_MAX_TURN_S = 2.0  # the loop turns every second; a longer gap means that the host or the process was frozen
_WALL_JUMP_S = 5.0


class DaemonClock:
    """Continues from a stored value, so that deadlines in snapshots stay valid across restarts and reboots."""

    def __init__(
        self,
        start: float = 0.0,
        monotonic: Callable[[], float] = time.monotonic,
        wall: Callable[[], float] = time.time,
        max_turn_s: float = _MAX_TURN_S,
    ) -> None:
        self._read_monotonic, self._read_wall = monotonic, wall
        self._max_turn_s = max_turn_s
        self._monotonic = monotonic()
        self.now = start
        self.wall = wall()
        self.wall_jumps = 0  # how often the wall clock has been set, or the host suspended

    def advance(self) -> None:
        monotonic, wall = self._read_monotonic(), self._read_wall()
        passed = monotonic - self._monotonic
        self.now += min(passed, self._max_turn_s)
        self.wall_jumps += abs(wall - self.wall - passed) > _WALL_JUMP_S
        self._monotonic, self.wall = monotonic, wall
