"""Every use of a run's monitor: loading it, passing on its changes, and noting its next deadline and its faults."""

import heapq
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from alerter.daemon.clock import DaemonClock
from alerter.daemon.run import WatchedRun
from alerter.daemon.runs import RunRegistry
from alerter.model import Change
from alerter.monitor.monitor import Monitor
from alerter.notify.masking import masked
from alerter.tailing.tailer import Tailer

log = logging.getLogger(__name__)

OTHER_LOGS_WAIT_S = 1.0  # for the run's other logs to be found: X.err may hold the error that X.out lacks


class Monitors:
    def __init__(self, runs: RunRegistry, tailer: Tailer, clock: DaemonClock) -> None:
        self.faults: dict[str, str] = {}  # a rule, format or run that raised -> the first error
        self.after_use: list[Callable[[WatchedRun, Monitor], None]] = []  # these pass on what a monitor asks for
        self._runs, self._tailer, self._clock = runs, tailer, clock
        self._deadlines: list[tuple[float, str]] = []  # a heap of run keys; an entry may be early, but never late
        self.rescan_deadlines()

    @contextmanager
    def using(self, run: WatchedRun) -> Iterator[Monitor]:
        """Use a run's monitor, then update its deadline. An exception in it is reported, and skips only this use."""
        monitor, record = self._runs.monitor(run), run.record
        monitor.recall(self._runs.launches.like(monitor.view))
        try:
            yield monitor
            for observer in self.after_use:
                observer(run, monitor)
            due = monitor.deadline()
        except Exception as error:
            due = None
            if self._note_fault(f"the monitor of {record.name}", repr(error)):
                log.exception("judging %s failed", record.name)
            self._runs.release_held(run)  # no check may have begun, and nothing else would end their wait
        for fault in monitor.take_faults():
            self._note_fault(fault.component, fault.error)
        if monitor.view.ended != record.ended:
            record.ended = monitor.view.ended
            for path in run.logs:
                self._tailer.set_ended(path, record.ended)
        if record.history_unreviewed or record.pending_job_states:
            due = min(when for when in (due, record.due, self._clock.now + OTHER_LOGS_WAIT_S) if when is not None)
        if not run.awaited:
            self.set_due(run, due)
        self._runs.touch(run)  # it may have been staged during this use, and changed since

    def report(self, run: WatchedRun, changes: list[Change]) -> None:
        """Pass on changes, and stage the run so that it is committed together with them."""
        if not changes:
            return
        record, history_filter, secrets = run.record, self._runs.history_filter, self._runs.config.secrets
        if not record.live:
            self._runs.release_held(run)
            history_filter.report_resolutions(run, changes)
        elif record.held or (run.monitor and not record.excluded and run.monitor.unchecked()):
            record.held = [*record.held, *(Change(each.kind, masked(each.incident, secrets)) for each in changes)]
        else:
            history_filter.report(run, changes)
        self._runs.stage(run)

    def apply_job_states(self, run: WatchedRun, monitor: Monitor) -> None:
        jobs, run.record.pending_job_states = run.record.pending_job_states, []
        if jobs and not run.record.live:
            run.record.live = run.record.history_unreviewed = True
        self.report(run, [change for job in jobs for change in monitor.hear(job, self._clock.now)])

    def set_due(self, run: WatchedRun, due: float | None) -> None:
        run.record.due = due
        if due is not None and due < run.queued_due:
            run.queued_due = due
            heapq.heappush(self._deadlines, (due, run.key))

    def rescan_deadlines(self) -> None:
        """Call it after changing a run's `due` from outside this class."""
        for run in self._runs:
            self.set_due(run, run.record.due)

    @property
    def next_due(self) -> float:
        return self._deadlines[0][0] if self._deadlines else math.inf

    def take_due(self) -> list[WatchedRun]:
        """The runs whose deadline has passed. Each must be given a new one."""
        now, due = self._clock.now, []
        while self.next_due <= now:
            queued_due, key = heapq.heappop(self._deadlines)
            if (run := self._runs.get(key)) and run.queued_due == queued_due:
                run.queued_due = math.inf
                if run.record.due is not None and run.record.due <= now:
                    due.append(run)
                else:
                    self.set_due(run, run.record.due)
        return due

    def _note_fault(self, component: str, error: str) -> bool:
        is_new = component not in self.faults
        self.faults.setdefault(component, error)
        return is_new
