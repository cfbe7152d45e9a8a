"""The report as one HTML page. It has no script and loads nothing, and all text from a log passes through `escape`."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files

from msgspec import Struct
from msgspec.structs import asdict

from alerter import figures
from alerter.cli.report.curves import Marker, svg
from alerter.model import Incident, Plot, Severity
from alerter.monitor.overview import Overview
from alerter.run.history import WallTime
from alerter.run.metrics import SPEEDS
from alerter.sinks import wording
from alerter.sinks.text import tidy

_TEXT_LENGTH = 300
_CONTENT_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_LIVE_STATES = ("starting", "training", "evaluating", "saving", "stalled")
_LEGEND = (
    '<p class="legend"><span><i class="save">▲</i> save</span><span><i class="lost">×</i> NaN or infinite</span>'
    '<span><i class="normal">■</i> normal</span><span><i class="earlier">━</i> earlier launch</span></p>'
)


class RunReport(Struct, frozen=True, kw_only=True):
    """All that the page shows of one run."""

    overview: Overview
    files: list[str]
    launches: int
    wall_time: WallTime | None
    curves: list[Plot]
    incidents: list[Incident]


def render(runs: Sequence[RunReport]) -> str:
    subject = _text(runs[0].overview.run) if len(runs) == 1 else figures.count(len(runs), "run")
    sections = [_contents(runs)] if len(runs) > 1 else []
    sections += [_section(run, f"run-{number}") for number, run in enumerate(runs, 1)]
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_CONTENT_POLICY}">
<title>{subject} · alerter report</title>
<style>{files(__package__).joinpath("style.css").read_text("utf-8")}</style>
</head>
<body>
{_joined(sections)}
<footer>Written by alerter on {time.strftime("%Y-%m-%d at %H:%M %Z")}</footer>
</body>
</html>
"""


def _contents(runs: Sequence[RunReport]) -> str:
    rows = (
        f'<tr><td><a href="#run-{number}">{_text(run.overview.run)}</a></td><td>{_state(run)}</td>'
        f"<td>{_step(run.overview)}</td><td>{_incident_badges(run.incidents)}</td></tr>"
        for number, run in enumerate(runs, 1)
    )
    return (
        f"<nav><h1>{figures.count(len(runs), 'run')}</h1><table>"
        f"<tr><th>Run</th><th>State</th><th>Step</th><th>Incidents</th></tr>{_joined(rows)}</table></nav>"
    )


def _section(run: RunReport, anchor: str) -> str:
    numbers = {incident.id: number for number, incident in enumerate(run.incidents, 1)}
    return f"""<section id="{anchor}">
<h1>{_text(run.overview.run)}</h1>
<p class="note">{"<br>".join(map(_text, run.files))}</p>
<dl class="facts">{_joined(f"<div><dt>{name}</dt><dd>{fact}</dd></div>" for name, fact in _facts(run))}</dl>
<h2>Where the wall time went</h2>
{_wall_time(run)}
<h2>Curves, by step</h2>
{_curves(run, anchor)}
<h2>Incidents</h2>
{_joined(_card(incident, numbers, anchor) for incident in run.incidents) or '<p class="note">None.</p>'}
</section>"""


def _facts(run: RunReport) -> Iterator[tuple[str, str]]:
    overview = run.overview
    yield "State", _state(run)
    if overview.step is not None:
        yield "Step", _step(overview)
    if overview.loss is not None:
        yield "Last loss", figures.number(overview.loss)
    if overview.speed is not None:
        yield "Last speed", f"{figures.number(overview.speed)} {SPEEDS.get(overview.speed_metric or '', '')}"
    if overview.last_save_step is not None:
        yield "Last save", f"step {overview.last_save_step:,}"
    if run.launches > 1:
        yield "Launches", str(run.launches)
    yield "Incidents", _incident_badges(run.incidents)


def _state(run: RunReport) -> str:
    """A log that shows no end may be of a run that is going on, or of one long gone."""
    return "no end in the log" if run.overview.state in _LIVE_STATES else run.overview.state


def _step(overview: Overview) -> str:
    return " of ".join(f"{step:,}" for step in (overview.step, overview.total) if step is not None)


