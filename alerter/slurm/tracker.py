"""One round of questions to Slurm -> what is new about each job.

A round costs one squeue, at most one sacct, and one scontrol for each job that has newly started. A job ends only on
the word of squeue or sacct: never because a command failed.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from alerter.model import JobState
from alerter.slurm import commands
from alerter.slurm.chains import successor_of
from alerter.slurm.commands import SlurmError
from alerter.slurm.output import Attempt, JobDetails, QueueRow
from alerter.slurm.scope import Scope

FINAL_STATES = frozenset(
    ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE")
)
_WAITING_STATES = frozenset(("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "CONFIGURING"))
UNKNOWN_END = "UNKNOWN"  # the controller no longer lists it, and accounting cannot say how it ended
_ACCOUNTING_WAIT_ROUNDS = 5  # for accounting to catch up with the controller
_NEW_JOBS_PER_ROUND = 200  # the rest wait, so that a large array does not flood the controller


class TrackedJob(Struct, frozen=True):
    """A job that has started. It is stored, so that an end during our absence is still learned."""

    listed: QueueRow
    details: JobDetails
    state: JobState

    @property
    def ended(self) -> bool:
        return self.state.state in FINAL_STATES or self.state.state == UNKNOWN_END


class JobTracker:
    def __init__(self, known: Iterable[TrackedJob] = ()) -> None:
        self._jobs = {job.state.id: job for job in known}
        self._missed: dict[str, int] = {}  # job -> rounds since squeue last listed it

    def poll(self, scopes: Sequence[Scope]) -> list[TrackedJob]:
        """Each live job as it stands, after any end that is new. Raises SlurmError if squeue fails."""
        rows = {row.id: row for row in commands.squeue(scopes)}
        new = [
            row for row in rows.values() if row.id not in self._jobs and row.nodes and row.state not in _WAITING_STATES
        ]
        met = [job for row in new[:_NEW_JOBS_PER_ROUND] if (job := self._describe(row))]
        jobs = [*self._jobs.values(), *met]
        unsettled = [job.state.id for job in jobs if not job.ended and _attempt_ended(job, rows.get(job.state.id))]
        accounts: dict[str, list[Attempt]] = {}
        if unsettled:
            with suppress(SlurmError):  # many sites have no accounting
                accounts = commands.sacct(unsettled)

        queue = _Queue(rows, jobs)
        news = [
            job for job in met if job.listed.state in FINAL_STATES
        ]  # it came and went between two rounds, but it did run
        for job in jobs:
            for state in self._states(job, queue, accounts.get(job.state.id, [])):
                listed = rows.get(state.id, job.listed)
                self._jobs[state.id] = TrackedJob(listed if listed.nodes else job.listed, job.details, state)
                news.append(self._jobs[state.id])
        self._forget(rows)
        return sorted(news, key=lambda job: job.listed.started or 0)

    def _describe(self, row: QueueRow) -> TrackedJob | None:
        try:
            details = commands.scontrol(row)
        except SlurmError:
            return None  # it is still new in the next round
        state = JobState(id=row.id, state=row.state, name=row.name, user=row.user, gpus=details.gpus, array=row.array)
        return TrackedJob(row, details, replace(_as_listed(state, row), state="RUNNING", attempt=details.restarts))

    def _states(self, job: TrackedJob, queue: "_Queue", attempts: list[Attempt]) -> Iterator[JobState]:
        row = queue.rows.get(job.state.id)
        was = replace(job.state, successor=queue.successor(job), array_size=queue.array_size(job))
        if job.ended and (row is None or row.state in FINAL_STATES):
            if was.successor != job.state.successor:
                yield was
            return
        account = next((attempt for attempt in attempts if attempt.started == job.listed.started), None)
        if row is None:
            yield from self._vanished(was, attempts[-1] if attempts else None)
        elif row.state in FINAL_STATES:
            yield _with_accounting(_as_listed(was, row), attempts[-1] if attempts else None)
        elif job.ended or _attempt_ended(job, row):  # requeued
            if row.state in _WAITING_STATES and not job.ended:
                yield _with_accounting(replace(was, state="REQUEUED", successor=was.id), account)
            yield replace(_as_listed(was, row), attempt=was.attempt + 1, exit_code=None, signal=None)
        else:
            yield _as_listed(was, row)

    def _vanished(self, was: JobState, account: Attempt | None) -> Iterator[JobState]:
        self._missed[was.id] = self._missed.get(was.id, 0) + 1
        if account and account.state in FINAL_STATES:
            yield _with_accounting(was, account)
        elif self._missed[was.id] > _ACCOUNTING_WAIT_ROUNDS and not account:
            yield replace(was, state=UNKNOWN_END)

    def _forget(self, rows: dict[str, QueueRow]) -> None:
        """An ended job is kept while squeue lists it, or while the job that should carry it on waits."""
        waiting = {row.id for row in rows.values() if row.state in _WAITING_STATES}
        for job_id, job in list(self._jobs.items()):
            if job.ended and job_id not in rows and job.state.successor not in waiting:
                del self._jobs[job_id]
        self._missed = {job_id: n for job_id, n in self._missed.items() if job_id in self._jobs and job_id not in rows}


class _Queue:
    """One answer of squeue, indexed."""

    def __init__(self, rows: dict[str, QueueRow], jobs: Sequence[TrackedJob]) -> None:
        self.rows = rows
        self._by_name: dict[tuple[str, str], list[QueueRow]] = defaultdict(list)
        self._tasks: dict[str | None, int] = defaultdict(int)
        for row in rows.values():
            self._by_name[row.user, row.name].append(row)
            self._tasks[row.array] += row.tasks
        for job in jobs:
            self._tasks[job.state.array] = max(self._tasks[job.state.array], job.state.array_size or 0)

    def array_size(self, job: TrackedJob) -> int | None:
        return self._tasks[job.state.array] if job.state.array else None

    def successor(self, job: TrackedJob) -> str | None:
        """A successor that has started stays the successor."""
        same_name = self._by_name[job.listed.user, job.listed.name]
        named = self.rows.get(job.state.successor or "")
        if named and named.nodes and named.id != job.state.id:
            return named.id
        if waiting := successor_of(job.listed, same_name):
            return waiting.id
        # A job that is submitted just before this one ends may start before it is ever seen waiting.
        end = (job.listed.started or 0) + self.rows.get(job.state.id, job.listed).elapsed_s
        is_over = job.state.id not in self.rows or self.rows[job.state.id].state in FINAL_STATES
        started = [row for row in same_name if is_over and row.nodes and _started_as_successor(row, job, end)]
        return started[0].id if len(started) == 1 else None


def _started_as_successor(row: QueueRow, job: TrackedJob, end: float) -> bool:
    throttled = row.array == job.state.array and (job.state.successor or "").endswith("%1]")
    submitted_meanwhile = not row.array and (job.listed.started or 0) <= (row.submitted or 0) <= end + 60
    return row.id != job.state.id and (row.started or 0) >= end - 1 and (throttled or submitted_meanwhile)


def _attempt_ended(job: TrackedJob, row: QueueRow | None) -> bool:
    """The attempt that we last saw running is over."""
    if row is None or row.state in FINAL_STATES:
        return True
    if job.state.state in _WAITING_STATES:
        return False
    return row.state in _WAITING_STATES or (row.state == "RUNNING" and row.started != job.listed.started)


def _as_listed(state: JobState, row: QueueRow) -> JobState:
    nodes = row.nodes or state.nodes
    return replace(state, state=row.state, nodes=nodes, elapsed_s=row.elapsed_s, limit_s=row.limit_s)


def _with_accounting(state: JobState, account: Attempt | None) -> JobState:
    if account is None or account.state not in FINAL_STATES:
        return state
    code, signal = account.exit_code, account.signal
    return replace(state, state=account.state, exit_code=code, signal=signal, elapsed_s=account.elapsed_s)
