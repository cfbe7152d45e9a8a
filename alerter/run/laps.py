"""Where one launch's time went, as far as its log shows.

The time between two reports is a lap. Laps in which nothing else happened give the time of a step, and what another lap
took beyond its steps went on the evaluation or the save that came in it. A long lap that shows neither is unknown. A
log with no times shows only what it timed itself.
"""

import math
from dataclasses import dataclass, field
from enum import IntFlag

from alerter.model import Sample
from alerter.run.facts import Run
from alerter.run.metrics import EVALUATION_TIMES, STEP_TIME
from alerter.run.wall_time import WallTime


class Task(IntFlag):
    """What a lap held besides its steps."""

    EVALUATION = 1
    SAVE = 2
    PAUSE = 4  # nothing that the log shows, yet it was long


_BOTH = Task.EVALUATION | Task.SAVE
_OPENING_REPORTS = 5  # among which may be settings that look like one: `steps=4768`


@dataclass(slots=True)  # written at every report, which is slow in a Struct
class Laps:
    seconds: float = 0.0
    steps: int = 0

    def beyond(self, step_s: float) -> float:
        return max(0.0, self.seconds - self.steps * step_s)


@dataclass(slots=True)
class LaunchTime:
    plain: Laps = field(default_factory=Laps)
    others: dict[int, Laps] = field(default_factory=dict)  # by their tasks
    tasks: int = 0  # of the lap under way
    task_time: float | None = None  # as the latest of them printed it
    progress: int | None = None  # at the start of that lap
    clock: float | None = None  # likewise: a printed time, or else a stopwatch's
    is_stopwatch: bool = False
    has_gaps: bool = False  # the log does not show all of the time between its reports
    is_loose: bool = False  # some reports print no time, so a lap may end a little after its steps do
    fastest_s: float = math.inf  # the shortest that a step has typically taken
    evaluations_s: float = 0.0  # by the log's own word
    eval_loss: float | None = None
    repeated: int = 0  # the progress up to which an earlier launch had already come

    def take(self, sample: Sample, run: Run) -> None:
        metrics = sample.metrics
        if "eval_loss" in metrics and metrics["eval_loss"] != self.eval_loss:  # some logs repeat it on every line
            self.eval_loss = metrics["eval_loss"]
            self.note(Task.EVALUATION, sample.time)
            self.evaluations_s += next((metrics[name] for name in EVALUATION_TIMES if metrics.get(name, 0) > 0), 0.0)
        if self.progress is not None and run.progress < self.progress:
            self._go_back(run)
        steps = 0 if self.progress is None else run.progress - self.progress
        if steps <= 0 and self.progress is not None:
            return
        seconds = self._clocked(sample) if self.clock is not None or sample.time or sample.elapsed else None
        if self.clock is None and (STEP_TIME in metrics or run.pace.metric != STEP_TIME):
            seconds = self._counted(sample, steps, run)
        if seconds is not None:
            self._end_lap(seconds, steps, run)

    def note(self, task: Task, time: float | None) -> None:
        if self.progress is not None:
            self.tasks |= task
            self.task_time = time or self.task_time

    def disown_late_task(self) -> None:
        """A launch may evaluate or save before it is known to be a new one, long after this one's last report."""
        if self.tail_s > self.plain.seconds + sum(laps.seconds for laps in self.others.values()):
            self.tasks, self.task_time = 0, None

    def spent(self, saves_s: float, run: Run) -> WallTime:
        """`saves_s` is what this launch's saves took, by the log's own word."""
        others = {tasks: Laps(laps.seconds, laps.steps) for tasks, laps in self.others.items()}
        others.setdefault(self.tasks, Laps()).seconds += self.tail_s
        step_s = self.plain.seconds / self.plain.steps if self.plain.steps else None
        if step_s is not None and self.is_loose and self.fastest_s < math.inf:
            step_s = max(step_s, self.fastest_s)
        if step_s is None and not run.pace.derived and run.last_report and not run.last_report.bar:
            step_s = run.last_report.metrics.get(STEP_TIME)
        total = self.plain.seconds + sum(laps.seconds for laps in others.values())
        if step_s is None:
            spent = _by_own_word(total, others, self.evaluations_s, saves_s)
        else:
            spent = _by_laps(total, {tasks: laps.beyond(step_s) for tasks, laps in others.items()})
            _tell_apart(spent, self.evaluations_s, saves_s)
        if self.clock is None:
            spent.evaluations, spent.saves = max(spent.evaluations, self.evaluations_s), max(spent.saves, saves_s)
        if self.steps:
            twice = min(self.repeated, run.progress) - run.launch.origin
            spent.move(spent.training * twice / self.steps, "training", "work_done_twice")
        return spent

    @property
    def steps(self) -> int:
        return self.plain.steps + sum(laps.steps for laps in self.others.values())

    @property
    def tail_s(self) -> float:
        """From the last report to the last evaluation or save after it."""
        if self.task_time is None or self.clock is None or self.is_stopwatch:
            return 0.0
        return max(0.0, self.task_time - self.clock)

    def _go_back(self, run: Run) -> None:
        """The next lap begins here."""
        self.progress = None
        if run.launch.reports <= _OPENING_REPORTS:
            self.plain, self.others = Laps(), {}

    def _clocked(self, sample: Sample) -> float | None:
        """The lap's time. None if the report does not print the kind of clock that the launch goes by."""
        before = self.clock
        if before is None:
            self.is_stopwatch = sample.time is None
        now = sample.elapsed if self.is_stopwatch else sample.time
        if now is None:
            self.is_loose = True
            return None
        self.clock = now
        if before is not None and now >= before:
            return now - before
        self.has_gaps |= before is not None  # a bar for each epoch, with untimed work between two
        self.progress = None
        return 0.0

    def _counted(self, sample: Sample, steps: int, run: Run) -> float | None:
        """With no clock, a printed time may be of the last step alone, so what it shows of a pause is counted once."""
        if (step_s := run.step_time) is None:
            return 0.0 if self.progress is None else None
        self.has_gaps = True
        printed = sample.metrics.get(STEP_TIME, step_s)
        return (steps - 1) * step_s + (printed if 0 < printed < math.inf else step_s)

    def _end_lap(self, seconds: float, steps: int, run: Run) -> None:
        if self.progress is not None:
            tasks = self.tasks or (Task.PAUSE if run.pace.stopwatch.is_pause else 0)
            laps = self.others.setdefault(int(tasks), Laps()) if tasks else self.plain
            laps.seconds += seconds
            laps.steps += steps
            if (step_s := run.pace.seconds_per_step) and step_s < self.fastest_s:
                self.fastest_s = step_s
        self.progress, self.tasks, self.task_time = run.progress, 0, None


