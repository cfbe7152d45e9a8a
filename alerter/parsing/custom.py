"""What users add in YAML: aliases, and regexes for the lines that the general reader misses.

Their regexes are RE2's, so that no pattern can make reading slow. RE2 is imported only if there is one.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from alerter.model import Cause, Event, EventKind, Record, Sample
from alerter.parsing.derived_details import add_derived_details
from alerter.parsing.grammar.shapes import read_count, read_number
from alerter.settings import Regex, Settings

_COUNTERS = ("step", "total", "batch", "batches", "rank")
_DETAILS: dict[EventKind, dict[str, float | str | bool]] = {  # a user's regex is trusted fully
    EventKind.LAUNCH: {"strong": True, "training": True},
    EventKind.FINISH: {"final": True},
    EventKind.ERROR: {"role": "fatal"},
}


class LineSettings(Settings, frozen=True, kw_only=True):
    """A kind of line. With no `event` it is a progress report, whose named groups are its metrics."""

    regex: Regex
    event: EventKind | None = None
    cause: Cause | None = None

    def __post_init__(self) -> None:
        if self.event is EventKind.MATCH:
            raise ValueError("to alert on a line, write a rule with `type: pattern`")
        if self.cause and self.event is not EventKind.ERROR:
            raise ValueError("`cause` goes only with `event: error`")
        if self.event is None and "(?P<" not in self.regex and "(?<" not in self.regex:
            raise ValueError("name what the regex finds, like (?P<loss>[0-9.]+), or say which `event` it is")


class FormatSettings(Settings, frozen=True, kw_only=True):
    aliases: dict[str, str] = {}  # a field's name -> the metric it means
    lines: list[LineSettings] = []


class UserRegex:
    """A user's regex, which never matches across the end of a line."""

    def __init__(self, pattern: str) -> None:
        import re2

        options = re2.Options()
        options.never_nl, options.log_errors = True, False
        self.pattern = pattern
        self._regex: Any = re2.compile(f"(?m){pattern}".encode(), options)

    def lines_in(self, block: bytes) -> Iterator[tuple[int, int]]:
        """Where each line that matches starts and ends. Every line of the block ends in `\\n`."""
        start = 0
        while start < len(block) and (found := self._regex.search(block, start)) and found.start() < len(block):
            end = block.index(b"\n", found.start())
            yield block.rfind(b"\n", 0, found.start()) + 1, end
            start = end + 1

    def groups_in(self, line: bytes) -> dict[str, str] | None:
        """The named groups of the match, or None if there is none."""
        found = self._regex.search(line)
        if not found:
            return None
        groups = found.groupdict().items()
        return {_text(name): _text(value) for name, value in groups if value is not None}


class UserLine:
    def __init__(self, settings: LineSettings) -> None:
        self._settings = settings
        self.regex = UserRegex(settings.regex)

    def read(self, raw: bytes, text: str, line: int) -> Record | None:
        groups = self.regex.groups_in(raw)
        if groups is None:
            return None
        numbers = _numbers(groups)
        counts = {name: read_count(groups[name]) for name in _COUNTERS if numbers.pop(name, None) is not None}
        step, rank = counts.get("step"), counts.get("rank")
        if kind := self._settings.event:
            words = {name: value for name, value in groups.items() if name not in _COUNTERS}
            details = _DETAILS.get(kind, {}) | words | numbers
            cause = (self._settings.cause or Cause.EXCEPTION) if kind is EventKind.ERROR else None
            event = Event(kind, line, text, step=step, rank=rank, cause=cause, details=details)
            add_derived_details(event)
            return event
        epoch, elapsed = numbers.pop("epoch", None), numbers.pop("elapsed", None)
        total, batch, batches = counts.get("total"), counts.get("batch"), counts.get("batches")
        return Sample(line, step, None, numbers, text, total, epoch, batch, batches, elapsed, rank)


def _numbers(groups: dict[str, str]) -> dict[str, float]:
    numbers = {}
    for name, value in groups.items():
        with contextlib.suppress(ValueError):
            numbers[name] = read_number(value)
    return numbers


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode(errors="replace")
