"""Writes the status file when its content has changed."""

import os
import socket
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from alerter.daemon.core import Core
from alerter.store.status import DaemonHealth, SinkStatus, Status, publish, touch_status

_REWRITE_S = 600  # even with nothing new, since runs age out of the list
_UNREADABLE_LISTED = 100


class StatusPublisher:
    def __init__(self, core: Core, state_dir: Path) -> None:
        self._core = core
        self._state_dir = state_dir
        self._version = version("alerter")  # read now: an upgrade replaces it on disk
        self._health: DaemonHealth | None = None
        self._written_at = 0.0

    def publish(self) -> None:
        now, health = self._core.clock.now, self._read_health()
        is_new = self._core.runs.refresh() or health != self._health or now - self._written_at > _REWRITE_S
        self._health = None  # until it is known to be written
        with suppress(OSError):  # the store reports a full disk
            if is_new:
                publish(self._state_dir, self._read_status(health))
                self._written_at = now
            else:
                touch_status(self._state_dir)
            self._health = health

    def _read_status(self, health: DaemonHealth) -> Status:
        runs, clock = self._core.runs, self._core.clock
        return Status(
            version=self._version,
            host=socket.gethostname(),
            pid=os.getpid(),
            written_at=clock.wall,
            clock=clock.now,
            runs=runs.overviews(),
            incidents={incident.id: incident for run in runs for incident in run.record.incidents},
            health=health,
        )

    def _read_health(self) -> DaemonHealth:
        core = self._core
        read_problems = sorted(core.read_problems.current(), key=lambda problem: problem.subject)[:_UNREADABLE_LISTED]
        return DaemonHealth(
            lag_bytes=core.tailer.lag(),
            unreadable={problem.subject: problem.reason or "" for problem in read_problems},
            sinks=[SinkStatus(sink.name, sink.queued, sink.failing) for sink in core.notifier.health()],
            problems=core.health.summaries,
        )
