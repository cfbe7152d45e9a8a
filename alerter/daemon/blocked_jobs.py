"""Gives a run to each queued job that cannot start, so that its watch's rules judge it.

Such a job has no log yet. Its run lasts only while it is in the queue: if it does start, it is found as any job is.
"""

from collections.abc import Callable, Iterable

from alerter.config.watch import Watch
from alerter.daemon.driver import MonitorDriver
from alerter.daemon.runs import RunRegistry
from alerter.observations.queue import blocker_of
from alerter.slurm.job import TrackedJob

_KEY = "queued:"


class BlockedJobs:
    def __init__(
        self, runs: RunRegistry, driver: MonitorDriver, watch_for: Callable[[TrackedJob], Watch | None]
    ) -> None:
        self._runs, self._driver, self._watch_for = runs, driver, watch_for
        self.by_run: dict[str, TrackedJob] = {}  # as of the last poll

    def update(self, waiting: Iterable[TrackedJob], started: Iterable[TrackedJob]) -> None:
        """`waiting` are the queued jobs that have no run from an earlier attempt."""
        self.by_run = {}
        for job in waiting:
            key = _key(job)
            if (self._runs.get(key) or blocker_of(job.state)) and (watch := self._watch_for(job)):
                self.by_run[key] = job
                self._driver.update_job(self._runs.get_or_create(key, job.state.name or job.state.id, watch), job.state)
        started_keys = set(map(_key, started))
        for run in self._runs:
            if run.key.startswith(_KEY) and run.key not in self.by_run:
                for incident in self._runs.history_filter.reported(run.key) if run.key in started_keys else ():
                    self._runs.history_filter.recover(run, incident, "It has started.")
                self._runs.forget(run, "It has left the queue.")


def _key(job: TrackedJob) -> str:
    """The id of an array's waiting tasks changes when some of them are cancelled, but their raw id does not."""
    return f"{_KEY}{job.raw_id}"
