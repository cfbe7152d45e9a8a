"""The numbers in one of W&B's history records, which is one call of `wandb.log`."""

import json
from collections.abc import Iterator
from typing import Any

_MAX_DEPTH = 4  # of nested dicts
_QUOTED_NON_FINITE = (b'"NaN"', b'"Infinity"', b'"-Infinity"')


def read_numbers(history: Any) -> dict[str, float]:
    """By key, with the parts of a nested key joined by dots. Images, tables and histograms are left out."""
    numbers: dict[str, float] = {}
    media = set()
    for item in history.items:
        key = (item.key or b".".join(item.nested_key)).decode(errors="replace")
        if key.endswith("._type"):
            media.add(key.removesuffix("._type"))
        elif item.value_json.startswith(b"{"):  # older versions write a nested dict whole
            numbers.update(_flatten(key, _load(item.value_json), _MAX_DEPTH))
        elif (number := _number(item)) is not None:
            numbers[key] = number
    if not media:
        return numbers
    return {key: number for key, number in numbers.items() if media.isdisjoint(_parents(key))}


def _number(item: Any) -> float | None:
    text = item.value_json
    if not text:
        return next((float(getattr(item, name)) for name in ("number", "integer") if item.HasField(name)), None)
    try:
        return float(text[1:-1] if text in _QUOTED_NON_FINITE else text)
    except ValueError:
        return None


def _load(text: bytes) -> object:
    try:
        return None if b'"_type"' in text else json.loads(text, parse_int=float)  # unlike msgspec, it reads NaN
    except (ValueError, RecursionError):
        return None


def _flatten(key: str, value: object, depth: int) -> Iterator[tuple[str, float]]:
    if isinstance(value, float):
        yield key.encode(errors="replace").decode(), value  # JSON can spell half of a surrogate pair
    elif isinstance(value, dict) and depth:
        for name, inner in value.items():
            yield from _flatten(f"{key}.{name}", inner, depth - 1)


def _parents(key: str) -> list[str]:
    return [key.rsplit(".", depth)[0] for depth in range(1, _MAX_DEPTH + 1)]
