"""Splits a line that holds several reports: a progress bar with text after it, or two ranks' lines run together."""

import re
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from alerter.parsing.grammar.fields import Field, find_fields
from alerter.parsing.grammar.shapes import MARKS
from alerter.parsing.grammar.units import Unit, read_suffix

_TQDM = re.compile(
    r"""
    (?: [#§]%\ ?¦?\ * )?
    (?P<count>[#§])(?P<rounded>[kMG])? (?: /(?P<total>[#§?])[kMG]? | \ ?[A-Za-z]{1,12} )
    \ \[(?P<elapsed>¤) (?:<(?:¤|\?|[^,\]]{0,20}))?
    (?: ,\ *(?P<rate>[#§?])(?P<unit>[^,\]]{0,24}) )?
    (?P<postfix> (?:[^\[\]]|\[[^\[\]]{0,200}\]){0,4000}+ ) (?:\]|(?P<cut>$))
    """,
    re.VERBOSE,
)
_KERAS = re.compile(r"(?P<count>#)/(?:(?P<total>#) ¦|Unknown)(?P<postfix>.*)")
# Standard output's buffer was flushed into the middle of a bar, whose last value may be cut short.
_BAR_CUT_BY_DICT = re.compile(r"""[#§]%[|¦][^{]{0,500}+(?=\{['"].*\}$)""")
_EPOCH_TITLE = re.compile(r"(?i)\bepochs?:? *$")
_MAX_BARS = 8  # in one line, whose bars were not separated by `\r`


class ProgressBar(Struct, frozen=True, kw_only=True):
    """The indexes of a progress bar's values."""

    title: str
    count: int | None
    total: int | None
    elapsed: int | None = None
    rate: int | None = None
    unit: Unit | None = None
    counts_epochs: bool = False


class Segment(Struct, frozen=True):
    text: str  # its part of the shape
    fields: list[Field]
    bar: ProgressBar | None = None


def split_segments(shape: str) -> Iterator[Segment]:
    index = 0
    for _ in range(_MAX_BARS):
        found = _TQDM.search(shape) or _KERAS.search(shape)
        if (not found or found.groupdict().get("cut") is not None) and (cut := _BAR_CUT_BY_DICT.search(shape)):
            index, shape = index + _count_marks(shape[: cut.end()]), shape[cut.end() :]
            break
        if not found:
            break
        yield _bar_segment(found, index)
        index += _count_marks(shape[: found.end()])
        shape = shape[found.end() :]
    for fields in _split_joined_reports(find_fields(shape, index)):
        yield Segment(shape, fields)


def _bar_segment(found: re.Match[str], first_index: int) -> Segment:
    shape, groups = found.string, found.groupdict()

    def index_at(group: str) -> int:
        return first_index + _count_marks(shape[: found.start(group)])

    def index_of(group: str, marks: str) -> int | None:
        return index_at(group) if (groups.get(group) or "?") in marks else None

    title, exact = shape[: found.start()], not groups.get("rounded")
    bar = ProgressBar(
        title=title,
        count=index_of("count", "#") if exact else None,
        total=index_of("total", "#") if exact else None,
        elapsed=index_of("elapsed", "¤"),
        rate=index_of("rate", "#§"),
        unit=read_suffix(groups.get("unit") or "").unit,
        counts_epochs=bool(_EPOCH_TITLE.search(title)) or "epoch" in (groups.get("unit") or ""),
    )
    titled, postfix = find_fields(title, first_index), find_fields(found["postfix"], index_at("postfix"))
    if postfix and groups.get("cut") is not None and len(postfix[-1].after) <= len("e-"):
        postfix.pop()  # tqdm cuts a bar at the terminal's width, perhaps in the middle of a value
    if postfix:  # what the title ends with, such as `Validation`, also applies to the fields after the bar
        postfix[0].before = f"{titled[-1].after if titled else title} {postfix[0].before}"
    return Segment(shape[: found.end()], titled + postfix, bar)


def _split_joined_reports(fields: list[Field]) -> list[list[Field]]:
    """Start another report wherever the line's first two keys appear again."""
    keyed = [field for field in fields if field.key]
    if len(keyed) < 4:
        return [fields] if fields else []
    first, second = keyed[0].key, keyed[1].key
    starts = {a.index for a, b in pairwise(keyed[2:]) if a.key.endswith(first) and b.key == second}
    reports: list[list[Field]] = [[]]
    for field in fields:
        if field.index in starts and _starts_report(field, keyed[0]):
            reports[-1][-1].after = ""
            field.key = first
            reports.append([])
        reports[-1].append(field)
    return reports


def _starts_report(field: Field, first: Field) -> bool:
    """Keys also repeat in `train: loss 1 acc 2, val: loss 3 acc 4`, but then under another label."""
    label = "".join(filter(str.isalpha, field.before + field.key))
    return label.endswith("".join(filter(str.isalpha, first.before + first.key))) and "loss" not in first.key.lower()


def _count_marks(shape: str) -> int:
    return sum(map(shape.count, MARKS))
