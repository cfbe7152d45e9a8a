"""The formats, aliases and user regexes of a watch, compiled. All its files share them."""

from collections.abc import Sequence
from functools import lru_cache, partial

from ahocorasick_rs import BytesAhoCorasick, Implementation

from alerter.parsing.custom import FormatSettings, UserLine, UserRegex
from alerter.parsing.events import EventReader
from alerter.parsing.format import Format
from alerter.parsing.frameworks import FORMATS
from alerter.parsing.grammar.fields import snake_case
from alerter.parsing.grammar.layouts import ZEROS, LayoutCache
from alerter.parsing.grammar.vocabulary import HINTS
from alerter.parsing.metrics_files.tags import classify_tag

# Bit flags: what the prefilter found in a line.
REPORT = 1
EVENT = 2
USER = 4

_CACHED_TAGS = 8192  # more than one step of a file holds
_LITERAL_BYTES = 14  # longer literals would hardly pick fewer lines, and would enlarge the automaton


class Dialect:
    def __init__(
        self,
        formats: Sequence[Format] = (),
        settings: FormatSettings = FormatSettings(),  # noqa: B008 (frozen)
        ignore_lines: Sequence[str] = (),
        patterns: Sequence[str] = (),
    ) -> None:
        """`formats` are plugins, which outrank the built-in ones; `patterns` are those of `pattern` rules."""
        formats = (*formats, *FORMATS)
        aliases = {name: metric for each in reversed(formats) for name, metric in each.aliases.items()}
        aliases |= settings.aliases
        by_snake_case = {snake_case(name): metric for name, metric in aliases.items()}
        self.tag = lru_cache(_CACHED_TAGS)(partial(classify_tag, aliases=by_snake_case))
        self.layouts = LayoutCache(by_snake_case, self._flags_of_layout)
        self.events = EventReader([signature for each in formats for signature in each.signatures])
        self.user_lines = [UserLine(line) for line in settings.lines]
        self.patterns = [UserRegex(pattern) for pattern in dict.fromkeys(patterns)]
        self._ignored = [UserRegex(pattern) for pattern in ignore_lines]

        hints = [*HINTS, *(_hint(name) for name in aliases if not any(hint in name for hint in HINTS))]
        self._prefilter, self._flags = _prefilter(tuple(hints), self.events.literals)

    def without_ignored(self, block: bytes) -> bytes:
        """The block with the lines of `ignore_lines` emptied."""
        for regex in self._ignored:
            kept, start = [], 0
            for first, end in regex.lines_in(block.replace(b"\r", b"\n")):
                kept.append(block[start:first])
                start = end
            block = b"".join((*kept, block[start:]))
        return block

    def candidates(self, block: bytes) -> list[list[int]]:
        """The start and end of each line that could matter, with its flags. The others are never decoded."""
        found = []
        flags, line = self._flags, [0, -1, 0]
        for literal, at, _ in self._prefilter.find_matches_as_indexes(block, overlapping=True):
            if at > line[1]:
                line = [block.rfind(b"\n", 0, at) + 1, block.find(b"\n", at), flags[literal]]
                found.append(line)
            else:
                line[2] |= flags[literal]
        return self._with_user_lines(found, block) if self.patterns or self.user_lines else found

    def _flags_of_layout(self, line: bytes) -> int:
        """The flags of all lines with this layout, or 0 if they depend on the digits, as a user's regex may."""
        if self.patterns or self.user_lines:
            return 0
        found = self.candidates(b"%b\n%b\n" % (line, line.translate(ZEROS)))
        return found[1][2] if len(found) == 2 and found[0][2] == found[1][2] else 0

    def _with_user_lines(self, found: list[list[int]], block: bytes) -> list[list[int]]:
        lines = {line[0]: line for line in found}
        for regex in (*self.patterns, *(kind.regex for kind in self.user_lines)):
            for start, end in regex.lines_in(block):
                lines.setdefault(start, [start, end, 0])[2] |= USER
        return sorted(lines.values())


@lru_cache(maxsize=4)  # it takes a few MiB, and most watches have the same one
def _prefilter(hints: tuple[str, ...], literals: tuple[str, ...]) -> tuple[BytesAhoCorasick, list[int]]:
    """An automaton for the words that make a line a candidate, and the flags that each of them sets."""
    spellings = [spelling for hint in hints for spelling in (hint, hint.capitalize(), hint.upper()) if hint.strip()]
    flags = {spelling.encode()[:_LITERAL_BYTES]: REPORT for spelling in spellings}
    for literal in literals:
        start = literal.encode()[:_LITERAL_BYTES]
        for spelling in (start, start.translate(ZEROS)):  # the second, to be found in a layout
            flags[spelling] = flags.get(spelling, 0) | EVENT
    return BytesAhoCorasick(list(flags), implementation=Implementation.DFA), list(flags.values())


def _hint(name: str) -> str:
    """The part of a name that all its spellings share."""
    return name if name != snake_case(name) else max(name.split("_"), key=len)
