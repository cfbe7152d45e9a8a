"""The median of a few values. The standard library's costs more to import than a short replay takes."""

from collections.abc import Iterable


def median(values: Iterable[float]) -> float:
    """The middle value, or the lower of the two: always one that was really seen."""
    ordered = sorted(values)
    return ordered[(len(ordered) - 1) // 2]
