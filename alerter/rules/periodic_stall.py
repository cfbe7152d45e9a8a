"""Deep dips in speed recur and cost real time, and no save, evaluation or epoch start explains them."""

import math
from collections.abc import Container, Iterable
from itertools import pairwise
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from alerter.plugin import (
    SLOWNESS,
    Event,
    EventKind,
    Finding,
    Record,
    Recovery,
    Relations,
    Rule,
    RuleSettings,
    RunView,
    Sample,
    Series,
    SeriesKey,
    Severity,
    Topic,
    Traits,
    Verdict,
    count,
    duration,
    median,
)


class Recurrence(NamedTuple):
    stalls: int
    jitter: float  # of the period; infinite for none
    time_lost: float  # the share of wall time that is a warning; half of it is recorded


# The looser the rhythm, the more stalls it takes to tell it from chance.
RECURRENCES = (Recurrence(4, 0.1, 0.15), Recurrence(6, 0.25, 0.15), Recurrence(8, math.inf, 0.25))
DEPTH = 2.0  # times a normal step: anything less is jitter
LONGEST = 20  # readings: a longer dip is a slowdown, not a stall
COMMON = 0.35  # of the readings: slow steps that are more common than this are only one kind of batch
ROUND_STEPS = 50  # a period that is a multiple of this is likely scheduled work, and must cost twice as much
LEAST_LOST_S = 60.0  # before anybody is told, unless the stalls have gone on for long


class Stall(Struct, array_like=True):
    progress: int
    reading: int
    slowness: float  # at its worst
    extra: float  # the time that it cost, in normal steps
    sample: Sample
    length: int = 1


