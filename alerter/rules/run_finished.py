"""The run ended well. A job of a chain that hands over to the next has not ended the run."""

import math

from msgspec import Struct

from alerter.plugin import (
    Figure,
    Finding,
    JobState,
    Phase,
    Record,
    Recovery,
    Relations,
    Rule,
    RunView,
    Severity,
    StopReason,
    Traits,
    Verdict,
    duration,
    number,
)

_RESUBMIT = "Resubmit it if it has more to do"
_UNFINISHED = {StopReason.SIGNAL: "on a signal", StopReason.TIME_LIMIT: "at its own time limit"}


class RunFinished(Rule):
    name = "run_finished"
    traits = Traits(deed="finished", is_good_news=True)
    relations = Relations(looks_back=False)

    class State(Struct):
        awaits_successor: bool = False
        has_lost_successor: bool = False

    state: State

    def on_job(self, job: JobState, run: RunView) -> Verdict:
        if self.state.awaits_successor and job.successor is None:
            self.state = self.State(has_lost_successor=True)
        return None

    def on_change(self, run: RunView) -> Verdict:
        if run.phase is not Phase.FINISHED or not run.is_training:
            return None
        if self.state.has_lost_successor:
            return _cut_short("the job that was queued to carry on is gone", run)
        job, stop = run.job, run.launch.stop
        has_more_to_do = stop in _UNFINISHED or (run.progress < run.total if run.total else not run.finishing)
        if stop is StopReason.DIVERGENCE:
            return _stopped("because its loss diverged", Severity.WARNING, "Find where the loss began to rise", run)
        if job and job.successor and has_more_to_do:
            self.state.awaits_successor = True
            return None
        if stop in _UNFINISHED:
            is_left = job is not None and not job.is_running  # and it has queued no successor
            return _stopped(_UNFINISHED[stop], Severity.WARNING if is_left else Severity.INFO, _RESUBMIT, run)
        if job and job.state == "UNKNOWN" and not run.finishing:
            return _cut_short("neither the log nor the scheduler says whether it ended well", run)
        return _finished(run)

    def while_open(self, record: Record | None, run: RunView) -> Verdict:
        return None if run.phase is Phase.FINISHED else Recovery("It was not over after all.", is_certain=True)


def _finished(run: RunView) -> Finding:
    evidence: dict[str, Figure] = {name: run.latest[name] for name in ("loss", "eval_loss") if name in run.latest}
    took = f" after {duration(run.job.elapsed_s)}" if run.job and run.job.elapsed_s else ""
    results = " and ".join(f"{name.replace('_', ' ')} {number(run.latest[name])}" for name in evidence)
    loss = run.latest.get("loss", run.latest.get("eval_loss", 1.0))
    norm = run.latest.get("grad_norm", 0.0)
    is_broken = not math.isfinite(loss) or math.isnan(norm) or (loss == 0 and math.isinf(norm))
    save = None if is_broken else run.last_save()
    verb = "Ended on NaN" if is_broken else "Stopped early" if run.launch.stop else "Finished"
    return Finding(
        severity=Severity.INFO,
        summary=f"{verb}{run.at_step()}{took}" + (f", with {results}" if results else ""),
        evidence=evidence,
        advice=f"Its last checkpoint is {save.path}" if save and save.path else "",
        quotes=[run.last_work] if run.last_work else [],
        onset_step=run.launch.origin,
        metric="loss",
        traits=Traits(deed="ended on NaN") if is_broken else None,
    )


def _cut_short(doubt: str, run: RunView) -> Finding:
    is_short = run.progress < run.total if run.total else run.launch.stop in _UNFINISHED
    return _stopped(f"and {doubt}", Severity.WARNING if is_short else Severity.INFO, _RESUBMIT, run)


def _stopped(why: str, severity: Severity, advice: str, run: RunView) -> Finding:
    return Finding(
        severity=severity,
        summary=f"Stopped{run.at_step()}, {why}",
        traits=Traits(deed="stopped early"),
        advice=advice,
        rollback=run.last_save() is not None and run.launch.stop is not StopReason.DIVERGENCE,
        quotes=[run.last_work] if run.last_work else [],
    )
