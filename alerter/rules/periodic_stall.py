"""Deep dips recur and cost real time, and no save, evaluation or epoch start explains them."""

import math
from itertools import pairwise
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct, field

from alerter.model import Event, EventKind, Finding, Quote, Recovery, Sample, Severity, Traits
from alerter.rules.latch import STRICTNESS, Latch
from alerter.rules.lost_time import LostTime
from alerter.rules.progress import span
from alerter.rules.protocol import Rule, RuleSettings, Verdict
from alerter.rules.view import RunView
from alerter.stats.baseline import Baseline
from alerter.stats.quantiles import body_spread, median


class Pattern(NamedTuple):
    stalls: int
    jitter: float  # of the period; infinite for none
    time_lost: float  # the share of wall time that is a warning


# The looser the rhythm, the more stalls it takes to tell it from chance.
REGULAR = Pattern(4, 0.1, 0.15)
JITTERY = Pattern(6, 0.25, 0.15)
IRREGULAR = Pattern(8, math.inf, 0.25)
PATTERNS = (REGULAR, JITTERY, IRREGULAR)
ROUND_STEPS = 50  # a period that is a multiple of this is likely scheduled work that the log does not mention ...
SCHEDULED_TIME_LOST = 0.3  # ... and must cost this much
NOTICED = 0.5  # of the share that is a warning: from here on it is recorded
DEPTH = 2.0  # times a normal step: anything less is jitter
RECOVERED = 1.5  # times a normal step: a stall lasts until under this, so a speed that hovers at DEPTH makes one dip
SIGMAS = 5.0  # and how far outside the run's noise
DEEP = 4.0  # times a normal step: a stall whatever the noise, which stalls from the very start would inflate
UNEVEN = 0.25  # of a normal step: the spread of the ordinary ones, beyond which nothing stands out
COMMON = 0.35  # of the readings, except a bar's, whose smoothing draws each stall out
EVEN_READINGS = 100  # without a stall, after which even common ones are news if they keep strict time
UNEVEN_READINGS = 100  # for which an uneven spell is remembered, or its quieter stretches would pass for a rhythm
LONGEST = 20  # readings: a longer dip is a slowdown, not a stall
SHORTEST_SPELL = 12  # readings: stalls that all fall within fewer are one bad moment
BAR_SECONDS = 60  # that must be lost where a bar, which reports many times a second, shows the stalls
LEARNING = 4  # readings before there is a normal
# The gaps without a stall that end the incident, and the fewest readings. Irregular stalls leave long gaps by chance.
CALM_REGULAR = (5, 30)
CALM_IRREGULAR = (12, 100)
INTERRUPTIONS = (EventKind.SAVE_BEGUN, EventKind.SAVE_DONE, EventKind.EVAL)


class Stall(Struct, array_like=True):
    step: int
    reading: int
    slowness: float  # at its worst
    extra: float  # the time that it cost, in normal steps
    length: int = 1


