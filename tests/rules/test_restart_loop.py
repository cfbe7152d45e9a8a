import pytest

from alerter.model import Severity
from alerter.rules.crash import Crash
from alerter.rules.restart_loop import RestartLoop
from alerter.settings import Sensitivity
from alerter.testing import SimulatedRun
from tests.monitor.timeline import (
    BANNER,
    CHILD_FAILED,
    COMPLETED,
    MINUTE,
    OOM,
    TIME_LIMIT,
    cancelled,
    job,
    replay,
    report,
    saved,
    traceback,
    train,
)


@pytest.fixture
def run():
    return SimulatedRun(Crash, RestartLoop)


def launch(run, first, last, *ending, save_every=None):
    run.log(BANNER)
    train(run, first, last, save_every=save_every)
    run.log(*ending)
    run.wait(MINUTE)


def loops(run):
    return [incident for incident in run.incidents if incident.rule == "restart_loop"]


def test_the_third_futile_launch_makes_a_loop_that_absorbs_every_later_crash(run):
    for _ in range(8):
        launch(run, 1, 3, OOM, CHILD_FAILED)
    assert [alert.rule for alert in run.alerts] == ["crash", "crash", "restart_loop"]
    [loop] = loops(run)
    assert loop.summary == "8 launches in a row have died (cuda_oom), and none got past step 3 or saved"
    assert (loop.severity, loop.status, len(loop.absorbed)) == (Severity.CRITICAL, "open", 6)


def test_launches_that_die_before_their_first_step_are_a_loop_in_replay_too(run):
    replay(run, *[BANNER, *traceback("ImportError: no module named flash")] * 3)
    run.finish()
    assert loops(run)[0].summary.endswith("none reached a first step")


def test_slow_ranks_that_are_still_starting_are_not_further_launches(run):
    for rank in range(8):
        run.log(f"[rank{rank}]: {BANNER}", *traceback(OOM, rank))
    run.wait(MINUTE)
    assert [incident.rule for incident in run.incidents] == ["crash"]


@pytest.mark.parametrize(("sensitivity", "launches"), [("high", 2), ("normal", 3), ("low", 4)])
def test_sensitivity_sets_how_many_launches_it_takes(sensitivity, launches):
    run = SimulatedRun(RestartLoop(RestartLoop.Settings(sensitivity=Sensitivity(sensitivity))))
    for _ in range(launches):
        assert not run.incidents
        launch(run, 1, 3, OOM)
    assert run.incidents


def test_a_loop_resolves_when_a_launch_gets_well_beyond_the_others(run):
    for _ in range(3):
        launch(run, 1, 30, OOM)
    launch(run, 1, 40)
    assert loops(run)[0].status == "open"
    train(run, 41, 60)
    assert loops(run)[0].status == "resolved"


def test_launches_that_each_save_and_are_resumed_are_no_loop(run):
    for lap in range(5):
        launch(run, 50 * lap + 1, 50 * lap + 60, OOM, save_every=50)
    assert not loops(run)


def test_launches_that_each_get_further_are_no_loop_though_the_log_shows_no_save(run):
    for lap in range(5):
        launch(run, 50 * lap + 1, 50 * lap + 60, OOM)
    assert not loops(run)


@pytest.mark.parametrize("ending", [[COMPLETED], [cancelled()], []])
def test_a_sweep_or_a_day_of_experiments_is_no_loop(run, ending):
    for _ in range(5):
        launch(run, 1, 30, *ending, save_every=20)
    assert not loops(run)


