"""Speed is clearly and lastingly below the run's own normal, or has been sinking all along.

Normal learns nothing while the run is slow, so that a slowdown of days never becomes it.
"""

from collections.abc import Container, Iterable

from msgspec import Struct

from alerter.plugin import (
    SLOWNESS,
    Criteria,
    Doubt,
    Excursion,
    Finding,
    Hold,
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
    beyond_limit,
    duration,
    median,
    number,
)

# Sizes are extra time per step, so 1.0 is half the speed.
DIP = Criteria(size=0.28, brevity=16, margin=1.2)
# A stopwatch also times all that the log does not mention, and an RL step grows with the policy's answers.
LOOSE_DIP = Criteria(size=0.7, brevity=8, margin=1.2)
NOTICED = Criteria(size=0.15, brevity=8, margin=1.0)  # recorded, and no more
CREEP = Criteria(size=0.4, brevity=20, margin=1.5)
LEAST_LOST_S = 60.0  # before anybody is told, unless the dip has outlasted the detector's longest window
COSTLY_S = 1800.0  # lost, after which even a loose measure is believed
EVEN = 0.03  # noise below which a loose measure times nothing but the steps, and is believed sooner
NO_WORK = 100.0  # times as fast as the rest: first steps that quick were skipped, as on a resume
IDLE = 4.0  # times the normal step: a costly dip then leaves the GPUs mostly idle, which is critical
CALM = (30, 200)  # readings back at normal that end a dip: as many as it lasted, within these bounds


