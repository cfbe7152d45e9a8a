import errno
import os

import pytest

from tests.daemon.logs import OOM, TRACEBACK, append, nan, steps


def train(virtual, name="a.out", reports=12):
    for step in range(1, reports + 1):
        virtual.write(name, steps(step, step))
        virtual.wait(10)


def test_a_run_that_prints_every_ten_seconds_is_reported_within_five_minutes_of_hanging(virtual):
    virtual.start()
    train(virtual)
    virtual.wait(100)
    assert virtual.alerts == []
    virtual.wait(190)
    assert virtual.events == [("opened", "run_stalled")]
    virtual.write("a.out", steps(13, 40))
    assert virtual.events[-1] == ("resolved", "run_stalled")


def test_a_log_that_was_never_seen_to_grow_cannot_stall(virtual):
    append(virtual.logs / "a.out", steps(1, 50))
    virtual.start()
    virtual.wait(3 * 3600)
    assert virtual.alerts == []


def test_the_daemons_own_downtime_is_no_stall_and_a_hang_outlives_it(virtual):
    virtual.start()
    train(virtual)
    virtual.stop()
    virtual.elapsed += 7200
    append(virtual.logs / "a.out", steps(13, 700))
    virtual.start()
    virtual.wait(60)
    assert virtual.alerts == []
    virtual.restart()
    virtual.wait(900)
    assert virtual.events == [("opened", "run_stalled")]


def test_a_clock_step_or_a_suspended_host_is_no_stall(virtual):
    virtual.start()
    train(virtual)
    virtual.wall_offset += 86400
    virtual.elapsed += 3600
    virtual.wait(20)
    assert virtual.alerts == []


def test_an_error_glued_to_an_unfinished_line_is_found_after_a_second(virtual):
    virtual.start()
    virtual.write("a.out", steps(1, 20) + " 21%|██  | 21/100 [00:10<00:39, 2.0it/s]" + OOM.strip())
    virtual.wait(20)
    assert [alert["evidence"]["cause"] for alert in virtual.alerts] == ["cuda_oom"]


def test_a_dead_runs_incidents_close_by_themselves(virtual):
    virtual.start()
    virtual.write("a.out", steps(1, 20) + OOM)
    virtual.wait(1200)
    assert virtual.events == [("opened", "crash"), ("resolved", "crash")]


def test_a_requeue_that_truncates_the_log_is_read_from_its_start(virtual):
    virtual.start()
    virtual.write("a.out", "Starting training\n" + steps(1, 50))
    (virtual.logs / "a.out").write_text("Starting training\n" + steps(51, 200) + nan(201))
    virtual.settle()
    assert [(alert["rule"], alert["line"]) for alert in virtual.alerts] == [("non_finite", 152)]


def test_accepting_a_dip_makes_it_the_new_normal(virtual):
    virtual.start()
    virtual.write("a.out", steps(1, 200) + steps(201, 400, speed=4000))
    virtual.core.driver.accept(virtual.alerts[0]["id"])
    virtual.write("a.out", steps(401, 900, speed=4000))
    assert [step for step in virtual.events if step[0] != "updated"] == [
        ("opened", "throughput_dip"),
        ("resolved", "throughput_dip"),
    ]


def test_a_rule_that_raises_is_reported_once_and_the_others_carry_on(virtual):
    (virtual.folder / "broken.py").write_text(
        "from alerter.plugin import Rule\n"
        "class Broken(Rule):\n"
        "    name = 'broken'\n"
        "    def on_sample(self, sample, run):\n"
        "        return 1 / 0\n"
    )
    virtual.configure(plugins=["broken.py"])
    virtual.start()
    for name in ("a.out", "b.out"):
        virtual.write(name, steps(1, 30) + nan(31))
        virtual.wait(20)
    assert sorted(alert["rule"] for alert in virtual.alerts) == ["daemon_health", "non_finite", "non_finite"]
    assert any("broken" in alert["summary"] and "ZeroDivisionError" in alert["summary"] for alert in virtual.alerts)


@pytest.fixture
def unreadable(monkeypatch):
    """The paths that cannot be opened. Permissions would not stop a test that is run as root."""
    paths, real_open = set(), os.open

    def guarded_open(path, *arguments, **keywords):
        if str(path) in paths:
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(path, *arguments, **keywords)

    monkeypatch.setattr(os, "open", guarded_open)
    return paths


@pytest.mark.parametrize(
    ("ending", "told"), [(OOM, ["crash"]), (TRACEBACK, ["crash"]), ("", [])], ids=["fatal", "traceback", "silence"]
)
def test_while_one_log_is_unreadable_a_crash_in_the_other_is_told_but_no_stall(virtual, unreadable, ending, told):
    virtual.configure(watch=["logs/*.out", "logs/*.err"])
    virtual.start()
    virtual.write("a.err", "a warning\n")
    train(virtual)
    unreadable.add(str(virtual.logs / "a.err"))
    virtual.write("a.out", ending)
    virtual.wait(500)
    assert [rule for event, rule in virtual.events if event == "opened" and rule != "daemon_health"] == told
    unreadable.clear()
    virtual.wait(500)
    assert (("opened", "run_stalled") in virtual.events) == (not told)


def test_silence_is_not_judged_while_a_log_cannot_be_checked_nor_held_against_the_run_afterwards(virtual, monkeypatch):
    virtual.start()
    train(virtual)
    with monkeypatch.context() as hung:
        hung.setattr(virtual.core.tailer, "check", lambda path: None)
        virtual.wait(1800)
    virtual.wait(60)
    assert virtual.alerts == []
    virtual.wait(300)
    assert virtual.events == [("opened", "run_stalled")]
