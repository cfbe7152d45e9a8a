import pytest

from alerter.model import Severity
from alerter.rules.grad_spike import GradSpike
from alerter.settings import Sensitivity
from tests.rules.curves import noisy, play, swinging, told, tuned

CALM = swinging(0.5, 100, sigma=0.15)


def test_an_explosion_that_lasts_is_a_warning_and_resolves():
    run = play(GradSpike, grad_norm=[*CALM, 9.0, 14.0, 30.0, 12.0, 11.0])
    assert run.alerts[0].summary.endswith("to 30 at step 103, starting at step 101, and was 11 at step 105")
    assert told(play(run, grad_norm=CALM)) == [("warning", "resolved")]


def test_a_lone_spike_of_any_size_is_only_recorded():
    run = play(GradSpike, grad_norm=[*CALM, 80_000.0, *CALM], loss=noisy(3, 201))
    assert [found.severity for found in run.incidents] == [Severity.INFO]


def test_a_short_burst_is_a_warning_when_the_loss_follows():
    norms = [*CALM, 15.0, 2.0, 3.0, 2.0, 1.5]
    [alert] = play(GradSpike, grad_norm=norms, loss=[*noisy(3, 101, 0.005), 3.3, 3.4, 3.3, 3.2]).alerts
    assert alert.summary.endswith("and was 1.5 at step 105; the loss followed, from 3 to 3.4 at step 103")
    assert play(GradSpike, grad_norm=norms, loss=noisy(3, 105, 0.005)).alerts == []


@pytest.mark.parametrize("rate", [1.002, 1.01, 1.04])
def test_steady_growth_is_one_warning_at_any_pace(rate):
    reports = round(5 / (rate - 1))
    run = play(GradSpike, grad_norm=CALM + noisy(lambda index: 0.5 * rate**index, reports, 0.1))
    assert told(run) == [("warning", "open")]


@pytest.mark.parametrize(
    "norms",
    [
        pytest.param(swinging(800, 3000, sigma=0.3), id="large"),
        pytest.param([0.0] * 200, id="not computed"),
        pytest.param(swinging(3, 3000, sigma=1.5), id="two orders of magnitude"),
        pytest.param(noisy(lambda index: 0.2 + index / 4000, 5000, 0.1), id="drifting up"),
        pytest.param([12.0, 30.0, 112.0, 90.0, 95.0, 60.0, 8.0, *CALM], id="warm-up"),
    ],
)
def test_healthy_norms_interrupt_nobody(norms):
    assert play(GradSpike, grad_norm=norms).alerts == []


@pytest.mark.parametrize(("reports", "alerts"), [(4, 0), (12, 1)])
def test_in_rl_a_burst_must_last(reports, alerts):
    assert len(play(GradSpike, grad_norm=CALM + [500.0] * reports + CALM, reward=0.4).alerts) == alerts


def test_a_smaller_batch_has_a_new_normal():
    run = play(GradSpike, grad_norm=CALM + noisy(8, 50), global_batch_size=[512] * 100 + [16] * 50)
    assert run.incidents == []


def test_a_fixed_limit_is_broken_by_one_report():
    [alert] = play(tuned(GradSpike, above=100), grad_norm=[1.0, 140.0]).alerts
    assert alert.summary == "The gradient norm is 140, above the limit of 100"


@pytest.mark.parametrize(("norm", "heard_by"), [(3, ["high"]), (5, ["normal", "high"]), (12, list(Sensitivity))])
def test_sensitivity_moves_the_bar(norm, heard_by):
    norms = CALM + noisy(norm, 15)
    assert [s for s in Sensitivity if play(tuned(GradSpike, sensitivity=s), grad_norm=norms).alerts] == heard_by


def test_two_reports_are_enough_for_a_thousandfold_explosion():
    assert play(GradSpike, grad_norm=[*CALM, 500.0, 480.0]).alerts


@pytest.mark.parametrize(("burst", "alerts"), [(15.0, 0), (400.0, 1)])
def test_a_fitted_model_may_go_back_to_the_norms_that_it_began_with(burst, alerts):
    fitting = noisy(lambda index: 30 * 0.98**index, 450, noise=0.1)
    assert len(play(GradSpike, grad_norm=[*fitting, *swinging(0.004, 100, sigma=0.15), *[burst] * 4]).alerts) == alerts


@pytest.mark.parametrize(("calm", "alerts"), [(CALM[:50], 0), (CALM * 2, 1)], ids=["early", "late"])
def test_only_early_in_a_warm_up_may_the_norm_leap(calm, alerts):
    norms = [*calm, 9.0, 14.0, 30.0, 12.0, 11.0]
    rates = [1e-6 * step for step in range(1, len(norms) + 1)]
    assert len(play(GradSpike, grad_norm=norms, lr=rates).alerts) == alerts
