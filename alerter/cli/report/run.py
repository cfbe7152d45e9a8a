"""What the page shows of one run, in words and figures. The templates escape all of it but a chart's drawing."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from alerter import figures
from alerter.cli.report.curves import Chart, Marker, svg
from alerter.cli.report.spent import Spent, spent
from alerter.model import Incident, Plot, Severity
from alerter.monitor.overview import Overview
from alerter.run.metrics import SPEEDS
from alerter.run.wall_time import WallTime
from alerter.sinks import wording
from alerter.sinks.text import tidy

TEXT_LENGTH = 300


class Card(Struct, frozen=True, kw_only=True):
    """An incident."""

    severity: Severity
    summary: str
    where: str
    rows: list[tuple[str, str]]
    quotes: list[str]
    chart: Chart | None


class RunReport(Struct, frozen=True, kw_only=True):
    anchor: str
    overview: Overview
    files: list[str]
    launches: int
    wall_time: WallTime | None  # as much of it as the log shows
    curves: list[Plot]
    incidents: list[Incident]

    @property
    def name(self) -> str:
        return tidy(self.overview.run, TEXT_LENGTH)

    @property
    def outcome(self) -> str:
        result = self.overview.result
        return f"{result.outcome} ({result.cause})" if result.cause else result.outcome.value

    @property
    def step(self) -> str:
        return " of ".join(f"{step:,}" for step in (self.overview.step, self.overview.total) if step is not None)

    @property
    def speed(self) -> str:
        speed, metric = self.overview.speed, self.overview.speed_metric
        return "" if speed is None else f"{figures.number(speed)} {SPEEDS.get(metric or '', '')}"

    @property
    def facts(self) -> Iterator[tuple[str, str]]:
        overview = self.overview
        yield "State", self.outcome
        if overview.step is not None:
            yield "Step", self.step
        if overview.loss is not None:
            yield "Last loss", figures.number(overview.loss)
        if overview.speed is not None:
            yield "Last speed", self.speed
        if overview.last_save_step is not None:
            yield "Last save", f"step {overview.last_save_step:,}"
        if self.launches > 1:
            yield "Launches", str(self.launches)

    @property
    def severities(self) -> list[tuple[Severity, int]]:
        """How many incidents have each, the worst first."""
        counts = Counter(incident.severity for incident in self.incidents if not incident.absorbed_by)
        return sorted(counts.items(), reverse=True)

    @property
    def alerts(self) -> int:
        return sum(count for severity, count in self.severities if severity > Severity.INFO)

    @property
    def spent(self) -> Spent:
        return spent(self.wall_time, self.incidents, is_whole=self.overview.wall_time is not None)

    @property
    def charts(self) -> list[Chart]:
        main = self.curves[0]
        markers: dict[str, list[Marker]] = {plot.metric: [] for plot in self.curves}
        for number, incident in enumerate(self.incidents, 1):
            if not incident.absorbed_by and (step := _onset(incident, main.steps[-1])) is not None:
                metric = incident.plot.metric if incident.plot and incident.plot.metric in markers else main.metric
                markers[metric].append(Marker(number, f"{self.anchor}-{number}", step, incident.severity))
        return [Chart(tidy(plot.metric, TEXT_LENGTH), svg(plot, markers[plot.metric])) for plot in self.curves]

    @property
    def cards(self) -> list[Card]:
        numbers = {incident.id: number for number, incident in enumerate(self.incidents, 1)}
        return [_card(incident, numbers.get(incident.absorbed_by or "")) for incident in self.incidents]


def _onset(incident: Incident, last_step: float) -> float | None:
    """A log that prints no step still shows that what ended it came last."""
    if incident.plot and incident.plot.onset and incident.rule != "run_finished":  # its onset is the launch's start
        return incident.plot.onset
    return last_step if incident.step is None and incident.status == "open" else incident.step


def _card(incident: Incident, part_of: int | None) -> Card:
    ending, plot = f"resolved at line {incident.end_line}" if incident.end_line else "", incident.plot
    return Card(
        severity=incident.severity,
        summary=wording.summary(incident),
        where=" · ".join(filter(None, (wording.rule_name(incident), wording.location(incident), ending))),
        rows=[*wording.explanation_rows(incident), *([("Part of", f"incident {part_of}")] if part_of else [])],
        quotes=list(wording.quotes(incident)),
        chart=Chart(tidy(plot.metric, TEXT_LENGTH), svg(plot)) if plot and len(plot.steps) > 1 else None,
    )
