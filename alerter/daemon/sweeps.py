"""Sums up a group or an array when its last run has ended."""

from collections import defaultdict
from collections.abc import Sequence

from alerter.daemon.clock import DaemonClock
from alerter.daemon.run import WatchedRun
from alerter.daemon.runs import CURRENT_S, RunRegistry
from alerter.notify.incident_log import RunGroup
from alerter.notify.notifier import Notifier
from alerter.slurm.job import FINAL_STATES, TrackedJob

# A script may be about to start the next run of a group. That is waited for as long as its last two ends were apart:
WAIT_S = (20.0, 300.0)  # at least a new log is found in this time, and at most a program starts in it


class SweepReporter:
    def __init__(self, runs: RunRegistry, notifier: Notifier, clock: DaemonClock) -> None:
        self._runs, self._notifier, self._clock = runs, notifier, clock

    def check(self, waiting: Sequence[TrackedJob] | None) -> None:
        """`waiting` is None while the scheduler's queue is not known."""
        groups: dict[tuple[str, str], list[WatchedRun]] = defaultdict(list)
        for run in self._runs:
            if group := run.group:
                run.record.is_summed_up &= _is_over(run)
                if self._counts(run):
                    groups[group].append(run)
        for (key, name), members in groups.items():
            if len(members) > 1 and all(map(_is_over, members)) and self._is_complete(members, waiting):
                self._sum_up(RunGroup(key, name, len(members)), members)

    def _counts(self, run: WatchedRun) -> bool:
        record = run.record
        is_current = record.live or self._clock.wall - record.changed_at < CURRENT_S
        return is_current and not (record.is_summed_up or record.excluded)

    def _is_complete(self, members: list[WatchedRun], waiting: Sequence[TrackedJob] | None) -> bool:
        """No more runs will come, and it is news."""
        *_, before, last = sorted(run.record.changed_at for run in members)
        jobs = [run.overview.job for run in members if run.overview and run.overview.job]
        if jobs:
            alike = {job.array or (job.user, job.name) for job in jobs}
            if waiting is None or any(
                (job.state.array or (job.state.user, job.state.name)) in alike for job in waiting
            ):
                return False
        is_array = not members[0].watch.settings.group
        wait_s = 0.0 if is_array else min(max(WAIT_S[0], last - before), WAIT_S[1])
        return wait_s <= self._clock.wall - last < CURRENT_S and any(run.record.live for run in members)

    def _sum_up(self, group: RunGroup, members: list[WatchedRun]) -> None:
        if self._runs.config.notify.is_quiet(self._clock.wall):
            return
        for run in members:
            run.record.is_summed_up = True
            self._runs.stage_record(run)  # which brings its overview up to date, in the same commit as the message
        overviews = [run.overview for run in members if run.overview]
        if any(run.step is not None or run.loss is not None for run in overviews):  # else it was not training
            self._notifier.sum_up(group, overviews, members[0].watch.policy.labels, self._clock.wall)


def _is_over(run: WatchedRun) -> bool:
    """Without a scheduler, a log that has fallen silent may simply have ended."""
    if run.record.pending_job_states or run.overview is None:
        return False
    if job := run.overview.job:
        return job.state in FINAL_STATES
    return run.record.ended or not run.record.live or run.overview.state == "stalled"
