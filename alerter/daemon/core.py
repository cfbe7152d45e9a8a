"""Connects the daemon's parts, and runs one turn of its loop.

One thread owns all of this. Every other thread (the tailer's, Slurm's, the sinks', the digest's) only puts a report
or a callback in the inbox.
"""

import logging
import os
import queue
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from alerter.checkpoints.checker import Checked
from alerter.checkpoints.surveyor import Surveyed
from alerter.config.config import Config
from alerter.daemon import health
from alerter.daemon.actions import ActionScheduler
from alerter.daemon.checkpoints import CheckpointWatcher
from alerter.daemon.clock import DaemonClock
from alerter.daemon.deadlines import DeadlineChecker
from alerter.daemon.driver import MonitorDriver
from alerter.daemon.health import HealthReporter, Problem
from alerter.daemon.inspections import RunInspector
from alerter.daemon.job_files import JobFileLinker
from alerter.daemon.jobs import JobLinker
from alerter.daemon.launch_history import LaunchHistory
from alerter.daemon.monitors import Monitors
from alerter.daemon.node_history import NodeHistory
from alerter.daemon.read_problems import ReadProblems
from alerter.daemon.run import RunTables
from alerter.daemon.runs import RunRegistry
from alerter.daemon.sweeps import SweepReporter
from alerter.inspection.inspector import Inspected
from alerter.jobfiles.finder import Located
from alerter.notify.notifier import Notifier
from alerter.notify.requests import Accept, Request
from alerter.sinks.protocol import Sink
from alerter.slurm.tracker import PollResult
from alerter.store import Store, requests
from alerter.tailing import reports
from alerter.tailing.tailer import Tailer

log = logging.getLogger(__name__)

Work: TypeAlias = Callable[[], object]
Item: TypeAlias = reports.Report | PollResult | Inspected | Located | Surveyed | Checked | Work | None

_BATCH_S = 0.05  # the longest that reading may delay the sending of an alert
_SWEEP_CHUNKS = 8  # so many, each hard on the last, are a sweep ...
_IN_STEP_S = 0.005
_GATHER_S = 0.1  # ... which reads 1,000 logs in this time
_LAST_SAVE_S = 1.5  # as we stop. A run that is not saved by then is read again from its last save.
_RETRY_COMMIT_S = 5.0  # on a full disk
_SCANNED = "scanned "


