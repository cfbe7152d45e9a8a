"""Links Slurm's jobs to runs.

All of a job's logs are one run. A later job of the same name joins that run if it was queued to continue an interrupted
job, or if it continues the step count. A log that was read before its job was known is read again as part of the right
run, unless that would repeat an alert.
"""

import os.path
from collections import defaultdict
from fnmatch import fnmatch

from alerter.config.watch import Watch
from alerter.daemon.blocked_jobs import BlockedJobs
from alerter.daemon.clock import DaemonClock
from alerter.daemon.driver import MonitorDriver
from alerter.daemon.job_links import JobLink, JobLinks, continues_from, log_keys
from alerter.daemon.rows import FileRecord
from alerter.daemon.run import WatchedRun
from alerter.daemon.runs import KEEP_S, RunRegistry
from alerter.run.naming import run_name
from alerter.slurm import commands
from alerter.slurm.job import TrackedJob
from alerter.slurm.scope import Scope
from alerter.slurm.tracker import PollResult
from alerter.store import Store
from alerter.tailing.tailer import Tailer

_GENERIC_JOB_NAMES = ("", "wrap", "sbatch", "bash", "sh", "interactive")
_LINGER_S = 900  # after a job's end: its last writes have reached this node, and a requeue would have shown
_SKEW_S = 60  # between the controller's clock and the file server's
_MAX_PREDECESSORS = 100  # compared with a job by step count; so many jobs of one name are a sweep, not a chain


