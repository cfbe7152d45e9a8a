import sqlite3
from contextlib import closing

import msgspec
import pytest

from alerter.daemon.health import Problem, reading_problems
from alerter.notify import outbox
from alerter.notify.requests import AddSilence
from alerter.notify.silences import Silence
from alerter.store import read_table
from alerter.store.database import UndecodableRow
from alerter.tailing.reports import ReadProblem
from tests.daemon.logs import OOM, append, nan, steps


def test_many_hung_roots_are_one_problem_and_a_log_that_is_not_there_yet_is_none():
    hung = [ReadProblem(root, "no answer", hung=True) for root in ("/scratch", "/work")]
    (problem,) = reading_problems([*hung, ReadProblem("/logs/*.out", "matches no file yet", absent=True)])
    assert problem.summary == "alerter cannot read /scratch (and 1 other place): no answer"


def test_a_problem_that_comes_and_goes_is_one_incident_and_outlives_a_restart(virtual):
    problem = Problem("test", "It is broken", "", "")
    virtual.start()
    for _ in range(3):
        virtual.core.problems["test"] = problem
        virtual.wait(10)
        virtual.core.problems.clear()
        virtual.wait(10)
    virtual.restart()
    virtual.wait(30)
    virtual.core.problems["test"] = problem
    virtual.wait(10)
    assert virtual.events == [("opened", "daemon_health")]
    virtual.core.problems.clear()
    virtual.wait(60)
    assert virtual.events[1:] == [("resolved", "daemon_health")]


@pytest.mark.parametrize(("lasting_s", "events"), [(40, []), (80, [("opened", "daemon_health")])])
def test_a_log_that_cannot_be_read_is_told_only_if_that_lasts(virtual, lasting_s, events):
    virtual.start()
    virtual.core.post(ReadProblem("/logs/a.out", "Permission denied"))
    virtual.wait(lasting_s)
    assert virtual.events == events


@pytest.mark.parametrize("is_noticed_first", [True, False], ids=["running", "stopping"])
def test_an_emptied_database_heals_and_a_crash_during_the_next_restart_is_told(virtual, is_noticed_first):
    virtual.start()
    virtual.write("a.out", steps(1, 30))
    virtual.write("b.out", steps(1, 30) + nan(31))
    virtual.core.notifier.handle(AddSilence(Silence(id="abc", since=0, until=None, rule="loss_spike")), 0)
    virtual.restart()
    (virtual.state / "alerter.db").write_bytes(b"")
    if is_noticed_first:
        virtual.wait(10)
        assert "was emptied, damaged or deleted" in virtual.alerts[-1]["summary"]
        assert "space" not in virtual.alerts[-1]["advice"]
    virtual.stop()
    for name in ("a.out", "new.out"):
        append(virtual.logs / name, OOM)
    append(virtual.logs / "b.out", steps(32, 200))
    virtual.start()
    virtual.wait(10)
    about_runs = [(alert["run"], alert["event"], alert["rule"]) for alert in virtual.alerts if alert["run"]]
    assert sorted(about_runs) == [
        ("a", "opened", "crash"),
        ("b", "opened", "non_finite"),
        ("b", "resolved", "non_finite"),
        ("new", "opened", "crash"),
    ]
    assert [silence.rule for _, silence in read_table(virtual.state, "silences", Silence)] == ["loss_spike"]


def test_a_sink_whose_outbox_overflowed_is_told_so_once_it_works_again(virtual, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_ENTRIES", 3)
    virtual.start()
    (virtual.folder / "alerts.jsonl").mkdir()
    for name in "abcde":
        virtual.write(f"{name}.out", steps(1, 30) + nan(31))
        virtual.wait(1)
    (virtual.folder / "alerts.jsonl").rmdir()
    virtual.wait(40)
    assert "has lost alerts for audit: its outbox was full" in " ".join(alert["summary"] for alert in virtual.alerts)


def test_a_stored_row_that_does_not_decode_is_told_once_and_kept(virtual):
    virtual.start()
    virtual.stop()
    with closing(sqlite3.connect(virtual.state / "alerter.db")) as database, database:
        database.execute("INSERT INTO silences VALUES (?, ?)", (b"abc", msgspec.msgpack.encode({"id": 7})))
    virtual.start()
    virtual.wait(10)
    virtual.restart()
    virtual.wait(90)
    (alert,) = virtual.alerts
    assert "cannot read 1 row of its stored state (silences)" in alert["summary"]
    virtual.wall_offset += 2 * 86400
    virtual.wait(60)
    assert virtual.alerts[-1]["status"] == "resolved"
    assert [row.key for _, row in read_table(virtual.state, "undecodable", UndecodableRow)] == [b"abc"]


def test_with_the_database_full_alerts_go_out_from_memory_and_are_stored_later(virtual):
    virtual.start()
    virtual.core.store._database.execute("PRAGMA max_page_count = 1")
    for name in "abc":
        virtual.write(f"{name}.out", steps(1, 300) + nan(301))
    virtual.wait(10)
    assert [rule for _, rule in virtual.events] == ["non_finite"] * 3 + ["daemon_health"]
    assert "disk is full" in virtual.alerts[-1]["summary"]
    virtual.core.store._database.execute("PRAGMA max_page_count = 100000")
    virtual.wait(60)
    virtual.crash()
    virtual.start()
    virtual.wait(10)
    assert virtual.events[4:] == [("resolved", "daemon_health")]
