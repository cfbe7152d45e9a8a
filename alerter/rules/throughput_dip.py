"""Speed is clearly and lastingly below the run's own normal, or has been sinking all along.

Normal learns nothing while the run is slow, so that a slowdown of days never becomes it.
"""

import math

from msgspec import Struct, field

from alerter.figures import number
from alerter.model import Finding, Recovery, Sample, Severity, Traits
from alerter.rules.latch import STRICTNESS
from alerter.rules.limit import Limit, beyond_limit
from alerter.rules.lookout import KEPT, Excursion, Lookout, Tier
from alerter.rules.lost_time import LostTime
from alerter.rules.pace import UNITS
from alerter.rules.progress import point
from alerter.rules.protocol import Rule, RuleSettings, Verdict
from alerter.rules.view import RunView
from alerter.stats.quantiles import body_spread, spread
from alerter.stats.trend import Climb, Trend

# Sizes are extra time per step, so 1.0 is half the speed. A tier must also last so many seconds.
WARNING_TIERS = {
    Tier(30, 0.4, 2): 180,
    Tier(60, 0.7, 2): 30,
    Tier(120, 0.6, 2): 0,
    Tier(100, 0.3, 2): 1800,
    Tier(15, 0.7, 3): 900,
}
CRITICAL = (Tier(30, 3.0, 2), 1800)  # at a quarter of its speed, the GPUs are mostly idle
NOTICED = (Tier(30, 0.2, 2), 0)
READING_S = 10  # taken as the time between readings where the log shows none
BAR_SECONDS = 300  # a bar reports many times a second, so its readings alone prove nothing
BAR_READINGS = 30  # and its smoothing spreads one pause over many of them
# A stopwatch also times all that the log does not mention, and an RL step grows with the policy's answers. Such a
# dip must be deep, or last for hours, and be well beyond any pace that the run has kept before.
LOOSE_SIZE = 0.85
LOOSE_SECONDS = 7200
FORMER_MARGIN = 0.3
STEADY = 0.07  # of a step: a stopwatch with less noise than this has been timing nothing but steps ...
STEADY_SECONDS = 1200  # ... and need not wait for hours
STEADY_SIZE = 0.6  # that a bar or an RL run must still show: smoothing, or longer answers, look steady too
MOST_TAIL = 0.2  # of a step: the most noise that the slowest reports alone can show
CREEP = 0.4  # steady growth of the step time that counts as a dip
CREEP_READINGS = 9  # to a point: growth too quick for these outruns the baseline, and is a dip anyway
CALM = (30, 200)  # readings back at normal that end a dip: as many as it lasted, within these bounds
ADVICE = "Likely a slow node or link, a starved data loader, or a busy file system. Compare GPU use across the nodes."


class Slownesses(Lookout):
    DOUBTFUL = Tier(9, 0.15, 2)
    LEARNING = 8
    PATIENCE = math.inf

    def set_ceiling(self) -> None:
        """A few slow reports widen the noise, but say nothing of how far the median of many may stray."""
        normal = self.normal
        if normal.noise > MOST_TAIL * normal.level:
            normal.noise = min(normal.noise, max(MOST_TAIL * normal.level, body_spread(sorted(normal.values))))
        super().set_ceiling()


