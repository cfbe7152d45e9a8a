"""The daemon beside real Slurm. The fixture runs this file again as a program, inside the rig."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from alerter.config.config import Config
from alerter.daemon.daemon import Daemon
from tests.daemon.logs import eventually, sent

ROOT = Path(__file__).parents[2]

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for private namespaces"),
    pytest.mark.skipif(
        not all(map(shutil.which, ("slurmctld", "slurmd", "slurmdbd", "sbatch", "mariadbd", "munged", "ip"))),
        reason="needs slurmctld, slurmd, slurm-client, slurmdbd, mariadb-server, munge and iproute2",
    ),
]

CONFIG = """
state_dir: state
watch: [{slurm: me, exclude: [ignored]}]
rules: {job_blocked: {after: 5s}}
actions: [{rules: [non_finite], do: cancel, after: 5s}]
sinks: {audit: {type: jsonl, path: alerts.jsonl}}
routes: [{to: audit, min_severity: info}]
"""
TRAIN = """
train() {
    for step in $(seq $1 $2); do
        echo "step $step/400 | loss 2.$((1000 - step))"
        [ $((step % 50)) != 0 ] || echo "Saved checkpoint to ckpt/step_$step"
    done
}
"""


def test_each_way_for_a_job_to_end_is_told_as_it_should_be(tmp_path):
    command = [ROOT / "tests/rigs/slurm.sh", sys.executable, "-m", "tests.system.test_slurm", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    incidents = {alert["id"]: alert for alert in sent(tmp_path / "alerts.jsonl")}.values()
    told = {}
    for incident in incidents:
        loud = incident["severity"] != "info"
        told.setdefault(incident["run"], []).append((incident["rule"], incident["evidence"].get("cause"), loud))
    assert done.returncode == 0, (done.stderr, told)
    assert told == {
        "completes": [("run_finished", None, False)],
        "silent": [("crash", "exception", True)],
        "instant": [("crash", "cuda_oom", True)],
        "notebook": [("crash", "exception", False)],
        "typo": [("crash", "exception", True)],
        "cancelled": [("crash", "cancelled", False)],
        "overtime": [("crash", "time_limit", True)],
        "chain": [("crash", "time_limit", False), ("run_finished", None, False)],
        "requeued": [("crash", "preempted", False), ("restart_loop", None, True), ("run_finished", None, False)],
        "orphan": [("job_blocked", None, True)],
        "diverged": [("non_finite", None, True), ("crash", "cancelled", False)],
        "sweep_0": [("crash", "exception", True)],
        "sweep_1": [("run_finished", None, False)],
    }
    jobs = [incident["job"] for incident in incidents if incident["rule"] != "job_blocked"]
    assert {(job["nodes"], job["id"][0].isdigit()) for job in jobs} == {("node1", True)}
    assert [each["action"]["status"] for each in incidents if each["rule"] == "non_finite"] == ["done"]


def submit(name, script, *options):
    arguments = ["sbatch", "--parsable", f"--job-name={name}", "--output=%x-%j.out", *options]
    return subprocess.check_output(arguments, input=f"#!/bin/bash\n{TRAIN}\n{script}\n", text=True).strip()


def run_jobs(folder):
    submit("completes", "train 1 400")
    failing = submit("silent", "train 1 120; sleep 5; exit 1")
    submit("orphan", "train 1 400", f"--dependency=afterok:{failing}")
    submit("diverged", "train 1 120; sleep 9; echo 'step 121/400 | loss nan'; sleep 600")
    submit("instant", "echo 'torch.OutOfMemoryError: CUDA out of memory.' >&2; exit 1", "--error=apart-%j.err")
    submit("notebook", "echo serving; sleep 40; exit 3")
    submit("typo", "no-such-conda activate env")
    submit("ignored", "train 1 120; exit 1")
    submit("sweep", "train 1 120; [ $SLURM_ARRAY_TASK_ID = 1 ] && train 121 400", "--array=0-1")
    submit("overtime", "train 1 140; sleep 600", "--time=1")
    first = submit("chain", "train 1 201; sleep 600", "--time=1")
    submit("chain", "train 201 400", f"--dependency=afterany:{first}")
    cancelled = submit("cancelled", "train 1 120; sleep 600")
    requeued = submit("requeued", 'train 1 201; [ -n "$SLURM_RESTART_COUNT" ] || sleep 600; sleep 9; train 202 400')

    def has_told(*runs):
        return {*runs} <= {alert["run"] for alert in sent(folder / "alerts.jsonl")}

    eventually(lambda: has_told("completes", "silent", "instant", "notebook", "typo", "sweep_0", "sweep_1"), 200)
    subprocess.check_call(["scancel", cancelled])
    subprocess.check_call(["scontrol", "requeue", requeued])
    eventually(lambda: has_told("cancelled", "overtime", "orphan"), 300)
    finished = ("chain", "run_finished"), ("requeued", "run_finished")
    eventually(lambda: {*finished} <= {(a["run"], a["rule"]) for a in sent(folder / "alerts.jsonl")}, 300)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    Path("config.yaml").write_text(CONFIG)
    daemon = Daemon(Config(Path("config.yaml")), lambda: Config(Path("config.yaml")), slurm_every_s=3)
    outcome = []

    def play():
        try:
            run_jobs(Path.cwd())
            outcome.append("played to the end")
        finally:
            daemon.stop()

    threading.Thread(target=play).start()
    daemon.run()
    sys.exit(not outcome)
