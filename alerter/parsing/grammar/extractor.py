"""Which value gives each metric, and in what unit: chosen once for a shape, then read from each line that has it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter

from msgspec import Struct, json

from alerter.parsing.grammar.claims import best_loss
from alerter.parsing.grammar.names import COUNTERS, LOSS_PART, FieldMeaning, split_of
from alerter.parsing.grammar.segments import ProgressBar
from alerter.parsing.grammar.shapes import DURATION, REAL, read_number
from alerter.parsing.grammar.units import Quantity
from alerter.parsing.grammar.vocabulary import CANONICAL, EVALUATION_PREFIXES, SECONDARY, SPEEDS
from alerter.parsing.timestamps import read_duration

MAX_DEVICE_GIB = 1024.0  # a larger figure with no unit is in MiB
_MEASURED_DECIMALS = 3  # a weight in a config is 0.5 or 0.01, and a percentage 0.45; a measured fraction has more

_FRACTIONAL = ("loss", "eval_loss", "lr", "grad_norm")
KEEPS_ITS_NAME = (None, LOSS_PART, "minor_part", "steps_per_s")
_NOT_METRICS = (*COUNTERS, "total", "elapsed", "time", "seconds")
_OF_THE_LOGGER = ("rank", "line", "lineno", "pid", "timestamp", "cuda", "v_num")
RESERVED_NAMES = frozenset((*CANONICAL, *_OF_THE_LOGGER))

_decode = json.Decoder(dict[str, float]).decode


class Value(Struct, frozen=True):
    index: int
    scale: float = 1.0

    def read(self, values: Sequence[str]) -> float:
        text = values[self.index]
        return read_duration(text) if ":" in text or text[-1] in "hms" else read_number(text) * self.scale

    def is_measured(self, values: Sequence[str]) -> bool:
        return len(values[self.index].partition(".")[2]) >= _MEASURED_DECIMALS


class MetricExtractor(Struct, kw_only=True):
    metrics: dict[str, Value]
    plain: tuple[str, ...]  # of those, the ones that are used as printed
    pick: Callable[[Sequence[str]], Sequence[str]]  # and their values
    template: str  # of JSON for them: msgspec reads long decimals twice as fast as `float`, to the same result
    scaled: list[tuple[str, Value]]
    elapsed: Value | None = None
    time: Value | None = None  # of a step, or since the start
    seconds: Value | None = None  # since the start, or of anything
    step_rate: Value | None = None
    mfu_fraction: Value | None = None  # `mfu` with no percent sign
    memory_share: Value | None = None  # the percentage of the device that `memory_gib` is

    def read(self, values: Sequence[str]) -> dict[str, float]:
        texts = self.pick(values)
        try:
            metrics = _decode(self.template % texts)
        except ValueError:  # NaN, commas, or a spelling that JSON forbids
            metrics = {name: _read_metric(name, text) for name, text in zip(self.plain, texts, strict=True)}
        for name, value in self.scaled:
            metrics[name] = value.read(values)
        if self.step_rate and (rate := self.step_rate.read(values)) > 0:
            metrics["step_time_s"] = 1 / rate
        if self.mfu_fraction and metrics["mfu"] <= 1 and self.mfu_fraction.is_measured(values):
            metrics["mfu"] *= 100
        if metrics.get("mfu", 0.0) < 0:  # a placeholder until it has been measured
            del metrics["mfu"]
        if metrics.get("memory_gib", 0.0) > MAX_DEVICE_GIB:
            metrics["memory_gib"] /= 1024
        if self.memory_share and (share := self.memory_share.read(values)) > 0:
            metrics["memory_capacity_gib"] = round(metrics["memory_gib"] * 100 / share, 1)
        return metrics


def _template(names: Iterable[str]) -> str:
    members = (f"{json.encode(name).decode().replace('%', '%%')}:%s" for name in names)
    return f"{{{','.join(members)}}}"


def _picker(indexes: list[int]) -> Callable[[Sequence[str]], Sequence[str]]:
    if len(indexes) > 1:
        return itemgetter(*indexes)
    return itemgetter(slice(indexes[0], indexes[0] + 1) if indexes else slice(0))


def _read_metric(name: str, text: str) -> float:
    """`2,345` is thousands of tokens, but nobody rounds a loss to a whole number."""
    is_point = name in _FRACTIONAL and text.count(",") == 1 and "." not in text
    return read_number(text.replace(",", ".") if is_point else text)


def _best_fields(meanings: list[FieldMeaning]) -> dict[str, FieldMeaning]:
    """For each role, the field with the best priority; of equals, the first."""
    best: dict[str, FieldMeaning] = {}
    for meaning in meanings:
        if meaning.role and (meaning.role not in best or meaning.priority < best[meaning.role].priority):
            best[meaning.role] = meaning
    return best


def build_extractor(
    training: list[FieldMeaning], evaluation: list[FieldMeaning], bar: ProgressBar | None
) -> MetricExtractor:
    best = _best_fields(training)
    values = {role: Value(meaning.field.index, meaning.scale) for role, meaning in best.items()}
    metrics = _training_metrics(training, best) | _evaluation_metrics(evaluation)
    if bar and not bar.counts_epochs:
        values |= _bar_values(bar)
    if not any(speed in metrics for speed in SPEEDS) and "bar_time" in values:
        metrics["step_time_s"] = values["bar_time"]
    if "memory_gib" in best:
        values |= _memory_values(best["memory_gib"], training)
    if "memory_total" in values:
        metrics["memory_capacity_gib"] = values["memory_total"]
    durations = {meaning.field.index for meaning in training if meaning.field.mark == DURATION}
    plain = {name: value.index for name, value in metrics.items() if value.scale == 1 and value.index not in durations}
    return MetricExtractor(
        metrics=metrics,
        plain=tuple(plain),
        pick=_picker(list(plain.values())),
        template=_template(plain),
        scaled=[(name, value) for name, value in metrics.items() if name not in plain],
        elapsed=values.get("elapsed"),
        time=values.get("time"),
        seconds=values.get("seconds"),
        step_rate=None if any(speed in metrics for speed in SPEEDS) else values.get("steps_per_s"),
        mfu_fraction=values["mfu"] if "mfu" in best and not best["mfu"].field.unit else None,
        memory_share=values.get("memory_share"),
    )


def _training_metrics(meanings: list[FieldMeaning], best: Mapping[str, FieldMeaning]) -> dict[str, Value]:
    metrics: dict[str, Value] = {}
    has_begun = False  # integers before the first known field are the logger's: a pid, a line number
    for meaning in meanings:
        field, role = meaning.field, meaning.role
        has_begun |= role is not None or field.mark == REAL
        if role in _NOT_METRICS or not has_begun:
            continue
        if role and role not in KEEPS_ITS_NAME and best[role] is meaning:
            metrics[role] = Value(field.index, meaning.scale)
            if role not in SECONDARY:
                continue
        if _is_kept(meaning) and meaning.name not in RESERVED_NAMES:
            metrics.setdefault(meaning.name, Value(field.index, field.multiple))
    return metrics


def _evaluation_metrics(meanings: list[FieldMeaning]) -> dict[str, Value]:
    """An evaluation's metrics, named so that none can be taken for training's."""
    loss = best_loss([meaning for meaning in meanings if "mse" not in meaning.name or "loss" in meaning.name])
    metrics = {"eval_loss": Value(loss.field.index)} if loss else {}
    for meaning in meanings:
        if meaning is loss or meaning.role in COUNTERS or not _is_kept(meaning):
            continue
        name = evaluation_name(meaning.name)
        if name != "eval_loss" and meaning.name not in _OF_THE_LOGGER:
            metrics.setdefault(name, Value(meaning.field.index, meaning.field.multiple))
    return metrics


def evaluation_name(name: str) -> str:
    """The name with `eval_` before it, unless it already says that it is an evaluation's."""
    parts = name.split("_")
    return name if split_of(parts) == "evaluation" or parts[0] in EVALUATION_PREFIXES else f"eval_{name}"


