import pytest

from alerter.model import EventKind, JobState, Severity
from alerter.monitor.monitor import Arrival
from alerter.rules.checkpoint_stalled import CheckpointStalled
from alerter.settings import Duration, Sensitivity
from alerter.testing import SimulatedRun
from tests.rules.checkpoint_logs import Job, on_disk, replayed, survey

HOUR = 3600


def watched(*, timed=True, total=None, **settings):
    return Job(SimulatedRun(CheckpointStalled(CheckpointStalled.Settings(**settings))), timed=timed, total=total)


def saving_steadily(job, until=1500):
    while job.step < until:
        job.train(500)
        job.save()
    return job


def validating(job, losses, *, saves):
    """Rounds of training, each ending in a validation, of which the first few are followed by a save."""
    for index, loss in enumerate(losses):
        job.train(200)
        job.say(f"validation | step {job.step} | val loss {loss}")
        if index < saves:
            job.say("saving checkpoint to out/model.pt")


def test_a_steady_cadence_is_silent():
    assert saving_steadily(watched(), until=6000).run.incidents == []


def test_saves_that_stop_are_reported_before_a_second_is_missed_with_the_work_at_risk():
    job = saving_steadily(watched())
    job.train(740)
    assert job.run.incidents == []
    job.train(40)
    [incident] = job.run.alerts
    assert incident.summary == (
        "No checkpoint for 780 steps (26 min), though this run saved every 500 steps: the last was at step 1,500"
    )
    assert incident.cost == "A crash now would lose 780 steps (26 min)."
    assert incident.evidence == {
        "problem": "overdue",
        "last_save_step": 1500,
        "unsaved_steps": 780,
        "interval_steps": 500,
    }
    assert "step_1500" in incident.quotes[0].text


def test_an_overdue_save_is_one_incident_that_the_next_save_resolves():
    job = saving_steadily(watched())
    job.train(4000)
    job.save()
    [incident] = job.run.incidents
    assert incident.resolution == "A checkpoint was saved at step 5,500."
    assert [change.kind for change in job.run.changes] == ["opened", "updated", "updated", "resolved"]


def test_a_new_slower_cadence_is_reported_once_and_then_learned():
    job = saving_steadily(watched())
    for _ in range(5):
        job.train(2000)
        job.save()
    assert len(job.run.incidents) == 1
    job.train(3200)
    assert job.run.incidents[1].evidence["interval_steps"] == 2000


@pytest.mark.parametrize(("sensitivity", "by"), [(Sensitivity.HIGH, 680), (Sensitivity.LOW, 940)])
def test_sensitivity_moves_how_late_a_save_may_be(sensitivity, by):
    job = saving_steadily(watched(sensitivity=sensitivity))
    job.train(by - 40)
    assert job.run.incidents == []
    job.train(40)
    assert len(job.run.alerts) == 1


@pytest.mark.parametrize("intervals", [(100, 700, 300, 1200), (20, 40, 80, 160, 320), (500, 500)])
def test_saves_at_no_steady_cadence_are_never_overdue(intervals):
    job = watched()
    for steps in intervals:
        job.train(steps)
        job.save()
    job.train(6000)
    assert job.run.incidents == []


def test_saves_made_by_the_clock_have_a_cadence_despite_jitter():
    job = watched()
    for steps in (480, 520, 500, 460):
        job.train(steps)
        job.save()
    job.train(900)
    assert len(job.run.alerts) == 1


def test_a_timer_that_starts_again_with_each_epoch_is_not_late():
    job = watched()
    for epoch in range(1, 4):
        job.say(f"Starting epoch {epoch}")
        saving_steadily(job, until=job.step + 2000).train(440)
    assert job.run.incidents == []


def test_a_long_wait_that_ended_in_a_save_is_never_reported_twice():
    job = watched()
    for _ in range(3):
        saving_steadily(job, until=job.step + 10_000).train(440)
    assert len(job.run.incidents) == 1


def test_saves_of_the_best_model_are_never_overdue():
    job = watched()
    for _ in range(5):
        job.train(200)
        job.say("Saving new best model to out/net.pt")
    job.train(5000)
    assert job.run.incidents == []


def test_a_run_that_saves_on_improvement_without_saying_so_is_not_overdue():
    job = watched()
    validating(job, [3.0, 2.5, 2.2, 2.1, 2.15, 2.2, 2.09, 2.3, 2.4, 2.5], saves=4)
    assert job.run.incidents == []


def test_validation_that_keeps_improving_with_no_save_is_overdue():
    job = watched()
    validating(job, [3.0, 2.5, 2.2, 2.1, 2.0, 1.9, 1.8, 1.7], saves=4)
    assert len(job.run.alerts) == 1


