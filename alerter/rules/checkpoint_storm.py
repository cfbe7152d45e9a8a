"""Saving is so frequent that it eats the run: it takes a large share of wall time, or comes at every step.

A save is judged when the next begins, by how long the log says that it took or by how much slower the report after it
was, whichever is more. Where nothing shows the cost, a save at every step is taken to be a mistake. The disk shows
no cost, since what it shows may have been written in the background.
"""

import math
from itertools import pairwise
from typing import Annotated, Self

from msgspec import Meta, Struct

from alerter.plugin import (
    Activity,
    Event,
    EventKind,
    Finding,
    Quote,
    Recovery,
    Relations,
    Rule,
    RuleSettings,
    RunView,
    Sample,
    Save,
    Severity,
    Topic,
    Traits,
    Verdict,
    count,
    duration,
)

CYCLES = 3  # in a row, from one save to the next, that make a storm or end one
COSTLY = 0.25  # of wall time: people do choose to pay 15%
LEAST_LOST_S = 60.0  # before a costly cadence is worth a message
LONG_STEP_S = 300.0  # a step that takes so long deserves a save of its own
CHEAP = 0.05  # of wall time: what to aim for, and what excuses a save at every step


class Cycle(Struct, array_like=True):
    """From one save to the next."""

    steps: int
    seconds: float | None
    share: float  # of that time spent saving, as far as the log shows
    excused: bool  # it was cheap from beginning to end, or came of an evaluation
    quote: Quote | None = None


class SaveCost(Struct, array_like=True):
    """The latest save, until the next begins."""

    quote: Quote  # its first line
    announced: bool  # that line told of its beginning
    evaluated: bool  # an evaluation came just before
    slowness: float | None  # of the report before it, until the report after it has been compared
    read_at: int | None  # the progress of that report
    steps_lost: float = 0.0
    in_background: bool = False  # it ended after later steps, so its length is not its cost

    @classmethod
    def begin(cls, event: Event, run: RunView) -> Self:
        evaluated = run.rhythm.pauses(Activity.EVALUATION).progress >= run.progress > 0
        slowness = None if evaluated else _slowness(run)
        announced = event.kind is EventKind.SAVE_BEGUN
        return cls(Quote(event.line, event.text, run.file), announced, evaluated, slowness, run.pace.progress)

    def compare(self, run: RunView) -> None:
        """Take in a report."""
        if self.slowness is not None and run.pace.progress != self.read_at:
            self.steps_lost = max(0.0, (_slowness(run) or 0.0) / self.slowness - 1) * run.pace.steps
            self.slowness = None

    def close(self, save: Save, following: Save, run: RunView) -> Cycle | None:
        steps, step_s = _steps_between(save, following, run), run.pace.seconds_per_step
        if steps <= 0:
            return None
        blocked_s = 0.0 if self.in_background else save.seconds or 0.0
        seconds = steps * step_s + max(blocked_s, self.steps_lost * step_s) if step_s else None
        if save.time is not None and following.time is not None and following.time > save.time:
            seconds = following.time - save.time
        timed = blocked_s / seconds if seconds and blocked_s < seconds else 0.0
        felt = self.steps_lost / (self.steps_lost + steps)
        excused = save.best or self.evaluated or (self.announced and 0 < timed < CHEAP)
        return Cycle(steps, seconds, 0.0 if save.best else max(timed, felt), excused, self.quote)


