"""The learning rate or the gradient is 0, and nothing improves.

Either may be only misreported: DeepSpeed prints a norm of 0 for a model that learns well. So the loss decides.
"""

import math
from collections.abc import Container, Iterable

from msgspec import Struct

from alerter.plugin import (
    Finding,
    Record,
    Recovery,
    Relations,
    Rule,
    RunView,
    Sample,
    SeriesKey,
    Severity,
    Topic,
    Traits,
    Verdict,
    count,
    median,
)

REPORTS = 60  # in a row, by which a loss that is going to fall has shown it
ROUNDED_S = 300.0  # a rate that may only be rounded to 0 is given so long, however many reports that is
_CAUSES = {
    "lr": ("The learning rate", "Check the scheduler: its length may be 0, or already used up"),
    "grad_norm": ("The gradient norm", "Likely no trainable weight reaches the loss, or every label or advantage is 0"),
}


class Zeros(Struct):
    first: Sample
    losses: list[float] = []  # the first few beside them, and the latest few
    reports: int = 0


class NotLearning(Rule):
    name = "not_learning"
    traits = Traits(deed="learned nothing")
    relations = Relations(topic=Topic.INSTABILITY, explains=(Topic.INSTABILITY,), lead_in="learning stopped")

    class State(Struct):
        zeros: dict[str, Zeros] = {}  # by metric

    state: State

    def metrics(self) -> tuple[str, ...]:
        return tuple(_CAUSES)

    def series_in(self, metrics: Container[str], run: RunView) -> Iterable[SeriesKey]:
        return (SeriesKey("loss"),)

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        metrics, zeros = sample.metrics, self.state.zeros
        if not zeros and metrics.get("lr", 1.0) and metrics.get("grad_norm", 1.0):
            return None
        for metric in _CAUSES.keys() & metrics.keys():
            if metrics[metric]:
                zeros.pop(metric, None)
            else:
                _count(zeros.setdefault(metric, Zeros(sample)), run)
        flat = [metric for metric in _CAUSES if metric in zeros and self._is_flat(metric, zeros[metric], run)]
        return self._finding(flat, sample, run) if flat else None

    def while_open(self, record: Record | None, run: RunView) -> Verdict:
        is_report = isinstance(record, Sample) and not _CAUSES.keys().isdisjoint(record.metrics)
        return Recovery("The run is learning again.", calm=REPORTS // 3) if is_report else None

    def on_accept(self, run: RunView) -> None:
        """The zeros are still there, and must end before more of them are news."""

    def outlook(self, run: RunView) -> str | None:
        zeros = [
            f"{metric} has been 0 for {count(each.reports, 'report')}" for metric, each in self.state.zeros.items()
        ]
        return f"{', '.join(zeros) or 'neither lr nor grad_norm is 0'}; it takes {round(REPORTS * self.strictness)}"

    def _is_flat(self, metric: str, zeros: Zeros, run: RunView) -> bool:
        if zeros.reports < REPORTS * self.strictness or len(zeros.losses) < REPORTS // 2:
            return False
        # A rate is often printed with too few digits, and a norm by a rank that does not have it.
        other = run.latest.get("grad_norm" if metric == "lr" else "lr")
        is_corroborated = other == 0 or (metric == "grad_norm" and not any(zeros.losses))
        lasted_s = (run.progress - zeros.first.progress) * (run.printed_step_time or math.inf)
        if metric == "lr" and not is_corroborated and lasted_s < ROUNDED_S * self.strictness:
            return False
        half = len(zeros.losses) // 2
        early, late = sorted(zeros.losses[:half]), sorted(zeros.losses[half:])
        noise = (early[half * 3 // 4] - early[half // 4]) / 2
        has_fallen = median(late) < median(early) - noise
        losses = run.series("loss")
        has_learned = run.launch.resumed or (losses is not None and losses.has_improved)
        return not has_fallen and (is_corroborated or not has_learned)

    def _finding(self, flat: list[str], sample: Sample, run: RunView) -> Finding:
        first = max((self.state.zeros[metric].first for metric in flat), key=lambda each: each.progress)
        subject = "The learning rate and the gradient norm have" if len(flat) > 1 else f"{_CAUSES[flat[0]][0]} has"
        return Finding(
            severity=Severity.WARNING,
            summary=f"{subject} been 0 since {first.where}, and the loss has not fallen",
            evidence={"zero": list(flat)},
            cost=f"The last {run.work(max(1, run.progress - first.progress))} have likely changed nothing",
            advice=_CAUSES[flat[0]][1],
            quotes=[first.quote, sample.quote],
            onset_step=first.progress,
            metric="loss",
        )


def _count(zeros: Zeros, run: RunView) -> None:
    zeros.reports += 1
    if (loss := run.latest.get("loss")) is not None and loss == loss:
        zeros.losses.append(loss)
        del zeros.losses[REPORTS // 2 : len(zeros.losses) - REPORTS // 2]
