from math import inf, nan

import pytest

from alerter.model import Severity
from alerter.rules.non_finite import NonFinite
from alerter.rules.threshold import Threshold
from alerter.settings import Sensitivity
from alerter.testing import SimulatedRun
from tests.rules.curves import noisy, play, told, tuned


def test_a_first_nan_is_critical_at_once():
    [alert] = play(NonFinite, loss=[2.5, 2.4, nan]).alerts
    assert (alert.severity, alert.summary) == (Severity.CRITICAL, "The loss is NaN at step 3, after being 2.4")
    assert alert.to_json()["evidence"]["value"] == "nan"


def test_a_lasting_nan_is_one_incident_that_counts_what_it_has_cost():
    [alert] = play(NonFinite, loss=[nan] * 500).alerts
    assert alert.summary == "The loss is NaN since step 1, and has never been finite in this launch"
    assert alert.cost == "Nothing has been learned for 500 steps."


def test_a_policy_loss_is_judged_too():
    assert play(NonFinite, loss=[0.0, -0.01, nan], reward=0.4).alerts


def test_with_no_total_the_parts_of_a_loss_are_judged():
    assert play(NonFinite, actor_pg_loss=[0.01, -0.02, nan], critic_vf_loss=0.3).alerts
    assert play(NonFinite, box_loss=[1.2, 1.1, nan, nan, nan], cls_loss=0.4).alerts


def test_a_part_that_is_unused_or_misses_one_batch_interrupts_nobody():
    assert play(NonFinite, box_loss=[1.2, nan, 1.1, 1.0, 0.9], mask_loss=nan).alerts == []


def test_an_average_of_nothing_at_step_zero_interrupts_nobody():
    run = SimulatedRun(NonFinite)
    run.report(0, loss=nan)
    assert play(run, loss=[2.5, 2.4]).alerts == []


def test_lone_infinite_batches_are_only_recorded_and_three_in_a_row_are_not():
    run = play(NonFinite, loss=[*noisy(40, 50), inf] * 4 + noisy(40, 50))
    assert {found.severity for found in run.incidents} == {Severity.INFO}
    assert told(play(run, loss=[inf] * 3)) == [("critical", "open")]


def test_a_run_that_shrugs_off_nans_is_heard_from_once():
    assert told(play(NonFinite, loss=[*noisy(2, 100), nan] * 10)) == [("critical", "resolved")]


def test_a_loss_that_is_nan_half_the_time_stays_open():
    assert told(play(NonFinite, loss=[2.0, nan] * 200)) == [("critical", "open")]


def test_a_nan_on_a_skipped_step_must_last():
    assert play(NonFinite, loss=[2.5, nan, 2.4], skipped=[0, 1, 0]).alerts == []


def test_a_bar_that_shows_nan_before_its_first_update_is_healthy():
    run = SimulatedRun(NonFinite)
    run.log(
        *(f"Epoch 0: 1%|  | {n}/900 [00:{n:02}<09:00, 1.0it/s, loss={'nan' if n < 16 else 2.3}]" for n in range(40))
    )
    assert run.monitor.view.latest["loss"] == 2.3
    assert run.incidents == []


def test_nan_norms_are_skipped_steps_while_the_loss_moves():
    assert play(NonFinite, loss=noisy(2, 200), grad_norm=[nan] * 12 + [1.0, 1.1, inf, nan] * 47).incidents == []


def test_a_nan_norm_with_a_loss_of_zero_is_critical():
    [alert] = play(NonFinite, loss=noisy(2, 20) + [0.0] * 5, grad_norm=noisy(1, 20) + [nan] * 5).alerts
    assert alert.severity is Severity.CRITICAL
    assert alert.summary.startswith("The gradient norm is NaN since step 21")


def test_a_nan_norm_with_the_loss_gone_from_the_line_is_critical_but_not_in_the_opening_descent():
    run = SimulatedRun(NonFinite)
    for step, loss in enumerate(noisy(2, 65), 1):
        numbers = f"lm loss: {loss:.4E} | grad norm: 1.250" if 18 < step <= 60 else "grad norm: nan"
        run.log(f" iteration {step}/ 9000 | learning rate: 1.0E-04 | loss scale: 4096.0 | {numbers} |")
    [found] = run.incidents
    assert (found.severity, found.step) == (Severity.CRITICAL, 65)


