from alerter.model import EventKind
from alerter.rules.crash import Crash
from alerter.testing import SimulatedRun
from tests.monitor.scripted import CRITICAL, WARNING, scripted
from tests.monitor.timeline import OOM, job, train

Spike = scripted("loss_spike", advice="Lower the rate", rollback=True, metric="loss", normal=(2.0, 3.0))


def trained(*rules):
    run = SimulatedRun(*rules)
    train(run, 1, 130, every=60, save_every=50)
    return run


def test_the_cost_is_the_unsaved_work_unless_the_rule_knows_better():
    run = trained(Spike)
    run.report(loss_spike=WARNING)
    assert run.incidents[0].cost == "Not yet saved: 31 steps (31 min)."
    run.hear(job(elapsed_s=run.now))
    assert run.incidents[0].cost == "Not yet saved: 31 steps (31 min, 4.13 GPU-hours)."


def test_a_share_of_lost_time_is_put_in_gpu_hours():
    run = trained(scripted("dip", cost="It is slow", evidence={"time_lost_fraction": 0.25}))
    run.hear(job(elapsed_s=run.now))
    run.report(dip=WARNING)
    assert run.incidents[0].cost == "It is slow. That is 2 GPU-hours every hour."


def test_the_advice_names_the_last_checkpoint_from_before_the_onset_not_the_latest():
    run = trained(Spike)
    run.report(loss_spike=WARNING, onset=95)
    checkpoint = "step 50 (/ckpt/step_50.pt), not checked on disk"
    expected = f"Lower the rate. The last checkpoint from before the trouble is {checkpoint}."
    assert run.incidents[0].advice == expected
    train(run, 132, 2000, every=1, save_every=50)
    assert run.incidents[0].advice == expected


def test_a_crash_in_an_unstable_run_is_sent_back_to_before_the_instability():
    run = trained(Spike, Crash)
    run.report(loss_spike=CRITICAL)
    train(run, 132, 210, save_every=50)
    run.log(OOM)
    run.wait(3)
    crash = run.incidents[1]
    assert "step 100 " in crash.advice
    assert crash.before == "The loss jumped 79 steps before."


def test_what_came_just_before_is_told_in_order():
    run = trained(Spike)
    run.event(EventKind.EVAL)
    run.event(EventKind.SAVE_DONE)
    for scale in (8.0, 4.0, 2.0):
        run.report(loss=2.0)
        run.event(EventKind.OVERFLOW, details={"scale_to": scale})
    run.report(loss_spike=WARNING)
    assert run.incidents[0].before == (
        "A checkpoint save ran and an evaluation ran 4 steps before; the gradients overflowed 3 times just before."
    )


def test_what_is_long_past_or_comes_with_every_report_is_not():
    run = trained(Spike)
    for _ in range(5):
        run.report(loss=2.0)
        run.event(EventKind.EVAL)
    run.report(loss_spike=WARNING)
    assert run.incidents[0].before == ""


def test_the_deciding_line_is_quoted_and_the_metric_is_plotted_around_the_onset():
    run = trained(Spike)
    run.report(loss=9.0, loss_spike=WARNING)
    [spike] = run.incidents
    assert [(quote.line, quote.text) for quote in spike.quotes] == [(133, "step 131 | loss 9 | loss_spike 2")]
    plot = spike.plot
    assert (plot.steps[-1], plot.values[-1], plot.onset, plot.normal, plot.saves) == (131, 9, 131, (2, 3), [100])


def test_a_checkpoint_that_is_saved_over_is_to_be_copied_and_then_said_to_be_gone():
    run = SimulatedRun(Spike)
    for last in (50, 100):
        train(run, last - 49, last)
        run.log("saved checkpoint to out/last.pt")
    train(run, 101, 110)
    run.report(loss_spike=WARNING)
    assert run.incidents[0].advice.endswith(
        "is step 100 (out/last.pt), not checked on disk; copy it before the next save overwrites it."
    )
    train(run, 112, 150)
    run.log("saved checkpoint to out/last.pt")
    assert run.incidents[0].advice.endswith("before the trouble, step 100 (out/last.pt), has since been saved over.")


def test_nan_leads_a_story_that_was_critical_already():
    run = trained(Spike, scripted("non_finite", advice="Stop the job"))
    run.report(loss_spike=CRITICAL)
    run.report(non_finite=CRITICAL)
    assert run.alerts[0].advice == "Stop the job."
