import pytest

from alerter.model import Severity
from alerter.rules.crash import Crash
from alerter.testing import SimulatedRun
from tests.monitor.timeline import (
    BANNER,
    CHILD_FAILED,
    COMPLETED,
    HOUR,
    MINUTE,
    OOM,
    TIME_LIMIT,
    WATCHDOG,
    cancelled,
    job,
    replay,
    report,
    told,
    traceback,
    train,
)

ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
ILLEGAL_ACCESS = "RuntimeError: CUDA error: an illegal memory access was encountered"
SIGTERM = "W0301 Received 15 death signal, shutting down workers"


@pytest.fixture
def run():
    """Thirty steps in, the last ten of them unsaved."""
    run = SimulatedRun(Crash)
    run.log(BANNER)
    train(run, 1, 30, save_every=20)
    return run


def cause(run):
    [crash] = run.incidents
    return crash.evidence["cause"]


@pytest.mark.parametrize(
    ("line", "expected", "severity"),
    [
        (OOM, "cuda_oom", "critical"),
        (WATCHDOG, "nccl", "critical"),
        (ILLEGAL_ACCESS, "cuda_error", "critical"),
        (ECC, "hardware", "critical"),
        ("slurmstepd: error: Detected 1 oom-kill event(s) in StepId=41.0", "host_oom", "critical"),
        ("slurmstepd: error: Detected 2 oom_kill events in StepId=41.0", "host_oom", "critical"),
        ("RuntimeError: PytorchStreamWriter failed writing file data/3", "disk", "critical"),
        ("run.sh: line 4: 9917 Killed      python train.py", "signal", "critical"),
        (CHILD_FAILED, "exception", "critical"),
        (cancelled(" DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS"), "node_failure", "critical"),
        (TIME_LIMIT, "time_limit", "warning"),
        (cancelled(" DUE TO PREEMPTION"), "preempted", "warning"),
        (cancelled(), "cancelled", "info"),
        (cancelled(" DUE to SIGNAL Terminated"), "cancelled", "info"),
    ],
)
def test_a_known_death_is_reported_within_seconds(run, line, expected, severity):
    run.log(line)
    run.wait(3)
    assert cause(run) == expected
    assert run.incidents[0].severity is Severity(severity)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([OOM, WATCHDOG, CHILD_FAILED], "cuda_oom"),
        ([WATCHDOG, OOM], "cuda_oom"),
        ([ILLEGAL_ACCESS, ECC], "hardware"),
        ([*traceback(), WATCHDOG, SIGTERM, cancelled()], "exception"),
        ([CHILD_FAILED, ILLEGAL_ACCESS], "cuda_error"),
        ([SIGTERM, TIME_LIMIT], "time_limit"),
        ([TIME_LIMIT, *traceback("ConnectionResetError: peer is gone"), WATCHDOG], "time_limit"),
        ([OOM, TIME_LIMIT], "cuda_oom"),
        (["srun: error: n1: task 0: Exited with exit code 1", cancelled()], "exception"),
        ([cancelled(), "srun: error: n1: task 0: Exited with exit code 1"], "cancelled"),
        ([*traceback("BrokenPipeError: [Errno 32] Broken pipe"), WATCHDOG], "nccl"),
    ],
)
def test_the_cause_is_the_first_and_not_the_cascade(run, lines, expected):
    run.log(*lines)
    run.wait(3)
    assert cause(run) == expected
    assert told(run) == [("opened", "crash")]


def test_a_better_cause_that_comes_later_updates_the_same_incident(run):
    run.log(WATCHDOG)
    run.wait(MINUTE)
    run.log(ECC)
    assert told(run) == [("opened", "crash"), ("updated", "crash")]
    assert cause(run) == "hardware"


def test_the_tracebacks_of_64_ranks_are_one_incident_that_names_the_first(run):
    first_line = run.monitor.view.line + 1
    for rank in (37, *range(37), *range(38, 64)):
        run.log(*traceback(OOM, rank))
    run.log("srun: error: gpu-05: task 37: Exited with exit code 1")
    run.wait(3)
    [crash] = run.incidents
    assert crash.line == first_line
    assert crash.summary.startswith("Ran out of GPU memory at step 30 (rank 37 on gpu-05 first, of 64 ranks)")
    assert [quote.line for quote in crash.quotes] == [first_line, first_line + 3]


