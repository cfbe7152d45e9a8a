"""Where a run's time went, over all of its launches and jobs."""

import math

from msgspec import Struct, field

from alerter.model import JobState
from alerter.run.facts import Run
from alerter.run.laps import LaunchTime
from alerter.run.wall_time import WallTime


class TimeAccount(Struct):
    launch: LaunchTime = field(default_factory=LaunchTime)
    earlier: WallTime = field(default_factory=WallTime)  # of the launches before it
    slack_s: float = 0.0  # what their steps took beyond their best pace
    saves_s: float = 0.0  # what their saves took, by the log's own word
    had_gaps: bool = False
    ended: float | None = None  # the printed time of their last sign of work
    job: JobState | None = None  # as last heard of while it had its nodes
    jobs_s: float = 0.0  # for which the jobs before it had theirs
    gpu_s: float = 0.0  # the same, times their GPUs

    @property
    def has_gaps(self) -> bool:
        """The logs do not show all of the time from their first report to their last."""
        launch = self.launch
        return self.had_gaps or launch.has_gaps or (launch.clock is None and launch.progress is not None)

    def begin_launch(self, run: Run) -> None:
        """At a relaunch's first report."""
        if self.ended is not None and run.last_report and run.last_report.time is not None:
            self.earlier.restarts += max(0.0, run.last_report.time - self.ended)
        else:
            self.had_gaps |= bool(run.previous and run.previous.reached)

    def end_launch(self, run: Run, saves_s: float) -> None:
        launch = self.launch
        launch.disown_late_task()
        spent = launch.spent(saves_s - self.saves_s, run)
        self.earlier, self.slack_s = self.earlier.plus(spent), self.slack_s + self._slack_s(spent)
        if run.launch.reports:
            self.ended = None if launch.clock is None or launch.is_stopwatch else launch.clock + launch.tail_s
        self.launch, self.saves_s, self.had_gaps = LaunchTime(), saves_s, self.has_gaps

    def hear(self, job: JobState) -> None:
        if not job.elapsed_s:
            return
        if (known := self.job) and (known.id, known.attempt) != (job.id, job.attempt):
            self.jobs_s += known.elapsed_s
            self.gpu_s += known.elapsed_s * known.gpus
        self.job = job

    def wall_time(self, run: Run, stalls_s: float, saves_s: float) -> WallTime | None:
        """From the first report to the last. None for a log that shows neither times nor the time of a step."""
        spent = self._spent(run, stalls_s, saves_s)
        return spent if spent.total else None

    def gpu_time(self, run: Run, stalls_s: float, saves_s: float) -> WallTime | None:
        """GPU-seconds, of all the time for which its jobs had their nodes. None unless the scheduler names GPUs."""
        if not (self.job and self.job.gpus):
            return None
        held_s = self.jobs_s + self.job.elapsed_s
        gpus = (self.gpu_s + self.job.elapsed_s * self.job.gpus) / held_s
        return WallTime().plus(self._spent(run, stalls_s, saves_s, held_s), times=gpus)

    def _spent(self, run: Run, stalls_s: float, saves_s: float, held_s: float | None = None) -> WallTime:
        latest = self.launch.spent(saves_s - self.saves_s, run)
        spent = self.earlier.plus(latest)
        if held_s is not None:  # a restart's wait in the queue holds no GPU
            spent.restarts = max(0.0, min(spent.restarts, held_s - (spent.total - spent.restarts)))
            spent.unknown += max(0.0, held_s - spent.total)
        # An incident may be about evaluations or saves, whose time is counted already.
        stalls_s -= spent.move(stalls_s, "unknown", "stalls")
        spent.move(min(stalls_s, self.slack_s + self._slack_s(latest)), "training", "stalls")
        return spent

    def _slack_s(self, spent: WallTime) -> float:
        launch = self.launch
        needed_s = launch.steps * launch.fastest_s if launch.fastest_s < math.inf else math.inf
        return max(0.0, spent.training + spent.work_done_twice - needed_s)
