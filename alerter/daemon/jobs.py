"""Links Slurm's jobs to runs.

All of a job's logs are one run. A later job of the same name joins that run if it was queued to continue an interrupted
job, or if it continues the step count. A log that was read before its job was known is read again as part of the right
run, unless that would repeat an alert.
"""

import os.path
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatch

from alerter.config.watch import Watch
from alerter.daemon.clock import DaemonClock
from alerter.daemon.driver import MonitorDriver
from alerter.daemon.job_links import JobLink, JobLinks, continues_from, log_keys
from alerter.daemon.run import FileRecord, WatchedRun
from alerter.daemon.runs import KEEP_S, RunRegistry
from alerter.model import Severity
from alerter.monitor.naming import run_name
from alerter.slurm import commands
from alerter.slurm.scope import Scope
from alerter.slurm.tracker import FINAL_STATES, TrackedJob
from alerter.store import Store
from alerter.tailing.tailer import Tailer

_GENERIC_JOB_NAMES = ("", "wrap", "sbatch", "bash", "sh", "interactive")
_LINGER_S = 900  # after a job's end: its last writes have reached this node, and a requeue would have shown
_SKEW_S = 60  # between the controller's clock and the file server's


class JobLinker:
    def __init__(
        self, store: Store, runs: RunRegistry, driver: MonitorDriver, tailer: Tailer, clock: DaemonClock
    ) -> None:
        self._runs, self._driver, self._tailer, self._clock = runs, driver, tailer, clock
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

    def update(self, jobs: Sequence[TrackedJob]) -> None:
        """Apply the result of one poll, oldest job first."""
        noted = [(link, job) for job in jobs if (link := self._note(job))]
        candidates = self._runs_by_job() if noted else {}
        for link, job in noted:
            if run := self._run_for(link, candidates.get(job.state.id, [])):
                self._driver.update_job(run, job.state)
                if job.ended or link.run != run.key:
                    self._runs.stage(run)  # in the same commit as the link: the tracker reports an end only once
                link.run = run.key
                self._links.put(link)
        self._follow()

    def choose_run(self, path: str, log: FileRecord, watch: Watch) -> WatchedRun:
        """The run for a log that is read for the first time."""
        link = None if watch.joined_name(path) else self._links.owner(log_keys(path, log))
        return (link and self._runs.get(link.run)) or self._runs.get_or_create(*watch.run_of(path), watch)

    def prune(self) -> None:
        wall = self._clock.wall
        self._links.remove([link for link in self._links if wall - link.heard_at > (KEEP_S if link.run else _LINGER_S)])

    def _note(self, job: TrackedJob) -> JobLink | None:
        link = self._links.get(job.state.id)
        if (
            link is None
            and job.listed.state in FINAL_STATES
            and (job.listed.started or 0) + job.listed.elapsed_s < self._since - 1
        ):
            return None
        link = link or JobLink(job, self._clock.wall)
        link.job, link.heard_at = job, self._clock.wall
        self._links.put(link)
        return link

    def _follow(self) -> None:
        """Follow the logs that a watch asks Slurm for, from a job's start until a while after its end."""
        wanted = set()
        for link in self._links:
            lingers = not link.job.ended or self._clock.wall - link.heard_at < _LINGER_S
            if lingers and (watch := self._watch_for(link.job)):
                wanted.update(link.job.details.logs)
                for path in set(link.job.details.logs) - self._followed:
                    self._tailer.follow(path, watch.id, is_new=link.started >= self._since - 1)
        for path in self._followed - wanted:
            self._tailer.unfollow(path)
        self._followed = wanted

    def _watch_for(self, job: TrackedJob) -> Watch | None:
        for watch in self._runs.config.watches:
            asks = watch.scope and watch.scope.includes(job.listed.user, job.listed.account, self._me)
            if asks and not _excludes(watch, job):
                return watch
        return None

    def _runs_by_job(self) -> dict[str, list[WatchedRun]]:
        """For each job, the runs that hold its logs."""
        candidates = defaultdict(list)
        for run in self._runs:
            owners = (self._links.owner(log_keys(path, log)) for path, log in run.logs.items())
            link = max(filter(None, owners), key=lambda link: link.started, default=None)
            if link and (run.record.changed_at > link.started - _SKEW_S or self._watch_for(link.job)):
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
        first_step = own.monitor.view.launch.first_step if own and own.monitor else None
        for earlier in self._links.predecessors(link):
            run = self._runs.get(earlier.run)
            if (
                run
                and run is not own
                and (earlier.has_successor(link) or continues_from(first_step, run.record.overview))
            ):
                return run
        return None

    def _new_run(self, job: TrackedJob) -> WatchedRun | None:
        if not (watch := self._watch_for(job)) or not job.details.logs:
            return None
        task = job.state.id.partition("_")[2]
        named = f"{job.state.name}_{task}" if task else job.state.name
        name = run_name(job.details.logs[0]) if job.state.name in _GENERIC_JOB_NAMES else named
        return self._runs.get_or_create(
            f"slurm:{job.state.id}", name, self._runs.config.covering(job.details.logs[0]) or watch
        )

    def _merge(self, source: WatchedRun, target: WatchedRun) -> bool:
        reported = self._runs.history_filter.reported(source.key)
        if any(incident.severity > Severity.INFO for incident in reported) or source.record.ended:
            return False
        logs = dict(source.logs)
        self._runs.forget(source, f"Its log is part of {target.record.name}.")
        for path, log in logs.items():
            self._runs.attach(target, path, log)
        self._runs.stage(target)
        return True


def _excludes(watch: Watch, job: TrackedJob) -> bool:
    names = [job.state.name, *job.details.logs, *map(os.path.basename, job.details.logs)]
    return any(fnmatch(name, glob) for name in names for glob in watch.settings.exclude)