def test_a_crash_says_what_is_lost_and_where_to_resume(run):
    run.hear(job(elapsed_s=run.now, gpus=64))
    run.log(OOM)
    run.wait(3)
    [crash] = run.incidents
    assert crash.cost == (
        "10 steps (100 s) of unsaved work will have to be done again. That is 1.78 GPU-hours on 64 GPUs."
    )
    assert "The last checkpoint from before the trouble is step 20 (/ckpt/step_20.pt)" in crash.advice


class TestABareTraceback:
    def test_waits_until_the_next_report_is_overdue(self, run):
        run.log(*traceback())
        run.wait(20)
        assert not run.incidents
        run.wait(40)
        assert run.incidents[0].summary == "Crashed at step 30: ValueError: no such shard"

    def test_is_given_minutes_while_the_scheduler_says_that_the_job_runs(self, run):
        run.hear(job(elapsed_s=run.now))
        run.log(*traceback())
        run.wait(2 * MINUTE)
        assert not run.incidents
        run.wait(2 * MINUTE)
        assert cause(run) == "exception"

    def test_is_confirmed_by_the_launcher(self, run):
        run.log(*traceback(), CHILD_FAILED)
        run.wait(3)
        assert cause(run) == "exception"

    @pytest.mark.parametrize("state", ["FAILED", "COMPLETED"])
    def test_is_confirmed_by_the_end_of_the_job_whatever_its_script_returned(self, run, state):
        run.log(*traceback(), COMPLETED)
        run.hear(job(state))
        assert "no such shard" in run.incidents[0].summary

    def test_is_harmless_if_training_goes_on(self, run):
        run.log(*traceback("ConnectionError: the metrics server is away"))
        train(run, 31, 35)
        run.finish()
        assert not run.incidents

    def test_is_harmless_if_even_two_steps_are_logged_at_later_times(self, run):
        run.log(*traceback("ConnectionError: the metrics server is away"))
        train(run, 31, 32)
        run.finish()
        assert not run.incidents

    def test_that_was_survived_is_not_blamed_for_a_later_death(self, run):
        run.log(*traceback("ConnectionError: the metrics server is away"))
        train(run, 31, 34)
        run.log(TIME_LIMIT)
        run.finish()
        assert cause(run) == "time_limit"
        assert run.incidents[0].line == run.monitor.view.line

    def test_is_harmless_if_python_says_that_it_was_ignored(self, run):
        run.log("Exception ignored in: <function Loader.__del__ at 0x7f>", *traceback())
        run.wait(HOUR)
        assert not run.incidents

    @pytest.mark.parametrize(("error", "crashes"), [("ConnectionError: away", 0), ("ValueError: no such shard", 1)])
    def test_is_dropped_with_a_last_line_that_the_user_ignores(self, error, crashes):
        run = SimulatedRun(Crash, ignore_lines=["ConnectionError"])
        run.log(report(1), *traceback(error))
        run.wait(HOUR)
        assert len(run.incidents) == crashes

    def test_at_start_up_is_given_time_if_the_program_prints_on(self):
        run = SimulatedRun(Crash)
        run.log(BANNER, *traceback("ImportError: no fused kernels"), *["building layer"] * 60)
        run.wait(5 * MINUTE)
        train(run, 1, 5)
        run.wait(HOUR)
        assert not run.incidents

    def test_that_unwound_the_script_is_a_crash_however_much_the_next_launch_prints(self, run):
        replay(run, *traceback(), *["config line"] * 1000, *map(report, range(1, 6)))
        assert [(cause(run), crash.status) for crash in run.incidents] == [("exception", "resolved")]

    def test_that_a_library_caught_is_forgotten_after_so_many_lines(self, run):
        head, _, *rest = traceback()
        replay(run, head, '  File "/env/site-packages/relay/main.py", line 9, in <module>', *rest, *["chatter"] * 1000)
        run.finish()
        assert not run.incidents

    @pytest.mark.parametrize(
        ("error", "crashes"), [("NameError: name 'nn' is not defined", 1), ("ImportError: apex", 0)]
    )
    def test_before_a_first_step_with_no_banner_is_an_earlier_launch(self, error, crashes):
        run = SimulatedRun(Crash)
        replay(run, *traceback(error), *map(report, range(1, 6)))
        run.finish()
        assert len(run.incidents) == crashes

    def test_far_below_another_is_the_next_launchs(self, run):
        replay(run, *traceback(), *["config line"] * 150, *traceback("KeyError: 'lr'"))
        run.finish()
        assert [crash.summary.rpartition(": ")[2] for crash in run.incidents] == ["no such shard", "'lr'"]

    def test_in_the_first_second_is_reported_within_the_minute(self):
        run = SimulatedRun(Crash)
        run.log(*traceback("ModuleNotFoundError: No module named 'torch'"))
        run.wait(MINUTE)
        assert cause(run) == "exception"


