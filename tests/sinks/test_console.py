import io
import os
import sys

import pytest
from rich.console import Console

from alerter.sinks.console import render
from alerter.sinks.protocol import SendError
from tests.sinks.examples import CRITICAL, RESOLVED, SPIKE, bulletin, notification, saying, sink


class Terminal(io.TextIOWrapper):
    def isatty(self):
        return True


def rendered(incident, width):
    console = Console(file=io.StringIO(), width=width)
    console.print(render(incident))
    return console.file.getvalue().splitlines()


def test_a_pipe_gets_plain_lines(capsys):
    sink("console").send(notification())
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == [
        "🟠 Warning · llama-sft: Loss jumped from 2.31 to 7.9",
        "  Cost     200 steps are not yet saved",
    ]
    assert lines[-1] == "  Quiet    alerter silence 7f3a9c01de --for 2h"


def test_a_resolution_does_not_repeat_the_details(capsys):
    sink("console").send(notification(RESOLVED, "resolved"))
    assert (
        capsys.readouterr().out == "✅ Resolved · llama-sft: Loss is back at 2.3. Was: Loss jumped from 2.31 to 7.9\n"
    )


def test_a_small_change_of_a_group_does_not_print_its_list_again():
    assert not sink("console").wants(bulletin(event="updated"))


def test_a_bulletin_lists_its_runs(capsys):
    sink("console").send_bulletin(bulletin(3))
    assert capsys.readouterr().out.count("lr-sweep-") == 3


@pytest.mark.parametrize("stream", [io.TextIOWrapper, Terminal])
def test_log_text_puts_no_escape_sequence_on_a_terminal(monkeypatch, stream):
    monkeypatch.setattr(sys, "stdout", stream(io.BytesIO(), encoding="utf-8"))
    sink("console").send(notification(saying("\x1b[2J\x1b]0;owned\x07[link=x]text[/link]")))
    shown = sys.stdout.buffer.getvalue()
    assert b"\x1b[2J" not in shown
    assert b"\x1b]" not in shown
    assert b"[link=x]text[/link]" in shown


def test_an_ascii_locale_still_gets_the_alert(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    sink("console").send(notification())
    assert b"llama-sft: Loss jumped" in sys.stdout.buffer.getvalue()


def test_output_that_cannot_be_written_is_a_failed_send(monkeypatch):
    with open("/dev/full", "wb", buffering=0) as full:
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(full, write_through=True))
        with pytest.raises(SendError, match="No space left"):
            sink("console").send(notification())


def test_a_broken_pipe_leaves_nothing_to_fail_the_flush_at_exit(monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as stdout:  # closing flushes, and would raise
        monkeypatch.setattr(sys, "stdout", stdout)
        with pytest.raises(SendError, match="Broken pipe"):
            sink("console").send(notification())


def test_a_closed_output_is_a_failed_send(monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    with pytest.raises(SendError, match="closed"):
        sink("console").send(notification())


def test_rows_wrap_under_themselves():
    lines = rendered(SPIKE, 50)
    at = lines.index("  Next     If it does not come back, resume from")
    assert lines[at + 1] == "           step 1000"


def test_a_wide_pipe_gets_no_padding():
    assert all(line == line.rstrip() for line in rendered(CRITICAL, 1000))


def test_a_resolved_incident_is_rendered_with_the_severity_it_reached():
    assert rendered(RESOLVED, 100)[0].startswith("✅ Warning, resolved · llama-sft")
