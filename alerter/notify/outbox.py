"""The stored queue of one sink, oldest first.

An entry leaves only when it is delivered, superseded by a later one for its incident, or dropped for a recorded reason.
"""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from alerter.model import Incident
from alerter.notify.incident_log import RunGroup
from alerter.store import Store

_TABLE = "outbox"
MAX_ENTRIES = 50_000  # for each sink: the most runs that are followed can open and resolve two incidents each at once


class OutboxEntry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An incident as it stood at one change. The message that it becomes depends on what the sink has by then."""

    sink: str
    number: int  # orders the entries of one sink
    subject: str  # entries with the same subject belong to one conversation
    incident: Incident
    time: float
    opened_at: float
    waiting_since: float  # earlier than `time` if it superseded another
    group: RunGroup | None = None
    acknowledged: bool = False
    reminder: bool = False

    @property
    def key(self) -> str:
        return f"{self.sink}/{self.number:012}"

    @property
    def is_resolution(self) -> bool:
        return self.incident.status == "resolved"


class Outbox:
    def __init__(self, store: Store, sink: str) -> None:
        self._table = store.table(_TABLE, OutboxEntry)
        self._entries: dict[int, OutboxEntry] = {}
        self._by_incident: dict[str, dict[int, OutboxEntry]] = {}
        self.next_number = 0
        stored = (entry for entry in self._table.values() if entry.sink == sink)
        for entry in sorted(stored, key=lambda entry: entry.number):
            self._index(entry)

    @staticmethod
    def stored_sinks(store: Store) -> set[str]:
        return {entry.sink for entry in store.table(_TABLE, OutboxEntry).values()}

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[OutboxEntry]:
        return iter(self._entries.values())

    def __contains__(self, incident_id: str) -> bool:
        return incident_id in self._by_incident

    @property
    def is_full(self) -> bool:
        return len(self._entries) >= MAX_ENTRIES

    def about(self, incident_id: str) -> list[OutboxEntry]:
        return list(self._by_incident.get(incident_id, {}).values())

    def add(self, entry: OutboxEntry) -> None:
        self._index(entry)
        self._table.put(entry.key, entry)

    def remove(self, entries: Iterable[OutboxEntry]) -> None:
        """Entries that were already removed are ignored."""
        for entry in entries:
            if not self._entries.pop(entry.number, None):
                continue
            self._table.delete(entry.key)
            siblings = self._by_incident[entry.incident.id]
            del siblings[entry.number]
            if not siblings:
                del self._by_incident[entry.incident.id]

    def withdraw(self, incident_id: str) -> None:
        self.remove(self.about(incident_id))

    def _index(self, entry: OutboxEntry) -> None:
        self._entries[entry.number] = entry
        self._by_incident.setdefault(entry.incident.id, {})[entry.number] = entry
        self.next_number = entry.number + 1
