"""The loss climbs and stays up, runs away, or freezes.

A climb is measured from the best level that the run has held, which no slow drift can drag along with it.
"""

import math

from msgspec import Struct, field

from alerter.model import Event, EventKind, Finding, Quote, Recovery, Sample, Severity, Traits
from alerter.rules.aftermath import STRETCH, Aftermath, settled
from alerter.rules.latch import STRICTNESS, Latch
from alerter.rules.lookout import Tier
from alerter.rules.loss_curve import CurveRule, CurveSettings, least_rise, restart_noise
from alerter.rules.loss_freeze import FROZEN_REPORTS, Freeze
from alerter.rules.loss_sum import SUMMED, RunningSum
from alerter.rules.progress import point, span
from alerter.rules.protocol import Verdict
from alerter.rules.regime import Regime
from alerter.rules.view import RunView
from alerter.stats.plateau import RECENT, Plateau

# Lengths are in points, each the median of BLOCK reports. Sizes are shares of the best level.
STEEP = Tier(3, 0.5, 6)
LASTING = Tier(9, 0.2, 12)
IN_WARM_UP = Tier(3, 0.6, 6)  # speech and self-supervised losses often give back a third as the learning rate rises
UNSETTLED = (Tier(3, 1.5, 6), Tier(60, 0.3, 4))  # for a loss that has neither fallen nor held a level yet
OVERFITTING = Tier(3, 0.1, 3)  # each evaluation is a point
CRITICAL = Tier(9, 1.0, 6)
DOUBTFUL = Tier(1, 0.1, 3)
WELL = 0.03  # of the best level: a climb began where the curve was last this near it
BLOCK = 5
BLOCK_CALMING = 1.6  # times noisier that reports are than the moves between their medians
SETTLED = 10  # points near the best one, which make it a level that the run has earned
FALLEN = 0.15  # as does a fall of this share from the first point
LONGEST_STRETCH = 200  # points of an aftermath, which are all stored
CALM = 6  # points back near the best level that end a divergence


