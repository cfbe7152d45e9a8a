"""Makes records of readings, settling from earlier lines what one line cannot say.

All that is remembered is in `LineContext`, which is stored with the parser's state and starts afresh at each launch.
"""

import math
import re
from collections.abc import Sequence

from msgspec import Struct, field

from alerter.model import Event, EventKind, Record, Sample
from alerter.parsing.context.inference import OpeningNumber, TimeField, UnmarkedEvaluations, UntitledBars
from alerter.parsing.context.losses import LossChooser
from alerter.parsing.grammar.claims import Claim
from alerter.parsing.grammar.readings import Kind, Reading
from alerter.parsing.grammar.shapes import read_count

_HEADING_REACH = 100  # lines; OLMo and Composer print a metric a line under each step, dozens of them
_FRAGMENT_REACH = 12  # lines after a loss; further on, a lone `lr: 0.1` is likely the next run's config
_MIN_BARE_TOTAL = 20  # `Step 2/5` with nothing else is a stage of a script
_NAMES_TRAINING = re.compile(r"(?i)train|step|iter|update")
_TRAINER_KEYS = ("'learning_rate': ", "'eval_runtime': ", "'epoch': 0.0")  # a long epoch is rounded to 0.0


class Heading(Struct):
    line: int
    step: int | None
    total: int | None
    has_loss: bool = False

    def give_step_to(self, sample: Sample) -> None:
        """Give the sample this step. A second loss is a later step's, whose heading was not printed."""
        if "loss" in sample.metrics:
            self.step = None if self.has_loss else self.step
            self.has_loss = True
        sample.step, sample.total = self.step, self.total


