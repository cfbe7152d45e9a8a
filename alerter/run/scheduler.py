"""The scheduler's reports in a run's life cycle.

One comes about once a minute, so the log has often shown the same end or the same start already. Each counts once.
"""

from msgspec.structs import replace

from alerter.model import Cause, JobState
from alerter.run.boundaries import NEW_JOB
from alerter.run.lifecycle import LifeCycle
from alerter.run.state import Phase, Signal

START_SLACK_S = 5.0  # between the scheduler's clock and ours
REPORT_LAG_S = 70.0  # from a job's end until the next poll hears of it, at most
_WAITING = frozenset(
    {"PENDING", "CONFIGURING", "EXPEDITING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
)
_PAUSED = frozenset({"SUSPENDED", "STOPPED", "RESIZING"})
_ENDED_BADLY = {
    "FAILED": Cause.EXCEPTION,
    "CANCELLED": Cause.CANCELLED,
    "TIMEOUT": Cause.TIME_LIMIT,
    "DEADLINE": Cause.TIME_LIMIT,
    "OUT_OF_MEMORY": Cause.HOST_OOM,
    "NODE_FAIL": Cause.NODE_FAILURE,
    "BOOT_FAIL": Cause.NODE_FAILURE,
    "PREEMPTED": Cause.PREEMPTED,
}
_ENDED = frozenset({*_ENDED_BADLY, "COMPLETED", "UNKNOWN"})
_SHELL_SIGNALS = range(129, 160)  # a shell exits with 128 + the signal that killed its command


def hear(job: JobState, life: LifeCycle) -> None:
    run, known = life.run, life.run.job
    if known is not None and _is_over(known, job):
        _end_attempt(known, job, life)
    if _has_started(job) and _is_later_than_launch(job, known, life):
        life.relaunch(NEW_JOB)
    run.job = job
    if job.state in _WAITING:
        run.signal(Signal.REQUEUE)
    elif job.state in _PAUSED:
        run.signal(Signal.SUSPEND)
    elif job.state in _ENDED:
        life.launch.ending.take_job_end(_cause_of(job), run)
    else:
        _keep_running(job, life)


def _is_over(known: JobState, job: JobState) -> bool:
    """The attempt that was last heard of has given way to another."""
    was_waiting = known.state in _WAITING
    return not was_waiting and (job.state in _WAITING or (job.id, job.attempt) != (known.id, known.attempt))


def _end_attempt(known: JobState, job: JobState, life: LifeCycle) -> None:
    run = life.run
    run.job = replace(known, successor=job.id)
    has_begun_again = _has_started(job) and _launched_within(job, life)
    if job.id == known.id and not has_begun_again and run.phase is not Phase.FINISHED:
        life.launch.ending.take_job_end(Cause.PREEMPTED, run)
        if run.death:
            run.death.requeued = True


def _has_started(job: JobState) -> bool:
    return job.state not in _WAITING and (job.state not in _ENDED or job.elapsed_s > 0)


def _is_later_than_launch(job: JobState, known: JobState | None, life: LifeCycle) -> bool:
    """What the log has shown so far is an earlier job's."""
    if known is None:
        return life.run.death is not None and life.launch.ending.at < _started_at(job, life)
    is_same = (job.id, job.attempt) == (known.id, known.attempt)
    if is_same and (known.state not in _WAITING or life.launch.ending.ended_at is None):
        return False
    return not _launched_within(job, life)


def _launched_within(job: JobState, life: LifeCycle) -> bool:
    lag_s = REPORT_LAG_S if job.state in _ENDED else 0.0
    return life.run.previous is not None and life.launch.began_at >= _started_at(job, life) - lag_s


def _started_at(job: JobState, life: LifeCycle) -> float:
    return life.run.now - job.elapsed_s - START_SLACK_S


def _keep_running(job: JobState, life: LifeCycle) -> None:
    run = life.run
    if run.phase is Phase.QUEUED:
        run.signal(Signal.DEQUEUE)
        if run.launch.reports:
            run.signal(Signal.TASK_END)
        run.rhythm.restart(run.now)
    elif not run.rhythm.grew:
        started_at = run.now - job.elapsed_s
        run.rhythm.restart(started_at if run.rhythm.heard_at is None else max(started_at, run.rhythm.worked_at))
    run.rhythm.grew = True


def _cause_of(job: JobState) -> Cause | None:
    cause = _ENDED_BADLY.get(job.state)
    if cause is Cause.EXCEPTION and (job.signal or job.exit_code in _SHELL_SIGNALS):
        return Cause.SIGNAL
    return cause
