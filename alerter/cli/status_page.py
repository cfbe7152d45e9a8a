"""What `alerter status` shows: a table where it fits, and a short paragraph for each run where it does not."""

import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Self

from alerter import figures
from alerter.model import Related, Severity
from alerter.monitor.overview import Overview
from alerter.sinks.text import printable, tidy
from alerter.store.lock import holder
from alerter.store.status import Status, read_status

if TYPE_CHECKING:
    from rich.text import Text

_ENDED_STATES = ("finished", "crashed", "cancelled", "idle")
_MAX_ENDED_LISTED = 15
_STALE_S = 15.0  # the daemon touches the status file every few seconds
_NAME_LENGTH = 80
_GAP = "  "

_HEADINGS = ("Run", "State", "Step", "ETA", "Loss", "Speed", "Saved", "Heard", "Alarm in", "Open")
_PHRASES = ("step {}", "ETA {}", "loss {}", "{}", "saved at {}", "heard {}", "alarm in {}")
_UNITS = {"tokens_per_s": "tok/s", "samples_per_s": "samples/s", "step_time_s": "s/step"}
_COLOURS = {Severity.INFO: "dim", Severity.WARNING: "yellow", Severity.CRITICAL: "bold red"}
_STATE_COLOURS = {"stalled": "bold red", "crashed": "red", "unrecognised": "yellow", "training": "green"}


@dataclass(frozen=True)
class StatusView:
    """The status file, as of now."""

    status: Status | None
    age_s: float
    alive: bool
    folder: Path

    @classmethod
    def of(cls, folder: Path) -> Self:
        status, touched_at = read_status(folder) or (None, 0.0)
        return cls(status, max(0.0, time.time() - touched_at), holder(folder) is not None, folder)

    @property
    def runs(self) -> list[Overview]:
        """Those still going, the troubled ones first; then those that are over, the latest first."""

        def order(run: Overview) -> tuple[bool, float, str]:
            is_over = run.state in _ENDED_STATES
            return is_over, -(run.heard_at or 0.0) if is_over else not run.incidents, run.run

        return sorted(self.status.runs, key=order) if self.status else []

    def open_incidents(self, run: Overview) -> list[Related]:
        """Of a run that is over, `info` incidents are left out: its state already says that it ended."""
        incidents = (self.status.incidents[each] for each in run.incidents) if self.status else ()
        return [
            incident for incident in incidents if incident.severity > Severity.INFO or run.state not in _ENDED_STATES
        ]

    def silent_s(self, run: Overview) -> float | None:
        return None if run.heard_at is None else max(0.0, self._now - run.heard_at)

    def alarm_in_s(self, run: Overview) -> float | None:
        return max(0.0, run.alarm_at - self._now) if run.alarm_at is not None and self.alive else None

    @property
    def _now(self) -> float:
        """On the daemon's clock."""
        return self.status.clock + time.time() - self.status.written_at if self.status else 0.0


def page(view: StatusView, width: int, show_all: bool) -> "Text":
    from rich.text import Text

    runs = view.runs
    over = sum(run.state in _ENDED_STATES for run in runs)
    left_out = 0 if show_all else max(0, over - _MAX_ENDED_LISTED)
    runs = runs[: len(runs) - left_out]
    lines = _table(runs, view, width) or list(_paragraphs(runs, view))
    if not runs:
        lines = [Text("No run has written in the last day.")]
    if left_out:
        lines.append(Text(f"and {left_out:,} more that are over: see --all"))
    return Text("\n").join([*lines, Text(), *map(Text, health_lines(view))])


