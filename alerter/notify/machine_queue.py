"""The queue of a sink that a program reads: each change is sent by itself, in order."""

from collections.abc import Container
from dataclasses import dataclass, field
from itertools import takewhile

from msgspec.structs import replace

from alerter.notify.conversations import Conversation
from alerter.notify.drafts import Draft, draft_incident
from alerter.notify.incident_log import IncidentRecord
from alerter.notify.outbox import OutboxEntry
from alerter.notify.sink_queue import STALE_S, OutgoingMessage, SinkQueue
from alerter.sinks.protocol import Notification, Receipt

REPEAT_RESOLUTION_S = 300.0  # how long Alertmanager asks to be told again of a resolution, for a peer that missed it


@dataclass
class MachineQueue(SinkQueue):
    # Each with when it is next due.
    _resolutions_to_repeat: dict[str, tuple[float, Notification]] = field(default_factory=dict)

    def enqueue(self, record: IncidentRecord, wall: float, *, reminder: bool = False) -> None:
        self._resolutions_to_repeat.pop(record.incident.id, None)
        self._unstored.pop(record.incident.id, None)
        if self.outbox.is_full and record.incident.id in self.outbox:
            self._drop_superseded(self.outbox.about(record.incident.id)[0])
        entry = self._new_entry(record, wall, reminder=reminder)
        # The plot is not part of the public JSON, and is most of an entry's size.
        self._add(replace(entry, incident=replace(entry.incident, plot=None)))

    def enqueue_missing_resolutions(self, wall: float) -> None:
        """A sink that needs open incidents repeated also gets resolutions repeated for a while."""
        super().enqueue_missing_resolutions(wall)
        for incident_id, (due, resolution) in list(self._resolutions_to_repeat.items()):
            if abs(wall - resolution.time) > REPEAT_RESOLUTION_S or not self.sink.repeat_s:
                del self._resolutions_to_repeat[incident_id]
            elif wall >= due:
                self._unstored[incident_id] = resolution
                self._resolutions_to_repeat[incident_id] = wall + self.sink.repeat_s, resolution

    def _choose(self, wall: float, deferred: set[str], postponed: Container[str]) -> OutgoingMessage | None:
        while entry := self._oldest_except(deferred, postponed) or self._oldest_except(postponed):
            if wall - entry.time > STALE_S:
                entry = self._drop_superseded(entry)
            draft = draft_incident([entry], self.conversations.get(entry.subject))
            if self._wants(draft):
                return OutgoingMessage(draft.message, [draft])
            self._decline(draft, wall)
        return None

    def _oldest_except(self, *subjects: Container[str]) -> OutboxEntry | None:
        return next((entry for entry in self.outbox if not any(entry.subject in some for some in subjects)), None)

    def _drop_superseded(self, first: OutboxEntry) -> OutboxEntry:
        """Drop all but the last of an incident's entries before its resolution, and return that one."""
        entries = self.outbox.about(first.incident.id)
        *superseded, present = list(takewhile(lambda entry: not entry.is_resolution, entries)) or [first]
        self.outbox.remove(superseded)
        return present

    def _delivered_singly(self, draft: Draft, receipt: Receipt | None, wall: float) -> None:
        super()._delivered_singly(draft, receipt, wall)
        message = draft.message
        is_resolution = message.event == "resolved" and draft.subject not in self.outbox
        if self.sink.repeat_s and is_resolution and isinstance(message, Notification):
            self._resolutions_to_repeat[draft.subject] = wall + self.sink.repeat_s, replace(message, reminder=True)

    def _subject(self, record: IncidentRecord) -> str:
        return record.incident.id

    def _reminder_gap_s(self, conversation: Conversation, record: IncidentRecord) -> float | None:
        return self.sink.repeat_s
