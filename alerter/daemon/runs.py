"""All the runs that the daemon knows, and which log belongs to which.

Only busy runs keep their monitor in memory. The others are unloaded, and restored from their snapshot when needed.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice

from msgspec.structs import replace

from alerter.config.config import Config
from alerter.config.watch import Watch
from alerter.daemon import rebuilding
from alerter.daemon.clock import DaemonClock
from alerter.daemon.history_filter import HistoryFilter
from alerter.daemon.launch_history import LaunchHistory
from alerter.daemon.node_history import NodeHistory
from alerter.daemon.rows import FileRecord, RunRecord
from alerter.daemon.run import RunTables, WatchedRun
from alerter.model import Incident, Related, Severity
from alerter.monitor.monitor import Monitor, SnapshotError
from alerter.monitor.overview import Overview
from alerter.notify.incident_log import RunGroup
from alerter.notify.notifier import Notifier
from alerter.sinks.text import mask
from alerter.tailing.tailer import Tailer

CURRENT_S = 86400  # a run that changed this lately is listed in `status` and the digest, and counts in its group
KEEP_S = 7 * 86400  # long enough for the next job of a chain to get through the queue
FRESH_S = 600  # a log written this recently when first found counts as live, even before it is seen to grow
SAVE_S = 30.0  # after a crash, about this much is read again
_STAGED_AT_ONCE = 200
_UNLOAD_AFTER_S = 120.0
_REFRESHED_AT_ONCE = 250


class RunRegistry:
    def __init__(
        self,
        tables: RunTables,
        logs: Mapping[str, FileRecord],
        config: Config,
        tailer: Tailer,
        notifier: Notifier,
        clock: DaemonClock,
        launches: LaunchHistory,
        nodes: NodeHistory,
    ) -> None:
        self.launches = launches
        self.tables = tables
        self.config = config
        self.history_filter = HistoryFilter(notifier, clock, self._group_of, nodes, tables.told_names)
        self.rewinding: Counter[str] = Counter()  # logs whose chunks are discarded until the tailer has rewound
        self._counted_at: object = None
        self._sizes: Counter[str | None] = Counter()
        self._tailer = tailer
        self._clock = clock
        overviews = dict(tables.overviews.items())
        self._by_key = {
            key: WatchedRun(key, config.fallback, replace(record), overviews.get(key))
            for key, record in tables.records.items()
        }
        self._by_path: dict[str, WatchedRun] = {}
        self._dirty: dict[WatchedRun, float] = {}  # changed since it was staged -> when that began, in that order
        self._stale: dict[WatchedRun, None] = {}  # changed since its overview was taken, in that order
        for path, log in logs.items():
            if run := self._by_key.get(log.run or ""):
                run.logs[path] = log
                self._by_path[path] = run
                tailer.set_ended(path, run.record.ended)
        for key, files in tables.job_files.items():
            if run := self._by_key.get(key):
                run.files = files
        for key in self.history_filter.run_keys:
            if key not in self._by_key:
                self.history_filter.close_all(key, "Its run is no longer known.")
        self.reconfigure(config)

    def __iter__(self) -> Iterator[WatchedRun]:
        return iter(list(self._by_key.values()))

    def get(self, key: str | None) -> WatchedRun | None:
        return self._by_key.get(key or "")

    def for_path(self, path: str) -> WatchedRun | None:
        return self._by_path.get(path)

    def get_or_create(self, key: str, name: str, watch: Watch) -> WatchedRun:
        if key not in self._by_key:
            run = self._by_key[key] = WatchedRun(key, watch, RunRecord(name=name, watch=watch.id, changed_at=0.0))
            run.monitor = Monitor(key, name, watch.policy)
            self.touch(run)
        return self._by_key[key]

    def attach(self, run: WatchedRun, path: str, log: FileRecord) -> None:
        """Add a log to a run. What was read of it before is read again as history, for this run's monitor."""
        monitor = self.monitor(run)
        run.logs[path] = log
        self._by_path[path] = run
        self._rewind(run, monitor, path)
        run.logs[path] = replace(run.logs[path], run=run.key, was_read=True)

    def monitor(self, run: WatchedRun) -> Monitor:
        """A snapshot is only a cache: without one, the run's logs are quietly read again."""
        if run.monitor is None:
            try:
                run.monitor = Monitor.restore(self.tables.snapshots.get(run.key) or b"", run.watch.policy)
            except SnapshotError:
                rebuilding.begin(run)
                run.monitor = Monitor(run.key, run.record.name, run.watch.policy)
                for path in run.logs:
                    self._rewind(run, run.monitor, path)
        self.touch(run)
        return run.monitor

    def touch(self, run: WatchedRun) -> None:
        run.used_at = self._clock.now
        self._dirty.setdefault(run, run.used_at)
        self._stale[run] = None

    def stage(self, run: WatchedRun) -> None:
        self.history_filter.refresh(self._take_overview(run))
        self.tables.stage(run, self.config.secrets)
        if run.monitor:
            self.launches.remember(run.monitor.profiles(), run.record.changed_at)
        self._dirty.pop(run, None)

    def stage_record(self, run: WatchedRun) -> None:
        """Quicker than `stage`, if only its record has changed since that."""
        if run in self._dirty:
            self.stage(run)
        else:
            self.tables.records.put(run.key, replace(run.record))

    def has_alerted(self, run: WatchedRun) -> bool:
        """Of something that is still open, or is about to. To read its logs for another run would repeat that."""
        told = [*self.history_filter.reported(run.key), *(change.incident for change in run.record.held)]
        return any(incident.severity > Severity.INFO for incident in told)

    def release_held(self, run: WatchedRun) -> None:
        """Report the changes that wait for a checkpoint to be checked, as they are."""
        held, run.record.held = run.record.held, []
        if held:
            self.history_filter.report(run, held)
            self.stage(run)

    def unload(self, run: WatchedRun) -> None:
        if run in self._dirty:
            self.stage(run)
        run.monitor = None

    def stage_some(self, unsaved_s: float = SAVE_S) -> bool:
        """Stage the runs that have been unsaved for longest, few enough for one commit. True if there were any."""
        since = self._clock.now - unsaved_s
        batch = [run for run, changed_at in islice(self._dirty.items(), _STAGED_AT_ONCE) if changed_at <= since]
        for run in batch:
            self.stage(run)
        return bool(batch)

    def unload_quiet(self) -> None:
        for run in self:
            if run.monitor and self._clock.now - run.used_at > _UNLOAD_AFTER_S:
                self.unload(run)

    def overviews(self) -> list[Overview]:
        """Of the runs worth showing, as last refreshed."""
        wall, shown = self._clock.wall, []
        for run in self._by_key.values():
            record = run.record
            quiet_s = wall - record.changed_at
            if run.overview and not record.excluded and (quiet_s < CURRENT_S or record.incidents):
                is_idle = not (record.live or record.ended) and quiet_s > FRESH_S
                shown.append(replace(run.overview, state="idle") if is_idle else run.overview)
        return shown

    def refresh(self) -> bool:
        """Update the most outdated overviews, which staging does too. True if there were any."""
        batch = list(islice(self._stale, _REFRESHED_AT_ONCE))
        for run in batch:
            del self._stale[run]
            self._take_overview(run)
        return bool(batch)

    def detach(self, run: WatchedRun, path: str) -> FileRecord:
        del self._by_path[path]
        run.awaited.pop(path, None)
        return run.logs.pop(path)

    def forget(self, run: WatchedRun, reason: str) -> None:
        """Its logs keep their positions, so one that grows again is not taken for new."""
        self.release_held(run)
        self.history_filter.close_all(run.key, reason)
        for path in list(run.logs):
            self.tables.logs.put(path, replace(self.detach(run, path), run=None))
        self.tables.forget(run.key)
        del self._by_key[run.key]
        self._dirty.pop(run, None)
        run.monitor = None
        self._stale[run] = None  # so that the status is written again

    def reconfigure(self, config: Config) -> None:
        """Runs keep their positions and baselines, and are judged by the new policy from their next turn."""
        self.config = config
        for run in self:
            logs = run.own_logs
            covering = next(filter(None, map(config.covering, logs)), None)
            watch = covering or config.watch_by_id(run.record.watch)
            if watch and not (logs and not covering and all(map(watch.excludes, logs))):
                self.unload(run)
                run.watch, run.record.watch = watch, watch.id
                if run.record.due is not None or run.record.incidents or run.record.live:
                    run.record.due = self._clock.now
            else:
                self.forget(run, "Its log is no longer watched.")

    def prune(self) -> None:
        self.launches.prune()
        since = self._clock.wall - KEEP_S
        for run in self:
            if run.record.changed_at < since:
                self.forget(run, "Nothing has been heard of the run for a week.")
        for path, log in self.tables.logs.items():
            if log.run is None and log.history_at < since and not self.config.watch_by_id(log.watch):
                self.tables.logs.delete(path)

    def _take_overview(self, run: WatchedRun) -> list[Incident]:
        """Update the run's overview. Returns the current state of its open, reported incidents."""
        if run.monitor is None:
            return []
        incidents = self.history_filter.reported(run.key)
        if incidents:
            current = {incident.id: incident for incident in run.monitor.open_incidents()}
            incidents = [current.get(incident.id, incident) for incident in incidents]
        record, secrets = run.record, self.config.secrets
        record.incidents = [Related(i.id, i.rule, i.severity, mask(i.summary, secrets)) for i in incidents]
        run.overview = replace(run.monitor.overview(), incidents=[each.id for each in incidents])
        record.step, record.last_save_step = run.overview.step, run.overview.last_save_step
        return incidents

    def _rewind(self, run: WatchedRun, monitor: Monitor, path: str) -> None:
        log = run.logs[path]
        if log.position.generation:
            monitor.begin_file(path, log.position.generation, self._clock.now)
        if log.was_read and log.position.offset:
            position = log.position.rewound()
            run.logs[path] = replace(log, position=position)
            self.rewinding[path] += 1
            self._tailer.reread(path, position)

    def _group_sizes(self) -> Counter[str | None]:
        """Counted at most once a second, unless runs come or go, since thousands may die together."""
        if (moment := (int(self._clock.now), len(self._by_key), self.config)) != self._counted_at:
            since = self._clock.wall - CURRENT_S
            current = (run for run in self._by_key.values() if run.record.changed_at > since)
            self._counted_at, self._sizes = moment, Counter(run.watch.settings.group for run in current)
        return self._sizes

    def _group_of(self, run: WatchedRun) -> RunGroup | None:
        if (group := run.group) is None:
            return None
        if name := run.watch.settings.group:
            return RunGroup(*group, max(1, self._group_sizes()[name]))
        size = (run.job and run.job.array_size) or 0
        return RunGroup(*group, size) if size > 1 else None
