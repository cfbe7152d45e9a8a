"""Inspects runs for the core, a few at a time, so that many jobs which hang together do not storm the controller."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from alerter.inspection.launch import Pace, Target, inspect
from alerter.observations.inspection import Condition, Inspection


class Limits(Struct, frozen=True, kw_only=True):
    at_once: int = 10
    start_gap_s: float = 1.0  # each start is one squeue and one srun
    same_run_gap_s: float = 30.0  # from the end of one inspection to the start of the next
    longest_wait_s: float = 300.0  # for a turn: enough for some 250 jobs. Then the answer is that it cannot be had.


class Inspected(Struct, frozen=True):
    key: str
    inspection: Inspection


class _Request(NamedTuple):
    target: Target
    give_up_at: float


class Inspector:
    """No method blocks. `post` is called from other threads."""

    def __init__(
        self,
        post: Callable[[Inspected], None],
        pace: Pace = Pace(),  # noqa: B008 (frozen)
        limits: Limits = Limits(),  # noqa: B008
    ) -> None:
        self._post, self._pace, self._limits = post, pace, limits
        self._changed = threading.Condition()
        self._waiting: dict[str, _Request] = {}  # first come, first served
        self._running: set[str] = set()
        self._rest_until: dict[str, float] = {}
        self._next_start_at = 0.0
        self._is_dispatching = False

    def request(self, key: str, target: Target) -> None:
        """One `Inspected` follows. To ask again before it has come changes nothing."""
        with self._changed:
            if key not in self._running:
                self._waiting.setdefault(key, _Request(target, time.monotonic() + self._limits.longest_wait_s))
                self._changed.notify()
            if not self._is_dispatching:
                threading.Thread(target=self._dispatch, name="inspection", daemon=True).start()
                self._is_dispatching = True

    def cancel(self, key: str) -> None:
        """For a run that prints again, or has ended. One that has begun is still answered."""
        with self._changed:
            self._waiting.pop(key, None)

    def stop(self) -> None:
        """A probe that has begun ends by itself within seconds."""
        with self._changed:
            self._waiting.clear()
            self._changed.notify()

    def _dispatch(self) -> None:
        with self._changed:
            while self._waiting:
                self._changed.wait(self._start_next(time.monotonic()))
            self._is_dispatching = False

    def _start_next(self, now: float) -> float:
        """Returns the seconds for which nothing more can start, unless something changes."""
        self._rest_until = {key: until for key, until in self._rest_until.items() if until > now}
        for key in [key for key, request in self._waiting.items() if request.give_up_at <= now]:
            del self._waiting[key]
            self._post(Inspected(key, _failed("too many jobs are waiting to be inspected")))
        ready = next((key for key in self._waiting if key not in self._rest_until), None)
        if ready is not None and now >= self._next_start_at and len(self._running) < self._limits.at_once:
            self._next_start_at = now + self._limits.start_gap_s
            self._running.add(ready)
            arguments = (ready, self._waiting.pop(ready).target)
            try:
                threading.Thread(target=self._inspect, args=arguments, name="inspection", daemon=True).start()
            except RuntimeError as error:  # the user's limit on processes
                self._finish(ready, _failed(str(error)))
            return 0.0
        moments = (
            self._next_start_at,
            *self._rest_until.values(),
            *(each.give_up_at for each in self._waiting.values()),
        )
        return min((moment - now for moment in moments if moment > now), default=0.0)

    def _inspect(self, key: str, target: Target) -> None:
        try:
            inspection = inspect(target, self._pace)
        except Exception as error:  # a fault of ours must not hold up the alert
            inspection = _failed(repr(error))
        self._finish(key, inspection)

    def _finish(self, key: str, inspection: Inspection) -> None:
        with self._changed:
            self._running.discard(key)
            self._rest_until[key] = time.monotonic() + self._limits.same_run_gap_s
            self._changed.notify()
        self._post(Inspected(key, inspection))


def _failed(obstacle: str) -> Inspection:
    return Inspection(condition=Condition.UNKNOWN, taken_at=time.time(), obstacle=obstacle)
