import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from alerter.cli import main, replaying, workers
from tests.daemon.logs import OOM, eventually, nan, steps

PLUGIN = """\
import os, time
from alerter.plugin import Finding, Rule, Severity

class Worker(Rule):
    name = "worker"

    def on_sample(self, sample, run):
        {body}
"""
TWO_CORES = (
    "from alerter.cli import main, replaying, workers; replaying.PARALLEL_BYTES = 0; workers.cores = lambda: 2; main()"
)


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(replaying, "PARALLEL_BYTES", 0)
    texts = {"long.out": steps(1, 3000) + nan(3001), "oom.out": steps(1, 30), "oom.err": OOM, "prose.out": "hello\n"}
    for name, text in texts.items():
        Path(name).write_text(text)
    return list(texts)


def with_plugin(body):
    Path("worker.py").write_text(PLUGIN.format(body=body))
    Path("config.yaml").write_text("plugins: [worker.py]\n")
    return ["-c", "config.yaml"]


def run_on(cores, monkeypatch, *arguments, **options):
    monkeypatch.setattr(workers, "cores", lambda: cores)
    result = CliRunner().invoke(main, arguments, catch_exceptions=False, **options)
    return result.exit_code, result.stdout, result.stderr


@pytest.mark.parametrize("command", [["replay"], ["replay", "--json"], ["replay", "--full"], ["report", "-o", "-"]])
def test_several_cores_give_what_one_gives(logs, monkeypatch, command):
    one, several = (run_on(cores, monkeypatch, *command, *logs) for cores in (1, 3))
    assert several == one
    assert ("NaN" in one[1], "GPU memory" in one[1], "prose.out: no training" in one[2]) == (True, True, True)


def test_an_unreadable_file_stops_only_its_own_run(logs, monkeypatch):
    one, several = (run_on(cores, monkeypatch, "replay", "missing.out", *logs) for cores in (1, 3))
    assert several == one
    assert (one[0], "cannot read missing.out" in one[2], "GPU memory" in one[1]) == (2, True, True)


def test_a_plugin_runs_in_the_workers_unless_one_log_is_standard_input(logs, monkeypatch):
    config = with_plugin('return Finding(severity=Severity.INFO, summary=f"in {os.getpid()}.")')
    _, shown, _ = run_on(2, monkeypatch, "replay", "--json", *config, *logs)
    assert (shown.count('"worker"'), shown.count(f"in {os.getpid()}.")) == (2, 0)
    _, shown, _ = run_on(2, monkeypatch, "replay", "--json", *config, *logs, "-", input=steps(1, 5))
    assert shown.count(f"in {os.getpid()}.") == 3


def test_a_worker_that_dies_is_an_error_and_no_hang(logs, monkeypatch):
    status, _, said = run_on(2, monkeypatch, "replay", *with_plugin("os._exit(1)"), *logs)
    assert (status, "a worker was killed" in said) == (1, True)


@pytest.mark.parametrize("signal", [2, 9], ids=["interrupted", "killed"])
def test_no_worker_outlives_the_command(logs, signal):
    config = with_plugin('open(f"{os.getpid()}.pid", "w").close(); time.sleep(120)')
    with subprocess.Popen(
        [sys.executable, "-c", TWO_CORES, "replay", *config, *logs], stdout=subprocess.PIPE
    ) as command:
        eventually(lambda: len(list(Path().glob("*.pid"))) == 2)
        command.send_signal(signal)
        assert command.communicate(timeout=60) == (b"", None)  # the pipe closes with the last process that holds it
