"""What rules get to see: each step, overflow, save and launch once."""

import math

import pytest

from alerter.model import Cause, EventKind
from alerter.rules.protocol import Rule
from alerter.testing import SimulatedRun
from tests.monitor.timeline import (
    BANNER,
    CHILD_FAILED,
    MINUTE,
    OOM,
    START_UP,
    TIME_LIMIT,
    replay,
    report,
    saved,
    traceback,
)


class Observed(SimulatedRun):
    def __init__(self):
        samples, events = self.samples, self.events = [], []

        class Observer(Rule):
            name = "observer"

            def on_sample(self, sample, run):
                samples.append((run.progress, sample.metrics))

            def on_event(self, event, run):
                events.append(event.kind)

        super().__init__(Observer)

    @property
    def view(self):
        return self.monitor.view

    def steps_with(self, metric):
        return [progress for progress, metrics in self.samples if metric in metrics]


@pytest.fixture
def run():
    return Observed()


def bar(step, total=100, postfix=""):
    return f"{100 * step // total}%|##| {step}/{total} [00:{step % 60:02}<01:00, 1.00it/s{postfix}]"


def overflow(scale, rank=0):
    return f"[deepspeed] OVERFLOW! Rank {rank} Skipping step. Attempted loss scale: {scale}, reducing to {scale // 2}"


class TestRepeatedSteps:
    @pytest.mark.parametrize("prefix", ["{rank}: ", "[rank{rank}]: ", ""])
    def test_64_ranks_count_once(self, run, prefix):
        for step in range(1, 11):
            run.log(*(prefix.format(rank=rank) + report(step, loss=3 + rank / 100) for rank in range(64)))
        assert run.steps_with("loss") == list(range(1, 11))

    def test_ranks_that_are_out_of_step_neither_repeat_nor_relaunch(self, run):
        for step in range(1, 31):
            run.log(report(step), *(report(step - lag) for lag in (1, 2, 5) if step > lag))
        assert run.steps_with("loss") == list(range(1, 31))
        assert run.view.launch.number == 0

    def test_a_rank_whose_buffer_is_flushed_later_is_known_by_its_times(self, run):
        run.log(*[report(step, at=step) for step in range(1, 100)] * 2)
        assert run.steps_with("loss") == list(range(1, 100))

    def test_one_step_over_several_lines_gives_each_metric_once(self, run):
        for step in range(1, 6):
            run.log(f"step {step} loss 2.5 samples/sec 600", f"iteration {step}/50 | lm loss 2.4 | grad norm 0.7")
        assert run.steps_with("loss") == run.steps_with("grad_norm") == [1, 2, 3, 4, 5]
        assert (run.view.launch.reports, run.view.total) == (5, 50)

    def test_a_line_that_counts_other_steps_adds_its_metrics_and_moves_nothing(self, run):
        for step in range(1, 41):
            run.log(
                f"step {step} loss 2.{step}", *([f"step={step // 4}, skipped=0, lr=0.001"] if step % 4 == 0 else [])
            )
        assert run.steps_with("lr") == list(range(4, 41, 4))
        assert (run.view.launch.number, run.view.step) == (0, 40)

    def test_steps_and_losses_on_lines_of_their_own_give_a_progress_that_never_falls(self, run):
        for step in range(1, 201):
            run.log(f"loss: 2.{step}", *([f"step={step}, skipped=0, lr=0.001"] if step % 10 == 0 else []))
        assert run.steps_with("loss") == sorted(run.steps_with("loss"))
        assert (len(run.steps_with("loss")), run.view.step, run.view.launch.stride) == (200, 200, 10)

    def test_one_misread_step_hides_nothing(self, run):
        run.log(*map(report, [*range(1, 10), 90000, *range(10, 20)]))
        assert run.steps_with("loss")[-10:] == list(range(10, 20))
        assert run.view.launch.number == 0

    def test_a_skipped_step_that_prints_no_loss_is_still_a_step(self, run):
        for step in range(1, 11):
            loss = "lm loss: 3.0 | " if step < 6 else ""
            run.log(
                f"iteration {step}/99 | {loss}learning rate: 1e-4 | loss scale: {2 ** (20 - step)} | grad norm: 1.0"
            )
        assert run.steps_with("loss_scale") == list(range(1, 11))

    def test_an_epochs_average_is_not_taken_for_a_report(self, run):
        for epoch in range(3):
            run.log(*(f"Epoch: [{epoch}][{batch}/50] loss 1.{batch}" for batch in range(10, 51, 10)))
            run.log(f"Epoch {epoch} | train loss 9.0")
        assert run.steps_with("loss") == list(range(10, 151, 10))
        assert run.events.count(EventKind.EPOCH) >= 2


