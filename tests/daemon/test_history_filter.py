"""What a log held before it was first read does not alert."""

import pytest

from tests.daemon.logs import OOM, TRACEBACK, append, nan, steps

HOUR, WEEK = 3600, 7 * 86400


@pytest.mark.parametrize("age_s", [0, HOUR, WEEK])
def test_starting_on_logs_full_of_crashes_sends_nothing(virtual, age_s):
    for number, ending in enumerate([OOM, TRACEBACK, nan(31) + OOM, TRACEBACK + OOM] * 5):
        append(virtual.logs / f"job{number}.out", steps(1, 30) + ending, age_s=age_s)
    virtual.start()
    virtual.wait(900)
    assert virtual.alerts == []


def test_what_is_still_wrong_in_a_live_run_is_told_and_what_healed_is_not(virtual):
    append(virtual.logs / "a.out", steps(1, 100) + steps(101, 104, loss=9) + steps(105, 400) + nan(401) + nan(402))
    virtual.start()
    virtual.wait(5)
    assert virtual.events == [("opened", "non_finite")]


def test_problem_in_a_log_that_has_gone_quiet_is_told_only_if_it_grows_again(virtual):
    append(virtual.logs / "a.out", steps(1, 50) + nan(51) + nan(52), age_s=HOUR)
    virtual.start()
    virtual.wait(60)
    assert virtual.alerts == []
    virtual.write("a.out", nan(53))
    virtual.wait(5)
    assert virtual.events == [("opened", "non_finite")]


def test_the_end_in_one_file_makes_the_problem_in_the_other_history(virtual):
    virtual.configure(watch=["logs/*.out", "logs/*.err"])
    append(virtual.logs / "a.out", steps(1, 50) + nan(51))
    append(virtual.logs / "a.err", OOM)
    virtual.start()
    virtual.wait(60)
    assert virtual.alerts == []


@pytest.mark.parametrize("age_s", [0, HOUR, WEEK])
def test_history_teaches_the_baseline_that_new_lines_are_judged_by(virtual, age_s):
    append(virtual.logs / "a.out", steps(1, 300), age_s=age_s)
    virtual.start()
    virtual.write("a.out", steps(301, 306, loss=9))
    assert virtual.events[0] == ("opened", "loss_spike")


def test_an_old_crash_is_not_told_when_its_log_is_used_again(virtual):
    append(virtual.logs / "a.out", steps(1, 50) + TRACEBACK, age_s=WEEK)
    virtual.start()
    virtual.write("a.out", "Starting training\n" + steps(1, 60))
    virtual.wait(30)
    assert virtual.alerts == []


def test_a_job_that_dies_in_its_first_second_is_reported(virtual):
    virtual.start()
    virtual.write("new.out", OOM)
    virtual.wait(10)
    assert virtual.events == [("opened", "crash")]


def test_logs_that_appear_or_grow_while_the_daemon_is_down_are_reported(virtual):
    append(virtual.logs / "ancient.out", steps(1, 50), age_s=WEEK)
    append(virtual.logs / "known.out", steps(1, 50))
    virtual.start()
    virtual.stop()
    for name in ("ancient.out", "known.out", "new.out"):
        append(virtual.logs / name, OOM)
    virtual.start()
    virtual.wait(10)
    assert sorted((alert["run"], alert["event"], alert["rule"]) for alert in virtual.alerts) == [
        (run, "opened", "crash") for run in ("ancient", "known", "new")
    ]


def test_a_watch_added_later_has_a_history_of_its_own(virtual):
    virtual.start()
    append(virtual.folder / "other" / "a.out", steps(1, 50) + OOM)
    virtual.configure(watch=["logs/*.out", "other/*.out"])
    virtual.reload()
    virtual.wait(30)
    assert virtual.alerts == []
    assert virtual.runs["a"].state == "crashed"


def test_a_log_that_appears_while_its_glob_is_edited_is_still_reported(virtual):
    virtual.start()
    virtual.stop()
    append(virtual.logs / "new.out", OOM)
    virtual.configure(watch=["logs/[a-z]*.out"])
    virtual.start()
    virtual.wait(10)
    assert virtual.events == [("opened", "crash")]


def test_history_is_not_shown_as_open_or_as_training(virtual):
    append(virtual.logs / "a.out", steps(1, 50) + nan(51), age_s=HOUR)
    virtual.start()
    virtual.wait(10)
    assert (virtual.runs["a"].state, virtual.runs["a"].incidents) == ("idle", [])


def test_the_daemons_own_files_are_no_logs(virtual):
    virtual.configure(watch=["**/*"])
    virtual.start()
    virtual.write("a.out", OOM)
    virtual.wait(10)
    virtual.settle()
    virtual.wait(10)
    assert [alert["run"] for alert in virtual.alerts] == ["a"]
