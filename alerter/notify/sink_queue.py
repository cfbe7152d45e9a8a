"""One sink's outbox and conversations, which together decide its next message.

This is the base of `PeopleQueue` and `MachineQueue`. An incident's changes keep their order, and a sink that got an
incident also gets its resolution. There is no clock and no I/O here: `SinkSender` does the sending.
"""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from alerter.notify.conversations import Conversation, Conversations
from alerter.notify.drafts import Draft
from alerter.notify.incident_log import IncidentLog, IncidentRecord, WithheldReason
from alerter.notify.outbox import Outbox, OutboxEntry
from alerter.notify.routing import HEALTH_RULE
from alerter.notify.settings import NotifySettings
from alerter.notify.sink_state import SinkState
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
    state: SinkState
    _unstored: dict[str, Notification] = field(default_factory=dict)  # sent last, and not worth storing

    @abstractmethod
    def enqueue(self, record: IncidentRecord, wall: float, *, reminder: bool = False) -> None:
        """Queue the incident as it stands."""

    @abstractmethod
    def _choose(self, wall: float, deferred: set[str], postponed: Container[str]) -> OutgoingMessage | None: ...

    @abstractmethod
    def _subject(self, record: IncidentRecord) -> str: ...

    @abstractmethod
    def _reminder_gap_s(self, conversation: Conversation, record: IncidentRecord) -> float | None:
        """How long after its last alert an open incident is due for a reminder, or None for never."""

    @property
    def has_pending(self) -> bool:
        return bool(self.outbox or self._unstored or self.state.next_report())

    @property
    def is_slow_to_draft(self) -> bool:
        return False

    def is_following(self, record: IncidentRecord) -> bool:
        """True if the sink has been sent this incident, or has it queued."""
        incident_id = record.incident.id
        return incident_id in self.outbox or self.conversations.includes(self._subject(record), incident_id)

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

    def next_message(self, wall: float, deferred: set[str], postponed: Container[str]) -> OutgoingMessage | None:
        """What to send now. `deferred` subjects go only when nothing else is waiting, and `postponed` ones not yet."""
        last = self.state.next_report() or next(iter(self._unstored.values()), None)
        return self._choose(wall, deferred, postponed) or (OutgoingMessage(last, []) if last else None)

    def resume(self) -> None:
        """The sink may work again, so the messages that may not have arrived need wait no longer."""
        if self.state.has_uncertain:
            self.state.resume({entry.subject for entry in self.outbox})

    def delivered(self, outgoing: OutgoingMessage, receipt: Receipt | None, wall: float) -> None:
        self._forget_if_undrafted(outgoing)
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
        self._forget_if_undrafted(outgoing)
        for draft in outgoing.drafts:
            self._skip(draft, wall)
        self._note_loss(outgoing.drafts, f"a message was given up: {why}", why, wall)

    def assume_delivered(self, outgoing: OutgoingMessage, subjects: set[str], why: str, wall: float) -> None:
        """Stop trying these subjects. They may have arrived, so their reminders and resolutions are still sent."""
        self._forget_if_undrafted(outgoing)
        if drafts := [draft for draft in outgoing.drafts if draft.subject in subjects]:
            self.delivered(replace(outgoing, drafts=drafts), None, wall)
            self._note_loss(drafts, f"a message may not have arrived: {why}", why, wall)

    def _note_loss(self, drafts: list[Draft], loss: str, why: str, wall: float) -> None:
        """The loss of our own health report is not reported, since that report could be lost in turn."""
        for draft in drafts:
            self._note(draft, WithheldReason.UNDELIVERABLE, why)
        if not drafts or any(draft.incidents[0].rule != HEALTH_RULE for draft in drafts):
            self.state.note_loss(loss, wall)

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
        """In a full outbox, the oldest incident of a run that the sink has not been sent makes room."""
        if self.outbox.is_full:
            unsent = (old for old in self.outbox if not self.conversations.includes(old.subject, old.incident.id))
            if oldest := next((old for old in unsent if old.incident.rule != HEALTH_RULE), None):
                self.outbox.withdraw(oldest.incident.id)
                self.incident_log.note(oldest.incident.id, self.name, WithheldReason.OUTBOX_FULL)
                self.state.note_loss("its outbox was full, so the oldest messages were dropped", entry.time)
        self.outbox.add(entry)

    def _wants(self, draft: Draft) -> bool:
        try:
            return self.sink.wants(draft.message)
        except (Exception, SystemExit):  # if a plugin raises here, send: too much is better than too little
            return True

    def _forget_if_undrafted(self, outgoing: OutgoingMessage) -> None:
        self.state.forget_report(outgoing.message)
        oldest = next(iter(self._unstored), "")  # they are sent in order
        if self._unstored.get(oldest) is outgoing.message:
            del self._unstored[oldest]

    def _note(self, draft: Draft, reason: WithheldReason, detail: str = "") -> None:
        for entry in draft.entries:
            self.incident_log.note(entry.incident.id, self.name, reason, detail)

    def _note_told(self, draft: Draft, wall: float) -> None:
        for entry in draft.entries:
            self.incident_log.note_told(entry.incident.id, self.name, wall)
