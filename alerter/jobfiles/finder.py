"""Searches for the files of every live run, less and less often, and tells the core when something has changed."""

import threading
import time
from collections.abc import Callable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from alerter.host.disk import NO_ANSWER, Disk, why
from alerter.host.rounds import Rounds
from alerter.host.writers import Processes
from alerter.jobfiles.claims import Run
from alerter.jobfiles.index import Index
from alerter.jobfiles.run import SearchTarget, gather
from alerter.jobfiles.ties import Ties
from alerter.jobfiles.walk import MAX_AGE_S, MOST_FOLDERS, Walk
from alerter.observations.jobfiles import JobFiles

CALLS_PER_S = 50.0  # for all runs together
SHORTEST_WAIT_S = 3.0  # between two searches for a run, which grows ...
_WAIT_SHARE = 0.25  # ... to this share of the time since anything new was learned of it ...
LONGEST_WAIT_S = 300.0  # ... and no further,
LONGEST_WAIT_ONCE_FOUND_S = 600.0  # unless it has metrics and checkpoints
UNSEEN_JOB_S = 75.0  # a Slurm job may run for so long before the daemon hears of it
_UNSEEN_LOG_S = 10.0  # and a run on this host
_MOST_REFUSED = 10


class Located(Struct, frozen=True):
    key: str
    files: JobFiles


class Finder:
    """No method waits for I/O. `post` is called from other threads.

    It must be told of every live run, even one whose files are not wanted, so as not to give that run's to another.
    """

    def __init__(
        self,
        post: Callable[[Located], None],
        unseen_job_s: float = UNSEEN_JOB_S,
        monotonic: Callable[[], float] = time.monotonic,
        wall: Callable[[], float] = time.time,
    ) -> None:
        self.post, self.wall, self.unseen_job_s = post, wall, unseen_job_s
        self.index = Index(Disk(), wall)
        self.rounds = Rounds("job files", self.index.disk, CALLS_PER_S, monotonic)
        self.ties, self.lock = Ties(), threading.Lock()  # which guards the ties, and is never held during I/O
        self._searches: dict[str, _Search] = {}
        self._processes: tuple[float, Processes] | None = None

    def start(self) -> None:
        self.rounds.start()

    def stop(self) -> None:
        self.rounds.stop()

    def watch(self, key: str, target: SearchTarget, known: JobFiles | None = None) -> None:
        """Begin to search for a run, or change what is known of it. To say the same again costs nothing.

        `known` is what was last posted for the run, before the daemon was restarted.
        """
        if key not in self._searches:
            with self.lock:
                run = self.ties.begin(key, target)
                for found in known.tied if known else ():
                    self.ties.tie(run, found)
            if known:
                run.clues = replace(run.clues, writer=known.writer, started_at=known.started_at)
            self._searches[key] = _Search(self, run)
            self.rounds.put(key, self._searches[key])
        elif (search := self._searches[key]).subject.target != target:
            search.subject.target = target
            self.rounds.put(key, search, SHORTEST_WAIT_S)

    def note_step(self, key: str, step: int) -> None:
        """The run's step, as it is read from a live log. It tells whose a checkpoint can be."""
        if search := self._searches.get(key):
            search.subject.progress.note(self.wall(), step)

    def hasten(self, key: str) -> None:
        """Search soon, as when the log tells of a save, or the run is in trouble."""
        if search := self._searches.get(key):
            self.rounds.put(key, search, SHORTEST_WAIT_S)

    def forget(self, key: str) -> None:
        """The run has ended. A result that is under way may still be posted."""
        if search := self._searches.pop(key, None):
            self.rounds.remove(key)
            with self.lock:
                self.ties.end(search.subject, self.wall())

    def release(self, key: str) -> None:
        """The run is no more, as when it turns out to be part of another, which may then have its files."""
        self.forget(key)
        with self.lock:
            self.ties.release(key)

    def processes(self, max_age_s: float) -> Processes:
        if self._processes is None or not 0 <= self.wall() - self._processes[0] <= max(MAX_AGE_S, max_age_s):
            self._processes = self.wall(), Processes()
        return self._processes[1]