class Core:
    def __init__(self, config: Config, sinks: Mapping[str, Sink], store: Store, clock: DaemonClock) -> None:
        self.config, self.store, self.clock = config, store, clock
        self.problems: dict[str, Problem] = {}  # reported by other parts; `_find_problems` adds the rest
        self._inbox: queue.SimpleQueue[Item] = queue.SimpleQueue()
        self._meta = store.table("daemon", float)
        self._commit_at = 0.0
        self._due = 0.0
        self._slurm_has_answered = False
        self._chunk_at = 0.0
        self._in_step = 0  # chunks in a row that were taken as soon as they were read

        tables = RunTables(store)
        logs = dict(tables.logs.items())
        self.notifier = Notifier(store, sinks, config.notify, lambda: self.post(None), config.secrets)
        self.tailer = Tailer(self.post, {path: log.position for path, log in logs.items()}, self._scanned())
        self.runs = RunRegistry(
            tables,
            logs,
            config,
            self.tailer,
            self.notifier,
            clock,
            LaunchHistory(store, clock),
            NodeHistory(store, clock),
        )
        self.sweeps = SweepReporter(self.runs, self.notifier, clock)
        self.monitors = Monitors(self.runs, self.tailer, clock)
        self.driver = MonitorDriver(self.runs, self.monitors, clock)
        self.deadlines = DeadlineChecker(self.runs, self.monitors, self.tailer, clock)
        self.jobs = JobLinker(store, self.runs, self.driver, self.tailer, clock)
        self.inspections = RunInspector(self.runs, self.monitors, clock, self.post)
        self.read_problems = ReadProblems(self.tailer, self.deadlines.restart_stall_timers)
        self.actions = ActionScheduler(
            store, self.runs, self.monitors, self.jobs, self.read_problems, self.notifier, clock, self.post
        )
        self.health = HealthReporter(self.notifier, clock)
        self._watch(sinks)
        self.checkpoints = CheckpointWatcher(self.runs, self.monitors, clock, self.post)
        self.job_files = JobFileLinker(
            self.runs, self.monitors, self.jobs, self.checkpoints, self.tailer, clock, self.post
        )

    def post(self, item: Item) -> None:
        """From any thread, or a signal handler. None only wakes the loop."""
        self._inbox.put(item)

    def turn(self, max_wait_s: float) -> None:
        """Wait for something to do; read and judge; commit; and only then send."""
        with suppress(queue.Empty):
            item = self._inbox.get(timeout=max(0.0, min(max_wait_s, self._due - self.clock.now)))
            self.clock.advance()
            stop_at = time.monotonic() + _BATCH_S
            self._handle(item)
            while time.monotonic() < stop_at:
                self._handle(self._inbox.get_nowait())
        self.clock.advance()
        self._due = self.deadlines.check_due()
        self.commit()
        if (send_at := self.notifier.deliver(self.clock.now, self.clock.wall)) is not None:
            self._due = min(self._due, send_at)

    def commit(self) -> None:
        if self.store.staged and self.clock.now >= self._commit_at:
            self._meta.put("clock", self.clock.now)
            if not self.store.commit():
                self._commit_at = self.clock.now + _RETRY_COMMIT_S

    def reconfigure(self, config: Config, sinks: Mapping[str, Sink]) -> None:
        self.config = config
        self.monitors.faults.clear()
        self.notifier.reconfigure(sinks, config.notify, config.secrets)
        self.runs.reconfigure(config)
        self.actions.reconfigure()
        self.monitors.rescan_deadlines()
        self._watch(sinks)

    def take_requests(self, state_dir: Path) -> None:
        """A request's file is deleted only after the commit. Handling a request twice is harmless."""
        for file, request in requests.collect(state_dir, Request):
            if isinstance(request, Accept):
                self.driver.accept(request.incident_id)
            else:
                self.notifier.handle(request, self.clock.wall)
            self.commit()
            with suppress(OSError):
                file.unlink()

    def check_health(self) -> None:
        self.sweeps.check(self.jobs.waiting if self._slurm_has_answered else None)
        self.store.verify()
        self.commit()
        self.health.update(self._find_problems())

    def remind(self) -> None:
        self.notifier.remind(self.clock.wall)

    def digest(self) -> None:
        self.runs.refresh()
        self.notifier.digest(self.runs.overviews(), self.clock.wall)

    def prune(self) -> None:
        self.runs.prune()
        self.jobs.prune()
        self.runs.history_filter.prune()
        self.actions.prune()
        self.notifier.prune(self.clock.wall)

    def stop(self, timeout_s: float) -> None:
        self.tailer.stop()
        self.inspections.inspector.stop()
        self.job_files.finder.stop()
        self.checkpoints.surveyor.stop()
        self._meta.put("clock", self.clock.now)
        self.store.verify()
        self._commit_at, give_up_at = 0.0, time.monotonic() + _LAST_SAVE_S
        while self.runs.stage_some(0.0) and time.monotonic() < give_up_at:
            self.commit()
        self.commit()
        self.notifier.stop(timeout_s)
        self.commit()

    def _make_way(self, chunk: reports.Chunk) -> None:
        """Let a sweep of many live logs get ahead. In step with it, we would trade the GIL at every system call."""
        now = time.monotonic()
        is_of_sweep = not (chunk.backlog or chunk.history) and now - self._chunk_at < _IN_STEP_S
        self._in_step = self._in_step + 1 if is_of_sweep and self._inbox.qsize() < _SWEEP_CHUNKS else 0
        self._chunk_at = now
        if self._in_step == _SWEEP_CHUNKS:
            time.sleep(_GATHER_S)

    def _handle(self, item: Item) -> None:
        match item:
            case None:
                pass
            case reports.Chunk():
                self.job_files.adopt(item)
                self.driver.feed(item, self.jobs.choose_run)
                self.tailer.consumed(item)
                self._make_way(item)
            case reports.Scanned():
                self._meta.put(_SCANNED + item.watch, self.clock.wall)
                self._forget_old_watches()
            case reports.Checked() | reports.CheckFailed():
                self.deadlines.handle(item)
            case reports.ReadProblem():
                self.read_problems.note(item)
            case PollResult():
                self._handle_slurm(item)
            case Inspected() | Located() | Surveyed() | Checked():
                self._handle_observation(item)
            case _ if callable(item):
                item()
            case _:
                self.driver.handle(item)

    def _handle_observation(self, item: Inspected | Located | Surveyed | Checked) -> None:
        match item:
            case Inspected():
                self.inspections.take(item)
            case Located():
                self.job_files.take(item)
            case Surveyed():
                self.checkpoints.take_survey(item)
            case Checked():
                self.checkpoints.take_checks(item)

    def _handle_slurm(self, poll: PollResult) -> None:
        was_failing = self.problems.pop("slurm", None)
        if poll.error:
            self.problems["slurm"] = health.slurm_problem(poll.error, has_answered=self._slurm_has_answered)
            if not was_failing:
                log.warning("cannot ask Slurm: %s", poll.error)
            return
        self._slurm_has_answered = True
        if poll.skipped:
            self.problems["slurm"] = health.skipped_jobs_problem(poll.skipped)
        self.jobs.update(poll)

    def _watch(self, sinks: Mapping[str, Sink]) -> None:
        """Apply the watches. The daemon's own output quotes errors, so it must not be read as a log."""
        own = [self.config.settings.state_dir, Path("/proc/self/fd/1"), Path("/proc/self/fd/2")]
        own += [file for sink in sinks.values() for file in sink.files()]
        self.tailer.ignore(map(os.path.realpath, own))
        self.tailer.watch([watch.pattern for watch in self.config.watches if watch.pattern])
        self._forget_old_watches()

    def _forget_old_watches(self) -> None:
        """Removed watches are kept until the current ones are scanned, to tell new logs from history."""
        scanned, present = self._scanned(), {watch.id for watch in self.config.watches if watch.pattern}
        for watch_id in scanned - present if present <= scanned else ():
            self._meta.delete(_SCANNED + watch_id)

    def _scanned(self) -> set[str]:
        return {key.removeprefix(_SCANNED) for key, _ in self._meta.items() if key.startswith(_SCANNED)}

    def _find_problems(self) -> Iterator[Problem]:
        yield from health.reading_problems(self.read_problems.current())
        yield from health.store_problems(self.store, self.clock.wall)
        yield from health.sink_problems(self.notifier.health())
        yield from health.fault_problems({**self.config.plugins.broken, **self.monitors.faults})
        yield from self.problems.values()
