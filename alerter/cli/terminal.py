"""Results go to standard output and the rest to standard error, both clean in a pipe and under NO_COLOR."""

import sys
from typing import TYPE_CHECKING

import msgspec

from alerter.sinks.text import escape_in_json

if TYPE_CHECKING:
    from rich.console import Console

_PIPE_WIDTH = 1000  # a pipe has no width, and its reader wants one row a line


def console(*, stderr: bool = False) -> "Console":
    """Markup is off: log text and file names must stay text."""
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else _PIPE_WIDTH
    return Console(stderr=stderr, width=width, markup=False, highlight=False, emoji=False)


def print_json(value: object) -> None:
    line = msgspec.json.encode(value)
    if not line.isascii() or b"\x7f" in line:
        line = escape_in_json(line.decode()).encode()
    sys.stdout.buffer.write(line + b"\n")