def test_a_save_at_every_other_validation_does_not_depend_on_it():
    job = watched()
    for index in range(1, 14):
        job.train(200)
        job.say(f"validation | step {job.step} | val loss {2 + index / 100}")
        if index in (2, 4, 6, 8):
            job.save()
    assert len(job.run.alerts) == 1


def test_saves_at_the_ends_of_epochs_may_depend_on_a_validation_that_we_cannot_read():
    job = watched()
    for epoch in range(1, 12):
        job.say(f"Starting epoch {epoch}")
        job.train(200)
        if epoch <= 4:
            job.say("Saving..")
    assert job.run.incidents == []


def test_a_run_that_overfits_for_ever_is_never_overdue():
    job = watched()
    for turn in range(1, 80):
        job.train(200)
        job.say(f"val loss {1 + abs(turn - 6) / 10:.2f}")
        if turn <= 6:
            job.say("saving checkpoint to out")
    assert job.run.incidents == []


def test_saves_that_a_framework_makes_each_epoch_regardless_are_missed_when_they_stop():
    job = watched()
    for epoch in range(1, 12):
        job.say(f"Starting epoch {epoch}")
        job.train(200)
        if epoch <= 4:
            job.say(f"Saving checkpoint at {epoch} epochs")
    assert [incident.rule for incident in job.run.alerts] == ["checkpoint_stalled"]


def test_seconds_of_unsaved_work_are_worth_no_message():
    job = watched()
    job.step_s = 0.05
    saving_steadily(job).train(1500)
    assert job.run.incidents == []


def test_a_relaunch_learns_its_own_cadence():
    job = saving_steadily(watched())
    job.say("***** Running training *****", "Resuming from checkpoint out/step_1500")
    job.train(3000)
    assert job.run.incidents == []


@pytest.mark.parametrize("timed", [True, False])
def test_every_holds_even_if_there_has_never_been_a_save(timed):
    job = watched(every=Duration(2 * HOUR), timed=timed)
    job.train(3600)
    assert job.run.incidents == []
    job.train(400)
    [incident] = job.run.alerts
    assert incident.summary.endswith("against a limit of 2 h: it has not saved since it started")
    job.save()
    assert job.run.incidents[0].status == "resolved"


@pytest.mark.parametrize("timed", [True, False])
def test_every_is_met_by_a_run_that_saves_just_so_often_whatever_it_did_before(timed):
    job = saving_steadily(watched(every=Duration(2 * HOUR), timed=timed))
    for _ in range(2):
        job.train(3620)
        job.save()
    assert job.run.incidents == []


def test_every_does_not_time_a_log_that_is_only_history():
    run = watched(every=Duration(HOUR)).run
    run.log("step 1 | loss 2.0", "step 2 | loss 1.9", arrival=Arrival.HISTORY)
    run.wait(5 * HOUR)
    assert run.incidents == []


def test_every_steps_holds_even_if_there_has_never_been_a_save():
    job = watched(every_steps=1000)
    job.train(1100)
    assert job.run.incidents == []
    job.train(40)
    assert job.run.alerts[0].evidence["every_steps"] == 1000


def test_a_save_that_never_ends_is_critical_within_minutes_and_the_only_message():
    job = saving_steadily(Job(SimulatedRun()))
    job.train(500)
    job.say("Saving checkpoint to out/step_2000")
    job.run.wait(120)
    assert job.run.incidents == []
    job.run.wait(HOUR)
    [incident] = job.run.alerts
    assert (incident.rule, incident.severity) == ("checkpoint_stalled", Severity.CRITICAL)
    assert incident.summary == "The save at step 2,000 has not ended after 4 min; earlier ones took at most 20 s"
    assert "step 1,500 (out/step_1500)" in incident.advice
    job.say("Saved checkpoint out/step_2000")
    assert job.run.incidents[0].status == "resolved"


def test_a_run_whose_saves_are_slow_is_given_longer():
    job = watched()
    for seconds in (900, 1500):
        job.train(500)
        job.save(seconds=seconds)
    assert job.run.incidents == []


def test_a_last_line_about_saving_may_be_the_end_unless_the_job_still_runs():
    job = watched()
    job.train(500)
    job.say("Saving checkpoint to out/step_500")
    job.run.wait(HOUR)
    assert job.run.incidents == []
    job.run.hear(JobState(id="7", state="RUNNING"))
    job.run.wait(1)
    assert job.run.alerts[0].evidence["problem"] == "unfinished"


