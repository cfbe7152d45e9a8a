"""The range of values that a curve is drawn against, the same in an alert's chart and in the report."""

from typing import NamedTuple

from alerter.model import Plot

_WIDE_RANGE = 50  # beyond this ratio of largest to smallest, a linear axis would flatten the normal level
_MIN_SPAN = 0.06  # of the level: a frozen loss should look flat, not have its last digit magnified
_MARGIN = 0.12  # of the range, above and below: room for the marks of saves and NaN
_LARGEST = 1e100  # arithmetic on axes overflows near the limits of a float, and beyond this is as good as infinite


class ValueRange(NamedTuple):
    low: float
    high: float
    logarithmic: bool


def drawable(value: float) -> bool:
    return abs(value) < _LARGEST


def value_range(plot: Plot) -> ValueRange | None:
    """It takes in the curve and the normal band. None if the curve is all NaN or infinite."""
    values = [value for value in plot.values if drawable(value)]
    if not values:
        return None
    is_schedule = plot.metric == "lr"  # people know its shape on a linear axis
    is_wide = not is_schedule and min(values) > 1 / _LARGEST and max(values) > _WIDE_RANGE * min(values)
    values += [bound for bound in plot.normal or () if drawable(bound) and (bound > 1 / _LARGEST or not is_wide)]
    low, high = min(values), max(values)
    if is_wide:
        margin = (high / low) ** _MARGIN
        return ValueRange(low / margin, high * margin, logarithmic=True)
    least = _MIN_SPAN * max(abs(low), abs(high))
    margin = max(_MARGIN * (high - low), (least - (high - low)) / 2)
    margin = margin if margin > 1 / _LARGEST else 1.0
    return ValueRange(low - margin, high + margin, logarithmic=False)
