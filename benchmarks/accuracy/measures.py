"""What a build printed, held against a label."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from benchmarks.accuracy.builds import Failure, Incident, Record
from benchmarks.accuracy.labels import Label, Window

_VALUE_TOLERANCE = 0.001  # relative; allows for a change of unit
_COUNT_TOLERANCE, _COUNT_SLACK = 0.02, 3  # of the lines with a loss: a share, or so many lines in a short log

# An alert under one of these rules is no false alarm where the label expects another of its group.
_RELATED_RULES = (
    {"loss_spike", "loss_divergence", "non_finite", "grad_spike", "not_learning", "reward_collapse"},
    {"throughput_dip", "periodic_stall"},
    {"crash", "restart_loop"},
)
# Not all real logs were searched for these, so an unexpected one has to be read before it is called false.
_UNJUDGED_RULES = {"run_stalled", "not_learning", "reward_collapse", "overfitting"}


@dataclass
class Score:
    """Each check adds to the total of its name, and to NAME_ok if it holds."""

    totals: Counter[str] = field(default_factory=Counter)
    misses: list[str] = field(default_factory=list)

    def check_reading(self, label: Label, records: list[Record]) -> None:
        place = "line" if "line" in label.spot[0] else "step"  # a metrics file has no lines
        samples = [record for record in records if record.kind == "sample"]
        printed = defaultdict(list)
        for sample in samples:
            for metric, value in ({"step": sample.step} | sample.metrics).items():
                if value is not None:
                    printed[getattr(sample, place), metric].append(value)

        for spot in label.spot:
            for metric, wanted in spot.items():
                if metric != place:
                    self._check_value(f"{place} {spot[place]}", metric, wanted, printed[spot[place], metric])

        if label.loss_lines is not None and any(spot.get("loss") is not None for spot in label.spot):
            lines = [sample.line for sample in samples if "loss" in sample.metrics]
            count = len(set(lines) if place == "line" else lines)
            is_close = abs(count - label.loss_lines) <= max(_COUNT_SLACK, _COUNT_TOLERANCE * label.loss_lines)
            self._check("logs_read", is_close, f"found a training loss on {count} lines, not {label.loss_lines}")

    def check_incidents(self, label: Label, incidents: list[Incident]) -> None:
        words = "\n".join(incident.words for incident in incidents)
        for pattern in label.says:
            self._check("statements", bool(re.search(pattern, words, re.IGNORECASE)), f"should say /{pattern}/")
        for pattern in label.never_says:
            self._check("statements", not re.search(pattern, words, re.IGNORECASE), f"should not say /{pattern}/")
        for window in label.must:
            self._check_window(window, [found for found in incidents if _catches(found, window, label.may)])
        self._check_alerts(label, _alerts(incidents))

    def check_injected(self, window: Window, incidents: list[Incident]) -> None:
        is_caught = any(_catches(incident, window, []) for incident in incidents)
        self._check("injected", is_caught, f"missed an injected {window.why} {_where(window)}")

    def note_failure(self, failure: Failure) -> None:
        self._count("failed_commands", failure.reason)

    def _check_value(self, where: str, metric: str, wanted: float | str | None, values: list[float | str]) -> None:
        is_right = not values if wanted is None else any(_agrees(metric, wanted, value) for value in values)
        self._check("values", is_right, f"{where}: {metric} should be {wanted}, but is {values[:3] or 'not read'}")
        self.totals["values_misread"] += bool(values) and not is_right

    def _check_window(self, window: Window, caught: list[Incident]) -> None:
        missed = f"missed {' or '.join(window.rules)} {_where(window)}"
        self._check("incidents", bool(caught), f"{missed}: {window.why}" if window.why else missed)
        if window.cause is not None:
            causes = [incident.evidence.get("cause") for incident in caught]
            self._check("causes", window.cause in causes, f"the cause should be {window.cause}, but is {causes}")
        if window.checkpoint is not None:
            steps = {incident.checkpoint.get("step") for incident in caught if incident.checkpoint} - {None}
            miss = f"should go back to step {window.checkpoint}, but names {list(steps)}"
            self._check("statements", steps == {window.checkpoint}, miss)

    def _check_alerts(self, label: Label, alerts: list[Incident]) -> None:
        self.totals.update(logs=1, alerts=len(alerts))
        if not label.must:
            self.totals.update(healthy_logs=1, alerts_on_healthy_logs=len(alerts))
        windows = [window for window in label.must + label.may if window.cause != "cancelled"]
        open_until: dict[str, float] = {}
        for alert in alerts:
            is_double = alert.line < open_until.get(alert.rule, -math.inf)
            open_until[alert.rule] = max(open_until.get(alert.rule, 0), alert.end_line or math.inf)
            if is_double or not any(_allows(window, alert) for window in windows):
                is_unjudged = label.repo is not None and alert.rule in _UNJUDGED_RULES
                total, kind = ("unjudged", "unjudged") if is_unjudged else ("false_alarms", "false alarm")
                self._count(total, f"{kind}: {alert.rule} at line {alert.line}: {alert.summary}")

    def _check(self, total: str, holds: bool, miss: str) -> None:
        self.totals.update({total: 1, f"{total}_ok": int(holds)})
        if not holds:
            self.misses.append(miss)

    def _count(self, total: str, miss: str) -> None:
        self.totals[total] += 1
        self.misses.append(miss)


def _agrees(metric: str, wanted: float | str, value: float | str) -> bool:
    if isinstance(wanted, str) or isinstance(value, str) or metric == "step":
        return wanted == value
    return math.isclose(wanted, value, rel_tol=_VALUE_TOLERANCE)


def _alerts(incidents: list[Incident]) -> list[Incident]:
    """Those that interrupt somebody: above `info`, and not absorbed by another such incident that was then open."""
    loud = [incident for incident in incidents if incident.severity != "info"]
    absorbers = {incident.id: incident for incident in loud if incident.id and not incident.absorbed_by}
    return [
        incident
        for incident in loud
        if not ((absorber := absorbers.get(incident.absorbed_by or "")) and _is_open(absorber, incident.line))
    ]


def _catches(incident: Incident, window: Window, debatable: list[Window]) -> bool:
    """An incident that opened early still counts, if that was in a debatable window and it has stayed open."""
    if incident.rule not in window.rules:
        return False
    if incident.severity == "info" and not window.info and window.cause != "cancelled":
        return False
    if _opens_in(incident, window):
        return True
    is_open = window.lines is not None and _is_open(incident, window.lines[0])
    return is_open and any(_allows(earlier, incident) for earlier in debatable)


def _allows(window: Window, incident: Incident) -> bool:
    related = {incident.rule}.union(*(group for group in _RELATED_RULES if incident.rule in group))
    return not related.isdisjoint(window.rules) and _opens_in(incident, window)


def _opens_in(incident: Incident, window: Window) -> bool:
    if window.steps:
        return window.steps[0] <= (incident.step or 0) <= window.steps[1]
    return not window.lines or window.lines[0] <= incident.line <= window.lines[1]


def _is_open(incident: Incident, line: int) -> bool:
    return incident.line <= line and (not incident.end_line or line <= incident.end_line)


def _where(window: Window) -> str:
    unit, span = ("steps", window.steps) if window.steps else ("lines", window.lines)
    return f"in {unit} {span[0]} to {span[1]}" if span else "in the log"
