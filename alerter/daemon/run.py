"""A run as the daemon holds it, and the tables that store it.

A run's record, its snapshot and its logs' positions are always staged together, so the stored state is consistent, and
recovery reads on from there.
"""

import copy
import math
from collections.abc import Collection
from dataclasses import dataclass, field

from alerter.config.watch import Watch
from alerter.daemon.redaction import redacted
from alerter.daemon.rows import FOUND_BY_SEARCH, FileRecord, RunRecord
from alerter.model import JobState
from alerter.monitor.monitor import Monitor
from alerter.monitor.overview import Overview
from alerter.observations.jobfiles import JobFiles
from alerter.store import Storage, Store


@dataclass(eq=False, slots=True)
class WatchedRun:
    key: str
    watch: Watch
    record: RunRecord
    overview: Overview | None = None  # as `alerter status` shows it
    logs: dict[str, FileRecord] = field(default_factory=dict)
    files: JobFiles = field(default_factory=JobFiles)  # its metrics files and checkpoint folders, as found so far
    monitor: Monitor | None = None  # None while it is unloaded
    queued_due: float = math.inf  # its earliest entry in the heap of deadlines
    awaited: dict[str, bool] = field(default_factory=dict)  # logs to check before it is judged -> the check failed
    asked_at: float = 0.0  # when the wait for those began
    read_at: float | None = None  # when they were last all read to their ends, and the run judged
    used_at: float = 0.0

    @property
    def own_logs(self) -> list[str]:
        """Without the metrics files that were found for it."""
        return [path for path, log in self.logs.items() if log.watch != FOUND_BY_SEARCH]

    @property
    def job(self) -> JobState | None:
        known = self.monitor.view if self.monitor else self.overview
        return known.job if known else None

    @property
    def group(self) -> tuple[str, str] | None:
        """The key and the name of its watch's `group`, or else of its job array."""
        if name := self.watch.settings.group:
            return f"group:{name}", name
        job = self.job
        return (f"array:{job.array}", job.name or job.array) if job and job.array else None

    @property
    def held_ids(self) -> set[str]:
        """The incidents with a change that is about to be reported."""
        return {change.incident.id for change in self.record.held}


class RunTables:
    def __init__(self, store: Store) -> None:
        self.logs = store.table("files", FileRecord)
        self.records = store.table("runs", RunRecord)
        self.told_names = store.table("told_names", float)
        self.snapshots = store.table("snapshots", bytes, Storage.CACHE)
        self.overviews = store.table("overviews", Overview, Storage.CACHE)
        self.job_files = store.table("job_files", JobFiles, Storage.CACHE)

    def stage(self, run: WatchedRun, secrets: Collection[str]) -> None:
        if run.monitor:
            names = {run.key, run.record.name, *run.logs}
            self.snapshots.put(run.key, redacted(run.monitor.snapshot(), secrets, names))
        if run.overview:
            self.overviews.put(run.key, run.overview)
        self.records.put(run.key, copy.copy(run.record))  # the run moves on while a full disk delays the commit
        for path, log in run.logs.items():
            self.logs.put(path, log)

    def forget(self, key: str) -> None:
        for table in (self.records, self.snapshots, self.overviews, self.job_files):
            table.delete(key)
