"""Finds a line's counters: its step, its epoch, and its position in the epoch."""

from collections.abc import Sequence

from msgspec import Struct

from alerter.model import Sample
from alerter.parsing.grammar.fields import Field
from alerter.parsing.grammar.names import LOSSES, FieldMeaning
from alerter.parsing.grammar.segments import ProgressBar
from alerter.parsing.grammar.shapes import INTEGER, REAL, read_count, read_number
from alerter.parsing.grammar.units import Quantity
from alerter.parsing.grammar.vocabulary import NOT_COUNTERS

MAX_EPOCH = 1e9  # beyond any run, and far from where a whole number could not be stored


class Counters(Struct, kw_only=True):
    """The indexes of a line's counters."""

    step: int | None = None
    total: int | None = None
    epoch: int | None = None
    epochs: int | None = None
    batch: int | None = None
    batches: int | None = None
    is_global: bool = False  # the step's name says so; a plain `step` may start again with each epoch
    is_nested: bool = False  # the step comes after its epoch, as if counted within it
    is_guess: bool = False  # the batch is only a number that starts the line

    @property
    def within_epoch(self) -> bool:
        return self.step is not None or self.batch is not None

    @property
    def any(self) -> bool:
        return self.within_epoch or self.epoch is not None

    def fill(self, sample: Sample, values: Sequence[str]) -> None:
        if self.step is not None:
            sample.step = read_count(values[self.step])
        if self.total is not None:
            sample.total = read_count(values[self.total])
        if self.batch is not None:
            sample.batch = read_count(values[self.batch])
        if self.batches is not None:
            sample.batches = read_count(values[self.batches])
        if self.epoch is not None and 0 <= (epoch := read_number(values[self.epoch])) < MAX_EPOCH:
            sample.epoch = epoch


def find_counters(meanings: list[FieldMeaning], bar: ProgressBar | None) -> Counters:
    has_loss = any(meaning.role in LOSSES for meaning in meanings)
    named: dict[str | None, Field] = {}
    for meaning in sorted(meanings, key=lambda meaning: meaning.priority):
        is_timer = meaning.role == "step" and meaning.field.mark == REAL and not has_loss  # `step: 237.04`
        if not is_timer:
            named.setdefault(meaning.role, meaning.field)
    counters = Counters(is_global="global_step" in named)
    if epoch := named.get("epoch"):
        counters.epoch, counters.epochs = epoch.index, epoch.total
    if step := named.get("global_step") or named.get("step"):
        counters.step = step.index
        counters.total = named["total"].index if step.total is None and "total" in named else step.total
        counters.is_nested = not epoch or (epoch.index < step.index and epoch.mark == INTEGER)
    if bar and bar.counts_epochs:
        counters.epoch = bar.count
    elif bar:
        counters.batch, counters.batches = bar.count, bar.total
    elif batch := named.get("batch"):
        counters.batch, counters.batches = batch.index, batch.total
    else:
        _take_unnamed(counters, meanings)
    if has_loss and not counters.any:
        _take_opening_numbers(counters, meanings)
    return counters


def _take_unnamed(counters: Counters, meanings: list[FieldMeaning]) -> None:
    """A count with no name: `[3/10][200/500]`, `Epoch 3 [200/500]`, `Epoch [3][200]`, `loss: 0.3 [200/500]`."""
    unnamed = [it for it in meanings if it.field.mark == INTEGER and not it.role and not _counts_other_things(it)]
    figures = [it.field.index for it in meanings if it.field.mark == REAL and it.field.key and it.role != "epoch"]
    early = [it for it in unnamed if not figures or it.field.index < figures[0]]
    found = [it.field for it in early if _is_within_epoch(it.field, counters.epoch)]
    found = found or [it.field for it in unnamed if it.field.total is not None and _is_bare_fraction(it.field)]
    if not found:
        return
    batch = found[-1]
    counters.batch, counters.batches = batch.index, batch.total
    outer = [it.field for it in early if it.field.index < batch.index and it.is_label]
    if outer and counters.epoch is None and (outer[-1].total is not None or outer[-1].key):
        counters.epoch, counters.epochs = outer[-1].index, outer[-1].total


def _counts_other_things(meaning: FieldMeaning) -> bool:
    is_share = meaning.field.unit is not None and meaning.field.unit.quantity is Quantity.PERCENT
    return is_share or not NOT_COUNTERS.isdisjoint(meaning.name.split("_"))


def _is_within_epoch(field: Field, epoch: int | None) -> bool:
    if epoch is None:
        return field.total is not None
    return field.index > epoch and (field.total is not None or field.before == "][")  # before it, `(0/4)` is a rank


def _is_bare_fraction(field: Field) -> bool:
    """True for an unnamed n/N outside round brackets. Inside them it is usually a count of correct answers."""
    return not field.key and not field.before.rstrip().endswith("(")


def _take_opening_numbers(counters: Counters, meanings: list[FieldMeaning]) -> None:
    """`[3, 200] loss: 0.3`, `[200] loss 0.3` and `200: loss 0.3`."""
    opening = []
    for meaning in meanings:
        if meaning.field.mark != INTEGER or not meaning.is_label or meaning.role:
            break
        opening.append(meaning.field)
    if len(opening) == 2 and opening[1].before.strip() == ",":
        counters.epoch, counters.batch = opening[0].index, opening[1].index
    elif opening and _is_delimited(opening[-1], len(opening) == 1):
        counters.batch, counters.is_guess = opening[-1].index, True


def _is_delimited(field: Field, is_first: bool) -> bool:
    return field.after.startswith("]") or (is_first and not any(map(str.isalpha, field.before)))
