"""Reads the logs under one root, one turn at a time. It has no thread and no clock of its own.

Each turn does a bounded amount of work: part of a scan, a small read from every log that is due, and a few large reads
from the logs that are behind, round-robin. So a new line in a live log waits for at most one turn, whatever the backlog
in other logs.
"""

import heapq
import math
import os
from collections.abc import Callable, Iterator
from itertools import islice

from alerter.tailing.backlog import LARGE_READ_BYTES, Backlog
from alerter.tailing.context import RootContext
from alerter.tailing.finder import Assignment, Candidate, Finder
from alerter.tailing.follower import Follower, PollOutcome
from alerter.tailing.names import spell
from alerter.tailing.problems import ProblemReporter, problem_from_error, summarised
from alerter.tailing.registry import DAY_S, MAX_ACTIVE_LOGS, LogRegistry
from alerter.tailing.reports import Checked, CheckFailed, Chunk, Gone, Position, ReadProblem, Report, Rewound
from alerter.tailing.schedule import PollInterval, PollSchedule

GONE_AFTER_S = 300.0  # a log that is missing for less may be in the middle of a rotation or a requeue
_RETRY_S = 0.25  # between polls of a log that is waiting for something
_SCAN_SLICE = 200  # folders and files per turn
_LARGE_READS_PER_TURN = 32


