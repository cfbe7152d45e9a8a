"""Small real processes to look into."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from alerter.inspection.launch import Pace
from tests.daemon.logs import eventually

PACE = Pace(looks=3, gap_s=0.2)
TOKEN = "hf_" + "s3cret" * 5
SCRIPT = f"""
import sys, time
def fetch_shard(password="{TOKEN}"):
    print("ready", flush=True)
    time.sleep(600)
def evaluate():
    print("ready", flush=True)
    while True: pass
globals()[sys.argv[1]]()
"""


@contextmanager
def job(log, function="fetch_shard", name="train.py", **variables):
    script = log.with_name(name)
    script.write_text(SCRIPT)
    with log.open("w") as file:
        command = [sys.executable, script, function, f"--token={TOKEN}"]
        process = subprocess.Popen(command, stdout=file, env=os.environ | {"HF_TOKEN": TOKEN} | variables)
    try:
        eventually(lambda: "ready" in log.read_text())
        yield process
    finally:
        process.kill()
        process.wait()


def install(command, script):
    """On the PATH that `no_slurm` has emptied."""
    path = os.path.join(os.environ["PATH"], command)
    with open(path, "w") as file:
        file.write(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")
    os.chmod(path, 0o755)


def skip_unless_stacks_can_be_read(inspection):
    if "ptrace_scope" in inspection.obstacle:
        pytest.skip(inspection.obstacle)
