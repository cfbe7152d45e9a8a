"""What reads one file: its bytes go in, and samples and events come out.

Any chunking of the same bytes gives the same records, and so does storing the state and resuming from it. No input
raises, and time and memory are bounded by the bytes fed.
"""

from typing import Protocol, TypeAlias

from alerter.model import Event, Record
from alerter.parsing.dialect import Dialect
from alerter.parsing.reader import Parser, ParserState

DecoderState: TypeAlias = ParserState


class Decoder(Protocol):
    @property
    def state(self) -> DecoderState:
        """All that it remembers."""

    @property
    def is_buffered(self) -> bool:
        """Whether the format's writers hold records back, so that the file's silence proves nothing."""

    @property
    def lines(self) -> int:
        """The whole lines or records read so far."""

    @property
    def unfinished(self) -> bool:
        """Whether the file ends in an unfinished line that `peek` could search."""

    @property
    def cut_lines(self) -> int:
        """The lines or records that were cut for their length, or passed over as damaged."""

    @property
    def last_text(self) -> str:
        """The start of the last line that was not blank, if the format has lines."""

    def feed(self, data: bytes) -> list[Record]: ...

    def peek(self) -> list[Event]:
        """The errors in the unfinished line. None is given twice, by this or when the line ends."""

    def finish(self) -> list[Record]:
        """The file has no more."""


def open_decoder(path: str, dialect: Dialect, *, replacing: DecoderState | None = None) -> Decoder:
    """The decoder for a file, by its name. `replacing` is the state that the path's earlier content left."""
    return Parser(dialect, ParserState(opening=replacing.opening) if replacing else None)


def restore_decoder(state: DecoderState, dialect: Dialect) -> Decoder:
    return Parser(dialect, state)