def test_an_error_that_a_handler_prints_in_passing_is_no_crash(run):
    run.log("ValueError: sample 7 is corrupt", *["reading the next shard"] * 10)
    run.finish()
    assert not run.incidents


def test_steps_that_a_buffer_held_do_not_disprove_a_death():
    run = SimulatedRun(Crash)
    replay(run, *map(report, range(1, 50)), OOM, *map(report, range(50, 90)))
    run.finish()
    assert cause(run) == "cuda_oom"


def test_more_steps_than_a_buffer_holds_disprove_it():
    run = SimulatedRun(Crash)
    replay(run, *map(report, range(1, 50)), OOM, *map(report, range(50, 500)))
    run.finish()
    assert not run.incidents


def test_a_crash_that_was_told_too_soon_is_taken_back(run):
    run.log(OOM)
    train(run, 31, 45)
    assert told(run) == [("opened", "crash"), ("resolved", "crash")]
    assert not run.monitor.view.ended


def test_an_error_on_an_unfinished_line_is_found(run):
    run.monitor.feed("run.log", f" 31%|###   | 31/100 [05:10<11:30]{TIME_LIMIT}".encode(), run.now)
    run.wait(4)
    assert cause(run) == "time_limit"


def test_a_crash_after_the_last_step_is_less_urgent():
    run = SimulatedRun(Crash)
    train(run, 1, 20, total=20)
    run.log(*traceback(), CHILD_FAILED)
    run.wait(3)
    [crash] = run.incidents
    assert crash.severity is Severity.WARNING
    assert "after its last step" in crash.summary


class TestTheSchedulersWord:
    @pytest.mark.parametrize(("started_after_s", "launches"), [(2, 1), (30, 2)])
    def test_a_death_just_before_the_job_seems_to_have_started_is_its_own(self, run, started_after_s, launches):
        first = run.monitor.view.launch.number
        run.log(OOM)
        run.wait(MINUTE)
        run.hear(job(elapsed_s=MINUTE - started_after_s))
        assert run.monitor.view.launch.number - first + 1 == launches

    @pytest.mark.parametrize(
        ("end", "expected"),
        [
            (job("FAILED", exit_code=1), "exception"),
            (job("FAILED", exit_code=137), "signal"),
            (job("FAILED", signal=11), "signal"),
            (job("OUT_OF_MEMORY"), "host_oom"),
            (job("TIMEOUT"), "time_limit"),
            (job("PREEMPTED"), "preempted"),
            (job("NODE_FAIL"), "node_failure"),
            (job("CANCELLED"), "cancelled"),
        ],
    )
    def test_settles_an_end_that_the_log_does_not_show(self, run, end, expected):
        run.hear(job(elapsed_s=run.now))
        run.hear(end)
        assert cause(run) == expected

    def test_a_silent_failure_says_that_it_was_silent(self, run):
        run.hear(job("FAILED", exit_code=3, elapsed_s=run.now))
        assert run.alerts[0].summary == "Failed with exit status 3, with no error in its log, at step 30"

    def test_adds_nothing_to_a_death_that_the_log_has_told(self, run):
        run.hear(job(elapsed_s=run.now))
        run.log(OOM)
        run.wait(MINUTE)
        run.hear(job("FAILED", exit_code=1, elapsed_s=run.now))
        assert told(run) == [("opened", "crash")]
        assert cause(run) == "cuda_oom"

    def test_a_step_that_srun_cancelled_in_a_failed_job_was_not_the_users_wish(self, run):
        run.log(cancelled())
        run.wait(30)
        run.hear(job("FAILED", exit_code=1, elapsed_s=run.now))
        assert run.incidents[0].severity is Severity.CRITICAL

    @pytest.mark.parametrize(("training", "severity"), [(False, Severity.INFO), (True, Severity.CRITICAL)])
    def test_a_silent_failure_matters_only_in_a_training_job(self, training, severity):
        run = SimulatedRun(Crash, training=training)
        run.hear(job())
        run.log("copying shards")
        run.hear(job("FAILED", exit_code=1))
        assert run.incidents[0].severity is severity

    def test_a_dead_program_in_a_running_job_stays_open_until_the_job_ends(self, run):
        run.hear(job(elapsed_s=run.now))
        run.log(OOM)
        run.wait(HOUR)
        assert run.incidents[0].status == "open"
        run.hear(job("TIMEOUT", elapsed_s=run.now))
        run.wait(1)
        assert run.incidents[0].status == "resolved"


