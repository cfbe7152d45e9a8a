"""Decides which sinks get an incident. Each refusal has a named reason, which `alerter history` shows."""

from collections.abc import Mapping

from msgspec.structs import replace

from alerter.model import Incident, Severity
from alerter.notify.incident_log import IncidentLog, IncidentRecord, WithheldReason
from alerter.notify.paths import PathGlobs
from alerter.notify.settings import NotifySettings, Route
from alerter.notify.silences import Silences
from alerter.sinks.protocol import Sink

HEALTH_RULE = "daemon_health"


class Router:
    def __init__(
        self, settings: NotifySettings, sinks: Mapping[str, Sink], incident_log: IncidentLog, silences: Silences
    ) -> None:
        self._sinks = sinks
        self._incident_log = incident_log
        self._silences = silences
        self._notify_finished = settings.notify_finished
        self._globs = PathGlobs([pattern for route in settings.routes for pattern in route.paths])
        self._routes = settings.routes or [Route(to=list(sinks))]
        if not any(HEALTH_RULE in route.rules for route in self._routes):
            # Routes are written with runs in mind, and a monitor must not fail silently.
            people = [name for name, sink in sinks.items() if sink.for_people]
            self._routes = [*self._routes, Route(to=people or list(sinks), rules=[HEALTH_RULE])]

    def reason_to_withhold(self, record: IncidentRecord, sink: str) -> WithheldReason | None:
        if reason := self._unrouted(record.incident, sink):
            return reason
        if record.about_sink == sink:
            return WithheldReason.OWN_FAILURE
        if not self._sinks[sink].for_people:
            return None
        if self._silences.covering(record):
            return WithheldReason.SILENCED
        if self._is_sent_with_parent(record, sink):
            return WithheldReason.ABSORBED
        return None

    def _unrouted(self, incident: Incident, sink: str) -> WithheldReason | None:
        routes = [route for route in self._routes if sink in route.to and route.matches(incident, self._globs)]
        if not routes:
            return WithheldReason.NO_ROUTE
        severity = incident.severity
        if incident.traits.is_good_news and self._notify_finished:
            severity = max(severity, Severity.WARNING)
        return None if any(severity >= route.min_severity for route in routes) else WithheldReason.BELOW_SEVERITY

    def _is_sent_with_parent(self, record: IncidentRecord, sink: str) -> bool:
        """True if this sink gets it as part of the incident that absorbed it."""
        if not record.incident.absorbed_by:
            return False
        if not (parent := self._incident_log.get(record.incident.absorbed_by)):
            return True  # it is about to be recorded, and this one is then judged again
        at_its_worst = replace(parent.incident, severity=max(parent.incident.severity, record.incident.severity))
        if parent.archived or self._unrouted(at_its_worst, sink):
            return False
        # Whoever silenced the parent after this one was raised had seen both.
        return all(silence.since > record.raised_at for silence in self._silences.covering(parent))
