"""What reads one file: its bytes go in, and samples and events come out.

Any chunking of the same bytes gives the same records, and so does storing the state and resuming from it. No input
raises, and time and memory are bounded by the bytes fed.
"""

import re
from collections.abc import Sequence
from typing import Protocol, TypeAlias

from alerter.model import Record
from alerter.parsing.dialect import Dialect
from alerter.parsing.metrics_files.tfevents import TfeventsDecoder, TfeventsState
from alerter.parsing.metrics_files.wandb import WandbDecoder, WandbState
from alerter.parsing.reader import Parser, ParserState

DecoderState: TypeAlias = ParserState | TfeventsState | WandbState

_TFEVENTS_NAME = re.compile(r"\.tfevents(?:\.|$)(?!(?:.*\.)?(?:csv|json|jsonl|txt|log)$)")  # not an export of one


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
        """Whether the file ends in an unfinished line or step, of which `peek` could give something."""

    @property
    def cut_lines(self) -> int:
        """The lines that were cut for their length, or the records that were passed over as damaged."""

    @property
    def last_text(self) -> str:
        """The start of the last line that was not blank, if the format has lines."""

    def feed(self, data: bytes) -> list[Record]: ...

    def peek(self) -> Sequence[Record]:
        """The errors in the unfinished line, or the sample of the latest step. Nothing is given twice."""

    def finish(self) -> list[Record]:
        """The file has no more."""


def is_binary_format(path: str) -> bool:
    """Whether the name is that of a TensorBoard or W&B file."""
    name = path.rpartition("/")[2].removesuffix(".gz")
    return name.endswith(".wandb") or _TFEVENTS_NAME.search(name) is not None


def open_decoder(path: str, dialect: Dialect, *, replacing: DecoderState | None = None) -> Decoder:
    """The decoder for a file, by its name. `replacing` is the state that the path's earlier content left."""
    *_, folder, name = f"/{path}".removesuffix(".gz").split("/")
    if name.endswith(".wandb"):
        return WandbDecoder(dialect, WandbState())
    if _TFEVENTS_NAME.search(name):
        return TfeventsDecoder(dialect, TfeventsState(folder))
    return Parser(dialect, ParserState(opening=replacing.opening) if isinstance(replacing, ParserState) else None)


def restore_decoder(state: DecoderState, dialect: Dialect) -> Decoder:
    match state:
        case TfeventsState():
            return TfeventsDecoder(dialect, state)
        case WandbState():
            return WandbDecoder(dialect, state)
    return Parser(dialect, state)