class PeriodicStall(Rule):
    name = "periodic_stall"
    traits = Traits(deed="stalled periodically", is_acceptable=True)

    class Settings(RuleSettings, frozen=True, kw_only=True):
        time_lost: Annotated[float, Meta(gt=0, lt=1)] | None = None  # the share of wall time that is a warning

    class State(Struct):
        series: int = 0
        normal: Baseline = field(default_factory=Baseline)
        ceiling: float = math.inf  # a slower reading begins a stall
        floor: float = math.inf  # and a faster one ends it
        readings: int = 0
        stalls: list[Stall] = []
        quotes: list[Quote] = []
        uneven_until: int = 0
        was_even: bool = False
        calm: int = CALM_REGULAR[1]
        lost: LostTime | None = None  # to the stalls of the open incident
        latch: Latch = field(default_factory=Latch)

    settings: Settings
    state: State

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        slowness = run.pace.slowness
        if slowness is None:
            return None
        if self.state.series != run.pace.series:
            self.state = self.State(series=run.pace.series, latch=self.state.latch)
        state, normal = self.state, self.state.normal
        state.readings += 1
        if slowness > state.floor and (slowness > state.ceiling or self._present_stall()):
            return self._stall(slowness, sample, run)
        if normal.add(slowness) and len(normal.values) >= LEARNING:
            state.ceiling = min(max(DEPTH * normal.level, normal.level + SIGMAS * normal.noise), DEEP * normal.level)
            state.floor = state.ceiling * RECOVERED / DEPTH
        return self._between_stalls() if state.latch.open else None

    def on_event(self, event: Event, run: RunView) -> Verdict:
        """Some programs print the slow report first, and only then what made it slow."""
        state = self.state
        follows_stall = state.stalls and state.stalls[-1].reading == state.readings
        if event.kind in INTERRUPTIONS and follows_stall and not run.pace.interruptions and state.lost is None:
            state.stalls.pop()
        return None

    def on_accept(self, run: RunView) -> None:
        self.state.latch.accept()

    def blind(self, run: RunView) -> str | None:
        return run.pace.blind()

    def _present_stall(self) -> Stall | None:
        """The one that the reading before this was part of."""
        stalls = self.state.stalls
        return stalls[-1] if stalls and stalls[-1].reading + stalls[-1].length == self.state.readings else None

    def _stall(self, slowness: float, sample: Sample, run: RunView) -> Verdict:
        state = self.state
        extra = run.pace.steps * (slowness / state.normal.level - 1)
        if state.lost:
            state.lost.extra += extra
        if last := self._present_stall():
            last.slowness, last.extra, last.length = max(last.slowness, slowness), last.extra + extra, last.length + 1
            if last.length > LONGEST:
                self.state = self.State(series=state.series, latch=state.latch)
            return None
        state.was_even |= state.readings - (state.stalls[-1].reading if state.stalls else 0) > EVEN_READINGS
        state.stalls.append(Stall(run.progress, state.readings, slowness, extra))
        del state.stalls[: -IRREGULAR.stalls]
        state.quotes = [*state.quotes[-2:], Quote(sample.line, sample.text)]
        state.latch.waver()
        pattern = next((pattern for pattern in PATTERNS if _keeps_to(pattern, state.stalls)), None)
        is_spell = state.readings - state.stalls[0].reading >= SHORTEST_SPELL
        return self._judge(pattern, sample, run) if pattern and is_spell else None

    def _judge(self, pattern: Pattern, sample: Sample, run: RunView) -> Finding | None:
        state, stalls = self.state, self.state.stalls[-pattern.stalls :]
        period = None if pattern is IRREGULAR else _period(state.stalls if _is_regular(state.stalls) else stalls)
        gap = _mean_gap([stall.step for stall in stalls])
        typical = median(stall.extra for stall in stalls)  # so that one long pause does not pass for many
        share = typical / (gap + typical)
        usual = SCHEDULED_TIME_LOST if period and median(_gaps(stalls)) % ROUND_STEPS == 0 else pattern.time_lost
        limit = self.settings.time_lost or usual * STRICTNESS[self.settings.sensitivity]
        if self._is_merely_uneven(stalls, sample):
            state.uneven_until = state.readings + UNEVEN_READINGS
        if share < limit * NOTICED or state.readings < state.uneven_until:
            return None
        state.calm = _calm_after(state.stalls)
        lost = state.lost = state.lost or LostTime(
            stalls[0].step - gap, run.pace.seconds_per_step, sum(stall.extra for stall in stalls)
        )
        is_slight = share < limit or (sample.bar and lost.extra * (lost.step_s or 0) < BAR_SECONDS)
        severity = Severity.INFO if is_slight else Severity.WARNING
        # One cycle gives the share exactly, wherever the log happens to end. Without a cycle it must be added up.
        return state.latch.trip(self._finding(severity, period, share if period else lost.share(run), lost, run))

    def _is_merely_uneven(self, stalls: list[Stall], sample: Sample) -> bool:
        """Slow steps are no stalls where they are common, or where even the ordinary ones vary widely."""
        normal, slow = self.state.normal, sum(stall.length for stall in stalls[:-1])
        is_common = not sample.bar and slow > COMMON * (stalls[-1].reading - stalls[0].reading)
        has_set_in = self.state.was_even and len(set(_gaps(self.state.stalls))) == 1
        return (is_common and not has_set_in) or body_spread(sorted(normal.values)) > UNEVEN * normal.level

    def _between_stalls(self) -> Recovery | None:
        state = self.state
        if not state.latch.settle(state.calm):
            return None
        state.stalls, state.lost = [], None
        return Recovery("The stalls have stopped.")

    def _finding(self, severity: Severity, period: int | None, share: float, lost: LostTime, run: RunView) -> Finding:
        state, pace, share = self.state, run.pace, _whole_percent(share)
        level, slow = state.normal.level, median(stall.slowness for stall in state.stalls)
        if period:
            is_exact = all(gap % period == 0 for gap in _gaps(state.stalls[-REGULAR.stalls :]))
            when = f"{'Every' if is_exact else 'About every'} {span(period, run)}"
            likely = "the data loader running dry, garbage collection, or a hook that runs at that interval"
        else:
            gap = _mean_gap([stall.step for stall in state.stalls])
            when = f"Irregularly, about once in {span(gap, run)}"
            likely = "a busy file system, a starved data loader, or a straggling node"
        moves = "the step time rises" if pace.speed(slow) > pace.speed(level) else "throughput falls"
        finding = Finding(
            severity=severity,
            summary=f"{when}, {moves} {pace.change(level, slow)}, costing {share:.0%} of wall time",
            evidence={"period_steps": period, **pace.evidence(level, slow)},
            advice=f"Likely {likely}. Profile one slow step.",
            magnitude=share,
            quotes=state.quotes,
            onset_step=lost.since,
            metric=pace.metric,
            normal=pace.band(level),
        )
        return lost.charged(finding, share, run)


def _whole_percent(share: float) -> float:
    """Rounded down, so that a run which moves at all is never said to lose 100%."""
    return math.floor(round(share * 100, 6)) / 100


def _calm_after(stalls: list[Stall]) -> int:
    """The readings without a stall that show these to have stopped."""
    gaps, least = CALM_REGULAR if _is_regular(stalls) else CALM_IRREGULAR
    return max(least, gaps * _mean_gap([stall.reading for stall in stalls]))


def _is_regular(stalls: list[Stall]) -> bool:
    return _keeps_to(JITTERY._replace(stalls=len(stalls)), stalls)


def _period(stalls: list[Stall]) -> int:
    """The mean gap, counting those stalls too that an excused report hid."""
    gaps = _gaps(stalls)
    usual = max(1, median(gaps))
    return max(1, round(sum(gaps) / sum(max(1, round(gap / usual)) for gap in gaps)))


def _gaps(stalls: list[Stall]) -> list[int]:
    return [later.step - earlier.step for earlier, later in pairwise(stalls)]


def _mean_gap(places: list[int]) -> int:
    return max(1, round((places[-1] - places[0]) / (len(places) - 1))) if len(places) > 1 else 1


def _keeps_to(pattern: Pattern, stalls: list[Stall]) -> bool:
    if len(stalls) < pattern.stalls:
        return False
    gaps = _gaps(stalls[-pattern.stalls :])
    period = max(1, median(gaps))
    # A gap of two periods is no miss: an excused report can hide a stall.
    return all(min(abs(gap - period), abs(gap - 2 * period)) <= pattern.jitter * period for gap in gaps)
