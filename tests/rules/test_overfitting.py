import pytest

from alerter.model import Severity
from alerter.rules.overfitting import Overfitting
from alerter.testing import SimulatedRun
from tests.rules.curves import play

FALLING = [2.0 * 0.8**index for index in range(9)]
WORSENING = [2.0, 1.5, 1.2, 1.1, 1.15, 1.25, 1.3, 1.4]


def evaluated(training, evaluations):
    run = SimulatedRun()
    for loss, value in zip(training, evaluations, strict=False):
        play(run, loss=[loss * (1 - index / 1000) for index in range(20)])
        run.log(f"{{'eval_loss': {value}, 'eval_runtime': 3.2}}")
    return [incident for incident in run.incidents if incident.rule == Overfitting.name]


def test_it_is_recorded_with_the_best_step():
    [found] = evaluated(FALLING, WORSENING)
    assert found.severity is Severity.INFO
    assert found.summary == (
        "The evaluation loss has risen from its best of 1.1 at line 84 to 1.4 at line 168, "
        "while the training loss still falls"
    )


@pytest.mark.parametrize(
    ("training", "evaluations"),
    [
        pytest.param(FALLING, WORSENING[:-1], id="two bad evaluations"),
        pytest.param(FALLING, [2.0, 1.5, 1.2, 1.1, 1.15, 1.17, 1.18, 1.19], id="a plateau"),
        pytest.param([2.0, 1.5, 1.2, *[1.1] * 5], WORSENING, id="the training loss has stopped too"),
    ],
)
def test_what_is_not_overfitting(training, evaluations):
    assert evaluated(training, evaluations) == []


def test_a_new_best_ends_it():
    [found] = evaluated(FALLING, [*WORSENING, 1.0])
    assert found.resolution == "The evaluation loss is at a new best, 1."
