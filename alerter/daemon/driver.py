"""Feeds the monitors with bytes from the tailer and job states from Slurm. `deadlines` gives them the time."""

from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from alerter.config.watch import Watch
from alerter.daemon import rebuilding
from alerter.daemon.clock import DaemonClock
from alerter.daemon.monitors import OTHER_LOGS_WAIT_S, Monitors
from alerter.daemon.rows import FileRecord
from alerter.daemon.run import WatchedRun
from alerter.daemon.runs import RunRegistry
from alerter.model import JobState
from alerter.monitor.monitor import Arrival, Monitor
from alerter.slurm.job import FINAL_STATES
from alerter.tailing.reports import Chunk, Found, Gone, Named, Replaced, Rewound

RunChooser = Callable[[str, FileRecord, Watch], WatchedRun]


class MonitorDriver:
    def __init__(self, runs: RunRegistry, monitors: Monitors, clock: DaemonClock) -> None:
        self._runs, self._monitors, self._clock = runs, monitors, clock

    def handle(self, report: Found | Named | Replaced | Rewound | Gone) -> None:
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
            case Gone():
                self._gone(report)

    def feed(self, chunk: Chunk, choose_run: RunChooser) -> None:
        """`choose_run` gives the run for a log that has none."""
        if chunk.path in self._runs.rewinding:
            return
        run = self._runs.for_path(chunk.path) or self._adopt(chunk, choose_run)
        if run is None:
            return
        with self._monitors.using(run) as monitor:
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
            logs = self._runs.tables.logs
            known = logs.get(report.path) or FileRecord(report.position, report.watch, self._clock.wall)
            logs.put(report.path, replace(known, position=report.position))
        elif report.path not in self._runs.rewinding:
            run.logs[report.path] = replace(run.logs[report.path], position=report.position)
            with self._monitors.using(run) as monitor:
                self._monitors.report(run, monitor.begin_file(report.path, report.position.generation, self._clock.now))

    def _gone(self, report: Gone) -> None:
        self._runs.rewinding.pop(report.path, None)
        if run := self._runs.for_path(report.path):
            self._runs.detach(run, report.path)
            with self._monitors.using(run) as monitor:
                self._monitors.report(run, monitor.drop_file(report.path, self._clock.now))
                self._runs.stage(run)
            if not run.own_logs and not (monitor.view.job and not monitor.view.ended):
                self._runs.forget(run, "Its log was deleted.")
        self._runs.tables.logs.delete(report.path)

    def update_job(self, run: WatchedRun, job: JobState) -> None:
        """Pass on a job's state. A final state waits until the logs are read, since they usually explain it."""
        run.record.pending_job_states = [*run.record.pending_job_states, job]
        run.record.changed_at = self._clock.wall
        self._runs.touch(run)
        if job.state in FINAL_STATES:
            self._monitors.set_due(run, self._clock.now + OTHER_LOGS_WAIT_S)
        else:
            with self._monitors.using(run) as monitor:
                if not rebuilding.is_reading(run):
                    self._monitors.apply_job_states(run, monitor)

    def accept(self, incident_id: str) -> None:
        for run in self._runs:
            if any(incident.id == incident_id for incident in self._runs.history_filter.reported(run.key)):
                with self._monitors.using(run) as monitor:
                    self._monitors.report(run, monitor.accept(incident_id, self._clock.now))

    def _adopt(self, chunk: Chunk, choose_run: RunChooser) -> WatchedRun | None:
        config = self._runs.config
        watch = config.covering(chunk.path) or config.watch_by_id(chunk.watch)
        if watch is None:  # in flight while a reload removed its watch, or while its run was forgotten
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
        if changes:
            self._runs.release_held(run)
        if run.record.rebuild:
            self._runs.history_filter.report_known_resolutions(run, changes)
        else:
            self._runs.history_filter.report_resolutions(run, changes)

    def _feed_new(self, run: WatchedRun, monitor: Monitor, chunk: Chunk) -> None:
        history_filter, last_work = self._runs.history_filter, run.record.rebuild and monitor.view.last_work
        if rebuilding.is_reading(run):
            rebuilding.adopt(run, monitor, history_filter, self._clock.now)
        if not run.record.live:
            # Whatever the history left pending is history too.
            history_filter.report_resolutions(run, monitor.tick(self._clock.now))
            monitor.excuse_silence(self._clock.now)
            run.record.live = run.record.history_unreviewed = True
        arrival = Arrival.BACKLOG if chunk.backlog else Arrival.LIVE
        self._monitors.report(run, monitor.feed(chunk.path, chunk.data, self._clock.now, arrival=arrival))
        if run.record.rebuild and monitor.view.last_work != last_work:
            rebuilding.note_work(run, monitor, history_filter)
