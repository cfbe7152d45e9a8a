"""What a line offers as the training loss, and how good its evidence is. `context` weighs that against other lines."""

from enum import IntEnum

from msgspec import Struct

from alerter.parsing.grammar.counters import Counters
from alerter.parsing.grammar.names import LOSS_PART, LOSSES, STEPS, FieldMeaning
from alerter.parsing.grammar.shapes import REAL
from alerter.parsing.grammar.vocabulary import AVERAGED


class Evidence(IntEnum):
    """What shows that a loss is training's."""

    NONE = 0
    WORDS = 1  # an epoch, a learning rate, or the word "train"
    COUNTER = 2  # a step or a batch


class Claim(Struct, frozen=True, kw_only=True):
    """What a shape offers as the training loss."""

    name: str  # its own; "" for several parts with no total
    is_whole: bool  # it is called the loss, and is no part that stands in for it
    evidence: Evidence
    says_training: bool
    beside_evaluation: bool  # the line has a validation loss too, and no place in an epoch

    @property
    def strength(self) -> tuple[Evidence, bool, bool]:
        return self.evidence, self.is_whole, not self.beside_evaluation


def find_claim(training: list[FieldMeaning], evaluation: list[FieldMeaning], counters: Counters) -> Claim:
    loss = best_loss(training)
    says_training = any(meaning.split == "training" or meaning.role in ("lr", "grad_norm") for meaning in training)
    if counters.within_epoch and (says_training or not counters.is_guess):
        evidence = Evidence.COUNTER
    else:
        says_epoch = loss is not None and loss.name.startswith("epoch_")
        evidence = Evidence.WORDS if says_training or says_epoch or counters.any else Evidence.NONE
    is_summary = counters.epoch is not None or counters.batches is not None
    return Claim(
        name=loss.name if loss else "",
        is_whole=loss is not None and loss.role == "loss",
        evidence=evidence,
        says_training=says_training,
        beside_evaluation=best_loss(evaluation) is not None and not is_summary,
    )


def best_loss(meanings: list[FieldMeaning]) -> FieldMeaning | None:
    """The field that is the loss, or else the part whose name all the others add to: `vae_loss`, `vae_kl_loss`."""
    losses = [meaning for meaning in meanings if meaning.role in LOSSES]
    whole = [meaning for meaning in losses if meaning.role != LOSS_PART]
    if whole:
        return min(whole, key=lambda meaning: meaning.priority)
    subjects = [set(part.name.split("_")) - AVERAGED for part in losses]
    totals = (part for part, own in zip(losses, subjects, strict=True) if all(own <= other for other in subjects))
    return next(totals, None)


def find_unnamed_losses(meanings: list[FieldMeaning], shape: str) -> None:
    """`total` is the loss among its parts, or as an epoch's only figure. So is `train` in `step 9 | train 2.5`."""
    text, roles = shape.lower(), {meaning.role for meaning in meanings}
    is_alone = "epoch" in roles and sum(meaning.field.mark == REAL for meaning in meanings) == 1
    has_parts = "loss" in text or "gpu_mem" in text or "lr" in roles
    is_terse = "loss" not in text and "acc" not in text and not roles.isdisjoint(("lr", *STEPS))
    for meaning in meanings:
        is_bare_figure = meaning.field.mark == REAL and meaning.field.unit is None
        if meaning.role == "sum":
            meaning.role = "loss" if (has_parts or is_alone) and is_bare_figure else None
        elif is_terse and is_bare_figure and meaning.name in ("train", "val", "valid"):
            meaning.role = LOSS_PART
