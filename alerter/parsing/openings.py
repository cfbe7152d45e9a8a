"""A file's first lines, and where they come again.

Whatever a program prints as it starts, it prints again when it is started again, so these lines mark a new launch in
a log that has no known banner. They may also be a warning that comes with every epoch: the run decides.
"""

import re
import zlib
from collections.abc import Callable

from msgspec import Struct

from alerter.figures import excerpt
from alerter.model import Event, EventKind
from alerter.parsing.lines import decode

OPENING_LINES = 3  # of the first few that are not blank: the very first may differ from launch to launch
MOST_REPEATS = 256  # a line that comes more often is chatter, and no longer looked for

_LINE = re.compile(rb"[^\r\n]+")
_WORDS = re.compile(rb"[A-Za-z](?:[^\d\s]| (?![ \d])){9,40}")  # long enough to be rare; short enough to hold no token
_QUOTED_CHARS = 240
_VARIABLE = b"0123456789 "


class Opening(Struct, array_like=True):
    words: bytes  # to find it by
    checksum: int  # of the whole line, without its digits and spaces
    repeats: int = 0


class Openings(Struct):
    lines_left: int = 3 * OPENING_LINES
    known: list[Opening] = []

    def read(self, block: bytes, first_line: int, is_record: Callable[[bytes], bool]) -> list[Event]:
        """The banners among a block's lines. `is_record` knows a report or an error, which ends the opening."""
        start = self._learn(block, is_record) if self.lines_left else 0
        found: dict[int, tuple[bytes, int]] = {}
        for opening in self.known:
            at = start
            while opening.repeats < MOST_REPEATS and (at := block.find(opening.words, at)) >= 0:
                begins = block.rfind(b"\n", 0, at) + 1
                begins = block.rfind(b"\r", begins, at) + 1 or begins
                line = _LINE.match(block, begins)
                opening.repeats += 1
                if line and _checksum(line[0]) == opening.checksum:
                    found[begins] = line[0], opening.checksum
                at = line.end() if line else at + 1
        banners, counted = [], 0
        for begins, (text, checksum) in sorted(found.items()):
            first_line, counted = first_line + block.count(b"\n", counted, begins), begins
            details: dict[str, float | str | bool] = {"is_opening": True, "wording": f"{checksum:08x}"}
            banners.append(
                Event(EventKind.LAUNCH, first_line, excerpt(decode(text).strip(), _QUOTED_CHARS), details=details)
            )
        return banners

    def _learn(self, block: bytes, is_record: Callable[[bytes], bool]) -> int:
        """Take in lines while the opening lasts, and give the offset at which it ends."""
        for line in _LINE.finditer(block):
            words = max(_WORDS.findall(line[0], 0, _QUOTED_CHARS), key=len, default=b"")
            self.lines_left -= 1
            if is_record(line[0]):
                self.lines_left = 0
            elif words and (opening := Opening(words, _checksum(line[0]))) not in self.known:
                self.known.append(opening)
            if not self.lines_left or len(self.known) == OPENING_LINES:
                self.lines_left = 0
                return line.end()
        return len(block)


def _checksum(line: bytes) -> int:
    return zlib.crc32(line.translate(None, _VARIABLE))
