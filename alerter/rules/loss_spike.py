"""The loss jumps far above its noise, and stays there for more than a report."""

import math

from msgspec import Struct, field

from alerter.figures import number
from alerter.model import Finding, Recovery, Sample, Severity, Traits
from alerter.rules.aftermath import settled
from alerter.rules.latch import STRICTNESS, Latch
from alerter.rules.limit import Limit, beyond_limit
from alerter.rules.lookout import RUN_UP, Excursion, Lookout, Tier
from alerter.rules.loss_curve import CurveRule, CurveSettings, least_rise, restart_noise
from alerter.rules.loss_sum import SUMMED, RunningSum
from alerter.rules.progress import point
from alerter.rules.protocol import Verdict
from alerter.rules.regime import Regime
from alerter.rules.view import RunView
from alerter.stats.quantiles import median

# The briefer or the smaller a spike, the more unusual it must be.
BLOW_UPS = (Tier(2, 2.0, 15), Tier(5, 1.0, 5))
JUMPS = (Tier(3, 0.25, 9), Tier(5, 0.15, 10), Tier(5, 0.35, 5), Tier(7, 0.4, 3.75))
CRITICAL = Tier(30, 1.0, 3)  # a loss that has doubled and stayed so is not coming back soon
LONE = Tier(1, 0.5, 10)  # one hard batch is recorded, and no more
_TIERS = (*BLOW_UPS, *JUMPS, LONE)
SLIGHTEST = Tier(1, min(tier.size for tier in _TIERS), min(tier.sigmas for tier in _TIERS))  # under it, none is reached
HABIT_MARGIN = 2.0  # times the tallest harmless swing: a smoothed loss wanders further than its noise suggests
MOST_HABIT = 0.45  # of the level, however it has swung
# A fitted model meets a hard batch now and then, and by chance a few together.
HARD = Tier(1, 1.0, 0)
HARD_BATCHES = 3  # that passed without harm, and so show them to be a habit of this run
HARD_MARGIN = 3.0  # times the tallest of the latest: a spike that is no taller ...
UNBROKEN = 5  # ... must hold for every one of this many reports
OPENING = 3  # values that stand for normal, if the loss blows up before one has been learned ...
OPENING_BLOW_UP = 20  # ... to this many times the highest of them, and keeps rising
WILD_START = 1000  # times the values that follow it: a first loss above that says nothing of the scale
CALM = 20  # reports back at normal that end a spike
ADVICE = (
    "Likely a run of bad data or too high a learning rate. A spike often heals by itself; "
    "if this one does not, go back to a checkpoint and skip those batches or lower the rate."
)


class Losses(Lookout):
    DOUBTFUL = Tier(3, 0.05, 2)
    LEARNING = 12  # a loss is wild in its first steps

    hard_batches: list[float] = []  # the rises of the latest few

    def is_chance(self, spike: Excursion) -> bool:
        """Whether this may be only the run's usual hard batches, falling close together."""
        if len(self.hard_batches) < HARD_BATCHES:
            return False
        is_unbroken = spike.length >= UNBROKEN and min(spike.values[-UNBROKEN:]) > self.ceiling
        return not is_unbroken and spike.held(2) - self.normal.level <= HARD_MARGIN * max(self.hard_batches)

    def expect_jump(self, value: float) -> None:
        """A jump from the top of a slight, slow rise is a spike of its own."""
        rise = self.excursion
        if rise and rise.length > RUN_UP and not self.latch.open and value > LONE.bar(rise.peak, 0.0):
            self.learn_from(rise)

    def learn_from(self, excursion: Excursion) -> None:
        level = self.normal.level
        if excursion.peak > HARD.bar(level, self.normal.noise):
            self.hard_batches = [*self.hard_batches, excursion.peak - level][-2 * HARD_BATCHES :]
        super().learn_from(excursion)


