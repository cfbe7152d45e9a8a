"""Launches repeat without progress, or a relaunch began again from nothing although the run had saved.

The only rule whose incident outlives a launch. Only deaths count: launches that end well, are cancelled or just stop,
as in a sweep or a day of experiments, are never a loop.
"""

from collections.abc import Container

from msgspec import Struct

from alerter.figures import count
from alerter.model import Cause, Event, Finding, JobState, Quote, Recovery, Sample, Severity, Traits
from alerter.rules.protocol import Rule, Verdict
from alerter.rules.view import Death, Launch, RunView, Save
from alerter.settings import Sensitivity

FUTILE_LAUNCHES = {Sensitivity.LOW: 4, Sensitivity.NORMAL: 3, Sensitivity.HIGH: 2}  # a retry or two is usual
WELL_REPORTS = 20  # beyond where the others died, after which another death is a new story
LOST_SHARE = 0.05  # beginning below this share of the last checkpoint is not a rollback to an earlier one
SAME_LOSS = 1.05  # a launch that loads a checkpoint and goes on at this loss has only reset its counter
DEATHS_KEPT = 3

_BY_SCHEDULER = (Cause.TIME_LIMIT, Cause.PREEMPTED, Cause.NODE_FAILURE)


class RestartLoop(Rule):
    name = "restart_loop"
    traits = Traits(deed="restarted without progress")

    class State(Struct):
        futile: int = 0  # earlier launches in a row that died and left nothing new to resume from
        deaths: list[Death] = []  # the latest of those
        frontier: int = 0  # the furthest progress of any of them
        told: int = 0  # how many there were at the latest finding
        should_resume: bool = False  # and the log has yet to show whether this launch did
        lost: int = 0  # launches that did not
        regain: int = 0  # the most progress that one of those threw away
        is_open: bool = False
        well: int = 0

    state: State

    def on_launch(self, run: RunView) -> None:
        state, previous = self.state, run.previous
        if previous is None:
            return
        state.well = 0
        if previous.reports or state.should_resume:  # one that died at start-up inherits the duty, but makes none
            state.should_resume = _should_be_resumed(previous, run)
        if previous.death and _is_futile(previous, previous.death, previous.save):
            state.futile += 1
            state.deaths = [*state.deaths[1 - DEATHS_KEPT :], previous.death]
            state.frontier = max(state.frontier, previous.reached if previous.reports else 0)
        else:
            state.futile, state.deaths, state.frontier, state.told = 0, [], 0, 0

    def is_idle(self, metrics: Container[str]) -> bool:
        return not (self.state.should_resume or self.state.futile or self.state.is_open)

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        state = self.state
        if state.should_resume and run.previous and _is_placed(run):
            state.should_resume = False
            if _began_again(run.previous, run):
                state.is_open, state.lost = True, state.lost + 1
                state.regain = max(state.regain, _kept(run.previous))
                return _lost_progress(run.previous, state.lost, run)
        return self._recover(run) if state.futile or state.is_open else None

    def on_event(self, event: Event, run: RunView) -> Verdict:
        return self._judge(run)

    def on_job(self, job: JobState, run: RunView) -> Verdict:
        return self._judge(run)

    def deadline(self, run: RunView) -> float | None:
        return run.now if self._fatal_turn(run) and self.state.told <= self.state.futile else None

    def on_deadline(self, run: RunView) -> Verdict:
        return self._judge(run)

    def _fatal_turn(self, run: RunView) -> Death | None:
        """This launch's death, if it makes a loop."""
        death = run.death
        is_enough = self.state.futile + 1 >= FUTILE_LAUNCHES[self.settings.sensitivity]
        is_turn = is_enough and death and death.confirmed and _is_futile(run.launch, death, run.last_save())
        return death if is_turn else None

    def _judge(self, run: RunView) -> Finding | None:
        state, death = self.state, self._fatal_turn(run)
        if death is None:
            return None
        state.told, state.is_open = state.futile + 1, True
        return _loop(state.told, [*state.deaths, death], max(state.frontier, run.progress))

    def _recover(self, run: RunView) -> Recovery | None:
        state = self.state
        is_further = run.progress > state.frontier or _has_saved(run.launch, run.last_save())
        state.well += is_further and run.progress > state.regain and run.death is None
        if state.well < WELL_REPORTS or state.should_resume:
            return None
        self.state = self.State()
        return Recovery(f"This launch is under way{run.at_step()}.") if state.is_open else None


def _has_saved(launch: Launch, save: Save | None) -> bool:
    return save is not None and save.launch == launch.number and save.place > launch.origin + 1


def _is_futile(launch: Launch, death: Death, save: Save | None) -> bool:
    return death.cause is not Cause.CANCELLED and not death.after_training and not _has_saved(launch, save)


def _should_be_resumed(previous: Launch, run: RunView) -> bool:
    """A job of a chain is meant to carry on, even if its log never mentions a checkpoint."""
    death = previous.death
    if death is None:
        return bool(run.job and run.job.successor and previous.total and previous.reached < previous.total)
    is_chained = death.cause in _BY_SCHEDULER and (run.job is not None or death.requeued)
    return death.cause is not Cause.CANCELLED and not death.after_training and (is_chained or bool(previous.save))


def _is_placed(run: RunView) -> bool:
    return run.launch.is_placed or (run.step is None and run.epoch is not None and run.launch.reports > 1)


def _began_again(previous: Launch, run: RunView) -> bool:
    loss = run.latest.get("loss")
    if run.launch.loaded and loss is not None and previous.loss is not None and loss <= SAME_LOSS * previous.loss:
        return False
    is_other_experiment = previous.total not in (None, run.total)
    if is_other_experiment or (run.launch.first_epoch or 0) > 1:
        return False
    if run.step is None:
        return run.epoch is not None and previous.epoch is not None and previous.epoch > 2
    return run.launch.origin < LOST_SHARE * _kept(previous) and run.step < _kept(previous)


def _kept(previous: Launch) -> int:
    return previous.save.place if previous.save else previous.reached


def _lost_progress(previous: Launch, times: int, run: RunView) -> Finding:
    kept, save = _kept(previous), previous.save
    if run.step is None:
        what = f"Began again from the first epoch, although it had saved and reached epoch {previous.epoch or 0:.0f}"
    else:
        what = f"Began again from step 0, although it had {'saved' if save else 'reached'} step {kept:,}"
    return Finding(
        severity=Severity.WARNING,
        summary=what + (f", which makes {times} times" if times > 1 else ""),
        evidence={"problem": "lost_progress", "lost_steps": kept},
        cost=f"It is repeating {run.work(kept)}, and new checkpoints may overwrite the old",
        advice=f"If that is not intended, stop it now and resume from {(save and save.path) or 'its last checkpoint'}",
        magnitude=times,
    )


def _loop(launches: int, deaths: list[Death], furthest: int) -> Finding:
    causes = list(dict.fromkeys(death.cause.value for death in deaths))
    how_far = f"none got past step {furthest:,} or saved" if furthest else "none reached a first step"
    quotes: list[Quote] = [quote for death in deaths if (quote := death.reason or death.first)]
    return Finding(
        severity=Severity.CRITICAL,
        summary=f"{count(launches, 'launch')} in a row have died ({', '.join(causes)}), and {how_far}",
        evidence={"problem": "loop", "launches": launches, "causes": list(causes), "furthest_step": furthest},
        cost="Each launch holds the GPUs and gains nothing",
        advice="Stop the retries and fix the error: another launch will likely end the same way",
        magnitude=launches,
        quotes=quotes,
        line=deaths[-1].line,
    )
