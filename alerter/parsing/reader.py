"""The parser: one file's bytes in, samples and events out.

Any chunking of the same bytes gives the same records, and so does storing the state and resuming from it. No input
raises, and time is linear in the bytes fed.
"""

import re
from typing import TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from alerter.figures import excerpt
from alerter.model import Event, EventKind, Record, Sample
from alerter.parsing.context.line_context import LineContext
from alerter.parsing.derived_details import add_derived_details
from alerter.parsing.dialect import EVENT, REPORT, USER, Dialect
from alerter.parsing.grammar.layouts import ZEROS, Layout
from alerter.parsing.grammar.shapes import read_count
from alerter.parsing.lines import LineBuffer, clean, decode
from alerter.parsing.openings import Openings
from alerter.parsing.prefixes import find_prefix
from alerter.parsing.tables import Table
from alerter.parsing.timestamps import StampReader

__all__ = ["Dialect", "Parser", "ParserState"]

_MAX_REPORT_BYTES = 16_384  # the longest real ones, of RL frameworks, have about 5,000
_LAST_TEXT_CHARS = 240
_DENSE = 0.8  # records to a line, beyond which the prefilter costs more than it saves
_OPENING_LETTERS = 24  # few enough to stop short of a job's own names, and of any token
_FIRST_LINE = re.compile(rb"[^\s=*#-][^\r\n]{0,2000}")
_NEWLINE = ord("\n")

_AnyRecord = TypeVar("_AnyRecord", bound=Record)


class ParserState(Struct, tag=True):
    lines: int = 0  # that have ended in `\n`
    buffer: LineBuffer = field(default_factory=LineBuffer)
    clock: StampReader = field(default_factory=StampReader)
    context: LineContext = field(default_factory=LineContext)
    table: Table | None = None
    peeked: list[str] = []  # the errors already given from the unfinished line
    last_text: str = ""
    opening: str | None = None  # the wording of the first line that the path ever held; "" if that was a report
    has_begun: bool = False
    openings: Openings = field(default_factory=Openings)

    def expects(self, line: int) -> bool:
        """True under a table's header or a step's heading, where lines matter that the prefilter does not pick."""
        if self.table and self.table.has_expired(line):
            self.table = None
        return self.context.expects(line) or self.table is not None