class LossSpike(CurveRule):
    name = "loss_spike"
    traits = Traits(deed="had a loss spike")

    class Settings(CurveSettings, frozen=True, kw_only=True):
        above: float | None = None  # a fixed limit, besides the learned one

    class State(Struct):
        losses: Losses = field(default_factory=Losses)
        regime: Regime = field(default_factory=Regime)
        first: float | None = None
        last: float | None = None  # that a bar showed
        sum: RunningSum | None = None
        limit: Limit = field(default_factory=Limit)

    settings: Settings
    state: State

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        state, losses, printed = self.state, self.state.losses, sample.metrics[self.metric]
        value = self.sign * printed
        if not math.isfinite(value) or (sample.bar and self._is_redrawn(value)):
            return None
        if self.settings.above is not None and (breach := self._breach(printed, self.settings.above)):
            return losses.latch.trip(breach)
        if losses.latch.open and (level := losses.move_on(value)) is not None:
            return settled(self.subject, self.spell(level))
        if value > losses.ceiling or losses.normal.due == 1:
            self._follow_regime(value, sample, run)
            losses.expect_jump(value)
        if losses.ceiling == math.inf and self.metric == "loss":
            self._follow_opening(value)
        has_level = not (state.sum or (run.reinforcement and self.is_policy_loss(run)))
        if has_level and (spike := losses.doubts(value, sample, run.progress)):
            severity = self._severity(spike, sample)
            return losses.latch.trip(self._finding(severity, spike, sample, run)) if severity else None
        return self._settle(printed) if losses.latch.open else None

    def on_launch(self, run: RunView) -> None:
        """The baseline stays, until the regime shows that this launch does not carry on from the last."""
        state, losses = self.state, self.state.losses
        losses.excursion, losses.aftermath, losses.latch, state.limit = None, None, Latch(), Limit()
        if state.sum:
            self.state = self.State()

    def blind(self, run: RunView) -> str | None:
        return SUMMED if self.state.sum else super().blind(run)

    def on_accept(self, run: RunView) -> None:
        self.state.limit.accept()
        self.state = self.State(first=self.state.first, limit=self.state.limit)

    def _is_redrawn(self, value: float) -> bool:
        last, self.state.last = self.state.last, value
        return value == last

    def _settle(self, value: float) -> Recovery | None:
        """Normal stands still only for a spike that was told, so only that one is known to have come back."""
        losses = self.state.losses
        outcome = "is back" if losses.latch.loud else "has stopped jumping, and is"
        return Recovery(f"{self.subject} {outcome} at {number(value)}.") if losses.settle(CALM) else None

    def _breach(self, value: float, limit: float) -> Finding | None:
        breach = beyond_limit(self.subject, self.metric, value, "above", limit, ADVICE) if value > limit else None
        return self.state.limit.judge(breach)

    def _follow_opening(self, value: float) -> None:
        """Until there is a normal, the first values are all that there is to go by."""
        state, values = self.state, self.state.losses.normal.values
        if state.sum is None:
            state.sum = RunningSum.shown_by(values)
        elif not state.sum.goes_on(value):
            state.sum = None
            values.clear()
        if state.sum or len(values) <= OPENING:
            return
        if state.first and len(values) == Losses.LEARNING - 1:
            state.first = min(state.first, WILD_START * abs(median(values)))
        if value > values[-1] > OPENING_BLOW_UP * (start := max(values[:OPENING])) > 0:
            state.losses.assume(start)

    def _follow_regime(self, value: float, sample: Sample, run: RunView) -> None:
        state = self.state
        if state.regime.shifted(sample, run) and not state.losses.latch.loud:
            state.losses.forget()
        if state.first is None:
            state.first = value

    def _severity(self, spike: Excursion, sample: Sample) -> Severity | None:
        losses = self.state.losses
        normal, is_told = losses.normal, losses.latch.loud
        strictness = STRICTNESS[self.settings.sensitivity]
        if spike.peak <= SLIGHTEST.bar(normal.level, normal.noise, strictness):
            return None
        noise = max(normal.noise, restart_noise(normal.values, sample))
        habit = min(HABIT_MARGIN * losses.swing, MOST_HABIT) * abs(normal.level)
        least = normal.level + max(habit, least_rise(self.state.first or 0.0, normal.level, normal.noise, losses.swing))

        def reached(tier: Tier) -> bool:
            return spike.held(tier.reports) > max(least, tier.bar(normal.level, noise, strictness))

        # A slower rise is for `loss_divergence` to judge.
        jumps = [tier for tier in JUMPS if is_told or spike.length <= RUN_UP + tier.reports]
        if self.is_evaluation:
            jumps.append(LONE)
        if any(map(reached, (*BLOW_UPS, *jumps))) and (is_told or not losses.is_chance(spike)):
            return Severity.CRITICAL if reached(CRITICAL) else Severity.WARNING
        return Severity.INFO if not is_told and reached(LONE) else None

    def _summary(self, spike: Excursion, run: RunView) -> str:
        normal, onset = self.state.losses.normal, point(spike.onset, run)
        move = f"from {self.spell(normal.level)} (give or take {normal.noise:.2g}) to {self.spell(spike.peak)}"
        if spike.early_peak < (normal.level + spike.peak) / 2:
            summary = f"{self.subject} has {'climbed' if self.sign > 0 else 'fallen'} {move} since {onset}"
        else:
            summary = f"{self.subject} {'jumped' if self.sign > 0 else 'dropped'} {move} at {onset}"
        if spike.values[-1] != spike.peak:
            summary += f", and was still {self.spell(spike.values[-1])} at {point(run.progress, run)}"
        return summary

    def _finding(self, severity: Severity, spike: Excursion, sample: Sample, run: RunView) -> Finding:
        losses = self.state.losses
        level, noise = losses.normal.level, losses.normal.noise
        return Finding(
            severity=severity,
            summary=self._summary(spike, run),
            evidence={"normal": self.sign * level, "peak": self.sign * spike.peak, "noise": noise},
            advice=ADVICE,
            rollback=True,
            magnitude=spike.peak - level,
            quotes=spike.quotes(sample),
            onset_step=spike.onset,
            metric=self.metric,
            normal=self.band(level, losses.ceiling - level),
        )
