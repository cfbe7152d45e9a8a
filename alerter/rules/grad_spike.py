"""The gradient norm explodes, at once or steadily.

Clipping takes care of a lone large gradient, however large. So a burst must last, recur, or take the loss with it.
"""

import math

from msgspec import Struct, field

from alerter.figures import number
from alerter.model import Finding, Recovery, Sample, Severity, Traits
from alerter.rules.aftermath import settled
from alerter.rules.latch import STRICTNESS
from alerter.rules.limit import Limit, beyond_limit
from alerter.rules.lookout import Excursion, Lookout, Tier
from alerter.rules.progress import point
from alerter.rules.protocol import Rule, RuleSettings, Verdict
from alerter.rules.regime import Regime
from alerter.rules.view import RunView
from alerter.stats.baseline import Baseline
from alerter.stats.trend import Climb, Trend

LASTING = Tier(11, 5, 10)  # the only one for RL, whose norms swing with each batch's advantages
WARNING_TIERS = (Tier(2, 500, 100), Tier(3, 100, 30), Tier(5, 10, 15), LASTING)
LONE = Tier(1, 9, 12)  # recorded, and a warning only if the loss follows
BLAST = Tier(1, 10_000, 12)  # a lone one of these is clipped like any other, but it is no chance ...
BLASTS = 3  # ... when so many come ...
BLAST_REPORTS = 500  # ... within so many reports
FOLLOWING = Tier(3, 0.04, 4)  # of the loss: too little to be a spike by itself
STEADY_GROWTH = 20  # times: healthy norms drift up severalfold as the learning rate decays
FITTED = 1000  # times: a fall of the norm far beyond what the end of a warm-up brings
CALM = 30  # reports back at normal that end an explosion
SUBJECT = "The gradient norm"
ADVICE = (
    "Likely too high a learning rate or a run of bad data. Check that gradients are clipped; "
    "if the loss does not come back, go back to a checkpoint and lower the rate."
)


class Norms(Lookout):
    DOUBTFUL = Tier(5, 1, 3)
    LEARNING = 20  # norms swing tenfold in warm-up

    opening: float | None = None  # the first level that was normal

    def set_ceiling(self) -> None:
        super().set_ceiling()
        if self.opening is None and self.ceiling < math.inf:
            self.opening = self.normal.level

    def harmless(self) -> float:
        """A model that has fitted its data has hardly any gradient, until a hard batch brings back what it once had."""
        return self.opening if self.opening and self.opening > FITTED * self.normal.level else 0.0


