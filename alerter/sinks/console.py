"""Alerts on standard output: wrapped and coloured on a terminal, plain unwrapped lines in a pipe or the journal."""

import io
import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from alerter.model import Incident, Severity
from alerter.sinks import wording
from alerter.sinks.protocol import Bulletin, Notification, SendError, Sink, SinkRefusedError

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions, RenderableType
    from rich.text import Text

_STYLES = {Severity.INFO: "bold blue", Severity.WARNING: "bold yellow", Severity.CRITICAL: "bold red"}
_RESOLVED_STYLE = "bold green"
_MARGIN = 11  # columns for an indent and the longest label
_BULLETIN_LENGTH = 8000  # characters: about two screens


class _Card:
    """A first line, and labelled rows that wrap under themselves."""

    def __init__(self, first_line: str, style: str, rows: Iterable[tuple[str, str]] = ()) -> None:
        self.first_line = first_line
        self.style = style
        self.rows = list(rows)

    def __rich_console__(self, console: "Console", options: "ConsoleOptions") -> Iterator["Text"]:
        from rich.text import Text

        subject, colon, rest = self.first_line.partition(": ")
        yield Text.assemble((subject + colon, self.style), (rest, "bold"))
        for label, text in self.rows:
            for index, line in enumerate(Text(text).wrap(console, max(options.max_width - _MARGIN, 20))):
                line.rstrip()
                margin = f"  {'' if index else label}".ljust(_MARGIN)
                yield Text.assemble((margin, "dim"), (line.plain, "" if label else "cyan"))

    def __str__(self) -> str:
        return "\n".join([self.first_line, *(f"  {label}".ljust(_MARGIN) + text for label, text in self.rows)])


def render(incident: Incident) -> "RenderableType":
    """The whole incident, under the highest severity that it reached."""
    how_bad = incident.severity.value.capitalize() + (
        f", {wording.status_word(incident)}" if incident.status == "resolved" else ""
    )
    first_line = f"{wording.mark(incident)} {how_bad} · {wording.subject(incident)}: {wording.summary(incident)}"
    return _Card(first_line, _STYLES[incident.severity], [*wording.details(incident), _rule_row(incident)])


def _rule_row(incident: Incident) -> tuple[str, str]:
    return "Rule", f"{wording.rule_name(incident)}, incident {incident.id}"


def _rows(notification: Notification) -> list[tuple[str, str]]:
    """All the details for an opening or an escalation; otherwise only those that may have changed."""
    incident = notification.incident
    quiet = [("Quiet", "  or  ".join(offers))] if (offers := wording.commands(incident)) else []
    if notification.event == "opened" or notification.escalated:
        return [*wording.details(incident), _rule_row(incident), *quiet]
    if notification.reminder and not notification.action_news:
        return quiet
    if incident.status == "resolved":
        return []
    return [row for row in wording.details(incident) if row[0] in ("Cost", "Also", "Action")]


class ConsoleSink(Sink):
    name = "console"
    for_people = True
    spacing_s = 0.25  # a flood can be summarised only if it has to queue

    def describe(self) -> str:
        return "standard output"

    def wants(self, message: Notification | Bulletin) -> bool:
        """A group's whole list is not printed again for every small change."""
        return isinstance(message, Notification) or wording.deserves_new_message(message)

    def send(self, notification: Notification) -> None:
        incident = notification.incident
        style = _RESOLVED_STYLE if wording.recovered(incident) else _STYLES[incident.severity]
        _show(_Card(wording.headline(notification), style, _rows(notification)))

    def send_bulletin(self, bulletin: Bulletin) -> None:
        style = _RESOLVED_STYLE if bulletin.event == "resolved" else _STYLES[bulletin.severity]
        rows = [("•", line) for line in wording.bulletin_lines(bulletin, _BULLETIN_LENGTH)]
        if bulletin.event == "opened" and (incident := wording.lone_incident(bulletin)):
            rows += wording.details(incident)
        _show(_Card(wording.bulletin_headline(bulletin), style, rows))


def _show(card: _Card) -> None:
    if not sys.stdout:
        raise SinkRefusedError("standard output is closed")
    try:
        text = _for_terminal(card) if sys.stdout.isatty() else f"{card}\n"
        _write(text.encode(sys.stdout.encoding or "utf-8", "replace"))
    except OSError as error:
        raise SendError(f"cannot write to standard output: {error.strerror}") from None


def _write(data: bytes) -> None:
    """Write unbuffered: Python flushes its buffer at exit, where a full pipe would hang and a broken one fail."""
    try:
        descriptor = sys.stdout.fileno()
    except io.UnsupportedOperation:  # a stream in memory has been put in its place
        sys.stdout.buffer.write(data)
        return
    while data:
        data = data[os.write(descriptor, data) :]


def _for_terminal(card: _Card) -> str:
    """Only a terminal needs the time: the journal stamps lines itself."""
    from rich.console import Console

    console = Console(highlight=False)
    with console.capture() as capture:
        console.print(time.strftime("\n%a %H:%M:%S"), style="dim")
        console.print(card)
    return capture.get()
