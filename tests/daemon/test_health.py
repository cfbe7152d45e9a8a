import pytest

from alerter.daemon.health import Problem, reading_problems
from alerter.tailing.reports import ReadProblem
from tests.daemon.logs import nan, steps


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
