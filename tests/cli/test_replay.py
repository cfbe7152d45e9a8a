import gzip
import json

import pytest
from click.testing import CliRunner

from alerter.cli import main
from tests.daemon.logs import append
from tests.monitor.timeline import BANNER, CHILD_FAILED, OOM, TIME_LIMIT, report, traceback
from tests.parsing.metrics_files.writers import scalars

STEPS = [report(step) for step in range(1, 31)]
TOKEN = "hf_" + "a1B2" * 9


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, *lines):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
        return name

    return write


def replay(*arguments, **options):
    return CliRunner().invoke(main, ["replay", *arguments], catch_exceptions=False, **options)


def incidents(*arguments, **options):
    return [json.loads(line) for line in replay(*arguments, "--json", **options).stdout.splitlines()]


def test_json_has_each_incident_once_as_it_finally_stood(write):
    first, second = incidents(write("gpt.out", *STEPS, OOM, CHILD_FAILED, BANNER, *STEPS, TIME_LIMIT))
    assert (first["rule"], first["run"], first["file"], first["step"]) == ("crash", "gpt", "gpt.out", 30)
    assert (first["status"], first["line"], first["end_line"]) == ("resolved", 31, 33)
    assert (second["status"], second["end_line"], second["evidence"]["cause"]) == ("open", None, "time_limit")


def test_the_table_has_a_row_for_each_incident_and_a_verdict_for_each_run(write):
    result = replay(write("gpt.out", *STEPS, OOM), write("calm.out", *STEPS))
    title, _, row, calm = result.stdout.splitlines()
    assert (title, calm) == ("gpt (gpt.out): 1 alert", "calm (calm.out): no alert")
    assert row.split()[:8] == ["31", "30", "critical", "crash", "Ran", "out", "of", "GPU"]
    assert result.stderr == ""


def test_full_adds_the_advice_and_the_lines(write):
    shown = replay(write("gpt.out", *STEPS, OOM), "--full").stdout
    assert "Lower the micro-batch size" in shown
    assert OOM in shown


def test_the_two_streams_of_a_job_are_one_run_in_either_order(write):
    files = [write("gpt.err", BANNER, *traceback()), write("gpt.out", *STEPS)]
    [crash] = incidents(*files)
    assert (crash["file"], crash["line"], crash["step"]) == ("gpt.err", 2, 30)
    assert incidents(*reversed(files)) == [crash]


def test_a_watchs_run_key_and_settings_apply(write, tmp_path):
    config = write("c.yaml", "watch:", f"  - {{path: '{tmp_path}/*.log', run_key: gpt, expect: [crash]}}")
    [crash] = incidents(write("rank0.log", *STEPS, OOM), write("rank1.log", *STEPS, OOM), "-c", config)
    assert (crash["run"], crash["severity"]) == ("gpt", "info")


def test_a_chains_files_are_read_in_the_order_of_their_numbers(write, tmp_path):
    config = write("c.yaml", "watch:", f"  - {{path: '{tmp_path}/*.log', run_key: job}}")
    files = write("job-10.log", *map(report, range(31, 60))), write("job-9.log", *STEPS, TIME_LIMIT)
    [crash] = incidents(*files, "-c", config)
    assert (crash["step"], crash["status"]) == (30, "resolved")


def test_standard_input_and_gzip_give_the_same_as_the_plain_file(write, tmp_path):
    log = (tmp_path / write("gpt.out", *STEPS, OOM)).read_bytes()
    (tmp_path / "gpt.out.gz").write_bytes(gzip.compress(log))
    [plain], [zipped], [piped] = incidents("gpt.out"), incidents("gpt.out.gz"), incidents("-", input=log)
    assert plain["summary"] == zipped["summary"] == piped["summary"]


@pytest.mark.parametrize(("severity", "status"), [("info", 1), ("warning", 1), ("critical", 0)])
def test_fail_on_sets_the_exit_status(write, severity, status):
    assert replay(write("gpt.out", *STEPS, TIME_LIMIT), "--fail-on", severity).exit_code == status


@pytest.mark.parametrize("form", [[], ["--json"], ["--full"]])
def test_tokens_are_masked_and_escapes_never_reach_the_terminal(write, form):
    log = write("gpt\x1b[2J.out", *STEPS, *traceback(f"ValueError: bad token {TOKEN} \x1b]0;title\x07"))
    shown = replay(log, *form).stdout
    assert "bad token" in shown
    assert TOKEN not in shown
    assert "\x1b" not in shown


def test_a_log_with_no_progress_in_it_is_not_passed_off_as_healthy(write):
    result = replay(write("notes.txt", "hello"), "--json")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "notes.txt: no training progress was recognised" in result.stderr


def test_a_missing_file_is_named_and_exits_with_2_after_the_other_runs(write):
    result = replay("nowhere.out", write("gpt.out", *STEPS, OOM))
    assert result.exit_code == 2
    assert "nowhere.out" in result.stderr
    assert "gpt (gpt.out): 1 alert" in result.stdout


def test_metrics_files_join_the_nearest_log_and_are_otherwise_runs_of_their_own(tmp_path):
    nan_at_9 = scalars(9, {"loss": float("nan")})
    files = {"a/job.out": b"step 9 | loss nan\n", "b/job.out": b"hello\n", "a/tb/events.out.tfevents": nan_at_9}
    for name, data in files.items():
        append(tmp_path / name, data)

    def runs(*names):
        result = CliRunner().invoke(main, ["replay", "--json", *(str(tmp_path / name) for name in names)])
        return [json.loads(line)["run"] for line in result.stdout.splitlines()]

    assert (runs(*files), runs("a/tb/events.out.tfevents")) == (["a/job"], ["a/tb"])