class TestAChainOfJobs:
    def test_a_time_limit_with_a_successor_and_little_unsaved_work_is_info(self, run):
        run.hear(job(successor="42", elapsed_s=run.now))
        run.log(TIME_LIMIT)
        run.wait(3)
        [crash] = run.incidents
        assert crash.severity is Severity.INFO
        assert crash.advice.startswith("Job 42 is queued to carry on.")

    def test_with_much_unsaved_work_it_warns(self, run):
        train(run, 31, 300)
        run.hear(job("TIMEOUT", successor="42", elapsed_s=run.now))
        assert run.incidents[0].severity is Severity.WARNING

    @pytest.mark.parametrize(("hours", "severity"), [(24, Severity.INFO), (4, Severity.WARNING)])
    def test_a_long_job_may_lose_more(self, run, hours, severity):
        train(run, 31, 200)
        run.hear(job("TIMEOUT", successor="42", elapsed_s=hours * HOUR))
        assert run.incidents[0].severity is severity

    def test_a_successor_that_is_submitted_with_the_last_breath_is_waited_for(self, run):
        run.hear(job(elapsed_s=run.now))
        run.log(TIME_LIMIT)
        run.wait(MINUTE)
        run.hear(job("TIMEOUT", successor="42", elapsed_s=run.now))
        assert [change.incident.severity for change in run.changes] == [Severity.INFO]

    def test_a_scheduler_that_says_no_more_is_not_waited_for_long(self, run):
        run.hear(job(elapsed_s=run.now))
        run.log(TIME_LIMIT)
        run.wait(2 * MINUTE)
        assert run.incidents[0].severity is Severity.WARNING

    def test_a_successor_that_starts_before_it_is_heard_of_counts(self, run):
        run.hear(job(elapsed_s=run.now))
        run.log(TIME_LIMIT)
        run.wait(20)
        run.log(BANNER, file="next.log")
        assert not run.alerts
        assert told(run) == [("opened", "crash"), ("resolved", "crash")]

    def test_a_chain_that_breaks_warns(self, run):
        run.hear(job("TIMEOUT", successor="42", elapsed_s=run.now))
        run.wait(5 * HOUR)
        run.hear(job("TIMEOUT", elapsed_s=300))
        assert told(run) == [("opened", "crash"), ("updated", "crash")]
        assert run.incidents[0].severity is Severity.WARNING

    def test_a_requeue_is_info_and_resolves_when_the_job_runs_again(self, run):
        run.hear(job(elapsed_s=run.now))
        run.hear(job("REQUEUED", successor="41"))
        run.hear(job("PENDING", attempt=1, elapsed_s=0))
        assert run.monitor.overview().state == "queued"
        run.wait(MINUTE)
        run.hear(job(attempt=1, elapsed_s=5))
        [crash] = run.incidents
        assert (crash.summary, crash.severity, crash.status) == ("Was requeued at step 30", Severity.INFO, "resolved")

    def test_a_preempted_job_that_is_requeued_stays_info_while_it_waits(self, run):
        run.hear(job("PREEMPTED", successor="41", elapsed_s=run.now))
        run.hear(job("PENDING", attempt=1, elapsed_s=0))
        run.wait(HOUR)
        assert not run.alerts


