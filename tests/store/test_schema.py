"""Every release opens the state of every earlier one, whole.

`version-N.db` was left by a daemon of format N. It knew of two runs: one went NaN, which one sink heard and one did
not, and the other belongs to a Slurm job. Never make a released sample again: add the next one,
with `sample.py`.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from alerter.store import Store, read_table, schema
from tests.daemon.virtual import VirtualDaemon
from tests.store.shapes import ROWS

FIRST_TABLES = ("daemon", "files", "runs", "jobs", "incidents", "outbox", "silences", "threads")


@pytest.fixture(params=range(1, len(schema.MIGRATIONS) + 1))
def state(request, tmp_path):
    (tmp_path / "state").mkdir()
    shutil.copy(Path(__file__).with_name(f"version-{request.param}.db"), tmp_path / "state/alerter.db")
    return tmp_path / "state"


def test_every_row_of_a_stored_sample_is_read(state):
    with closing(sqlite3.connect(state / "alerter.db")) as database:
        stored = {table: database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in FIRST_TABLES}
    with closing(Store(state)) as store:
        rows = {table: list(store.table(table, ROWS[table]).values()) for table in FIRST_TABLES}
    assert all(stored.values())
    assert {table: len(values) for table, values in rows.items()} == stored
    assert [(run.name, run.step) for run in rows["runs"]] == [("diverged", 201), ("slurm-4242", 50)]
    assert [(job.state.id, job.state.gpus, job.logs) for job in rows["jobs"]] == [
        ("4242", 16, ["/srv/train/logs/slurm-4242.out"])
    ]
    assert [(silence.rule, silence.until) for silence in rows["silences"]] == [("loss_spike", None)]
    assert all(log.position.offset > 1000 for log in rows["files"])


def test_commands_read_a_sample_as_the_daemon_will_and_do_not_change_it(state):
    before = (state / "alerter.db").read_bytes()
    read = {table: read_table(state, table, ROWS[table]) for table in ("incidents", "silences")}
    assert (state / "alerter.db").read_bytes() == before
    with closing(Store(state)) as store:
        assert repr(read) == repr({table: store.table(table, ROWS[table]).items() for table in read})
    assert {record.incident.traits.deed for _, record in read["incidents"]} >= {"went NaN or infinite"}


def test_a_daemon_on_a_stored_sample_sends_what_was_held_and_repeats_nothing(state, tmp_path):
    daemon = VirtualDaemon(tmp_path)
    daemon.configure(watch=["/srv/train/logs/*.out"], sinks={"held": {"type": "jsonl", "path": "held.jsonl"}})
    daemon.start()
    daemon.stop()
    assert daemon.alerts == []
    assert (tmp_path / "held.jsonl").read_text().count('"non_finite"') == 1
