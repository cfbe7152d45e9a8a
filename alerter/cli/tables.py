"""Rows under a heading, of which only the last column wraps; or, on a terminal too narrow for that, a card for each.

Either way no cell is cut. In a pipe, a row is one line.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from alerter.cli.terminal import console
from alerter.sinks.text import printable

if TYPE_CHECKING:
    from rich.console import Console

_GAP = "  "
_MIN_WRAP = 40  # columns; a sentence in fewer is harder to read than a card


def print_rows(heading: Sequence[str], rows: Iterable[Sequence[str]], card: Sequence[str]) -> None:
    """`card` is a row's lines where the table does not fit, with each `{HEADING}` standing for its cell."""
    from rich.cells import cell_len, set_cell_size

    terminal = console()
    table = [list(map(printable, row)) for row in (heading, *rows)]
    *widths, last = (max(map(cell_len, column)) for column in zip(*table, strict=True))
    if sum(width + len(_GAP) for width in widths) + min(last, _MIN_WRAP) > terminal.width:
        for row in table[1:]:
            _print_card(terminal, [line.format_map(dict(zip(heading, row, strict=True))) for line in card])
        return
    for row in table:
        start = "".join(set_cell_size(cell, width) + _GAP for cell, width in zip(row, widths, strict=False))
        for line in _wrapped(terminal, row[-1], cell_len(start)):
            terminal.print((start + line).rstrip(), style="bold" if row is table[0] else "")
            start = " " * cell_len(start)


def _print_card(terminal: "Console", lines: Sequence[str]) -> None:
    """Only its very first line is not indented."""
    indent = ""
    for number, text in enumerate(lines):
        for line in _wrapped(terminal, text, len(_GAP)):
            terminal.print(indent + line, style="" if number else "bold")
            indent = _GAP


def _wrapped(terminal: "Console", text: str, margin: int) -> Iterator[str]:
    from rich.text import Text

    return (line.plain.rstrip() for line in Text(text).wrap(terminal, terminal.width - margin))


def moment(wall: float) -> str:
    """In the reader's own zone."""
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(wall))
