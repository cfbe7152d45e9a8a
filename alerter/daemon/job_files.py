"""Has the finder search for each live run's files, and has the tailer read the metrics files among them.

What was found is in `WatchedRun.files`. A metrics file joins the run's logs, so it is stored and resumed as they are.
"""

import math
import os
from collections.abc import Callable

from msgspec.structs import replace

from alerter.daemon.checkpoints import CheckpointWatcher
from alerter.daemon.clock import DaemonClock
from alerter.daemon.jobs import JobLinker
from alerter.daemon.monitors import Monitors
from alerter.daemon.rows import FOUND_BY_SEARCH, FileRecord
from alerter.daemon.run import WatchedRun
from alerter.daemon.runs import CURRENT_S, FRESH_S, RunRegistry
from alerter.host.writers import Processes
from alerter.jobfiles.finder import Finder, Located
from alerter.jobfiles.names import metrics_kind
from alerter.jobfiles.run import SearchTarget
from alerter.slurm.job import WAITING_STATES
from alerter.tailing.reports import Chunk
from alerter.tailing.tailer import Tailer

LAST_SEARCH_S = 10.0  # after a run's end; any longer, and it would compete with the next run in its folder
LAST_READ_S = 300.0  # after a run's end, for what its writers flush as they close
_REVIEW_S = 60.0  # a run that has not changed is looked at only so often


