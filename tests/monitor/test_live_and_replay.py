"""Whole logs, read live and then left alone, and replayed."""

import pytest

from alerter.model import Severity
from alerter.monitor.policy import Policy, RuleSpec
from alerter.rules.loss_spike import LossSpike
from alerter.rules.non_finite import NonFinite
from alerter.rules.threshold import Threshold
from alerter.testing import SimulatedRun
from tests.monitor.timeline import COMPLETED, HOUR, report, saved, traceback
from tests.run.tracing import replayed


def live(log, rule=None, policy=None):
    run = SimulatedRun()
    if policy:
        run.policy = policy
        run.restart()
    for line in log:
        run.wait(1)
        run.log(line)
    run.wait(3 * HOUR if rule in (None, "crash", "run_finished") else 0)
    return [incident for incident in run.incidents if rule in (None, incident.rule)]


@pytest.fixture(params=[live, replayed])
def read(request):
    return request.param


def loud(incidents):
    return [incident.summary for incident in incidents if incident.severity > Severity.INFO]


def steps(first, last, total=None):
    return [report(step, total=total, at=step) for step in range(first, last + 1)]


def bar(count, total):
    return f"{100 * count // total}%|##| {count}/{total} [00:{count % 60:02}<01:00, 1.00it/s]"


def test_an_evaluations_bar_does_not_end_the_run(read):
    log = [line for step in range(1, 41) for line in (bar(step, 200), str({"loss": 9 / step, "epoch": step / 200}))]
    log += [*(bar(count, 8) for count in range(1, 9)), str({"eval_loss": 0.5, "eval_runtime": 8.0, "epoch": 0.2})]
    assert read(log, "run_finished") == []


def test_nor_does_an_inner_counter(read):
    log = [f"step {turn}/4 | loss {2 - (4 * lap + turn) / 99:.3f}" for lap in range(9) for turn in range(1, 5)]
    assert read(log, "run_finished") == []


def test_a_job_that_logs_a_failed_save_and_carries_on_has_not_died(read):
    failure = [
        "ERROR could not write checkpoint, continuing",
        *traceback("RuntimeError: PytorchStreamWriter failed writing"),
    ]
    log = [*steps(1, 40, 50), "Saving checkpoint to last.pt", *failure, *steps(41, 50, 50)]
    assert [found.rule for found in read(log) if found.rule != "checkpoint_stalled"] == ["run_finished"]


def test_an_error_that_a_thread_survived_kills_when_the_script_raises_it_again(read):
    head, _, *rest = traceback("TimeoutError: the barrier timed out")
    log = [*steps(1, 20), head, '  File "/usr/lib/python3.11/threading.py", line 9, in run', *rest, *steps(21, 40)]
    [crash] = read([*log, "ERROR could not write checkpoint", *traceback(rest[-1])], "crash")
    assert crash.step == 40


def test_ctrl_c_in_a_chained_traceback_interrupts_nobody(read):
    chained = ["", "During handling of the above exception, another exception occurred:", ""]
    [crash] = read([*steps(1, 40), *traceback("_queue.Empty"), *chained, *traceback("KeyboardInterrupt")])
    assert (crash.summary, crash.severity) == ("Was interrupted with Ctrl-C at step 40", Severity.INFO)


def test_a_stop_on_sigterm_is_no_finish(read):
    [stop] = read([*steps(1, 30, 100_000), saved(30), "[exiting program after receiving SIGTERM.]", COMPLETED])
    assert (stop.summary, stop.traits.is_good_news) == ("Stopped at step 30 of 100,000, on a signal", False)


def test_a_last_save_whose_end_is_not_printed_is_no_trouble_in_a_completed_run(read):
    log = [*steps(1, 20, 40), "Saving the checkpoint (or staging if async is enabled).", *steps(21, 40, 40)]
    log += [
        "Saving a full checkpoint at last step, step 40.",
        "Sleeping 2 seconds for other ranks to complete",
        COMPLETED,
    ]
    found = read(log)
    assert (loud(found), found[-1].rule) == ([], "run_finished")


def test_an_overflow_resolves_though_the_loss_scale_is_on_a_line_of_its_own(read):
    def training(first, last, scale):
        return [line for step in range(first, last + 1) for line in (report(step), f"loss_scale: {scale}")]

    burst = [
        f"OVERFLOW! Rank 0 Skipping step. Attempted loss scale: {2**n}, reducing to {2 ** (n - 1)}"
        for n in range(16, 6, -1)
    ]
    [overflow] = read([*training(1, 100, 65536), *burst, *training(101, 600, 64)], "loss_scale_overflow")
    assert overflow.status == "resolved"


def test_an_alert_on_saves_that_stopped_quotes_the_report_that_decided_it(read):
    log = [line for step in range(1, 601) for line in (report(step), *[saved(step)] * (step % 50 == 0 and step <= 300))]
    [stalled] = read(log, "checkpoint_stalled")
    assert all(log[quote.line - 1] == quote.text for quote in stalled.quotes)
    assert int(stalled.quotes[-1].text.split()[1]) >= stalled.step > 350


def test_nan_is_not_back_within_a_threshold(read):
    policy = Policy([RuleSpec("kl_high", Threshold, Threshold.Settings(metric="kl", above=1.0))])
    log = [f"{report(step)} | kl {0.1 if step < 10 else 5.0 if step < 20 else 'nan'}" for step in range(1, 200)]
    [found] = read(log, "kl_high", policy)
    assert found.status == "open"


def test_a_renamed_copy_of_a_rule_absorbs_as_the_rule_does(read):
    policy = Policy(
        [RuleSpec("jump", LossSpike, LossSpike.Settings()), RuleSpec("nan", NonFinite, NonFinite.Settings())]
    )
    log = [report(step, loss=None if step < 300 else 9.0 if step < 320 else float("nan")) for step in range(1, 340)]
    jump, nan = read(log, None, policy)
    assert (jump.rule, nan.absorbed_by) == ("jump", jump.id)
