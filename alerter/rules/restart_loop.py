"""Launches repeat without progress, or a relaunch began again from nothing although the run had saved.

The only rule whose incident outlives a launch. Only deaths count: launches that end well, are cancelled or just stop,
as in a sweep or a day of experiments, are never a loop.
"""

from msgspec import Struct

from alerter.plugin import (
    Cause,
    Death,
    Event,
    EventKind,
    Finding,
    Launch,
    Quote,
    Recovery,
    Relations,
    Rule,
    RunView,
    Sample,
    Save,
    Sensitivity,
    Severity,
    Topic,
    Traits,
    Verdict,
    count,
)

FUTILE_LAUNCHES = {Sensitivity.LOW: 4, Sensitivity.NORMAL: 3, Sensitivity.HIGH: 2}  # a retry or two is usual
WELL_REPORTS = 20  # beyond where the others died, after which another death is a new story
LOST_SHARE = 0.05  # beginning below this share of the last checkpoint is not a rollback to an earlier one
DEATHS_KEPT = 3

_BY_SCHEDULER = (Cause.TIME_LIMIT, Cause.PREEMPTED, Cause.NODE_FAILURE)


class RestartLoop(Rule):
    name = "restart_loop"
    traits = Traits(deed="restarted without progress")
    relations = Relations(finality=3, looks_back=False, outlives_launch=True)

    class State(Struct):
        futile: int = 0  # earlier launches in a row that died and left nothing new to resume from
        deaths: list[Death] = []  # the latest of those
        frontier: int = 0  # the furthest progress of any of them
        told: int = 0  # how many made the latest loop
        should_resume: bool = False  # and the log has yet to show whether this launch did
        lost: int = 0  # launches that did not
        regain: int = 0  # the most progress that one of those threw away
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
            state.futile, state.deaths, state.frontier = 0, [], 0

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        state = self.state
        if state.should_resume and run.previous and _is_placed(run):
            state.should_resume = False
            if _began_again(run.previous, run):
                state.lost += 1
                state.regain = max(state.regain, _kept(run.previous))
                return _lost_progress(run.previous, state.lost, run)
        return self._recover(run) if state.futile or state.lost or state.told else None

    def on_event(self, event: Event, run: RunView) -> Verdict:
        return self.on_change(run) if event.kind is EventKind.ERROR else None

    def on_change(self, run: RunView) -> Verdict:
        state, death = self.state, self._fatal_turn(run)
        if death is None:
            return None
        state.told = state.futile + 1
        return _loop(state.told, [*state.deaths, death], max(state.frontier, run.progress), run)

    def outlook(self, run: RunView) -> str | None:
        futile = count(self.state.futile, "earlier launch")
        return f"{futile} in a row died with nothing saved; it takes {FUTILE_LAUNCHES[self.settings.sensitivity]}"

    def _fatal_turn(self, run: RunView) -> Death | None:
        """This launch's death, if it makes a loop."""
        death = run.death
        is_enough = self.state.futile + 1 >= FUTILE_LAUNCHES[self.settings.sensitivity]
        is_turn = is_enough and death and death.confirmed and _is_futile(run.launch, death, run.last_save())
        return death if is_turn else None

    def _recover(self, run: RunView) -> Recovery | None:
        state = self.state
        is_further = run.progress > state.frontier or _has_saved(run.launch, run.last_save())
        state.well += is_further and run.progress > state.regain and run.death is None
        if state.well < WELL_REPORTS or state.should_resume:
            return None
        self.state = self.State()
        return Recovery(f"This launch is under way{run.at_step()}.", is_certain=True)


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
    launch, had_loss = run.launch, run.previous is not None and run.previous.loss is not None
    if had_loss and launch.first_loss is None:
        return False
    return launch.is_placed or (run.step is None and run.epoch is not None and launch.reports > 1)


def _began_again(previous: Launch, run: RunView) -> bool:
    loss, first, last = run.launch.first_loss, previous.first_loss, previous.loss
    if loss is not None and first is not None and last is not None:
        # With a loss nearer to where the last launch ended than to where it began, only the counter has been reset.
        has_learned = last < 0.8 * first
        if loss <= (first + last) / 2 if has_learned else run.launch.loaded and loss <= 1.05 * last:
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
        problem="lost_progress",
        evidence={"lost_steps": kept},
        cost=f"It is repeating {run.work(kept)}, and new checkpoints may overwrite the old",
        advice=f"If that is not intended, stop it now and resume from {(save and save.path) or 'its last checkpoint'}",
        magnitude=times,
    )


def _loop(launches: int, deaths: list[Death], furthest: int, run: RunView) -> Finding:
    causes = list(dict.fromkeys(death.cause.value for death in deaths))
    limit = (
        f"past step {furthest:,}" if run.step is not None or not run.reports else f"further than {run.span(furthest)}"
    )
    how_far = f"none got {limit} or saved" if furthest else "none reached a first step"
    quotes: list[Quote] = [quote for death in deaths if (quote := death.reason or death.first)]
    return Finding(
        severity=Severity.CRITICAL,
        summary=f"{count(launches, 'launch')} in a row have died ({', '.join(causes)}), and {how_far}",
        problem="loop",
        explains=(Topic.DEATH,),
        file=deaths[-1].file,
        evidence={"launches": launches, "causes": list(causes), "furthest_step": furthest},
        cost="Each launch holds the GPUs and gains nothing",
        advice="Stop the retries and fix the error: another launch will likely end the same way",
        magnitude=launches,
        quotes=quotes,
        line=deaths[-1].line,
    )
