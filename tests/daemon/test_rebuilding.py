"""A restart that cannot use its snapshots, as after an upgrade, loses and repeats nothing."""

import sqlite3
from contextlib import closing

import pytest

from tests.daemon.logs import OOM, TRACEBACK, steps
from tests.daemon.test_driver import train
from tests.daemon.test_jobs import Cluster


def restart_without_snapshots(virtual):
    virtual.stop()
    with closing(sqlite3.connect(virtual.state / "alerter.db")) as database, database:
        database.execute("DELETE FROM snapshots")
    virtual.start()


def test_a_stall_stays_open_until_the_run_works_again(virtual):
    virtual.start()
    train(virtual)
    virtual.wait(300)
    restart_without_snapshots(virtual)
    virtual.wait(20)
    assert virtual.runs["a"].incidents == [virtual.alerts[0]["id"]]
    virtual.wait(3 * 3600)
    assert (virtual.events, virtual.runs["a"].state) == ([("opened", "run_stalled")], "stalled")
    virtual.write("a.out", steps(13, 40))
    assert virtual.events[1:] == [("resolved", "run_stalled")]


def test_a_stall_that_ends_before_the_new_monitor_could_see_it_recovers(virtual):
    virtual.start()
    train(virtual)
    virtual.wait(300)
    restart_without_snapshots(virtual)
    virtual.wait(10)
    virtual.write("a.out", steps(13, 40))
    virtual.wait(10)
    assert virtual.events == [("opened", "run_stalled"), ("resolved", "run_stalled")]
    assert "ended" not in virtual.alerts[-1]["evidence"]


def test_a_run_that_hangs_across_the_restart_is_told(virtual):
    virtual.start()
    train(virtual)
    restart_without_snapshots(virtual)
    virtual.wait(60)
    assert virtual.alerts == []
    virtual.wait(3 * 3600)
    assert virtual.events == [("opened", "run_stalled")]


@pytest.mark.parametrize("ending", [OOM, TRACEBACK], ids=["fatal", "traceback"])
@pytest.mark.parametrize("waited_s", [100, 1200], ids=["open", "closed"])
def test_a_crash_is_not_told_again(virtual, ending, waited_s):
    virtual.start()
    virtual.write("a.out", steps(1, 50) + ending)
    virtual.wait(waited_s)
    restart_without_snapshots(virtual)
    virtual.wait(1200)
    assert virtual.events == [("opened", "crash"), ("resolved", "crash")]
    assert "closed" not in virtual.alerts[-1]["evidence"]


def test_an_end_that_only_slurm_showed_is_remembered(virtual, slurm):
    cluster = Cluster(virtual, slurm)
    cluster.start({"slurm": "me"})
    cluster.submit("4241", steps(1, 120))
    cluster.poll()
    slurm.queue("4241", "NODE_FAIL")
    cluster.poll()
    restart_without_snapshots(virtual)
    virtual.wait(20)
    assert (virtual.events, virtual.runs["llama"].state) == ([("opened", "crash")], "crashed")
