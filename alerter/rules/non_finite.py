"""The loss is NaN or infinite, or the gradient norm stays so.

A first NaN loss is reported at once. What healthy runs also print must last: an infinite loss (a CTC batch with no
alignment), a NaN on a skipped step or in a run that has shrugged one off before, and any NaN gradient norm.
Where a log prints no total, the loss is the sum of its parts.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

from msgspec import Struct, field

from alerter.figures import number
from alerter.model import Finding, Quote, Recovery, Sample, Severity, Traits
from alerter.rules.latch import STRICTNESS, Latch
from alerter.rules.loss_scaler import skips
from alerter.rules.progress import point, span
from alerter.rules.protocol import Rule, RuleSettings, Verdict
from alerter.rules.view import RunView

LOSS_REPORTS = 3  # in a row, where one is not proof
DEAD_NORM_REPORTS = 5  # NaN norms in a row, with no live loss among them
HIDDEN_NAN_REPORTS = 2  # the same, where a loss that had gradients is now exactly 0, as a Trainer prints NaN
LIVE_NORM_REPORTS = 30  # with a live loss: fp16 runs print a NaN norm for each skipped step, or any average holding one
NEAR_STEPS = 20  # reports further apart than this may each hold one skipped step, and be healthy
OPENING_STEPS = 40  # a loss scale that starts at 2^32 may take this long to find its level
BAR_OPENING_STEPS = 130  # a bar shows NaN until its first update, which may accumulate this many batches
MOST_PARTS = 50  # garbage can print no end of names
CALM = 20  # finite reports that end the incident


@lru_cache(maxsize=256)
def _is_part(name: str) -> bool:
    return "loss" in name and "scale" not in name and not name.startswith(("eval", "val_", "test", "best"))


@dataclass(slots=True)  # written at every report, which is slow in a Struct
class Streak:
    """Non-finite values of one metric in a row."""

    length: int = 0
    onset: int = 0
    first: Quote | None = None
    finite: float | None = None  # the last value that was

    def extend(self, sample: Sample, run: RunView) -> None:
        if not self.length:
            self.onset, self.first = run.progress, Quote(sample.line, sample.text)
        self.length += 1


class NonFinite(Rule):
    name = "non_finite"
    traits = Traits(deed="went NaN or infinite")

    class State(Struct):
        loss: Streak = field(default_factory=Streak)
        norm: Streak = field(default_factory=Streak)
        joined_at: int | None = None  # the launch's count of reports, at the first that this state saw
        dead_norms: int = 0  # non-finite norms since the loss last moved
        shrugged: bool = False  # the loss has been non-finite and come back
        parts: set[str] = set()  # of a loss that is printed without its total: those that have been finite
        latch: Latch = field(default_factory=Latch)

    settings: RuleSettings
    state: State

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        state, loss, norm = self.state, sample.metrics.get("loss"), sample.metrics.get("grad_norm")
        if state.joined_at is None:
            state.joined_at = run.launch.reports
        if loss is None:
            loss = self._unprinted_loss(sample, run)
        if loss is not None:
            if not math.isfinite(loss):
                return self._judge_loss(loss, sample, run)
            if state.dead_norms and loss and loss != state.loss.finite:
                state.dead_norms = 0
            if state.loss.length:
                state.loss.length, state.shrugged = 0, state.loss.finite is not None
            state.loss.finite = loss
        if norm is not None:
            if not math.isfinite(norm):
                return self._judge_norm(norm, sample, run)
            state.norm.length, state.norm.finite, state.dead_norms = 0, norm, 0
        if state.latch.open and not state.loss.length and not state.norm.length and state.latch.settle(CALM):
            return Recovery("The numbers are finite again.")
        return None

    def on_accept(self, run: RunView) -> None:
        self.state.latch.accept()

    def blind(self, run: RunView) -> str | None:
        seen = self.state.parts or "loss" in run.latest or "grad_norm" in run.latest
        return None if seen else "the log prints no loss or grad_norm"

    def _unprinted_loss(self, sample: Sample, run: RunView) -> float | None:
        """Megatron leaves a NaN loss off the line, and counts it instead."""
        if sample.metrics.get("number_of_nan_iterations"):
            return math.nan
        return None if "loss" in run.latest else self._sum_of_parts(sample)

    def _sum_of_parts(self, sample: Sample) -> float | None:
        """A part that has never been finite, beside others that are, is a term that this run does not use."""
        parts = {name: value for name, value in sample.metrics.items() if _is_part(name)}
        known = self.state.parts
        if len(known) < MOST_PARTS:
            known.update(name for name, value in parts.items() if math.isfinite(value))
        values = [value for name, value in parts.items() if name in known or not known]
        return sum(values) if values else None

    def _saw_launch_begin(self, run: RunView) -> bool:
        """The rule may have been turned on since, and a log may begin in the middle of a launch."""
        launch = run.launch
        is_whole = launch.announced or (launch.first_step or 0) <= max(1, launch.stride)
        return is_whole and (self.state.joined_at or 0) <= 1

    def _needed(self, reports: int) -> int:
        return round(reports * STRICTNESS[self.settings.sensitivity])

    def _judge_loss(self, value: float, sample: Sample, run: RunView) -> Finding | None:
        state, streak = self.state, self.state.loss
        streak.extend(sample, run)
        skipped = (skips(sample.metrics) or 0) > 0
        opening = BAR_OPENING_STEPS if sample.bar else OPENING_STEPS if skipped else 0
        if streak.finite is None and run.progress - streak.onset < opening:
            return None
        # At step 0 there may be nothing to average yet, and one part of a loss may have had nothing to measure.
        is_whole = run.progress > 0 and ("loss" in sample.metrics or run.reinforcement)
        proof = math.isnan(value) and is_whole and not skipped and not state.shrugged
        if proof or streak.length >= self._needed(LOSS_REPORTS):
            return self._trip(Severity.CRITICAL, "loss", value, streak, sample, run)
        state.latch.waver()
        return None if state.latch.loud else self._trip(Severity.INFO, "loss", value, streak, sample, run)

    def _judge_norm(self, value: float, sample: Sample, run: RunView) -> Finding | None:
        state, streak = self.state, self.state.norm
        streak.extend(sample, run)
        state.dead_norms += 1
        steps = run.progress - streak.onset
        if streak.finite is None and steps < OPENING_STEPS and state.loss.finite != 0:
            return None
        is_hidden_nan = state.loss.finite == 0 and streak.finite is not None and not run.reinforcement
        if state.dead_norms >= self._needed(HIDDEN_NAN_REPORTS if is_hidden_nan else DEAD_NORM_REPORTS):
            return self._trip(Severity.CRITICAL, "grad_norm", value, streak, sample, run)
        if streak.length >= self._needed(LIVE_NORM_REPORTS):
            near = 0 < steps <= NEAR_STEPS * streak.length and sample.step is not None
            return self._trip(Severity.WARNING if near else Severity.INFO, "grad_norm", value, streak, sample, run)
        return None

    def _trip(
        self, severity: Severity, metric: str, value: float, streak: Streak, sample: Sample, run: RunView
    ) -> Finding | None:
        summary = f"The {'loss' if metric == 'loss' else 'gradient norm'} is {number(value)}"
        summary += f" {'at' if streak.length == 1 else 'since'} {point(streak.onset, run)}"
        likely = "Likely too high a learning rate, a bad batch, or fp16 overflow."
        if streak.finite is not None:
            summary += f", after being {number(streak.finite)}"
        elif self._saw_launch_begin(run):
            summary += ", and has never been finite in this launch"
            likely = "Likely bad input data, a damaged checkpoint, or fp16 overflowing in the forward pass."
        lasting = severity is not Severity.INFO and streak.length > 1
        quotes = [Quote(sample.line, sample.text)]
        finding = Finding(
            severity=severity,
            summary=summary,
            evidence={"metric": metric, "value": value, "reports": streak.length},
            cost=f"Nothing has been learned for {span(run.progress - streak.onset + 1, run)}." if lasting else "",
            advice=f"{likely} Unless it is finite again soon, stop the job: what it saves from now on is unsafe.",
            rollback=True,
            quotes=[streak.first, *quotes] if streak.first and streak.length > 1 else quotes,
            onset_step=streak.onset,
            metric=metric,
        )
        return self.state.latch.trip(finding)
