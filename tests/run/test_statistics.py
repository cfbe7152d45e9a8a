"""What the learning rate says about the loss."""

import pytest

from alerter.run.statistics import LearningRate


def following(rates):
    rate = LearningRate()
    return rate, [rate.read(each) for each in rates]


@pytest.mark.parametrize(("last", "has_restarted"), [(1e-3, True), (3e-4, False)])
def test_a_decayed_rate_must_rise_far_to_have_restarted(last, has_restarted):
    _, restarts = following([1e-3, 6e-4, 2e-4, last])
    assert restarts == [False, False, False, has_restarted]


@pytest.mark.parametrize(("reports", "is_warming_up"), [(8, True), (25, False)])
def test_a_warm_up_may_rise_in_stairs_but_ends_when_the_rate_stands_still(reports, is_warming_up):
    rate, _ = following([1e-4] * 8 + [2e-4] * reports)
    assert rate.is_warming_up is is_warming_up
