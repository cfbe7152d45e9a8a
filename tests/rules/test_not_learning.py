import pytest

from alerter.rules.not_learning import NotLearning
from tests.rules.curves import falling, noisy, play, told


@pytest.mark.parametrize(("zero", "subject"), [("lr", "The learning rate"), ("grad_norm", "The gradient norm")])
def test_a_zero_beside_a_flat_loss_is_told(zero, subject):
    [alert] = play(NotLearning, loss=noisy(2.3, 100), **{"lr": 1e-4, "grad_norm": 1.2, zero: 0.0}).alerts
    assert (alert.step, alert.summary) == (60, f"{subject} has been 0 since step 1, and the loss has not fallen")


@pytest.mark.parametrize("zero", ["lr", "grad_norm"])
def test_a_zero_beside_a_falling_loss_is_only_misreported(zero):
    assert play(NotLearning, loss=falling(1000), **{zero: 0.0}).incidents == []


def test_a_rate_that_decays_to_what_prints_as_zero_is_no_trouble():
    assert play(NotLearning, loss=falling(600), lr=[1e-3] * 400 + [0.0] * 200, grad_norm=1.0).incidents == []


def test_both_at_zero_is_told_even_after_the_run_has_learned():
    zero_later = [1e-3] * 400 + [0.0] * 200
    [alert] = play(NotLearning, loss=falling(400) + noisy(2.7, 200), lr=zero_later, grad_norm=zero_later).alerts
    assert alert.summary.startswith("The learning rate and the gradient norm have been 0 since step 401")


def test_it_resolves_once_the_rate_is_back():
    run = play(NotLearning, loss=noisy(2.3, 110), lr=[0.0] * 100 + [1e-4] * 10)
    assert told(run) == [("warning", "open")]
    assert told(play(run, loss=falling(20), lr=1e-4)) == [("warning", "resolved")]


@pytest.mark.parametrize(("step_s", "alerts"), [(0.1, 0), (5.0, 1)])
def test_a_rate_that_may_be_rounded_to_zero_is_given_minutes(step_s, alerts):
    run = play(NotLearning, loss=noisy(0.6, 200), lr=0.0, step_time_s=step_s)
    assert len(run.alerts) == alerts
