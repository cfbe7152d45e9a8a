"""One sink's outbox and conversations, which together decide its next message.

This is the base of `PeopleQueue` and `MachineQueue`. An incident's changes keep their order, and a sink that got an
incident also gets its resolution. There is no clock and no I/O here: `SinkSender` does the sending.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from alerter.notify.conversations import Conversation, Conversations
from alerter.notify.drafts import Draft
from alerter.notify.incident_log import IncidentLog, IncidentRecord, WithheldReason
from alerter.notify.outbox import Outbox, OutboxEntry
from alerter.notify.settings import NotifySettings
from alerter.sinks.protocol import Bulletin, Notification, Receipt, Sink

STALE_S = 600.0  # after this long in the outbox, only an incident's current state is worth sending


class OutgoingMessage(Struct, frozen=True):
    """One message, and the drafts that it covers."""

    message: Notification | Bulletin
    drafts: list[Draft]

    @property
    def subjects(self) -> set[str]:
        return {draft.subject for draft in self.drafts}


@dataclass
class SinkQueue(ABC):
    name: str
    sink: Sink
    settings: NotifySettings
    incident_log: IncidentLog
    outbox: Outbox
    conversations: Conversations
    _unstored: dict[str, Notification | Bulletin] = field(default_factory=dict)  # sent last, and not worth storing

    @abstractmethod
    def enqueue(self, record: IncidentRecord, wall: float, *, reminder: bool = False) -> None:
        """Queue the incident as it stands."""

    @abstractmethod
    def _choose(self, wall: float, deferred: set[str]) -> OutgoingMessage | None: ...

    @abstractmethod
    def _subject(self, record: IncidentRecord) -> str: ...

    @abstractmethod
    def _reminder_gap_s(self, conversation: Conversation, record: IncidentRecord) -> float | None:
        """How long after its last alert an open incident is due for a reminder, or None for never."""

    @property
    def has_pending(self) -> bool:
        return bool(self.outbox or self._unstored)

    def is_following(self, record: IncidentRecord) -> bool:
        """True if the sink has been sent this incident, or has it queued."""
        return (
            self.conversations.includes(self._subject(record), record.incident.id) or record.incident.id in self.outbox
        )

    def due_reminders(self, wall: float) -> Iterator[IncidentRecord]:
        for conversation in self.conversations:
            for record in filter(None, map(self.incident_log.get_open, conversation.members)):
                gap_s = self._reminder_gap_s(conversation, record)
                waited_s = abs(wall - conversation.alerted_at)  # the clock may have been set back
                if gap_s is not None and waited_s >= gap_s and record.incident.id not in self.outbox:
                    yield record

    def enqueue_missing_resolutions(self, wall: float) -> None:
        """An opening that was withdrawn in flight may have arrived all the same, and then needs its resolution."""
        for conversation in list(self.conversations):
            if any(self.incident_log.get_open(member) or member in self.outbox for member in conversation.members):
                continue
            record = self.incident_log.get(min(conversation.members))
            if record and self._subject(record) == conversation.subject:
                self.enqueue(record, wall)
            else:
                self.conversations.close(conversation.subject)

    def next_message(self, wall: float, deferred: set[str]) -> OutgoingMessage | None:
        """What to send now. The `deferred` subjects go only when nothing else is waiting."""
        return self._choose(wall, deferred) or next(
            (OutgoingMessage(message, []) for message in self._unstored.values()), None
        )

    def delivered(self, outgoing: OutgoingMessage, receipt: Receipt | None, wall: float) -> None:
        self._forget_unstored(outgoing)
        for draft in outgoing.drafts:
            self._note_told(draft, wall)
            if outgoing.message is draft.message:
                self._delivered_singly(draft, receipt, wall)
            else:
                self._delivered_in_summary(draft, wall)

    def partly_delivered(self, outgoing: OutgoingMessage, receipt: Receipt, wall: float) -> None:
        """Keep the entries, and store the receipt so that the next try does not repeat the part that arrived."""
        for draft in outgoing.drafts:
            if outgoing.message is not draft.message:
                continue
            self._note_told(draft, wall)
            begun = draft.conversation if draft.message.event != "opened" else None
            self.conversations.put(replace(begun, receipt=receipt) if begun else draft.next_conversation(receipt, wall))

    def undeliverable(self, outgoing: OutgoingMessage, why: str, wall: float) -> None:
        self._forget_unstored(outgoing)
        for draft in outgoing.drafts:
            self._skip(draft, wall)
            self._note(draft, WithheldReason.UNDELIVERABLE, why)

    def _delivered_singly(self, draft: Draft, receipt: Receipt | None, wall: float) -> None:
        if draft.is_resolution:
            self.conversations.close(draft.subject)
        else:
            self.conversations.put(draft.next_conversation(receipt, wall))
            if draft.is_over:
                return  # that was only the opening: the same entries now make the resolution
        self.outbox.remove(draft.entries)

    def _delivered_in_summary(self, draft: Draft, wall: float) -> None:
        if draft.is_over:
            self.conversations.close(draft.subject)
        else:
            summarised = not draft.conversation or draft.conversation.summarised
            self.conversations.put(replace(draft.next_conversation(None, wall), summarised=summarised))
            if draft.message.receipt and not any(entry.reminder for entry in draft.entries):
                return  # its own message is still to be edited
        self.outbox.remove(draft.entries)

    def _decline(self, draft: Draft, wall: float) -> None:
        self._skip(draft, wall)
        if not draft.conversation:  # a small update that a sink declines is not worth recording
            self._note(draft, WithheldReason.DECLINED)

    def _skip(self, draft: Draft, wall: float) -> None:
        """Drop the draft's entries. An existing conversation continues as if they had been delivered."""
        self.outbox.remove(draft.entries)
        if draft.is_over:
            self.conversations.close(draft.subject)
        elif conversation := self.conversations.get(draft.subject):
            self.conversations.put(
                replace(draft.next_conversation(conversation.receipt, wall), summarised=conversation.summarised)
            )

    def _new_entry(self, record: IncidentRecord, wall: float, *, reminder: bool) -> OutboxEntry:
        return OutboxEntry(
            sink=self.name,
            number=self.outbox.next_number,
            subject=self._subject(record),
            incident=record.incident,
            time=wall,
            opened_at=record.opened_at,
            waiting_since=wall,
            group=record.group,
            acknowledged=record.acknowledged_by is not None,
            reminder=reminder,
        )

    def _add(self, entry: OutboxEntry) -> None:
        """In a full outbox, the oldest incident that the sink has not heard of makes room."""
        if self.outbox.is_full:
            unheard = (old for old in self.outbox if not self.conversations.includes(old.subject, old.incident.id))
            if oldest := next(unheard, None):
                self.outbox.withdraw(oldest.incident.id)
                self.incident_log.note(oldest.incident.id, self.name, WithheldReason.OUTBOX_FULL)
        self.outbox.add(entry)

    def _wants(self, draft: Draft) -> bool:
        try:
            return self.sink.wants(draft.message)
        except (Exception, SystemExit):  # if a plugin raises here, send: too much is better than too little
            return True

    def _forget_unstored(self, outgoing: OutgoingMessage) -> None:
        if not outgoing.drafts:
            self._unstored = {
                key: message for key, message in self._unstored.items() if message is not outgoing.message
            }

    def _note(self, draft: Draft, reason: WithheldReason, detail: str = "") -> None:
        for entry in draft.entries:
            self.incident_log.note(entry.incident.id, self.name, reason, detail)

    def _note_told(self, draft: Draft, wall: float) -> None:
        for entry in draft.entries:
            self.incident_log.note_told(entry.incident.id, self.name, wall)
