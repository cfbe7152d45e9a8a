"""The scorer's command line, on the real product and on stand-ins for other builds."""

import gzip
import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from benchmarks.accuracy.__main__ import main
from benchmarks.accuracy.builds import Build, Failure, find_build
from tests.daemon.logs import OOM, nan, steps

# Reports a crash in each file that says "dies", fails on one that says "breaks", and counts its starts.
STAND_IN = """
import json, pathlib, sys

def main():
    with open({starts!r}, "a") as starts:
        starts.write("x")
    for file in sys.argv[2:-1]:
        text = pathlib.Path(file).read_text()
        if "breaks" in text:
            sys.exit("cannot read it")
        if "dies" in text:
            print(json.dumps(dict(rule="crash", severity="critical", line=1, file=file, summary="Died")))

if __name__ == "__main__":
    main()
"""


@pytest.fixture
def starts(tmp_path):
    return tmp_path / "starts"


@pytest.fixture
def stand_in(tmp_path, starts):
    (tmp_path / "stand_in.py").write_text(STAND_IN.format(starts=str(starts)))
    return [sys.executable, str(tmp_path / "stand_in.py")]


def accuracy(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_it_scores_this_checkout_with_default_settings(folder, labelled, tmp_path, monkeypatch):
    (tmp_path / "config.yaml").write_text("rules: {crash: off}")
    monkeypatch.setenv("ALERTER_CONFIG", str(tmp_path / "config.yaml"))
    spot = [{"line": 5, "step": 5, "tokens_per_s": 9005, "loss": 99.0}]
    labelled("oom", steps(1, 50) + OOM, loss_lines=50, spot=spot, must=[{"rules": ["crash"], "cause": "cuda_oom"}])
    labelled("unlabelled-nan", steps(1, 50) + nan(51) + nan(52) + nan(53))
    (folder / "oom.log.gz").write_bytes(gzip.compress((folder / "oom.log").read_bytes()))
    (folder / "oom.log").unlink()

    *misses, totals = accuracy(folder, "--json").output.splitlines()

    assert misses[0].startswith("oom: line 5: loss should be 99.0, but is [2.9")
    assert misses[1].startswith("unlabelled-nan: false alarm: non_finite at line 5")
    reading = {"values": 3, "values_ok": 2, "values_misread": 1, "logs_read": 1, "logs_read_ok": 1}
    catching = {"incidents": 1, "incidents_ok": 1, "causes": 1, "causes_ok": 1}
    alerts = {"logs": 2, "healthy_logs": 1, "alerts": 2, "alerts_on_healthy_logs": 1, "false_alarms": 1}
    assert json.loads(totals) == reading | catching | alerts | {"failed_commands": 0}


def test_it_lists_what_differs_from_another_build(folder, labelled, stand_in):
    labelled("calm", "the loss dies down\n" + steps(1, 50))
    labelled("oom", steps(1, 50) + OOM, must=[{"rules": ["crash"]}])

    lines = [" ".join(line.split()) for line in accuracy(folder, "--against", " ".join(stand_in)).output.splitlines()]

    assert "calm: - crash at line 1 (critical): Died" in lines
    assert any(line.startswith("oom: + crash at line 51 (critical)") for line in lines)
    assert "Real incidents caught 1 of 1 (100.0%) 0 of 1 (0.0%)" in lines


def test_one_process_replays_many_runs(stand_in, starts):
    results = Build(stand_in).replay([{"job.log": b"dies"}, {"job.log": b"fine"}, {"a.out": b"", "a.err": b"dies"}])
    assert [[incident.file for incident in found] for found in results] == [["job.log"], [], ["a.err"]]
    assert starts.read_text() == "x"


def test_a_run_that_breaks_the_command_loses_no_other(stand_in):
    broken, died = Build(stand_in).replay([{"a.log": b"breaks"}, {"b.log": b"dies"}])
    assert broken == Failure("replay failed: status 1: cannot read it")
    assert [incident.rule for incident in died] == ["crash"]


def test_a_revision_is_installed_once_and_reads_each_log_once(tmp_path, starts, monkeypatch):
    monkeypatch.undo()  # pip needs the developer's own index and proxy
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    repository = tmp_path / "repository"
    repository.mkdir()
    (repository / "stand_in.py").write_text(STAND_IN.format(starts=str(starts)))
    (repository / "pyproject.toml").write_text(
        'build-system = {requires = ["hatchling"], build-backend = "hatchling.build"}\n'
        'project = {name = "stand-in", version = "1", scripts = {alerter = "stand_in:main"}}\n'
    )
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        subprocess.check_call([*git, *arguments])
    (repository / "stand_in.py").write_text("not committed")

    first = find_build("HEAD", repository).replay([{"a.log": b"dies"}])
    monkeypatch.setenv("PIP_NO_INDEX", "1")  # a second installation would fail
    again = find_build("HEAD", repository)

    assert first[0][0].rule == "crash"
    assert (again.replay([{"a.log": b"dies"}]), starts.read_text()) == (first, "x")
    assert (again.replay([{"a.log": b"changed"}]), starts.read_text()) == ([[]], "xx")


def test_it_says_what_it_needs(folder, labelled):
    def refusal(*arguments):
        result = accuracy(*arguments)
        assert result.exit_code != 0
        return result.output

    assert "make accuracy LOGS=" in refusal()
    assert "holds no labels" in refusal(folder)
    labelled("job", "")
    assert "no log has 'other' in its name" in refusal(folder, "--only", "other")
    assert "neither a git revision nor a command" in refusal(folder, "--against", "no-such-build")
    (folder / "job.log").unlink()
    assert "job.log, which is missing" in refusal(folder)
    labelled("job", "", must=[{"lines": [1, 2]}])
    assert "job.json: Object missing required field `rules`" in refusal(folder)
