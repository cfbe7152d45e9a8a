"""The links from Slurm jobs to runs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from alerter.daemon.rows import FileRecord, JobRecord, RunRecord
from alerter.slurm.job import TrackedJob
from alerter.slurm.names import ids_in, ids_of
from alerter.store import Store

_INTERRUPTED_STATES = ("TIMEOUT", "PREEMPTED", "NODE_FAIL")
_STORED_FIELDS = ("state", "raw_id", "cluster", "account", "submitted", "started", "work_dir", "logs")  # of a job


@dataclass(eq=False, slots=True)
class JobLink:
    job: TrackedJob
    heard_at: float  # seconds since the epoch
    run: str | None = None
    chained: bool = False  # that run began with an earlier job

    @property
    def started(self) -> float:
        return self.job.started or 0.0

    @property
    def log_keys(self) -> set[str]:
        """A log with one of these as its path, or as a job id in its name, belongs to the job."""
        return {*self.job.logs, *ids_of(self.job)}


def log_keys(path: str, log: FileRecord) -> set[str]:
    return {path, log.alias or path} | ids_in(path)


def continues_from(first_step: int, earlier: RunRecord) -> bool:
    """True if a launch starts where an earlier run ended: at one of its later saves, or just past its end."""
    if not earlier.step:
        return False
    return min(earlier.step / 2, earlier.last_save_step or earlier.step) <= first_step <= 1.1 * earlier.step + 100


class JobLinks:
    def __init__(self, store: Store) -> None:
        self._table = store.table("jobs", JobRecord)
        self._by_id: dict[str, JobLink] = {}
        self._by_log_key: dict[str, JobLink] = {}  # the latest job for each key
        self._by_run: dict[str, JobLink] = {}  # the latest job of each run
        self._by_successor: dict[str, JobLink] = {}
        self._ended_by_name: dict[tuple[str, str], dict[str, JobLink]] = defaultdict(dict)
        for record in sorted(self._table.values(), key=lambda record: record.heard_at):
            job = TrackedJob(**{name: getattr(record, name) for name in _STORED_FIELDS})
            self._index(JobLink(job, record.heard_at, record.run, record.chained))

    def __iter__(self) -> Iterator[JobLink]:
        return iter(list(self._by_id.values()))

    def get(self, job_id: str) -> JobLink | None:
        return self._by_id.get(job_id)

    def of_run(self, run_key: str) -> JobLink | None:
        """The run's latest job."""
        return self._by_run.get(run_key)

    def put(self, link: JobLink) -> None:
        fields = {name: getattr(link.job, name) for name in _STORED_FIELDS}
        record = JobRecord(**fields, heard_at=link.heard_at, run=link.run, chained=link.chained)
        self._table.put(link.job.state.id, record)
        self._index(link)

    def remove(self, gone: list[JobLink]) -> None:
        for link in gone:
            del self._by_id[link.job.state.id]
            self._table.delete(link.job.state.id)
        for index in (self._by_log_key, self._by_run, self._by_successor, self._ended_by_name):
            index.clear()
        for link in self:
            self._index(link)

    def owner(self, keys: set[str]) -> JobLink | None:
        owners = (self._by_log_key[key] for key in keys if key in self._by_log_key)
        return max(owners, key=lambda link: link.started, default=None)

    def is_superseded(self, link: JobLink) -> bool:
        """True if a later job has taken over its run."""
        return self._by_run.get(link.run or "", link) is not link

    def interrupted_before(self, link: JobLink) -> JobLink | None:
        """The interrupted job that this one was queued to continue."""
        earlier = self._by_successor.get(link.job.state.id)
        if earlier and earlier.job.state.successor == link.job.state.id and self._may_precede(earlier, link):
            return earlier if earlier.job.state.state in _INTERRUPTED_STATES else None
        return None

    def predecessors(self, link: JobLink, limit: int) -> list[JobLink]:
        """Of the last `limit` jobs of the same owner and name to end, those that it may continue, latest first."""
        ended = self._ended_by_name[link.job.state.user, link.job.state.name].values()
        earlier = (other for other in islice(reversed(ended), limit) if self._may_precede(other, link))
        return sorted(earlier, key=lambda other: -other.started)

    def _may_precede(self, earlier: JobLink, link: JobLink) -> bool:
        is_over = earlier.job.ended and earlier.started < link.started
        return is_over and earlier.run is not None and not self.is_superseded(earlier)

    def _index(self, link: JobLink) -> None:
        state = link.job.state
        self._by_id[state.id] = link
        if link.job.ended:
            self._ended_by_name[state.user, state.name][state.id] = link
        successor = state.successor if link.job.ended else None
        indexes = ((self._by_log_key, link.log_keys), (self._by_run, {link.run}), (self._by_successor, {successor}))
        for index, keys in indexes:
            for key in filter(None, keys):
                if key not in index or index[key].started <= link.started:
                    index[key] = link
