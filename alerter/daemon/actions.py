"""Decides whether and when an incident's job is cancelled or requeued.

    held      something speaks against it, and the incident says what
    planned   the incident says what will happen; the delay runs from when every sink has got that
    begun     the delay is over and the logs have just been read. This is committed before any command runs.
    outcome   done, skipped or failed; the incident has no second action

Whatever holds an action makes its delay start afresh, so nothing happens that was not announced just so.
"""

import logging
import threading
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from alerter import figures
from alerter.actions import wording
from alerter.actions.execute import execute
from alerter.actions.settings import ActionMatcher, ActionSettings
from alerter.daemon.clock import DaemonClock
from alerter.daemon.jobs import JobLinker
from alerter.daemon.monitors import Monitors
from alerter.daemon.read_problems import ReadProblems
from alerter.daemon.rows import ActionRecord
from alerter.daemon.run import WatchedRun
from alerter.daemon.runs import RunRegistry
from alerter.model import Action, ActionStatus, Incident, JobState
from alerter.notify.incident_log import KEEP_S, IncidentRecord
from alerter.notify.notifier import Notifier
from alerter.observations.queue import blocker_of
from alerter.slurm import commands
from alerter.slurm.job import TrackedJob
from alerter.store import Store

log = logging.getLogger(__name__)

