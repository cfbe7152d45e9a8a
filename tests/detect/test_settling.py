import pytest

from alerter.rules.grad_spike import GradSpike
from alerter.rules.loss_divergence import LossDivergence
from alerter.rules.loss_spike import LossSpike
from alerter.testing import SimulatedRun
from tests.rules.curves import noisy, play, told


def numerics():
    return SimulatedRun(LossSpike, LossDivergence, GradSpike)


def test_a_loss_that_has_settled_higher_hides_no_later_spike():
    run = play(numerics(), loss=noisy(2.5, 200) + noisy(4, 250))
    assert told(run) == [("warning", "open")]
    run.restart()
    play(run, loss=noisy(4, 200) + noisy(7, 5))
    first, second = run.alerts
    assert first.resolution.startswith("The loss has not come back, but has settled at 4")
    assert (second.status, round(second.evidence["normal"])) == ("open", 4)


@pytest.mark.parametrize(
    "norms",
    [
        pytest.param(noisy(10, 600, 0.1), id="a jump"),
        pytest.param(noisy(lambda index: 0.5 * 1.01 ** min(index, 400), 900, 0.1), id="steady growth"),
    ],
)
def test_a_gradient_norm_that_has_settled_higher_hides_no_later_spike_of_the_loss(norms):
    run = play(numerics(), loss=noisy(2.5, 200 + len(norms)), grad_norm=noisy(0.5, 200, 0.1) + norms)
    play(run, loss=noisy(4, 5), grad_norm=norms[-1])
    assert [(alert.rule, alert.status) for alert in run.alerts] == [("grad_spike", "resolved"), ("loss_spike", "open")]


@pytest.mark.parametrize("rise", [0.002, 0.0001])
def test_a_loss_that_is_still_climbing_has_not_settled(rise):
    run = play(numerics(), loss=noisy(2.5, 200) + noisy(lambda index: 2.5 * (1 + rise * index), 9000))
    assert [alert.status for alert in run.alerts] == ["open"]


def test_a_critical_one_ends_only_when_the_model_is_learning_again():
    run = play(numerics(), loss=noisy(2.5, 200) + noisy(8, 2000))
    assert told(run) == [("critical", "open")]
    assert told(play(run, loss=noisy(lambda index: 4 + 4 * 0.99**index, 600))) == [("critical", "resolved")]