@pytest.mark.parametrize(("steps", "alerts"), [(500, 1), (1000, 0)])
def test_silence_in_a_save_is_a_hang_only_before_the_last_step(steps, alerts):
    job = watched(total=1000)
    job.train(steps)
    job.say("Saving checkpoint to out/last")
    job.run.wait(HOUR)
    assert len(job.run.alerts) == alerts


def test_timeout_replaces_the_learned_wait():
    job = watched(timeout=Duration(30))
    job.train(100)
    job.say("Saving checkpoint to out/last")
    job.run.wait(31)
    assert len(job.run.alerts) == 1


@pytest.mark.parametrize(("confirmed", "alerts"), [(3, 1), (0, 0)])
def test_background_saves_must_end_only_if_earlier_ones_were_said_to(confirmed, alerts):
    job = watched()
    for index in range(8):
        job.train(480)
        step = job.step
        job.say(f"Saving checkpoint for step {step} asynchronously")
        job.train(20)
        if index < confirmed:
            job.say(f"Checkpoint for step {step} saved successfully")
    assert [incident.status for incident in job.run.alerts] == ["open"] * alerts


def test_a_failed_save_is_reported_at_once_and_stays_open_until_one_succeeds():
    job = saving_steadily(watched())
    for _ in range(2):
        job.train(500)
        job.say("Saving checkpoint to out/last", "Failed to save checkpoint: Disk quota exceeded")
        assert job.run.alerts
    job.train(100)
    [incident] = job.run.alerts
    assert (incident.status, incident.summary) == ("open", "The save at step 2,500 failed, which makes 2 in a row")
    assert incident.evidence["last_save_step"] == 1500
    job.save()
    assert job.run.incidents[0].status == "resolved"


def test_a_full_disk_in_a_save_is_a_failed_save_if_training_goes_on():
    job = saving_steadily(watched())
    job.train(500)
    job.say("Saving checkpoint to out/last", "OSError: [Errno 28] No space left on device")
    assert job.run.incidents == []
    job.train(200)
    [incident] = job.run.alerts
    assert (incident.status, incident.evidence["problem"]) == ("open", "failed")
    assert "No space left" in incident.quotes[-1].text


def test_accepting_ends_the_incident_for_good():
    job = saving_steadily(watched())
    job.train(1000)
    job.run.changes += job.run.monitor.accept(job.run.alerts[0].id, job.run.now)
    job.train(5000)
    assert [incident.status for incident in job.run.incidents] == ["resolved"]


def test_a_restart_of_the_daemon_changes_nothing():
    steady, restarted = watched(), watched()
    restarted.after_each_line = restarted.run.restart
    for job in (steady, restarted):
        validating(job, [3.0, 2.5, 2.2, 2.1, 2.0, 1.9, 1.8, 1.7], saves=4)
    assert steady.run.changes == restarted.run.changes != []


def test_the_real_run_whose_saves_stop_is_told_by_step_2500(shared):
    [incident] = replayed(shared / "logs/reference/custom-gpt-checkpoints-stop.log")
    assert incident.rule == "checkpoint_stalled"
    assert 2000 < incident.step <= 2500
    assert incident.evidence["last_save_step"] == 1500
    assert replayed(shared / "logs/reference/custom-gpt-healthy.log") == []


@pytest.mark.parametrize(("lag_s", "alerts"), [(60, 0), (200, 1)])
def test_a_save_that_only_the_disk_shows_is_given_time_to_show(lag_s, alerts):
    job, saves = watched(), []
    for _ in range(3):
        job.train(500)
        saves.append(on_disk(job.run, job.step))
        survey(job.run, saves)
    job.train(780)
    job.step_s = lag_s / job.stride
    job.train(20)
    assert len(job.run.alerts) == alerts


@pytest.mark.parametrize(
    ("losses", "alerts"),
    [([1.98, 1.96, 1.94], 1), ([1.998, 1.996, 1.994], 0), ([1.9, 1.8], 0)],
    ids=["clear gains", "slight gains", "only two"],
)
def test_better_models_that_are_said_to_be_skipped_are_told(losses, alerts):
    job = watched()
    validating(job, [2.0], saves=1)
    for loss in losses:
        validating(job, [loss], saves=0)
        job.run.event(EventKind.SAVE_SKIPPED, details={"metric": "eval_loss"})
    assert [alert.summary.startswith("Better models are not being saved") for alert in job.run.alerts] == [
        True
    ] * alerts


def test_a_cadence_that_has_changed_is_learned_from_the_latest_saves():
    job = watched()
    for steps in (100, 200, 500, 500, 500):
        job.train(steps)
        job.save()
    assert not job.run.alerts
    job.train(1000)
    assert job.run.alerts[-1].evidence["interval_steps"] == 500
