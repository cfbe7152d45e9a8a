"""Curves as inline SVG. Their colours come from the page's style sheet."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise

from markupsafe import Markup
from msgspec import Struct

from alerter import figures
from alerter.model import Plot, Severity
from alerter.notify.scales import drawable, value_range

# The drawing's own units, which are about pixels on a phone.
_WIDTH, _HEIGHT = 380, 190
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 358, 24, 166
_MARKER_RADIUS = 8
_SPARSE = 30  # points; so few are drawn as dots too, since the line between them is a guess


class Marker(Struct, frozen=True):
    """An incident's place on a curve."""

    number: int
    anchor: str
    step: float
    severity: Severity


class Trace(Struct, frozen=True):
    """One of several runs' curves on the same axes."""

    run: str
    colour: str  # a class of the style sheet
    plot: Plot
    sets_scale: bool


class Chart(Struct, frozen=True):
    title: str
    svg: Markup


class Scale(Struct, frozen=True):
    """From values to coordinates, along one axis."""

    low: float
    high: float
    start: float
    end: float
    logarithmic: bool = False

    def at(self, value: float) -> float:
        value, low, high = min(max(value, self.low), self.high), self.low, self.high
        share = math.log(value / low) / math.log(high / low) if self.logarithmic else (value - low) / (high - low)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> list[float]:
        """Two to five round values."""
        if self.logarithmic:
            powers = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
            return [10.0**power for power in powers[:: math.ceil(len(powers) / 5)]]
        rough = (self.high - self.low) / 5
        unit = 10.0 ** math.floor(math.log10(rough))
        gap = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor > rough)
        return [gap * index for index in range(math.ceil(self.low / gap), math.floor(self.high / gap) + 1)]


def svg(plot: Plot, markers: Sequence[Marker] = ()) -> Markup:
    """Where the steps go back a relaunch began, and the earlier launches are drawn faintly."""
    across, up = _scales(plot)
    parts = [
        *(_levels(plot, up) if up else ()),
        *_steps(plot, across),
        *(_lines(plot, across, up) if up else ()),
        *(
            _marker(marker, across.at(marker.step)) for marker in sorted(markers, key=lambda marker: marker.severity)
        ),  # the worst on top
    ]
    return _drawing(parts)


def overlaid(traces: Sequence[Trace]) -> Markup:
    """A curve that does not set the scale runs along its edge where it leaves it."""
    scaling = [trace for trace in traces if trace.sets_scale] or traces
    steps, values = (
        [step for trace in traces for step in trace.plot.steps],
        [value for trace in scaling for value in trace.plot.values],
    )
    across, up = _scales(Plot(metric=traces[0].plot.metric, steps=steps, values=values))
    blank = Plot(metric="", steps=[], values=[])
    parts = [*(_levels(blank, up) if up else ()), *_steps(blank, across)]
    for trace in traces:
        opening = Markup('<g class="{}"><title>{}</title>').format(trace.colour, trace.run)
        parts += [opening, *(_lines(trace.plot, across, up) if up else ()), "</g>"]
    return _drawing(parts)


def _scales(plot: Plot) -> tuple[Scale, Scale | None]:
    first, last, span = min(plot.steps), max(plot.steps), value_range(plot)
    up = Scale(span.low, span.high, _BOTTOM, _TOP, span.logarithmic) if span else None
    return Scale(first, max(last, first + 5), _LEFT, _RIGHT), up


def _drawing(parts: Iterable[str]) -> Markup:
    """The parts hold numbers and our own words, but for a run's name, which is escaped already."""
    return Markup(f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="curve by step">{"".join(parts)}</svg>')


def _levels(plot: Plot, up: Scale) -> Iterator[str]:
    for tick in up.ticks():
        y = up.at(tick)
        yield f'<path class="grid" d="M{_LEFT} {y}H{_RIGHT}"/>'
        yield f'<text x="{_LEFT - 6}" y="{y}" dy="4" text-anchor="end">{figures.number(tick)}</text>'
    if plot.normal and not any(map(math.isnan, plot.normal)):
        low, high = map(up.at, plot.normal)
        yield f'<path class="normal" d="M{_LEFT} {low}H{_RIGHT}V{high}H{_LEFT}z"/>'


def _steps(plot: Plot, across: Scale) -> Iterator[str]:
    yield f'<path class="axis" d="M{_LEFT} {_BOTTOM}H{_RIGHT}"/>'
    for tick in across.ticks():
        yield f'<path class="axis" d="M{across.at(tick)} {_BOTTOM}v4"/>'
        yield f'<text x="{across.at(tick)}" y="{_BOTTOM + 17}" text-anchor="middle">{tick:,.0f}</text>'
    if plot.onset is not None and plot.onset >= across.low:
        yield f'<path class="onset" d="M{across.at(plot.onset)} {_TOP}V{_BOTTOM}"/>'
    saves = (f"M{across.at(step)} {_BOTTOM - 6}l3.5 6h-7z" for step in plot.saves if across.low <= step <= across.high)
    yield f'<path class="save" d="{"".join(saves)}"/>'
    lost = {round(across.at(step)) for step, value in zip(plot.steps, plot.values, strict=True) if not drawable(value)}
    yield f'<path class="lost" d="{"".join(f"M{x - 3} {_TOP - 3}l6 6m0-6l-6 6" for x in sorted(lost))}"/>'


def _lines(plot: Plot, across: Scale, up: Scale) -> Iterator[str]:
    points = list(zip(plot.steps, plot.values, strict=True))
    starts = [0, *(index for index, (step, later) in enumerate(pairwise(plot.steps), 1) if later < step)]
    for start, end in pairwise([*starts, len(points)]):
        kind = "line" if end == len(points) else "line earlier"
        for is_drawable, stretch in groupby(points[start:end], key=lambda point: drawable(point[1])):
            if is_drawable:
                locations = [f"{across.at(step):g} {up.at(value):g}" for step, value in stretch]
                yield f'<path class="{kind}" d="M{"L".join(locations)}h0"/>'
                if len(points) <= _SPARSE:
                    yield f'<path class="{kind} dots" d="M{"h0M".join(locations)}h0"/>'


def _marker(marker: Marker, x: float) -> str:
    y = _MARKER_RADIUS + 1
    return (
        f'<a class="pin {marker.severity}" href="#{marker.anchor}"><path d="M{x} {y}V{_BOTTOM}"/>'
        f'<circle cx="{x}" cy="{y}" r="{_MARKER_RADIUS}"/>'
        f'<text x="{x}" y="{y + 4}" text-anchor="middle">{marker.number}</text></a>'
    )
