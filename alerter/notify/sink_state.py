"""What must be remembered about a sink across restarts: how long to leave it alone, its reports and its losses.

Times are in seconds since the epoch. A wait that is longer than any we set means that the clock was set back, and is
over.
"""

from collections.abc import Collection

from msgspec import Struct

from alerter.sinks.protocol import Bulletin
from alerter.store import Store

TABLE = "sinks"
MAX_RETRY_AFTER_S = 3600.0  # a longer Retry-After is capped at this
MAX_REPORTS = 50  # that wait for a sink that is down
REMEMBER_LOSS_S = 3600.0  # so that a sink that refuses one message in ten is reported once, not each time
_NEGLIGIBLE_S = 0.001  # times since the epoch are rounded

# Between the tries of a message that may have arrived. There are few, since each may be a duplicate, and they span
# hours, since each may have been lost in an outage.
UNCERTAIN_GAPS_S = (2.0, 10.0, 30.0, 300.0, 3600.0, 6 * 3600.0)


class UncertainSend(Struct):
    tries: int = 0
    due_at: float = 0.0


class Report(Struct, frozen=True):
    """A digest or a sweep's summary, which has yet to be sent."""

    title: str
    lines: list[str]


class SinkRecord(Struct, kw_only=True, omit_defaults=True):
    retry_at: float = 0.0  # as the server's Retry-After asked
    uncertain: dict[str, UncertainSend] = {}  # by subject
    loss: str | None = None  # why it last failed to get a message for good
    lost_at: float = 0.0
    reports: dict[str, Report] = {}  # by subject, oldest first


class SinkState:
    def __init__(self, store: Store, sink: str) -> None:
        self._table, self._sink = store.table(TABLE, SinkRecord), sink
        self._record = self._table.get(sink) or SinkRecord()

    @staticmethod
    def stored_sinks(store: Store) -> set[str]:
        return {sink for sink, _ in store.table(TABLE, SinkRecord).items()}

    def forget(self) -> None:
        self._table.delete(self._sink)

    def queue_report(self, subject: str, bulletin: Bulletin) -> None:
        """It replaces any on the same subject."""
        reports = self._record.reports | {subject: Report(bulletin.title, bulletin.lines)}
        self._record.reports = dict(list(reports.items())[-MAX_REPORTS:])
        self._save()

    def next_report(self) -> Bulletin | None:
        report = next(iter(self._record.reports.values()), None)
        return Bulletin(kind="digest", title=report.title, lines=report.lines) if report else None

    def forget_report(self, sent: object) -> None:
        if sent == self.next_report():
            del self._record.reports[next(iter(self._record.reports))]
            self._save()

    def note_retry_after(self, seconds: float, wall: float) -> None:
        self._record.retry_at = wall + min(seconds, MAX_RETRY_AFTER_S)
        self._save()

    def retry_wait_s(self, wall: float) -> float:
        return _remaining_s(self._record.retry_at, wall, MAX_RETRY_AFTER_S)

    def note_uncertain(self, subjects: Collection[str], wall: float) -> set[str]:
        """Postpone these subjects. Returns those that have had their last try."""
        exhausted = set()
        for subject in subjects:
            tries = self._record.uncertain.pop(subject, UncertainSend()).tries
            if tries < len(UNCERTAIN_GAPS_S):
                self._record.uncertain[subject] = UncertainSend(tries + 1, wall + UNCERTAIN_GAPS_S[tries])
            else:
                exhausted.add(subject)
        self._save()
        return exhausted

    def postponed(self, wall: float) -> dict[str, float]:
        """The subjects that must not be tried yet, each with the seconds that remain."""
        longest_s = UNCERTAIN_GAPS_S[-1]
        waits = {key: _remaining_s(send.due_at, wall, longest_s) for key, send in self._record.uncertain.items()}
        return {subject: wait_s for subject, wait_s in waits.items() if wait_s}

    def resume(self, waiting: Collection[str]) -> None:
        """The sink may work again, so nothing is postponed. Only the `waiting` subjects keep their count of tries."""
        uncertain = {key: UncertainSend(send.tries) for key, send in self._record.uncertain.items() if key in waiting}
        if uncertain != self._record.uncertain:
            self._record.uncertain = uncertain
            self._save()

    def note_loss(self, reason: str, wall: float) -> None:
        self._record.loss, self._record.lost_at = reason, wall
        self._save()

    def recent_loss(self, wall: float) -> str | None:
        return self._record.loss if abs(wall - self._record.lost_at) < REMEMBER_LOSS_S else None

    @property
    def has_uncertain(self) -> bool:
        return bool(self._record.uncertain)

    def _save(self) -> None:
        self._table.put(self._sink, self._record)


def _remaining_s(until: float, wall: float, longest_s: float) -> float:
    remaining_s = until - wall
    return remaining_s if _NEGLIGIBLE_S < remaining_s <= longest_s + _NEGLIGIBLE_S else 0.0