def _incident_badges(incidents: Sequence[Incident]) -> str:
    severities = [incident.severity for incident in incidents if not incident.absorbed_by]
    badges = (
        f'<span class="badge {severity}">{severities.count(severity)} {severity}</span>'
        for severity in reversed(Severity)
        if severity in severities
    )
    return " ".join(badges) or "none"


def _wall_time(run: RunReport) -> str:
    seconds = {name: part for name, part in asdict(run.wall_time).items() if part} if run.wall_time else {}
    if not seconds:
        return _wall_time_without_times(run.incidents)
    total = sum(seconds.values())
    parts = [(name, part / total, figures.duration(part)) for name, part in seconds.items()]
    return _bar(parts, f"in all <b>{figures.duration(total)}</b>")


def _wall_time_without_times(incidents: Sequence[Incident]) -> str:
    """Speeds without times still show what share of the time a stall took."""
    shares = [
        (share, number)
        for number, incident in enumerate(incidents, 1)
        if (share := incident.time_lost_fraction) and 0 < share < 1
    ]
    if not shares:
        return '<p class="note">The log prints neither times nor the time of a step.</p>'
    lost, number = max(shares)
    return _bar([("training", 1 - lost, ""), ("stalls", lost, "")], f"during incident {number}; the log has no times")


def _bar(parts: Sequence[tuple[str, float, str]], remark: str) -> str:
    """Each part is a name, a share of the whole, and an amount in words."""
    bar = (f'<i class="{name}" style="flex:{1000 * share:.1f}"></i>' for name, share, _ in parts)
    key = (f'<span><i class="{name}">■</i> {name} <b>{share:.0%}</b> {amount}</span>' for name, share, amount in parts)
    return f'<div class="bar">{_joined(bar)}</div><p class="legend">{_joined(key)}<span>{remark}</span></p>'


def _curves(run: RunReport, anchor: str) -> str:
    if not run.curves:
        return '<p class="note">No metric was read twice: <code>alerter parse</code> shows what was.</p>'
    main = run.curves[0]
    markers: dict[str, list[Marker]] = {plot.metric: [] for plot in run.curves}
    for number, incident in enumerate(run.incidents, 1):
        if not incident.absorbed_by and (step := _onset(incident, main.steps[-1])) is not None:
            metric = incident.plot.metric if incident.plot and incident.plot.metric in markers else main.metric
            markers[metric].append(Marker(number, f"{anchor}-{number}", step, incident.severity))
    return f'<div class="curves">{_joined(_figure(plot, markers[plot.metric]) for plot in run.curves)}</div>{_LEGEND}'


def _onset(incident: Incident, last_step: float) -> float | None:
    """A log that prints no step still shows that what ended it came last."""
    if incident.plot and incident.plot.onset:  # 0 is for what concerns the whole run, such as its finish
        return incident.plot.onset
    return last_step if incident.step is None and incident.status == "open" else incident.step


def _figure(plot: Plot, markers: Sequence[Marker] = ()) -> str:
    return f"<figure><figcaption>{_text(plot.metric)}</figcaption>{svg(plot, markers)}</figure>"


def _card(incident: Incident, numbers: Mapping[str, int], anchor: str) -> str:
    number = numbers[incident.id]
    rows = wording.explanation_rows(incident)
    if incident.absorbed_by:
        rows.append(("Part of", f"incident {numbers[incident.absorbed_by]}"))
    ending = f"resolved at line {incident.end_line}" if incident.end_line else ""
    where = " · ".join(filter(None, (wording.rule_name(incident), wording.location(incident), ending)))
    quotes = _joined(map(escape, wording.quotes(incident)))
    return f"""<article id="{anchor}-{number}" class="{incident.severity}">
<div>
<h3><span class="badge {incident.severity}">{number} · {incident.severity}</span>
{escape(wording.summary(incident))}</h3>
<p class="note">{escape(where)}</p>
<dl>{_joined(f"<dt>{label}</dt><dd>{escape(text)}</dd>" for label, text in rows)}</dl>
</div>
{_figure(incident.plot) if incident.plot and len(incident.plot.steps) > 1 else ""}
{f"<pre>{quotes}</pre>" if quotes else ""}
</article>"""


def _text(raw: str) -> str:
    return escape(tidy(raw, _TEXT_LENGTH))


def _joined(parts: Iterable[str]) -> str:
    return "\n".join(parts)