def _by_laps(total: float, beyond: dict[int, float]) -> WallTime:
    return WallTime(
        training=total - sum(beyond.values()),
        evaluations=beyond.get(Task.EVALUATION, 0.0),
        saves=beyond.get(Task.SAVE, 0.0),
        evaluations_and_saves=beyond.get(_BOTH, 0.0),
        unknown=beyond.get(Task.PAUSE, 0.0),
    )


def _tell_apart(spent: WallTime, evaluations_s: float, saves_s: float) -> None:
    """Of two that came together, the one that the log timed leaves the rest to the other."""
    evaluated = spent.move(evaluations_s - spent.evaluations, "evaluations_and_saves", "evaluations")
    saved = spent.move(saves_s - spent.saves, "evaluations_and_saves", "saves")
    if bool(evaluated) != bool(saved):
        spent.move(math.inf, "evaluations_and_saves", "saves" if evaluated else "evaluations")


def _by_own_word(total: float, others: dict[int, Laps], evaluations_s: float, saves_s: float) -> WallTime:
    """No lap shows what a step takes, so the rest is training only if the log timed all else."""
    spent = WallTime(unknown=total)
    spent.move(evaluations_s, "unknown", "evaluations")
    spent.move(saves_s, "unknown", "saves")
    timed = (Task.EVALUATION if evaluations_s else 0) | (Task.SAVE if saves_s else 0)
    if all(tasks & timed == tasks for tasks in others):
        spent.move(math.inf, "unknown", "training")
    return spent