class ThroughputDip(Rule):
    name = "throughput_dip"
    traits = Traits(deed="slowed down", is_acceptable=True)

    class Settings(RuleSettings, frozen=True, kw_only=True):
        below: float | None = None  # a fixed limit, which a single report breaks

    class State(Struct):
        series: int = 0
        slownesses: Slownesses = field(default_factory=Slownesses)
        trend: Trend = field(default_factory=lambda: Trend(CREEP_READINGS))
        lost: LostTime | None = None  # to the present dip
        slowest: float = 0.0  # of the levels that have been normal
        calm: int = CALM[0]
        has_samples: bool = False
        limit: Limit = field(default_factory=Limit)

    settings: Settings
    state: State

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        state, lookout, slowness = self.state, self.state.slownesses, run.pace.slowness
        if self.settings.below is not None and (breach := self._breach(sample, self.settings.below, run)):
            return lookout.latch.trip(breach)
        if slowness is None:
            return None
        if state.series != run.pace.series:
            state.series, state.trend, state.slowest = run.pace.series, Trend(CREEP_READINGS), 0.0
            lookout.forget()
        if state.trend.add(run.progress, slowness):
            state.slowest = max(state.slowest, lookout.normal.level)
            if climb := state.trend.climb:
                self._undo_creep(climb, sample, run)
        dip = lookout.doubts(slowness, sample, run.progress)
        if lookout.excursion is not None:
            lost = state.lost = state.lost or LostTime(run.progress - run.pace.steps, run.pace.seconds_per_step)
            lost.extra += run.pace.steps * (slowness / lookout.normal.level - 1)
            if dip:
                return self._judge(dip, lost, sample, run)
        elif state.lost is not None:
            state.lost = None
        if lookout.latch.open and lookout.settle(state.calm):
            return Recovery(f"Speed is back at {number(run.pace.speed(slowness))} {run.pace.unit}.")
        return None

    def on_accept(self, run: RunView) -> None:
        self.state.limit.accept()
        self.state = self.State(limit=self.state.limit)

    def blind(self, run: RunView) -> str | None:
        return run.pace.blind()

    def _breach(self, sample: Sample, limit: float, run: RunView) -> Finding | None:
        metric = "tokens_per_s" if "tokens_per_s" in run.latest else "samples_per_s"
        if metric not in sample.metrics:
            return None
        if metric == "samples_per_s" and not self.state.has_samples:
            self.state.has_samples = True  # the tokens may yet follow, on a line of their own
            return None
        subject, value = f"Throughput in {UNITS[metric]}", sample.metrics[metric]
        breach = beyond_limit(subject, metric, value, "below", limit, ADVICE) if value < limit else None
        return self.state.limit.judge(breach)

    def _undo_creep(self, climb: Climb, sample: Sample, run: RunView) -> None:
        """Normal has followed a slow climb: put it back where the climb began, and the dip shows."""
        state, lookout, (start, end) = self.state, self.state.slownesses, climb
        growth = end.value / start.value - 1
        has_followed = lookout.normal.level > start.value * (1 + Slownesses.DOUBTFUL.size)
        if growth < CREEP * STRICTNESS[self.settings.sensitivity] or not has_followed or run.reinforcement:
            return
        lookout.assume(start.value)
        state.slowest = start.value
        lookout.begin(end.value, sample, start.step)
        step_s = run.pace.seconds_per_step and run.pace.seconds_per_step / (1 + growth)
        state.lost = LostTime(start.step, step_s, extra=(run.progress - start.step) * growth / 2)
        state.trend = Trend(CREEP_READINGS)

    def _judge(self, dip: Excursion, lost: LostTime, sample: Sample, run: RunView) -> Finding | None:
        seconds = lost.step_s * (run.progress - lost.since + lost.extra) if lost.step_s else dip.length * READING_S
        is_too_soon = sample.bar and (seconds < BAR_SECONDS or dip.length < BAR_READINGS)
        severity = None if is_too_soon else self._severity(dip, seconds, sample, run)
        if severity is None:
            return None
        self.state.calm = min(max(CALM[0], dip.length), CALM[1])
        finding = self._finding(severity, dip, sample, run)
        return self.state.slownesses.latch.trip(lost.charged(finding, round(lost.share(run), 2), run))

    def _severity(self, dip: Excursion, seconds: float, sample: Sample, run: RunView) -> Severity | None:
        state, normal, strictness = self.state, self.state.slownesses.normal, STRICTNESS[self.settings.sensitivity]

        def reached(tier: Tier, lasting_s: float) -> bool:
            is_long = seconds >= lasting_s * strictness
            return is_long and dip.held(tier.reports) > tier.bar(normal.level, normal.noise, strictness)

        is_loose = run.pace.derived or sample.bar or run.reinforcement
        is_certain = not is_loose or self._is_beyond_doubt(dip, seconds, run)
        if is_certain and any(reached(*tier) for tier in WARNING_TIERS.items()):
            return Severity.CRITICAL if reached(*CRITICAL) else Severity.WARNING
        return Severity.INFO if not state.slownesses.latch.loud and reached(*NOTICED) else None

    def _is_beyond_doubt(self, dip: Excursion, seconds: float, run: RunView) -> bool:
        state, strictness, slow = self.state, STRICTNESS[self.settings.sensitivity], dip.held(KEPT)
        normal = state.slownesses.normal
        size = (slow / normal.level - 1) / strictness
        is_steady = max(normal.noise, spread(sorted(dip.values))) < STEADY * slow
        is_clear = is_steady and seconds > STEADY_SECONDS * strictness and (run.pace.derived or size > STEADY_SIZE)
        is_long = seconds > LOOSE_SECONDS * strictness and not run.reinforcement
        return (size > LOOSE_SIZE or is_clear or is_long) and slow > state.slowest * (1 + FORMER_MARGIN)

    def _finding(self, severity: Severity, dip: Excursion, sample: Sample, run: RunView) -> Finding:
        pace, level = run.pace, self.state.slownesses.normal.level
        slow = max(dip.held(tier.reports) for tier in WARNING_TIERS)
        return Finding(
            severity=severity,
            summary=f"Training has slowed by {1 - level / slow:.0%}, {pace.change(level, slow)}, "
            f"since {point(dip.onset, run)}",
            evidence=pace.evidence(level, slow),
            advice=ADVICE,
            magnitude=slow / level - 1,
            quotes=dip.quotes(sample),
            onset_step=dip.onset,
            metric=pace.metric,
            normal=pace.band(level),
        )
