"""A run as the daemon holds it, and its stored form.

A run's record, its snapshot and its logs' positions are always staged together, so the stored state is consistent, and
recovery reads on from there.
"""

import copy
import dataclasses
from collections.abc import Collection
from dataclasses import dataclass

from msgspec import Struct, field

from alerter.config.watch import Watch
from alerter.daemon.redaction import redacted
from alerter.model import JobState, Related
from alerter.monitor.monitor import Monitor
from alerter.monitor.overview import Overview
from alerter.store import Store
from alerter.tailing.reports import Position


class FileRecord(Struct, frozen=True, gc=False):
    position: Position
    watch: str
    history_at: float  # when its history was last written, in seconds since the epoch
    alias: str | None = None  # the path by which it was found, if that holds a link
    run: str | None = None  # None until it is first read, and once its run is forgotten
    was_read: bool = False  # if not, the bytes before its position were read under another name


class RunRecord(Struct, kw_only=True):
    name: str
    watch: str
    changed_at: float  # when a log of it was last written or its job last heard of, in seconds since the epoch
    live: bool = False  # seen growing, or running in Slurm, so its incidents are reported
    ended: bool = False
    # History has been read, but the incidents that it left open have yet to be reported.
    history_unreviewed: bool = field(default=False, name="unsettled")
    excluded: bool = False  # by its job's name
    due: float | None = None  # when it must next be judged, on the daemon's clock
    # Held until the logs have been read to their ends.
    pending_job_states: list[JobState] = field(default=[], name="unheard")
    overview: Overview | None = None
    incidents: list[Related] = []  # those that are open and have been reported


@dataclass(eq=False, slots=True)
class WatchedRun:
    key: str
    watch: Watch
    record: RunRecord
    logs: dict[str, FileRecord] = dataclasses.field(default_factory=dict)
    monitor: Monitor | None = None  # None while it is unloaded
    awaited: set[str] = dataclasses.field(default_factory=set)  # logs that must be checked before it is judged
    asked_at: float = 0.0  # when the wait for those began
    used_at: float = 0.0


class RunTables:
    def __init__(self, store: Store) -> None:
        self.logs = store.table("files", FileRecord)
        self.records = store.table("runs", RunRecord)
        self.snapshots = store.table("snapshots", bytes)

    def stage(self, run: WatchedRun, secrets: Collection[str]) -> None:
        if run.monitor:
            names = {run.key, run.record.name, *run.logs}
            self.snapshots.put(run.key, redacted(run.monitor.snapshot(), secrets, names))
        self.records.put(run.key, copy.copy(run.record))  # the run moves on while a full disk delays the commit
        for path, log in run.logs.items():
            self.logs.put(path, log)

    def forget(self, key: str) -> None:
        self.records.delete(key)
        self.snapshots.delete(key)