class TestBars:
    def test_stale_values_are_not_news(self, run):
        run.log(*(bar(step, postfix=f", loss=2.{step // 10 + 1}") for step in range(1, 40) for _ in range(2)))
        assert run.steps_with("loss") == [1, 10, 20, 30]
        assert run.view.progress == 39

    def test_a_loss_that_is_set_after_the_bar_has_moved_is_news(self, run):
        """tqdm draws each count with the last loss, and `set_postfix` draws it again with the new one."""
        run.log(*(bar(step, postfix=f", loss=2.{step + new}") for step in range(11, 40) for new in (0, 1)))
        assert run.steps_with("loss") == list(range(11, 40))

    def test_bars_that_each_leave_only_their_last_frame_are_all_read(self, run):
        run.log(*(bar(100, postfix=f", loss=2.{turn}") for turn in range(1, 6) for _ in range(2)))
        assert [metrics["loss"] for _, metrics in run.samples if "loss" in metrics] == [2.1, 2.2, 2.3, 2.4, 2.5]

    def test_a_loss_that_stays_nan_is_news_at_every_step(self, run):
        run.log(*(bar(step, postfix=", loss=nan") for step in range(1, 6)))
        assert [math.isnan(metrics["loss"]) for _, metrics in run.samples] == [True] * 5

    def test_dictionaries_that_lag_their_bar_all_arrive_and_move_nothing(self, run):
        for late in range(2):
            run.log(*map(bar, range(40 * late + 1, 40 * late + 41)))
            run.log(*(str({"loss": 2 - n / 99, "epoch": n / 99}) for n in range(40 * late + 1, 40 * late + 41)))
        run.log(bar(81))
        assert len(run.steps_with("loss")) == 80
        assert (run.view.step, run.view.total) == (81, 100)

    def test_dictionaries_that_come_before_any_bar_keep_arriving_after_it(self, run):
        run.log(*(str({"loss": 2 - n / 99, "epoch": n / 99}) for n in range(1, 9)))
        for step in range(9, 30):
            run.log(bar(step), str({"loss": 2 - step / 99, "epoch": step / 99}))
        run.wait(1)
        assert len(run.steps_with("loss")) == 29

    def test_bars_that_prepare_data_are_not_the_runs_progress(self, run):
        run.log(*(bar(done, 50000) for done in range(10000, 50001, 10000)))
        assert not run.view.is_training
        run.log(*(f"loss: {2 - n / 100}" for n in range(50)))
        assert run.view.progress == 50

    def test_a_bar_for_each_epoch_counts_on(self, run):
        for epoch in range(3):
            run.log(*(bar(step, 20, f", loss={3 - epoch - step / 50:.2f}") for step in range(1, 21)))
        assert (run.view.progress, run.view.launch.number, run.view.total) == (60, 0, None)


def test_a_step_that_turns_out_to_start_again_with_each_epoch_loses_no_report(run):
    for epoch in range(1, 4):
        run.log(*(f"epoch {epoch} step {step} loss {4 - epoch - step / 99:.3f}" for step in range(10, 51, 10)))
    assert run.steps_with("loss") == list(range(10, 151, 10))
    assert run.view.launch.number == 0


