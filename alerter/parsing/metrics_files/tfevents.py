"""Reads a TensorBoard event file.

A record is a u64 length, a checksum of the length, a protobuf `Event`, and a checksum of that.
"""

import re
import struct
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct, field

from alerter.model import Event, EventKind, Record
from alerter.parsing.dialect import Dialect
from alerter.parsing.grammar.shapes import as_count
from alerter.parsing.grammar.vocabulary import EVALUATION
from alerter.parsing.metrics_files.protos import MAX_RECORD_BYTES, parse_message
from alerter.parsing.metrics_files.samples import (
    SampleBuilder,
    Scalars,
    wall_time,
)
from alerter.parsing.metrics_files.tags import Tag

_MAX_STATED_BYTES = 1 << 28  # a longer record is taken for damage: skipping it could hide the rest of the run

_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
# A bounded length, its checksum, and the tag of `wall_time`, which every writer puts first.
_POSSIBLE_HEADER = re.compile(rb"(?s)(?=...[\0-\x10]\0{4}....\x09)")
_TENSOR_TYPES = {1: struct.Struct("<f"), 2: struct.Struct("<d")}  # by TensorFlow's DataType
_SESSION_START = 1


class TfeventsState(Struct, tag=True):
    folder: str = ""  # the name of the file's folder, which may say whose its scalars are
    records: int = 0
    damaged: int = 0
    buffer: bytes = b""  # the start of a record
    skip: int = 0  # bytes that remain of a large record
    is_lost: bool = False  # a header was damaged, and the next is being searched for
    builder: SampleBuilder = field(default_factory=SampleBuilder)


class TfeventsDecoder:
    is_buffered = True
    last_text = ""

    def __init__(self, dialect: Dialect, state: TfeventsState) -> None:
        from google_crc32c import value as crc32c

        self._dialect, self.state = dialect, state
        self._crc32c: Callable[[bytes], int] = crc32c
        self._in_evaluation_folder = state.folder.lower() in EVALUATION

    @property
    def lines(self) -> int:
        return self.state.records

    @property
    def unfinished(self) -> bool:
        return self.state.builder.pending is not None

    @property
    def cut_lines(self) -> int:
        return self.state.damaged

    def feed(self, data: bytes) -> list[Record]:
        records: list[Record] = []
        for payload in self._payloads(data):
            event = parse_message("Event", payload)
            if event is None:
                self.state.damaged += 1
            else:
                self._read_event(event, records)
        return records

    def peek(self) -> list[Record]:
        return self.state.builder.peek(self._tag, is_mid_record=bool(self.state.buffer))

    def finish(self) -> list[Record]:
        return self.state.builder.flush(self._tag)

    def _payloads(self, data: bytes) -> Iterator[bytes]:
        """The whole, undamaged records that `data` completes."""
        state = self.state
        data, at = state.buffer + data, state.skip
        while at + _HEADER.size <= len(data):
            if state.is_lost:
                if not (found := _POSSIBLE_HEADER.search(data, at)):
                    at = len(data) - _HEADER.size
                    break
                at = found.start()
            length, checksum = _HEADER.unpack_from(data, at)
            start = at + _HEADER.size
            if length > _MAX_STATED_BYTES or checksum != self._checksum(data[at : at + 8]):
                state.records += not state.is_lost
                state.damaged += not state.is_lost
                at, state.is_lost = at + 1, True
                continue
            end, state.is_lost = start + length, False
            if length <= MAX_RECORD_BYTES and end + _CHECKSUM.size > len(data):
                break
            at = end + _CHECKSUM.size
            state.records += 1
            if length > MAX_RECORD_BYTES:
                continue
            if self._checksum(payload := data[start:end]) == _CHECKSUM.unpack_from(data, end)[0]:
                yield payload
            else:
                state.damaged += 1
        state.buffer, state.skip = data[at:], max(0, at - len(data))

    def _checksum(self, data: bytes) -> int:
        crc = self._crc32c(data)
        return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF

    def _read_event(self, event: Any, records: list[Record]) -> None:
        state, step, time = self.state, as_count(event.step), wall_time(event.wall_time)
        if event.session.status == _SESSION_START and step:  # `purge_step`: the points from there on are void
            records += self.finish()
            records.append(Event(EventKind.RESUME, state.records, f"The run resumed at step {step}", time, step))
        numbers = ((value.tag, _scalar(value)) for value in event.summary.values)
        values = {tag.decode(errors="replace"): number for tag, number in numbers if number is not None}
        records += state.builder.add(Scalars(step, state.records, time, values), self._tag)

    def _tag(self, text: str) -> Tag | None:
        folder = self.state.folder
        if folder.startswith(f"{text.replace('/', '_')}_"):  # `add_scalars("Loss", {"val": ...})` writes to `Loss_val/`
            return self._dialect.tag(folder)
        return self._dialect.tag(text, in_evaluation_folder=self._in_evaluation_folder)


def _scalar(value: Any) -> float | None:
    """The value as a number, or None if it is an image, a histogram or any other tensor."""
    if value.HasField("simple_value"):
        return float(value.simple_value)
    tensor = value.tensor
    layout = _TENSOR_TYPES.get(tensor.dtype)
    if layout is None:
        return None
    numbers = layout.unpack(tensor.content) if len(tensor.content) == layout.size else tensor.floats or tensor.doubles
    return float(numbers[0]) if len(numbers) == 1 else None
