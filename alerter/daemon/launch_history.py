"""The profiles of earlier launches, which each run's monitor is given to compare its own with."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from operator import attrgetter

from alerter.daemon.clock import DaemonClock
from alerter.daemon.rows import LaunchRecord
from alerter.observations.launches import LaunchProfile
from alerter.run.same_work import likenesses
from alerter.run.view import RunView
from alerter.store import Store

TABLE = "launches"
KEEP_S = 90 * 86400
MAX_KEPT = 1000  # about 3 MB
MAX_OF_A_NAME = 100  # so that one large sweep does not push out all else


class LaunchHistory:
    def __init__(self, store: Store, clock: DaemonClock) -> None:
        self._table, self._clock = store.table(TABLE, LaunchRecord), clock
        self._by_likeness: dict[str, dict[str, LaunchRecord]] = defaultdict(dict)
        self._answers: dict[frozenset[str], list[LaunchProfile]] = {}  # `like` is asked at every read
        self.prune()

    def like(self, run: RunView) -> list[LaunchProfile]:
        """Those of a like name, oldest first."""
        wanted = likenesses(run.name, run.job.name if run.job else "")
        if wanted not in self._answers:
            alike = {key: record for name in wanted for key, record in self._by_likeness[name].items()}
            self._answers[wanted] = [
                record.profile for record in sorted(alike.values(), key=attrgetter("first_seen_at"))
            ]
        return self._answers[wanted]

    def remember(self, profiles: Iterable[LaunchProfile], seen_at: float) -> None:
        """`seen_at` is when their logs were last written."""
        for profile in profiles:
            known = self._table.get(profile.id)
            if known is None or known.profile != profile:
                record = LaunchRecord(profile, known.first_seen_at if known else seen_at, seen_at)
                self._table.put(profile.id, record)
                self._index(record)

    def prune(self) -> None:
        self._by_likeness.clear()
        self._answers.clear()
        kept: Counter[frozenset[str]] = Counter()
        for record in sorted(self._table.values(), key=attrgetter("seen_at"), reverse=True):
            name = likenesses(record.profile.run, record.profile.job_name)
            if self._clock.wall - record.seen_at > KEEP_S or kept[name] >= MAX_OF_A_NAME or kept.total() >= MAX_KEPT:
                self._table.delete(record.profile.id)
            else:
                kept[name] += 1
                self._index(record)

    def _index(self, record: LaunchRecord) -> None:
        for name in likenesses(record.profile.run, record.profile.job_name):
            alike = self._by_likeness[name]
            alike[record.profile.id] = record
            if len(alike) > MAX_OF_A_NAME:  # a sweep must not wait for the next pruning
                del alike[min(alike, key=lambda key: alike[key].seen_at)]
        self._answers.clear()