@pytest.mark.parametrize("line", ["60/60 - 2s - 33ms/step - loss: {}", "step 0 loss {}", "loss: {}  [   64/  600]"])
def test_one_report_under_each_epochs_heading_is_news_each_time(run, line):
    for epoch in range(1, 9):
        run.log(f"Epoch {epoch}/100", line.format(2.5))
    assert len(set(run.steps_with("loss")[-6:])) == 6
    assert run.view.launch.number == 0


class TestOverflows:
    def test_64_ranks_count_once(self, run):
        run.log(*(overflow(scale, rank) for scale in (4096, 2048, 1024) for rank in range(64)))
        assert run.events == [EventKind.OVERFLOW] * 3

    def test_processes_that_all_call_themselves_rank_0_count_once(self, run):
        run.log(*[overflow(4096)] * 16)
        assert run.events == [EventKind.OVERFLOW]

    def test_the_same_scale_overflowing_again_later_counts_again(self, run):
        run.log(report(1), overflow(4096), *map(report, range(2, 9)), overflow(4096))
        assert run.events == [EventKind.OVERFLOW] * 2

    @pytest.mark.parametrize(("later_s", "overflows"), [(1.0, 1), (10.0, 2)])
    def test_like_lines_are_of_one_overflow_only_if_printed_together(self, run, later_s, overflows):
        for time in (100.0, 100.0 + later_s):
            run.event(EventKind.OVERFLOW, time=time, details={"scale_from": 1.0, "scale_to": 1.0})
        assert run.events == [EventKind.OVERFLOW] * overflows

    def test_overflows_at_the_lowest_scale_each_count(self, run):
        for _ in range(4):
            for rank in range(8):
                run.event(EventKind.OVERFLOW, rank=rank, details={"scale_from": 1.0, "scale_to": 1.0})
        assert run.events == [EventKind.OVERFLOW] * 4


class TestSaves:
    def test_many_lines_and_ranks_are_one_save(self, run):
        run.report(100, loss=2.0)
        for rank in range(8):
            run.event(EventKind.SAVE_BEGUN, rank=rank, time=50.0)
        for rank in range(8):
            run.event(EventKind.SAVE_DONE, rank=rank, time=60.0 + rank, step=100, details={"path": f"shard{rank}"})
        [save] = run.view.saves
        assert (save.step, save.seconds, save.path, save.done) == (100, 17.0, "shard0", True)
        assert run.events == [EventKind.SAVE_BEGUN, EventKind.SAVE_DONE]

    def test_a_later_step_ends_a_save(self, run):
        run.log(report(1), "Saving checkpoint to last.pt")
        assert run.view.last_save() is None
        run.log(report(2))
        assert run.view.last_save().progress == 1

    def test_one_that_ends_in_the_background_is_not_a_second(self, run):
        run.report(1, loss=2.0)
        run.event(EventKind.SAVE_BEGUN)
        run.report(2, loss=2.0)
        run.event(EventKind.SAVE_DONE)
        assert len(run.view.saves) == 1

    def test_one_that_met_a_full_disk_is_never_offered_as_a_checkpoint(self, run):
        run.log(report(1), "Saving checkpoint to last.pt", "OSError: [Errno 28] No space left on device", report(2))
        assert run.view.last_save() is None

    def test_a_relaunch_keeps_only_those_that_it_did_not_go_back_beyond(self, run):
        run.log(*(line for step in range(1, 31) for line in (report(step), *[saved(step)] * (step % 10 == 0))))
        run.log(BANNER, *map(report, range(21, 25)))
        assert [save.step for save in run.view.saves] == [10, 20]
        assert (run.view.launch.origin, run.view.launch.resumed, run.view.unsaved()) == (20, True, 4)


