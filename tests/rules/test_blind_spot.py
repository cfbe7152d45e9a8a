import pytest

from alerter.testing import SimulatedRun
from tests.monitor.timeline import HOUR, MINUTE, START_UP, job, report


def bar(run, first, last, every):
    for step in range(first, last + 1):
        run.wait(every)
        elapsed = f"{int(step * every) // 60:02}:{int(step * every) % 60:02}"
        run.log(f"Epoch 0:  1%|#  | {step}/90000 [{elapsed}<99:00, {every:.2f}s/it, v_num=0]")


def started():
    run = SimulatedRun()
    run.hear(job())
    run.log(START_UP)
    return run


def test_a_run_with_no_loss_is_told_once_in_its_first_half_hour_and_resolves_when_one_shows():
    run = started()
    bar(run, 1, 900, every=2)
    [alert] = run.alerts
    assert (alert.rule, alert.evidence["problem"]) == ("blind_spot", "loss")
    assert "`metrics:`" in alert.advice
    bar(run, 901, 2000, every=2)
    run.log("Epoch 0:  2%|#  | 2001/90000 [66:42<99:00, 2.00s/it, v_num=0, loss=2.31]")
    assert [(change.kind, change.incident.resolution) for change in run.changes] == [
        ("opened", ""),
        ("resolved", "Its loss can be seen now."),
    ]


def test_a_first_loss_that_is_not_yet_due_is_waited_for():
    run = started()
    bar(run, 1, 500, every=20)
    assert run.incidents == []


def test_a_log_that_grows_unread_is_a_blind_spot_and_never_a_stall():
    run = started()
    for _ in range(int(6 * HOUR / MINUTE)):
        run.wait(MINUTE)
        run.log("churning through the corpus")
    [alert] = run.alerts
    assert alert.summary == "No progress can be seen after 25 min, though its log grows"


@pytest.mark.parametrize("line", [report, lambda step: f"serving request {'x' * (step % 5)}"])
def test_neither_a_readable_run_nor_a_job_that_is_not_training_is_told(line):
    run = SimulatedRun()
    run.hear(job())
    for step in range(1, 1000):
        run.wait(10)
        run.log(line(step))
    assert run.incidents == []
