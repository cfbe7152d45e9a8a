"""Draws an incident's chart: the metric, its normal band, the onset and the saves.

`charts` runs this as a program, from msgpack on standard input to a PNG on standard output; the daemon never imports
it. The figure is as wide as a phone, so that its type is read at its real size.
"""

import math
import os
import sys
import textwrap
from typing import Any

import matplotlib
import msgspec
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator

from alerter import figures
from alerter.model import Incident, Plot, Severity
from alerter.notify.scales import drawable, value_range
from alerter.sinks import wording
from alerter.sinks.text import clip, tidy

_INCHES = (4.0, 2.9)
_DOTS_PER_INCH = 220
_TITLE_COLUMNS = 34
_SUMMARY_COLUMNS = 52
_ROUND = (1, 2, 5, 10)  # ticks fall on multiples of these

_INK, _FAINT, _GRID, _NORMAL, _SAVE = "#1f2933", "#616e7c", "#e4e7eb", "#2f9e6e", "#2563eb"
_SEVERITY_COLOURS = {Severity.INFO: "#7c3aed", Severity.WARNING: "#d9730d", Severity.CRITICAL: "#d62839"}
_STYLE: dict[Any, object] = {
    "text.parse_math": False,  # a run's name may hold dollar signs
    "font.size": 9,
    "text.color": _INK,
    "axes.edgecolor": _FAINT,
    "axes.labelcolor": _FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "xtick.color": _FAINT,
    "ytick.color": _FAINT,
}


def chart(incident: Incident, plot: Plot) -> Figure:
    figure = Figure(_INCHES, _DOTS_PER_INCH)
    axes = figure.add_axes((0.17, 0.235, 0.76, 0.53))
    title = clip(wording.run_name(incident), _TITLE_COLUMNS)
    first_sentence = wording.summary(incident).partition(". ")[0]
    summary = textwrap.fill(first_sentence, _SUMMARY_COLUMNS, max_lines=2, placeholder=" …")
    figure.text(0.025, 0.97, title, size=11, weight="bold", va="top")
    figure.text(0.025, 0.895, summary, va="top")

    values = [value if drawable(value) else math.nan for value in plot.values]
    _draw_curve(axes, plot, values, _SEVERITY_COLOURS[incident.severity])
    _draw_landmarks(axes, plot, _SEVERITY_COLOURS[incident.severity])
    _draw_scales(axes, plot)
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="lower center", ncols=4, frameon=False, handlelength=1.1, columnspacing=1.1, borderpad=0)
    return figure


def _draw_curve(axes: Axes, plot: Plot, values: list[float], colour: str) -> None:
    before_onset = sum(plot.onset is None or step < plot.onset for step in plot.steps)
    joint = max(before_onset - 1, 0)
    axes.plot(plot.steps[:before_onset], values[:before_onset], color=_INK, linewidth=1.2)
    axes.plot(plot.steps[joint:], values[joint:], color=colour, linewidth=1.5)
    axes.plot(plot.steps[-1:], values[-1:], "o", color=colour, markersize=4)
    if lost := [step for step, value in zip(plot.steps, values, strict=True) if math.isnan(value)]:
        along_top = axes.get_xaxis_transform()
        axes.plot(lost, [0.96] * len(lost), "x", color=colour, markersize=5, transform=along_top, label="NaN or inf")


def _draw_landmarks(axes: Axes, plot: Plot, colour: str) -> None:
    if plot.normal and all(map(drawable, plot.normal)):
        axes.axhspan(*plot.normal, color=_NORMAL, alpha=0.22, linewidth=1, label="normal")
    if plot.onset is not None and plot.onset >= plot.steps[0]:
        axes.axvline(plot.onset, color=colour, linestyle=(0, (3, 2)), linewidth=1, zorder=1, label="onset")
    if saves := [step for step in plot.saves if step >= plot.steps[0]]:
        along_bottom = axes.get_xaxis_transform()
        axes.plot(saves, [0.035] * len(saves), "^", color=_SAVE, markersize=6, transform=along_bottom, label="save")


def _draw_scales(axes: Axes, plot: Plot) -> None:
    axes.margins(x=0.03)
    if span := value_range(plot):
        axes.set(yscale="log" if span.logarithmic else "linear", ylim=(span.low, span.high))
        axes.yaxis.set_major_locator(LogLocator(numticks=5) if span.logarithmic else MaxNLocator(4, steps=_ROUND))
        axes.minorticks_off()
    else:
        axes.set_yticks([])
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: figures.number(value)))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=_ROUND, integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda step, _: f"{step:,.0f}"))
    axes.grid(axis="y", color=_GRID)
    axes.set_ylabel(tidy(plot.metric, 22), labelpad=2)
    axes.set_xlabel("step", labelpad=1)


def main() -> None:
    os.nice(10)
    incident = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Incident)
    if incident.plot is not None:
        matplotlib.rcdefaults()  # the user's own matplotlibrc may ask for LaTeX, or for dark ink on dark
        matplotlib.rcParams.update(_STYLE)
        chart(incident, incident.plot).savefig(sys.stdout.buffer, format="png")


if __name__ == "__main__":
    main()
