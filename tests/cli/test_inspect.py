import json

import pytest
from click.testing import CliRunner

from alerter.cli import main
from alerter.model import JobState
from alerter.monitor.overview import Overview
from alerter.store.status import Status, publish
from tests.inspection.jobs import TOKEN, install, job

pytestmark = pytest.mark.usefixtures("no_slurm")


@pytest.fixture
def inspect(tmp_path):
    (tmp_path / "config.yaml").write_text(f"state_dir: {tmp_path}")

    def run(*arguments, runs=()):
        publish(tmp_path, Status(version="1", host="login", pid=1, written_at=0, clock=0, runs=list(runs)))
        options = ["-c", str(tmp_path / "config.yaml"), "--seconds", "0.5"]
        return CliRunner().invoke(main, ["inspect", *map(str, arguments), *options], catch_exceptions=False)

    return run


def llama(key, state="training", **fields):
    return Overview(key=key, run="llama", state=state, **fields)


def test_a_log_s_path_or_a_run_s_name_will_do_and_secrets_are_masked(inspect, tmp_path):
    log = tmp_path / "train.log"
    with job(log, "evaluate", name=f"{TOKEN}.py") as process:
        shown = inspect(log)
        as_json = inspect("llama", "--json", runs=[llama("old", "finished"), llama("new", file=str(log))])
    assert shown.stdout.startswith(f"Process {process.pid} ")
    assert " is at work" in shown.stdout
    assert json.loads(as_json.stdout)["condition"] == "working"
    assert TOKEN not in shown.stdout + as_json.stdout


@pytest.mark.parametrize("wanted", ["4242", "llama", "slurm-4242.out"])
def test_a_job_is_found_by_its_id_its_run_or_its_log(inspect, wanted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "slurm-4242.out").touch()
    install("squeue", "echo '4242|4242|54321|RUNNING|n1'")
    result = inspect(wanted, runs=[llama("a", job=JobState(id="4242", state="RUNNING"))])
    assert (result.exit_code, result.stdout) == (
        1,
        "Its processes could not be inspected: job 4242 is another user's.\n",
    )


def test_a_name_that_fits_no_run_or_two_is_refused(inspect):
    runs = [llama("a", file="/logs/a.out"), llama("b", file="/logs/b.out")]
    assert "did you mean 'llama'?" in inspect("lama", runs=runs).stderr
    assert "2 runs are called 'llama': name one of /logs/a.out, /logs/b.out" in inspect("llama", runs=runs).stderr
