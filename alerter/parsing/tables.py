"""CSV and aligned columns. A row is rewritten as `name: value | name: value`, and then read like any other line."""

import csv
import re
from typing import Self

from msgspec import Struct

from alerter.parsing.grammar.fields import snake_case
from alerter.parsing.grammar.vocabulary import FILLERS
from alerter.parsing.prefixes import find_prefix

_MAX_NAME_LENGTH = 80
_MAX_NAME_WORDS = 4
_MAX_LINES_TO_FIRST_ROW = 500  # lines; every line under a header is read in full, so a false header must expire
_ALIGNED = " "
_DELIMITERS = ("\t", ";", ",", "|")

_LOSS_WORD = re.compile(r"(?i)loss|xent|gpu_mem|\brmse|\blr\b")
_COMMENT_MARK = re.compile(r"^ *# ?(?= *[^\W\d])")  # NumPy and many simulation codes put one before the header
_HEADER_WORD = re.compile(r"(?i)loss|xent|step|iter|epoch")
_COUNTER = re.compile(r"(?:\w+_)?(?:epochs?|steps?|iters?|iterations?|itr|batch|updates?|ep|it)")
_NAME = re.compile(r"(?:[^\W\d]|[#%_])[\w /.@%()\[\]#:+-]*(?<!:)")
_HOLDS_VALUE = re.compile(r"[ :]-?\d+(?:\.\d+)?(?: |$)")
_NUMBER = re.compile(r"(?i)[-+]?(?:\d[\d.,:/]*+(?:e[-+]?\d+)?|\.\d+|nan|inf) ?[a-z%]{0,3}")
_SPACED_THOUSANDS = re.compile(r"-?\d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)?")
_POINTED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?")
_SPACED_NAME = re.compile(r"(?i)(?:(?:train|training|val|validation|test|learning|grad) )?\S+")
_WIDE_GAP = re.compile(r" {2,}")
_SLASH = re.compile(r"(?<=\d)/ +(?=\d)")
_BAR = re.compile(r":?(?<! ) ++\d++%(?:\|| ?[━─╸])")


class Header(Struct, frozen=True):
    names: list[str]
    delimiter: str
    has_mark: bool = False  # it began with `#`

    @classmethod
    def find(cls, text: str) -> Self | None:
        """The header that the line is, if it is one: names alone, with a loss or a counter among them."""
        if not _HEADER_WORD.search(text):
            return None
        text, marks = _COMMENT_MARK.subn("", text)
        delimiter = next((mark for mark in _DELIMITERS if mark in text), _ALIGNED)
        if delimiter != _ALIGNED:
            names = _cells(text, delimiter)
        else:
            names = _WIDE_GAP.split(text.strip()) if "  " in text.strip() else text.split()
        named = [name for name in names if name]
        if len(named) < 2 or not all(map(_is_name, named)):
            return None
        has_counter, has_loss = any(map(_is_counter, named)), _LOSS_WORD.search(text) is not None
        is_csv = delimiter != _ALIGNED and ", " not in text  # a sentence has a space after its commas
        # Lightning's `X_epoch` is the mean of its `X_step`, and would be read as one more step.
        names = ["" if name.endswith("_epoch") and f"{name[:-6]}_step" in names else name for name in names]
        return (
            cls(names, delimiter, marks > 0)
            if (has_counter and has_loss) or (is_csv and (has_counter or has_loss))
            else None
        )

    def name_cells(self, text: str) -> str | None:
        """The row as fields, or None if it is no row of this table."""
        bar = _BAR.search(text)
        row, rest = (text[: bar.start()], text[bar.start() :]) if bar else (text, "")
        names, cells = self._split_row(row)
        pairs = [(name, self._plain(name, cell)) for name, cell in zip(names, cells, strict=False) if name and cell]
        return " | ".join(map(": ".join, pairs)) + rest if _is_row(pairs) else None

    def _split_row(self, row: str) -> tuple[list[str], list[str]]:
        """The names and the cells that go with them; no cells if they do not fit."""
        if self.delimiter != _ALIGNED:
            cells = _cells(row, self.delimiter)
            fits = len(cells) > 1 and not any(cells[len(self.names) :])  # some writers drop empty cells at the end
            return self.names, cells if fits else []
        cells = _SLASH.sub("/", row).split()
        if self.has_mark and len(cells) == len(self.names) + 1:  # the mark names a column of row numbers
            del cells[0]
        # Columns may be one space apart, like the words of `train loss`.
        names = self.names if len(cells) == len(self.names) else _SPACED_NAME.findall(" ".join(self.names))
        return names, cells if len(cells) == len(names) else []

    def _plain(self, name: str, cell: str) -> str:
        """Spreadsheets group thousands, and separate cells with semicolons where the comma is the decimal point."""
        if _SPACED_THOUSANDS.fullmatch(cell):
            cell = cell.replace(" ", "").replace("'", "")
        elif self.delimiter == ";" and _POINTED_THOUSANDS.fullmatch(cell) and ("," in cell or _is_counter(name)):
            cell = cell.replace(".", "")
        return cell.replace(",", ".") if self.delimiter == ";" and cell.count(",") == 1 and "." not in cell else cell


class Table(Struct):
    """The latest header in a file. The lines below it may be its rows."""

    header: Header
    line: int
    has_rows: bool = False

    def has_expired(self, line: int) -> bool:
        return not self.has_rows and line - self.line > _MAX_LINES_TO_FIRST_ROW

    def name_cells(self, text: str) -> str:
        """The line with names before its cells, if it is a row."""
        end = find_prefix(text).end
        row = self.header.name_cells(text[end:])
        self.has_rows |= row is not None
        return text[:end] + row if row else text


def _cells(text: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True)) if '"' in text else None
    except csv.Error:
        return []
    return [cell.strip() for cell in cells or text.split(delimiter)]


def _is_name(name: str) -> bool:
    short = len(name) <= _MAX_NAME_LENGTH and name.count(" ") < _MAX_NAME_WORDS
    return short and name not in FILLERS and _NAME.fullmatch(name) is not None and not _HOLDS_VALUE.search(name)


def _is_counter(name: str) -> bool:
    return _COUNTER.fullmatch(snake_case(name)) is not None


def _is_row(pairs: list[tuple[str, str]]) -> bool:
    """Most cells are numbers, and the counters all are."""
    worded = [name for name, cell in pairs if not _NUMBER.fullmatch(cell)]
    return bool(pairs) and len(worded) * 2 <= len(pairs) and not any(map(_is_counter, worded))
