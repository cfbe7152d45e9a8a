"""At this pace the job will hit its time limit before it finishes, and lose the work since its last save.

Said once, early enough to act, and only when the loss is worth it.
"""

from itertools import pairwise

from msgspec import Struct

from alerter.plugin import (
    Finding,
    JobState,
    Recovery,
    Relations,
    Rule,
    RunView,
    Severity,
    Traits,
    Verdict,
    count,
    duration,
    median,
)

WORTH_S = 1800.0  # less lost work than this is not worth an interruption
WORTH_SHARE = 0.05  # nor less than this share of the limit
NOTICE_SHARE = 0.25  # of the limit: late enough to know the run's habits, early enough to ask for more time
LEAST_NOTICE_S = 3600.0
OVERRUN = 1.02  # the pace is not known better than this
LATE_INTERVALS = 1.5  # with no save for so long, the next is not counted on
LEAST_REPORTS = 5  # before the pace is trusted


class TimeLimit(Rule):
    name = "time_limit"
    traits = Traits(deed="will hit the time limit")
    relations = Relations(looks_back=False)

    class State(Struct):
        told: bool = False

    state: State

    def on_job(self, job: JobState, run: RunView) -> Verdict:
        step_time = run.step_time
        is_live = job.state == "RUNNING" and not (run.ended or run.finishing)
        if not (is_live and job.limit_s and step_time and run.launch.reports >= LEAST_REPORTS):
            return None
        left_s = job.limit_s - job.elapsed_s
        reach = run.progress + int(left_s / step_time)
        lost_steps = _lost_steps(run, reach)
        worth_s = max(WORTH_S, WORTH_SHARE * job.limit_s) * self.strictness
        if lost_steps * step_time < worth_s / 2:
            return Recovery("It will now finish, or save, in time.", is_certain=True)
        notice_s = _notice_s(job.limit_s, run, saves_again=lost_steps < reach - run.progress)
        if self.state.told or lost_steps * step_time < worth_s or not 0 < left_s <= notice_s:
            return None
        self.state.told = True
        return _finding(job, run, left_s, reach, lost_steps)

    def on_accept(self, run: RunView) -> None:
        """It is said once."""

    def blind(self, run: RunView) -> str | None:
        return None if run.job and run.job.limit_s else "no Slurm job with a time limit is known for this log"


def _notice_s(limit_s: float, run: RunView, *, saves_again: bool) -> float:
    """Further ahead than its next save, the pace is not known well enough to say where the limit will fall."""
    if run.total is None and not run.saves:
        return limit_s * NOTICE_SHARE / 2  # it may yet finish
    return max(LEAST_NOTICE_S, limit_s * NOTICE_SHARE * (1 if saves_again else 2))


def _lost_steps(run: RunView, reach: int) -> int:
    """What will be unsaved when the run has come as far as it can. None of it, if that is far enough."""
    saves_unseen = not run.saves and run.launch.resumed
    will_finish = run.total is not None and run.total - run.progress <= (reach - run.progress) * OVERRUN
    if saves_unseen or will_finish:
        return 0
    places = [save.place for save in run.saves if not save.failed]
    intervals = [later - earlier for earlier, later in pairwise([0, *places])]
    interval = int(median(intervals[1:] or intervals or [0]))
    last = max([run.launch.origin, *places])
    keeps_cadence = interval > 0 and run.progress - last <= LATE_INTERVALS * interval
    return (reach - last) % interval if keeps_cadence else reach - last


def _finding(job: JobState, run: RunView, left_s: float, reach: int, lost_steps: int) -> Finding:
    lost_s = lost_steps * (run.step_time or 0.0)
    short = f" of {run.total:,}" if run.total else ""
    loss = (
        f"{duration(lost_s)} since its last save will be lost"
        if run.saves
        else f"the log shows no save, so {duration(lost_s)} may be lost"
    )
    return Finding(
        severity=Severity.WARNING,
        summary=f"Will hit its time limit in {duration(left_s)}, near step {reach:,}{short}, and {loss}",
        evidence={"left_s": round(left_s), "final_step": reach, "lost_steps": lost_steps},
        time_lost_s=round(lost_s),
        cost=f"{count(lost_steps, 'step')} would have to be done again",
        advice=f"Have it save before then, or ask an administrator to raise the limit of job {job.id}",
        quotes=[run.last_work] if run.last_work else [],
    )
