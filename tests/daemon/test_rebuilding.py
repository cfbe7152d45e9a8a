"""A restart that cannot use its snapshots, as after an upgrade, loses and repeats nothing."""

import hashlib
import sqlite3
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest

from alerter.notify.incident_log import IncidentRecord
from alerter.store import read_table
from tests.daemon.logs import OOM, TRACEBACK, append, nan, steps
from tests.daemon.test_driver import train
from tests.daemon.test_jobs import Cluster


@pytest.fixture
def upgrade(virtual, monkeypatch):
    """Restart as a release that refuses the snapshots, and gives every incident another id, as another line would."""

    def upgrade(meanwhile=""):
        virtual.stop()
        with closing(sqlite3.connect(virtual.state / "alerter.db")) as database, database:
            database.execute("DELETE FROM snapshots")
        salted = SimpleNamespace(blake2b=partial(hashlib.blake2b, salt=b"next release"))
        monkeypatch.setattr("alerter.incidents.tracker.hashlib", salted)
        if meanwhile:
            append(virtual.logs / "a.out", meanwhile)
        virtual.start()

    return upgrade


def ids(virtual):
    return {alert["id"] for alert in virtual.alerts}


@pytest.mark.parametrize("is_over_by_then", [False, True])
def test_an_open_incident_keeps_its_id_until_it_recovers(virtual, upgrade, is_over_by_then):
    virtual.start()
    virtual.write("a.out", steps(1, 30) + nan(31))
    upgrade(meanwhile=steps(32, 300) if is_over_by_then else nan(32))
    virtual.wait(10)
    virtual.write("a.out", steps(301, 600) if is_over_by_then else steps(33, 300))
    assert (virtual.events, len(ids(virtual))) == ([("opened", "non_finite"), ("resolved", "non_finite")], 1)
    assert "closed" not in virtual.alerts[-1]["evidence"]


def test_an_absorbed_incident_stays_under_the_one_that_was_told(virtual, upgrade):
    virtual.start()
    virtual.write("a.out", steps(1, 300) + steps(301, 310, loss=9) + nan(311))
    told = {
        each.id: (each.absorbed_by, [r.id for r in each.absorbed]) for each in virtual.core.notifier.open_incidents()
    }
    alerts = virtual.alerts
    upgrade()
    virtual.wait(10)
    found = virtual.core.runs.monitor(next(iter(virtual.core.runs))).open_incidents()
    assert {each.id: (each.absorbed_by, [r.id for r in each.absorbed]) for each in found} == told
    assert (len(told) > 1, virtual.alerts) == (True, alerts)


def test_a_trouble_that_another_rule_now_finds_keeps_its_id_and_its_name(virtual, upgrade):
    virtual.configure(rules={"loss_spike": {"enabled": False}})
    virtual.start()
    virtual.write("a.out", steps(1, 300) + steps(301, 330, loss=9))
    virtual.configure(rules={"loss_divergence": {"enabled": False}})
    upgrade()
    virtual.wait(10)
    virtual.write("a.out", steps(331, 700))
    assert [event for event in virtual.events if event[0] != "updated"] == [
        ("opened", "loss_divergence"),
        ("resolved", "loss_divergence"),
    ]
    assert (len(ids(virtual)), "closed" in virtual.alerts[-1]["evidence"]) == (1, False)


def test_what_has_healed_is_not_recorded_twice(virtual, upgrade):
    virtual.start()
    virtual.write("a.out", steps(1, 30) + nan(31) + steps(32, 300))
    upgrade(meanwhile=steps(301, 310))
    virtual.wait(10)
    assert {key for key, _ in read_table(virtual.state, "incidents", IncidentRecord)} == ids(virtual)


@pytest.mark.parametrize("meanwhile", ["", steps(401, 410, speed=4000)], ids=["idle", "growing"])
def test_what_was_accepted_stays_accepted(virtual, upgrade, meanwhile):
    virtual.start()
    virtual.write("a.out", steps(1, 200) + steps(201, 400, speed=4000))
    virtual.core.driver.accept(virtual.alerts[0]["id"])
    virtual.settle()
    upgrade(meanwhile)
    virtual.wait(10)
    virtual.write("a.out", steps(411, 900, speed=4000))
    assert virtual.events == [("opened", "throughput_dip"), ("resolved", "throughput_dip")]


def test_what_only_the_new_release_finds_is_told(virtual, upgrade):
    virtual.configure(rules={"non_finite": {"enabled": False}})
    virtual.start()
    virtual.write("a.out", steps(1, 30) + nan(31))
    virtual.configure()
    upgrade()
    virtual.wait(10)
    assert virtual.events == [("opened", "non_finite")]


def test_a_stall_stays_open_through_chatter(virtual, upgrade):
    virtual.start()
    train(virtual)
    virtual.wait(300)
    upgrade(meanwhile="waiting for the data loader\n")
    virtual.wait(20)
    virtual.write("a.out", "waiting for the data loader\n")
    virtual.wait(3 * 3600)
    assert (len(ids(virtual)), {event for event, _ in virtual.events[1:]} - {"updated"}) == (1, set())
    assert virtual.runs["a"].state == "stalled"


def test_a_stall_stays_open_until_the_run_works_again(virtual, upgrade):
    virtual.start()
    train(virtual)
    virtual.wait(300)
    upgrade()
    virtual.wait(20)
    assert virtual.runs["a"].incidents == [virtual.alerts[0]["id"]]
    virtual.wait(3 * 3600)
    assert (virtual.events, virtual.runs["a"].state) == ([("opened", "run_stalled")], "stalled")
    virtual.write("a.out", steps(13, 40))
    assert virtual.events[1:] == [("resolved", "run_stalled")]


def test_a_stall_that_ends_before_the_new_monitor_could_see_it_recovers(virtual, upgrade):
    virtual.start()
    train(virtual)
    virtual.wait(300)
    upgrade()
    virtual.wait(10)
    virtual.write("a.out", steps(13, 40))
    virtual.wait(10)
    assert virtual.events == [("opened", "run_stalled"), ("resolved", "run_stalled")]
    assert "ended" not in virtual.alerts[-1]["evidence"]


def test_a_run_that_hangs_across_the_restart_is_told(virtual, upgrade):
    virtual.start()
    train(virtual)
    upgrade()
    virtual.wait(60)
    assert virtual.alerts == []
    virtual.wait(3 * 3600)
    assert virtual.events == [("opened", "run_stalled")]


@pytest.mark.parametrize("ending", [OOM, TRACEBACK], ids=["fatal", "traceback"])
@pytest.mark.parametrize("waited_s", [100, 1200], ids=["open", "closed"])
def test_a_crash_is_not_told_again(virtual, upgrade, ending, waited_s):
    virtual.start()
    virtual.write("a.out", steps(1, 50) + ending)
    virtual.wait(waited_s)
    upgrade()
    virtual.wait(1200)
    assert virtual.events == [("opened", "crash"), ("resolved", "crash")]
    assert "closed" not in virtual.alerts[-1]["evidence"]


def test_an_end_that_only_slurm_showed_is_remembered(virtual, upgrade, slurm):
    cluster = Cluster(virtual, slurm)
    cluster.start({"slurm": "me"})
    cluster.submit("4241", steps(1, 120))
    cluster.poll()
    slurm.queue("4241", "NODE_FAIL")
    cluster.poll()
    upgrade()
    virtual.wait(20)
    assert (virtual.events, virtual.runs["llama"].state) == ([("opened", "crash")], "crashed")
