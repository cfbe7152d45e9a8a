"""The daemon looks at real processes, in virtual time. tests/trainers has torchrun and Slurm."""

import subprocess

import pytest

from alerter.inspection.inspector import Inspector, Limits
from tests.daemon.logs import eventually, steps
from tests.daemon.test_jobs import Cluster
from tests.inspection.jobs import PACE, TOKEN, install, job


def start(virtual, **watch):
    virtual.configure(watch=[{"path": "logs/*.out", **watch}])
    virtual.start()
    hurry(virtual)


def hurry(virtual):
    limits = Limits(start_gap_s=0, same_run_gap_s=0)
    virtual.core.inspections.inspector = Inspector(virtual.core.post, PACE, limits)


def train(virtual, name="run.out"):
    for step in range(1, 8):
        virtual.write(name, steps(step, step))
        virtual.wait(10)


def wait(virtual, seconds):
    """A look takes no virtual time."""
    for _ in range(seconds // 10):
        virtual.wait(10)
        eventually(lambda: not virtual.core.inspections._asked, then=virtual.settle)


def test_a_process_that_hangs_is_named_with_its_stack_and_no_secret(virtual, no_slurm):
    start(virtual)
    with job(virtual.logs / "run.out", name=f"{TOKEN}.py") as process:
        train(virtual)
        wait(virtual, 290)
    (alert,) = virtual.alerts
    if "ptrace_scope" in alert["advice"]:
        pytest.skip(alert["advice"])
    assert alert["severity"] == "critical"
    assert alert["summary"].startswith(f"Process {process.pid} on ")
    assert "fetch_shard" in alert["stacks"][1]
    virtual.stop()
    assert TOKEN not in str(alert)
    assert not any(TOKEN.encode() in file.read_bytes() for file in virtual.state.iterdir() if file.is_file())


def test_a_process_that_computes_is_left_alone(virtual, no_slurm):
    start(virtual)
    with job(virtual.logs / "run.out", "evaluate"):
        train(virtual)
        wait(virtual, 400)
    assert not virtual.alerts


def test_a_run_whose_writer_has_gone_has_ended(virtual, no_slurm):
    start(virtual)
    with job(virtual.logs / "run.out"):
        train(virtual)
        virtual.search()
    wait(virtual, 290)
    (alert,) = virtual.alerts
    assert alert["summary"].endswith("No process of the run is left, so it has ended.")


def test_a_watch_can_forbid_it(virtual, no_slurm, monkeypatch):
    start(virtual, inspect=False)
    with job(virtual.logs / "run.out"):
        monkeypatch.setattr(subprocess, "Popen", lambda *command, **_: pytest.fail(f"it ran {command}"))
        train(virtual)
        wait(virtual, 300)
    (alert,) = virtual.alerts
    assert alert["summary"].endswith("it has hung, or may simply have ended")
    assert "inspection" not in alert["evidence"]


def test_slurm_is_not_asked_for_a_look_at_another_users_job(virtual, slurm):
    install("srun", f'echo srun >> "{slurm.folder}/calls"')
    cluster = Cluster(virtual, slurm)
    cluster.start({"slurm": ["grace"]})
    cluster.submit("4242", "", user="grace")
    cluster.poll()
    slurm.take_calls()
    train(virtual, "slurm-4242.out")
    wait(virtual, 300)
    assert "could not be inspected: job 4242 is another user's." in virtual.alerts[0]["advice"]
    assert not (slurm.folder / "calls").exists()
