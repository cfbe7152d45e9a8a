"""A run is judged by what it has come through without harm."""

import pytest

from alerter.detect.detector import Criteria, Detector
from alerter.detect.series import Series
from alerter.model import Sample
from tests.rules.curves import noisy, swinging


@pytest.mark.parametrize(("calm", "is_unusual"), [(1000, False), (8000, True)])
def test_a_harmless_rise_excuses_its_like_until_it_is_forgotten(calm, is_unusual):
    detector, rise = Detector(), [4.0] * 5
    for step, value in enumerate(noisy(2, 200) + rise + noisy(2, calm) + rise):
        detector.add(value, value, Sample(step, step, None, {}))
    assert (detector.unusual(Criteria(size=0.15, brevity=0)) is not None) is is_unusual


@pytest.mark.parametrize(("sigma", "is_harmless"), [(0.1, False), (0.8, True)])
def test_only_a_loss_that_swings_by_factors_may_give_back_some_of_its_gain(sigma, is_harmless):
    series = Series("loss", 1.0, False)
    for step, loss in enumerate([5.0, 4.0, 3.0, 1.0, *swinging(0.05, 300, sigma)]):
        series.add(loss, Sample(step, step, None, {}))
    assert (series.harmless(series.jumps) > 0.4) is is_harmless
