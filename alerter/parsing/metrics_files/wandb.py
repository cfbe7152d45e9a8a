"""Reads a `.wandb` file: its history, its captured console, its exit code and the times of its system metrics."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field

from alerter.model import Cause, Event, EventKind, Record
from alerter.parsing.dialect import Dialect
from alerter.parsing.grammar.shapes import as_count
from alerter.parsing.metrics_files.protos import parse_message
from alerter.parsing.metrics_files.samples import (
    SampleBuilder,
    Scalars,
    wall_time,
)
from alerter.parsing.metrics_files.wandb_history import read_numbers
from alerter.parsing.metrics_files.wandb_records import BLOCK_BYTES, RecordReader
from alerter.parsing.reader import Parser, ParserState

HEAD_BYTES = 4 * BLOCK_BYTES  # holds the run's first records, even after a large config

_INTERRUPTED = 255  # W&B's exit code for Ctrl-C


class WandbHead(Struct, frozen=True, kw_only=True):
    """Where and when a run began. What its version of W&B did not record is None."""

    host: str | None = None
    job_id: str | None = None  # Slurm's raw id, which differs for each task of an array
    started_at: float | None = None  # Unix seconds


def read_wandb_head(data: bytes) -> WandbHead:
    """`data` is the file's first HEAD_BYTES, or as much as there is. Any other bytes give an empty head."""
    host = job_id = started_at = None
    for payload in RecordReader().feed(data[:HEAD_BYTES]):
        if (record := parse_message("Record", payload)) is not None:
            host = host or record.run.host or record.environment.host
            job_id = job_id or next((pair.value for pair in record.environment.slurm if pair.key == b"job_id"), None)
            started_at = started_at or _seconds(record.run.start_time)
    host, job_id = (text.decode(errors="replace") if text else None for text in (host, job_id))
    return WandbHead(host=host, job_id=job_id, started_at=started_at)


class WandbState(Struct, tag=True):
    reader: RecordReader = field(default_factory=RecordReader)
    builder: SampleBuilder = field(default_factory=SampleBuilder)
    stderr: ParserState = field(default_factory=ParserState)
    stdout: ParserState = field(default_factory=ParserState)
    time: float = 0.0  # of the newest history or system metrics
    counter: float | None = None  # the latest value of the run's own step counter, if it logs one
    counter_rewinds: bool = False  # so it counts within an epoch


class WandbDecoder:
    is_buffered = True
    last_text = ""

    def __init__(self, dialect: Dialect, state: WandbState) -> None:
        self._dialect, self.state = dialect, state
        self._stderr, self._stdout = Parser(dialect, state.stderr), Parser(dialect, state.stdout)

    @property
    def lines(self) -> int:
        return self.state.reader.records

    @property
    def unfinished(self) -> bool:
        return self.state.builder.pending is not None

    @property
    def cut_lines(self) -> int:
        return self.state.reader.damaged

    def feed(self, data: bytes) -> list[Record]:
        records: list[Record] = []
        for payload in self.state.reader.feed(data):
            record = parse_message("Record", payload)
            if record is None:
                self.state.reader.damaged += 1
            elif record.HasField("history"):
                records += self._read_history(record.history)
            elif record.HasField("output_raw") or record.HasField("output"):
                records += self._read_console(record.output_raw if record.HasField("output_raw") else record.output)
            elif record.HasField("stats"):
                records += self._read_stats(record.stats)
            elif record.HasField("exit") and not record.exit.not_complete:
                records += [*self.finish(), self._exit_event(record.exit.exit_code)]
        return records

    def peek(self) -> list[Record]:
        return self.state.builder.peek(self._dialect.tag, is_mid_record=bool(self.state.reader.buffer))

    def finish(self) -> list[Record]:
        return self._flush() + self._console_events([*self._stdout.finish(), *self._stderr.finish()], None)

    def _read_history(self, history: Any) -> list[Record]:
        state, numbers = self.state, read_numbers(history)
        time = wall_time(numbers.get("_timestamp"))
        state.time = max(state.time, time or 0.0)
        step = self._step(numbers, numbers.get("_step", history.step.num))
        records = state.builder.add(Scalars(step, self.lines, time, numbers), self._dialect.tag)
        return records + self._flush() if state.counter is None else records  # each record has a new `_step`

    def _flush(self) -> list[Record]:
        return self.state.builder.flush(self._dialect.tag)

    def _step(self, values: dict[str, float], log_calls: float) -> int | None:
        """W&B's own step often counts the calls of `wandb.log`, so a counter that the run logs is preferred."""
        state = self.state
        tags = ((tag, text) for text in values if (tag := self._dialect.tag(text)))
        counters = [(tag.priority, tag.role, text) for tag, text in tags if tag.role in ("global_step", "step")]
        if not counters or state.counter_rewinds:
            return as_count(log_calls)
        _, role, text = min(counters)
        state.counter_rewinds = role == "step" and state.counter is not None and values[text] < state.counter
        state.counter = values[text]
        return as_count(log_calls if state.counter_rewinds else state.counter)

    def _read_console(self, output: Any) -> list[Record]:
        parser = self._stdout if output.stream else self._stderr
        return self._console_events(parser.feed(output.text), _seconds(output.timestamp))

    def _console_events(self, found: Iterable[Record], time: float | None) -> list[Record]:
        events = [it for it in found if isinstance(it, Event) and it.kind in (EventKind.ERROR, EventKind.FINISH)]
        for event in events:
            event.line, event.time, event.details["captured"] = self.lines, time, True
        return [*self._flush(), *events] if events else []

    def _read_stats(self, stats: Any) -> list[Record]:
        """Records reach the disk in order, so any step before these system metrics has been read."""
        time = _seconds(stats.timestamp)
        if time is None or time // 1 <= self.state.time:  # one reading of the system may take several records
            return []
        self.state.time = time
        return [*self._flush(), Event(EventKind.HEARTBEAT, self.lines, "W&B wrote system metrics", time)]

    def _exit_event(self, code: int) -> Event:
        text = f"W&B recorded exit code {code}"
        if code == 0:
            return Event(EventKind.FINISH, self.lines, text, details={"final": True})
        event = Event(EventKind.ERROR, self.lines, text, details={"role": "exit", "message": text})
        if code == _INTERRUPTED:
            event.cause, event.details["interrupted"] = Cause.CANCELLED, True
        else:
            event.details["status"] = code
        return event


def _seconds(timestamp: Any) -> float | None:
    return wall_time(timestamp.seconds + timestamp.nanos / 1e9)
