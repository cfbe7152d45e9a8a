"""Saving is so frequent that it eats the run: it takes a large share of wall time, or comes at every step.

A save is judged when the next begins. Where nothing shows the cost, a save at every step is taken to be a mistake.
"""

import math
from collections.abc import Container
from typing import Annotated

from msgspec import Meta, Struct

from alerter.figures import count, duration
from alerter.model import Event, EventKind, Finding, Recovery, Sample, Severity, Traits
from alerter.rules.checkpoint_costs import CHEAP, Cycle, Weighing
from alerter.rules.latch import STRICTNESS
from alerter.rules.protocol import Rule, RuleSettings, Verdict
from alerter.rules.view import RunView

CYCLES = 3  # in a row, from one save to the next, that make a storm or end one
COSTLY = 0.25  # of wall time: people do choose to pay 15%
LEAST_LOST_S = 60.0  # before a costly cadence is worth a message
LONG_STEP_S = 300.0  # a step that takes so long deserves a save of its own
SPREADING = 1.5  # intervals that grow so much are a schedule that starts dense on purpose: 1, 2, 4, 8


class CheckpointStorm(Rule):
    name = "checkpoint_storm"
    traits = Traits(deed="saved too often", is_acceptable=True)

    class Settings(RuleSettings, frozen=True, kw_only=True):
        time_lost: Annotated[float, Meta(gt=0, lt=1)] | None = None  # the share of wall time that saves may take

    class State(Struct):
        weighing: Weighing | None = None
        cycles: list[Cycle] = []
        lost_s: float = 0.0  # in the present stretch of wasteful cycles
        open: bool = False

    settings: Settings
    state: State

    def is_idle(self, metrics: Container[str]) -> bool:
        return self.state.weighing is None

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        if self.state.weighing is not None:
            self.state.weighing.compare(run)
        return None

    def on_event(self, event: Event, run: RunView) -> Verdict:
        if event.kind in (EventKind.SAVE_BEGUN, EventKind.SAVE_DONE):
            return self._take_save(event, run)
        if event.kind in (EventKind.EVAL, EventKind.EPOCH) and self.state.weighing is not None:
            self.state.weighing.slowness = None  # the next report is slow for that too
        return None

    def blind(self, run: RunView) -> str | None:
        return None if run.saves else "the log shows no saves"

    def _take_save(self, event: Event, run: RunView) -> Verdict:
        state, weighing, save = self.state, self.state.weighing, run.saves[-1]
        if save.line != event.line:  # more of a save that is known
            if weighing is not None:
                weighing.in_background = run.progress > save.progress
            return None
        state.weighing = Weighing.begin(event, run)
        cycle = weighing.close(run.saves[-2], save, run) if weighing and len(run.saves) > 1 else None
        if cycle is None:
            return None
        state.cycles = [*state.cycles[1 - CYCLES :], cycle]
        return self._judge(cycle, run)

    def _judge(self, latest: Cycle, run: RunView) -> Verdict:
        state, cycles = self.state, self.state.cycles
        limit = self.settings.time_lost or COSTLY * STRICTNESS[self.settings.sensitivity]
        wasteful = [cycle.share >= limit or _is_every_step(cycle, run) for cycle in cycles]
        if state.open and not any(wasteful) and all(cycle.share < limit / 2 for cycle in cycles):
            state.open, state.lost_s = False, 0.0
            return Recovery(f"It now saves every {count(latest.steps, 'step')}.")
        state.lost_s = state.lost_s + latest.share * (latest.seconds or 0.0) if wasteful[-1] or state.open else 0.0
        if sum(wasteful) < CYCLES or latest.steps > SPREADING * cycles[0].steps or run.finishing:
            return None
        if latest.seconds and state.lost_s < LEAST_LOST_S and not _is_every_step(latest, run):
            return None
        state.open = True
        share = sorted(cycle.share for cycle in cycles)[CYCLES // 2]
        return _costly(cycles, share, state.lost_s) if share >= limit else _needless(cycles)


def _is_every_step(cycle: Cycle, run: RunView) -> bool:
    """Without a printed step, one unit of progress may be a whole epoch."""
    return cycle.steps == 1 and run.step is not None and not cycle.excused and (cycle.seconds or 0.0) < LONG_STEP_S


def _costly(cycles: list[Cycle], share: float, lost_s: float) -> Finding:
    finding, slowdown = _storm(cycles), 1 / (1 - share)
    finding.summary += f", which takes {share:.0%} of wall time"
    finding.evidence["time_lost_fraction"] = round(share, 2)
    finding.cost = f"The run takes {slowdown:.1f} times as long"
    if lost_s:
        finding.evidence["time_lost_s"] = round(lost_s)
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
        quotes=[cycle.quote for cycle in cycles],
    )


def _round_up(steps: float) -> int:
    """To one significant digit."""
    unit = 10 ** math.floor(math.log10(max(1.0, steps)))
    return int(math.ceil(round(steps / unit, 1)) * unit)
