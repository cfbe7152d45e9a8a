"""Builds a sink's next message from its outbox entries and what it has already been sent.

A subject with no conversation is always drafted as `opened`, even if it has resolved by now. Its entries then stay in
the outbox, and are next drafted as `resolved`. A sink that can edit gets both at once: see `as_already_resolved`.
"""

from msgspec import Struct
from msgspec.structs import replace

from alerter.model import ChangeKind, Incident, Severity
from alerter.notify import wording
from alerter.notify.conversations import Conversation
from alerter.notify.incident_log import IncidentLog, RunGroup
from alerter.notify.outbox import OutboxEntry
from alerter.sinks.protocol import Bulletin, Notification, Receipt
from alerter.sinks.wording import ended

GROUP_GROWTH = 2  # a group alerts again each time that it has doubled: at most 6 messages for a sweep of 60


class Draft(Struct, frozen=True):
    entries: list[OutboxEntry]  # all of one subject
    conversation: Conversation | None
    incidents: list[Incident]  # as they stand
    severity: Severity
    message: Notification | Bulletin

    @property
    def subject(self) -> str:
        return self.entries[0].subject

    @property
    def is_over(self) -> bool:
        return all(incident.status == "resolved" for incident in self.incidents)

    @property
    def is_resolution(self) -> bool:
        """True if the message reports the resolution."""
        if isinstance(self.message, Notification):
            return self.message.incident.status == "resolved"
        return self.message.event == "resolved"

    @property
    def is_alert(self) -> bool:
        """True if the message asks for attention, rather than only updating the reader."""
        return self.message.event == "opened" or self.message.escalated or self.message.reminder

    @property
    def is_edit(self) -> bool:
        """True if the sink can show this by editing the message that it already posted."""
        return bool(self.message.receipt) and not self.is_alert

    def next_conversation(self, receipt: Receipt | None, wall: float) -> Conversation:
        """The conversation's state after this is delivered."""
        members = frozenset(incident.id for incident in self.incidents)
        receipt = receipt or self.message.receipt
        actions = _action_news(self.incidents)
        if self.conversation and not self.is_alert:
            return replace(self.conversation, members=members, severity=self.severity, receipt=receipt, actions=actions)
        return Conversation(
            sink=self.entries[0].sink,
            subject=self.subject,
            members=members,
            severity=self.severity,
            announced=len(members),
            alerted_at=wall,
            reminders=self.conversation.reminders + 1 if self.conversation and self.message.reminder else 0,
            receipt=receipt,
            actions=actions,
        )


def draft_incident(entries: list[OutboxEntry], conversation: Conversation | None) -> Draft:
    entry = entries[-1]
    incident = entry.incident
    escalated = reminder = False
    if conversation and not entry.is_resolution:
        escalated = incident.severity > conversation.severity
        reminder = entry.reminder and not escalated
    action_news = _has_action_news([incident], conversation)
    event = _event(conversation, over=entry.is_resolution, needs_own_message=escalated or reminder or action_news)
    message = Notification(
        event=event,
        incident=_as_open(incident) if event == "opened" else incident,
        time=entry.time if conversation or not entry.is_resolution else entry.opened_at,
        opened_at=entry.opened_at,
        escalated=escalated,
        reminder=reminder,
        acknowledged=entry.acknowledged,
        action_news=action_news,
        receipt=conversation.receipt if conversation else {},
    )
    return Draft(entries, conversation, [incident], incident.severity, message)


def as_already_resolved(opening: Draft) -> Draft:
    """Turn the opening of an incident that has since resolved into one message that shows both."""
    entry = opening.entries[-1]
    return replace(opening, message=replace(opening.message, incident=entry.incident, time=entry.time))


def draft_group(
    group: RunGroup, entries: list[OutboxEntry], conversation: Conversation | None, incident_log: IncidentLog
) -> Draft:
    incidents = _members(entries, conversation, incident_log)
    still_open = [incident for incident in incidents if incident.status == "open"]
    severity = max(incident.severity for incident in still_open or incidents)
    escalated = reminder = False
    if conversation and still_open:
        escalated = severity > conversation.severity or len(incidents) >= GROUP_GROWTH * conversation.announced
        reminder = not escalated and any(entry.reminder for entry in entries)
    event = _event(conversation, over=not still_open, needs_own_message=True)
    message = Bulletin(
        kind="group",
        title=wording.group_title(group, incidents),
        lines=[*wording.listing(incidents), *wording.group_commands(group, still_open)],
        severity=severity,
        incidents=incidents,
        event=event,
        escalated=escalated,
        reminder=reminder,
        action_news=_has_action_news(incidents, conversation),
        receipt=conversation.receipt if conversation else {},
    )
    return Draft(entries, conversation, incidents, severity, message)


def summarise(drafts: list[Draft]) -> Bulletin:
    """Many drafts in one message, each incident as it now stands."""
    incidents = wording.by_urgency(incident for draft in drafts for incident in draft.incidents)
    unrecovered = [incident.severity for incident in incidents if incident.status == "open" or ended(incident)]
    return Bulletin(
        kind="summary",
        title=wording.summary_title(incidents),
        lines=wording.listing(incidents),
        severity=max(unrecovered, default=Severity.INFO),
        incidents=incidents,
        event="resolved" if all(draft.message.event == "resolved" for draft in drafts) else "opened",
        reminder=all(draft.message.reminder for draft in drafts),
    )


def _event(conversation: Conversation | None, *, over: bool, needs_own_message: bool) -> ChangeKind:
    """A subject that was only listed in a summary is `opened` again when it gets its first own message."""
    if not conversation:
        return "opened"
    if over:
        return "resolved"
    return "opened" if conversation.summarised and needs_own_message else "updated"


def _action_news(incidents: list[Incident]) -> frozenset[str]:
    return frozenset(it.action.text for it in incidents if it.action and it.action.is_news)


def _has_action_news(incidents: list[Incident], conversation: Conversation | None) -> bool:
    return conversation is not None and not _action_news(incidents) <= conversation.actions


def _as_open(incident: Incident) -> Incident:
    return replace(incident, status="open", end_line=None, resolution="", closure=None)


def _members(
    entries: list[OutboxEntry], conversation: Conversation | None, incident_log: IncidentLog
) -> list[Incident]:
    """The latest incident of each run."""
    fresh = {entry.incident.id: entry for entry in entries}
    earlier = filter(None, map(incident_log.get, conversation.members - fresh.keys())) if conversation else ()
    dated = [(record.opened_at, record.incident) for record in earlier]
    dated += [(entry.opened_at, entry.incident) for entry in entries]
    dated.sort(key=lambda pair: (pair[1].status == "open", pair[0]))
    by_run = {incident.run_key or incident.id: incident for _, incident in dated}
    return wording.by_urgency(by_run.values())
