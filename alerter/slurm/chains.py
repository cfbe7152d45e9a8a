"""Finds the job that will continue another one.

The jobs of a sweep share a name too. So of several jobs with the same owner and name, the successor must wait on this
job, or on its name (`singleton`), or be the next task of an array that runs one at a time, or have been submitted while
this job ran. Everything is indexed, since a sweep may have thousands of jobs.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice

from alerter.slurm.job import FINAL_STATES, TrackedJob
from alerter.slurm.output import QueueRow

_NEVER_STARTS = ("DependencyNeverSatisfied", "JobHeldAdmin", "JobHoldMaxRequeue")
_ONE_AT_A_TIME = "%1]"  # how the id of such an array's waiting tasks ends
_SINGLETON = "singleton"
_AWAITED = re.compile(rf"(?<=:)\d+|{_SINGLETON}")
_RESUBMIT_S = 60  # a job may submit its successor this long after Slurm has counted it as ended


class Successors:
    """The successors in one listing of squeue."""

    def __init__(self, rows: Mapping[str, QueueRow]) -> None:
        self._rows = rows
        grouped: dict[tuple[str, str, str | None], list[QueueRow]] = defaultdict(list)
        for row in rows.values():
            grouped[row.user, row.name, row.array].append(row)
        self._groups = defaultdict(_Candidates, {key: _Candidates(group) for key, group in grouped.items()})

    def of(self, job: TrackedJob) -> str | None:
        """A successor that has started stays the successor."""
        named = self._rows.get(job.state.successor or "")
        if named and named.nodes and named.id != job.state.id:
            return named.id
        candidates = self._groups[job.state.user, job.state.name, job.state.array]
        row = self._rows.get(job.state.id)
        successor = candidates.waiting_for(job)
        if successor is None and (row is None or row.state in FINAL_STATES):
            successor = candidates.started_after(job, (job.started or 0) + (row or job.state).elapsed_s)
        return successor.id if successor else None


class _Candidates:
    """The jobs of one owner and name that are in no array, or the tasks of one array."""

    def __init__(self, rows: Iterable[QueueRow] = ()) -> None:
        rows = sorted(rows, key=_submitted)
        self._waiting = [row for row in rows if row.state == "PENDING" and row.reason not in _NEVER_STARTS]
        self._running = {row.id for row in rows if row.state == "RUNNING"}
        self._started = [row for row in rows if row.nodes]
        self._next_task = next((row for row in self._waiting if row.id.endswith(_ONE_AT_A_TIME)), None)
        self._dependents: dict[str, list[QueueRow]] = defaultdict(list)
        for row in self._waiting:
            for awaited in _AWAITED.findall(row.dependency):
                self._dependents[awaited].append(row)

    def waiting_for(self, job: TrackedJob) -> QueueRow | None:
        if job.state.array:
            return self._next_task
        dependents = (*self._dependents[job.raw_id][:2], *self._dependents[_SINGLETON][:2])  # one may be itself
        if dependent := min(_others(dependents, job), key=_submitted, default=None):
            return dependent
        if len(self._running) > (job.state.id in self._running):
            return None
        first_later = bisect_right(self._waiting, job.started or 0, key=_submitted)
        later = _others(self._waiting[first_later : first_later + 2], job)
        return later[0] if later else _only(_others(self._waiting[:3], job))

    def started_after(self, job: TrackedJob, end: float) -> QueueRow | None:
        """A job that is submitted just before this one ends may start before it is ever seen waiting."""
        if job.state.array:
            candidates = self._started if (job.state.successor or "").endswith(_ONE_AT_A_TIME) else []
        else:
            first = bisect_left(self._started, job.started or 0, key=_submitted)
            candidates = self._started[first : bisect_right(self._started, end + _RESUBMIT_S, key=_submitted)]
        started_since = (row for row in candidates if (row.started or 0) >= end - 1)
        return _only(_others(islice(started_since, 3), job))


def _others(rows: Iterable[QueueRow], job: TrackedJob) -> list[QueueRow]:
    return [row for row in rows if row.id != job.state.id]


def _only(rows: list[QueueRow]) -> QueueRow | None:
    return rows[0] if len(rows) == 1 else None


def _submitted(row: QueueRow) -> float:
    return row.submitted or 0