class GradSpike(Rule):
    name = "grad_spike"
    traits = Traits(deed="had exploding gradients")

    class Settings(RuleSettings, frozen=True, kw_only=True):
        above: float | None = None  # a fixed limit, besides the learned one

    class State(Struct):
        norms: Norms = field(default_factory=Norms)
        losses: Baseline = field(default_factory=Baseline)  # while the norm was normal
        raised_losses: list[float] = []  # those of the present burst that were above normal
        trend: Trend = field(default_factory=Trend)  # of the logarithm, in which steady growth is a line
        well_below: float = math.inf  # after steady growth, the norm that counts as back down
        regime: Regime = field(default_factory=Regime)
        limit: Limit = field(default_factory=Limit)
        blasts: list[int] = []  # the count of reports at the latest few

    settings: Settings
    state: State

    def metrics(self) -> tuple[str, ...]:
        return ("grad_norm",)

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        state, norms, norm = self.state, self.state.norms, sample.metrics["grad_norm"]
        if not 0 < norm < math.inf:
            return None
        if self.settings.above is not None and (breach := self._breach(norm, self.settings.above)):
            return norms.latch.trip(breach)
        if norms.latch.open and (level := norms.move_on(norm)) is not None:
            self._forget()
            return settled(SUBJECT, number(level))
        if (norm > norms.ceiling or norms.normal.due == 1) and state.regime.shifted(sample, run):
            self._forget()
        burst = norms.doubts(norm, sample, run.progress)
        self._follow_loss(run)
        if state.trend.add(run.progress, math.log(norm)) and (climb := state.trend.climb) and self._explodes(climb):
            state.well_below = min(state.well_below, math.exp((climb.start.value + climb.end.value) / 2))
            return norms.latch.trip(_steady(climb, run))
        if burst:
            severity = self._severity(burst, run)
            return norms.latch.trip(self._sudden(severity, burst, sample, run)) if severity else None
        if norms.latch.open and norm < state.well_below and norms.settle(CALM):
            state.well_below = math.inf
            return Recovery(f"{SUBJECT} is back at {number(norm)}.")
        return None

    def on_accept(self, run: RunView) -> None:
        self.state.limit.accept()
        self.state = self.State(limit=self.state.limit)

    def _breach(self, norm: float, limit: float) -> Finding | None:
        breach = beyond_limit(SUBJECT, "grad_norm", norm, "above", limit, ADVICE) if norm > limit else None
        return self.state.limit.judge(breach)

    def _forget(self) -> None:
        state = self.state
        if not state.norms.latch.loud:
            state.norms.forget()
            state.losses, state.trend, state.well_below = Baseline(), Trend(), math.inf

    def _follow_loss(self, run: RunView) -> None:
        state, loss = self.state, run.latest.get("loss", math.nan)
        if run.reinforcement or not math.isfinite(loss):
            return
        if state.norms.excursion is None:
            state.losses.add(loss)
            state.raised_losses.clear()
        elif state.losses.values and loss > FOLLOWING.bar(state.losses.level, state.losses.noise, self._strictness):
            state.raised_losses = sorted([*state.raised_losses, loss])[-FOLLOWING.reports :]

    @property
    def _strictness(self) -> float:
        return STRICTNESS[self.settings.sensitivity]

    def _explodes(self, climb: Climb) -> bool:
        return climb.end.value - climb.start.value >= math.log(STEADY_GROWTH * self._strictness)

    def _severity(self, burst: Excursion, run: RunView) -> Severity | None:
        norms = self.state.norms

        def bar(tier: Tier) -> float:
            return max(norms.harmless(), tier.bar(norms.normal.level, norms.normal.noise, self._strictness))

        followed = burst.peak > bar(LONE) and len(self.state.raised_losses) >= FOLLOWING.reports
        tiers = (LASTING,) if run.reinforcement else WARNING_TIERS
        if (
            followed
            or self._keeps_blasting(burst, bar(BLAST), run)
            or any(burst.held(tier.reports) > bar(tier) for tier in tiers)
        ):
            return Severity.WARNING
        return Severity.INFO if not norms.latch.loud and burst.values[-1] > bar(LONE) else None

    def _keeps_blasting(self, burst: Excursion, bar: float, run: RunView) -> bool:
        if burst.values[-1] <= bar:
            return False
        reports = run.launch.reports
        blasts = self.state.blasts = [*self.state.blasts[1 - BLASTS :], reports]
        return len(blasts) == BLASTS and reports - blasts[0] <= BLAST_REPORTS

    def _sudden(self, severity: Severity, burst: Excursion, sample: Sample, run: RunView) -> Finding:
        state, level = self.state, self.state.norms.normal.level
        summary = f"{SUBJECT} jumped from {number(level)} to {number(burst.peak)} at {point(burst.onset, run)}"
        if state.raised_losses:
            summary += f", and the loss from {number(state.losses.level)} to {number(state.raised_losses[-1])}"
        elif burst.values[-1] != burst.peak:
            summary += f", and was still {number(burst.values[-1])} at {point(run.progress, run)}"
        return Finding(
            severity=severity,
            summary=summary,
            evidence={"normal": level, "peak": burst.peak},
            advice=ADVICE,
            rollback=True,
            magnitude=math.log(burst.peak) - math.log(level),
            quotes=burst.quotes(sample),
            onset_step=burst.onset,
            metric="grad_norm",
            normal=(0.0, state.norms.ceiling),
        )


def _steady(climb: Climb, run: RunView) -> Finding:
    start, end = climb
    normal, peak = math.exp(start.value), math.exp(end.value)
    return Finding(
        severity=Severity.WARNING,
        summary=f"{SUBJECT} keeps growing: from {number(normal)} to {number(peak)} since {point(start.step, run)}",
        evidence={"normal": normal, "peak": peak},
        advice=ADVICE,
        rollback=True,
        magnitude=end.value - start.value,
        onset_step=start.step,
        metric="grad_norm",
    )