class PeriodicStall(Rule):
    name = "periodic_stall"
    traits = Traits(deed="stalled periodically", is_acceptable=True)
    relations = Relations(topic=Topic.SLOWDOWN, explains=(Topic.SLOWDOWN,))

    class Settings(RuleSettings, frozen=True, kw_only=True):
        time_lost: Annotated[float, Meta(gt=0, lt=1)] | None = None  # the share of wall time that is a warning

    class State(Struct):
        regime: int = 0
        first_reading: int = 0  # since which stalls have been looked for
        stalls: list[Stall] = []  # the latest
        was_even: bool = False  # there was a long spell without any
        since: int | None = None  # the progress at which stalls began to recur
        extra: float = 0.0  # what they have cost since then, in normal steps

    settings: Settings
    state: State

    def series_in(self, metrics: Container[str], run: RunView) -> Iterable[SeriesKey]:
        return (SeriesKey(SLOWNESS),)

    def on_excursion(self, series: Series, run: RunView) -> Verdict:
        dip, normal = series.jumps.excursion, series.jumps.level
        if dip is None or dip.latest.value < normal * DEPTH * 0.75:
            return None
        if self.state.regime != series.regime or (dip.length > LONGEST and dip.held[3] > normal * DEPTH * 0.75):
            self.state = self.State(series.regime, series.count if self.state.regime == series.regime else 0)
            if dip.length > LONGEST:
                return None
        state, slowness, sample = self.state, dip.latest.value, dip.latest.sample
        extra, last = run.reading_steps * (slowness / normal - 1), state.stalls[-1] if state.stalls else None
        if last and last.reading + last.length == series.count:  # the same stall goes on
            last.slowness, last.extra, last.length = max(last.slowness, slowness), last.extra + extra, last.length + 1
            state.extra += extra
            return None
        if slowness < DEPTH * normal:
            return None
        if last and state.since is not None and series.count - last.reading > _calm(state.stalls):
            state.stalls, state.since = [], None
        state.was_even |= series.count - (last.reading if last else state.first_reading) > 5 * LONGEST
        state.stalls = [
            *state.stalls[1 - RECURRENCES[-1].stalls :],
            Stall(sample.progress, series.count, slowness, extra, sample),
        ]
        state.extra += extra
        return self._judge(series, run)

    def on_event(self, event: Event, run: RunView) -> Verdict:
        """Some programs print the slow report first, and only then what made it slow."""
        state = self.state
        if (
            state.stalls
            and state.since is None
            and event.kind in (EventKind.SAVE_BEGUN, EventKind.SAVE_DONE, EventKind.EVAL)
        ):
            series = run.series(SLOWNESS)
            if series and state.stalls[-1].reading == series.count and not run.pace.interruptions:
                state.stalls.pop()
        return None

    def while_open(self, record: Record | None, run: RunView) -> Verdict:
        series, stalls = run.series(SLOWNESS), self.state.stalls
        if series is None or not series.has_value_from(record):
            return None
        if not stalls or self.state.regime != series.regime:
            return Recovery("The stalls are no longer seen.", calm=LONGEST)
        return Recovery("The stalls have stopped.") if series.count - stalls[-1].reading > _calm(stalls) else None

    def on_accept(self, run: RunView) -> None:
        """The stalls are still there, and must stop before more of them are news."""

    def blind(self, run: RunView) -> str | None:
        return run.pace.blind()

    def outlook(self, run: RunView) -> str | None:
        stalls = count(len(self.state.stalls), "recent step")
        return f"{stalls} took over {DEPTH:g} times the normal time; it takes {RECURRENCES[0].stalls} at even intervals"

    def _judge(self, series: Series, run: RunView) -> Finding | None:
        state = self.state
        recurrence = next((each for each in RECURRENCES if _recur(state.stalls, each.stalls, each.jitter)), None)
        if recurrence is None or series.count - state.stalls[0].reading < LONGEST * 0.6:  # that is one bad moment
            return None
        stalls = state.stalls[-recurrence.stalls :]
        gap, typical = _mean_gap([stall.progress for stall in stalls]), median(stall.extra for stall in stalls)
        share = typical / (gap + typical)  # by the median, so that one long pause does not pass for many
        period = (
            None if recurrence.jitter == math.inf else _period(state.stalls if _is_regular(state.stalls) else stalls)
        )
        is_scheduled = period is not None and median(_gaps(stalls)) % ROUND_STEPS == 0
        limit = self.settings.time_lost or recurrence.time_lost * (1 + is_scheduled) * self.strictness
        # A stopwatch shows every long batch. If those have come irregularly from the start, they are the data's doing.
        is_by_stopwatch = stalls[-1].sample.bar or run.pace.derived
        if is_by_stopwatch and period is None and not state.was_even:
            return None
        if share < limit / 2 or self._is_merely_uneven(stalls, series):
            return None
        if state.since is None:
            state.since, state.extra = stalls[0].progress - gap, sum(stall.extra for stall in stalls)
        step_s, last = run.pace.seconds_per_step, stalls[-1].sample
        has_lasted = run.progress - state.since >= RECURRENCES[-1].stalls * gap and period and not last.bar
        is_cheap = step_s is not None and state.extra * step_s < LEAST_LOST_S and not has_lasted
        is_by_epoch = last.step is None and last.batch is None  # a script may well do more in every nth epoch
        severity = Severity.INFO if share < limit or is_cheap or is_by_epoch else Severity.WARNING
        # One cycle gives the share exactly, wherever the log happens to end. Without a cycle it must be added up.
        share = share if period else state.extra / (run.progress - state.since + state.extra)
        return self._finding(severity, period, math.floor(round(share * 100, 6)) / 100, series.jumps.level, run)

    def _is_merely_uneven(self, stalls: list[Stall], series: Series) -> bool:
        """Slow steps are no stalls where they are common, or where even the ordinary ones vary widely."""
        is_common = sum(stall.length for stall in stalls[:-1]) > COMMON * (stalls[-1].reading - stalls[0].reading)
        has_set_in = self.state.was_even and len(set(_gaps(self.state.stalls))) == 1
        ordinary = sorted(series.jumps.values)
        spread = ordinary[len(ordinary) // 2] / ordinary[len(ordinary) // 6]
        return (is_common and not has_set_in) or spread > 1 + COMMON

    def _finding(self, severity: Severity, period: int | None, share: float, normal: float, run: RunView) -> Finding:
        state, pace = self.state, run.pace
        slow, steps = median(stall.slowness for stall in state.stalls), max(1, run.progress - (state.since or 0))
        if period:
            is_exact = all(gap % period == 0 for gap in _gaps(state.stalls[-RECURRENCES[0].stalls :]))
            when = f"{'Every' if is_exact else 'About every'} {run.span(period)}"
            likely = "the data loader running dry, garbage collection, or a hook that runs at that interval"
        else:
            when = f"Irregularly, about once in {run.span(_mean_gap([stall.progress for stall in state.stalls]))}"
            likely = "a busy file system, or a starved data loader"
        moves = "the step time rises" if pace.speed(slow) > pace.speed(normal) else "throughput falls"
        step_s, last = pace.seconds_per_step, state.stalls[-1]
        lost_s = None if step_s is None else round(state.extra * step_s, 1)
        if lost_s is None:
            cost = f"The last {run.span(steps)} took {1 + state.extra / steps:.1f} times as long as they needed to"
        else:
            cost = f"{duration(lost_s)} lost in the last {run.span(steps)}"
        phase = step_s and run.slow_phase(last.sample, step_s * last.slowness / normal)
        return Finding(
            severity=severity,
            summary=f"{when}, {moves} {pace.change(normal, slow)}, costing {share:.0%} of wall time",
            evidence={"period_steps": period, **pace.evidence(normal, slow)},
            cost=cost,
            advice=phase or f"Likely {likely}. Profile one slow step",
            time_lost_s=lost_s,
            time_lost_fraction=share,
            magnitude=share,
            quotes=[stall.sample.quote for stall in state.stalls[-3:]],
            onset_step=state.since,
            metric=pace.metric,
            normal=pace.band(normal),
        )


def _calm(stalls: list[Stall]) -> int:
    """The readings without a stall that show these to have stopped. Irregular stalls leave long gaps by chance."""
    gaps, least = (5, 30) if _is_regular(stalls) else (12, 100)
    return max(least, gaps * _mean_gap([stall.reading for stall in stalls]))


def _is_regular(stalls: list[Stall]) -> bool:
    return len(stalls) > 1 and _recur(stalls, len(stalls), RECURRENCES[1].jitter)


def _recur(stalls: list[Stall], times: int, jitter: float) -> bool:
    if len(stalls) < times:
        return False
    gaps = _gaps(stalls[-times:])
    period = max(1, median(gaps))
    # A gap of two periods is no miss: an excused report can hide a stall.
    return all(min(abs(gap - period), abs(gap - 2 * period)) <= jitter * period for gap in gaps)


def _period(stalls: list[Stall]) -> int:
    """The mean gap, counting those stalls too that an excused report hid."""
    gaps = _gaps(stalls)
    usual = max(1, median(gaps))
    return max(1, round(sum(gaps) / sum(max(1, round(gap / usual)) for gap in gaps)))


def _gaps(stalls: list[Stall]) -> list[int]:
    return [later.progress - earlier.progress for earlier, later in pairwise(stalls)]


def _mean_gap(places: list[int]) -> int:
    return max(1, round((places[-1] - places[0]) / (len(places) - 1))) if len(places) > 1 else 1
