"""The tables that `alerter parse` prints. They are gathered in bounded memory, however long the log."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rich.table import Table

from alerter import figures
from alerter.cli.terminal import console
from alerter.details import ErrorRole
from alerter.model import Event, EventKind, Record, Sample
from alerter.monitor.replay import Boundary
from alerter.parsing.decoder import Decoder
from alerter.parsing.grammar.vocabulary import CANONICAL
from alerter.sinks.text import clip, mask, printable

_MAX_METRICS = 500  # names; text that is no log can have any number
_SHOWN_METRICS = 30
_SHOWN_BOUNDARIES = 20
_CURVE_POINTS = 240
_EXAMPLE_LENGTH = 90

_EVENT_NAMES = {
    EventKind.LAUNCH: "launch",
    EventKind.RESUME: "resume",
    EventKind.SHAPE: "new batch shape",
    EventKind.EPOCH: "epoch start",
    EventKind.EVAL: "evaluation",
    EventKind.OVERFLOW: "overflow",
    EventKind.SAVE_BEGUN: "save begun",
    EventKind.SAVE_DONE: "save done",
    EventKind.SAVE_FAILED: "save failed",
    EventKind.ERROR: "error",
    EventKind.FINISH: "finish",
    EventKind.MATCH: "pattern match",
}
_NO_PROGRESS = (
    "No progress is recognised, so nothing can be said of this run's loss, speed or hangs. If the log does report its "
    "steps, teach their spelling with `formats:` in the config; if it does not, print a line such as "
    "`step=100 loss=2.31`. See docs/parsing.md."
)


@dataclass
class _Curve:
    first: float
    last: float = 0.0
    count: int = 0
    points: list[float] = field(default_factory=list)
    stride: int = 1

    def add(self, value: float) -> None:
        if self.count % self.stride == 0:
            self.points.append(value)
            if len(self.points) > _CURVE_POINTS:
                self.points, self.stride = self.points[::2], self.stride * 2
        self.last = value
        self.count += 1


@dataclass
class _Sightings:
    first: Event
    last_line: int = 0
    count: int = 0


class Survey:
    def __init__(self) -> None:
        self._reports = 0
        self._launches = 1
        self._boundaries: list[tuple[str, Boundary]] = []  # the first few, and the last
        self._steps: tuple[int, int] | None = None
        self._is_timed = False
        self._curves: dict[str, _Curve] = {}
        self._events: dict[EventKind, _Sightings] = {}

    def add(self, file: str, record: Record | Boundary) -> None:
        if isinstance(record, Boundary):
            self._launches += 1
            self._boundaries = [*self._boundaries[: _SHOWN_BOUNDARIES - 1], (file, record)]
        elif isinstance(record, Sample):
            self._add_sample(record)
        elif record.error.role is not ErrorRole.FRAME:
            seen = self._events.setdefault(record.kind, _Sightings(record))
            seen.last_line, seen.count = record.line, seen.count + 1

    def _add_sample(self, sample: Sample) -> None:
        self._reports += 1
        self._is_timed |= sample.time is not None or sample.elapsed is not None
        if sample.step is not None:
            self._steps = (self._steps[0] if self._steps else sample.step, sample.step)
        for name, value in sample.metrics.items():
            if name not in self._curves and (len(self._curves) < _MAX_METRICS or name in CANONICAL):
                self._curves[name] = _Curve(value)
            if curve := self._curves.get(name):
                curve.add(value)

    def show(self, decoders: Mapping[str, Decoder], blind: Mapping[str, str]) -> None:
        out = console()
        out.print(printable(f"{', '.join(decoders)}: {self._headline(list(decoders.values()))}"))
        parts: list[Table | str] = [] if self._reports else [_NO_PROGRESS]
        if self._curves:
            parts.append(self._metric_table())
        if self._events:
            parts.append(self._event_table())
        if self._boundaries:
            parts.append(self._launch_table(names_file=len(decoders) > 1))
        parts.append(_blind_table(blind) if blind else "No rule is blind on this log.")
        for part in parts:
            out.print()
            out.print(part)

    def _headline(self, decoders: list[Decoder]) -> str:
        lines, cut = sum(each.lines for each in decoders), sum(each.cut_lines for each in decoders)
        unit = "record" if all(each.is_buffered for each in decoders) else "line"
        facts = [figures.count(lines, unit), figures.count(self._reports, "report")]
        if self._steps:
            facts.append(f"steps {self._steps[0]:,} to {self._steps[1]:,}")
        if self._reports:
            facts.append("with times" if self._is_timed else "without times")
        if self._launches > 1:
            facts.append(figures.count(self._launches, "launch"))
        if cut:
            facts.append(f"{figures.count(cut, unit)} {'cut at 1 MiB' if unit == 'line' else 'damaged'}")
        return ", ".join(facts)

    def _launch_table(self, *, names_file: bool) -> Table:
        table = _table("New launch at", "Shown by")
        for file, boundary in self._boundaries:
            place = printable(f"{file}:{boundary.line}") if names_file else f"line {boundary.line:,}"
            table.add_row(place, boundary.reason.replace("_", " "))
        return table

    def _metric_table(self) -> Table:
        names = [name for name in CANONICAL if name in self._curves]
        names += sorted(self._curves.keys() - names, key=lambda name: (-self._curves[name].count, name))
        table = _table("Metric", "Reports", "First", "Last", "Curve", numeric=("Reports", "First", "Last"))
        for name in names[:_SHOWN_METRICS]:
            curve = self._curves[name]
            ends = map(figures.number, (curve.first, curve.last))
            spark = figures.sparkline([*curve.points[:-1], curve.last])
            table.add_row(printable(name), f"{curve.count:,}", *ends, spark, style="" if name in CANONICAL else "dim")
        if len(names) > _SHOWN_METRICS:
            table.add_row(f"and {len(names) - _SHOWN_METRICS} more: see --json", style="dim")
        return table

    def _event_table(self) -> Table:
        table = _table("Event", "Lines", "From", "To", "The first", numeric=("Lines", "From", "To"))
        for kind, name in _EVENT_NAMES.items():
            if seen := self._events.get(kind):
                example = clip(printable(mask(seen.first.text)).strip(), _EXAMPLE_LENGTH)
                table.add_row(name, f"{seen.count:,}", str(seen.first.line), str(seen.last_line), example)
        return table


def _blind_table(blind: Mapping[str, str]) -> Table:
    table = _table("Blind rule", "Why")
    for rule, why in blind.items():
        table.add_row(rule, why)
    return table


def _table(*headers: str, numeric: tuple[str, ...] = ()) -> Table:
    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(header, justify="right" if header in numeric else "left", no_wrap=header != headers[-1])
    return table
