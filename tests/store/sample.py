"""Leaves the sample of a new state format: `python -m tests.store.sample /srv/train`.

The folder must not exist. Its path is stored in the sample, and `test_schema` expects that one.
"""

import os
import shutil
import sys
import time
from pathlib import Path

from alerter.notify.requests import AddSilence
from alerter.notify.silences import Silence
from alerter.store import requests, schema
from tests.daemon.logs import nan, steps
from tests.daemon.test_jobs import Cluster
from tests.daemon.virtual import VirtualDaemon
from tests.slurm.fake_slurm import FakeSlurm


def leave_state(folder):
    os.environ["PATH"] = str(folder / "bin")
    (folder / "bin").mkdir()
    daemon = VirtualDaemon(folder)
    cluster = Cluster(daemon, FakeSlurm(folder / "bin"))
    cluster.start("logs/*.out")
    (folder / "held.jsonl").mkdir()  # so that this sink fails
    daemon.configure(
        watch=["logs/*.out", {"slurm": "trainer"}], sinks={"held": {"type": "jsonl", "path": "held.jsonl"}}
    )
    daemon.reload()
    daemon.write("diverged.out", steps(1, 200))
    daemon.write("diverged.out", nan(201))
    cluster.submit("4242", steps(1, 50), user="trainer")
    cluster.poll()
    requests.submit(daemon.state, AddSilence(Silence(id="abc123", since=time.time(), until=None, rule="loss_spike")))
    daemon.core.take_requests(daemon.state)
    daemon.stop()
    return daemon


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    state = leave_state(folder).state
    shutil.copy(state / "alerter.db", Path(__file__).with_name(f"version-{len(schema.MIGRATIONS)}.db"))
    shutil.rmtree(folder)
