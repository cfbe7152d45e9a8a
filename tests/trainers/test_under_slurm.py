"""Real jobs under real Slurm and the real daemon. The fixture runs this file again as a program, inside the rig."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.daemon.logs import eventually, sent
from tests.daemon.process import ALERTER
from tests.trainers import launcher
from tests.trainers.test_under_the_daemon import IS_FINITE

ROOT = Path(__file__).parents[2]
ACTING = """
state_dir: state
watch: [{slurm: me, exclude: [trainer]}]
rules: {run_stalled: {after: 30s}}
actions: [{rules: [run_stalled], min_severity: critical, do: requeue, after: 5s}]
sinks: {audit: {type: jsonl, path: alerts.jsonl}}
routes: [{to: audit, min_severity: info}]
"""

pytestmark = [
    pytest.mark.trainers,
    pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("slurmctld"), reason="needs root and Slurm"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, trainers_python):
    folder = tmp_path_factory.mktemp("slurm")
    program = [sys.executable, "-m", "tests.trainers.test_under_slurm", folder, trainers_python]
    done = subprocess.run([ROOT / "tests/rigs/slurm.sh", *program], cwd=ROOT, capture_output=True, check=False)
    print(done.stderr.decode())
    assert done.returncode == 0, done.stderr.decode()
    return folder


def test_with_no_config_a_trainers_nan_is_told_with_a_finite_checkpoint(folder, trainers_python):
    incidents = [each for each in sent(folder / "history.jsonl") if each["run"] == "trainer"]
    [told] = [each for each in incidents if each["severity"] != "info" and "absorbed_by" not in each]
    assert (told["rule"], told["checkpoint"]["checked"]) == ("non_finite", True)
    subprocess.run([trainers_python, "-c", IS_FINITE, told["checkpoint"]["path"]], check=True)


def test_a_hung_job_is_requeued_and_resumes_and_its_neighbour_is_untouched(folder):
    alerts = sent(folder / "alerts.jsonl")
    hang = [alert for alert in alerts if (alert["run"], alert["rule"]) == ("hung", "run_stalled")]
    assert next(alert for alert in hang if alert["severity"] == "critical")["evidence"]["suspect_ranks"] == [1]
    assert (hang[-1]["status"], hang[-1]["action"]["status"]) == ("resolved", "done")
    assert "Resuming from checkpoints/step_500.pt" in (folder / "hung/job.out").read_text()
    assert {alert["rule"] for alert in alerts if alert["run"] == "neighbour" and alert["severity"] != "info"} == set()
    assert json.loads((folder / "attempts.json").read_text()) == {"hung": 2, "neighbour": 1, "trainer": 1}


def submit(folder, name, command):
    (folder / name).mkdir()
    options = [f"--job-name={name}", f"--chdir={folder / name}", "--output=job.out", "--open-mode=append", "-c3"]
    script = f"#!/bin/sh\n{shlex.join(command)}\n"
    quiet = {"TORCH_CPP_LOG_LEVEL": "ERROR"}  # its warnings depend on the host's resolver, and would mark each launch
    subprocess.run(["sbatch", *options], input=script, text=True, env=launcher.environment() | quiet, check=True)


def describe(folder):
    """The alerts, the ends of the logs and Slurm's state, to explain a failure once the rig has gone."""
    lines = [f"{each['run']} {each['event']}: {each['summary']}" for each in sent(folder / "alerts.jsonl")]
    for log in folder.glob("*/job.out"):
        lines += [f"{log.parent.name}: {line[:160]}" for line in log.read_text().splitlines()[-3:]]
    for command in ("sacct -nPX --duplicates --format=JobName,State,ExitCode", "squeue -h", "sinfo -hR"):
        lines += subprocess.check_output(command.split(), text=True).splitlines()
    return "\n".join(lines)


def run_jobs(folder, python):
    (folder / "acting.yaml").write_text(ACTING)
    homeless = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "ALERTER_"))}
    fresh = homeless | {"HOME": str(folder)}
    daemons = [
        subprocess.Popen([*ALERTER, "run"], env=fresh, cwd=folder, stdout=subprocess.DEVNULL),
        subprocess.Popen([*ALERTER, "run", "-c", folder / "acting.yaml"]),
    ]
    slowly = ["--step-seconds=0.08", "--steps=2200"]
    submit(folder, "trainer", launcher.command(python, "transformers", *slowly, "--fault=nan", "--at=1700"))
    submit(folder, "neighbour", launcher.command(python, "ddp", *slowly))
    hanging = ["--step-seconds=0.08", "--steps=700", "--fault=hang", "--at=520", "--resume"]
    submit(folder, "hung", launcher.command(python, "ddp", *hanging, ranks=3))

    def has_told_of_both_ends():
        finished = {alert["run"] for alert in sent(folder / "alerts.jsonl") if alert["rule"] == "run_finished"}
        return finished >= {"hung", "neighbour"}

    def has_checked_the_trainers_nan():
        history = subprocess.check_output([*ALERTER, "history", "--json"], env=fresh, cwd=folder)
        (folder / "history.jsonl").write_bytes(history)
        told = (each for each in sent(folder / "history.jsonl") if each["run"] == "trainer")
        return any(each["checkpoint"] and each["checkpoint"]["checked"] for each in told)

    try:
        eventually(lambda: not subprocess.check_output(["squeue", "--noheader"]), 600, then=lambda: time.sleep(2))
        eventually(lambda: has_told_of_both_ends() and has_checked_the_trainers_nan(), 150, then=lambda: time.sleep(2))
    finally:
        print(describe(folder), file=sys.stderr)
        for daemon in daemons:
            daemon.terminate()
            daemon.wait()
    names = subprocess.check_output(["sacct", "-nPX", "--duplicates", "--format=JobName"], text=True).split()
    (folder / "attempts.json").write_text(json.dumps({name: names.count(name) for name in names}))


if __name__ == "__main__":
    run_jobs(Path(sys.argv[1]), sys.argv[2])
