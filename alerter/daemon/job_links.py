"""The stored links from Slurm jobs to runs."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from alerter.daemon.run import FileRecord
from alerter.monitor.overview import Overview
from alerter.slurm.names import ids_in, ids_of
from alerter.slurm.tracker import TrackedJob
from alerter.store import Store

_INTERRUPTED_STATES = ("TIMEOUT", "PREEMPTED", "NODE_FAIL")


class JobLink(Struct):
    job: TrackedJob
    heard_at: float  # seconds since the epoch
    run: str | None = None
    chained: bool = False  # that run began with an earlier job

    @property
    def started(self) -> float:
        return self.job.listed.started or 0.0

    @property
    def log_keys(self) -> set[str]:
        """A log with one of these as its path, or as a job id in its name, belongs to the job."""
        return {*self.job.details.logs, *ids_of(self.job.listed)}

    def has_successor(self, later: "JobLink") -> bool:
        """True if this job was interrupted and `later` was queued to continue it."""
        return self.job.state.successor == later.job.state.id and self.job.state.state in _INTERRUPTED_STATES


def log_keys(path: str, log: FileRecord) -> set[str]:
    return {path, log.alias or path} | ids_in(path)


def continues_from(first_step: int | None, earlier: Overview | None) -> bool:
    """True if a launch starts where an earlier run ended: at one of its later saves, or just past its end."""
    if not first_step or not earlier or not earlier.step:
        return False
    return min(earlier.step / 2, earlier.last_save_step or earlier.step) <= first_step <= 1.1 * earlier.step + 100


class JobLinks:
    def __init__(self, store: Store) -> None:
        self._table = store.table("jobs", JobLink)
        self._by_id: dict[str, JobLink] = {}
        self._by_log_key: dict[str, JobLink] = {}  # the latest job for each key
        self._by_run: dict[str, JobLink] = {}  # the latest job of each
        self._by_name: dict[tuple[str, str], dict[str, JobLink]] = defaultdict(dict)
        for link in self._table.values():
            self._index(link)

    def __iter__(self) -> Iterator[JobLink]:
        return iter(list(self._by_id.values()))

    def get(self, job_id: str) -> JobLink | None:
        return self._by_id.get(job_id)

    def put(self, link: JobLink) -> None:
        self._table.put(link.job.state.id, link)
        self._index(link)

    def remove(self, gone: list[JobLink]) -> None:
        for link in gone:
            del self._by_id[link.job.state.id]
            self._table.delete(link.job.state.id)
        for index in (self._by_log_key, self._by_run, self._by_name):
            index.clear()
        for link in self:
            self._index(link)

    def owner(self, log_keys: set[str]) -> JobLink | None:
        owners = (self._by_log_key[key] for key in log_keys if key in self._by_log_key)
        return max(owners, key=lambda link: link.started, default=None)

    def is_superseded(self, link: JobLink) -> bool:
        """True if a later job has taken over its run."""
        return self._by_run.get(link.run or "", link) is not link

    def predecessors(self, link: JobLink) -> list[JobLink]:
        """Earlier, ended jobs of the same owner and name that no job continues yet, latest first."""
        same_name = self._by_name[link.job.state.user, link.job.state.name].values()
        earlier = [t for t in same_name if t.run and t.job.ended and t.started < link.started]
        return sorted((t for t in earlier if not self.is_superseded(t)), key=lambda t: -t.started)

    def _index(self, link: JobLink) -> None:
        self._by_id[link.job.state.id] = self._by_name[link.job.state.user, link.job.state.name][link.job.state.id] = (
            link
        )
        for index, keys in ((self._by_log_key, link.log_keys), (self._by_run, {link.run} if link.run else set())):
            for key in keys:
                if key not in index or index[key].started <= link.started:
                    index[key] = link