class CheckpointStorm(Rule):
    name = "checkpoint_storm"
    traits = Traits(deed="saved too often", is_acceptable=True)
    relations = Relations(explains=(Topic.SLOWDOWN,), subject=EventKind.SAVE_DONE)

    class Settings(RuleSettings, frozen=True, kw_only=True):
        time_lost: Annotated[float, Meta(gt=0, lt=1)] | None = None  # the share of wall time that saves may take

    class State(Struct):
        latest_save: SaveCost | None = None
        cycles: list[Cycle] = []
        lost_s: float = 0.0  # since the latest cheap cycles
        judged_step: int = -1  # of the latest save that only the disk shows

    settings: Settings
    state: State

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        if self.state.latest_save is not None and self.state.latest_save.slowness is not None:
            self.state.latest_save.compare(run)
        return None

    def on_event(self, event: Event, run: RunView) -> Verdict:
        if event.kind in (EventKind.SAVE_BEGUN, EventKind.SAVE_DONE):
            return self._take_save(event, run)
        if event.kind in (EventKind.EVAL, EventKind.EPOCH) and self.state.latest_save is not None:
            self.state.latest_save.slowness = None  # the next report is slow for that too
        return None

    def on_change(self, run: RunView) -> Verdict:
        state, saves, verdict = self.state, run.cadence.saves, None
        if state.latest_save is not None:
            return None
        evaluated = run.rhythm.pauses(Activity.EVALUATION).interval == 1
        for save, following in pairwise(saves):
            if following.is_placed and following.place > max(state.judged_step, save.place):
                cycle = Cycle(following.place - save.place, following.began_at - save.began_at, 0.0, evaluated)
                state.judged_step, verdict = following.place, self._judge(cycle, run)
        return verdict

    def outlook(self, run: RunView) -> str | None:
        if not self.state.cycles:
            return None
        limit = self.settings.time_lost or COSTLY * self.strictness
        return f"saves take {self.state.cycles[-1].share:.0%} of wall time; it takes {limit:.0%}, or one at every step"

    def blind(self, run: RunView) -> str | None:
        return None if run.saves else "no save has been seen in the log or on disk"

    def _take_save(self, event: Event, run: RunView) -> Verdict:
        saves = [save for save in run.saves if save.line]
        state, latest_save, save = self.state, self.state.latest_save, saves[-1]
        if save.line != event.line:  # more of a save that is known
            if latest_save is not None:
                latest_save.in_background = run.progress > save.progress
            return None
        state.latest_save = SaveCost.begin(event, run)
        cycle = latest_save.close(saves[-2], save, run) if latest_save and len(saves) > 1 else None
        return self._judge(cycle, run) if cycle else None

    def _judge(self, latest: Cycle, run: RunView) -> Verdict:
        state = self.state
        cycles = state.cycles = [*state.cycles[1 - CYCLES :], latest]
        limit = self.settings.time_lost or COSTLY * self.strictness
        wasteful = [cycle.share >= limit or _is_every_step(cycle, run) for cycle in cycles]
        if not any(wasteful) and all(cycle.share < limit / 2 for cycle in cycles):
            state.lost_s = 0.0
            return Recovery(f"It now saves every {count(latest.steps, 'step')}.")
        state.lost_s += latest.share * (latest.seconds or 0.0) * any(wasteful)
        is_spreading = latest.steps >= 2 * cycles[0].steps  # a schedule may start dense on purpose: 1, 2, 4, 8
        if sum(wasteful) < CYCLES or is_spreading or run.finishing:
            return None
        if latest.seconds and state.lost_s < LEAST_LOST_S and not _is_every_step(latest, run):
            return None
        share = sorted(cycle.share for cycle in cycles)[CYCLES // 2]
        return _costly(cycles, share, state.lost_s) if share >= limit else _needless(cycles)


def _is_every_step(cycle: Cycle, run: RunView) -> bool:
    """Without a printed step, one unit of progress may be a whole epoch."""
    return cycle.steps == 1 and run.step is not None and not cycle.excused and (cycle.seconds or 0.0) < LONG_STEP_S


def _costly(cycles: list[Cycle], share: float, lost_s: float) -> Finding:
    finding, slowdown = _storm(cycles), 1 / (1 - share)
    finding.summary += f", which takes {share:.0%} of wall time"
    finding.time_lost_fraction = round(share, 2)
    finding.cost = f"The run takes {slowdown:.1f} times as long"
    if lost_s:
        finding.time_lost_s = round(lost_s)
        finding.cost += f", and has lost {duration(lost_s)} so far"
    better = _round_up(cycles[-1].steps * (slowdown - 1) / CHEAP)
    finding.advice = f"Save every {count(better, 'step')}, which would cost under {CHEAP:.0%}, or save asynchronously"
    return finding


def _needless(cycles: list[Cycle]) -> Finding:
    finding, seconds = _storm(cycles), cycles[-1].seconds
    subject = f"About {3600 / seconds:,.0f} checkpoints an hour" if seconds else "So many checkpoints"
    finding.cost = f"{subject} hold training up, and fill the disk unless old ones are deleted"
    finding.advice = "The save interval is likely 1 by mistake, or meant as epochs. Raise it and resume"
    return finding


def _storm(cycles: list[Cycle]) -> Finding:
    steps, seconds = cycles[-1].steps, cycles[-1].seconds
    apart = f", {duration(seconds)} apart" if seconds else ""
    return Finding(
        severity=Severity.WARNING,
        summary=f"A checkpoint is saved every {'step' if steps == 1 else count(steps, 'step')}{apart}",
        evidence={"interval_steps": steps, "interval_s": seconds and round(seconds, 1)},
        quotes=[cycle.quote for cycle in cycles if cycle.quote],
    )


def _round_up(steps: float) -> int:
    """To one significant digit."""
    unit = 10 ** math.floor(math.log10(max(1.0, steps)))
    return int(math.ceil(round(steps / unit, 1)) * unit)


def _slowness(run: RunView) -> float | None:
    """The latest report's, though the pace may have excused it."""
    value = run.pace.value
    if not value:
        return None
    return run.pace.speed(value)  # which is its own inverse


def _steps_between(save: Save, following: Save, run: RunView) -> int:
    """Saves' own steps are finer than the reports', but one that is far from theirs counts something else."""
    if all(each.step is not None and abs(each.step - each.progress) <= run.launch.stride for each in (save, following)):
        return following.place - save.place
    return following.progress - save.progress
