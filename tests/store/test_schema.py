"""Every release opens the state of every earlier one, whole.

`version-N.db` was left by a daemon of format N. It knew of two runs: one went NaN, which one sink heard and one did
not, and the other belongs to a Slurm job. Never make a released sample again: add the next one,
with `sample.py`.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from alerter.daemon.job_links import JobLink
from alerter.daemon.run import FileRecord, RunRecord
from alerter.monitor.monitor import SNAPSHOT_VERSION, Monitor
from alerter.monitor.policy import Policy
from alerter.notify.conversations import Conversation
from alerter.notify.incident_log import IncidentRecord
from alerter.notify.outbox import OutboxEntry
from alerter.notify.silences import Silence
from alerter.store import Store, schema
from tests.daemon.virtual import VirtualDaemon

KINDS = {"daemon": float, "files": FileRecord, "runs": RunRecord, "snapshots": bytes, "jobs": JobLink}
KINDS |= {"incidents": IncidentRecord, "outbox": OutboxEntry, "silences": Silence, "threads": Conversation}


@pytest.fixture(params=range(1, len(schema.MIGRATIONS) + 1))
def state(request, tmp_path):
    (tmp_path / "state").mkdir()
    shutil.copy(Path(__file__).with_name(f"version-{request.param}.db"), tmp_path / "state/alerter.db")
    return tmp_path / "state"


def test_every_row_of_a_stored_sample_is_read(state):
    with closing(sqlite3.connect(state / "alerter.db")) as database:
        stored = {table: database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in KINDS}
    with closing(Store(state)) as store:
        rows = {table: list(store.table(table, kind).values()) for table, kind in KINDS.items()}
    assert all(stored.values())
    assert {table: len(values) for table, values in rows.items()} == stored
    assert [(run.name, run.overview.step) for run in rows["runs"]] == [("diverged", 201), ("slurm-4242", 50)]
    assert [(link.job.state.id, link.job.state.gpus) for link in rows["jobs"]] == [("4242", 16)]
    assert [(silence.rule, silence.until) for silence in rows["silences"]] == [("loss_spike", None)]
    assert all(log.position.offset > 1000 for log in rows["files"])


def test_a_stored_snapshot_gives_each_rule_its_state_unless_it_is_to_be_rebuilt(state):
    """If this fails, a stored struct has changed: raise SNAPSHOT_VERSION."""
    policy = Policy()
    kinds = {spec.name: spec.rule.State for spec in policy.rules}
    with closing(Store(state)) as store:
        snapshot = store.table("snapshots", bytes).get("/srv/train/logs/diverged")
    stored = msgspec.msgpack.decode(snapshot)
    if stored["version"] < SNAPSHOT_VERSION:
        pytest.skip("the daemon rebuilds a snapshot of this version from its log")
    states = {name: msgspec.msgpack.decode(data, type=kinds[name]) for name, data in stored["rules"].items()}
    assert states["loss_spike"].losses.normal.level == pytest.approx(2.2, abs=0.1)
    assert [incident.rule for incident in Monitor.restore(snapshot, policy).open_incidents()] == ["non_finite"]


def test_a_daemon_on_a_stored_sample_sends_what_was_held_and_repeats_nothing(state, tmp_path):
    daemon = VirtualDaemon(tmp_path)
    daemon.configure(watch=["/srv/train/logs/*.out"], sinks={"held": {"type": "jsonl", "path": "held.jsonl"}})
    daemon.start()
    daemon.stop()
    assert daemon.alerts == []
    assert (tmp_path / "held.jsonl").read_text().count('"non_finite"') == 1
