"""What a tag such as `train/loss` means. It is classified like the key of a field in a text log."""

import re
from collections.abc import Mapping
from enum import IntEnum

from msgspec import Struct

from alerter.parsing.grammar import vocabulary as words
from alerter.parsing.grammar.extractor import KEEPS_ITS_NAME, evaluation_name
from alerter.parsing.grammar.fields import Field, snake_case
from alerter.parsing.grammar.names import ALIASED, COUNTERS, LOSS_PART, OPEN_ENDED, FieldMeaning, classify_field
from alerter.parsing.grammar.shapes import REAL
from alerter.parsing.grammar.units import unit_named

MAX_TAG_CHARS = 200

# Megatron and Keras write some series a second time against another axis. `hp_metric` is Lightning's placeholder.
_IGNORED = re.compile(r"[ _]vs[ _]|^hp_metric$|^_")
_BRACKETED = re.compile(r"(.+?) ?[(\[]([^()\[\]]+)[)\]]")
_NOT_METRICS = (LOSS_PART, "minor_part", "sum", "batch", "elapsed", "time", "seconds", "planned_steps")
# These say when or on what data a loss was measured, or that it is a sum, and not what it is the loss of.
_NO_SUBJECT = frozenset(
    {"loss", "losses", "total", "tot", "overall", "per", "step", "iter", "iteration", "it", "batch", "epoch"}
    | words.TRAINING
    | words.EVALUATION
    | words.AVERAGED
)


class Match(IntEnum):
    """How a tag came by its role, from the surest to the least sure."""

    ALIAS = 0
    NAME = 1
    LAST_PART = 2  # of `policy/loss` or `optim/gnorm`
    LOSS_PART = 3


class Tag(Struct, frozen=True, kw_only=True):
    name: str  # of its metric, unless it is chosen for its role
    role: str | None = None  # a canonical metric or a counter
    priority: tuple[Match, bool, int]  # among tags with the same role, the lowest wins
    scale: float = 1.0  # to the role's unit
    has_unit: bool = False
    keeps_name: bool = False  # even when it is chosen
    is_evaluation: bool = False
    subject: frozenset[str] = frozenset()  # of a loss that may be a part: `vae` and `recon` in `train/vae_recon_loss`

    @property
    def is_per_epoch(self) -> bool:
        return self.priority[1]

    @property
    def is_well_known(self) -> bool:
        """False for names such as `layer7/grad_norm`, of which a file may hold any number."""
        return self.role is not None and self.priority[2] < OPEN_ENDED

    @property
    def is_counter(self) -> bool:
        return self.role in (*COUNTERS, "total")


def classify_tag(text: str, aliases: Mapping[str, str], *, in_evaluation_folder: bool = False) -> Tag | None:
    """None for a tag that is to be left out."""
    if len(text) > MAX_TAG_CHARS or not snake_case(text):
        return None
    whole = _classify(text, aliases)
    if whole.priority != ALIASED and _IGNORED.search(text):
        return None
    meaning, match = _best_meaning(text, whole, aliases)
    is_evaluation = whole.split == "evaluation" or (in_evaluation_folder and whole.split is None)
    role = "loss" if meaning.role == LOSS_PART else None if meaning.role in _NOT_METRICS else meaning.role
    name = whole.name
    if is_evaluation:
        role, name = "eval_loss" if role == "loss" else None, evaluation_name(name)
    is_per_epoch = "epoch" in name.split("_") and role != "epoch"
    may_be_part = role in ("loss", "eval_loss") and match > Match.NAME
    return Tag(
        name=name,
        role=role,
        priority=(match, is_per_epoch, meaning.priority),
        scale=meaning.scale,
        has_unit=meaning.field.unit is not None,
        keeps_name=not is_evaluation and meaning.role in (*KEEPS_ITS_NAME, *words.SECONDARY),
        is_evaluation=is_evaluation,
        subject=frozenset(name.split("_")) - _NO_SUBJECT if may_be_part else frozenset(),
    )


def _best_meaning(text: str, whole: FieldMeaning, aliases: Mapping[str, str]) -> tuple[FieldMeaning, Match]:
    """The meaning of the whole tag, or else of its last part: people group their charts under any name."""
    if whole.priority == ALIASED:
        return whole, Match.ALIAS
    group, _, last = text.rpartition("/")
    if group and words.NOT_MEASURED.isdisjoint(snake_case(group).split("_")) and whole.role in (None, LOSS_PART):
        meaning = _classify(last, aliases)
        if meaning.priority == ALIASED:
            return meaning, Match.ALIAS
        if meaning.role in (*words.CANONICAL, *words.PHASE_TIMES, "global_step", "steps_per_s"):
            return meaning, Match.LAST_PART
    if whole.role == "sum" and "loss" in whole.name:  # `losses/total`
        whole.role = "loss"
    return whole, Match.LOSS_PART if whole.role == LOSS_PART else Match.NAME


def _classify(text: str, aliases: Mapping[str, str]) -> FieldMeaning:
    key, bracketed = found.groups() if (found := _BRACKETED.fullmatch(text)) else (text, "")
    if bracketed[:1].isdigit():  # verl's `lr(1e-3)` has been divided by that
        bracketed = "scaled"
    field = Field(index=0, mark=REAL, before="", key=key, bracketed=bracketed, unit=unit_named(bracketed))
    return classify_field(field, aliases)
