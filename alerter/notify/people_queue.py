"""The queue of a sink that people read. It holds one entry for each incident: the latest."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass

from msgspec.structs import replace

from alerter.model import Severity
from alerter.notify import wording
from alerter.notify.conversations import Conversation
from alerter.notify.drafts import Draft, as_already_resolved, draft_group, draft_incident, summarise
from alerter.notify.incident_log import IncidentRecord, WithheldReason
from alerter.notify.outbox import OutboxEntry
from alerter.notify.sink_queue import STALE_S, OutgoingMessage, SinkQueue
from alerter.sinks.wording import deserves_new_message, ended

MAX_SINGLE_MESSAGES = 5  # more messages than this at once are a flood
LARGE_GROUP = 100  # incidents: drafting a group's message reads them all
MAX_REMINDER_GAP_S = 86400.0


@dataclass
class PeopleQueue(SinkQueue):
    _all_held: bool = False  # quiet hours hold every entry, so nothing is drafted until they end or one is added

    @property
    def is_slow_to_draft(self) -> bool:
        oldest = next(iter(self.outbox), None)
        conversation = self.conversations.get(oldest.subject) if oldest else None
        return conversation is not None and len(conversation.members) > LARGE_GROUP

    def enqueue(self, record: IncidentRecord, wall: float, *, reminder: bool = False) -> None:
        entry = self._new_entry(record, wall, reminder=reminder)
        for earlier in self.outbox.about(record.incident.id):
            still_reminds = entry.reminder or (earlier.reminder and not entry.acknowledged)
            entry = replace(entry, waiting_since=earlier.waiting_since, reminder=still_reminds)
        self.outbox.withdraw(record.incident.id)
        self._add(entry)
        self._all_held = False

    def _choose(self, wall: float, deferred: set[str], postponed: Container[str]) -> OutgoingMessage | None:
        """Alerts go first, the most severe first, and edits go last. A flood becomes a summary."""
        drafts = [draft for draft in self._wanted_drafts(wall) if draft.subject not in postponed]
        drafts = [draft for draft in drafts if draft.subject not in deferred] or drafts
        drafts.sort(key=lambda draft: (draft.is_alert, draft.severity), reverse=True)
        posts = [draft for draft in drafts if not draft.is_edit]
        single = [draft for draft in posts if not _belongs_in_summary(draft, wall)]
        if len(single) > MAX_SINGLE_MESSAGES or (posts and not single):
            named = posts[: wording.MAX_NAMES]
            return OutgoingMessage(summarise(named), named)
        return next((OutgoingMessage(draft.message, [draft]) for draft in single or drafts), None)

    def _wanted_drafts(self, wall: float) -> list[Draft]:
        quiet = self.settings.is_quiet(wall)
        if quiet and self._all_held:
            return []
        by_subject = defaultdict(list)
        for entry in self.outbox:
            by_subject[entry.subject].append(entry)
        wanted = []
        for draft in map(self._draft, by_subject.values()):
            if _adds_nothing(draft) or not self._wants(draft):
                self._decline(draft, wall)
            elif quiet and draft.severity < Severity.CRITICAL:
                self._note(draft, WithheldReason.QUIET_HOURS)
            else:
                wanted.append(draft)
        self._all_held = not wanted
        return wanted

    def _draft(self, entries: list[OutboxEntry]) -> Draft:
        latest = entries[-1]
        conversation = self.conversations.get(latest.subject)
        if latest.group:
            return draft_group(latest.group, entries, conversation, self.incident_log)
        draft = draft_incident(entries, conversation)
        # An incident that closed because its run ended still deserves an alert, so it opens like any other.
        came_and_went = not conversation and latest.is_resolution and not ended(latest.incident)
        return as_already_resolved(draft) if came_and_went and self.sink.edits else draft

    def _subject(self, record: IncidentRecord) -> str:
        return record.shared_subject

    def _reminder_gap_s(self, conversation: Conversation, record: IncidentRecord) -> float | None:
        if record.incident.severity < Severity.CRITICAL or not record.needs_attention or _job_has_ended(record):
            return None
        doubled: float = self.settings.remind_after * 2 ** min(conversation.reminders, 32)
        return min(doubled, max(MAX_REMINDER_GAP_S, self.settings.remind_after))


def _belongs_in_summary(draft: Draft, wall: float) -> bool:
    """True if it has resolved without a message of its own: it waited too long, or was only in a summary."""
    if not draft.is_over:
        return False
    if draft.conversation:
        return draft.conversation.summarised
    return all(wall - entry.waiting_since > STALE_S for entry in draft.entries)


def _adds_nothing(draft: Draft) -> bool:
    """True for the resolution of good news, or a small update of something that has no message of its own."""
    if draft.message.event == "resolved" and draft.incidents[0].traits.is_good_news:
        return True
    return draft.conversation is not None and draft.conversation.summarised and not deserves_new_message(draft.message)


def _job_has_ended(record: IncidentRecord) -> bool:
    job = record.incident.job
    return job.state != "RUNNING" if job else record.incident.traits.is_death
