"""The evaluation loss stays well above its best while the training loss falls. By default it interrupts nobody."""

import math
from collections.abc import Container, Iterable

from msgspec import Struct

from alerter.plugin import Finding, Point, Recovery, Rule, RunView, Sample, SeriesKey, Severity, Traits, Verdict, number

EVALUATIONS = 3  # in a row, since one is noisy
WORSE = 0.1  # of the best evaluation loss; and the training loss must have fallen by as much since


class Overfitting(Rule):
    name = "overfitting"
    traits = Traits(deed="overfitted", is_acceptable=True)

    class State(Struct):
        best: Point | None = None
        training_loss: float | None = None  # its level at that time
        worse: int = 0  # evaluations in a row
        last: float | None = None
        regime: int = 0

    state: State

    def metrics(self) -> tuple[str, ...]:
        return ("eval_loss",)

    def series_in(self, metrics: Container[str], run: RunView) -> Iterable[SeriesKey]:
        return (SeriesKey("loss"),)

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        state, value, losses = self.state, sample.metrics["eval_loss"], run.series("loss")
        if not math.isfinite(value) or value == state.last or losses is None or run.reinforcement:
            return None
        training_loss, best, state.last = losses.recent_level, state.best, value
        if best is None or value < best.value or state.regime != losses.regime:
            self.state = self.State(Point(value, sample), training_loss, 0, value, losses.regime)
            return Recovery(f"The evaluation loss is at a new best, {number(value)}.")
        state.worse = state.worse + 1 if value > best.value + WORSE * self.strictness * abs(best.value) else 0
        if state.worse < EVALUATIONS or state.training_loss is None or training_loss is None:
            return (
                None if state.worse else Recovery(f"The evaluation loss is back at {number(value)}.", calm=EVALUATIONS)
            )
        if training_loss > state.training_loss - WORSE * abs(state.training_loss):
            return None
        now = Point(value, sample)
        return Finding(
            severity=Severity.INFO,
            summary=f"The evaluation loss has risen from its best of {number(best.value)} at {best.where} "
            f"to {number(value)} at {now.where}, while the training loss still falls",
            evidence={"metric": "eval_loss"} | best.evidence("best") | now.evidence("value"),
            cost=f"The last {run.work(max(1, run.progress - best.sample.progress))} have not improved on it",
            advice=f"Likely overfitting: keep the checkpoint nearest to {best.where}, and stop early",
            magnitude=value - best.value,
            quotes=[best.sample.quote, sample.quote],
            onset_step=best.sample.progress,
            metric="eval_loss",
        )

    def outlook(self, run: RunView) -> str | None:
        best, last = self.state.best, self.state.last
        if best is None or last is None:
            return None
        limit = number(best.value + WORSE * self.strictness * abs(best.value))
        return f"eval_loss is {number(last)}; its best was {number(best.value)}; it takes {EVALUATIONS} above {limit}"