class TestLaunches:
    def test_the_many_banners_of_one_start_are_one_launch(self, run):
        run.log(*[BANNER, START_UP] * 8, *map(report, range(1, 5)))
        assert (run.view.launch.number, run.view.launch.announced) == (0, True)

    def test_a_sure_banner_after_progress_is_a_relaunch(self, run):
        run.log(*map(report, range(1, 5)), BANNER)
        assert (run.view.launch.number, run.view.step) == (1, None)

    @pytest.mark.parametrize(("next_step", "launches"), [(31, 0), (1, 1)])
    def test_a_line_that_only_suggests_one_needs_the_step_to_go_back(self, run, next_step, launches):
        run.log(*map(report, range(1, 31)), START_UP, report(next_step))
        assert run.view.launch.number == launches

    def test_steps_that_start_again_with_no_banner_are_a_relaunch_from_0(self, run):
        run.log(*map(report, range(1, 100)), *map(report, range(1, 10)))
        assert (run.view.launch.number, run.view.launch.origin, run.view.step) == (1, 0, 9)

    def test_so_are_epochs_that_start_again_with_few_reports_in_each(self, run):
        epochs = [f"Epoch: [{epoch}][{batch}/220] loss 2.{epoch}" for epoch in range(9) for batch in (0, 200)]
        run.log(*epochs, *epochs[:6])
        assert (run.view.launch.number, run.view.epoch) == (1, 2)

    @pytest.mark.parametrize("between", [[], [OOM]])
    def test_so_is_a_trainers_new_bar_once_its_epochs_start_again_or_after_a_fatal_error(self, run, between):
        def training(total):
            return [line for n in range(1, 31) for line in (bar(n, total), str({"loss": 9 / n, "epoch": n / 10}))]

        run.log(*training(30), *between, *training(50))
        assert (run.view.launch.number, run.view.step, run.view.total) == (1, 30, 50)
        assert bool(run.view.previous.death) == bool(between)

    def test_another_programs_first_epoch_after_an_error_is_a_relaunch(self, run):
        run.log(*(f"epoch {step // 10} global_step {step} loss 2.{step}" for step in range(1, 60)), *traceback())
        run.log("Epoch: [0][10/700] loss 9.1")
        assert run.view.previous.death.cause == "exception"

    def test_steps_that_go_on_long_after_an_exit_are_a_relaunch(self, run):
        run.log(*map(report, range(1, 10)), CHILD_FAILED)
        run.wait(5 * MINUTE)
        run.log(report(10))
        assert (run.view.launch.number, run.view.ended) == (1, False)

    @pytest.mark.parametrize(("opening", "launches"), [("Job 42 on node3", 1), ("loader: 3 shards left", 0)])
    def test_new_content_that_opens_as_the_old_did_is_a_relaunch_before_any_step(self, run, opening, launches):
        run.log("", "=====", "Job 41 on node7", *map(report, range(1, 30)))
        run.monitor.begin_file("run.log", 1, run.now)
        run.restart()
        run.log("", "=====", opening)
        assert run.view.launch.number == launches

    def test_a_rotation_carries_on_and_a_truncating_restart_does_not(self, run):
        run.log(*map(report, range(1, 30)))
        run.monitor.begin_file("run.log", 1, run.now)
        run.log(report(30))
        assert (run.view.launch.number, run.view.line) == (0, 1)
        run.monitor.begin_file("run.log", 2, run.now)
        run.log(report(1))
        assert run.view.launch.number == 1


