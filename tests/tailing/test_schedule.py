import pytest

from alerter.tailing.schedule import PollInterval, PollSchedule


@pytest.mark.parametrize("interval", PollInterval)
def test_every_log_is_due_within_its_interval_and_the_work_is_spread(interval):
    schedule = PollSchedule()
    for member in range(5000):
        schedule.set_interval(member, interval)
    sweeps = [schedule.due(PollInterval.ACTIVE) for _ in range(int(interval // PollInterval.ACTIVE))]
    assert sorted(member for sweep in sweeps for member in sweep) == list(range(5000))
    assert max(map(len, sweeps)) <= 5000 / len(sweeps) + 1


def test_a_member_has_one_interval_at_a_time():
    schedule = PollSchedule()
    schedule.set_interval("log", PollInterval.OLD)
    schedule.set_interval("log", PollInterval.ACTIVE)
    assert schedule.due(PollInterval.ACTIVE) == ["log"]
    schedule.remove("log")
    assert schedule.due(PollInterval.ACTIVE) == []