class Parser:
    is_buffered = False

    def __init__(self, dialect: Dialect, state: ParserState | None = None) -> None:
        self._dialect = dialect
        self.state = state or ParserState()
        self._is_dense = False  # the latest block was

    @property
    def lines(self) -> int:
        return self.state.lines

    @property
    def unfinished(self) -> bool:
        return bool(self.state.buffer.pending)

    @property
    def cut_lines(self) -> int:
        return self.state.buffer.cut_lines

    @property
    def last_text(self) -> str:
        """The start of the last line that was not blank, finished or not."""
        pending = self.state.buffer.pending[:_MAX_REPORT_BYTES]
        return (pending and _last_text(self._as_block(pending))) or self.state.last_text

    def feed(self, data: bytes) -> list[Record]:
        records: list[Record] = []
        for block in self.state.buffer.take(data):
            records += self._read_block(block)
        return records

    def finish(self) -> list[Record]:
        """End the unfinished line: the file has no more."""
        return self._read_block(self.state.buffer.flush())

    def peek(self) -> list[Event]:
        """The errors in the unfinished line. None is given twice, by this or when the line ends."""
        state, errors = self.state, []
        for text in map(decode, self._as_block(state.buffer.pending).splitlines()):
            for event in self._dialect.events.read(text, state.lines + 1):
                if event.kind is EventKind.ERROR and _error_key(event) not in state.peeked:
                    state.peeked.append(_error_key(event))
                    errors.append(_with_origin(event, text, replace(state.clock)))
        return errors

    def _as_block(self, pending: bytearray) -> bytes:
        return self._dialect.without_ignored(clean(bytes(pending)) + b"\n")

    def _read_block(self, block: bytes) -> list[Record]:
        state = self.state
        block = self._dialect.without_ignored(block)
        records: list[Record] = [] if state.has_begun else self._read_opening(block)
        read = self._read_each_line if self._is_dense and b"\r" not in block else self._read_candidates
        line = read(block, state.lines + 1, records)
        self._is_dense = len(records) > _DENSE * (line - state.lines - 1)
        if banners := state.openings.read(block, state.lines + 1, self._is_record):
            known = {it.line for it in records if isinstance(it, Event) and it.kind is EventKind.LAUNCH}
            records = sorted([*(it for it in banners if it.line not in known), *records], key=lambda it: it.line)
        if state.peeked:
            records = self._without_peeked(records)
        state.lines, state.last_text = line - 1, _last_text(block) or state.last_text
        return records

    def _is_record(self, raw: bytes) -> bool:
        text = decode(raw := raw[:_MAX_REPORT_BYTES])
        is_error = any(event.kind is EventKind.ERROR for event in self._dialect.events.read(text, 0))
        return is_error or bool(self._dialect.layouts.of(raw, text).readings)

    def _read_opening(self, block: bytes) -> list[Record]:
        """A replaced file that starts with the same words as before is a relaunch. A rotated one starts midway."""
        state, first = self.state, _FIRST_LINE.search(block)
        if first is None:
            return []
        raw, line = first[0], state.lines + 1 + block.count(b"\n", 0, first.start())
        text, state.has_begun = decode(raw), True
        wording = "".join(filter(str.isalpha, text))[:_OPENING_LETTERS]
        if state.opening is None:
            state.opening = "" if self._dialect.layouts.of(raw, text).readings else wording
        elif wording and wording == state.opening:
            banner = Event(EventKind.LAUNCH, line, text, details={"strong": True})
            add_derived_details(banner)
            return [banner]
        return []

    def _read_each_line(self, block: bytes, first: int, records: list[Record]) -> int:
        """The same as `_read_candidates`, and quicker where nearly every line is a report like one seen before."""
        state, known, lines = self.state, self._dialect.layouts.known, block.split(b"\n")[:-1]
        for line, raw in enumerate(lines, first):
            layout = known(raw.translate(ZEROS))
            if layout is None or not layout.flags or state.table:
                self._read_candidates(raw + b"\n", line, records)
            elif layout.flags == REPORT and not layout.name_digits:
                text = decode(raw)
                self._read_layout(layout, text, text, line, records)
            else:
                self._read_line(raw, line, layout.flags, records)
        return first + len(lines)

    def _read_candidates(self, block: bytes, line: int, records: list[Record]) -> int:
        """Read the lines that the prefilter picks. Gives the number of the line after the block."""
        state, done = self.state, 0
        flat = block.replace(b"\r", b"\n")  # a bar's redraw is read like a line, but does not advance the line number
        for start, end, flags in self._dialect.candidates(flat):
            if done < start:
                if (
                    flags == REPORT
                    and state.table is None
                    and self._dialect.layouts.is_known_to_be_empty(flat[start:end])
                ):
                    continue  # it has a report's words but no report, like a line of timers
                line = self._read_unpicked(block, flat, done, start, line, records)
            if flags == REPORT:
                self._read_reports(flat[start:end], line, records)
            else:
                self._read_line(flat[start:end], line, flags, records)
            line, done = line + (block[end] == _NEWLINE), end + 1
        return self._read_unpicked(block, flat, done, len(flat), line, records)

    def _read_unpicked(self, block: bytes, flat: bytes, start: int, stop: int, line: int, records: list[Record]) -> int:
        """Go through lines that the prefilter did not pick, reading only the expected. Gives the next one's number."""
        while start < stop and self.state.expects(line):
            end = flat.index(b"\n", start)
            if end > start:
                self._read_reports(flat[start:end], line, records)
            line, start = line + (block[end] == _NEWLINE), end + 1
        passed = block[start:stop]
        return line + len(passed) - len(passed.replace(b"\n", b""))  # twice as quick as `count`

    def _read_line(self, raw: bytes, line: int, flags: int, records: list[Record]) -> None:
        text = decode(raw)
        if flags & USER and self._read_with_user_regexes(raw, text, line, records):
            return
        first = len(records)
        if flags & REPORT or self.state.expects(line):
            self._read_reports(raw, line, records)
        told = {record.kind for record in records[first:] if isinstance(record, Event)}
        for event in self._dialect.events.read(text, line) if flags & EVENT else ():
            if event.kind is EventKind.LAUNCH and event.details.get("strong"):
                self.state.context = LineContext()
            if event.kind not in told:
                records.append(_with_origin(event, text, self.state.clock))

    def _read_reports(self, raw: bytes, line: int, records: list[Record]) -> None:
        if len(raw) > _MAX_REPORT_BYTES:
            return
        state = self.state
        text = fields = decode(raw)
        if state.table:
            fields = state.table.name_cells(text)
            raw = raw if fields is text else fields.encode()
        layout = self._dialect.layouts.of(raw, fields)
        if layout.readings:
            self._read_layout(layout, text, fields, line, records)
        elif layout.header:
            state.table = Table(layout.header, line)

    def _read_layout(self, layout: Layout, text: str, fields: str, line: int, records: list[Record]) -> None:
        """`fields` is the text, but for a table's row, which has its header's names added."""
        state, prefix, values = self.state, layout.prefix, layout.values(fields)
        time = state.clock.read(fields[prefix.stamp]) if prefix.stamp else None
        rank = int(fields[prefix.rank]) if prefix.rank else None
        for reading in layout.readings:
            metrics, at = reading.gauges.read(values), reading.plain_step
            if at is not None and (step := read_count(values[at])):
                at = reading.counters.total
                total = state.context.total_at(step) if at is None else read_count(values[at])
                if state.context.follows(reading, step, total, line):
                    records.append(Sample(line, step, time, metrics, text, total, None, None, None, None, rank))
                    continue
            records += state.context.read(reading, values, Sample(line, None, time, metrics, text, rank=rank))

    def _read_with_user_regexes(self, raw: bytes, text: str, line: int, records: list[Record]) -> bool:
        """Apply the user's regexes. True if one of `formats` took the line, which nothing else then reads."""
        found: list[Record] = [
            Event(EventKind.MATCH, line, text, details={"regex": pattern.pattern})
            for pattern in self._dialect.patterns
            if pattern.groups_in(raw) is not None
        ]
        taken = [record for kind in self._dialect.user_lines if (record := kind.read(raw, text, line))]
        records += [_with_origin(record, text, self.state.clock) for record in (*found, *taken)]
        return bool(taken)

    def _without_peeked(self, records: list[Record]) -> list[Record]:
        peeked, line = self.state.peeked, self.state.lines + 1
        self.state.peeked = []
        return [it for it in records if not (isinstance(it, Event) and it.line == line and _error_key(it) in peeked)]


def _with_origin(record: _AnyRecord, text: str, clock: StampReader) -> _AnyRecord:
    """Fill in the time, rank and host from the line's prefix."""
    prefix = find_prefix(text)
    # torchrun opens logs with dates that have no year, which must not set the calendar for the run's own.
    if prefix.stamp and (clock.time is not None or not text.endswith(("I", "W", "E"), 0, prefix.stamp.start)):
        record.time = clock.read(text[prefix.stamp])
    if record.rank is None and prefix.rank:
        record.rank = int(text[prefix.rank])
    if isinstance(record, Event) and record.host is None and prefix.host:
        record.host = text[prefix.host]
    return record


def _error_key(event: Event) -> str:
    return f"{event.kind} {event.cause} {event.details.get('role')}"


def _last_text(block: bytes) -> str:
    end = len(block) if block[-2:-1].strip() else len(block.rstrip())  # stripping would copy it all
    start = max(block.rfind(b"\n", 0, end - 1), block.rfind(b"\r", 0, end - 1)) + 1
    text = block[start : min(end, start + _MAX_REPORT_BYTES)].decode(errors="ignore")
    return excerpt(text.strip(), _LAST_TEXT_CHARS)
