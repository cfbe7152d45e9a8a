"""The loss climbs and stays up, runs away, or freezes.

A climb is measured from the best level that the run has held, which no slow drift can drag along with it. A loss
printed with few digits repeats by chance, so it is frozen only after far more equal values than ever before.
"""

import math
from collections.abc import Container, Iterable
from typing import Literal

from alerter.plugin import (
    Criteria,
    Doubt,
    Finding,
    Hold,
    Record,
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
    excursion_finding,
    excursion_outlook,
    excursion_recovery,
    number,
)

CLIMB = Criteria(size=0.16, brevity=20, smoothed_size=0.5, raw_margin=2.4)
IN_WARM_UP = Criteria(size=0.5, brevity=10)  # speech and self-supervised losses give back a third as the rate rises
# For the parts of a loss, and for a metric that rises by design, as a KL does.
RUNAWAY = Criteria(size=2.0, brevity=10, margin=2.0)
FROZEN_REPORTS = 20  # equal values in a row that chance does not explain; a quarter as many for a fall to exactly 0
ROUNDED_TO_ZERO = 0.02  # a loss below this may reach 0 merely by being printed with few digits
BAR_STEPS = 500  # a bar repeats its loss until the next logging step, which is this far off at most in common use


class LossDivergence(Rule):
    name = "loss_divergence"
    traits = Traits(deed="diverged", is_acceptable=True)
    relations = Relations(
        topic=Topic.INSTABILITY,
        explains=(Topic.INSTABILITY,),
        lead_in="the loss began to go wrong",
        precursors=("loss_spike", "grad_spike"),
        forms_habits=True,
        spoils_model=True,
    )

    class Settings(RuleSettings, frozen=True, kw_only=True):
        metric: str = "loss"
        direction: Literal["up", "down"] = "up"  # the way that is worse

    settings: Settings

    def series_in(self, metrics: Container[str], run: RunView) -> Iterable[SeriesKey]:
        return (self._key(run),)

    def on_excursion(self, series: Series, run: RunView) -> Verdict:
        if series.profile.repeats and series.metric == "loss" and (frozen := self._frozen(series, run)):
            return frozen
        climb, drifts = series.drifts.excursion, series.drifts
        if climb is None or not series.is_new_block or series.metric != self._key(run).metric:
            return None
        if drifts.is_falling_back():
            climb.hold = min(climb.hold, Hold.UNTIL_LEVEL)
            return None
        if run.why_unjudged(series.metric):
            return None
        criteria = self._criteria(series, run)
        floor = series.later_level * (1 + criteria.size) if _may_rise(series) else series.harmless(drifts)
        if drifts.unusual(criteria, floor) is None:
            return None
        is_critical = drifts.stays_doubled()
        climb.hold = Hold.UNTIL_BACK if is_critical else Hold.UNTIL_LEVEL
        finding = excursion_finding(series, drifts, Severity.CRITICAL if is_critical else Severity.WARNING)
        finding.cost = (
            f"It has been worse than before for {run.span(max(1, run.progress - climb.first.sample.progress))}"
        )
        if series.is_evaluation:
            finding.advice = (
                "Likely overfitting, if the training loss still falls: keep the best checkpoint, and stop early"
            )
        else:
            finding.likely = "Likely the learning rate is too high, or the data changed"
            finding.advice = "Go back to a checkpoint from before the climb"
        return finding

    def while_open(self, record: Record | None, run: RunView) -> Verdict:
        series = run.series(*self._key(run))
        if series is None or not series.has_value_from(record):
            return None
        is_frozen = series.profile.repeats >= FROZEN_REPORTS // 4
        return Doubt() if is_frozen else excursion_recovery(series, series.drifts, CLIMB)

    def blind(self, run: RunView) -> str | None:
        return run.why_unjudged(self._key(run).metric)

    def outlook(self, run: RunView) -> str | None:
        series = run.series(*self._key(run))
        return excursion_outlook(series, series.drifts, self._criteria(series, run)) if series else None

    def _key(self, run: RunView) -> SeriesKey:
        return SeriesKey(run.stand_in(self.settings.metric), self.settings.direction)

    def _criteria(self, series: Series, run: RunView) -> Criteria:
        criteria = RUNAWAY if _may_rise(series) else IN_WARM_UP if run.is_warming_up else CLIMB
        if series.is_evaluation:  # its data is fixed, so what seems noise in a few values is mostly their fall
            criteria = criteria._replace(margin=1.0)
        return criteria.scaled(self.strictness)

    def _frozen(self, series: Series, run: RunView) -> Finding | None:
        profile, first = series.profile, series.profile.repeated_from
        value, streak = profile.last, (profile.repeats + 1) / self.strictness
        if first is None or run.reinforcement or streak < FROZEN_REPORTS // 4:
            return None
        fell_to_zero = value == 0 and abs(profile.before or 0) > ROUNDED_TO_ZERO
        if not fell_to_zero or profile.has_left_zero:
            is_stale_bar = first.bar and run.progress - first.progress < BAR_STEPS
            never_moved = value != 0 and profile.changes < FROZEN_REPORTS // 2
            is_rounded = (
                value == 0
                and not fell_to_zero
                and (profile.before is not None or run.launch.first_loss != 0 or run.launch.resumed)
            )
            if is_stale_bar or never_moved or is_rounded or streak < max(FROZEN_REPORTS, 10 * profile.longest):
                return None
        lasted, severity = count(profile.repeats + 1, "report"), Severity.CRITICAL
        if value == 0:
            was = "from the start" if profile.before is None else f"after being {number(profile.before)}"
            summary = f"The loss has been exactly 0 for {lasted}, {was}"
            likely = "Likely the weights are NaN and the framework hides it, or every label is masked"
            if profile.before is None:  # with gradients that move, it is a pipeline stage that does not see the loss
                severity = Severity.INFO if _has_live_gradients(run) else Severity.WARNING
        elif _has_flattened(series, first):
            summary, severity = f"The loss has flattened at {value:g}, and has not moved for {lasted}", Severity.INFO
            likely = "Likely the model has converged, or has collapsed to one answer for every input"
        else:
            summary = f"The loss is frozen at {value:g}: it used to move, and has not for {lasted}"
            likely = "Likely every update is being skipped, or the learning rate has reached 0"
        return Finding(
            severity=severity,
            summary=summary,
            evidence={"frozen_at": value, "reports": profile.repeats + 1},
            cost=f"The loss shows no learning for {run.span(max(1, run.progress - first.progress))}",
            advice=f"{likely}. Find out which before it uses more time",
            rollback=True,
            quotes=[first.quote, (series.latest or first).quote],
            onset_step=first.progress,
            metric="loss",
        )


def _may_rise(series: Series) -> bool:
    return not (series.is_evaluation or series.metric == "loss" or series.sign < 0)


def _has_live_gradients(run: RunView) -> bool:
    norms = run.series("grad_norm")
    return run.latest.get("grad_norm", 0.0) > 0 and not (norms and norms.profile.repeats >= FROZEN_REPORTS // 2)


def _has_flattened(series: Series, first: Sample) -> bool:
    """Whether its last move was a slow one, by 1 in some decimal place. A bar's short repeats never arrive."""
    profile = series.profile
    if not ((profile.was_slowing or first.bar) and profile.last and profile.before):
        return False
    place = math.log10(abs(profile.before - profile.last))
    return math.isclose(place, round(place, 0), abs_tol=1e-6)
