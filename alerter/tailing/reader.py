"""The thread of one root.

Only this thread touches the root and its files. Other threads submit commands to it and never wait for it. It is a
daemon thread, so that one stuck on a hung mount does not keep the process alive.
"""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable

from alerter.tailing.finder import Assignment
from alerter.tailing.mounts import mount_of
from alerter.tailing.names import spell
from alerter.tailing.registry import LogRegistry
from alerter.tailing.reports import ReadProblem, Report
from alerter.tailing.root import Root
from alerter.tailing.schedule import PollInterval
from alerter.tailing.waker import MAX_WATCHES, Waker

log = logging.getLogger(__name__)

_MIN_SWEEP_S = 0.05
_EXTRA_CPU_SHARE = 0.02  # of a core, for event-triggered scans; the same again for extra sweeps while events are off
_MAX_EVENTS = 1000  # queued for the next turn; polling finds the changes behind any that are dropped


class RootReader:
    def __init__(self, folder: str, registry: LogRegistry, emit: Callable[[Report], None]) -> None:
        self.root = Root(_name_for(folder), registry, emit, self._note_progress)
        self._folder = folder
        self._emit = emit
        self._waker = Waker(self._on_event, self._note_progress)
        self._commands: deque[Callable[[], None]] = deque([self._resolve_name])
        self._assignments: deque[Assignment] = deque(maxlen=1)
        self._events: deque[str] = deque(maxlen=_MAX_EVENTS)
        self._scan_asked = False  # by an event
        self._scan_allowed_at = 0.0
        self._scan_cost_s = 0.0
        self._sweep_cost_s = 0.0
        self._busy_since: float | None = None
        self._wake = threading.Event()
        self._stopped = False
        self._failed = False
        threading.Thread(target=self._run, name=f"tail {spell(folder)}", daemon=True).start()

    @property
    def is_idle(self) -> bool:
        return not (self._commands or self._assignments or self._busy_since or self.root.followers)

    def assign(self, assignment: Assignment) -> None:
        """If several arrive before the next turn, only the last is applied."""
        self._assignments.append(assignment)
        self._wake.set()

    def submit(self, action: Callable[[], None]) -> None:
        if not self._commands or self._commands[-1] != action:  # rescans must not pile up behind a hung mount
            self._commands.append(action)
        self._wake.set()

    def consumed(self, size: int) -> None:
        self.root.backlog.consumed += size
        if self.root.backlog:
            self._wake.set()

    def busy_for(self, now: float) -> float:
        """How many seconds the current file system operation has been running."""
        since = self._busy_since
        return 0.0 if since is None else now - since

    def stop(self) -> None:
        self._stopped = True
        self._wake.set()

    def _note_progress(self) -> None:
        self._busy_since = time.monotonic()

    def _on_event(self, path: str, is_new: bool) -> None:
        if is_new or path in self.root.followers:
            self._events.append(path)
        if self._events or self._waker.is_overloaded:
            self._wake.set()

    def _resolve_name(self) -> None:
        self.root.name = _name_for(os.path.realpath(self._folder))

    def _run(self) -> None:
        while not self._stopped:
            self._wake.clear()
            self._note_progress()
            began = time.monotonic()
            pause = self._guarded_turn(began)
            self._busy_since = None
            self._wake.wait(began + pause - time.monotonic())
        self._waker.stop()

    def _guarded_turn(self, now: float) -> float:
        """Run one turn. An unexpected exception is reported, and reading continues."""
        try:
            pause = self._turn(now)
        except Exception as error:
            if not self._failed:
                log.exception("Reading %s failed", self.root.name)
                self._emit(ReadProblem(self.root.name, spell(f"{type(error).__name__}: {error}")))
            self._failed = True
            return PollInterval.ACTIVE.value
        if self._failed:
            self._failed = False
            self._emit(ReadProblem(self.root.name, None))
        return pause

    def _turn(self, now: float) -> float:
        root = self.root
        while self._commands:
            self._commands.popleft()()
        if self._assignments:
            root.assign(self._assignments.pop())
        self._handle_events(now)
        scanning, scans, cpu = root.is_scanning, root.scans, time.thread_time()
        pause = root.turn(now, time.time())
        cost = time.thread_time() - cpu
        if root.swept_at == now:
            self._sweep_cost_s = cost
        if scanning:
            self._scan_cost_s += cost
        if root.scans != scans:
            self._scan_allowed_at, self._scan_cost_s = (
                now + min(self._scan_cost_s / _EXTRA_CPU_SHARE, PollInterval.ACTIVE),
                0.0,
            )
            if self._waker.set_folders(root.finder.folders(), root.active_folders(MAX_WATCHES), now):
                root.rescan_and_sweep()
                return 0.0
        return min(pause, self._scan_allowed_at - now) if self._scan_asked else pause

    def _handle_events(self, now: float) -> None:
        root, waker = self.root, self._waker
        while self._events:
            path = self._events.popleft()
            if path in root.followers:
                root.poll_soon(path)
            elif path.endswith("/") or root.finder.may_want(path):
                self._scan_asked = True
        if waker.is_overloaded:
            waker.pause(now)
        if waker.paused_until is None:
            root.sweep_s = PollInterval.ACTIVE
        else:
            root.sweep_s = min(max(_MIN_SWEEP_S, self._sweep_cost_s / _EXTRA_CPU_SHARE), PollInterval.ACTIVE)
            self._scan_asked |= now >= waker.paused_until and not root.is_scanning
        if self._scan_asked and now >= self._scan_allowed_at:
            self._scan_asked = False
            root.rescan()


def _name_for(folder: str) -> str:
    """Roots on one mount share a name, so that a failure of the mount is reported once."""
    mount = mount_of(folder)
    return spell(folder if mount == "/" else mount)