def _table(runs: list[Overview], view: StatusView, width: int) -> "list[Text]":
    """Nothing, if it would not fit."""
    from rich.cells import cell_len, set_cell_size
    from rich.text import Text

    rows = [
        [_name(run), run.state, *_figures(run, view), " ".join(i.rule for i in view.open_incidents(run))]
        for run in runs
    ]
    widths = [max(map(cell_len, column)) for column in zip(_HEADINGS, *rows, strict=True)]
    if sum(widths) + len(_GAP) * (len(widths) - 1) > width:
        return []
    heading, *lines = (Text(_GAP.join(map(set_cell_size, row, widths)).rstrip()) for row in (_HEADINGS, *rows))
    heading.stylize("bold")
    for run, line in zip(runs, lines, strict=True):
        line.highlight_words([f"{_GAP}{run.state}"], _STATE_COLOURS.get(run.state, ""))
    notes = [note for run in runs for note in _notes(run, view, "", f"{_name(run)}: ")]
    return [heading, *lines, *([Text(), *notes] if notes else [])]


def _paragraphs(runs: list[Overview], view: StatusView) -> Iterator["Text"]:
    from rich.text import Text

    for run in runs:
        yield Text.assemble((_name(run), "bold"), _GAP, (run.state, _STATE_COLOURS.get(run.state, "")))
        parts = [words.format(cell) if cell else "" for words, cell in zip(_PHRASES, _figures(run, view), strict=True)]
        yield from (Text(_GAP + ", ".join(filter(None, half))) for half in (parts[:4], parts[4:]) if any(half))
        yield from _notes(run, view, _GAP, "")


def _name(run: Overview) -> str:
    name = tidy(run.run, _NAME_LENGTH)
    return f"{name} ({run.job.id})" if run.job and run.job.id not in name else name


def _figures(run: Overview, view: StatusView) -> list[str]:
    silent_s, alarm_in_s = view.silent_s(run), view.alarm_in_s(run)
    return [
        "" if run.step is None else f"{run.step}/{run.total}" if run.total else str(run.step),
        figures.duration(run.eta_s) if run.eta_s else "",
        "" if run.loss is None else f"{figures.number(run.loss)} {figures.sparkline(run.losses, 10)}",
        f"{figures.number(run.speed)} {_UNITS.get(run.speed_metric or '', run.speed_metric)}" if run.speed else "",
        "" if run.last_save_step is None else str(run.last_save_step),
        "" if silent_s is None else f"{figures.duration(round(silent_s))} ago",
        "" if alarm_in_s is None else figures.duration(round(alarm_in_s)),
    ]


def _notes(run: Overview, view: StatusView, indent: str, whose: str) -> Iterator["Text"]:
    from rich.text import Text

    for incident in view.open_incidents(run):
        yield Text(printable(f"{indent}{incident.id}{_GAP}{whose}{incident.summary}"), _COLOURS[incident.severity])
    if run.state == "unrecognised":
        yield Text(
            printable(f"{indent}{whose}no progress is recognised, so most rules are blind: alerter parse {run.file}")
        )
    if run.cut_lines:
        yield Text(f"{indent}{whose}{figures.count(run.cut_lines, 'line')} over 1 MiB had to be cut")


def health_lines(view: StatusView) -> list[str]:
    status, age = view.status, figures.duration(max(1, round(view.age_s)))
    if status is None:
        state = "is starting" if view.alive else f"is not running, and has left no status in {view.folder}"
        return [f"The daemon {state}."]
    if not view.alive:
        return [f"The daemon is not running: nothing is watched. This is what it knew {age} ago, on {status.host}."]
    where = status.host + ("" if status.host == socket.gethostname() else " (not this node)")
    running = f"The daemon is running on {where}, as process {status.pid}"
    if view.age_s > _STALE_S:
        return [f"{running}, but this is what it knew {age} ago: it hangs, or its disk is full."]
    health = status.health
    lag = f"{figures.number(health.lag_bytes)}B behind" if health.lag_bytes else "up to date"
    lines = [f"{running}: {lag}, {figures.count(sum(sink.queued for sink in health.sinks), 'message')} in the outbox."]
    if status.version != version("alerter"):
        lines.append(
            f"It is version {status.version}, and this is {version('alerter')}: run `alerter service restart`."
        )
    lines += [f"Cannot read {subject}: {reason}" for subject, reason in health.unreadable.items()]
    lines += [f"The sink {sink.name} is failing: {sink.failing}" for sink in health.sinks if sink.failing]
    return [printable(line) for line in (*lines, *health.problems)]
