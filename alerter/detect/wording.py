"""Verdicts on a series, in words. Each figure is given with the place where it was printed."""

import math
from typing import Literal

from alerter.detect.detector import Criteria, Detector
from alerter.detect.series import LOSS_PARTS, Series
from alerter.figures import number
from alerter.model import Doubt, Figure, Finding, Recovery, Severity

CALM = 20  # reports back at normal that end an incident
JUMP_REPORTS = 6  # a peak that takes longer than this to come is a climb

_SUBJECTS = {
    "loss": "The loss",
    LOSS_PARTS: "The sum of the losses",
    "grad_norm": "The gradient norm",
    "reward": "The reward",
}


def subject_of(metric: str) -> str:
    return _SUBJECTS.get(metric, metric)


def excursion_finding(series: Series, detector: Detector, severity: Severity) -> Finding:
    """What has happened to a series that is in an excursion. The caller adds the cost and the advice."""
    excursion = detector.excursion
    assert excursion is not None
    peak, latest, normal = excursion.peak, excursion.latest, series.sign * detector.level
    is_sudden = excursion.peaked_at * detector.weight <= JUMP_REPORTS and not detector.keeps_best
    verbs = ("climbed", "jumped") if series.sign > 0 else ("fell", "dropped")
    summary = f"{subject_of(series.metric)} {verbs[is_sudden]} from {number(normal)}"
    summary += f" to {number(peak.value)} at {peak.where}"
    if excursion.onset.where != peak.where:
        summary += f", starting at {excursion.onset.where}"
    if latest.where != peak.where:
        summary += f", and was {number(latest.value)} at {latest.where}"
    evidence: dict[str, Figure] = {"metric": series.metric, "normal": normal, "noise": detector.noise * abs(normal)}
    return Finding(
        severity=severity,
        summary=summary,
        evidence={**evidence, **peak.evidence("peak"), **latest.evidence("value")},
        rollback=True,
        magnitude=detector.rise(excursion.top),
        quotes=excursion.quotes(),
        onset_step=excursion.onset.progress,
        healthy_step=excursion.healthy,
        metric=series.metric,
        normal=series.band(detector),
    )


def excursion_recovery(series: Series, detector: Detector, criteria: Criteria) -> Doubt | Recovery:
    """How a series stands that has just been given a value, for a rule whose incident is open."""
    excursion, subject = detector.excursion, subject_of(series.metric)
    if excursion and (excursion.hold or detector.rise(excursion.values[-1]) > math.log1p(criteria.size)):
        return Doubt()
    if detector.has_settled:
        level = number(series.sign * detector.level)
        note = f"{subject} has not come back, but has settled at {level}, and is now judged from there."
        return Recovery(note, is_back=False)
    note = f"{subject} is back in its usual range, at {number(series.profile.last or 0.0)}."
    return Recovery(note, calm=math.ceil(CALM / series.jumps.weight))


def excursion_outlook(series: Series, detector: Detector, criteria: Criteria) -> str | None:
    """What a rule sees of a series, and what it would take for it to fire."""
    if series.profile.last is None:
        return None
    seen = f"{series.metric} is {number(series.profile.last)}"
    if detector.level == math.inf:
        return f"{seen}; too few values to know what is normal"
    reports, value = detector.trigger(criteria)
    normal, limit = number(series.sign * detector.level), number(series.sign * value)
    return f"{seen}; normal is {normal}; it would have to stay beyond {limit} for {reports} reports"


def beyond_limit(subject: str, metric: str, value: float, side: Literal["below", "above"], limit: float) -> Finding:
    """A fixed limit from the config has been broken."""
    # Rounding must not make it "30, below the limit of 30".
    shown = number(value) if number(value) != number(limit) else str(value)
    return Finding(
        severity=Severity.WARNING,
        summary=f"{subject} is {shown}, {side} the limit of {number(limit)}",
        evidence={"metric": metric, "value": value, side: limit},
        metric=metric,
    )