def test_a_traceback_in_a_running_job_that_is_not_training_waits_for_the_scheduler():
    run = SimulatedRun(Crash)
    run.hear(job())
    run.log("Jupyter Server is running", *traceback())
    run.wait(5 * HOUR)
    assert not run.incidents
    run.hear(job("FAILED", exit_code=1, elapsed_s=run.now))
    assert "no such shard" in run.alerts[0].summary


class TestAProgramWithNoBannerThatDiesAgain:
    @pytest.fixture
    def run(self):
        run = SimulatedRun(Crash)
        run.log(*traceback("NameError: name 'x' is not defined"))
        run.wait(MINUTE / 2)
        return run

    def test_is_reported_again_when_its_log_was_truncated(self, run):
        run.monitor.begin_file("run.log", 1, run.now)
        run.log(*traceback())
        run.wait(MINUTE)
        assert told(run) == [("opened", "crash"), ("resolved", "crash"), ("opened", "crash")]

    def test_is_reported_again_when_it_appends_minutes_later(self, run):
        run.wait(20 * MINUTE)
        run.log(*traceback())
        run.wait(MINUTE)
        assert run.incidents[1].summary == "Crashed: ValueError: no such shard"


def test_the_late_tracebacks_of_surviving_ranks_are_the_same_crash(run):
    run.log(*traceback(rank=3))
    run.wait(5 * MINUTE)
    run.log(*traceback("RuntimeError: timed out at the barrier", rank=0))
    run.wait(MINUTE)
    assert told(run) == [("opened", "crash")]


def test_a_stop_is_placed_at_the_line_that_says_why(run):
    run.log("srun: Job step aborted: Waiting up to 32 seconds for job step to finish.", TIME_LIMIT)
    run.finish()
    assert [quote.text for quote in run.incidents[0].quotes] == [TIME_LIMIT]
    assert run.incidents[0].line == run.monitor.view.line


def test_a_crash_after_the_announced_number_of_epochs_is_after_the_last_step():
    run = SimulatedRun(Crash)
    reports = [f"Epoch [{epoch}][{batch}/100] loss: 0.5" for epoch in (1, 2, 3) for batch in (50, 100)]
    replay(run, "Start training for 3 epochs", *reports, *traceback())
    run.finish()
    assert run.incidents[0].summary.startswith("Crashed after its last step")


class TestARankThatLostItsPeer:
    LOST = "torch.distributed.DistBackendError: NCCL error: remote process exited or there was a network error"
    REPORT = (CHILD_FAILED, "  host      : gpu-07", "  rank      : 3 (local_rank: 3)")

    def summary(self, run, *lines):
        run.log(*traceback(self.LOST, rank=1), *lines, *self.REPORT)
        run.finish()
        return run.incidents[0].summary

    def test_gives_way_to_that_peers_own_error(self, run):
        summary = self.summary(run, *traceback(rank=3))
        assert summary == "Crashed at step 30 (rank 3 on gpu-07 first, of 2 ranks): ValueError: no such shard"

    def test_gives_way_to_the_signal_that_killed_it(self, run):
        summary = self.summary(run, "failed (exitcode: -9) local_rank: 3 (pid: 44)")
        assert summary == "Was killed by SIGKILL at step 30 (rank 3 on gpu-07)"

    def test_stands_when_it_only_aborts_itself(self, run):
        assert self.summary(run, "failed (exitcode: -6) local_rank: 1 (pid: 42)").startswith("Communication")


def test_the_sigterm_that_follows_a_failed_task_is_not_its_cause(run):
    run.log("srun: error: gpu-07: task 3: Exited with exit code 1", cancelled(), SIGTERM)
    run.finish()
    assert cause(run) == "exception"


def test_an_error_that_the_run_has_survived_before_is_not_blamed_for_a_stop(run):
    head, _, *rest = traceback("ValueError: bad formula 17")
    for step in range(31, 40):
        train(run, step, step)
        run.log(head, '  File "reward.py", line 9, in score', *rest)
    run.log(TIME_LIMIT)
    run.finish()
    assert cause(run) == "time_limit"