def _is_kept(meaning: FieldMeaning) -> bool:
    """True if the field can be a metric under its own name: it has one, and is a single number."""
    field = meaning.field
    return bool(meaning.name) and field.mark != DURATION and field.total is None


def _bar_values(bar: ProgressBar) -> dict[str, Value]:
    values = {} if bar.elapsed is None else {"elapsed": Value(bar.elapsed)}
    if bar.rate is not None and bar.unit and bar.unit.quantity in (Quantity.STEP_RATE, Quantity.STEP_TIME):
        values["steps_per_s" if bar.unit.quantity is Quantity.STEP_RATE else "bar_time"] = Value(bar.rate)
    return values


def _memory_values(memory: FieldMeaning, meanings: list[FieldMeaning]) -> dict[str, Value]:
    """The values that give the device's capacity: `12/80GB`, `12GB/80GB`, `12GiB(15%)`."""
    if memory.field.total is not None:
        return {"memory_total": Value(memory.field.total, memory.scale)}
    after = next((it.field for it in meanings if it.field.index == memory.field.index + 1), None)
    if after is None or after.unit is None:
        return {}
    role = {("(", Quantity.PERCENT): "memory_share", ("/", Quantity.SIZE): "memory_total"}
    found = role.get((after.before.strip(), after.unit.quantity))
    return {found: Value(after.index, after.unit.scale)} if found else {}
