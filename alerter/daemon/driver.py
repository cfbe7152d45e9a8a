"""Feeds the monitors their three inputs: bytes from the tailer, job states from Slurm, and the time.

Before a run's deadline is acted on, each of its logs is read to its end. So neither a backlog nor a hung mount is
mistaken for a stall.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from alerter.config.watch import Watch
from alerter.daemon.clock import DaemonClock
from alerter.daemon.run import FileRecord, WatchedRun
from alerter.daemon.runs import FRESH_S, RunRegistry
from alerter.model import Change, JobState
from alerter.monitor.monitor import Arrival, Monitor
from alerter.slurm.tracker import FINAL_STATES
from alerter.tailing.reports import Checked, Chunk, Found, Gone, Named, Replaced, Rewound
from alerter.tailing.tailer import HUNG_AFTER_S, Tailer

log = logging.getLogger(__name__)

_OTHER_LOGS_WAIT_S = 1.0  # for the run's other logs to be found: X.err may hold the error that X.out lacks
_RECHECK_S = 10.0  # a check goes unanswered while its log cannot be read

RunChooser = Callable[[str, FileRecord, Watch], WatchedRun]


class MonitorDriver:
    def __init__(self, runs: RunRegistry, tailer: Tailer, clock: DaemonClock) -> None:
        self.faults: dict[str, str] = {}  # a rule, format or run that raised -> the first error
        self._runs = runs
        self._tailer = tailer
        self._clock = clock
        self._next_due = 0.0

    def handle(self, report: Found | Named | Replaced | Rewound | Checked | Gone) -> None:
        match report:
            case Found():
                alias = report.alias if report.alias != report.path else None
                self._runs.tables.logs.put(report.path, FileRecord(report.position, report.watch, report.mtime, alias))
            case Named():
                self._named(report)
            case Replaced():
                self._replaced(report)
            case Rewound():
                self._runs.rewinding -= Counter([report.path])
            case Checked():
                self._checked(report)
            case Gone():
                self._gone(report)

    def feed(self, chunk: Chunk, choose_run: RunChooser) -> None:
        """`choose_run` chooses the run for a log that has none."""
        if chunk.path in self._runs.rewinding:
            return
        run = self._runs.for_path(chunk.path) or self._adopt(chunk, choose_run)
        if run is None:
            return
        with self._using_monitor(run) as monitor:
            if chunk.path in self._runs.rewinding:  # the snapshot was lost, and this chunk will come again
                return
            run.logs[chunk.path] = replace(run.logs[chunk.path], position=chunk.position)
            run.record.changed_at = max(run.record.changed_at, chunk.mtime if chunk.history else self._clock.wall)
            (self._feed_history if chunk.history else self._feed_new)(run, monitor, chunk)
        if chunk.history and chunk.caught_up:
            self._runs.unload(run)

    def _named(self, report: Named) -> None:
        """Store the path as Slurm gave it, which is what links the log to its job."""
        if run := self._runs.for_path(report.path):
            run.logs[report.path] = replace(run.logs[report.path], alias=report.alias)
        elif known := self._runs.tables.logs.get(report.path):
            self._runs.tables.logs.put(report.path, replace(known, alias=report.alias))

    def _replaced(self, report: Replaced) -> None:
        run = self._runs.for_path(report.path)
        if run is None:
            known = self._runs.tables.logs.get(report.path) or FileRecord(
                report.position, report.watch, self._clock.wall
            )
            self._runs.tables.logs.put(report.path, replace(known, position=report.position))
        elif report.path not in self._runs.rewinding:
            run.logs[report.path] = replace(run.logs[report.path], position=report.position)
            with self._using_monitor(run) as monitor:
                self._report(run, monitor.begin_file(report.path, report.position.generation, self._clock.now))

    def _gone(self, report: Gone) -> None:
        self._runs.rewinding.pop(report.path, None)
        if run := self._runs.for_path(report.path):
            self._runs.detach(run, report.path)
            with self._using_monitor(run) as monitor:
                self._report(run, monitor.drop_file(report.path, self._clock.now))
                self._runs.stage(run)
            if not run.logs and not (monitor.view.job and not monitor.view.ended):
                self._runs.forget(run, "Its log was deleted.")
        self._runs.tables.logs.delete(report.path)

    def update_job(self, run: WatchedRun, job: JobState) -> None:
        """Pass on a job's state. A final state waits until the logs are read, since they usually explain it."""
        run.record.pending_job_states = [*run.record.pending_job_states, job]
        run.record.changed_at = self._clock.wall
        self._runs.touch(run)
        if job.state in FINAL_STATES:
            self._set_due(run, self._clock.now + _OTHER_LOGS_WAIT_S)
        else:
            with self._using_monitor(run) as monitor:
                self._apply_job_states(run, monitor)

    def accept(self, incident_id: str) -> None:
        for run in self._runs:
            if any(incident.id == incident_id for incident in self._runs.history_filter.reported(run.key)):
                with self._using_monitor(run) as monitor:
                    self._report(run, monitor.accept(incident_id, self._clock.now))

    def restart_stall_timers(self, root: str) -> None:
        """Call it when a root is readable again: the time that it was not must not count as silence."""
        for run in self._runs:
            if run.record.due is not None and any(self._tailer.root_of(path) == root for path in run.logs):
                run.awaited.clear()
                with self._using_monitor(run) as monitor:
                    monitor.excuse_silence(self._clock.now)

    def rescan_deadlines(self) -> None:
        """Call it after changing a run's `due` from outside this class."""
        self._next_due = self._clock.now

    def check_due(self) -> float:
        """Have the tailer check the logs of each run whose deadline has passed. Returns when to call this again."""
        now = self._clock.now
        if now >= self._next_due:
            for run in self._runs:
                if run.record.due is not None and run.record.due <= now:
                    self._check(run)
            dues = (run.record.due for run in self._runs if run.record.due is not None)
            self._next_due = min(dues, default=float("inf"))
        return self._next_due

    def _checked(self, report: Checked) -> None:
        run = self._runs.for_path(report.path)
        if run and report.path in run.awaited and report.path not in self._runs.rewinding:
            run.awaited.remove(report.path)
            if not run.awaited:
                self._judge(run)

    def _adopt(self, chunk: Chunk, choose_run: RunChooser) -> WatchedRun | None:
        config = self._runs.config
        watch = config.covering(chunk.path) or config.watch_by_id(chunk.watch)
        if watch is None:  # in flight while a reload removed its watch
            return None
        known = self._runs.tables.logs.get(chunk.path) or FileRecord(chunk.position, chunk.watch, chunk.mtime)
        run = choose_run(chunk.path, known, watch)
        self._runs.attach(run, chunk.path, replace(known, watch=chunk.watch))
        return run

    def _feed_history(self, run: WatchedRun, monitor: Monitor, chunk: Chunk) -> None:
        """History is fed with the time at which it was written, so a job that hung earlier is overdue at once."""
        written_at = max(chunk.mtime if run.record.live else 0.0, *(each.history_at for each in run.logs.values()))
        age = max(0.0, self._clock.wall - written_at)
        run.record.history_unreviewed = True
        changes = monitor.feed(chunk.path, chunk.data, self._clock.now - age, arrival=Arrival.HISTORY)
        self._runs.history_filter.report_resolutions(run, changes)

    def _feed_new(self, run: WatchedRun, monitor: Monitor, chunk: Chunk) -> None:
        if not run.record.live:
            self._runs.history_filter.report_resolutions(
                run, monitor.tick(self._clock.now)
            )  # whatever the history left pending is not reported
            monitor.excuse_silence(self._clock.now)
            run.record.live = run.record.history_unreviewed = True
        arrival = Arrival.BACKLOG if chunk.backlog else Arrival.LIVE
        self._report(run, monitor.feed(chunk.path, chunk.data, self._clock.now, arrival=arrival))

    def _check(self, run: WatchedRun) -> None:
        if run.awaited and run.record.pending_job_states:  # the logs cannot be read, so go by the job's state alone
            with self._using_monitor(run) as monitor:
                self._apply_job_states(run, monitor)
        if not run.awaited:
            run.asked_at = self._clock.now
        run.awaited = set(run.logs)
        run.record.due = self._clock.now + _RECHECK_S
        for path in run.logs:
            self._tailer.check(path)
        if not run.logs:
            self._judge(run)

    def _judge(self, run: WatchedRun) -> None:
        with self._using_monitor(run) as monitor:
            if any(path in self._runs.rewinding for path in run.logs):
                return
            # whatever blocked our reading may have blocked the job too
            if self._clock.now - run.asked_at > HUNG_AFTER_S:
                monitor.excuse_silence(self._clock.now)
            if run.record.history_unreviewed:
                self._review_history(run, monitor)
            self._apply_job_states(run, monitor)
            self._report(run, monitor.tick(self._clock.now))
        if not run.record.live:
            self._runs.unload(run)

    def _review_history(self, run: WatchedRun, monitor: Monitor) -> None:
        run.record.history_unreviewed = False
        history_filter = self._runs.history_filter
        history_filter.close_all(run.key, "Reading the log again did not show it.", keep=monitor.open_incidents())
        seems_live = self._clock.wall - run.record.changed_at < FRESH_S and monitor.view.death is None
        if (run.record.live or seems_live) and not monitor.view.ended:
            history_filter.report_open(run, monitor.open_incidents())
        if history_filter.reported(run.key):
            self._runs.stage(run)

    def _apply_job_states(self, run: WatchedRun, monitor: Monitor) -> None:
        jobs, run.record.pending_job_states = run.record.pending_job_states, []
        if jobs and not run.record.live:
            run.record.live = run.record.history_unreviewed = True
        self._report(run, [change for job in jobs for change in monitor.hear(job, self._clock.now)])

    def _report(self, run: WatchedRun, changes: list[Change]) -> None:
        if changes:
            history_filter = self._runs.history_filter
            (history_filter.report if run.record.live else history_filter.report_resolutions)(run, changes)
            self._runs.stage(run)

    @contextmanager
    def _using_monitor(self, run: WatchedRun) -> Iterator[Monitor]:
        """Use a run's monitor, then update its deadline. An exception in it is reported, and skips only this use."""
        monitor = self._runs.monitor(run)
        try:
            yield monitor
            due = monitor.deadline()
        except Exception as error:
            due = None
            if self._note_fault(f"the monitor of {run.record.name}", repr(error)):
                log.exception("judging %s failed", run.record.name)
        for fault in monitor.take_faults():
            self._note_fault(fault.component, fault.error)
        if monitor.view.ended != run.record.ended:
            run.record.ended = monitor.view.ended
            for path in run.logs:
                self._tailer.set_ended(path, run.record.ended)
        if run.record.history_unreviewed or run.record.pending_job_states:
            due = min(when for when in (due, run.record.due, self._clock.now + _OTHER_LOGS_WAIT_S) if when is not None)
        if not run.awaited:
            self._set_due(run, due)

    def _set_due(self, run: WatchedRun, due: float | None) -> None:
        run.record.due = due
        if due is not None:
            self._next_due = min(self._next_due, due)

    def _note_fault(self, component: str, error: str) -> bool:
        is_new = component not in self.faults
        self.faults.setdefault(component, error)
        return is_new
