import pytest

from alerter.model import Severity
from alerter.rules.run_finished import RunFinished
from alerter.testing import SimulatedRun
from tests.monitor.timeline import CHILD_FAILED, COMPLETED, HOUR, MINUTE, job, replay, report, told, train


@pytest.fixture
def run():
    return SimulatedRun(RunFinished)


def test_a_run_that_reaches_its_last_step_has_finished_once_it_falls_silent(run):
    train(run, 1, 20, total=20, save_every=20)
    assert not run.incidents
    run.wait(6 * MINUTE)
    [finished] = run.incidents
    assert finished.summary == "Finished at step 20 of 20, with loss 4"
    assert (finished.severity, finished.advice) == (Severity.INFO, "Its last checkpoint is /ckpt/step_20.pt.")


def test_the_last_step_and_a_closing_line_settle_it_within_seconds_unless_a_save_follows(run):
    train(run, 1, 20, total=20)
    assert run.monitor.overview().state == "finishing"
    run.log(COMPLETED, "Saving checkpoint to last.pt")
    run.wait(MINUTE)
    assert not run.incidents
    run.log("saved checkpoint to last.pt")
    run.wait(3)
    assert told(run) == [("opened", "run_finished")]


@pytest.mark.parametrize("steps", [range(100), range(0, 100, 10), range(30, 100, 30)])
def test_the_last_step_need_not_be_printed(run, steps):
    replay(run, *(report(step, total=100) for step in steps))
    run.finish()
    assert told(run) == [("opened", "run_finished")]


def test_a_log_that_just_stops_has_not_finished(run):
    replay(run, *(report(step, total=100) for step in range(1, 99)))
    run.finish()
    assert not run.incidents


def test_the_end_of_a_stage_is_not_the_end(run):
    train(run, 1, 20)
    run.log(COMPLETED)
    train(run, 21, 100)
    assert not run.incidents


def test_a_run_that_dies_after_its_last_step_has_not_finished(run):
    train(run, 1, 20, total=20)
    run.log(CHILD_FAILED)
    run.wait(HOUR)
    assert not run.incidents


def test_a_completed_job_has_finished_without_a_word(run):
    train(run, 1, 20)
    run.hear(job("COMPLETED", elapsed_s=2 * HOUR))
    assert run.incidents[0].summary == "Finished at step 20 after 2 h, with loss 4"


def test_a_job_that_is_not_training_finishes_unremarked(run):
    run.log("copying shards")
    run.hear(job("COMPLETED"))
    assert not run.incidents


def test_a_job_that_hands_over_to_the_next_has_not_finished_and_warns_if_the_next_goes_away(run):
    train(run, 1, 20, total=100)
    run.hear(job("COMPLETED", successor="42", elapsed_s=run.now))
    run.wait(HOUR)
    assert not run.incidents
    run.hear(job("COMPLETED", elapsed_s=200))
    assert run.alerts[0].summary == "Stopped at step 20 of 100, and the job that was queued to carry on is gone"


def test_an_end_that_nobody_can_explain_says_so(run):
    train(run, 1, 20, total=100)
    run.hear(job("UNKNOWN", elapsed_s=run.now))
    assert "neither the log nor the scheduler says" in run.alerts[0].summary


@pytest.mark.parametrize(
    ("line", "summary", "severity"),
    [
        ("Early stopping triggered", "Stopped early at step 20 of 100, with loss 4", "info"),
        ("[exiting program after 230.5 minutes]", "Stopped at step 20 of 100, at its own time limit", "info"),
        ("Loss is too high, stopping training", "Stopped at step 20 of 100, because its loss diverged", "warning"),
    ],
)
def test_an_early_stop_says_why(run, line, summary, severity):
    train(run, 1, 20, total=100)
    run.log(line, COMPLETED)
    run.finish()
    assert [(found.summary, found.severity) for found in run.incidents] == [(summary, Severity(severity))]


@pytest.mark.parametrize(("successor", "alerts"), [(None, 1), ("42", 0)])
def test_a_job_that_stops_itself_in_time_warns_unless_another_carries_on(run, successor, alerts):
    train(run, 1, 20)
    run.log("[exiting program after 230.5 minutes]")
    run.hear(job("COMPLETED", successor=successor, elapsed_s=run.now))
    assert len(run.alerts) == len(run.incidents) == alerts


def test_a_stop_that_more_steps_follow_is_forgotten(run):
    train(run, 1, 20, total=40)
    run.log("Early stopping triggered")
    train(run, 21, 40, total=40)
    run.finish()
    assert run.incidents[0].summary.startswith("Finished at step 40 of 40")


def test_a_run_that_ends_on_nan_has_not_simply_finished(run):
    run.log(*(report(step, total=20, loss=float("nan")) for step in range(1, 21)))
    run.finish()
    [end] = run.incidents
    assert (end.summary, end.traits.is_good_news) == ("Ended on NaN at step 20 of 20, with loss NaN", False)
