"""Caches the analysis of lines, so that a report costs one look-up and a few slices.

A layout is a line with every digit made 0: it fixes where the values are. Many layouts have one shape, which fixes
what the values mean. A hexadecimal id would make each line's layout new, so it is blanked first. Both caches are
bounded, and never change a result.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Generic, TypeAlias, TypeVar

from msgspec import Struct

from alerter.parsing.grammar.readings import Reading, interpret
from alerter.parsing.grammar.shapes import find_shape
from alerter.parsing.lines import decode
from alerter.parsing.prefixes import Prefix, find_prefix
from alerter.parsing.tables import Header

# Characters of keys. With what they point to, that is a few MiB each, and thousands of layouts.
_LAYOUT_BUDGET = 1_000_000
_SHAPE_BUDGET = 200_000
_ENTRY_COST = 100  # what an entry is charged beyond its key, so that short lines are bounded too

ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_DIGITS = re.compile(r"[0-9]+")
# In a layout: a hash, an address or a UUID, and not a word, a number, its exponent or its unit.
_HEX_ID = re.compile(
    rb"""(?i) [0a-f] (?<![a-wyz0.].) (?=[0a-f]{6})
    (?: [0a-f]{7} (?:-[0a-f]{4}){3} -[0a-f]{12}
      | (?: (?<=0)(?!0*+(?:e0++|[a-f])?(?![a-z0])) | (?<!0)(?=[a-f]*+0) ) [0a-f]++ )
    (?![a-z0])""",
    re.VERBOSE,
)

_BLANK = b"_"

_Key = TypeVar("_Key", str, bytes)
_Value = TypeVar("_Value")
Picker: TypeAlias = Callable[[str], Sequence[str]]


class Layout(Struct, frozen=True):
    readings: tuple[Reading, ...]
    prefix: Prefix
    values: Picker  # one for each mark of the shape
    name_digits: Picker | None  # those of `top1` and `top5`, which lines must share as well as the layout
    expected_digits: Sequence[str]
    header: Header | None  # the one that the line is
    flags: int  # the prefilter's, for any line with this layout; 0 if unknown


class _Cache(dict[_Key, _Value], Generic[_Key, _Value]):
    """Emptied when full, so that a hit needs no bookkeeping."""

    def __init__(self, budget: int) -> None:
        self._budget = self._room = budget

    def keep(self, key: _Key, value: _Value) -> _Value:
        if self._room < 0:
            self.clear()
            self._room = self._budget
        self._room -= len(key) + _ENTRY_COST
        self[key] = value
        return value


class LayoutCache:
    def __init__(self, aliases: Mapping[str, str], find_flags: Callable[[bytes], int]) -> None:
        self._aliases, self._find_flags = aliases, find_flags
        self._layouts: _Cache[bytes, Layout] = _Cache(_LAYOUT_BUDGET)
        self._shapes: _Cache[str, tuple[Reading, ...]] = _Cache(_SHAPE_BUDGET)
        self.known = self._layouts.get  # by the line with its digits made ZEROS

    def of(self, raw: bytes, text: str) -> Layout:
        """`text` is `raw` decoded."""
        key = raw.translate(ZEROS)
        layout = self._layouts.get(key)
        if layout is None:
            key = _HEX_ID.sub(_blank, key)
            layout = self._layouts.get(key)
        if layout is None or (layout.name_digits and layout.name_digits(text) != layout.expected_digits):
            if key != raw.translate(ZEROS):
                raw = bytes(kept if kept == _BLANK[0] else byte for byte, kept in zip(raw, key, strict=True))
                text = decode(raw)
            return self._layouts.keep(key, self._analyse(raw, text))
        return layout

    def is_known_to_be_empty(self, raw: bytes) -> bool:
        """Whether lines like this are already known to hold no report and no header."""
        layout = self._layouts.get(raw.translate(ZEROS))
        return layout is not None and not (layout.readings or layout.header or layout.name_digits)

    def _analyse(self, raw: bytes, text: str) -> Layout:
        prefix = find_prefix(text)
        shape = find_shape(text, prefix)
        readings = self._shapes.get(shape.text)
        if readings is None:
            readings = self._shapes.keep(shape.text, interpret(shape.text, self._aliases))
        values = _picker(shape.places if readings else [])
        header = None if readings else Header.find(text[prefix.end :])
        flags = self._find_flags(raw) if readings else 0
        if not header and not _DIGITS.search(shape.text):
            return Layout(readings, prefix, values, None, (), header, flags)
        starts = [prefix.end, *(place.stop for place in shape.places)]
        stops = [*(place.start for place in shape.places), len(text)]
        gaps = [(prefix.end, len(text))] if header else zip(starts, stops, strict=True)
        name_digits = _picker([slice(*run.span()) for gap in gaps for run in _DIGITS.finditer(text, *gap)])
        return Layout(readings, prefix, values, name_digits, name_digits(text), header, flags)


def _blank(found: re.Match[bytes]) -> bytes:
    return _BLANK * len(found[0])


def _picker(places: Sequence[slice]) -> Picker:
    # With fewer than two items, itemgetter gives no tuple.
    return itemgetter(*places, *[slice(0)] * (2 - len(places)))
