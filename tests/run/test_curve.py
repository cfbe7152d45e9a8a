import math

from hypothesis import given
from hypothesis import strategies as st

from alerter.run.curve import WHOLE, Curve, Floats
from alerter.run.history import PLOT_POINTS, POINTS


def series_of(values, batch=1000):
    series = Curve()
    for start in range(0, len(values), batch):
        part = values[start : start + batch]
        series.extend(Floats(range(start, start + len(part))), Floats(part), POINTS)
    return series


def test_a_long_curve_stays_small_and_keeps_its_spike_its_nan_and_its_latest_reports():
    values = [2 + math.sin(step) / 10 for step in range(100_000)]
    values[31_007], values[70_001] = 50.0, math.nan
    series = series_of(values)
    assert POINTS / 2 + WHOLE <= len(series.values) <= PLOT_POINTS
    assert list(series.steps) == sorted(series.steps)
    assert series.values[series.steps.index(31_007)] == 50
    assert math.isnan(series.values[series.steps.index(70_001)])
    assert list(series.values[-WHOLE:]) == values[-WHOLE:]


@given(st.integers(0, 3000), st.integers(1, 300))
def test_what_is_kept_does_not_depend_on_the_batches(length, batch):
    values = [float(step * 7919 % 101) for step in range(length)]
    assert series_of(values, batch) == series_of(values)


def test_the_curve_to_the_present_leaves_out_what_a_relaunch_went_back_over():
    series = Curve()
    series.extend(Floats([1, 2, 3, 4, 3, 4]), Floats([9, 8, 7, 99, 7.1, 6]), POINTS)
    assert series.of_latest_launch() == ([1, 2, 3, 4], [9, 8, 7.1, 6])
