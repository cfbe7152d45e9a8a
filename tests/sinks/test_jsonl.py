import json
import math

import pytest
from msgspec.structs import replace

from alerter.sinks.protocol import SendError
from tests.sinks.examples import RESOLVED, SPIKE, notification, saying, sink


def test_every_change_is_a_line_with_the_incidents_public_form(tmp_path):
    path = tmp_path / "new folder" / "alerts.jsonl"
    sink("jsonl", path=path).send(notification())
    sink("jsonl", path=path).send(notification(RESOLVED, "resolved", after_s=1.5))
    assert [json.loads(line) for line in path.read_text().splitlines()] == [
        {"event": "opened", "time": "2027-01-15T08:00:00.000Z", **SPIKE.to_json()},
        {"event": "resolved", "time": "2027-01-15T08:00:01.500Z", **RESOLVED.to_json()},
    ]


def test_the_file_is_strict_json_in_printable_ascii(tmp_path):
    incident = replace(saying("\x9b2J\n\u2028"), evidence={"loss": math.nan})
    sink("jsonl", path=tmp_path / "out").send(notification(incident))
    line = (tmp_path / "out").read_text("ascii").removesuffix("\n")
    assert line.isprintable()
    assert json.loads(line)["evidence"] == {"loss": "nan"}


def test_half_a_line_left_by_a_full_disk_spoils_no_other(tmp_path):
    (tmp_path / "out").write_text('{"event": "ope')
    sink("jsonl", path=tmp_path / "out").send(notification())
    assert json.loads((tmp_path / "out").read_text().splitlines()[1])["id"] == SPIKE.id


def test_a_rotated_file_is_begun_again(tmp_path):
    audit = sink("jsonl", path=tmp_path / "out")
    audit.send(notification())
    (tmp_path / "out").rename(tmp_path / "out.1")
    audit.send(notification(RESOLVED, "resolved"))
    assert json.loads((tmp_path / "out").read_text())["event"] == "resolved"


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(SendError, match=f"cannot write {tmp_path}: Is a directory"):
        sink("jsonl", path=tmp_path).send(notification())


@pytest.mark.parametrize(
    ("name", "doubt"),
    [("new.jsonl", ""), ("file", ""), ("a/b", "does not exist"), ("file/b", "cannot"), (".", "folder")],
)
def test_a_path_that_looks_like_a_mistake_is_warned_of(tmp_path, name, doubt):
    (tmp_path / "file").touch()
    doubts = sink("jsonl", path=tmp_path / name).doubts()
    assert [doubt in each for each in doubts] == ([True] if doubt else [])


def test_its_file_is_known_so_as_not_to_be_taken_for_a_log(tmp_path):
    assert sink("jsonl", path=tmp_path / "a.jsonl").files() == [tmp_path / "a.jsonl"]