@pytest.mark.parametrize(
    "output", ["Processing batch 60/500", "Traceback (most recent call last):\nSocketError: closed"]
)
def test_a_job_that_does_not_train_may_reach_its_time_limit_quietly(output):
    run = SimulatedRun(Crash)
    run.hear(job())
    run.log(output, "kernel is alive")
    run.wait(HOUR)
    run.log(TIME_LIMIT)
    run.hear(job("TIMEOUT"))
    assert (cause(run), run.incidents[0].severity) == ("time_limit", Severity.INFO)


def last_crash(run, *lines):
    run.log(*lines)
    run.finish()
    return run.incidents[-1]


class TestACollectiveThatTimedOut:
    def timeouts(self, *ranks):
        return [WATCHDOG.replace("Rank 0", f"Rank {rank}") for rank in ranks]

    def test_names_the_rank_that_reported_nothing_and_not_the_first_that_waited(self, run):
        crash = last_crash(run, *self.timeouts(3, 0, 1), CHILD_FAILED, "  rank      : 3 (local_rank: 3)")
        assert "(ranks 0, 1, 3 timed out waiting, likely for rank 2)" in crash.summary
        assert "look at what rank 2 printed last" in crash.advice
        assert (crash.evidence["suspect_ranks"], crash.evidence.get("rank")) == ([2], None)

    def test_knows_of_the_last_rank_from_the_jobs_gpus(self, run):
        run.hear(job(elapsed_s=run.now, gpus=8))
        assert "(7 ranks timed out waiting, likely for rank 7)" in last_crash(run, *self.timeouts(*range(7))).summary

    @pytest.mark.parametrize("ranks", [(0, 1, 2, 3), (6, 7)], ids=["all report", "few report"])
    def test_suspects_nobody_without_evidence(self, run, ranks):
        crash = last_crash(run, *self.timeouts(*ranks))
        assert "suspect_ranks" not in crash.evidence
        assert " for rank" not in crash.summary

    def test_believes_a_line_that_names_the_missing_rank(self, run):
        crash = last_crash(run, "RuntimeError: [Rank 0]: Ranks 5 failed to pass monitoredBarrier in 1000 ms")
        assert "(rank 0 timed out waiting for rank 5)" in crash.summary

    def test_in_a_save_says_so(self, run):
        crash = last_crash(run, "Saving checkpoint to last.pt", *self.timeouts(1, 2, 3))
        assert ", after a save had begun (" in crash.summary
        assert "on every rank" in crash.advice


class TestTheUsersOwnLine:
    HEAD, SCRIPT, *_ = traceback()
    LIBRARY = '  File "/env/lib/python3.11/site-packages/torch/_utils.py", line 7, in reraise'
    DATA = '  File "/home/ana/data.py", line 31, in __getitem__'

    def test_is_the_last_outside_a_library(self, run):
        crash = last_crash(run, self.HEAD, self.SCRIPT, self.DATA, self.LIBRARY, "KeyError: 'label'")
        assert crash.advice.startswith("Look at /home/ana/data.py, line 31, in `__getitem__`")
        assert crash.evidence["source"] == "/home/ana/data.py:31"

    def test_is_the_workers_where_the_error_was_passed_on(self, run):
        wrapper = (self.HEAD, self.SCRIPT, self.LIBRARY, "KeyError: Caught KeyError in DataLoader worker process 0.")
        crash = last_crash(run, *wrapper, f"Original {self.HEAD}", self.DATA, "KeyError: 'label'")
        assert (crash.summary, crash.evidence["source"]) == (
            "Crashed at step 30: KeyError: 'label'",
            "/home/ana/data.py:31",
        )

    def test_is_not_another_ranks(self, run):
        crash = last_crash(
            run, f"[rank1]: {self.HEAD}", f"[rank1]: {self.DATA}", f"[rank0]: {self.SCRIPT}", "[rank1]: KeyError: 'x'"
        )
        assert crash.evidence["source"] == "/home/ana/data.py:31"

    def test_is_not_an_earlier_tracebacks(self, run):
        run.log(self.HEAD, self.DATA, "OSError: a corrupt image")
        train(run, 31, 40)
        assert "source" not in last_crash(run, self.HEAD, self.LIBRARY, "KeyError: 'x'").evidence


