"""The loss is NaN or infinite, or the gradient norm stays so.

A first NaN loss is reported at once. What healthy runs also print must last: an infinite loss (a CTC batch with no
alignment), a NaN on a skipped step or in a run that has shrugged one off before, and any NaN gradient norm.
Where a log prints no total, the loss is the sum of its parts.
"""

import math

from msgspec import Struct, field

from alerter.plugin import (
    Cause,
    Finding,
    Point,
    Record,
    Recovery,
    Relations,
    Rule,
    RuleSettings,
    RunView,
    Sample,
    Severity,
    Topic,
    Traits,
    Verdict,
    count,
    is_loss,
    number,
    skipped_steps,
    subject_of,
)

LOSS_REPORTS = 3  # in a row, where one is not proof
DEAD_NORM_REPORTS = 5  # NaN norms in a row with no live loss among them; two, if the loss is now exactly 0
LIVE_NORM_REPORTS = 30  # with a live loss: fp16 runs print a NaN norm for each skipped step, or any average holding one
OPENING_STEPS = 40  # a loss scale that starts at 2^32 may take this long to find its level
BAR_OPENING_STEPS = 130  # a bar shows NaN until its first update, which may accumulate this many batches
CALM = 20  # finite reports that end the incident


class Streak(Struct):
    """Non-finite values of one metric in a row."""

    length: int = 0
    first: Sample | None = None
    healthy: int | None = None  # the progress of the last report before them in which all was finite
    finite: float | None = None  # the last value that was


