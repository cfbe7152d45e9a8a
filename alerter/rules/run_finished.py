"""The run ended well. A job of a chain that hands over to the next has not ended the run."""

import math
from collections.abc import Container

from msgspec import Struct

from alerter.figures import duration, number
from alerter.model import Event, Figure, Finding, JobState, Recovery, Sample, Severity, Traits
from alerter.rules.protocol import Rule, Verdict
from alerter.rules.view import Phase, RunView


class RunFinished(Rule):
    name = "run_finished"
    traits = Traits(deed="finished", is_good_news=True)

    class State(Struct):
        told: bool = False
        awaits_successor: bool = False

    state: State

    def is_idle(self, metrics: Container[str]) -> bool:
        return not self.state.told

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        return self._judge(run) if self.state.told else None

    def on_event(self, event: Event, run: RunView) -> Verdict:
        return self._judge(run)

    def on_job(self, job: JobState, run: RunView) -> Verdict:
        if self.state.awaits_successor and job.successor is None:
            self.state.awaits_successor = False
            return _cut_short("the job that was queued to carry on is gone", run)
        return self._judge(run)

    def deadline(self, run: RunView) -> float | None:
        return run.now if run.phase is Phase.FINISHED and not self.state.told else None

    def on_deadline(self, run: RunView) -> Verdict:
        return self._judge(run)

    def on_accept(self, run: RunView) -> None:
        """An end stays told."""

    def _judge(self, run: RunView) -> Verdict:
        was_told, self.state.told = self.state.told, run.phase is Phase.FINISHED
        if was_told and not self.state.told:
            return Recovery("It was not over after all.")
        if was_told or not self.state.told or not run.is_training:
            return None
        job, has_more_to_do = run.job, run.progress < run.total if run.total else not run.finishing
        if job and job.successor and has_more_to_do:
            self.state.awaits_successor = True
            return None
        if job and job.state == "UNKNOWN" and not run.finishing:
            return _cut_short("neither the log nor the scheduler says whether it ended well", run)
        return _finished(run)


def _finished(run: RunView) -> Finding:
    evidence: dict[str, Figure] = {name: run.latest[name] for name in ("loss", "eval_loss") if name in run.latest}
    took = f" after {duration(run.job.elapsed_s)}" if run.job and run.job.elapsed_s else ""
    results = " and ".join(f"{name.replace('_', ' ')} {number(run.latest[name])}" for name in evidence)
    save = run.last_save() if math.isfinite(run.latest.get("loss", 0.0)) else None
    return Finding(
        severity=Severity.INFO,
        summary=f"Finished{run.at_step()}{took}" + (f", with {results}" if results else ""),
        evidence=evidence,
        advice=f"Its last checkpoint is {save.path}" if save and save.path else "",
        quotes=[run.last_work] if run.last_work else [],
        onset_step=run.launch.origin,
        metric="loss",
    )


def _cut_short(doubt: str, run: RunView) -> Finding:
    return Finding(
        severity=Severity.WARNING if run.total and run.progress < run.total else Severity.INFO,
        summary=f"Stopped{run.at_step()}, and {doubt}",
        advice="Resubmit it if it has more to do",
        rollback=run.last_save() is not None,
        quotes=[run.last_work] if run.last_work else [],
    )