_JUST_READ_S = 3.0  # logs that were read to their ends so lately show how the run stands
_HOUR_S = 3600.0
_REMEMBERED_S = 240.0  # an ended job can be requeued until the controller forgets it, by default after 5 minutes
_FAILURES = ("FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "TIMEOUT", "PREEMPTED")  # never what a person has cancelled


class ActionScheduler:
    def __init__(
        self,
        store: Store,
        runs: RunRegistry,
        monitors: Monitors,
        jobs: JobLinker,
        read_problems: ReadProblems,
        notifier: Notifier,
        clock: DaemonClock,
        post: Callable[[Callable[[], object]], None],
    ) -> None:
        self._store, self._runs, self._monitors, self._jobs = store, runs, monitors, jobs
        self._read_problems, self._notifier, self._clock, self._post = read_problems, notifier, clock, post
        self._table = store.table("actions", ActionRecord)  # by incident
        self._taken = {key: row for key, row in self._table.items() if row.taken_at is not None}
        self._me = commands.my_name()
        self.reconfigure()
        notifier.action_of = self._action_of
        for incident_id, row in list(self._taken.items()):
            if row.action.status is ActionStatus.BEGUN:
                self._finish(incident_id, wording.interrupted(row.action, row.job_id))

    def reconfigure(self) -> None:
        self._matcher = ActionMatcher(self._runs.config.settings.actions)

    def review(self) -> None:
        """Call it about once a second, after the requests that commands have left."""
        for record in self._notifier.open_records():
            incident_id = record.incident.id
            if not (self._matcher.actions or record.incident.action) or incident_id in self._taken:
                continue
            if self._action_of(record) != record.incident.action:
                self._notifier.tell_action(incident_id, self._clock.wall)
            elif (row := self._table.get(incident_id)) and row.action.status is ActionStatus.PLANNED:
                self._count_down(record, row)

    def prune(self) -> None:
        for incident_id, row in list(self._taken.items()):
            if self._clock.wall - (row.taken_at or 0.0) > KEEP_S and not self._notifier.open_record(incident_id):
                self._table.delete(incident_id)
                del self._taken[incident_id]

    def _action_of(self, record: IncidentRecord) -> Action | None:
        """As it stands now. A plan that has changed is stored as not yet announced."""
        incident = record.incident
        row = self._table.get(incident.id)
        if row and row.taken_at is not None:
            return row.action
        if not record.is_open or not (case := self._case(record)):
            if row:
                self._table.delete(incident.id)
            return row.action if row and not record.is_open and row.action.status is ActionStatus.HELD else None
        settings, run, job = case
        state, reason = job.state, self._reason_against(record, settings, run, job.state)
        action = wording.held(settings, state.id, reason) if reason else wording.planned(settings, state.id, incident)
        if row is None or (row.action, row.attempt) != (action, state.attempt):
            self._table.put(incident.id, ActionRecord(action, run.key, state.id, state.attempt))
        return action

    def _case(self, record: IncidentRecord) -> tuple[ActionSettings, WatchedRun, TrackedJob] | None:
        incident = record.incident
        if incident.absorbed_by or not (run := self._runs.get(incident.run_key)):
            return None
        members = filter(None, (self._notifier.open_record(related.id) for related in incident.absorbed))
        settings = self._matcher.first([incident, *(member.incident for member in members)])
        job = self._jobs.job_of(run)
        return (settings, run, job) if settings and job else None

    def _reason_against(self, record: IncidentRecord, settings: ActionSettings, run: WatchedRun, job: JobState) -> str:
        checkpoint = record.incident.checkpoint
        earlier = [row for row in self._attempted(settings) if row.run_key == run.key]
        reasons = (
            (job.user != self._me, "it is another user's"),
            (record.acknowledged_by is not None, "the incident is acknowledged"),
            (self._notifier.is_silenced(record), "the incident is silenced"),
            (record.from_history, "the incident is from before alerter read its log"),
            (
                any((row.job_id, row.attempt) == (job.id, job.attempt) for row in earlier),
                "this attempt has been acted on already",
            ),
            (not _is_open_to(settings, job), "it is not running"),
            (self._read_problems.affect(run.logs) or not (run.own_logs or blocker_of(job)), "its logs cannot be read"),
            (len(earlier) >= settings.at_most, wording.too_often(settings, len(earlier))),
            (
                settings.do == "requeue" and not (checkpoint and checkpoint.checked),
                "no whole checkpoint to resume from has been found on disk",
            ),
        )
        return next((reason for holds, reason in reasons if holds), "")

    def _attempted(self, settings: ActionSettings) -> list[ActionRecord]:
        """Dry runs are counted as real ones would be, but apart from them."""
        rows = (row for row in self._taken.values() if row.action.dry_run == settings.dry_run)
        return [row for row in rows if row.action.status is not ActionStatus.SKIPPED]

    def _count_down(self, record: IncidentRecord, row: ActionRecord) -> None:
        now, case = self._clock.now, self._case(record)
        if row.announced_at is None:
            if self._notifier.is_delivered(record):
                self._table.put(record.incident.id, replace(row, announced_at=now))
        elif case and now >= row.announced_at + case[0].after:
            settings, run, job = case
            if run.read_at is not None and now - run.read_at <= _JUST_READ_S:
                self._begin(record.incident, row, settings, job)
            elif not run.awaited:
                self._monitors.set_due(run, now)

    def _begin(self, incident: Incident, row: ActionRecord, settings: ActionSettings, job: TrackedJob) -> None:
        """Many jobs that fail together have a cause that no action cures, so one past the limit is not put off."""
        wall, limit = self._clock.wall, self._runs.config.settings.actions_per_hour
        recent = sum(wall - (earlier.taken_at or 0.0) < _HOUR_S for earlier in self._attempted(settings))
        self._put(incident.id, replace(row, action=wording.begun(settings, row.job_id), taken_at=wall))
        if recent >= limit:
            reason = f"alerter has taken {figures.count(recent, 'action')} in the last hour, which is its limit"
            self._finish(incident.id, wording.skipped(settings, row.job_id, reason))
        elif not self._store.commit():
            reason = "alerter cannot store its state, and so could not be sure to do it only once"
            self._finish(incident.id, wording.skipped(settings, row.job_id, reason))
        else:
            threading.Thread(target=self._execute, args=(settings, incident, job), name="action", daemon=True).start()

    def _execute(self, settings: ActionSettings, incident: Incident, job: TrackedJob) -> None:
        try:
            outcome = execute(settings, incident, job)
        except Exception as error:  # a fault of ours must not leave people waiting for the outcome
            outcome = wording.failed(settings, job.state.id, repr(error))
        self._post(partial(self._finish, incident.id, outcome))

    def _finish(self, incident_id: str, outcome: Action) -> None:
        log.info("%s", outcome.text)
        self._put(incident_id, replace(self._taken[incident_id], action=outcome))
        self._notifier.tell_action(incident_id, self._clock.wall)

    def _put(self, incident_id: str, row: ActionRecord) -> None:
        self._taken[incident_id] = row
        self._table.put(incident_id, row)


def _is_open_to(settings: ActionSettings, job: JobState) -> bool:
    if blocker_of(job):
        return settings.do == "cancel"
    can_revive = settings.do == "requeue" and settings.after <= _REMEMBERED_S and job.successor is None
    return job.state == "RUNNING" or (can_revive and job.state in _FAILURES)