class NonFinite(Rule):
    name = "non_finite"
    traits = Traits(deed="went NaN or infinite")
    relations = Relations(
        topic=Topic.INSTABILITY,
        explains=(Topic.INSTABILITY, Cause.EXCEPTION),  # many programs raise on NaN
        finality=1,
        spoils_model=True,
        lead_in="NaN appeared",
    )

    class State(Struct):
        loss: Streak = field(default_factory=Streak)
        norm: Streak = field(default_factory=Streak)
        healthy: int | None = None
        joined_at: int | None = None  # the launch's count of reports, at the first that this state saw
        dead_norms: int = 0  # non-finite norms since the loss last moved
        has_recovered: bool = False  # the loss has been non-finite and come back
        is_critical: bool = False  # whether its latest finding was critical
        parts: set[str] = set()  # of a loss that is printed without its total: those that have been finite

    settings: RuleSettings
    state: State

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        state, loss, norm = self.state, sample.metrics.get("loss"), sample.metrics.get("grad_norm")
        if state.joined_at is None:
            state.joined_at = run.reports
        if loss is None:
            loss = self._unprinted_loss(sample, run)
        if loss is not None:
            if not math.isfinite(loss):
                return self._judge_loss(loss, sample, run)
            if state.dead_norms and loss and loss != state.loss.finite:
                state.dead_norms = 0
            if state.loss.length:
                state.loss.length, state.has_recovered = 0, state.loss.finite is not None
            state.loss.finite = loss
        if norm is not None:
            if not math.isfinite(norm):
                return self._judge_norm(norm, sample, run)
            state.norm.length, state.norm.finite, state.dead_norms = 0, norm, 0
        if loss is not None and not state.norm.length:
            state.healthy = sample.progress
        return None

    def on_change(self, run: RunView) -> Verdict:
        """A Trainer hides a NaN loss, so a run may end before a second report has shown it."""
        first, last = self.state.norm.first, run.latest.get("grad_norm", 0.0)
        if not (run.ended and math.isnan(last) and self.state.norm.length and first and first.is_trainer_log):
            return None
        if self.state.is_critical:
            return None
        finding = self._finding(Severity.WARNING, "grad_norm", last, first, run)
        finding.summary += ", and the run ended with no finite one after it"
        finding.cost, finding.advice = "What it saved since then may be all NaN", "Check the final weights"
        return finding

    def while_open(self, record: Record | None, run: RunView) -> Verdict:
        is_measured = isinstance(record, Sample) and (
            "grad_norm" in record.metrics or any(map(is_loss, record.metrics))
        )
        if not is_measured or self.state.loss.length or self.state.norm.length:
            return None
        return Recovery("The numbers are finite again.", calm=CALM)

    def on_accept(self, run: RunView) -> None:
        """The numbers must be finite again before more NaN is news."""

    def blind(self, run: RunView) -> str | None:
        return (
            None
            if self.state.parts or run.has("loss") or run.has("grad_norm")
            else "the log prints no loss or grad_norm"
        )

    def outlook(self, run: RunView) -> str | None:
        longest = max(self.state.loss.length, self.state.norm.length)
        return f"the latest {count(longest, 'report')} were not finite" if longest else "the latest figures are finite"

    def _unprinted_loss(self, sample: Sample, run: RunView) -> float | None:
        """Megatron leaves a NaN loss off the line, and counts it instead."""
        if sample.metrics.get("number_of_nan_iterations"):
            return math.nan
        if run.has("loss"):
            return None
        # A part that has never been finite, beside others that are, is a term that this run does not use.
        parts, known = {name: value for name, value in sample.metrics.items() if is_loss(name)}, self.state.parts
        if len(known) < 50:  # garbage can print no end of names
            known.update(name for name, value in parts.items() if math.isfinite(value))
        values = [value for name, value in parts.items() if name in known or not known]
        return sum(values) if values else None

    def _extend(self, streak: Streak, sample: Sample) -> int:
        """Count the report in, and give the progress since the streak began."""
        if not streak.length or streak.first is None:
            streak.first, streak.healthy = sample, self.state.healthy
        streak.length += 1
        return sample.progress - streak.first.progress

    def _judge_loss(self, value: float, sample: Sample, run: RunView) -> Verdict:
        streak, is_skipped = self.state.loss, (skipped_steps(sample.metrics) or 0) > 0
        steps = self._extend(streak, sample)
        if streak.finite is None and steps < (BAR_OPENING_STEPS if sample.bar else OPENING_STEPS if is_skipped else 0):
            return None
        # At step 0 there may be nothing to average yet, and one part of a loss may have had nothing to measure.
        is_whole = sample.progress > 0 and ("loss" in sample.metrics or run.reinforcement)
        is_proof = math.isnan(value) and is_whole and not is_skipped and not self.state.has_recovered
        is_lasting = streak.length >= round(LOSS_REPORTS * self.strictness)
        return self._finding(Severity.CRITICAL if is_proof or is_lasting else Severity.INFO, "loss", value, sample, run)

    def _judge_norm(self, value: float, sample: Sample, run: RunView) -> Verdict:
        state, streak = self.state, self.state.norm
        steps = self._extend(streak, sample)
        state.dead_norms += 1
        if streak.finite is None and steps < OPENING_STEPS and state.loss.finite != 0:
            return None
        is_hidden_nan = state.loss.finite == 0 and streak.finite is not None and not run.reinforcement  # by a Trainer
        if state.dead_norms >= round((2 if is_hidden_nan else DEAD_NORM_REPORTS) * self.strictness):
            return self._finding(Severity.CRITICAL, "grad_norm", value, sample, run)
        if streak.length < round(LIVE_NORM_REPORTS * self.strictness):
            return None
        # Reports that are far apart may each hold one skipped step, and be healthy.
        is_dense = 0 < steps <= OPENING_STEPS / 2 * streak.length and sample.step is not None
        return self._finding(Severity.WARNING if is_dense else Severity.INFO, "grad_norm", value, sample, run)

    def _finding(self, severity: Severity, metric: str, value: float, sample: Sample, run: RunView) -> Finding:
        streak, launch = self.state.loss if metric == "loss" else self.state.norm, run.launch
        first, self.state.is_critical = streak.first or sample, severity is Severity.CRITICAL
        summary = f"{subject_of(metric)} is {number(value)} {'at' if streak.length == 1 else 'since'} {first.where}"
        likely = "Likely too high a learning rate, a bad batch, or an overflow"
        # The rule may have been turned on since the launch began, and a log may begin in the middle of one.
        saw_start = (launch.announced or (launch.first_step or 0) <= max(1, launch.stride)) and (
            self.state.joined_at or 0
        ) <= 1
        if streak.finite is not None:
            summary += f", after being {number(streak.finite)}"
        elif saw_start:
            summary += ", and has never been finite in this launch"
            likely = "Likely bad input data, a damaged checkpoint, or an overflow in the forward pass"
        is_lasting = severity is not Severity.INFO and streak.length > 1
        at_least = "at least " if run.stride > 1 else ""  # it may have begun between two reports
        wasted = f"Nothing has been learned for {at_least}{run.span(sample.progress - first.progress + 1)}"
        return Finding(
            severity=severity,
            summary=summary,
            evidence={"metric": metric, **Point(value, sample).evidence("value"), "reports": streak.length},
            cost=wasted if is_lasting else "",
            likely=likely,
            advice="Unless it is finite again soon, stop the job: what it saves from now on is unsafe",
            rollback=True,
            quotes=list(dict.fromkeys([first.quote, sample.quote])),
            onset_step=first.progress,
            healthy_step=streak.healthy,
            metric=metric,
        )