class JobFileLinker:
    def __init__(
        self,
        runs: RunRegistry,
        monitors: Monitors,
        jobs: JobLinker,
        checkpoints: CheckpointWatcher,
        tailer: Tailer,
        clock: DaemonClock,
        post: Callable[[Located], None],
    ) -> None:
        self._checkpoints = checkpoints
        self._runs, self._monitors, self._jobs, self._tailer, self._clock = runs, monitors, jobs, tailer, clock
        self.finder = Finder(post, monotonic=lambda: clock.now, wall=lambda: clock.wall)
        self._searched: dict[WatchedRun, object] = {}  # -> its latest save and suspected death, which hasten a search
        self._followed: dict[WatchedRun, set[str]] = {}
        self._owners: dict[str, WatchedRun] = {}  # of the followed files
        self._written_files: set[str] | None = None  # on this host, if that has been asked since the last review
        self._updated_at = self._reviewed_at = -math.inf
        for run in runs:
            self._follow(run)

    def update(self) -> None:
        """Tell the finder what has changed about the runs. Call it about once a second."""
        now = self._clock.now
        since, self._updated_at = self._updated_at, now
        if now - self._reviewed_at >= _REVIEW_S:
            since, self._reviewed_at, self._written_files = -math.inf, now, None
        for run in [run for run in {*self._searched, *self._followed} if self._runs.get(run.key) is not run]:
            self._searched.pop(run, None)
            self.finder.release(run.key)
            self._checkpoints.forget(run.key)
            self._set_followed(run, set())
        for run in self._runs:
            if run.used_at >= since or (run.record.ended and run in self._searched):
                self._search(run)
                self._follow(run)

    def take(self, located: Located) -> None:
        if (run := self._runs.get(located.key)) is None:
            return
        had, run.files = run.files, located.files
        self._runs.tables.job_files.put(run.key, run.files)
        for path in {found.path for found in had.metrics} - {found.path for found in run.files.metrics}:
            self._detach(run, path)
        self._follow(run)
        if run in self._searched:
            self._checkpoints.survey(run)

    def adopt(self, chunk: Chunk) -> None:
        """Call it before a chunk is fed, so that a metrics file does not become a run of its own."""
        run = self._owners.get(chunk.path)
        if run and self._runs.get(run.key) is run and self._runs.for_path(chunk.path) is None:
            known = self._runs.tables.logs.get(chunk.path) or FileRecord(chunk.position, chunk.watch, chunk.mtime)
            self._runs.attach(run, chunk.path, replace(known, watch=FOUND_BY_SEARCH))

    def _search(self, run: WatchedRun) -> None:
        if self._is_going_on(run, LAST_SEARCH_S) and (target := self._target(run)):
            self.finder.watch(run.key, target, run.files)
            self._note_progress(run)
            self._checkpoints.survey(run)
        elif run in self._searched:
            del self._searched[run]
            self.finder.forget(run.key)
            self._checkpoints.forget(run.key)

    def _is_going_on(self, run: WatchedRun, linger_s: float) -> bool:
        """A quiet log counts while a process on this host has it open for writing."""
        record, quiet_s = run.record, self._clock.wall - run.record.changed_at
        if record.ended:
            return record.live and quiet_s < linger_s
        if record.live or run.files.writer or not FRESH_S <= quiet_s < CURRENT_S:
            return quiet_s < CURRENT_S
        if self._written_files is None:
            self._written_files = Processes().all_written_files()
        return not self._written_files.isdisjoint(run.own_logs)

    def _target(self, run: WatchedRun) -> SearchTarget | None:
        job, settings, logs = self._jobs.job_of(run), run.watch.settings, run.own_logs
        if job and job.state.state in WAITING_STATES:
            return None
        if (
            not job
            and all(metrics_kind(os.path.basename(path)) for path in logs)
            and not (logs and settings.checkpoints)
        ):
            return None  # it must not compete for its files with the run whose metrics they may be
        source = run.monitor.view if run.monitor else run.overview
        target = SearchTarget(
            logs=tuple(logs),
            printed=source.outputs if source else (),
            metrics=tuple(settings.metrics),
            checkpoints=settings.checkpoints,
        )
        if job is None or (job.ended and not run.record.ended):  # or the log was taken over outside Slurm
            return target
        return replace(
            target,
            logs=tuple(dict.fromkeys([*(path for path in job.logs if path in logs), *reversed(logs)])),
            started_at=job.started,
            job_ids=tuple(dict.fromkeys((job.state.id, job.raw_id))),
            nodes=job.state.nodes,
            workdir=job.work_dir or None,
        )

    def _note_progress(self, run: WatchedRun) -> None:
        signs = self._searched.setdefault(run, (None, False))
        if run.monitor is None:
            return
        view = run.monitor.view
        if view.step is not None and view.rhythm.live and not view.is_buffered:
            self.finder.note_step(run.key, view.step)
        self._searched[run] = (view.saves[-1].line if view.saves else None, view.death is not None)
        if self._searched[run] != signs and not run.files.checkpoint_folders:
            self.finder.hasten(run.key)

    def _follow(self, run: WatchedRun) -> None:
        wanted = {found.path for found in run.files.metrics} | run.logs.keys() - set(run.own_logs)
        is_read = wanted and not run.record.excluded and self._is_going_on(run, LAST_READ_S)
        self._set_followed(run, wanted if is_read else set())

    def _set_followed(self, run: WatchedRun, paths: set[str]) -> None:
        before = self._followed.pop(run, set())
        for path in before - paths:
            if self._owners.get(path) is run:
                del self._owners[path]
                self._tailer.unfollow(path)
        for path in sorted(paths - before):
            self._owners[path] = run
            has_history = any(run.logs[log].position.history_end for log in run.own_logs)
            self._tailer.follow(path, FOUND_BY_SEARCH, is_new=not has_history)
            self._take_over(run, path)
        if paths:
            self._followed[run] = paths

    def _take_over(self, run: WatchedRun, path: str) -> None:
        """A file that was read for another run, or as a run of its own, is read again for this one."""
        holder = self._runs.for_path(path)
        if holder and holder is not run:
            if list(holder.logs) == [path] and not self._runs.has_alerted(holder):
                self._runs.forget(holder, f"Its log is part of {run.record.name}.")
            else:
                self._detach(holder, path)
        if self._runs.for_path(path) is None and (known := self._runs.tables.logs.get(path)) and known.was_read:
            self._runs.attach(run, path, replace(known, watch=FOUND_BY_SEARCH))

    def _detach(self, run: WatchedRun, path: str) -> None:
        if path in run.logs and path not in run.own_logs:
            self._runs.tables.logs.put(path, replace(self._runs.detach(run, path), run=None))
            with self._monitors.using(run) as monitor:
                self._monitors.report(run, monitor.drop_file(path, self._clock.now))
            self._runs.stage(run)
