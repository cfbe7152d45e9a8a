import pytest

from alerter.rules.time_limit import TimeLimit
from alerter.settings import Sensitivity
from alerter.testing import SimulatedRun
from tests.monitor.timeline import HOUR, MINUTE, job, saved, told, train


def run_job(*, total, save_every, until=599, run=None):
    """A step a minute in a job of ten hours, with the scheduler heard at each."""
    run = run or SimulatedRun(TimeLimit)
    for step in range(1, until + 1):
        train(run, step, step, every=MINUTE, total=total, save_every=save_every)
        run.hear(job(elapsed_s=run.now, limit_s=10 * HOUR))
    return run


def test_a_limit_that_will_lose_hours_is_told_once_and_hours_ahead():
    run = run_job(total=1000, save_every=240)
    [change] = run.changes
    assert change.incident.summary == (
        "Will hit its time limit in 2 h 30 min, near step 600 of 1,000, and 2 h since its last save will be lost"
    )
    assert change.incident.cost == "120 steps would have to be done again. That is 16 GPU-hours on 8 GPUs."


def test_it_is_told_earlier_when_no_further_save_is_expected():
    run = run_job(total=1000, save_every=None, until=300)
    assert run.alerts[0].summary.endswith(
        "in 5 h, near step 600 of 1,000, and the log shows no save, so 10 h may be lost"
    )


@pytest.mark.parametrize(
    ("total", "save_every"),
    [(599, 240), (1000, 20), (1000, 295)],
    ids=["it will finish", "it saves often", "it will just have saved"],
)
def test_a_loss_that_is_not_worth_it_is_not_told(total, save_every):
    assert not run_job(total=total, save_every=save_every).incidents


def test_a_run_that_shows_neither_a_save_nor_its_last_step_is_told_only_near_the_limit():
    assert not run_job(total=None, save_every=None, until=520).incidents
    assert run_job(total=None, save_every=None, until=530).alerts[0].summary.endswith("so 10 h may be lost")


def test_a_low_sensitivity_lets_more_be_lost():
    low = SimulatedRun(TimeLimit(TimeLimit.Settings(sensitivity=Sensitivity.LOW)))
    assert run_job(total=1000, save_every=280).incidents
    assert not run_job(total=1000, save_every=280, run=low).incidents


def test_a_longer_limit_resolves_it():
    run = run_job(total=1000, save_every=240, until=460)
    run.hear(job(elapsed_s=run.now, limit_s=20 * HOUR))
    assert told(run) == [("opened", "time_limit"), ("resolved", "time_limit")]


def test_a_save_just_before_the_limit_resolves_it():
    run = run_job(total=1000, save_every=240, until=595)
    run.log(saved(595))
    run.hear(job(elapsed_s=run.now, limit_s=10 * HOUR))
    assert run.incidents[0].status == "resolved"


def test_the_pace_of_the_first_few_reports_is_not_trusted():
    run = SimulatedRun(TimeLimit)
    for step in range(1, 7):
        assert step > 5 or not run.incidents
        train(run, step, step, every=MINUTE, total=1000)
        run.hear(job(elapsed_s=run.now, limit_s=HOUR))
    assert run.alerts
