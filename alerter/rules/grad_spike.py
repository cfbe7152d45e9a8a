"""The gradient norm explodes, at once or steadily, or is absurd from the start.

Clipping takes care of a lone large gradient, however large. So a burst must last, or take the loss with it.
"""

import math
from collections.abc import Container, Iterable

from alerter.plugin import (
    Criteria,
    Finding,
    Hold,
    Point,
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
    beyond_limit,
    excursion_finding,
    excursion_outlook,
    excursion_recovery,
    number,
    subject_of,
)

BURST = Criteria(size=2.7, brevity=4, margin=2.0, longest=33)
LONE = Criteria(size=9.0, brevity=0, margin=1.2, longest=1)  # recorded, and a warning only if the loss follows
FOLLOWING = Criteria(size=0.04, brevity=1, margin=1.2, youth=0)  # of the loss: too little to be a spike by itself
GROWTH = Criteria(size=19.0, brevity=2, margin=1.5)  # healthy norms drift up severalfold as the learning rate decays
RAMP_REPORTS = 100  # early in a warm-up the norm ramps steeply, and only the loss can tell of harm
ABSURD = 1e7  # beyond the norm of any model that learns, even one that prints it with an fp16 loss scale in it

LIKELY = "Likely too high a learning rate or a run of bad data"
ADVICE = "Check that gradients are clipped; if the loss does not come back, go back to a checkpoint and lower the rate"


class GradSpike(Rule):
    name = "grad_spike"
    traits = Traits(deed="had exploding gradients")
    relations = Relations(
        topic=Topic.INSTABILITY, explains=(Topic.INSTABILITY,), lead_in="the gradient norm shot up", forms_habits=True
    )

    class Settings(RuleSettings, frozen=True, kw_only=True):
        above: float | None = None  # a fixed limit, besides the learned one

    settings: Settings

    def metrics(self) -> tuple[str, ...]:
        return ("grad_norm",)

    def series_in(self, metrics: Container[str], run: RunView) -> Iterable[SeriesKey]:
        return SeriesKey("grad_norm"), SeriesKey("loss")

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        norm, limit = sample.metrics["grad_norm"], self.settings.above
        if limit is not None and limit < norm < math.inf:
            return _advised(beyond_limit(subject_of("grad_norm"), "grad_norm", norm, "above", limit))
        return self._absurd(sample, run) if ABSURD < norm < math.inf else None

    def on_excursion(self, series: Series, run: RunView) -> Verdict:
        norms = run.series("grad_norm")
        if norms is None or (run.is_warming_up and norms.count < RAMP_REPORTS):
            return None
        if series is not norms:
            return self._followed(norms, series, run)
        # A model that has fitted its data has hardly any gradient until a hard batch comes.
        floor = norms.profile.start if norms.profile.start > ABSURD**0.5 * norms.jumps.level else -math.inf
        floor = max(floor, 2 * (norms.profile.typical or 0.0))
        for detector, criteria in ((norms.jumps, BURST), (norms.drifts, GROWTH)):
            criteria = criteria._replace(brevity=6 * criteria.brevity) if run.reinforcement else criteria
            if detector.excursion and detector.unusual(criteria.scaled(self.strictness), floor) is not None:
                is_ramp = run.is_warming_up or detector.excursion.values[-1] < GROWTH.size * norms.profile.start
                if detector is norms.drifts and is_ramp:
                    continue
                detector.excursion.hold = Hold.UNTIL_LEVEL
                return _advised(excursion_finding(norms, detector, Severity.WARNING))
        burst = norms.jumps.excursion
        if burst and burst.length == 1 and norms.jumps.unusual(LONE.scaled(self.strictness), floor) is not None:
            return _advised(excursion_finding(norms, norms.jumps, Severity.INFO))
        return None

    def while_open(self, record: Record | None, run: RunView) -> Verdict:
        norms = run.series("grad_norm")
        if norms is None or not norms.has_value_from(record):
            return None
        has_grown = norms.drifts.has_settled or (norms.drifts.excursion and norms.drifts.excursion.hold)
        return excursion_recovery(norms, norms.drifts if has_grown else norms.jumps, BURST)

    def outlook(self, run: RunView) -> str | None:
        norms = run.series("grad_norm")
        return excursion_outlook(norms, norms.jumps, BURST.scaled(self.strictness)) if norms else None

    def _followed(self, norms: Series, losses: Series, run: RunView) -> Finding | None:
        """A burst of any length, with which the loss has risen."""
        burst, rise = norms.jumps.excursion, losses.jumps.excursion
        if burst is None or rise is None or rise.length < 3 or run.reinforcement:
            return None
        if norms.jumps.rise(burst.top) <= norms.jumps.limit(0, LONE.scaled(self.strictness)):
            return None
        if losses.jumps.unusual(FOLLOWING.scaled(self.strictness), losses.harmless(losses.jumps)) is None:
            return None
        burst.hold = Hold.UNTIL_LEVEL
        finding = excursion_finding(norms, norms.jumps, Severity.WARNING)
        change = f"from {number(losses.jumps.level)} to {number(rise.peak.value)} at {rise.peak.where}"
        finding.summary += f"; the loss followed, {change}"
        return _advised(finding)

    def _absurd(self, sample: Sample, run: RunView) -> Finding | None:
        norms, losses = run.series("grad_norm"), run.series("loss")
        if norms is None or norms.count < 10 or min(norms.profile.start, norms.jumps.level) < ABSURD:
            return None
        if losses and losses.has_improved:
            return None
        norm = Point(sample.metrics["grad_norm"], sample)
        return Finding(
            severity=Severity.WARNING,
            summary=f"The gradient norm has been huge from the start, and is {number(norm.value)} at {norm.where}",
            evidence={"metric": "grad_norm"} | norm.evidence("value"),
            cost="Clipping leaves almost nothing of such a gradient, and the loss has not fallen",
            advice="Likely weights that were not initialised or loaded, or inputs that are not scaled",
            metric="grad_norm",
        )


def _advised(finding: Finding) -> Finding:
    finding.likely, finding.advice = LIKELY, ADVICE
    return finding