class Root:
    def __init__(
        self, name: str, registry: LogRegistry, emit: Callable[[Report], None], note_progress: Callable[[], None]
    ) -> None:
        """`note_progress` is called between any two steps that touch the file system."""
        self.name = name
        self.sweep_s: float = PollInterval.ACTIVE
        self.followers: dict[str, Follower] = {}
        self.backlog = Backlog()
        self.lag = 0  # unread bytes, for other threads to see
        self.scans = 0  # that have been completed
        self._registry = registry
        self._emit = emit
        self._note_progress = note_progress
        self._context = RootContext(registry, self._send)
        self.finder = Finder(self._context)
        self._schedule: PollSchedule[Follower] = PollSchedule()
        self.swept_at = -math.inf
        self._scan: Iterator[Candidate | None] | None = None
        self._scan_wanted = False
        self._poll_next_turn: set[Follower] = set()
        self._waiting: set[Follower] = set()
        self._missing_since: dict[Follower, float] = {}
        self._unreadable: dict[Follower, ReadProblem] = {}
        self._problem_reporter = ProblemReporter(emit)
        self._checks: set[Follower] = set()

    def assign(self, assignment: Assignment) -> None:
        self.finder.assign(assignment)
        kept = self.finder.kept({path: follower.position.watch for path, follower in self.followers.items()})
        for path, follower in list(self.followers.items()):
            if path in kept:
                follower.assign(kept[path])
            else:
                self._drop(follower)
                self._registry.release(path)
        self._scan = None
        self.rescan()

    def adopt(self, path: str, watch: str) -> None:
        """Resume a log that has a stored position and was claimed for this root, even if the file is missing."""
        if path not in self.followers:
            self.followers[path] = Follower(self._context, path, watch, path, history=False)
            self.poll_soon(path)

    def rescan(self) -> None:
        self._scan_wanted = True

    def rescan_and_sweep(self) -> None:
        """Scan and sweep in the next turn."""
        self._scan_wanted, self.swept_at = True, -math.inf

    def poll_soon(self, path: str) -> None:
        if follower := self.followers.get(path):
            self._poll_next_turn.add(follower)

    def check(self, path: str) -> None:
        if follower := self.followers.get(path):
            self._checks.add(follower)
            self._poll_next_turn.add(follower)
        else:
            self._emit(Checked(spell(path)))

    def reread(self, path: str, position: Position) -> None:
        self._emit(Rewound(spell(path)))
        self._registry.rewind(path, position)
        if old := self.followers.get(path):
            unanswered = old in self._checks
            self._checks.discard(old)
            self._drop(old)
            self.adopt(path, old.position.watch)
            if unanswered:
                self.check(path)

    @property
    def is_scanning(self) -> bool:
        return self._scan is not None or self._scan_wanted

    def active_folders(self, most: int) -> list[str]:
        """The folders of the most recently changed logs."""
        latest = heapq.nlargest(most, self._schedule.at(PollInterval.ACTIVE), key=lambda follower: follower.mtime)
        return [os.path.dirname(follower.path) for follower in latest]

    def turn(self, now: float, wall: float) -> float:
        """Returns the seconds until the next turn is needed."""
        self._context.begin_turn(now, wall)
        due, self._poll_next_turn = self._poll_next_turn | self._waiting, set()
        for follower in due:
            self._poll_briefly(follower)
        if now >= self.swept_at + self.sweep_s:
            self._sweep(now - self.swept_at)
            self.swept_at = now
        if self.is_scanning:
            self._continue_scan()
        for _ in range(_LARGE_READS_PER_TURN):
            if self.backlog.is_ready:
                self._poll(self.backlog.pop(), LARGE_READ_BYTES)
        self.lag = self.backlog.unread
        if self.is_scanning or self._poll_next_turn or self.backlog.is_ready:
            return 0.0
        return min(self.swept_at + self.sweep_s - now, _RETRY_S if self._waiting else math.inf)

    def _send(self, report: Report) -> None:
        if isinstance(report, Chunk):
            self.backlog.sent += len(report.data)
        self._emit(report)

    def _sweep(self, elapsed: float) -> None:
        for follower in self._schedule.due(elapsed):
            self._note_progress()
            if not follower.is_quiet():
                self._poll_briefly(follower)

    def _poll_briefly(self, follower: Follower) -> None:
        if follower not in self.backlog:
            self._poll(follower, self.backlog.small_read_limit(follower))

    def _poll(self, follower: Follower, limit: int) -> None:
        self._note_progress()
        self._waiting.discard(follower)
        try:
            outcome = follower.poll(limit)
        except OSError as error:
            self._unreadable[follower] = problem_from_error(follower.path, error)
            if follower in self._checks:
                self._emit(CheckFailed(spell(follower.path)))
            self._schedule.set_interval(follower, self._interval_of(follower))
            return
        self._unreadable.pop(follower, None)
        self._schedule.set_interval(follower, self._interval_of(follower))
        if outcome is PollOutcome.MISSING:
            self._missing_since.setdefault(follower, self._context.now)
            return
        self._missing_since.pop(follower, None)
        if outcome is PollOutcome.BEHIND:
            self.backlog.add(follower)
        elif outcome is PollOutcome.WAITING:
            self._waiting.add(follower)
        elif follower in self._checks:
            self._report_checked(follower)

    def _interval_of(self, follower: Follower) -> PollInterval:
        if follower in self._unreadable:
            return PollInterval.ENDED
        if self._context.is_old(follower.mtime):
            return PollInterval.OLD
        if not follower.is_announced or follower.path in self._registry.ended:
            return PollInterval.ENDED
        return PollInterval.BUFFERED if ".tfevents." in follower.path else PollInterval.ACTIVE

    def _report_checked(self, follower: Follower) -> None:
        self._checks.remove(follower)
        self._emit(Checked(spell(follower.path)))

    def _continue_scan(self) -> None:
        if self._scan is None:
            self._scan, self._scan_wanted = self.finder.scan(), False
        steps = 0
        for candidate in islice(self._scan, _SCAN_SLICE):
            steps += 1
            self._note_progress()
            if candidate:
                self._track(candidate)
        if steps < _SCAN_SLICE:
            self._scan = None
            self.scans += 1
            self._drop_deleted()
            self._problem_reporter.report(self._problems() + self._update_intervals())

    def _track(self, candidate: Candidate) -> None:
        path = candidate.path
        follower = self.followers.get(path)
        if follower is None and self._registry.claim(path, self):
            follower = Follower(self._context, path, candidate.watch, candidate.alias, history=candidate.history)
            self.followers[path] = follower
            self._poll(follower, 0)
        elif follower and follower in self._missing_since:
            self._poll_briefly(follower)

    def _drop_deleted(self) -> None:
        """Forget logs that have been missing for long enough. Only a scan shows if their whole tree is missing."""
        for follower, since in list(self._missing_since.items()):
            tree_missing = self.finder.is_in_missing_tree(follower.path)
            if self._context.now - since >= (DAY_S if tree_missing else GONE_AFTER_S):
                self._drop(follower)
                self._registry.forget(follower.path)
                if follower.is_announced:
                    self._emit(Gone(spell(follower.path)))
            elif follower in self._checks and tree_missing:
                self._emit(CheckFailed(spell(follower.path)))
            elif follower in self._checks:
                self._report_checked(follower)

    def _drop(self, follower: Follower) -> None:
        if follower in self._checks:
            self._report_checked(follower)
        del self.followers[follower.path]
        self._schedule.remove(follower)
        self._poll_next_turn.discard(follower)
        self._waiting.discard(follower)
        self.backlog.discard(follower)
        self._missing_since.pop(follower, None)
        self._unreadable.pop(follower, None)

    def _problems(self) -> list[ReadProblem]:
        problems = summarised([*self.finder.problems, *self._unreadable.values()], self.name)
        missed = (follower.path for follower in self._missing_since if self._interval_of(follower) < PollInterval.ENDED)
        if any(map(self.finder.is_in_missing_tree, missed)):
            problems.append(ReadProblem(self.name, "it is gone, or no longer mounted"))
        return problems

    def _update_intervals(self) -> list[ReadProblem]:
        """Update the poll intervals of unchanged logs, which may have aged, ended, or been asked for."""
        since = self._context.wall - DAY_S
        recent = [follower for follower in self.followers.values() if follower.mtime >= since]
        ended = self._registry.ended
        mtimes = [follower.mtime for follower in recent if follower.is_announced and follower.path not in ended]
        excess = self._registry.count_active(self, mtimes)
        for follower in {*recent, *self._schedule.at(PollInterval.ACTIVE, PollInterval.BUFFERED, PollInterval.ENDED)}:
            self._schedule.set_interval(follower, self._interval_of(follower))
        for path in self._registry.always_read.copy():
            if path in self.followers and self.followers[path].in_history:
                self.poll_soon(path)
        if excess and mtimes and min(mtimes) <= self._registry.overflow_mtime:
            reason = f"more than {MAX_ACTIVE_LOGS:,} logs have changed within a day, so the oldest are left"
            return [ReadProblem(f"all logs in {self.name}", reason)]
        return []
