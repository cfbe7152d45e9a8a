import pytest

from alerter.model import Severity
from alerter.rules.run_stalled import RunStalled
from alerter.settings import Duration, Sensitivity
from alerter.testing import FILE, SimulatedRun
from tests.monitor.timeline import (
    COMPLETED,
    HOUR,
    MINUTE,
    OOM,
    START_UP,
    job,
    replay,
    report,
    saved,
    told,
    train,
)

EVALUATING = "***** Running Evaluation *****"


@pytest.fixture
def run():
    return SimulatedRun(RunStalled)


def silence_that_alarms(run):
    start = run.now
    while not run.monitor.open_incidents() and run.now < start + 24 * HOUR:
        run.wait(10)
    return run.now - start


def test_a_run_that_prints_every_10_s_is_reported_within_5_minutes_with_what_it_did_last(run):
    train(run, 1, 30)
    assert 2 * MINUTE <= silence_that_alarms(run) <= 5 * MINUTE
    [stall] = run.incidents
    assert (
        stall.summary == "No step for 4 min at step 30 (it reports every 10 s): it has hung, or may simply have ended"
    )
    assert stall.severity is Severity.WARNING
    assert "step 30" in stall.quotes[0].text


def test_one_that_may_simply_have_ended_is_reported_once(run):
    train(run, 1, 30)
    run.wait(48 * HOUR)
    assert told(run) == [("opened", "run_stalled")]


def test_the_pace_is_learned_from_arrivals_where_no_time_is_printed(run):
    for step in range(1, 20):
        run.wait(10)
        run.log(report(step))
    assert silence_that_alarms(run) <= 5 * MINUTE


@pytest.mark.parametrize("sensitivity", Sensitivity)
def test_no_deadline_is_under_2_minutes(sensitivity):
    run = SimulatedRun(RunStalled(RunStalled.Settings(sensitivity=sensitivity)))
    train(run, 1, 100, every=0.05)
    assert 2 * MINUTE <= silence_that_alarms(run) <= 11 * MINUTE


def test_a_higher_sensitivity_alarms_sooner():
    waits = []
    for sensitivity in Sensitivity:
        run = SimulatedRun(RunStalled(RunStalled.Settings(sensitivity=sensitivity)))
        train(run, 1, 20)
        waits.append(silence_that_alarms(run))
    low, normal, high = waits
    assert low > normal > high


def test_a_fixed_limit_replaces_the_learned_one():
    run = SimulatedRun(RunStalled(RunStalled.Settings(after=Duration.parse("20m"))))
    train(run, 1, 30)
    assert silence_that_alarms(run) == 20 * MINUTE


def test_reports_an_hour_apart_are_healthy_until_hours_pass(run):
    train(run, 1, 10, every=57 * MINUTE)
    assert not run.incidents
    assert 2 * HOUR < silence_that_alarms(run) < 4 * HOUR


def test_chatter_is_not_progress_and_shows_that_the_program_is_alive(run):
    train(run, 1, 30)
    for _ in range(30):
        run.wait(10)
        run.log("waiting for the data server", report(30))
    [stall] = run.incidents
    assert stall.severity is Severity.CRITICAL
    assert stall.summary.endswith("though the log still grows")


def test_a_stall_resolves_when_steps_come_again(run):
    train(run, 1, 30)
    run.wait(10 * MINUTE)
    train(run, 31, 31)
    assert run.incidents[0].resolution == "It is at work again after 10 min."


def test_a_pause_that_has_happened_twice_is_a_habit(run):
    for lap in range(6):
        train(run, 2000 * lap + 1, 2000 * lap + 2000, every=1)
        run.wait(12 * MINUTE)
    assert len(run.incidents) == 2


class TestBufferedOutput:
    @staticmethod
    def flush(run, first, *, timed):
        run.wait(200 * 10)
        start = run.now - 200 * 10
        run.log(*(report(first + n, at=start + 10 * n if timed else None) for n in range(200)))

    @pytest.mark.parametrize("timed", [True, False])
    def test_is_healthy_from_its_first_burst(self, run, timed):
        for burst in range(8):
            self.flush(run, 200 * burst + 1, timed=timed)
        assert not run.incidents

    @pytest.mark.parametrize("timed", [True, False])
    def test_is_reported_once_a_few_bursts_are_missing(self, run, timed):
        for burst in range(4):
            self.flush(run, 200 * burst + 1, timed=timed)
        assert silence_that_alarms(run) < 2 * HOUR

    def test_is_assumed_of_a_running_job_of_which_only_history_is_known(self, run):
        replay(run, *(report(step, at=10 * step) for step in range(1, 400)))
        run.hear(job(elapsed_s=4000))
        assert 25 * MINUTE < silence_that_alarms(run) < 2 * HOUR


