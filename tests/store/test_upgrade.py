"""An upgrade from the real state of a busy 1.0.0 daemon: see `busy_sample.py`. Its snapshots are refused."""

import lzma
import os
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from alerter.model import Cause, Closure, Traits
from alerter.notify.incident_log import IncidentRecord
from alerter.store import format_2, read_table
from tests.daemon.logs import append, sent, steps
from tests.daemon.virtual import VirtualDaemon
from tests.slack_server import Message, SlackServer
from tests.store.busy_sample import FOLDER, FULL_OUTBOX, LOGS, OPEN, config, rows


def unpack(folder):
    """The sample, with its logs' paths moved to `folder`. The runs keep their keys, and so the incidents their ids."""

    def moved(value):
        if isinstance(value, dict):
            return {key: moved(item) for key, item in value.items()}
        return value.replace(str(FOLDER), str(folder)) if isinstance(value, str) and value.endswith(".out") else value

    file = folder / "state/alerter.db"
    append(file, lzma.decompress(Path(__file__).with_name("busy-1.0.0.db.xz").read_bytes()))
    tables = {table: rows(file, table) for table in ("daemon", "files", "runs", "incidents", "outbox")}
    with closing(sqlite3.connect(file)) as database, database:
        for table, stored in tables.items():
            database.execute(f"DELETE FROM {table}")
            encoded = ((moved(key).encode(), msgspec.msgpack.encode(moved(row))) for key, row in stored.items())
            database.executemany(f"INSERT INTO {table} VALUES (?, ?)", encoded)
    return file


@pytest.fixture
def slack():
    with SlackServer() as server:
        yield server


@pytest.fixture
def upgraded(tmp_path, slack, no_slurm):
    """The daemon, a minute after the old one stopped, and not yet started. `held` is still failing."""
    file = unpack(tmp_path)
    for name, text in LOGS.items():
        append(tmp_path / name, text)
        written_at = rows(file, "files")[str(tmp_path / name)]["position"]["mark"][2]
        os.utime(tmp_path / name, (written_at, written_at))
    for receipt in (thread["receipt"] for thread in rows(file, "threads").values() if thread["sink"] == "team"):
        slack.messages += [Message(receipt["ts"], {}), Message(receipt["detail_ts"], {"thread_ts": receipt["ts"]})]
    (tmp_path / "held.jsonl").mkdir()
    daemon = VirtualDaemon(tmp_path)
    daemon.configure(**config(slack))
    daemon.wall_offset = max(entry["time"] for entry in rows(file, "outbox").values()) + 60 - time.time()
    daemon.ids = {row["incident"]["run"]: key for key, row in rows(file, "incidents").items()}
    daemon.threads = {
        thread["subject"]: thread["receipt"]["ts"]
        for thread in rows(file, "threads").values()
        if thread["sink"] == "team"
    }
    yield daemon
    daemon.stop()


def open_ids(daemon):
    return {incident.run: incident.id for incident in daemon.core.notifier.open_incidents() if incident.run}


def test_open_incidents_keep_their_ids_threads_and_silence_and_nothing_is_told_again(upgraded, slack):
    upgraded.start()
    assert not list(upgraded.core.store.undecodable.values())
    for sender in upgraded.core.notifier._senders.values():
        sender.queue.sink.spacing_s = 0
    upgraded.wait(60)
    going = {run: upgraded.ids[run] for run in OPEN}
    assert open_ids(upgraded) == going
    assert {run: upgraded.runs[run].incidents for run in going} == {run: [each] for run, each in going.items()}
    assert (upgraded.alerts, slack.requests) == ([], [])

    upgraded.write("spike.out", steps(307, 600))
    upgraded.write("hushed.out", steps(32, 300))
    upgraded.write("../hung/hung.out", steps(51, 60))
    upgraded.core.driver.accept(upgraded.ids["slow"])
    upgraded.wait(1)
    resolved = {alert["run"]: alert["id"] for alert in upgraded.alerts if alert["event"] == "resolved"}
    assert resolved == {run: each for run, each in going.items() if run != "died"}
    assert "opened" not in {alert["event"] for alert in upgraded.alerts}
    parents = {message.ts: message.text for message in slack.parents}
    assert parents.keys() == set(upgraded.threads.values())
    shown = {run: parents[upgraded.threads[upgraded.ids[run]]].split()[1] for run in ("spike", "hung", "slow")}
    assert shown == {"spike": "Resolved", "hung": "Resolved", "slow": "Accepted"}


def test_a_full_outbox_is_delivered_whole_and_in_order(upgraded, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    (tmp_path / "held.jsonl").rmdir()
    upgraded.start()
    held = sent(tmp_path / "held.jsonl")
    assert len(held) == FULL_OUTBOX
    events = {}
    for alert in held:
        events.setdefault(alert["id"], []).append(alert["event"])
    assert Counter(map(tuple, events.values())) == {("opened", "resolved"): FULL_OUTBOX // 2}


def test_old_incidents_gain_the_typed_fields_and_keep_their_evidence(tmp_path):
    unpack(tmp_path)
    records = {record.incident.run: record for _, record in read_table(tmp_path / "state", "incidents", IncidentRecord)}
    crash, dip = records["died"].incident, records["slow"].incident
    assert (crash.cause, crash.evidence["cause"]) == (Cause.EXCEPTION, "exception")
    assert (crash.traits, records["died"].acknowledged_by is not None) == (Traits(deed="crashed", is_death=True), True)
    assert (dip.traits.is_acceptable, dip.time_lost_fraction) == (True, dip.evidence.get("time_lost_fraction"))
    assert (records["healed"].incident.status, records["healed"].incident.closure) == ("resolved", None)


@pytest.mark.parametrize(
    ("rule", "evidence", "expected"),
    [
        ("loss_spike", {"ended": True}, {"closure": Closure.RUN_ENDED}),
        ("loss_spike", {"closed": "accepted"}, {"closure": Closure.ACCEPTED}),
        ("loss_spike", {"ended": True, "closed": "unwatched"}, {"closure": Closure.UNWATCHED}),
        ("periodic_stall", {"time_lost_fraction": 0.36}, {"time_lost_fraction": 0.36}),
        ("my_rule", {"closed": "valve", "cause": "heat"}, {"closure": None, "cause": None, "traits": Traits()}),
        ("daemon_health", {"subject": "sink team", "sink": "team"}, {"about_sink": "team"}),
    ],
)
def test_each_key_of_the_old_evidence_becomes_its_field(rule, evidence, expected):
    incident = {
        "id": "a",
        "rule": rule,
        "severity": "warning",
        "status": "resolved",
        "summary": "",
        "evidence": evidence,
    }
    row = format_2.UPGRADE_ROW["incidents"]({"incident": incident, "opened_at": 0, "raised_at": 0, "changed_at": 0})
    record = msgspec.convert(row, IncidentRecord)
    fields = msgspec.structs.asdict(record.incident) | {"about_sink": record.about_sink}
    assert fields | expected | {"evidence": evidence} == fields
