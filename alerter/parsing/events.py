"""Finds the events in one line, by the formats' signatures.

A line gives at most one event of a kind, and one of a save: the first signature in the table that matches wins.
Regexes see only a window round a signature's literal, so no line costs more than linear time, whoever wrote the
signature. Nothing is remembered from line to line.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from ahocorasick_rs import AhoCorasick

from alerter.figures import excerpt
from alerter.model import Event, EventKind
from alerter.parsing.event_details import add_details
from alerter.parsing.format import Signature

# Characters that a signature may look at round its literal: room for a logger's prefix, and for a message with paths.
_BEFORE, _AFTER = 300, 700

# Text before a literal that shows it to be only quoted: in dumped source code, a shell trace or a Python warning.
_MENTION = re.compile(
    r"""
      (?:\(|\ =\ |\bif\ |\bor\ |\band\ |^\s*) [fr]? (?:"[^"]*|'[^']*) $     # an open string
    | (?:^|[:|│])\s* (?:raise|except|assert|def|class|import|from|return)\ [\w.(),\ ]* $
    | (?:^\s*|\ \ )\#\ [^#]* $
    | \becho\ | \bFile\ " | [a-z]Warning:\ | \ \.{4,}\ $
    """,
    re.VERBOSE,
)

_CUT_WORD = re.compile(r"^[!-~]*")
_OTHER_SAVES = (EventKind.SAVE_DONE, EventKind.SAVE_FAILED, EventKind.SAVE_SKIPPED)

_compiled = cache(re.compile)  # on first use: a log needs few of them, and start-up must be quick


class EventReader:
    def __init__(self, signatures: Sequence[Signature]) -> None:
        self._signatures = tuple(signatures)
        rows_of: dict[str, list[int]] = {}
        for row, signature in enumerate(signatures):
            for literal in signature.literals:
                rows_of.setdefault(literal, []).append(row)
        self.literals = tuple(rows_of)  # a line that holds none of these has no event
        self._rows = tuple(rows_of.values())
        self._automaton = AhoCorasick(self.literals)

    def read(self, text: str, line: int) -> list[Event]:
        """The events that one cleaned line tells of."""
        events: dict[object, Event] = {}
        for signature, position in self._candidates(text):
            slot = _slot(signature)
            if slot not in events and (event := _recognise(signature, text, position, line)):
                events[slot] = event
        return list(events.values())

    def _candidates(self, text: str) -> Iterator[tuple[Signature, int]]:
        """The signatures whose literals the line holds, in table order, each at its first and last place."""
        places: dict[int, list[int]] = {}
        for literal, start, _ in self._automaton.find_matches_as_indexes(text, overlapping=True):
            for row in self._rows[literal]:
                places.setdefault(row, [start])[1:] = [start]
        for row, (first, last) in sorted(places.items()):
            yield self._signatures[row], first
            if last - first > _BEFORE:
                yield self._signatures[row], last


def _slot(signature: Signature) -> object:
    """A line gives one event for each slot. A dump of settings may name several folders."""
    if signature.kind is EventKind.OUTPUT:
        return id(signature)
    return EventKind.SAVE_BEGUN if signature.kind in _OTHER_SAVES else signature.kind


def _recognise(signature: Signature, text: str, position: int, line: int) -> Event | None:
    offset = max(0, position - _BEFORE)
    window = text[offset : position + _AFTER]
    start, groups = position - offset, {}
    if signature.regex:
        match = _compiled(signature.regex).search(window)
        if not match:
            return None
        start, groups = match.start(), match.groupdict()
    if _MENTION.search(window[:start]) or (signature.unless and _compiled(signature.unless).search(window)):
        return None
    quoted = _CUT_WORD.sub("", text[offset:position], count=1) if offset else text[:position]
    quoted += excerpt(text[position : position + _AFTER + 1], _AFTER)
    event = Event(signature.kind, line, quoted.strip(), cause=signature.cause, details=dict(signature.details))
    add_details(event, window, start, groups)
    return event