class LineContext(Struct):
    """What one launch's earlier lines have shown."""

    losses: LossChooser = field(default_factory=LossChooser)
    last_step: int = 0
    last_total: int | None = None
    planned: int | None = None  # the total, where it was announced before the reports
    epoch: float | None = None  # None also in a run of one epoch, whose counters cannot start again
    heading: Heading | None = None  # which the next lines belong to
    headings_lead: bool | None = None  # rather than follow the figures that they count; None until the first
    opening_number: OpeningNumber = field(default_factory=OpeningNumber)
    time_field: TimeField = field(default_factory=TimeField)
    bars: UntitledBars = field(default_factory=UntitledBars)
    unmarked: UnmarkedEvaluations = field(default_factory=UnmarkedEvaluations)

    def expects(self, line: int) -> bool:
        if self.heading and line - self.heading.line > _HEADING_REACH:
            self.heading = None
        return self.heading is not None

    def total_at(self, step: int) -> int | None:
        """The announced total, unless the run has gone past it."""
        return self.planned if self.planned and step <= self.planned else None

    def follows(self, reading: Reading, step: int, total: int | None, line: int) -> bool:
        """The short way for most reports: a plain one like the last, in a run with no epochs. Else use `read`."""
        if self.epoch is None and self.heading is None and not self.bars.total and self.losses.repeats(reading.claim):
            self.last_step, self.last_total, self.losses.line = step, total, line
            return True
        return False

    def read(self, reading: Reading, values: Sequence[str], sample: Sample) -> Sequence[Record]:
        """Fill in the counters of `sample`, and give the records that it amounts to."""
        reading.counters.fill(sample, values)
        if reading.gauges.elapsed and math.isfinite(elapsed := reading.gauges.elapsed.read(values)):
            sample.elapsed = elapsed
        sample.bar = reading.is_bar
        sample.is_trainer_log = sample.epoch is not None and not reading.counters.within_epoch and _is_trainers(sample)
        if reading.claim:
            return self._loss(sample, reading, reading.claim, values)
        match reading.kind:
            case Kind.EVALUATION:
                return self._evaluation(sample, reading)
            case Kind.PLAN:
                self.planned = read_count(values[reading.gauges.metrics["planned_steps"].index])
            case Kind.HEADING:
                return self._heading(sample, reading, values)
            case Kind.BARE_BAR:
                is_training = self.bars.is_training(sample.batch or 0, sample.batches or 0, self.losses.is_counted)
                sample.names_training = sample.text.lstrip().lower().startswith("train")
                return (sample if is_training else _evaluation_event(sample, sample.batch, sample.batches),)
            case Kind.OTHER_BAR:  # once training is under way, it is scoring or sampling
                is_evaluation = self.losses.best and sample.batch
                return (_evaluation_event(sample, sample.batch, sample.batches),) if is_evaluation else ()
            case _ if self._is_credible(sample, reading):
                records = self._progress(sample, reading, values)
                if reading.counters.step is not None and not self.losses.is_counted:
                    self._begin_heading(sample)
                return records
        return ()

    def _is_credible(self, sample: Sample, reading: Reading) -> bool:
        """Whether a line with no loss is a report."""
        if reading.kind is Kind.PROGRESS:
            return True
        if reading.kind is Kind.FIGURES and sample.step is not None:
            return sample.step >= self.last_step if self.losses.is_counted else sample.step > 0
        reach = _HEADING_REACH if "grad_norm" in sample.metrics else _FRAGMENT_REACH  # no config holds one
        is_near_loss = self.losses.best is not None and sample.line - self.losses.line <= reach
        return is_near_loss or reading.counters.any or self.expects(sample.line)

    def _loss(self, sample: Sample, reading: Reading, claim: Claim, values: Sequence[str]) -> Sequence[Record]:
        losses = self.losses
        sums_up_epoch = self.epoch is not None and sample.step is None
        if claim.beside_evaluation and not sums_up_epoch and losses.is_estimate(claim, sample.step):
            losses.doubt(claim)
            return self._evaluation(sample, reading)
        if sample.batches and self._is_unmarked_evaluation(sample, claim):
            return self._evaluation(sample, reading)
        if sample.step is not None or sample.batch is not None:
            self.heading = None
        elif not self.expects(sample.line) and (not losses.believes(claim) or self._is_weight(reading, claim, values)):
            losses.doubt(claim)
            return ()
        losses.accept(claim, sample.line)
        if not claim.is_whole and losses.is_usual(claim) and claim.name in sample.metrics:
            sample.metrics["loss"] = sample.metrics[claim.name]  # its one part stands in for the loss
        if self.bars.total:
            self.bars.note_loss()
        return self._progress(sample, reading, values)

    def _is_weight(self, reading: Reading, claim: Claim, values: Sequence[str]) -> bool:
        """With no counter, `dice_loss: 0.5` is more likely from a config."""
        if claim.is_whole or reading.counters.any or self.losses.is_usual(claim):
            return False
        parts = [value for name, value in reading.gauges.metrics.items() if "loss" in name]
        return not any(part.is_measured(values) for part in parts)

    def _is_unmarked_evaluation(self, sample: Sample, claim: Claim) -> bool:
        epoch = self.epoch if sample.epoch is None else sample.epoch
        if claim.says_training or sample.step is not None:
            self.unmarked.note_training(sample.batches or 0, epoch)
            return False
        return self.unmarked.is_evaluation(sample.batch or 0, sample.batches or 0, epoch)

    def _progress(self, sample: Sample, reading: Reading, values: Sequence[str]) -> Sequence[Record]:
        if sample.epoch is not None:
            self._enter_epoch(sample, reading, values)
        if reading.gauges.time or reading.gauges.seconds:
            self._read_time(sample, reading, values)
        if sample.step is None or self.epoch is not None:
            self._place(sample, reading)
        if sample.step is not None:
            if sample.total is None and sample.batch in (None, sample.step) and sample.batches is None:
                sample.total = self.total_at(sample.step)
            self.last_step, self.last_total = sample.step, sample.total or sample.batches
        return (sample,)

    def _place(self, sample: Sample, reading: Reading) -> None:
        """Complete the sample's counters. Whether they start again with each epoch is for the run to say."""
        counters = reading.counters
        if sample.step is not None:
            if counters.is_nested and not counters.is_global and sample.batch is None:  # so it may count batches
                sample.batch, sample.batches, sample.total = sample.step, sample.total, None
        elif sample.batch is not None:
            if reading.claim and counters.is_guess:
                self.opening_number.place(sample, sample.batch)
        elif self.losses.is_counted:
            sample.elapsed = None  # an epoch's summary has a stopwatch of its own
        elif self.heading and sample.epoch is None:
            self.heading.give_step_to(sample)

    def _enter_epoch(self, sample: Sample, reading: Reading, values: Sequence[str]) -> None:
        if reading.counters.epochs is not None:
            sample.epochs = read_count(values[reading.counters.epochs])
        self.epoch = None if sample.epochs == 1 else sample.epoch

    def _read_time(self, sample: Sample, reading: Reading, values: Sequence[str]) -> None:
        gauges, count = reading.gauges, sample.batch if sample.step is None else sample.step
        value = gauges.time or gauges.seconds
        if value is None or (count is None and self.losses.is_counted):  # an epoch's time, among those of its steps
            return
        seconds = value.read(values)
        if not math.isfinite(seconds):
            return
        if self.time_field.is_stopwatch(seconds, count or 0):
            sample.elapsed = seconds if sample.elapsed is None else sample.elapsed
        elif gauges.time:
            sample.metrics.setdefault("epoch_time_s" if count is None else "step_time_s", seconds)

    def _heading(self, sample: Sample, reading: Reading, values: Sequence[str]) -> Sequence[Record]:
        if not reading.counters.within_epoch:
            self._enter_epoch(sample, reading, values)
            self.heading = None
            if sample.epoch is None or not sample.epoch.is_integer():
                return ()
            heading = _event(EventKind.EPOCH, sample)
            heading.details = {"epoch": sample.epoch, **({"epochs": sample.epochs} if sample.epochs else {})}
            return (heading,)
        if self.losses.is_counted:  # such lines then add nothing, and may be anything
            return ()
        if sample.step is None and sample.epoch is None and self.epoch is None:
            sample.step, sample.total, sample.batch, sample.batches = sample.batch, sample.batches, None, None
        is_under_way = self.losses.best is not None or (sample.total or sample.batches or 0) > _MIN_BARE_TOTAL
        is_report = is_under_way and (sample.step is None or sample.step >= self.last_step)
        sample.names_training = _NAMES_TRAINING.search(sample.text) is not None
        records = self._progress(sample, reading, values) if is_report else ()
        self._begin_heading(sample)
        return records

    def _begin_heading(self, sample: Sample) -> None:
        """Let the lines below take this one's step, unless this log prints the step after its figures."""
        if self.headings_lead is None:
            self.headings_lead = self.losses.best is None
        if self.headings_lead:
            self.heading = Heading(sample.line, sample.step, sample.total)

    def _evaluation(self, sample: Sample, reading: Reading) -> Sequence[Record]:
        """An evaluation's own counters are not the run's, and the loss of one of its batches is not its result."""
        if reading.counters.is_guess:
            sample.step = sample.batch
        is_partial = sample.bar or (sample.batch is not None and sample.step is None)
        count, end = sample.batch, sample.batches
        if sample.step is not None and self._is_own_count(sample.step, sample.total):
            count, end, sample.step = sample.step, sample.total, None
            is_partial |= _is_midway(count, end)
        if "loss" in sample.metrics:
            sample.metrics["eval_train_loss"] = sample.metrics.pop("loss")
        sample.metrics.pop("lr", None)
        sample.total = sample.batch = sample.batches = sample.elapsed = None
        event = _evaluation_event(sample, count, end)
        return (event, sample) if sample.metrics and not is_partial else (event,)

    def _is_own_count(self, count: int, end: int | None) -> bool:
        """Whether an evaluation's count is of its own batches, and not the training's step."""
        return count < self.last_step or (0 < self.last_step < count and end not in (None, self.last_total))


def _is_midway(count: int | None, end: int | None) -> bool:
    return count is not None and end is not None and count + 1 < end


def _event(kind: EventKind, sample: Sample) -> Event:
    return Event(kind, sample.line, sample.text, sample.time, sample.step, sample.rank)


def _evaluation_event(sample: Sample, count: int | None, end: int | None) -> Event:
    """`count` and `end` are the evaluation's own."""
    event = _event(EventKind.EVAL, sample)
    if sample.bar:
        event.details["is_bar"] = True
    if _is_midway(count, end):
        event.details["midway"] = True
        if sample.bar and "step_time_s" in sample.metrics:
            event.details["batch_s"] = sample.metrics["step_time_s"]
    return event


def _is_trainers(sample: Sample) -> bool:
    """Whether a line with an epoch and no other count is a dictionary of Hugging Face's Trainer."""
    return "'epoch': " in sample.text and (
        (sample.epoch or 0) % 1 > 0 or any(key in sample.text for key in _TRAINER_KEYS)
    )