class TestEvaluationAndSaving:
    def test_a_first_announced_evaluation_may_take_two_hours(self, run):
        train(run, 1, 30)
        run.log(EVALUATING)
        run.wait(116 * MINUTE)
        train(run, 31, 40)
        assert not run.incidents

    @pytest.mark.parametrize(("batch", "stalls"), [(50, 0), (500, 1)])
    def test_figures_from_its_first_batches_do_not_end_it(self, run, batch, stalls):
        train(run, 1, 30)
        run.log(f"Iter(val) [{batch:3}/500]  eta: 0:06:00  loss: 0.41")
        run.wait(10 * MINUTE)
        assert len(run.incidents) == stalls

    def test_later_ones_are_held_to_the_earlier(self, run):
        for lap in range(3):
            train(run, 30 * lap + 1, 30 * lap + 30)
            run.log(EVALUATING)
            run.wait(5 * MINUTE)
        assert silence_that_alarms(run) < 15 * MINUTE
        assert "in an evaluation at step 90" in run.incidents[0].summary

    def test_a_long_evaluation_does_not_slow_the_alarm_between_evaluations(self, run):
        for lap in range(3):
            train(run, 30 * lap + 1, 30 * lap + 30)
            run.log(EVALUATING)
            run.wait(HOUR)
        train(run, 91, 100)
        assert silence_that_alarms(run) <= 5 * MINUTE

    def test_an_unannounced_save_is_expected_once_it_has_been_seen(self, run):
        for lap in range(1, 5):
            train(run, 30 * lap - 29, 30 * lap)
            run.wait(10 * MINUTE)
            run.log(saved(30 * lap))
        assert len(run.incidents) == 1

    def test_the_end_of_an_epoch_may_be_followed_by_unlogged_work(self, run):
        for epoch in range(3):
            for batch in range(10, 101, 10):
                run.wait(10)
                run.log(f"Epoch: [{epoch}][{batch}/100] loss {2 - epoch / 10 - batch / 1000}")
            run.wait(15 * MINUTE)
        assert not run.incidents


class TestStartUp:
    def test_that_falls_silent_is_reported_after_half_an_hour(self, run):
        run.log(START_UP)
        assert 30 * MINUTE <= silence_that_alarms(run) <= 40 * MINUTE
        assert run.incidents[0].summary.startswith("No first step after 34 min of start-up")

    def test_that_keeps_printing_is_given_hours(self, run):
        run.log(START_UP)
        for shard in range(120):
            run.wait(MINUTE)
            run.log(f"tokenised shard {shard}")
        train(run, 1, 5)
        assert not run.incidents

    def test_includes_a_slow_first_step(self, run):
        train(run, 1, 1)
        run.wait(20 * MINUTE)
        train(run, 2, 20)
        assert not run.incidents
        assert silence_that_alarms(run) <= 5 * MINUTE


@pytest.mark.parametrize("last_words", [COMPLETED, OOM, report(31, total=31)])
def test_a_finished_or_crashed_run_is_never_stalled(run, last_words):
    train(run, 1, 30)
    run.log(last_words)
    run.wait(24 * HOUR)
    assert not run.incidents


@pytest.mark.parametrize(
    "lines",
    [
        [f"Epoch [{epoch}/5], Step [{step}/300], Loss: 1.{step}" for epoch in range(1, 6) for step in (100, 200, 300)],
        [f"Epoch {epoch}/10 loss 1.{9 - epoch}" for epoch in range(10)],
        [f"Epoch {epoch}/10 loss 0.{99 - epoch}" for epoch in range(1, 11)],
    ],
)
@pytest.mark.parametrize("missing", [0, 3])
def test_the_end_of_the_last_epoch_is_the_end_and_that_of_another_is_not(run, lines, missing):
    for line in lines[: len(lines) - missing]:
        run.wait(10)
        run.log(line)
    run.wait(5 * HOUR)
    assert bool(run.incidents) == bool(missing)


@pytest.mark.parametrize("title", ["Training", "Epoch 1"])
def test_a_bar_that_says_that_it_trains_can_stall_though_it_shows_no_loss(run, title):
    for step in range(1, 30):
        run.wait(10)
        run.log(f"{title}: {step}%|# | {step}/100 [{step // 6:02}:{step % 6}0<10:00, 10.00s/it]")
    assert silence_that_alarms(run) <= 5 * MINUTE


def test_history_alone_cannot_stall(run):
    replay(run, *(report(step, at=10 * step) for step in range(1, 50)))
    assert run.monitor.deadline() is None


