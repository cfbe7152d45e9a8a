"""Silences keep matching incidents from the sinks that people read, for a while. Machines still get them."""

import os
from fnmatch import fnmatchcase

from msgspec import Struct

from alerter.model import Incident, Severity
from alerter.notify.incident_log import IncidentRecord
from alerter.notify.paths import names_file
from alerter.store import Store

TABLE = "silences"


class Silence(Struct, frozen=True, kw_only=True):
    """Covers the incidents that meet all of its conditions."""

    id: str
    since: float
    until: float | None  # None: for ever
    by: str = ""
    run: str | None = None  # a glob on the name of the run or of its group, or on its file
    path: str | None = None  # `run` as a resolved path, from where it was typed
    run_key: str | None = None  # exactly one run; `run` then only names it
    rule: str | None = None
    up_to: Severity = Severity.CRITICAL  # a silence made from an incident lets a rise in severity through

    def has_ended(self, wall: float) -> bool:
        return self.until is not None and self.until <= wall

    def covers(self, record: IncidentRecord) -> bool:
        incident = record.incident
        if incident.severity > self.up_to or self.rule not in (None, incident.rule):
            return False
        if self.run_key:
            return self.run_key == incident.run_key
        if self.run:
            names = incident.run, incident.file, record.group.name if record.group else None
            if any(name == self.run or fnmatchcase(name, self.run) for name in names if name):
                return True
            return any(names_file(glob, file) for glob in (self.run, self.path) if glob for file in _files(incident))
        return True


def _files(incident: Incident) -> list[str]:
    """`X.out` and `X.err` are one run, so to name either is to name both."""
    if not incident.file:
        return []
    stem, suffix = os.path.splitext(incident.file)
    return [f"{stem}.out", f"{stem}.err"] if suffix in (".out", ".err") else [incident.file]


class Silences:
    """The active silences. Each applies until `expire` or `remove` ends it."""

    def __init__(self, store: Store) -> None:
        self._table = store.table(TABLE, Silence)
        self._by_id = dict(self._table.items())

    def add(self, silence: Silence) -> None:
        self._by_id[silence.id] = silence
        self._table.put(silence.id, silence)

    def remove(self, silence_id: str) -> None:
        self._by_id.pop(silence_id, None)
        self._table.delete(silence_id)

    def expire(self, wall: float) -> bool:
        """True if any ended."""
        ended = [silence.id for silence in self._by_id.values() if silence.has_ended(wall)]
        for silence_id in ended:
            self.remove(silence_id)
        return bool(ended)

    def covering(self, record: IncidentRecord) -> list[Silence]:
        return [silence for silence in self._by_id.values() if silence.covers(record)]