@pytest.mark.parametrize(
    ("line", "what", "setting"),
    [
        (ILLEGAL_ACCESS, "Died of a CUDA error", "CUDA_LAUNCH_BLOCKING"),
        ("Memory access fault by GPU node-5 on address 0x7f21", "Died of a ROCm error", "AMD_SERIALIZE_KERNEL"),
        ("RuntimeError: NPU error, error code is 507015", "Died of an NPU error", "ASCEND_LAUNCH_BLOCKING"),
    ],
)
def test_a_devices_error_is_told_in_its_vendors_words(run, line, what, setting):
    crash = last_crash(run, line)
    assert crash.summary.startswith(what)
    assert setting in crash.advice


@pytest.mark.parametrize(
    ("line", "summary"),
    [
        ("Killed", "Was killed by SIGKILL at step 30"),
        ("Segmentation fault (core dumped)", "Was killed by SIGSEGV at step 30"),
        ("Exited with exit code 3.", "Exited with status 3 at step 30"),
        ("Batch 7: Invalid loss, terminating training", "Stopped itself on NaN at step 30: Batch 7: Invalid loss"),
    ],
)
def test_a_short_last_line_is_put_in_plain_words(run, line, summary):
    assert last_crash(run, line).summary.startswith(summary)


def test_a_bar_that_loaded_data_is_no_lost_work():
    bars = (f"100%|##| {done}/9000 [00:01<00:00, 9000.00it/s]" for done in (3000, 6000, 9000))
    crash = last_crash(SimulatedRun(Crash), *bars, *traceback())
    assert (crash.summary, crash.cost) == ("Crashed: ValueError: no such shard", "")


class TestAJobThatFailsAtOnce:
    CONDA = "/var/spool/slurmd/job41/slurm_script: line 7: conda: command not found"

    @pytest.fixture
    def run(self):
        run = SimulatedRun(Crash)
        run.hear(job(elapsed_s=1))
        return run

    def test_of_a_command_in_its_script_is_a_warning(self, run):
        run.log(self.CONDA)
        run.hear(job("FAILED", exit_code=127, elapsed_s=1))
        [crash] = run.alerts
        assert (crash.summary, crash.severity) == (
            "Its job script failed: line 7: conda: command not found",
            Severity.WARNING,
        )

    def test_in_words_that_nothing_knows_quotes_them(self, run):
        run.log("no licence server answers")
        run.hear(job("FAILED", exit_code=2, elapsed_s=5))
        [crash] = run.alerts
        assert (crash.summary, crash.quotes[0].text) == (
            "Failed at once with exit status 2",
            "no licence server answers",
        )

    @pytest.mark.parametrize("training", [False, True])
    def test_a_script_that_goes_on_after_a_failed_command_has_not_died(self, training):
        run = SimulatedRun(Crash, training=training)
        run.hear(job(elapsed_s=1))
        run.log(self.CONDA)
        run.wait(HOUR)
        run.hear(job("COMPLETED", elapsed_s=run.now))
        assert not run.incidents

    def test_the_programs_own_error_explains_more(self, run):
        run.log(self.CONDA, *traceback())
        run.hear(job("FAILED", exit_code=1, elapsed_s=1))
        assert run.alerts[0].summary == "Crashed: ValueError: no such shard"
        assert run.alerts[0].quotes[0].text == self.CONDA


@pytest.mark.parametrize(("outermost", "is_told"), [("<module>", True), ("worker", False)])
def test_a_traceback_of_the_whole_script_does_not_wait_for_a_report_that_is_an_hour_away(outermost, is_told):
    run = SimulatedRun(Crash)
    for step in range(1, 6):
        run.wait(HOUR)
        run.log(f"step {step} | loss 2.{step}")
    frame = f'  File "train.py", line 9, in {outermost}'
    run.log("Traceback (most recent call last):", frame, "    fit()", "KeyError: 'labels'")
    run.wait(4 * MINUTE)
    assert bool(run.alerts) is is_told
