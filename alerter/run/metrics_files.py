"""Which records of a run's metrics files are news, beside its text logs and beside each other.

Several files may report the same training: one for each rank, for each tracker and for each launch. One of them leads,
and the others add only the metrics that it lacks. All are read late and out of step with the logs, so what they say of
the run's life counts only where no log says it.
"""

from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from alerter.model import Event, EventKind, Record, Sample
from alerter.parsing.decoder import is_binary_format
from alerter.run.counter import Counter
from alerter.run.facts import Run
from alerter.run.metrics import METRICS_KEPT, is_evaluation
from alerter.run.progress import LineKind, ProgressTracker

HELD_S = 150.0  # TensorBoard's writers flush every 120 s, and NFS may show that later still
OTHER_AXIS = 2  # times the step of a log that was just written: a file so far ahead counts samples or tokens


class Role(Enum):
    NEWS = auto()
    LATE = auto()  # its figures count, but it may have been written before the end that a log has shown
    EXTRA = auto()  # only metrics that nothing else gives, and no sign of progress


class Admitted(NamedTuple):
    record: Record
    role: Role = Role.NEWS


class MetricsFile(Struct):
    launch: int  # that it belongs to
    heard_at: float = 0.0
    first_time: float | None = None  # this and the rest are of its training reports
    last_time: float | None = None
    first_report: str = ""  # its step and loss
    step: int | None = None
    names: set[str] = set()
    has_other_axis: bool = False
    is_rewritten: bool = False  # and no report has come since
    repeats_until: int | None = None  # the step up to which it is writing its rows again


class MetricsFiles(Struct):
    files: dict[str, MetricsFile] = {}
    leader: str = ""
    has_log: bool = False
    ending_since: float | None = None  # when the run began to seem over
    relaunched_at: float = 0.0
    error_in_log: int | None = None  # the latest launch in which a log showed an error

    def admit(self, file: str, record: Record, run: Run, tracker: ProgressTracker, *, is_live: bool) -> Admitted | None:
        known = self.files.get(file) or self.files.setdefault(file, MetricsFile(run.launch.number))
        if self._is_of_dead_launch(file, known, run, is_live=is_live):
            return None
        known.launch, known.heard_at = run.launch.number, run.now
        is_late = self._is_late(run, is_live=is_live)
        if isinstance(record, Event):
            event = self._admit_event(record, file, run, tracker, is_late=is_late)
            return Admitted(event) if event else None
        if all(map(is_evaluation, record.metrics)) and "loss" not in record.metrics:
            return None if self._is_superseded(known) else Admitted(_placed(record, known))
        if _is_repeated(record, known):
            return None
        _note_report(record, known)
        self._choose_leader(file, known, tracker)
        if file == self.leader and not known.has_other_axis:
            return Admitted(record, Role.LATE if is_late else Role.NEWS)
        given = set() if tracker.leader is LineKind.METRICS_FILE else tracker.led
        given = given if file == self.leader else given | self.files[self.leader].names
        extra = {name: value for name, value in record.metrics.items() if name not in given}
        is_wanted = extra and not self._is_superseded(known)
        return Admitted(replace(_placed(record, known), metrics=extra), Role.EXTRA) if is_wanted else None

    def note_log(self, run: Run, tracker: ProgressTracker, *, is_current: bool) -> None:
        """A log has been read. If it has just been written, no file can truly be far ahead of it."""
        self.has_log = True
        self._is_late(run, is_live=False)
        known = self.files.get(self.leader)
        if is_current and known and tracker.step and tracker.leader is not LineKind.METRICS_FILE:
            known.has_other_axis = (known.step or 0) > OTHER_AXIS * (tracker.step + run.launch.stride)
            if known.has_other_axis or run.now - known.heard_at > HELD_S:
                tracker.steps_passed.clear()

    def note_rewrite(self, file: str) -> None:
        """Lightning writes all of `metrics.csv` again when a column is added."""
        if known := self.files.get(file):
            known.is_rewritten = True

    def note_relaunch(self, run: Run) -> None:
        """The file that has shown the new launch is part of it."""
        self.relaunched_at, self.ending_since = run.now, None
        for file, known in self.files.items():
            known.first_report, known.has_other_axis = "", False
            if file == run.file or not (run.previous and run.previous.death):
                known.launch = run.launch.number

    def _is_of_dead_launch(self, file: str, known: MetricsFile, run: Run, *, is_live: bool) -> bool:
        """Each process writes a TensorBoard or W&B file of its own."""
        is_still_written = is_live and run.now > self.relaunched_at + HELD_S
        return known.launch < run.launch.number and is_binary_format(file) and not is_still_written

    def _is_late(self, run: Run, *, is_live: bool) -> bool:
        if not (self.has_log and (run.death or run.finishing or run.ended)):
            self.ending_since = None
            return False
        self.ending_since = run.now if self.ending_since is None else self.ending_since
        return not is_live or run.now <= self.ending_since + HELD_S

    def _admit_event(
        self, event: Event, file: str, run: Run, tracker: ProgressTracker, *, is_late: bool
    ) -> Event | None:
        if file != self.leader and self._is_superseded(self.files[file]):
            return None
        if event.kind is EventKind.ERROR:
            is_copy = event.error.captured and self.error_in_log == run.launch.number
            return None if is_copy or (run.death and run.death.confirmed and self.has_log) else event
        if event.kind is EventKind.FINISH and self.has_log:  # a program may close its tracker, and go on
            return None if is_late else replace(event, details=event.details | {"final": False})
        is_led_by_log = run.launch.reports and tracker.leader is not LineKind.METRICS_FILE
        return None if is_late or is_led_by_log else event

    def _choose_leader(self, file: str, known: MetricsFile, tracker: ProgressTracker) -> None:
        """The file with the loss, and of two such the one that began after the other had stopped."""
        leader = self.files.get(self.leader)
        if leader is known:
            return
        has_loss = "loss" in known.names
        if leader and leader.launch == known.launch:
            is_next = _began_after(known, leader)
            if not (is_next if has_loss == ("loss" in leader.names) else has_loss):
                return
            if is_next and (known.step or 0) < (leader.step or 0):
                tracker.steps_passed.clear()
        self.leader = file
        tracker.counters.setdefault(LineKind.METRICS_FILE, Counter()).file = file  # so that it can rewind the count

    def _is_superseded(self, known: MetricsFile) -> bool:
        leader = self.files.get(self.leader)
        return leader is not None and "loss" in known.names and _began_after(leader, known)


def _began_after(later: MetricsFile, earlier: MetricsFile) -> bool:
    return later.first_time is not None and earlier.last_time is not None and later.first_time > earlier.last_time


def _placed(sample: Sample, known: MetricsFile) -> Sample:
    return replace(sample, step=None) if known.has_other_axis else sample


def _is_repeated(sample: Sample, known: MetricsFile) -> bool:
    if known.is_rewritten:
        known.repeats_until = known.step if _identity(sample) == known.first_report else None
        known.first_report, known.is_rewritten = _identity(sample), False
    return None not in (known.repeats_until, sample.step) and (sample.step or 0) <= (known.repeats_until or 0)


def _note_report(sample: Sample, known: MetricsFile) -> None:
    known.first_report = known.first_report or _identity(sample)
    known.first_time = known.first_time or sample.time
    known.last_time = sample.time or known.last_time
    if sample.step is not None:
        known.step, known.repeats_until = sample.step, None
    if len(known.names) < METRICS_KEPT:
        known.names.update(sample.metrics)


def _identity(sample: Sample) -> str:
    return f"{sample.step} {sample.metrics.get('loss')}"
