"""One run: bytes from its files, the scheduler's reports and the time go in, and changes of incidents come out.

`replay` and the daemon drive this same object. How the bytes are cut into chunks changes nothing, and neither does a
snapshot and restore between any two calls. `now` is a monotonic clock in seconds, and is used for waiting alone.
"""

from collections.abc import Iterable, Sequence
from enum import Enum
from itertools import chain, product
from typing import Self

from msgspec.structs import replace

from alerter.incidents.rollback import Rollback
from alerter.model import Change, Incident, JobState, Quote, Record, Related, Severity, Topic
from alerter.monitor import snapshot
from alerter.monitor.dispatch import Fault
from alerter.monitor.files import Files
from alerter.monitor.judge import Judge
from alerter.monitor.overview import Overview, overview_of
from alerter.monitor.policy import Policy
from alerter.monitor.result import result_of
from alerter.monitor.snapshot import Snapshot, SnapshotError
from alerter.observations.checkpoints import Candidate, Checks, Survey
from alerter.observations.inspection import Inspection
from alerter.observations.launches import LaunchProfile
from alerter.run import saves, scheduler
from alerter.run.facts import Run
from alerter.run.history import POINTS, History
from alerter.run.lifecycle import LifeCycle
from alerter.run.tracking import RunState
from alerter.run.view import RunView
from alerter.run.wall_time import WallTime

__all__ = ["Arrival", "Monitor", "SnapshotError"]

PEEK_S = 1.0  # an unfinished line is searched for errors after this
LINGER_S = 600.0  # an ended run's incidents stay open for late errors and a relaunch
LOOP_LINGER_S = 3600.0  # for the next turn of a restart loop, which may wait in the queue


class Arrival(Enum):
    LIVE = "live"  # just written
    BACKLOG = "backlog"  # written while we were behind or down: the run is growing, but arrival times teach nothing
    HISTORY = "history"  # there before we first looked: it does not let the run stall


