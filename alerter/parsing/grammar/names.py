"""What a field means, by its name and its unit."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal, TypeAlias

from msgspec import Struct

from alerter.parsing.grammar import vocabulary as words
from alerter.parsing.grammar.fields import Field, snake_case
from alerter.parsing.grammar.shapes import DURATION, INTEGER, REAL
from alerter.parsing.grammar.units import Quantity, Unit, unit_named

Split: TypeAlias = Literal["training", "evaluation"]

LOSS_PART = "loss_part"
LOSSES = ("loss", LOSS_PART)
STEPS = ("global_step", "step")
COUNTERS = (*STEPS, "batch", "epoch")

_ROWS = re.compile("|".join(f"({pattern})" for _, pattern in words.METRICS))
_OPEN_ROWS = tuple((role, re.compile(pattern)) for role, pattern in words.OPEN_METRICS)
_RUN_TOGETHER = re.compile(
    r"(?<![a-z])(train|valid|val|v|test|eval|avg|(?:训练|验证|测试)集?|平均|当前)(?=loss|损失|学习率)"
)
# Letters right after a value, other than the next key, mean that another message interrupted the value.
_CUT_SHORT = re.compile(r"(?![A-Za-z_ ]{2,20}[:=] *$)\.?[A-Za-z]")
_QUALIFIERS = words.TRAINING | words.EVALUATION | words.AVERAGED | words.NEUTRAL
_PLAIN_COUNTERS = ("step", "iter", "iteration", "epoch", "batch")

# A name in `vocabulary.METRICS` has its row's number as its priority. These are the other priorities.
ALIASED = -1
OPEN_ENDED = 100
_BY_UNIT = 101
_DEMOTION = 200  # added for an average, and for a count that is printed with a fraction

_ROLE_OF = {
    Quantity.TOKEN_RATE: "tokens_per_s",
    Quantity.SAMPLE_RATE: "samples_per_s",
    Quantity.RATE: "samples_per_s",
    Quantity.STEP_RATE: "steps_per_s",
    Quantity.STEP_TIME: "step_time_s",
    Quantity.MFU: "mfu",
}
_TIMES = ("step_time_s", "elapsed", "time", "seconds")
_SIZES = ("memory_gib", "memory_free_gib")
_ROLES_IN = {Quantity.TIME: (*_TIMES, *words.PHASE_TIMES), Quantity.SIZE: _SIZES, Quantity.PERCENT: ("mfu",)}
_MIB = 2**-10


class FieldMeaning(Struct, kw_only=True):
    field: Field
    name: str  # as printed, in snake case
    role: str | None = None  # a metric, a counter or a part of the loss
    priority: int = 0  # among fields with the same role, the lowest wins
    scale: float = 1.0  # from the printed value to the role's unit
    split: Split | None = None

    @property
    def is_label(self) -> bool:
        """True if there is no key, or it is only a qualifier, as in `Train: 18 [850/1251]`."""
        return not self.name or _QUALIFIERS.issuperset(self.name.split("_"))


def split_of(parts: list[str]) -> Split | None:
    """The split named by the last word that names one."""
    for word in reversed(parts):
        if word in words.TRAINING:
            return "training"
        if word in words.EVALUATION:
            return "evaluation"
    return None


def classify_field(field: Field, aliases: Mapping[str, str]) -> FieldMeaning:
    name = snake_case(field.key if unit_named(field.bracketed) else f"{field.key} {field.bracketed}")
    parts = _RUN_TOGETHER.sub(r"\1_", name).replace("cross_entropy", "ce").split("_")
    meaning = FieldMeaning(field=field, name=name, split=split_of(parts))
    if parts[0] in words.EVALUATION_PREFIXES and parts[1:] not in ([], ["num"]):
        meaning.split, parts = "evaluation", parts[1:]
    unit = None
    if alias := aliases.get(name) or aliases.get(snake_case(field.key.rpartition(" ")[2])):
        meaning.role, meaning.priority = alias, ALIASED
    else:
        unit = _look_up(meaning, parts)
    if meaning.role == "eval_loss":
        meaning.role, meaning.split = "loss", "evaluation"
    _apply_unit(meaning, field.unit or unit)
    if not _is_possible(meaning) or _is_unclear_phase(meaning, field.unit or unit):
        meaning.role = None
    if not words.AVERAGED.isdisjoint(parts) or (meaning.role in STEPS and field.mark == REAL):
        meaning.priority += _DEMOTION
    return meaning


def _look_up(meaning: FieldMeaning, parts: list[str]) -> Unit | None:
    """Find the role in the tables. Gives the unit that the name holds, if it holds one."""
    core = _core(parts)
    for candidate, unit in _candidates(core, meaning):
        if row := _ROWS.fullmatch("_".join(candidate)):
            meaning.priority = (row.lastindex or 0) - 1
            meaning.role = words.METRICS[meaning.priority][0]
            return unit
    if words.NOT_MEASURED.isdisjoint(core):
        role = next((role for role, pattern in _OPEN_ROWS if pattern.fullmatch("_".join(core))), None)
        is_minor = role == LOSS_PART and not words.MINOR_PARTS.isdisjoint(core)
        meaning.role, meaning.priority = "minor_part" if is_minor else role, OPEN_ENDED
    return None


def _core(parts: list[str]) -> list[str]:
    core = [part for part in parts if part not in _QUALIFIERS] or ["loss"] * ("losses" in parts)
    return core[1:] if core[:1] == ["loss"] and "loss" in core[1:] else core  # as in `Loss/total_loss`


def _candidates(core: list[str], meaning: FieldMeaning) -> Iterator[tuple[list[str], Unit | None]]:
    """The ways to read a name, the most literal first, each with the unit that it then holds."""
    field = meaning.field
    yield core, unit_named(core[0]) if core[:1] in (["ms"], ["gb"]) else None
    if len(core) > 1 and core[-2] not in ("loss", "s") and (unit := unit_named(core[-1])):
        yield core[:-1], unit
    if field.bracketed and field.bracketed.lower() not in words.NOT_MEASURED:
        yield _core(snake_case(field.key).split("_")), None
    if (last := field.key.rpartition(" ")[2].lower()) in _PLAIN_COUNTERS:
        yield [last], None


def _apply_unit(meaning: FieldMeaning, unit: Unit | None) -> None:
    """Scale the value by its unit. The unit also gives a role to an unnamed value, and overrides one it contradicts."""
    field, role = meaning.field, meaning.role
    meaning.scale = field.multiple * (unit.scale if unit else 1)
    if field.mark == DURATION:
        meaning.role = "seconds" if role == "time" else role  # step times are never printed as h:mm:ss
    elif unit is None:
        if role in _SIZES and (field.multiple > 1 or field.mark == INTEGER):
            meaning.scale = _MIB  # 15538M, and whole numbers with no unit
    elif unit.quantity in _ROLE_OF and role not in LOSSES:
        if role != _ROLE_OF[unit.quantity] and (role, unit.quantity) != ("tokens_per_s", Quantity.RATE):
            meaning.role, meaning.priority = _ROLE_OF[unit.quantity], _BY_UNIT
    elif unit.quantity is Quantity.TIME and role in ("step", "batch"):
        meaning.role, meaning.priority = "step_time_s", _BY_UNIT
    elif unit.quantity is Quantity.TIME and (role == "time" or not field.key):
        # A time in milliseconds is a step's, never the time since the start. Unnamed seconds could be either.
        meaning.role = "step_time_s" if unit.scale < 1 and not meaning.split else role or "seconds"
        meaning.priority = _BY_UNIT
    elif role not in _ROLES_IN.get(unit.quantity, ()):
        meaning.role = None


def _is_possible(meaning: FieldMeaning) -> bool:
    """Whether the value, as it is printed, can be what its name says."""
    field, role = meaning.field, meaning.role
    is_list = "[" in field.separator and field.after.startswith(",")
    if field.mark == DURATION:
        return role in _TIMES
    if role in (*COUNTERS, "total"):
        is_exact = field.multiple == 1 and (field.mark == INTEGER or role in (*STEPS, "epoch"))
        return is_exact and not is_list and not _only_looks_like_a_counter(field)
    if role in (*LOSSES, "lr", "grad_norm") and _CUT_SHORT.match(field.after):
        return False
    if role in LOSSES:
        is_evident = field.mark == REAL or ("loss" in meaning.name and field.total is None)
        return is_evident and not is_list
    if role == "step_time_s" and field.mark == INTEGER:
        return meaning.scale != 1 or field.unit is not None  # Composer's `time/batch: 29` is a count
    if role == "memory_gib":
        return field.unit is not None or meaning.name not in words.BARE_MEMORY
    return field.total is None


def _is_unclear_phase(meaning: FieldMeaning, unit: Unit | None) -> bool:
    """With no unit, `data: 512` is a count, and `forward: 210.5` may be in milliseconds."""
    if meaning.role not in words.PHASE_TIMES or unit:
        return False
    return meaning.field.mark == INTEGER or meaning.name in ("forward", "fwd", "backward", "bwd")


def _only_looks_like_a_counter(field: Field) -> bool:
    """`(e-4)` is an exponent, `3it/9kit` has units, and `EP=8` is expert parallelism."""
    is_stray_letter = len(field.key) == 1 and field.key.isascii() and field.separator.strip() not in (":", "=")
    return is_stray_letter or field.key.endswith("/") or (field.key, field.separator) == ("EP", "=")