class TestLostProgress:
    def test_a_relaunch_from_step_0_after_a_crash_warns_and_names_the_checkpoint(self, run):
        launch(run, 1, 110, OOM, save_every=50)
        launch(run, 1, 5)
        [lost] = loops(run)
        assert lost.summary == "Began again from step 0, although it had saved step 100"
        assert lost.advice == "If that is not intended, stop it now and resume from /ckpt/step_100.pt."
        assert lost.severity is Severity.WARNING

    @pytest.mark.parametrize(("first", "incidents"), [(11, 1), (101, 0)])
    def test_going_back_to_an_earlier_checkpoint_is_not_beginning_again(self, run, first, incidents):
        launch(run, 1, 410, OOM, save_every=100)
        run.log(BANNER, *(report(step, loss=6 - step / 1000) for step in range(first, first + 8)))
        assert len(loops(run)) == incidents

    def test_it_lasts_until_the_ground_is_made_up(self, run):
        launch(run, 1, 110, OOM, save_every=50)
        launch(run, 1, 99, save_every=50)
        assert loops(run)[0].status == "open"
        train(run, 100, 130)
        assert loops(run)[0].status == "resolved"

    def test_a_launch_with_another_last_step_is_another_experiment(self, run):
        train(run, 1, 110, total=500, save_every=50)
        run.log(OOM, BANNER)
        train(run, 1, 5, total=900)
        assert not loops(run)

    def test_a_run_that_never_saved_had_nothing_to_lose(self, run):
        launch(run, 1, 110, OOM)
        launch(run, 1, 5)
        assert not loops(run)

    def test_a_resumed_run_that_only_counts_from_0_again_has_lost_nothing(self, run):
        launch(run, 1, 110, OOM, save_every=50)
        run.log(BANNER, "Resuming from checkpoint /ckpt/last.pt", *(report(step, loss=2.6) for step in range(1, 9)))
        assert not loops(run)

    def test_a_bar_that_is_drawn_at_0_before_it_resumes_has_lost_nothing(self, run):
        def bar(step):
            return (
                f"{step // 10}%|#| {step}/1000 [00:10<10:00, 1.00s/it]\n{{'loss': 2.{step}, 'epoch': {step / 999:.3f}}}"
            )

        run.log(BANNER, *map(bar, range(1, 200)), saved(150), OOM, CHILD_FAILED)
        run.log(BANNER, "0%| | 0/1000 [00:00<?, ?it/s]", *map(bar, range(151, 170)))
        assert run.monitor.view.launch.origin == 150
        assert not loops(run)

    def test_a_log_that_counts_only_epochs_is_judged_by_them(self, run):
        def epochs(last):
            return [f"Epoch {epoch} | train loss {3 / epoch:.3f} | lr 0.1" for epoch in range(1, last + 1)]

        run.log(BANNER, *epochs(9), "Saving checkpoint to last.pt", *epochs(10)[-1:], OOM, CHILD_FAILED)
        run.log(BANNER, *epochs(3))
        assert loops(run)[0].summary.startswith("Began again from the first epoch")

    def test_a_chain_that_starts_again_from_0_warns_even_if_it_never_mentioned_a_save(self, run):
        run.hear(job(successor="42"))
        launch(run, 1, 100, TIME_LIMIT)
        run.hear(job(id="42", elapsed_s=1))
        train(run, 1, 5, file="next.log")
        assert [alert.summary for alert in run.alerts] == ["Began again from step 0, although it had reached step 100"]

    def test_a_chain_that_carries_on_is_silent(self, run):
        for link in range(4):
            run.hear(job(id=str(link), successor=str(link + 1), elapsed_s=1))
            run.log(BANNER, file=f"{link}.log")
            train(run, 100 * link + 1, 100 * link + 105, save_every=50, file=f"{link}.log")
            run.log(TIME_LIMIT, file=f"{link}.log")
            run.hear(job("TIMEOUT", id=str(link), successor=str(link + 1), elapsed_s=1050))
            run.wait(30 * MINUTE)
        assert not run.alerts
        assert run.monitor.view.launch.number == 3

    def test_a_requeue_that_truncates_the_log_and_starts_from_0_warns(self, run):
        run.hear(job(elapsed_s=0))
        launch(run, 1, 110, save_every=50)
        run.hear(job("PENDING", attempt=1, elapsed_s=0))
        run.wait(5 * MINUTE)
        run.monitor.begin_file("run.log", 1, run.now)
        launch(run, 1, 5)
        run.hear(job(attempt=1, elapsed_s=110))
        assert [alert.rule for alert in run.alerts] == ["restart_loop"]
        assert run.monitor.view.launch.number == 1


@pytest.mark.parametrize(("ending", "problems"), [((), []), ((OOM, CHILD_FAILED), ["lost_progress"])])
def test_a_launch_that_dies_at_start_up_only_passes_on_the_duty_to_resume(run, ending, problems):
    launch(run, 1, 50, *ending, save_every=20)
    launch(run, 1, 0, *traceback(), CHILD_FAILED)
    launch(run, 1, 10)
    assert [loop.evidence["problem"] for loop in loops(run)] == problems


def trainer(steps):
    """Hugging Face's at its default log level, which prints no banner."""
    for step in range(1, steps + 1):
        yield f"  0%|          | {step}/5000 [00:{step:02}<1:23:00,  1.00s/it]"
        if step % 10 == 0:
            yield str({"loss": 3 - step / 100, "learning_rate": 2e-05, "epoch": round(step / 1700, 2)})


@pytest.mark.parametrize("steps", [8, 45])
def test_a_bar_that_breaks_off_and_starts_again_after_a_death_is_a_launch(run, steps):
    replay(run, *[*trainer(steps), *traceback(OOM)] * 4)
    run.finish()
    assert loops(run)[0].summary.startswith("4 launches in a row have died (cuda_oom)")
