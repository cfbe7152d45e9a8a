import json
import os
import select

import pytest

from alerter.settings import Duration
from alerter.sinks.protocol import MessageRefusedError, SendError, SinkRefusedError
from tests.sinks.examples import notification, saying, sink


def shell(script, *arguments, **settings):
    return sink("command", command=["sh", "-c", script, *map(str, arguments)], **settings)


def test_the_program_gets_the_json_on_standard_input_and_its_arguments_as_written(tmp_path):
    out = tmp_path / "$(not run); *"
    sink("command", command=["tee", str(out)]).send(notification())
    assert json.loads(out.read_text())["job"]["id"] == "4242"


def test_the_main_fields_are_in_its_environment_as_text(tmp_path):
    script = 'echo "$ALERTER_EVENT $ALERTER_STATUS $ALERTER_JOB_ID $ALERTER_RUN" > "$0"'
    shell(script, tmp_path / "out").send(notification(saying("`id`\0")))
    assert (tmp_path / "out").read_text() == "opened open 4242 `id`\n"


def test_a_program_need_not_read_its_input():
    assert sink("command", command=["true"]).send(notification(saying("long " * 10_000))) is None


@pytest.mark.parametrize(("status", "kind"), [(1, SendError), (65, MessageRefusedError)])
def test_a_failure_is_explained_by_the_last_line_of_standard_error(status, kind):
    with pytest.raises(SendError, match=f"^sh exited with status {status}: no such job$") as caught:
        shell(f"echo chatter >&2; echo no such job >&2; exit {status}").send(notification())
    assert type(caught.value) is kind


def test_a_missing_program_is_warned_of_and_holds_the_sink():
    missing = sink("command", command=["no-such-program"])
    assert missing.doubts() == ["no-such-program is not on PATH"]
    with pytest.raises(SinkRefusedError, match="No such file"):
        missing.send(notification())


def test_a_shell_line_is_refused_but_a_program_may_have_a_space_in_its_path(tmp_path):
    with pytest.raises(ValueError, match="no shell is used"):
        sink("command", command=["scancel 1"])
    (tmp_path / "my hook").touch(0o700)
    assert sink("command", command=[f"{tmp_path}/my hook"]).doubts() == []


def test_a_timeout_kills_the_program_and_its_children(tmp_path):
    os.mkfifo(tmp_path / "held")
    held = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)
    with pytest.raises(SendError, match="did not finish in 1 s"):
        shell('sleep 100 > "$0" & wait', tmp_path / "held", timeout=Duration(1)).send(notification())
    assert select.select([held], [], [], 30)[0], "the child still holds the pipe open"
    os.close(held)


def test_an_empty_command_is_refused():
    with pytest.raises(ValueError, match="a program and its arguments"):
        sink("command", command=[])
