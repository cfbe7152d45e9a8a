"""What one sink has been sent. A conversation lasts from a subject's opening to its resolution."""

from collections.abc import Iterator

from msgspec import Struct

from alerter.model import Severity
from alerter.sinks.protocol import Receipt
from alerter.store import Store

_TABLE = "threads"


class Conversation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    sink: str
    subject: str
    members: frozenset[str]  # the ids of its incidents: one, unless the subject is a group's
    severity: Severity
    announced: int  # how many members it had at its last alert
    alerted_at: float  # the last opening, escalation or reminder
    reminders: int = 0  # since the opening or the last escalation
    summarised: bool = False  # it was only named in a summary, and has no message of its own
    receipt: Receipt = {}
    actions: frozenset[str] = frozenset()  # what it has been told of its members' actions

    @property
    def key(self) -> str:
        return f"{self.sink}/{self.subject}"


class Conversations:
    def __init__(self, store: Store, sink: str) -> None:
        self._table = store.table(_TABLE, Conversation)
        self._by_subject = {
            conversation.subject: conversation for conversation in self._table.values() if conversation.sink == sink
        }

    @staticmethod
    def stored_sinks(store: Store) -> set[str]:
        return {conversation.sink for conversation in store.table(_TABLE, Conversation).values()}

    def __iter__(self) -> Iterator[Conversation]:
        return iter(self._by_subject.values())

    def get(self, subject: str) -> Conversation | None:
        return self._by_subject.get(subject)

    def includes(self, subject: str, incident_id: str) -> bool:
        return subject in self._by_subject and incident_id in self._by_subject[subject].members

    def put(self, conversation: Conversation) -> None:
        self._by_subject[conversation.subject] = conversation
        self._table.put(conversation.key, conversation)

    def close(self, subject: str) -> None:
        if conversation := self._by_subject.pop(subject, None):
            self._table.delete(conversation.key)
