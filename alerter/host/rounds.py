"""Repeats a task for each run, one task at a time, within a budget of file-system calls.

Each turn of a task has a thread of its own. One that does not end in time is left behind, and the others go on.
"""

import heapq
import threading
import time
from collections.abc import Callable
from typing import Protocol

from alerter.host.disk import HUNG_S, Disk

STUCK_S = 30.0  # longer than a busy file server takes
_BURST_S = 10.0  # so much of the budget can be saved up
_LONGEST_WAIT_S = 5.0


class Task(Protocol):
    def run(self) -> float:
        """Returns the seconds until its next turn. It must not raise."""

    def report_stuck(self) -> None:
        """Called once for a turn that has lasted STUCK_S, from another thread."""


class Rounds:
    def __init__(self, name: str, disk: Disk, calls_per_s: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._name, self._disk, self._calls_per_s, self._clock = name, disk, calls_per_s, clock
        self._lock = threading.Lock()
        self._tasks: dict[str, Task] = {}
        self._due: dict[str, float] = {}
        self._queue: list[tuple[float, str]] = []  # a heap; an entry that `_due` does not confirm is void
        self._running: dict[str, float] = {}  # -> when it counts as stuck
        self._paid_calls = 0
        self._paid_until = clock() - _BURST_S
        self._wake = threading.Event()
        self._is_stopping = False

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    def start(self) -> None:
        threading.Thread(target=self._loop, name=self._name, daemon=True).start()

    def stop(self) -> None:
        self._is_stopping = True
        self._wake.set()

    def put(self, key: str, task: Task, within_s: float = 0.0) -> None:
        """Add the task, or bring its next turn forward."""
        with self._lock:
            self._tasks[key] = task
            self._schedule(key, within_s)

    def remove(self, key: str) -> None:
        with self._lock:
            self._tasks.pop(key, None)
            self._due.pop(key, None)

    def step(self) -> float:
        """Give the most overdue task its turn, if the budget allows. Returns the seconds until the next step."""
        now = self._clock()
        spent, self._paid_calls = self._disk.calls - self._paid_calls, self._disk.calls
        self._paid_until = max(self._paid_until, now - _BURST_S) + spent / self._calls_per_s
        with self._lock:
            self._report_stuck(now)
            while self._queue and (
                self._due.get(key := self._queue[0][1]) != self._queue[0][0] or key in self._running
            ):
                heapq.heappop(self._queue)
            if not self._queue:
                return _LONGEST_WAIT_S
            if (wait_s := max(self._queue[0][0], self._paid_until) - now) > 0:
                return min(wait_s, _LONGEST_WAIT_S)
            _, key = heapq.heappop(self._queue)
            del self._due[key]
            self._running[key] = now + STUCK_S
            thread = threading.Thread(target=self._turn, args=(key, self._tasks[key]), name=self._name, daemon=True)
        try:
            thread.start()
        except RuntimeError:  # the user's limit on processes
            self._end_turn(key, _LONGEST_WAIT_S)
        else:
            thread.join(HUNG_S)
        return 0.0

    def _loop(self) -> None:
        while not self._is_stopping:
            self._wake.clear()
            self._wake.wait(self.step())

    def _turn(self, key: str, task: Task) -> None:
        self._end_turn(key, task.run())

    def _end_turn(self, key: str, delay_s: float) -> None:
        with self._lock:
            del self._running[key]
            if key in self._tasks:
                self._schedule(key, delay_s)

    def _schedule(self, key: str, delay_s: float) -> None:
        self._due[key] = min(self._clock() + delay_s, self._due.get(key, float("inf")))
        heapq.heappush(self._queue, (self._due[key], key))
        self._wake.set()

    def _report_stuck(self, now: float) -> None:
        for key, stuck_at in self._running.items():
            if now >= stuck_at and key in self._tasks:
                self._running[key] = float("inf")
                self._tasks[key].report_stuck()
