"""The latest state of every incident, with which sinks got it or why not: what `alerter history` shows.

Open incidents are also held in memory. A resolved one is stored without its plot, which is most of its size.
"""

from collections.abc import Iterator
from enum import StrEnum

from msgspec import Struct, field
from msgspec.structs import replace

from alerter.model import Action, Incident, Severity
from alerter.store import Storage, Store

TABLE = "incidents"
KEEP_S = 90 * 86400  # longer than nearly any run
MAX_KEPT = 5000  # resolved incidents: a few megabytes


class RunGroup(Struct, frozen=True):
    """Runs that share one message per rule: a job array, or a watch with `group:`."""

    key: str
    name: str
    size: int


class WithheldReason(StrEnum):
    """Why a sink was not told."""

    NO_ROUTE = "no_route"
    BELOW_SEVERITY = "below_severity"
    OWN_FAILURE = "own_failure"
    SILENCED = "silenced"
    ABSORBED = "absorbed"
    QUIET_HOURS = "quiet_hours"
    DECLINED = "declined"
    UNDELIVERABLE = "undeliverable"
    OUTBOX_FULL = "outbox_full"
    SINK_REMOVED = "sink_removed"


ROUTER_REASONS = {
    WithheldReason.NO_ROUTE,
    WithheldReason.BELOW_SEVERITY,
    WithheldReason.OWN_FAILURE,
    WithheldReason.SILENCED,
    WithheldReason.ABSORBED,
}
"""The reasons that keep an incident out of an outbox. The others apply to an entry that is already in one."""


class Delivery(Struct, frozen=True, omit_defaults=True):
    """The delivery state of an incident for one sink. With nothing set, it is queued."""

    told_at: float | None = None  # when the sink first got it
    withheld: WithheldReason | None = None  # why the sink has not got the latest change
    detail: str = ""


class IncidentRecord(Struct, kw_only=True, omit_defaults=True):
    incident: Incident
    opened_at: float
    raised_at: float  # when it reached its present severity
    changed_at: float
    group: RunGroup | None = None
    acknowledged_by: str | None = None
    archived: str | None = None  # why it was only recorded, and offered to no sink
    about_sink: str | None = None  # it reports the failure of this sink, and so is not sent there
    from_history: bool = False  # it opened in lines that were there before alerter first looked
    deliveries: dict[str, Delivery] = field(default={}, name="outcomes")  # by sink

    @property
    def is_open(self) -> bool:
        return self.incident.status == "open" and self.archived is None

    @property
    def needs_attention(self) -> bool:
        return self.incident.severity > Severity.INFO and self.acknowledged_by is None

    @property
    def shared_subject(self) -> str:
        """The subject of its messages to people: the incident itself, or its rule across its group."""
        return f"{self.incident.rule}@{self.group.key}" if self.group else self.incident.id


class IncidentLog:
    def __init__(self, store: Store) -> None:
        self._table = store.table(TABLE, IncidentRecord, Storage.ON_DISK)
        self._open = {record.incident.id: record for record in self._table.values() if record.is_open}
        store.on_loss(self._save_open)

    def get(self, incident_id: str) -> IncidentRecord | None:
        return self._open.get(incident_id) or self._table.get(incident_id)

    def get_open(self, incident_id: str) -> IncidentRecord | None:
        return self._open.get(incident_id)

    def open_records(self) -> list[IncidentRecord]:
        return list(self._open.values())

    def closed_records(self) -> Iterator[IncidentRecord]:
        """Those that were offered to the sinks. They are read from the disk."""
        return (record for record in self._table.values() if not record.is_open and not record.archived)

    def add_change(
        self, incident: Incident, wall: float, group: RunGroup | None, about_sink: str | None
    ) -> IncidentRecord | None:
        """Store a change. Returns None for the resolution of an incident that was never open, which no sink needs."""
        record = self._open.get(incident.id)
        if not record and incident.status == "resolved":
            self.archive(incident, "it was over when it was first seen", wall)
            return None
        record = record or IncidentRecord(
            incident=incident, opened_at=wall, raised_at=wall, changed_at=wall, group=group, about_sink=about_sink
        )
        if incident.severity > record.incident.severity:
            record.raised_at, record.acknowledged_by = wall, None
        if group and record.group and group.key == record.group.key:
            record.group = group  # it may have grown; but an incident stays in the message that it began in
        record.incident, record.changed_at = incident, wall
        self._save(record)
        return record

    def refresh(self, incident: Incident) -> None:
        if (record := self._open.get(incident.id)) and record.incident.severity == incident.severity:
            record.incident = replace(incident, action=record.incident.action)
            self._save(record)

    def set_action(self, record: IncidentRecord, action: Action | None) -> None:
        if action != record.incident.action:
            record.incident = replace(record.incident, action=action)
            self._save(record)

    def archive(self, incident: Incident, why: str, wall: float) -> None:
        """Store an incident without notifying. One that was already offered to sinks keeps its record unchanged."""
        known = self.get(incident.id)
        if not known:
            self._save(IncidentRecord(incident=incident, opened_at=wall, raised_at=wall, changed_at=wall, archived=why))
        elif known.archived:
            self._save(replace(known, incident=incident))

    def acknowledge(self, incident_id: str, by: str) -> list[IncidentRecord]:
        """Acknowledge all that share the incident's message, and the one that absorbed it. Returns those changed."""
        if not (named := self.get(incident_id)):
            return []
        subjects = {it.shared_subject for it in (named, self.get_open(named.incident.absorbed_by or "")) if it}
        sharing = (record for record in self._open.values() if record.shared_subject in subjects)
        changed = [record for record in sharing if record.acknowledged_by is None]
        for record in changed:
            record.acknowledged_by = by
            self._save(record)
        return changed

    def note(self, incident_id: str, sink: str, reason: WithheldReason | None, detail: str = "") -> None:
        """Store why the sink is not getting the incident's latest change, or None if it is."""
        if record := self.get(incident_id):
            self._set_delivery(record, sink, Delivery(record.deliveries.get(sink, Delivery()).told_at, reason, detail))

    def note_told(self, incident_id: str, sink: str, wall: float) -> None:
        if not (record := self.get(incident_id)):
            return
        before = record.deliveries.get(sink, Delivery())
        # A silence may have begun while this was in flight. It no longer applies once the incident has resolved.
        stands = record.is_open and before.withheld in ROUTER_REASONS
        self._set_delivery(record, sink, Delivery(before.told_at or wall, before.withheld if stands else None))

    def prune(self, wall: float) -> None:
        past = [(record.changed_at, record.incident.id) for record in self._table.values() if not record.is_open]
        for place, (changed_at, key) in enumerate(sorted(past, reverse=True)):
            if place >= MAX_KEPT or wall - changed_at > KEEP_S:
                self._table.delete(key)

    def _set_delivery(self, record: IncidentRecord, sink: str, delivery: Delivery) -> None:
        if delivery != record.deliveries.get(sink):
            record.deliveries[sink] = delivery
            self._save(record)

    def _save_open(self) -> None:
        for record in self.open_records():
            self._save(record)

    def _save(self, record: IncidentRecord) -> None:
        if record.is_open:
            self._open[record.incident.id] = record
        else:
            self._open.pop(record.incident.id, None)
            record = replace(record, incident=replace(record.incident, plot=None))
        self._table.put(record.incident.id, record)