class TestSeveralFiles:
    def test_a_file_per_rank_read_one_after_another_is_one_launch(self, run):
        for rank in range(3):
            replay(run, BANNER, *map(report, range(1, 50)), file=f"rank{rank}.log")
        assert run.steps_with("loss") == list(range(1, 50))
        assert run.view.launch.number == 0

    @pytest.mark.parametrize("order", [("a.out", "a.err"), ("a.err", "a.out")])
    def test_the_two_streams_of_a_dead_job_are_one_launch_in_either_order(self, run, order):
        lines = {"a.out": [START_UP, *map(report, range(1, 9))], "a.err": [BANNER, OOM, CHILD_FAILED]}
        for file in order:
            run.log(*lines[file], file=file)
        run.wait(3)
        assert (run.view.launch.number, run.view.phase, run.view.death.file) == (0, "crashed", "a.err")

    @pytest.mark.parametrize("first_step", [1, 41, 50])
    def test_the_file_of_a_chains_next_job_is_a_relaunch(self, run, first_step):
        replay(run, *map(report, range(1, 50)), TIME_LIMIT, file="41.out")
        replay(run, *map(report, range(first_step, first_step + 5)), file="42.out")
        assert (run.view.launch.number, run.view.launch.first_step) == (1, first_step)


class TestTraits:
    @pytest.mark.parametrize(
        ("metric", "is_reinforcement"),
        [
            ("reward", True),
            ("actor_pg_loss", True),
            ("episode_return", True),
            ("epsilon", False),
            ("rewards_chosen", False),
            ("kl", False),
        ],
    )
    def test_a_policy_loss_is_known_by_its_company(self, run, metric, is_reinforcement):
        run.report(loss=0.1, **{metric: 0.5})
        assert run.view.reinforcement is is_reinforcement

    def test_each_step_of_a_batch_size_ramp_is_a_reshape(self, run):
        for step in range(40):
            run.report(loss=2.0, global_batch_size=32 * (1 + step // 10))
        assert run.view.reshapes == 3

    def test_a_size_that_is_only_announced_again_is_not(self, run):
        for size in (512.0, 512.0, 1024.0, 1024.0):
            run.event(EventKind.SHAPE, details={"batch_size": size})
            run.report(loss=2.0)
        assert run.view.reshapes == 1

    def test_dynamic_batching_is_not(self, run):
        for step in range(40):
            run.report(loss=2.0, batch_size=64 - step % 3)
        assert run.view.reshapes == 0


def test_a_heading_that_goes_back_to_the_first_epoch_begins_a_launch():
    run = SimulatedRun()
    sweep = [line for epoch in range(5) for line in (f"Epoch {epoch}", *(f"Loss: 0.{epoch}{n}5" for n in range(4)))]
    replay(run, *sweep)
    assert run.monitor.view.launch.number == 0
    replay(run, *sweep)
    assert run.monitor.view.launch.number == 1


def test_a_loss_ends_a_save_though_the_step_is_on_a_line_of_its_own():
    run = SimulatedRun()
    replay(run, *(line for step in range(10, 200, 10) for line in (f"| loss | 0.{step}5 |", f"| step | {step} |")))
    replay(run, "saving model 0...", "| loss | 0.125 |")
    assert run.monitor.view.last_save().progress == 190


@pytest.mark.parametrize(("reports", "is_placed"), [(100, False), (250, True)])
def test_a_step_is_awaited_only_for_so_long(run, reports, is_placed):
    run.log(*(f"loss {2 + 1 / index:.6f} | lr 3e-4" for index in range(1, reports)))
    assert run.view.launch.is_placed is is_placed


@pytest.mark.parametrize(("reports", "is_placed"), [(2, False), (4, True)])
def test_it_takes_a_few_steps_to_be_sure_where_a_launch_began(run, reports, is_placed):
    run.log(*map(report, range(1, reports + 1)))
    assert run.view.launch.is_placed is is_placed


@pytest.mark.parametrize(("hours_behind", "is_dead"), [(5, False), (48, True)])
def test_an_error_dated_days_before_the_steps_is_by_another_clock_and_so_not_outlived(run, hours_behind, is_dead):
    now = 1e6
    for step in range(1, 6):
        run.report(step, time=now + step, loss=2.0)
    run.event(EventKind.ERROR, time=now - 3600 * hours_behind, cause=Cause.CUDA_OOM, details={"role": "fatal"})
    run.report(6, time=now + 6, loss=2.0)
    assert (run.view.death is not None) is is_dead
