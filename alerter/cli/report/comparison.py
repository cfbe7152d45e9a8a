"""Many runs side by side: their order in the table, and their curves on shared axes."""

import math
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from alerter.cli.report.curves import Chart, Trace, overlaid
from alerter.cli.report.run import RunReport
from alerter.model import Plot
from alerter.monitor.result import MEASURES, Measure, Outcome, common_measure
from alerter.run.metrics import SPEEDS

COLOURS = 8  # that can be told apart; the runs that rank lower are grey
_METRICS = ("eval_loss", "reward", "loss", *SPEEDS)
_POINTS = 100  # of each curve


class Comparison(Struct, frozen=True, kw_only=True):
    outcomes: str
    measures: list[Measure]  # that any run has
    ranked: list[RunReport]
    colours: dict[str, str]  # the class of each run, by its anchor
    charts: list[Chart]


def compare(runs: Sequence[RunReport]) -> Comparison:
    results = [run.overview.result for run in runs]
    counts, measure = Counter(result.outcome for result in results), common_measure(results)
    ranked = sorted(runs, key=lambda run: _rank(run, measure))
    colours = {run.anchor: f"run{place}" if place <= COLOURS else "others" for place, run in enumerate(ranked, 1)}
    traces = {metric: _traces(metric, ranked, colours) for metric in _METRICS}
    return Comparison(
        outcomes=" · ".join(f"{outcome}: {counts[outcome]:,}" for outcome in Outcome if counts[outcome]),
        measures=[each for each in MEASURES if any(result.value(each) is not None for result in results)],
        ranked=ranked,
        colours=colours,
        charts=[Chart(metric, overlaid(each)) for metric, each in traces.items() if len(each) > 1],
    )


def _rank(run: RunReport, measure: Measure | None) -> tuple[bool, float]:
    """The best first, and those that came to grief last."""
    result = run.overview.result
    value = result.value(measure) if measure else None
    has_failed = result.outcome in (Outcome.DIVERGED, Outcome.CRASHED)
    return has_failed, measure.sign * value if measure and value is not None else math.inf


def _traces(metric: str, ranked: Sequence[RunReport], colours: dict[str, str]) -> list[Trace]:
    """The best last, to be drawn on top."""
    return [
        Trace(run.name, colours[run.anchor], _smoothed(plot), run.overview.result.outcome is not Outcome.DIVERGED)
        for run in reversed(ranked)
        for plot in run.curves
        if plot.metric == metric
    ]


def _smoothed(plot: Plot) -> Plot:
    """The mean of each stretch of steps. Noise would hide all curves but the one on top."""
    first, width = min(plot.steps), (max(plot.steps) - min(plot.steps)) / _POINTS
    stretches: dict[int, list[tuple[float, float]]] = {}
    for step, value in sorted(dict(zip(plot.steps, plot.values, strict=True)).items()):  # a later launch's value wins
        stretches.setdefault(int((step - first) / width), []).append((step, value))
    steps, values = ([sum(point[axis] for point in each) / len(each) for each in stretches.values()] for axis in (0, 1))
    return Plot(metric=plot.metric, steps=steps, values=values)