class ThroughputDip(Rule):
    name = "throughput_dip"
    traits = Traits(deed="slowed down", is_acceptable=True)
    relations = Relations(
        topic=Topic.SLOWDOWN, explains=(Topic.SLOWDOWN,), lead_in="the run slowed down", forms_habits=True
    )

    class Settings(RuleSettings, frozen=True, kw_only=True):
        below: float | None = None  # a fixed limit, which a single report breaks

    class State(Struct):
        since: int = 0  # the progress at which the present dip began
        step_s: float | None = None  # the time of a step before it
        extra: float = 0.0  # the time that it has cost, in such steps
        length: int = 0  # in readings
        has_samples: bool = False

    settings: Settings
    state: State

    def metrics(self) -> tuple[str, ...]:
        return () if self.settings.below is None else ("tokens_per_s", "samples_per_s")

    def series_in(self, metrics: Container[str], run: RunView) -> Iterable[SeriesKey]:
        return SeriesKey(SLOWNESS), SeriesKey("response_length")

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        metric, unit = ("tokens_per_s", "tok/s") if run.has("tokens_per_s") else ("samples_per_s", "samples/s")
        if metric == "samples_per_s" and not self.state.has_samples:
            self.state.has_samples = True  # the tokens may yet follow, on a line of their own
            return None
        limit, speed = self.settings.below, sample.metrics.get(metric)
        if limit is None or speed is None or not speed < limit:
            return None
        finding = beyond_limit(f"Throughput in {unit}", metric, speed, "below", limit)
        finding.advice = _advice(sample, None, run)
        return finding

    def on_excursion(self, series: Series, run: RunView) -> Verdict:
        if series.metric != SLOWNESS:
            return None
        if series.jumps.excursion and (finding := self._judge_dip(series, series.jumps.excursion, run)):
            return finding
        creep = series.drifts.excursion
        return self._judge_creep(series, creep, run) if creep and series.is_new_block else None

    def while_open(self, record: Record | None, run: RunView) -> Verdict:
        series = run.series(SLOWNESS)
        if series is None or not series.has_value_from(record):
            return None
        if series.is_held:
            return Doubt()
        calm, pace = min(max(CALM[0], self.state.length), CALM[1]), run.pace
        verb = "has settled" if series.jumps.has_settled else "is back"
        return Recovery(f"Speed {verb} at {number(pace.speed(series.profile.last or 1.0))} {pace.unit}.", calm=calm)

    def blind(self, run: RunView) -> str | None:
        return run.pace.blind()

    def outlook(self, run: RunView) -> str | None:
        series, pace = run.series(SLOWNESS), run.pace
        if series is None or not series.profile.last or not series.jumps.seen:
            return None
        window, slow = series.jumps.trigger(self._criteria(series.latest, run))
        now, normal, limit = (number(pace.speed(each)) for each in (series.profile.last, series.jumps.level, slow))
        return (
            f"speed is {now} {pace.unit}; normal is {normal}; it would have to stay beyond {limit} for {window} reports"
        )

    def _criteria(self, sample: Sample | None, run: RunView) -> Criteria:
        is_loose = run.pace.derived or run.reinforcement or (sample is not None and sample.bar)
        return (LOOSE_DIP if is_loose else DIP).scaled(self.strictness)

    def _judge_dip(self, series: Series, dip: Excursion, run: RunView) -> Finding | None:
        state, jumps, sample = self.state, series.jumps, dip.latest.sample
        normal = max(jumps.level, series.profile.typical or 0.0)  # a fast spell is not what to go back to
        if dip.latest.value > NO_WORK * normal and jumps.seen < CALM[0] / 2:
            return None
        if dip.length == 1:
            state.since, state.extra = sample.progress - run.reading_steps, 0.0
            state.step_s = run.pace.seconds_per_step
        state.extra += run.reading_steps * (dip.latest.value / normal - 1)
        noticed = jumps.unusual(NOTICED.scaled(self.strictness), normal * (1 + NOTICED.size))
        if noticed is None or dip.length < 3:
            return None
        if dip.hold is not Hold.UNTIL_BACK and dip.length < CALM[0] / 2 and dip.latest.value < dip.top / 2:
            return None  # a smoothed speed that is shedding one pause
        lost_s = None if state.step_s is None else state.extra * state.step_s
        is_costly = (lost_s or 0.0) > COSTLY_S * self.strictness
        is_believed = is_costly or (max(jumps.noise, dip.jitter()) < EVEN and (lost_s or 0.0) > COSTLY_S / 5)
        criteria = DIP.scaled(self.strictness) if is_believed and not run.reinforcement else self._criteria(sample, run)
        # A speed that is not printed may go back to the one with which the run began: caches fill, and empty again.
        former = series.profile.levels[0] if run.pace.derived and series.profile.levels else 0.0
        slow = jumps.unusual(criteria, max(normal, former) * (1 + criteria.size))
        has_cost = (
            lost_s is None or lost_s >= LEAST_LOST_S or (dip.length > 100 and not (sample.bar or run.pace.derived))
        )
        is_lasting = dip.length >= CALM[0] / 2 or (is_costly and dip.length >= 5)
        if slow is None or not (has_cost and is_lasting) or _may_be_other_work(dip, run):
            if dip.hold is Hold.UNTIL_BACK:
                return None
            dip.hold, severity, slow = Hold.UNTIL_LEVEL, Severity.INFO, noticed
            if lost_s is not None and lost_s < LEAST_LOST_S / 10:
                return None
        else:
            is_idle = slow > IDLE * normal and is_costly
            dip.hold, severity = Hold.UNTIL_BACK, Severity.CRITICAL if is_idle else Severity.WARNING
        state.length = dip.length
        return self._finding(severity, dip, normal, slow, run)

    def _judge_creep(self, series: Series, creep: Excursion, run: RunView) -> Finding | None:
        """A climb so slow that the normal level has followed it. It counts from the speed with which the run began."""
        levels, criteria = series.profile.levels, CREEP.scaled(self.strictness)
        if (
            run.reinforcement
            or not levels
            or (series.jumps.excursion and series.jumps.excursion.hold is Hold.UNTIL_BACK)
        ):
            return None
        normal = max(series.drifts.level, median(levels[:3]))
        slow = series.drifts.unusual(criteria, normal * (1 + self._criteria(creep.latest.sample, run).size))
        if slow is None or not creep.is_steady() or _may_be_other_work(creep, run):
            return None
        step_s = run.pace.seconds_per_step
        mean = sum(creep.trace) / len(creep.trace)
        since = creep.first.sample.progress
        self.state = self.State(since, step_s and step_s * normal / slow, (run.progress - since) * (mean / normal - 1))
        if self.state.step_s and self.state.extra * self.state.step_s < LEAST_LOST_S:
            return None
        creep.hold = Hold.UNTIL_BACK
        return self._finding(Severity.WARNING, creep, normal, slow, run)

    def _finding(self, severity: Severity, dip: Excursion, normal: float, slow: float, run: RunView) -> Finding:
        state, pace = self.state, run.pace
        steps, extra = max(1, run.progress - state.since), max(0.0, state.extra)
        lost_s = None if state.step_s is None else round(extra * state.step_s, 1)
        if lost_s is None:
            cost = f"The last {run.span(steps)} took {1 + extra / steps:.1f} times as long as they needed to"
        else:
            cost = f"{duration(lost_s)} lost in the last {run.span(steps)}"
        return Finding(
            severity=severity,
            summary=f"Training has slowed by {min(0.99, 1 - normal / slow):.0%}, {pace.change(normal, slow)}, "
            f"since {dip.first.where}",
            evidence=pace.evidence(normal, slow),
            cost=cost,
            advice=_advice(dip.latest.sample, state.step_s and state.step_s * slow / normal, run),
            time_lost_s=lost_s,
            time_lost_fraction=round(extra / (steps + extra), 2),
            magnitude=slow / normal - 1,
            quotes=dip.quotes(),
            onset_step=dip.first.sample.progress,
            metric=pace.metric,
            normal=pace.band(normal),
        )


def _may_be_other_work(dip: Excursion, run: RunView) -> bool:
    """A step that takes longer because it does more is no slowdown."""
    first, latest = dip.first.sample, dip.latest.sample
    is_unnamed = latest.bar and latest.step is None and latest.epoch is None and latest.batch != run.progress
    began_mid_bar = (first.batch or 0) > CALM[0] * run.launch.stride and latest.batches == first.batches
    if is_unnamed and not began_mid_bar:
        return True  # one bar after another, and nothing says that they count the same
    began_with_epoch = first.batch is not None and first.batch <= 3 * run.launch.stride and first.epoch is not None
    if began_with_epoch and latest.epoch == first.epoch:
        return True  # a script may do more in every nth epoch
    lengths = run.series("response_length")
    if lengths is None or lengths.profile.last is None or run.pace.metric == "tokens_per_s":
        return False
    return lengths.jumps.excursion is not None or lengths.profile.last > lengths.drifts.level * (1 + DIP.size)


def _advice(sample: Sample, step_s: float | None, run: RunView) -> str:
    if step_s and (phase := run.slow_phase(sample, step_s)):
        return phase
    if run.job and run.job.has_many_nodes:
        return (
            "Likely a slow node or link, a starved data loader, or a busy file system. Compare GPU use across the nodes"
        )
    return "Likely a starved data loader, a busy file system, or a GPU that is shared or throttled. Look at its use"