class Monitor:
    def __init__(self, key: str, name: str, policy: Policy, *, points: int = POINTS) -> None:
        """`points` is how finely the past of each curve is kept."""
        self._load(Snapshot(RunState(Run(key, name), history=History(points))), policy)

    @classmethod
    def restore(cls, stored: bytes, policy: Policy) -> Self:
        """The policy may have changed. Incidents of rules that it no longer has resolve at the next tick."""
        monitor = cls.__new__(cls)
        monitor._load(snapshot.decode(stored), policy)
        return monitor

    def _load(self, state: Snapshot, policy: Policy) -> None:
        self._state, self._policy, self._run = state, policy, state.run.run
        self._judge = Judge(state.run, state.cases, state.rules, state.generations, policy)
        self._life = LifeCycle(state.run, self._judge)
        self.files = Files(policy.dialect, state.decoders, self._judge.rules.faults)
        self.view = RunView.of(self._run)
        self._run.is_training |= policy.training
        self._run.ignores_lines = bool(policy.ignore_lines)

    @property
    def history(self) -> History:
        self._state.run.history.flush()
        return self._state.run.history

    @property
    def holds_records(self) -> bool:
        """Some that it was given are not judged yet."""
        return bool(self._life.launch.trainer.samples)

    def snapshot(self) -> bytes:
        self._state.run.history.flush()
        return snapshot.encode(replace(self._state, rules=self._judge.rules.states(), decoders=self.files.states()))

    def feed(self, file: str, data: bytes, now: float, *, arrival: Arrival = Arrival.LIVE) -> list[Change]:
        decoder, peeks = self.files.decoder(file), self._state.peeks
        changes = self.take(
            file, chain.from_iterable(self.files.decode(file, data)), now, arrival=arrival, size=len(data)
        )
        self.reach_end_of(file)
        if not (decoder.unfinished or self.holds_records):
            peeks.pop(file, None)
        elif arrival is not Arrival.HISTORY or decoder.is_buffered:
            peeks.setdefault(file, now + PEEK_S)
        return changes

    def take(
        self, file: str, records: Iterable[Record], now: float, *, arrival: Arrival = Arrival.LIVE, size: int = 0
    ) -> list[Change]:
        """The same as `feed`, for the records that `size` bytes were decoded into."""
        run, reports, is_metrics_file = self._run, self._run.launch.reports, self.files.is_metrics_file(file)
        run.now = now
        # A tracker's file grows with system metrics whatever the training does, and its bursts are not the run's pace.
        if not is_metrics_file or run.is_buffered or not self._state.run.metrics_files.has_log:
            run.rhythm.hear(now, is_news=arrival is not Arrival.HISTORY, is_live=arrival is Arrival.LIVE)
        self._life.take(file, records, is_metrics_file=is_metrics_file, is_history=arrival is not Arrival.LIVE)
        if run.launch.reports != reports:
            saves.note_progress(run)
        if run.launch.reports > reports and size and (run.is_buffered or not is_metrics_file):
            run.rhythm.note_burst(size, run.launch.reports - reports)
        return self._judge.take_changes()

    def reach_end_of(self, file: str) -> None:
        """All that the file's decoder has given has been taken."""
        decoder = self.files.decoder(file)
        self._life.launch.ending.note_length(file, decoder.lines, self._run)
        if decoder.last_text:
            self._run.last_line = Quote(decoder.lines + decoder.unfinished, decoder.last_text, file)

    def begin_file(self, file: str, generation: int, now: float) -> list[Change]:
        """The path now holds other content, which will itself say whether that is a rotation or a relaunch."""
        earlier = self.files.decoders.get(file)
        self._end_file(file, now)
        self.files.replace(file, earlier)
        self._state.generations[file] = generation
        self._life.take_replacement(file)
        return self._judge.take_changes()

    def drop_file(self, file: str, now: float) -> list[Change]:
        self._end_file(file, now)
        self.files.decoders.pop(file, None)
        self._state.generations.pop(file, None)
        return self._judge.take_changes()

    def hear(self, job: JobState, now: float) -> list[Change]:
        self._run.now = now
        known = self._run.job
        scheduler.hear(job, self._life)
        self._state.run.history.time.hear(job)
        if known is None or (known.id, known.gpus) != (job.id, job.gpus):
            self._life.compare()
        self._judge.on_job(job)
        return self._judge.take_changes()

    @property
    def awaits_inspection(self) -> bool:
        return self._policy.inspect and self._run.inspections.asked_at is not None and not self._run.ended

    def take_inspection(self, inspection: Inspection, now: float) -> None:
        """One that is no longer awaited is dropped, since the run has printed meanwhile."""
        run = self._run
        run.now = now
        if self.awaits_inspection:
            run.looked = run.inspections.answered(inspection, now, run.rhythm)

    def take_survey(self, survey: Survey, now: float) -> list[Change]:
        """The run's checkpoints, as they are on disk at `now`."""
        self._run.now = now
        saves.take_survey(survey, self._run, self._state.run.history)
        self._judge.review(has_changed=True)
        return self._judge.take_changes()

    def unchecked(self) -> list[Candidate]:
        """The checkpoints that an open incident would have checked on disk next, newest first."""
        return next(filter(None, (rollback.unchecked(self.view) for rollback in self._rollbacks())), [])

    def take_checks(self, candidates: list[Candidate], checks: Checks) -> None:
        """What was found of those. It shows in `open_incidents`, and in later changes."""
        for rollback, (candidate, check) in product(self._rollbacks(), zip(candidates, checks.results, strict=False)):
            rollback.take_check(candidate, check, self.view)

    def deadline(self) -> float | None:
        """When `tick` is next needed."""
        deadlines = [*self._state.peeks.values(), *self._judge.deadlines()]
        deadlines += [at for at in (self._settle_at(), self._inspect_at(), self._seal_at()) if at is not None]
        if self._judge.orphans():
            deadlines.append(self._run.now)
        return min(deadlines, default=None)

    def tick(self, now: float) -> list[Change]:
        self._run.now, judge = now, self._judge
        for file in [file for file, at in self._state.peeks.items() if at <= now]:
            del self._state.peeks[file]
            self._life.release_held()
            self._read(file, self.files.decoder(file).peek())
        for rule, reason in judge.orphans().items():
            judge.incidents.withdraw(rule, reason)
        judge.rules.changed.clear()
        if _is_due(self._settle_at(), now):
            self._life.launch.ending.settle(self._run)
        if _is_due(self._inspect_at(), now):
            self._run.looked = self._run.inspections.asked(now)
        judge.judge_waits()
        if _is_due(self._seal_at(), now):
            judge.incidents.seal_all()
        return judge.take_changes()

    def wait_until(self, now: float) -> list[Change]:
        """In a replay, the log's own clock has moved on. Only rules wait, since chatter between two times has none."""
        run, judge = self._run, self._judge
        while not (run.death and self._life.launch.ending.stands(run.death)):
            if (deadline := min(judge.deadlines(), default=now)) >= now:
                break
            run.now = max(run.now, deadline)
            judge.judge_waits()
        run.now = now
        return judge.take_changes()

    def set_clock(self, now: float) -> None:
        """Time has passed in which nothing was waited for."""
        self._run.now = now

    def excuse_silence(self, now: float) -> None:
        """The files could not be read until now, so waiting starts afresh."""
        self._run.now = now
        self._run.rhythm.restart(now)

    def finish(self) -> list[Change]:
        """The end of a replay ends the last lines and settles a pending end, but is no hang."""
        for file in self.files.decoders:
            self._end_file(file, self._run.now)
        self._life.release_held()
        self._life.launch.ending.settle(self._run)
        self._judge.judge_end()
        return self._judge.take_changes()

    def accept(self, incident_id: str, now: float) -> list[Change]:
        """Make the present level the new normal, for an incident and all that it absorbed."""
        self._run.now = now
        self._judge.accept(incident_id)
        return self._judge.take_changes()

    def adopt(self, told: Iterable[Incident]) -> None:
        """Carry on the open incidents of an earlier monitor of this run, on whatever line this one finds them."""
        self._judge.incidents.adopt([Related(each.id, each.rule, each.severity, "") for each in told])

    def is_waiting(self, rule: str) -> bool:
        """Time alone may yet make this rule find something."""
        return not self._run.ended and self._judge.rules.deadline_of(rule) is not None

    def open_incidents(self) -> list[Incident]:
        incidents = self._judge.incidents
        return [incidents.incident(case) for case in incidents.open.values()]

    def take_faults(self) -> list[Fault]:
        faults = self._judge.rules.faults
        taken, faults[:] = faults[:], []
        return taken

    def blind(self) -> dict[str, str]:
        """The rules that can see nothing in this run, and why."""
        return self._judge.rules.answers("blind")

    def outlooks(self) -> dict[str, str]:
        """For each rule, what it sees and how far it is from firing."""
        rules = self._judge.rules
        return dict.fromkeys(rules.rules, "") | rules.answers("outlook")

    def wall_time(self) -> WallTime | None:
        return self.history.time.wall_time(self._run, self._judge.incidents.stalled_s(), self._state.run.saves.seconds)

    def recall(self, launches: Sequence[LaunchProfile]) -> None:
        """Give the earlier launches to compare with, oldest first. They are not part of a snapshot."""
        self._life.candidates = launches

    def profiles(self) -> list[LaunchProfile]:
        """Of this run's latest launches, oldest first."""
        profiler = self._state.run.profiler
        return [*profiler.ended, *filter(None, [profiler.profile(self._run, self._life.launch.shape)])]

    def overview(self) -> Overview:
        run, judge = self._run, self._judge
        overview = overview_of(self.view, self.history)
        hang_rules = [name for name in judge.rules.rules if self._policy.relations(name).topic is Topic.HANG]
        is_stalled = any(name in judge.incidents.open for name in hang_rules)
        alarms = [] if is_stalled else [judge.rules.deadline_of(name) for name in hang_rules]
        stalled_s, spent = judge.incidents.stalled_s(), self.wall_time()
        return replace(
            overview,
            file=self._life.launch.tracker.file or run.file or next(iter(self.files.decoders), None),
            state="stalled" if is_stalled and not run.ended else overview.state,
            alarm_at=min((at for at in alarms if at is not None), default=None),
            time_lost_s=stalled_s + (spent.restarts + spent.work_done_twice if spent else 0.0),
            wall_time=None if self.history.time.has_gaps else spent,
            gpu_time=self.history.time.gpu_time(run, stalled_s, self._state.run.saves.seconds),
            result=result_of(self.view, self.history, judge.incidents.spoiled()),
            incidents=[case.id for case in judge.incidents.open.values()],
            cut_lines=sum(decoder.cut_lines for decoder in self.files.decoders.values()),
        )

    def _rollbacks(self) -> list[Rollback]:
        cases = (case for case in self._judge.incidents.open.values() if case.severity > Severity.INFO)
        return [case.rollback for case in cases if case.rollback and case.finding.rollback]

    def _read(self, file: str, records: Iterable[Record]) -> None:
        is_metrics_file = self.files.is_metrics_file(file)
        self._life.take(file, records, is_metrics_file=is_metrics_file, is_history=not self._run.rhythm.live)
        self._life.launch.ending.note_length(file, self.files.decoder(file).lines, self._run)

    def _end_file(self, file: str, now: float) -> None:
        self._run.now = now
        self._state.peeks.pop(file, None)
        if decoder := self.files.decoders.get(file):
            self._read(file, decoder.finish())

    def _settle_at(self) -> float | None:
        return self._life.launch.ending.deadline(self._run)

    def _inspect_at(self) -> float | None:
        if not self._policy.inspect or self._run.inspections.asked_at is not None:
            return None
        rules = self._judge.rules
        times = (rules.deadline_of(name, "inspection_time") for name in rules.having("inspection_time"))
        return min((at for at in times if at is not None), default=None)

    def _seal_at(self) -> float | None:
        """A dead program whose job still runs is holding GPUs, and a queued successor may yet fail to start."""
        job, ended_at, cases = self._run.job, self._life.launch.ending.ended_at, self._judge.incidents.open
        if ended_at is None or not cases:
            return None
        is_urgent = any(case.severity is Severity.CRITICAL for case in cases.values())
        holds_gpus = job and job.state == "RUNNING" and self._run.death
        if holds_gpus or (job and job.successor and not is_urgent):
            return None
        may_loop = any(self._policy.relations(rule).outlives_launch for rule in cases)
        return ended_at + (LOOP_LINGER_S if may_loop else LINGER_S)


def _is_due(deadline: float | None, now: float) -> bool:
    return deadline is not None and deadline <= now
