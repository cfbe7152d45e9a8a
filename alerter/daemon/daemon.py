"""The process: its lock, signals and periodic work around the core."""

import logging
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from alerter.config.config import Config
from alerter.config.document import ConfigError
from alerter.daemon import health
from alerter.daemon.clock import DaemonClock
from alerter.daemon.core import Core, Work
from alerter.daemon.diagnostics import start_logging
from alerter.daemon.publisher import StatusPublisher
from alerter.daemon.systemd import Systemd
from alerter.notify.heartbeat import HeartbeatSettings, ping
from alerter.slurm import commands, poller
from alerter.store import Store
from alerter.store.lock import Lock

log = logging.getLogger(__name__)

_TURN_S = 1.0  # requests are picked up this often
_STATUS_S = 3.0
_RENEW_LOCK_S = 10.0
_UNLOAD_S = 30.0
_RESCAN_S = 10.0  # a new log is found within 15 s
_REMIND_S = 4.0  # the end of a silence is acted on within 5 s
_PRUNE_S = 3600.0
_LAST_SEND_S = 2.0  # a send in flight may take this much of the 5 s in which we stop


@dataclass
class _PeriodicTask:
    """Work that must not depend on the wall clock."""

    every_s: float
    work: Work
    due: float = float("-inf")


class Daemon:
    def __init__(self, config: Config, load: Callable[[], Config], slurm_every_s: float = poller.INTERVAL_S) -> None:
        """`load` reads the config again for a reload. Raises ConfigError or StateError if it cannot start."""
        self._load = load
        self._systemd = Systemd()
        sinks, self._heartbeat = config.sinks(), config.heartbeat()
        self._state_dir = config.settings.state_dir
        with ExitStack() as resources:
            self._lock = Lock(self._state_dir)
            resources.callback(self._lock.release)
            store = Store(self._state_dir, self._lock.renew)
            resources.callback(store.close)
            self._core = Core(config, sinks, store, DaemonClock(store.table("daemon", float).get("clock") or 0.0))
            self._resources = resources.pop_all()
        self._publisher = StatusPublisher(self._core, self._state_dir)
        self._poller = poller.SlurmPoller(self._core.post, self._core.jobs.known, slurm_every_s)
        self._schedule = ExitStack()  # of the digest, if there is one
        self._periodic_tasks: list[_PeriodicTask] = []
        self._stopping = False

    def run(self) -> None:
        """Until `stop`, SIGTERM or SIGINT. Call it on the main thread."""
        core = self._core
        signal.signal(signal.SIGTERM, lambda *_: self.stop())
        signal.signal(signal.SIGINT, lambda *_: self.stop())
        signal.signal(signal.SIGHUP, lambda *_: core.post(self._reload))
        with self._resources:
            self._apply_config()
            core.post(core.prune)
            core.job_files.finder.start()
            core.checkpoints.surveyor.start()
            try:
                while not self._stopping:
                    self._turn()
            finally:
                self._systemd.notify("STOPPING=1")
                self._poller.stop()
            core.stop(_LAST_SEND_S)
            self._publisher.publish()
            log.info("stopped")

    def stop(self) -> None:
        """From any thread."""
        self._stopping = True
        self._core.post(None)

    def _turn(self) -> None:
        clock = self._core.clock
        wall_jumps = clock.wall_jumps
        self._core.turn(_TURN_S)
        self._systemd.feed_watchdog(clock.now)
        if clock.wall_jumps != wall_jumps:
            self._reschedule()
        for task in self._periodic_tasks:
            if clock.now >= task.due:
                task.due = clock.now + task.every_s - _TURN_S / 2
                task.work()
        if self._core.store.staged and not self._core.store.failing:
            self._core.post(None)

    def _apply_config(self) -> None:
        """Put the present config into effect."""
        core, config = self._core, self._core.config
        start_logging(self._state_dir, config.secrets)
        self._periodic_tasks = [
            _PeriodicTask(_TURN_S, lambda: core.take_requests(self._state_dir)),
            _PeriodicTask(_TURN_S, core.actions.review),
            _PeriodicTask(_TURN_S, core.job_files.update),
            _PeriodicTask(_STATUS_S, core.check_health),
            _PeriodicTask(_STATUS_S, self._publisher.publish),
            _PeriodicTask(_RENEW_LOCK_S, self._lock.renew),
            _PeriodicTask(_TURN_S, core.runs.stage_some),
            _PeriodicTask(_UNLOAD_S, core.runs.unload_quiet),
            _PeriodicTask(_RESCAN_S, core.tailer.rescan, due=core.clock.now + _RESCAN_S),
            _PeriodicTask(_REMIND_S, core.remind, due=core.clock.now + _REMIND_S),
            _PeriodicTask(_PRUNE_S, core.prune, due=core.clock.now + _PRUNE_S),
        ]
        if heartbeat := self._heartbeat:
            self._periodic_tasks.append(_PeriodicTask(heartbeat.every, lambda: self._send_heartbeat(heartbeat)))
        self._reschedule()
        core.problems.clear()
        if commands.available():
            self._poller.watch(core.jobs.scopes())
        elif any(watch.scope for watch in config.watches):
            log.warning("squeue is not on PATH, so no Slurm job can be found")
            core.problems["slurm"] = health.slurm_problem("squeue is not on PATH", has_answered=False)
        watching = f"watching {', '.join(watch.id for watch in config.watches)}"
        log.info("%s", watching)
        self._systemd.notify(f"READY=1\nSTATUS={watching[:200]}")

    def _reload(self) -> None:
        self._systemd.notify("RELOADING=1")
        try:
            config = self._load()
            sinks, self._heartbeat = config.sinks(), config.heartbeat()
        except ConfigError as error:
            self._core.problems["config"] = health.reload_problem(str(error))
            self._core.check_health()
            self._systemd.notify("READY=1")
            return
        if config.settings.state_dir != self._state_dir:
            log.warning("a new state_dir takes effect at the next start")
        self._core.reconfigure(config, sinks)
        log.info("reloaded the config")
        self._apply_config()

    def _reschedule(self) -> None:
        core, settings = self._core, self._core.config.notify
        self._schedule.close()
        if settings.digest:
            from alerter.daemon.schedule import DigestSchedule  # which takes 4 MB

            schedule = DigestSchedule(settings.digest, settings.timezone, lambda: core.post(core.digest))
            self._schedule.callback(schedule.stop)

    def _send_heartbeat(self, heartbeat: HeartbeatSettings) -> None:
        """Called from the loop, so that the pings stop if the loop hangs."""

        def note(error: str | None) -> None:
            self._core.problems.pop("heartbeat", None)
            if error:
                self._core.problems["heartbeat"] = health.heartbeat_problem(error)

        def beat() -> None:
            error = ping(heartbeat)
            self._core.post(lambda: note(error))

        threading.Thread(target=beat, name="heartbeat", daemon=True).start()