def test_an_old_log_that_comes_to_life_has_not_been_hanging(run):
    replay(run, *(report(step, at=10 * step) for step in range(1, 50)))
    run.wait(72 * HOUR)
    run.log("loading the data")
    run.wait(MINUTE)
    assert not run.incidents


def test_time_in_which_the_log_could_not_be_read_is_excused(run):
    train(run, 1, 30)
    run.now += HOUR
    run.monitor.excuse_silence(run.now)
    assert 4 * MINUTE < silence_that_alarms(run) <= 5 * MINUTE


def test_progress_in_any_file_of_the_run_counts(run):
    train(run, 1, 30, file="rank0.log")
    train(run, 31, 100, file="rank1.log")
    assert not run.incidents


class TestUnderTheScheduler:
    def test_a_running_job_whose_steps_stop_is_a_hang_that_costs_gpu_hours(self, run):
        run.hear(job(elapsed_s=0))
        train(run, 1, 30, save_every=20)
        run.wait(5 * MINUTE)
        [change] = run.changes
        assert change.incident.severity is Severity.CRITICAL
        assert change.incident.cost.endswith("That is 0.6 GPU-hours on 8 GPUs.")

    def test_a_hang_is_told_again_each_time_that_it_has_doubled(self, run):
        run.hear(job(elapsed_s=0))
        train(run, 1, 30)
        run.wait(40 * MINUTE)
        assert [change.incident.evidence["silent_s"] for change in run.changes] == [270, 540, 1080, 2160]

    def test_an_accepted_silence_is_not_told_again(self, run):
        run.hear(job(elapsed_s=0))
        train(run, 1, 30)
        run.wait(5 * MINUTE)
        run.monitor.accept(run.incidents[0].id, run.now)
        run.hear(job(elapsed_s=run.now))
        run.wait(HOUR)
        assert not run.monitor.open_incidents()

    def test_a_stall_turns_critical_when_the_job_is_heard_to_be_running(self, run):
        train(run, 1, 30)
        run.wait(5 * MINUTE)
        run.hear(job(elapsed_s=run.now))
        assert [change.incident.severity for change in run.changes] == [Severity.WARNING, Severity.CRITICAL]

    @pytest.mark.parametrize("state", ["SUSPENDED", "PENDING"])
    def test_a_job_that_is_not_running_is_not_stalled(self, run, state):
        run.hear(job(elapsed_s=0))
        train(run, 1, 30)
        run.hear(job(state, elapsed_s=run.now))
        run.wait(10 * HOUR)
        run.hear(job(elapsed_s=1 if state == "PENDING" else 300))
        run.wait(3 * MINUTE)
        assert not run.incidents

    @pytest.mark.parametrize("training", [False, True])
    def test_a_job_that_shows_no_training_stalls_only_if_its_watch_says_that_it_trains(self, training):
        run = SimulatedRun(RunStalled, training=training)
        run.hear(job(elapsed_s=0))
        run.log("Jupyter Server is running", "100%|##########| 500/500 [00:05<00:00, 99.1it/s]")
        run.wait(10 * HOUR)
        assert bool(run.incidents) == training


def test_the_end_of_a_preparation_does_not_excuse_a_start_up_that_hangs(run):
    run.log(COMPLETED, START_UP)
    assert silence_that_alarms(run) < HOUR


@pytest.mark.parametrize(("title", "speed"), [("Running requests", ""), ("Processed prompts", ", output: 90.2 toks/s")])
def test_a_bar_of_other_work_that_advances_is_no_hang(run, title, speed):
    train(run, 1, 50)
    for done in range(1, 90):
        run.wait(10)
        run.log(f"{title}:  5%|▌  | {done}/90 [00:10<10:00, 10.0s/it{speed}]")
    assert not run.incidents


def draw_bar(run, last, of, *, nested=False):
    """As Trainer draws them: with no title and no figure, one frame a second."""
    for done in range(last):
        frame = f"\r{100 * done // of:3}%|#  | {done}/{of} [{done // 60:02}:{done % 60:02}<05:00,  1.00s/it]"
        run.wait(1)
        run.changes += run.monitor.feed(FILE, (f"\n{frame}\x1b[A" if nested else frame).encode(), run.now)


def test_a_trainers_bar_alone_can_stall(run):
    draw_bar(run, 100, 3000)
    assert silence_that_alarms(run) <= 5 * MINUTE


def test_an_evaluation_whose_bar_ticked_every_second_is_reported_within_5_minutes(run):
    draw_bar(run, 100, 3000)
    draw_bar(run, 40, 330, nested=True)
    assert silence_that_alarms(run) <= 5 * MINUTE
    assert "in an evaluation" in run.incidents[0].summary
