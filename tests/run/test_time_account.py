"""Where the time went, in logs whose every second is known."""

from datetime import datetime, timedelta

import pytest

from alerter.testing import SimulatedRun
from tests.monitor.timeline import BANNER, OOM, job, replay, report, saved


class TimedLog:
    """A step takes 10 seconds unless told otherwise."""

    def __init__(self):
        self.run, self.at, self.step = SimulatedRun(), 0, 0

    def train(self, steps, every=10):
        for _ in range(steps):
            self.at, self.step = self.at + every, self.step + 1
            replay(self.run, report(self.step, at=self.at))

    def say(self, text, after=0):
        self.at += after
        replay(self.run, f"{datetime(2026, 3, 1) + timedelta(seconds=self.at)} {text}")

    def evaluate(self, seconds, more=""):
        self.say(f"step {self.step} | eval_loss {3 - self.step / 1000:.3f}{more}", seconds)

    def relaunch(self, step, after):
        replay(self.run, OOM, BANNER)
        self.say(f"Resuming from checkpoint /ckpt/step_{step}.pt", after)
        self.step = step

    @property
    def parts(self):
        return {name: round(seconds) for name, seconds in self.run.monitor.wall_time().parts() if seconds > 0.5}


@pytest.fixture
def log():
    log = TimedLog()
    log.train(1)  # the account begins at the first report
    return log


def test_evaluations_and_saves_get_what_their_laps_took_beyond_the_steps(log):
    for _ in range(5):
        log.train(10)
        log.evaluate(60)
        log.train(10)
        log.say(saved(log.step), after=25)
    assert log.parts == {"training": 1000, "evaluations": 300, "saves": 125}


@pytest.mark.parametrize(
    ("more", "expected"),
    [("", {"evaluations and saves": 425}), (" | eval_runtime 60", {"evaluations": 300, "saves": 125})],
)
def test_two_that_come_together_are_told_apart_only_if_the_log_times_one(log, more, expected):
    for _ in range(5):
        log.train(20)
        log.evaluate(60, more)
        log.say(saved(log.step), after=25)
    assert log.parts == {"training": 1000} | expected


def test_with_an_evaluation_after_every_step_the_time_is_unknown(log):
    for _ in range(30):
        log.evaluate(60)
        log.train(1)
    assert log.parts == {"unknown": 2100}


def test_a_pause_that_the_log_does_not_explain_is_unknown(log):
    log.train(50)
    log.train(1, every=100)
    log.train(49)
    assert log.parts == {"training": 1000, "unknown": 90}


def test_a_slow_stretch_is_a_stall_for_what_it_took_beyond_the_usual(log):
    log.train(100)
    log.train(60, every=20)
    log.train(100)
    assert log.parts == pytest.approx({"training": 2600, "stalls": 600}, abs=40)


def test_steps_since_the_last_save_are_done_twice_after_a_restart(log):
    log.train(49)
    log.say(saved(50))
    log.train(30)
    log.relaunch(50, after=500)
    log.train(50)
    assert log.parts == {"training": 980, "restarts": 510, "work done twice": 300}


def test_the_night_before_a_relaunch_that_opens_with_an_evaluation_is_no_evaluation(log):
    log.train(50)
    log.step = 0
    log.say("eval_loss 4.2", after=80_000)
    log.train(50)
    assert log.parts == pytest.approx({"training": 990, "restarts": 80_010}, abs=30)


def test_the_account_outlives_the_daemon(log):
    log.train(20)
    log.evaluate(60)
    log.run.restart()
    log.train(20)
    assert log.parts == {"training": 400, "evaluations": 60}


def test_settings_that_look_like_reports_are_no_part_of_the_account():
    log = TimedLog()
    log.say("step 128 | lr 0.02")
    log.say("START: steps=5000 lr=0.0006", after=1)
    log.train(51)
    log.say(saved(51), after=20)
    log.train(50)
    assert log.parts == {"training": 1000, "saves": 20}


def test_a_log_that_times_only_its_evaluations_does_not_show_the_whole():
    run = SimulatedRun()
    for step in range(1, 50):
        replay(run, report(step), *[f"step {step} | eval_loss {3 - step / 100} | eval_runtime 30"] * (step % 10 == 0))
    assert (run.monitor.wall_time().parts(), run.monitor.overview().wall_time) == ([("evaluations", 120)], None)


def test_gpu_time_is_all_the_time_that_the_job_held_its_nodes(log):
    log.train(50)
    log.evaluate(100)
    log.train(50)
    assert log.run.monitor.overview().gpu_time is None
    log.run.hear(job(gpus=8, elapsed_s=1400.0))
    spent = dict(log.run.monitor.overview().gpu_time.parts())
    assert spent == pytest.approx({"training": 8 * 1000, "evaluations": 8 * 100, "unknown": 8 * 300})


def test_the_wait_in_the_queue_holds_no_gpu(log):
    log.train(49)
    log.say(saved(50))
    log.run.hear(job(gpus=8, elapsed_s=500.0))
    log.relaunch(50, after=36_000)
    log.run.hear(job(gpus=8, elapsed_s=550.0, attempt=1))
    log.train(50)
    spent = dict(log.run.monitor.overview().gpu_time.parts())
    assert spent == pytest.approx({"training": 8 * 980, "restarts": 8 * 70})