@pytest.mark.parametrize(("stride", "alerts"), [(1, 1), (1000, 0)])
def test_a_norm_that_is_always_nan_is_wrong_unless_each_is_an_average_of_many_steps(stride, alerts):
    run = play(NonFinite, stride, loss=noisy(2, 60), grad_norm=[1.0] * 10 + [nan] * 50)
    assert len(run.alerts) == alerts


def test_sensitivity_sets_how_long_an_infinite_loss_must_last():
    runs = [play(tuned(NonFinite, sensitivity=s), loss=[2.0] + [inf] * 9) for s in Sensitivity]
    assert [run.alerts[0].step - 1 for run in runs] == [5, 3, 2]


def test_a_rule_that_was_just_turned_on_does_not_say_that_the_loss_was_never_finite():
    run = play(Threshold(Threshold.Settings(metric="loss", above=9)), loss=noisy(2.5, 100))
    run.policy = SimulatedRun(NonFinite).policy
    run.restart()
    assert play(run, loss=[nan]).alerts[0].summary == "The loss is NaN at step 101"


def test_nor_does_a_log_that_begins_in_the_middle_of_a_launch():
    run = SimulatedRun(NonFinite)
    run.report(5000, loss=nan)
    assert run.alerts[0].summary == "The loss is NaN at step 5,000"


def test_a_nan_norm_leads_the_story_of_a_loss_that_is_printed_as_zero():
    run = play(SimulatedRun(), loss=noisy(2.5, 50) + [0.0] * 10, grad_norm=[1.0] * 50 + [nan] * 10)
    assert [alert.rule for alert in run.alerts] == ["non_finite"]


def test_two_reports_are_enough_where_the_loss_fell_to_zero_with_the_norm():
    [alert] = play(NonFinite, 500, loss=[1.2, 1.1, 0.0, 0.0], grad_norm=[1.0, 1.0, nan, nan]).alerts
    assert (alert.severity, alert.step) == (Severity.CRITICAL, 2000)


def test_a_loss_that_megatron_only_counts_as_nan_must_last():
    run = SimulatedRun(NonFinite)
    fields = "elapsed time per iteration (ms): 900.0 | learning rate: 1.0E-04 | global batch size: 64"
    run.log(*(f"iteration {n}/ 900 | {fields} | lm loss: 3.{n} | number of nan iterations: 0 |" for n in range(1, 50)))
    for n in (50, 51, 52):
        assert run.alerts == []
        run.log(f"iteration {n}/ 900 | {fields} | number of nan iterations: 1 |")
    assert told(run) == [("critical", "open")]


@pytest.mark.parametrize(("norms", "alerts"), [((0.9, 0.8, "nan"), 1), ((0.9, "nan", 0.8), 0)])
def test_a_trainer_that_ends_on_one_nan_norm_is_told_though_its_loss_hides_it(norms, alerts):
    run = SimulatedRun()
    for epoch, norm in enumerate(norms, 1):
        run.log(f"{{'loss': {4 - epoch}.1, 'grad_norm': {norm}, 'learning_rate': 1e-05, 'epoch': {epoch}.0}}")
    run.log("{'train_runtime': 205.5, 'train_samples_per_second': 85.6, 'train_loss': 2.5, 'epoch': 3.0}")
    run.finish()
    assert [alert.rule for alert in run.alerts] == ["non_finite"] * alerts
    assert run.incidents[-1].summary.startswith("Ended on NaN" if alerts else "Finished")


def test_a_nan_that_may_have_begun_between_two_reports_is_not_said_to_have_cost_an_exact_amount():
    run = SimulatedRun(NonFinite)
    for step, loss in ((500, 2.0), (1000, 1.9), (1500, nan), (2000, nan)):
        run.report(step, loss=loss)
    assert run.alerts[0].cost == "Nothing has been learned for at least 501 steps."