class _Search:
    def __init__(self, finder: Finder, run: Run) -> None:
        self._finder, self.subject, self._told = finder, run, JobFiles()
        self._news_at = finder.wall()
        self._likely_since: dict[str, float] = {}

    def run(self) -> float:
        finder, run, now = self._finder, self.subject, self._finder.wall()
        try:
            # Reading /proc takes hundreds of calls, so any reading from well after the last search will do.
            since_s = now - run.clues.taken_at if run.clues.taken_at else 0.0
            clues = gather(finder.index.disk, run.target, run.clues, partial(finder.processes, since_s / 2), now)
            is_first = not run.clues.taken_at
            with finder.lock:
                finder.ties.set_clues(run, clues)
            if is_first:  # runs that came together, as at the daemon's start, must all be known before any is served
                return 0.0
            self._tell(self._search(now))
        except Exception as error:  # a fault of ours must be heard of, and must not end the searching
            self._tell(replace(self._told, obstacle=why(error)))
        return self._wait_s(now)

    def report_stuck(self) -> None:
        self._tell(replace(self._told, obstacle=NO_ANSWER))

    def _search(self, now: float) -> JobFiles:
        finder, run = self._finder, self.subject
        walk = Walk(finder.index, run.clues)
        with finder.lock:
            outcome = finder.ties.decide(run, walk.candidates)
            unseen_s = finder.unseen_job_s if run.target.job_ids else min(_UNSEEN_LOG_S, finder.unseen_job_s)
            self._likely_since = {found.path: self._likely_since.get(found.path, now) for found in outcome.by_timing}
            for found in outcome.by_timing:
                if now - self._likely_since[found.path] >= unseen_s:
                    finder.ties.tie(run, found)
                    del self._likely_since[found.path]
            run.remember(walk.candidates)
            tied, losers, finder.ties.losers = tuple(run.ties.values()), finder.ties.losers, []
        for loser in losers:
            finder.hasten(loser.key)
        waiting = [
            replace(found, reason="it is probably the run's, unless another run claims it in the next minute or so")
            for found in outcome.by_timing
            if found.path in self._likely_since
        ]
        return JobFiles(
            tied=tied,
            refused=tuple([*waiting, *outcome.refused][:_MOST_REFUSED]),
            searched=tuple(root for root in run.clues.roots if root not in run.clues.open_files),
            writer=run.clues.writer,
            started_at=run.clues.started_at,
            obstacle=_obstacle(run, walk),
        )

    def _tell(self, files: JobFiles) -> None:
        if files.tied != self._told.tied:
            self._news_at = self._finder.wall()
        if files != self._told:
            self._told = files
            self._finder.post(Located(self.subject.key, files))

    def _wait_s(self, now: float) -> float:
        has_both = self._told.metrics and self._told.checkpoint_folders
        longest_s = LONGEST_WAIT_ONCE_FOUND_S if has_both else LONGEST_WAIT_S
        longest_s = _UNSEEN_LOG_S if self._likely_since else longest_s
        return max(SHORTEST_WAIT_S, min(longest_s, _WAIT_SHARE * (now - self._news_at)))


def _obstacle(run: Run, walk: Walk) -> str:
    clues = run.clues
    if clues.target.checkpoints and not clues.checkpoints:
        return f"the watch's folder of checkpoints, {clues.target.checkpoints}, does not exist yet"
    if walk.is_cut_short:
        return f"only {MOST_FOLDERS} folders were searched"
    if not clues.workdir and not (clues.target.metrics and clues.target.checkpoints):
        return "its working directory is not known, since it has no Slurm job and no writer on this host"
    return ""
