"""Real torchrun jobs of three ranks, inspected on this host and through real Slurm.

For Slurm, the test runs this file again as a program, inside the rig.
"""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from alerter.host.writers import Processes, working_directory
from alerter.inspection.launch import STEP_NAME, Pace, Target, inspect
from alerter.observations.inspection_text import inspection_summary
from tests.daemon.logs import eventually
from tests.trainers.launcher import environment

ROOT = Path(__file__).parents[2]
PYTHON = os.path.abspath(os.environ.get("TRAINERS_PYTHON", ""))
PACE = Pace(looks=3, gap_s=1.0)

pytestmark = [pytest.mark.trainers, pytest.mark.usefixtures("trainers_python")]

# The job's flags, and the condition, the suspects and the words that are expected.
CASES = {
    "asleep": ("--fault hang --workers 2", "stuck", [1], "has been in `fetch_shard` (faults.py:"),
    "stopped": ("--steps 999999", "stopped", [2], "is stopped"),
    "saving": ("--fault hang-in-save --save-every 20", "stuck", [0], "the other 2 wait in `barrier`"),
    "evaluating": ("--fault silent-eval", "working", [], "is at work in `evaluate` (faults.py:"),
    "all asleep": ("--fault hang --rank -1", "all_waiting", [], "All 3 ranks have been in `fetch_shard`"),
}


def torchrun(case):
    script = ROOT / "tests/trainers/jobs/train_ddp.py"
    launcher = [PYTHON, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=3"]
    return [*launcher, str(script), "--at=20", "--log-every=19", *CASES[case][0].split()]


def look(case, log, target):
    eventually(lambda: log.exists() and "step 19/" in log.read_text(), 300)
    time.sleep(1)
    if case == "stopped":
        os.kill(pid_of_rank(2, log.parent), signal.SIGSTOP)
    size, seen = log.stat().st_size, inspect(target, PACE)
    return {
        "told": [seen.condition, list(seen.suspect_ranks), seen.ranks_seen, seen.obstacle],
        "summary": inspection_summary(seen, 300),
        "printed": log.stat().st_size - size,
    }


def pid_of_rank(rank, folder):
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit() and working_directory(name) == str(folder)]
    return next(pid for pid in pids if b"\0RANK=%d\0" % rank in Path(f"/proc/{pid}/environ").read_bytes())


def assert_as_expected(case, result):
    _, condition, suspects, words = CASES[case]
    assert result["told"] == [condition, suspects, 3, ""], result
    assert words in result["summary"]
    assert not result["printed"]


@contextmanager
def started(case, log):
    with log.open("w") as file:
        job = subprocess.Popen(torchrun(case), cwd=log.parent, env=environment(), stdout=file, stderr=file)
    try:
        yield job
    finally:
        for pid in Processes().family([job.pid]):  # torchrun gives each rank a session of its own
            os.kill(pid, signal.SIGKILL)
        job.wait()


@pytest.mark.parametrize("case", CASES)
def test_a_job_on_this_host(case, tmp_path):
    log = tmp_path / "train.log"
    with started(case, log):
        assert_as_expected(case, look(case, log, Target(logs=(str(log),))))


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("slurmctld"), reason="needs root and Slurm")
def test_jobs_under_slurm(tmp_path):
    command = [ROOT / "tests/rigs/slurm.sh", sys.executable, "-m", "tests.trainers.test_inspection", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout.splitlines()[-1])
    for case in UNDER_SLURM:
        assert_as_expected(case, results[case])
    assert results["steps"] == ["COMPLETED|0:0"] * (len(UNDER_SLURM) + 1)
    assert results["tasks"] == ["stuck", [1], ["node1"], "ended"]


UNDER_SLURM = ("asleep", "stopped", "saving", "evaluating")
TASK = """
import os, time
def load(): time.sleep(600)
def wait(): time.sleep(600)
print("started", flush=True)
load() if os.environ["SLURM_PROCID"] == "1" else wait()
"""


def submit(folder, command, *options):
    folder.mkdir()
    arguments = ["sbatch", "--parsable", f"--chdir={folder}", "--output=train.log", *options]
    script = f"#!/bin/sh\nsrun {shlex.join(command)}\n"
    return subprocess.check_output(arguments, input=script, env=environment(), text=True).strip()


def run_jobs(folder):
    results = {}
    array = submit(folder / "tasks", [sys.executable, "-c", TASK], "--ntasks=3", "--array=7")
    for case in UNDER_SLURM:  # beside the array's task, whose processes must not be taken for theirs
        job = submit(folder / case, torchrun(case), "--cpus-per-task=3")
        results[case] = look(case, folder / case / "train.log", Target(job_id=job))
        subprocess.check_call(["scancel", job])

    seen = inspect(Target(job_id=f"{array}_7"), PACE)
    subprocess.check_call(["scancel", array])
    eventually(lambda: not subprocess.check_output(["squeue", "--noheader"]), then=lambda: time.sleep(1))
    ended = inspect(Target(job_id=f"{array}_7"), PACE)
    results["tasks"] = [seen.condition, seen.suspect_ranks, seen.suspect_hosts, ended.condition]
    steps = subprocess.check_output(["sacct", "-nP", "--format=JobName,State,ExitCode"], text=True).splitlines()
    results["steps"] = [step.partition("|")[2] for step in steps if step.startswith(STEP_NAME)]
    return results


if __name__ == "__main__":
    print(json.dumps(run_jobs(Path(sys.argv[1]))))