class LossDivergence(CurveRule):
    name = "loss_divergence"
    traits = Traits(deed="diverged", is_acceptable=True)
    Settings = CurveSettings

    class State(Struct):
        block: list[float] = []
        curve: Plateau = field(default_factory=Plateau)
        grows: bool = False  # it rose from the start, as a KL does by design, so only a quick multiplying is news
        sum: RunningSum | None = None
        well_at: int = 0
        onset: int | None = None
        first: Quote | None = None
        freeze: Freeze = field(default_factory=Freeze)
        regime: Regime = field(default_factory=Regime)
        latch: Latch = field(default_factory=Latch)
        aftermath: Aftermath | None = None

    state: State

    def __init__(self, settings: CurveSettings, state: Struct | None = None) -> None:
        super().__init__(settings, state)
        self.block_size = 1 if self.is_evaluation else BLOCK
        self.strictness = STRICTNESS[settings.sensitivity]

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        state, value = self.state, sample.metrics[self.metric]
        if not math.isfinite(value) or (run.reinforcement and self.is_policy_loss(run)):
            return None
        if value != state.freeze.value:
            state.freeze.move(value)
        elif self.metric == "loss" and (frozen := state.freeze.repeat(sample, run, self.strictness)):
            return state.latch.trip(frozen)
        elif sample.bar or value == 0:
            return None
        if state.sum:
            state.sum = state.sum if state.sum.goes_on(value) else None
            return None
        state.block.append(value)
        return None if len(state.block) < self.block_size else self._take_block(sample, run)

    def on_event(self, event: Event, run: RunView) -> None:
        if event.kind is EventKind.EPOCH and self.block_size > 1:
            self.state.curve.end_lap()

    def on_launch(self, run: RunView) -> None:
        self.state.curve.recent.clear()
        self.state = self.State(curve=self.state.curve, regime=self.state.regime)

    def on_accept(self, run: RunView) -> None:
        self.state.freeze.accept()
        self.state = self.State(freeze=self.state.freeze)

    def blind(self, run: RunView) -> str | None:
        return SUMMED if self.state.sum else super().blind(run)

    def _take_block(self, sample: Sample, run: RunView) -> Verdict:
        state, block = self.state, self.state.block
        if not state.curve.recent and self.metric == "loss":
            state.sum = RunningSum.shown_by(block)
        block.sort()
        level = self.sign * block[self.block_size // 2]
        block.clear()
        if state.sum:
            return None
        if state.regime.shifted(sample, run) and not state.latch.loud:
            state.curve, state.onset = Plateau(), None
        return (self._move_on(level) if state.latch.open else None) or self._judge(level, sample, run)

    def _move_on(self, level: float) -> Recovery | None:
        """The slower the climb was, the longer the curve must be level to show that it has ended."""
        state = self.state
        if not state.latch.loud or state.freeze.repeats >= FROZEN_REPORTS:
            return None
        state.aftermath = state.aftermath or Aftermath(max(STRETCH // BLOCK, min(state.curve.risen, LONGEST_STRETCH)))
        if not state.aftermath.settles(level, state.latch.severity):
            return None
        state.latch.close()
        self.state = self.State(freeze=state.freeze, regime=state.regime, latch=state.latch)
        return settled(self.subject, self.spell(state.aftermath.levels[-1]))

    def _judge(self, level: float, sample: Sample, run: RunView) -> Verdict:
        state, curve = self.state, self.state.curve
        if level <= self._bar(DOUBTFUL, curve.noise):
            curve.rest(level)
            if level - curve.best <= WELL * abs(curve.best):
                state.well_at = run.progress
            state.onset = state.aftermath = None
            is_over = state.latch.open and state.latch.settle(CALM)
            return Recovery(f"{self.subject} is back at {self.spell(level)}.") if is_over else None
        curve.rise(level)
        state.grows |= self.metric != "loss" and self.sign > 0 and self.block_size > 1 and not self._is_settled()
        if state.grows and not state.latch.open and (curve.risen > RECENT or run.launch.reports <= SETTLED * BLOCK):
            state.curve, state.onset = Plateau(), None
            return None
        if state.onset is None or state.first is None:
            state.onset, state.first = run.progress, Quote(sample.line, sample.text)
        severity = None if curve.is_falling_back() else self._severity(sample, run.progress - state.onset)
        if severity is None:
            state.latch.waver()
            return None
        quotes = [state.first, Quote(sample.line, sample.text)]
        if not state.latch.open:  # it was noticed late, by about as long as it then took to be sure
            state.onset = min(state.onset, max(state.well_at, 2 * state.onset - run.progress))
        return state.latch.trip(self._finding(severity, level, state.onset, quotes, run))

    def _severity(self, sample: Sample, lasted: int) -> Severity | None:
        curve = self.state.curve
        began_in_this_epoch = lasted <= (sample.batch or 0)
        noise = max(curve.noise, restart_noise(curve.recent[:-1], sample) if began_in_this_epoch else 0.0)
        rise = least_rise(curve.first, curve.best, curve.noise * BLOCK_CALMING, curve.swing)
        least = max(curve.usual_high(), curve.best + rise)

        def reached(tier: Tier) -> bool:
            return curve.risen >= tier.reports and curve.held(min(tier.reports, RECENT)) > max(
                self._bar(tier, noise), least
            )

        if not any(map(reached, self._tiers())):
            return None
        return Severity.CRITICAL if reached(CRITICAL) else Severity.WARNING

    def _tiers(self) -> tuple[Tier, ...]:
        if self.block_size == 1:
            return (OVERFITTING,)
        if self.state.grows or not self._is_settled():
            return UNSETTLED
        return (IN_WARM_UP,) if self.state.regime.warmth else (STEEP, LASTING)

    def _is_settled(self) -> bool:
        curve = self.state.curve
        return curve.rests >= SETTLED or curve.first - curve.best >= FALLEN * abs(curve.first)

    def _bar(self, tier: Tier, noise: float) -> float:
        return tier.bar(self.state.curve.best, noise, self.strictness)

    def _finding(self, severity: Severity, level: float, onset: int, quotes: list[Quote], run: RunView) -> Finding:
        curve = self.state.curve
        moved = "climbed" if self.sign > 0 else "fallen"
        steps = span(max(1, run.progress - onset), run)
        if self.block_size == 1:
            likely = "Likely overfitting, if the training loss still falls: keep the best checkpoint, and stop early."
        else:
            likely = "Likely the learning rate is too high, or the data changed. Go back, and lower the rate."
        return Finding(
            severity=severity,
            summary=f"{self.subject} has {moved} from {self.spell(curve.best)} to {self.spell(curve.high)} "
            f"since {point(onset, run)}, and has stayed {'up' if self.sign > 0 else 'down'}",
            evidence={"normal": self.sign * curve.best, "value": self.sign * level},
            cost=f"The last {steps} have made the model worse.",
            advice=likely,
            rollback=True,
            magnitude=curve.high - curve.best,
            quotes=quotes,
            onset_step=onset,
            metric=self.metric,
            normal=self.band(curve.best, self._bar(DOUBTFUL, curve.noise) - curve.best),
        )
