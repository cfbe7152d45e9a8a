"""Follows jobs from one poll of Slurm to the next.

A poll costs one squeue however many jobs there are, and one sacct if some have ended. A job ends only when squeue or
sacct says so: never because a command failed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from alerter.model import JobState
from alerter.slurm import commands
from alerter.slurm.chains import Successors
from alerter.slurm.commands import SlurmError
from alerter.slurm.job import FINAL_STATES, UNKNOWN_END, WAITING_STATES, TrackedJob
from alerter.slurm.output import Attempt, QueueRow
from alerter.slurm.scope import Scope

_ACCOUNTING_WAIT_POLLS = 5  # for accounting to catch up with the controller


class PollResult(Struct, frozen=True, kw_only=True):
    jobs: list[TrackedJob] = []  # oldest first: each live job's state, after any end that is new
    waiting: list[TrackedJob] = []  # every job in the queue; the waiting tasks of an array are one
    skipped: dict[str, str] = {}  # a listed job that cannot be followed -> why
    error: str | None = None  # with this, nothing else is known


class JobTracker:
    def __init__(self, known: Iterable[TrackedJob] = ()) -> None:
        self._jobs = {job.state.id: job for job in known}
        self._missed: dict[str, int] = {}  # job -> polls since squeue last listed it

    def poll(self, scopes: Sequence[Scope]) -> PollResult:
        """Raises SlurmError if squeue fails."""
        listed, unreadable = commands.squeue(scopes)
        rows, skipped = self._by_id(listed)
        skipped |= dict.fromkeys(unreadable, "its line in squeue's output is not understood")
        started = (row for row in rows.values() if row.nodes and row.state not in WAITING_STATES)
        new = [_as_running(_job(row)) for row in started if row.id not in self._jobs]
        jobs = [*self._jobs.values(), *new]
        attempts = _attempts(job for job in jobs if not job.ended and _attempt_ended(job, rows.get(job.state.id)))
        successors, sizes = Successors(rows), _array_sizes(rows, jobs)

        changes = [job for job in new if rows[job.state.id].state in FINAL_STATES]  # it ran between two polls
        for job in jobs:
            row = rows.get(job.state.id)
            was = replace(job.state, successor=successors.of(job), array_size=sizes.get(job.state.array))
            for state in self._states(job, was, row, attempts.get(job.state.id, [])):
                self._jobs[state.id] = replace(_job(row) if row and row.nodes else job, state=state)
                changes.append(self._jobs[state.id])
        self._forget(rows)
        waiting = [_job(row) for row in rows.values() if row.state in WAITING_STATES]
        return PollResult(jobs=sorted(changes, key=lambda job: job.started or 0), waiting=waiting, skipped=skipped)

    def _by_id(self, listed: Iterable[QueueRow]) -> tuple[dict[str, QueueRow], dict[str, str]]:
        """Several clusters may use one id. The job that is already followed keeps it, or else the first listed."""
        rows: dict[str, QueueRow] = {}
        skipped = {}
        for row in listed:
            holder = self._jobs.get(row.id) or rows.get(row.id)
            if holder and holder.cluster not in ("", row.cluster):
                skipped[f"{row.id} on {row.cluster}"] = f"a job on {holder.cluster} has the same id"
            else:
                rows.setdefault(row.id, row)
        return rows, skipped

    def _states(
        self, job: TrackedJob, was: JobState, row: QueueRow | None, attempts: list[Attempt]
    ) -> Iterator[JobState]:
        if job.ended and (row is None or row.state in FINAL_STATES):
            if was.successor != job.state.successor:
                yield was
        elif row is None:
            yield from self._vanished(was, attempts[-1] if attempts else None)
        elif row.state in FINAL_STATES:
            was = replace(was, attempt=was.attempt + _has_started_again(job, row))
            yield _with_accounting(_as_listed(was, row), attempts[-1] if attempts else None)
        elif job.ended or _attempt_ended(job, row):  # requeued
            if row.state in WAITING_STATES and not job.ended:
                attempt = next((attempt for attempt in attempts if attempt.started == job.started), None)
                yield _with_accounting(replace(was, state="REQUEUED", successor=was.id), attempt)
            yield replace(_as_listed(was, row), attempt=was.attempt + 1, exit_code=None, signal=None)
        else:
            yield _as_listed(was, row)

    def _vanished(self, was: JobState, attempt: Attempt | None) -> Iterator[JobState]:
        self._missed[was.id] = self._missed.get(was.id, 0) + 1
        if attempt and attempt.state in FINAL_STATES:
            yield _with_accounting(was, attempt)
        elif self._missed[was.id] > _ACCOUNTING_WAIT_POLLS and not attempt:
            yield replace(was, state=UNKNOWN_END)

    def _forget(self, rows: Mapping[str, QueueRow]) -> None:
        """An ended job is kept while squeue lists it, or while its successor waits."""
        waiting = {row.id for row in rows.values() if row.state in WAITING_STATES}
        for job_id, job in list(self._jobs.items()):
            if job.ended and job_id not in rows and job.state.successor not in waiting:
                del self._jobs[job_id]
        self._missed = {job_id: n for job_id, n in self._missed.items() if job_id in self._jobs and job_id not in rows}


def _job(row: QueueRow) -> TrackedJob:
    state = JobState(id=row.id, state=row.state, name=row.name, user=row.user, attempt=row.restarts, array=row.array)
    return TrackedJob(
        state=_as_listed(state, row),
        raw_id=row.raw_id,
        cluster=row.cluster,
        account=row.account,
        submitted=row.submitted,
        started=row.started if row.nodes else None,  # for a waiting job, squeue shows a forecast
        work_dir=row.work_dir,
        logs=row.logs,
    )


def _as_running(job: TrackedJob) -> TrackedJob:
    return replace(job, state=replace(job.state, state="RUNNING"))


def _as_listed(state: JobState, row: QueueRow) -> JobState:
    return replace(
        state,
        state=row.state,
        nodes=row.nodes or state.nodes,
        gpus=row.gpus or state.gpus,
        elapsed_s=row.elapsed_s,
        limit_s=row.limit_s,
        reason=row.reason if row.state in WAITING_STATES else "",
    )


def _attempts(jobs: Iterable[TrackedJob]) -> dict[str, list[Attempt]]:
    by_cluster = defaultdict(list)
    for job in jobs:
        by_cluster[job.cluster].append(job.state.id)
    attempts: dict[str, list[Attempt]] = {}
    for cluster, job_ids in by_cluster.items():
        with suppress(SlurmError):  # many sites have no accounting, and squeue's state is enough
            attempts |= commands.sacct(job_ids, cluster)
    return attempts


def _array_sizes(rows: Mapping[str, QueueRow], jobs: Iterable[TrackedJob]) -> dict[str | None, int]:
    """An array does not shrink when the controller forgets its finished tasks."""
    sizes: Counter[str | None] = Counter()
    for row in rows.values():
        if row.array:
            sizes[row.array] += row.tasks
    for job in jobs:
        if job.state.array:
            sizes[job.state.array] = max(sizes[job.state.array], job.state.array_size or 0)
    return dict(sizes)


def _attempt_ended(job: TrackedJob, row: QueueRow | None) -> bool:
    """True if the attempt that was last seen running is over."""
    if row is None or row.state in FINAL_STATES:
        return True
    is_waiting_again = row.state in WAITING_STATES and job.state.state not in WAITING_STATES
    return is_waiting_again or _has_started_again(job, row)


def _has_started_again(job: TrackedJob, row: QueueRow) -> bool:
    """True if it was requeued between two polls. While the old attempt completes, its start is blank or a forecast."""
    has_run = row.state == "RUNNING" or (row.elapsed_s > 0 and row.restarts > job.state.attempt)
    return job.state.state not in WAITING_STATES and has_run and row.started != job.started


def _with_accounting(state: JobState, attempt: Attempt | None) -> JobState:
    if attempt is None or attempt.state not in FINAL_STATES:
        return state
    code, signal = attempt.exit_code, attempt.signal
    return replace(state, state=attempt.state, exit_code=code, signal=signal, elapsed_s=attempt.elapsed_s)
