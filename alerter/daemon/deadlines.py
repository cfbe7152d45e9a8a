"""Gives the monitors the time, when their deadlines pass.

First the run's logs are read to their ends, so that neither a backlog nor a hung mount is mistaken for a stall. If only
some of them can be read, what those show is reported, but the run's silence is not held against it.
"""

from alerter.daemon import rebuilding
from alerter.daemon.clock import DaemonClock
from alerter.daemon.monitors import Monitors
from alerter.daemon.run import WatchedRun
from alerter.daemon.runs import FRESH_S, RunRegistry
from alerter.monitor.monitor import Monitor
from alerter.tailing.reports import Checked, CheckFailed
from alerter.tailing.tailer import HUNG_AFTER_S, Tailer

_RECHECK_S = 10.0  # while a check goes unanswered


class DeadlineChecker:
    def __init__(self, runs: RunRegistry, monitors: Monitors, tailer: Tailer, clock: DaemonClock) -> None:
        self._runs, self._monitors, self._tailer, self._clock = runs, monitors, tailer, clock

    def check_due(self) -> float:
        """Have the tailer check the logs of each run whose deadline has passed. Returns when to call this again."""
        for run in self._monitors.take_due():
            self._check(run)
        return self._monitors.next_due

    def handle(self, report: Checked | CheckFailed) -> None:
        run = self._runs.for_path(report.path)
        if not run or report.path not in run.awaited or report.path in self._runs.rewinding:
            return
        run.awaited[report.path] = isinstance(report, CheckFailed)
        if isinstance(report, Checked):
            del run.awaited[report.path]
        if len(run.awaited) < len(run.logs) and all(run.awaited.values()):
            self._judge(run)

    def restart_stall_timers(self, root: str) -> None:
        """Call it when a root is readable again: the time that it was not must not count as silence."""
        for run in self._runs:
            if run.record.due is not None and any(self._tailer.root_of(path) == root for path in run.logs):
                run.awaited.clear()
                with self._monitors.using(run) as monitor:
                    monitor.excuse_silence(self._clock.now)

    def _check(self, run: WatchedRun) -> None:
        if run.awaited and run.record.pending_job_states:  # the logs cannot be read, so go by the job's state alone
            with self._monitors.using(run) as monitor:
                self._monitors.apply_job_states(run, monitor)
        if not run.awaited:
            run.asked_at = self._clock.now
        run.awaited = dict.fromkeys(run.logs, False)
        self._monitors.set_due(run, self._clock.now + _RECHECK_S)
        for path in run.logs:
            self._tailer.check(path)
        if not run.logs:
            self._judge(run)

    def _judge(self, run: WatchedRun) -> None:
        now, record = self._clock.now, run.record
        is_partly_unread, run.awaited = bool(run.awaited), {}
        with self._monitors.using(run) as monitor:
            if any(path in self._runs.rewinding for path in run.logs):
                return
            has_read_history = record.history_unreviewed
            if has_read_history:
                self._review_history(run, monitor)
            was_blocked = now - run.asked_at > HUNG_AFTER_S  # and the job may have been too
            if was_blocked or (is_partly_unread and not _is_confirming_a_crash(monitor, now)):
                monitor.excuse_silence(now)
            self._monitors.apply_job_states(run, monitor)
            self._monitors.report(run, monitor.tick(now))
            run.read_at = None if was_blocked or is_partly_unread else now
            if has_read_history or record.rebuild:
                self._close_leftovers(run, monitor, is_partly_unread)
        if not record.live:
            self._runs.unload(run)

    def _review_history(self, run: WatchedRun, monitor: Monitor) -> None:
        """Report what the history left open, if the run is still going."""
        record, history_filter = run.record, self._runs.history_filter
        no_news = rebuilding.adopt(run, monitor, history_filter, self._clock.now) if record.rebuild else set()
        record.history_unreviewed = False
        history_filter.report_resolutions(run, rebuilding.restore(run, monitor, self._clock.now))
        seems_live = self._clock.wall - record.changed_at < FRESH_S and monitor.view.death is None
        if (record.live or seems_live) and not monitor.view.ended:
            no_news |= run.held_ids
            history_filter.report_open(run, (each for each in monitor.open_incidents() if each.id not in no_news))

    def _close_leftovers(self, run: WatchedRun, monitor: Monitor, is_partly_unread: bool) -> None:
        was_rebuilding = run.record.rebuild is not None
        if not is_partly_unread:
            rebuilding.close_leftovers(run, monitor, self._runs.history_filter)
        if was_rebuilding or self._runs.history_filter.reported(run.key):
            self._runs.stage(run)


def _is_confirming_a_crash(monitor: Monitor, now: float) -> bool:
    """True if the silence follows an error, and is too short to be called a stall."""
    alarm_at = monitor.overview().alarm_at
    return monitor.view.death is not None and (alarm_at is None or alarm_at > now)