class JobLinker:
    def __init__(
        self, store: Store, runs: RunRegistry, driver: MonitorDriver, tailer: Tailer, clock: DaemonClock
    ) -> None:
        self._runs, self._driver, self._tailer, self._clock = runs, driver, tailer, clock
        self.waiting: list[TrackedJob] = []  # the queued jobs of the watched scopes, as of the last poll
        self._blocked = BlockedJobs(runs, driver, self.watch_for)
        self._me = commands.my_name()
        self._links = JobLinks(store)
        self._followed: set[str] = set()
        meta = store.table("daemon", float)
        self._since = meta.get("first_start") or clock.wall  # a job that started before this is history
        meta.put("first_start", self._since)
        self._follow()

    @property
    def known(self) -> list[TrackedJob]:
        return [link.job for link in self._links]

    def scopes(self) -> list[Scope]:
        """A watch by path needs the user's own jobs, to link its logs to them."""
        return [watch.scope or Scope(users=["me"]) for watch in self._runs.config.watches]

    def job_of(self, run: WatchedRun) -> TrackedJob | None:
        """The run's latest job, with its working directory, hosts and cluster."""
        link = self._links.of_run(run.key)
        return link.job if link else self._blocked.by_run.get(run.key)

    def watch_for(self, job: TrackedJob) -> Watch | None:
        """The first `slurm` watch that takes the job."""
        for watch in self._runs.config.watches:
            asks = watch.scope and watch.scope.includes(job.state.user, job.account, self._me)
            if asks and not _excludes(watch, job):
                return watch
        return None

    def update(self, poll: PollResult) -> None:
        self.waiting = poll.waiting
        history = {job.state.id for job in poll.jobs if self._is_history(job)}
        noted = [(self._note(job), job) for job in poll.jobs if job.state.id not in history]
        candidates = self._runs_by_job() if noted else {}
        for link, job in noted:
            if run := self._run_for(link, candidates.get(job.state.id, [])):
                self._driver.update_job(run, job.state)
                if job.ended or link.run != run.key:
                    self._runs.stage(run)  # in the same commit as the link: the tracker reports an end only once
                link.run = run.key
                self._links.put(link)
        self._blocked.update([job for job in poll.waiting if not self._has_run(job)], poll.jobs)
        self._follow()

    def choose_run(self, path: str, log: FileRecord, watch: Watch) -> WatchedRun:
        """The run for a log that is read for the first time."""
        link = None if watch.joined_name(path) else self._links.owner(log_keys(path, log))
        return (link and self._runs.get(link.run)) or self._runs.get_or_create(*watch.run_of(path), watch)

    def prune(self) -> None:
        wall = self._clock.wall
        self._links.remove([link for link in self._links if wall - link.heard_at > (KEEP_S if link.run else _LINGER_S)])

    def _is_history(self, job: TrackedJob) -> bool:
        """True if it had ended before the daemon first started."""
        ended_at = (job.started or 0) + job.state.elapsed_s
        return job.ended and self._links.get(job.state.id) is None and ended_at < self._since - 1

    def _has_run(self, job: TrackedJob) -> bool:
        link = self._links.get(job.state.id)
        return link is not None and self._runs.get(link.run) is not None

    def _note(self, job: TrackedJob) -> JobLink:
        link = self._links.get(job.state.id) or JobLink(job, self._clock.wall)
        link.job, link.heard_at = job, self._clock.wall
        self._links.put(link)
        return link

    def _follow(self) -> None:
        """Follow the logs that a watch asks Slurm for, from a job's start until a while after its end."""
        wanted = set()
        for link in self._links:
            lingers = not link.job.ended or self._clock.wall - link.heard_at < _LINGER_S
            if lingers and (watch := self.watch_for(link.job)):
                wanted.update(link.job.logs)
                for path in set(link.job.logs) - self._followed:
                    self._tailer.follow(path, watch.id, is_new=link.started >= self._since - 1)
        for path in self._followed - wanted:
            self._tailer.unfollow(path)
        self._followed = wanted

    def _runs_by_job(self) -> dict[str, list[WatchedRun]]:
        """For each job, the runs that hold its logs."""
        candidates = defaultdict(list)
        for run in self._runs:
            owners = (self._links.owner(log_keys(path, run.logs[path])) for path in run.own_logs)
            link = max(filter(None, owners), key=lambda link: link.started, default=None)
            if link and (run.record.changed_at > link.started - _SKEW_S or self.watch_for(link.job)):
                candidates[link.job.state.id].append(run)
        return candidates

    def _run_for(self, link: JobLink, candidates: list[WatchedRun]) -> WatchedRun | None:
        if self._links.is_superseded(link):
            return None
        candidates = [candidate for candidate in candidates if self._runs.get(candidate.key) is candidate]
        own = self._runs.get(link.run) or next(iter(candidates), None)
        if own and not own.watch.scope:  # a watch by path learns a log's job name only now
            own.record.excluded = any(fnmatch(link.job.state.name, glob) for glob in own.watch.settings.exclude)
        if own and own.watch.settings.run_key:
            return own
        chain = self._chain_for(link, own)
        if chain and own and not self._merge(own, chain):
            chain = None
        link.chained |= chain is not None
        run = chain or own or self._new_run(link.job)
        for candidate in candidates:
            if run and candidate is not run and candidate is not own:
                self._merge(candidate, run)
        return run

    def _chain_for(self, link: JobLink, own: WatchedRun | None) -> WatchedRun | None:
        """The run of the job that this one continues, unless this one has already joined a chain."""
        if link.chained:
            return None
        interrupted = self._links.interrupted_before(link)
        if interrupted and (run := self._runs.get(interrupted.run)) and run is not own:
            return run
        if first_step := own.monitor.view.launch.first_step if own and own.monitor else None:
            for earlier in self._links.predecessors(link, _MAX_PREDECESSORS):
                run = self._runs.get(earlier.run)
                if run and run is not own and continues_from(first_step, run.record):
                    return run
        return None

    def _new_run(self, job: TrackedJob) -> WatchedRun | None:
        if not (watch := self.watch_for(job)) or not job.logs:
            return None
        task = job.state.id.partition("_")[2]
        named = f"{job.state.name}_{task}" if task else job.state.name
        name = run_name(job.logs[0]) if job.state.name in _GENERIC_JOB_NAMES else named
        return self._runs.get_or_create(f"slurm:{job.state.id}", name, self._runs.config.covering(job.logs[0]) or watch)

    def _merge(self, source: WatchedRun, target: WatchedRun) -> bool:
        if self._runs.has_alerted(source) or source.record.ended:
            return False
        logs = dict(source.logs)
        self._runs.forget(source, f"Its log is part of {target.record.name}.")
        for path, log in logs.items():
            self._runs.attach(target, path, log)
        self._runs.stage(target)
        return True


def _excludes(watch: Watch, job: TrackedJob) -> bool:
    names = [job.state.name, *job.logs, *map(os.path.basename, job.logs)]
    return any(fnmatch(name, glob) for name in names for glob in watch.settings.exclude)
