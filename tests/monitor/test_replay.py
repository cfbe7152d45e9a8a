"""A replay waits by the log's own clock, and merges a run's files by time."""

import pytest

from alerter.model import Severity
from tests.monitor.timeline import BANNER, CHILD_FAILED, HOUR, OOM, report, saved, traceback
from tests.run.tracing import alerts, replayed


def steps(first, last, delay=0.0):
    return [report(step, at=10 * step + delay) for step in range(first, last + 1)]


def stamped(at, text):
    return f"{report(0, at=at)[:19]} {text}"


class TestWaiting:
    def test_a_three_hour_hole_is_a_hang_that_ended(self):
        [hang] = alerts([*steps(1, 100), *steps(101, 130, 3 * HOUR + 900)])
        assert (hang.rule, hang.status, hang.step) == ("run_stalled", "resolved", 100)

    def test_so_is_one_of_exactly_three_hours(self):
        assert [found.rule for found in alerts([*steps(1, 100), *steps(101, 130, 3 * HOUR)])] == ["run_stalled"]

    def test_so_is_one_on_a_bars_stopwatch(self):
        def frame(step, delay):
            minutes, seconds = divmod(step + delay, 60)
            return f"9%|#| {step}/900 [{minutes // 60}:{minutes % 60:02}:{seconds:02}<10:00, 1.00it/s, loss=2.{step}]"

        log = [frame(step, 0 if step <= 100 else 10_000) for step in range(1, 131)]
        assert [found.rule for found in replayed(log, "run_stalled")] == ["run_stalled"]

    def test_a_hole_that_ends_in_an_error_was_a_hang(self):
        assert replayed([*steps(1, 100), stamped(3000, OOM)], "run_stalled")

    def test_the_end_of_the_file_is_none(self):
        assert alerts(steps(1, 100)) == []

    @pytest.mark.parametrize(
        "relaunch",
        [
            [stamped(11_700, BANNER), *steps(101, 130, 11_700)],
            [stamped(12_650, "Resuming from checkpoint /ckpt/step_100.pt"), *steps(101, 130, 11_700)],
            steps(1, 30, 11_700),
        ],
        ids=["a banner", "a resume", "a rewind"],
    )
    def test_nor_is_the_gap_between_two_launches(self, relaunch):
        assert replayed([*steps(1, 100), *relaunch], "run_stalled") == []

    def test_nor_is_a_stretch_of_work_that_prints_no_times(self):
        assert alerts([*steps(1, 100), *map(report, range(101, 1001)), *steps(1001, 1030)]) == []

    def test_nor_is_a_launchers_line_in_another_time_zone(self):
        assert replayed([*steps(1, 100), stamped(1000 + 8 * HOUR, CHILD_FAILED)], "run_stalled") == []

    def test_a_save_that_takes_hours_is_told(self):
        log = [*steps(1, 50), stamped(500, saved(50)), *steps(51, 100), stamped(1001, "Saving checkpoint to last.pt")]
        [found] = alerts([*log, stamped(9000, "saved checkpoint to last.pt"), *steps(101, 110, 8000)])
        assert found.rule in ("checkpoint_stalled", "run_stalled")
        assert "save" in found.summary.lower()


class TestMerging:
    RELAUNCHED = (*steps(1, 50), stamped(2000, BANNER), *steps(1, 80, 2000))

    @pytest.mark.parametrize("order", [("a.out", "a.err"), ("a.err", "a.out")])
    def test_an_old_error_is_placed_by_its_time_and_not_on_the_healthy_relaunch(self, order):
        files = {"a.out": self.RELAUNCHED, "a.err": [*traceback(OOM), stamped(505, CHILD_FAILED)]}
        [crash] = replayed({name: files[name] for name in order}, "crash")
        assert (crash.step, crash.status, crash.file) == (50, "resolved", "a.err")

    def test_an_error_with_no_time_is_said_to_be_unplaced(self):
        [crash] = alerts({"a.out": self.RELAUNCHED, "a.err": traceback(OOM)})
        assert crash.summary.startswith("Ran out of GPU memory in one of its 2 launches")
        assert "cannot be placed" in crash.advice
        assert (crash.step, crash.cost, crash.severity) == (None, "", Severity.WARNING)

    def test_with_one_launch_it_needs_no_time(self):
        [crash] = alerts({"a.out": steps(1, 50), "a.err": traceback(OOM)})
        assert (crash.step, crash.severity) == (50, Severity.CRITICAL)

    @pytest.mark.parametrize("has_times", [False, True])
    def test_a_rank_that_ran_out_of_memory_is_blamed_in_its_own_file(self, has_times):
        def printed(at, text):
            return stamped(at, text) if has_times else text

        timeout = "[Rank {}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE)"
        files = {f"rank{rank}.log": [*steps(1, 50), printed(1100, timeout.format(rank))] for rank in range(8)}
        files["rank5.log"] = [*steps(1, 50), *traceback(printed(505, OOM))]
        [crash] = replayed(files, "crash")
        assert (crash.evidence["cause"], crash.evidence["rank"], crash.file) == ("cuda_oom", 5, "rank5.log")
        assert (crash.quotes[-1].file, crash.quotes[-1].line) == ("rank5.log", 54)


def test_a_trainers_untimed_reports_are_no_hole_between_two_printed_times():
    reports = [f"{{'loss': {5 - n / 50}, 'learning_rate': 1e-05, 'epoch': {n / 100}}}" for n in range(1, 100)]
    saves = [stamped(at, saved(step)) for at, step in ((0, 40), (4.5 * HOUR, 80))]
    assert alerts([*reports[:40], saves[0], *reports[40:80], saves[1], *reports[80:]]) == []


def test_a_run_whose_loss_moves_is_at_work_though_its_step_seems_not_to():
    lines = [report(30, at=300 + 10 * count, loss=5 - count / 100) for count in range(200)]
    assert alerts([*steps(1, 30), *lines, *steps(31, 40, 2000)]) == []
