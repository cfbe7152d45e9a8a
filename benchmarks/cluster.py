"""Runs that come and go, writing real logs. Every day brings the same kinds of run, so that weeks can be compared."""

import shutil
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from benchmarks.workloads import OUT_OF_MEMORY, Training, append, date

TICK_S = 900
TICKS_A_DAY = 86400 // TICK_S
_STEPS_A_TICK = 10
_LIFETIMES = (4, 8, 16, 12, 32, 6, 24, 48)  # in ticks: from one hour to twelve


class Ending(Enum):
    """The value is the rule that must tell of it."""

    FINISHES = "run_finished"
    CRASHES = "crash"
    GOES_NAN = "non_finite"
    HANGS = "run_stalled"


@dataclass
class _Job:
    log: Path
    training: Training
    ends_at: int
    ending: Ending
    is_tidy: bool  # its folder is deleted a day after its end, where others are left behind for good

    def last_lines(self) -> str:
        match self.ending:
            case Ending.FINISHES:
                return "Training completed.\n"
            case Ending.CRASHES:
                return OUT_OF_MEMORY
            case Ending.GOES_NAN:
                return self.training.nan_report()
            case Ending.HANGS:
                return ""


class Cluster:
    def __init__(self, folder: Path, runs_a_day: int) -> None:
        self.submitted = 0
        self.runs: dict[Ending, set[str]] = {ending: set() for ending in Ending}  # by name
        self.is_open = True  # to new runs
        self._folder = folder
        self._ticks_a_run = TICKS_A_DAY // runs_a_day
        self._jobs: list[_Job] = []
        self._now = 0
        folder.mkdir()

    def tick(self, wall: float) -> dict[Path, int]:
        """Returns the sizes of the logs that it wrote to."""
        if self.is_open and self._now % self._ticks_a_run == 0:
            self._submit()
        running = [job for job in self._jobs if self._now <= job.ends_at]
        for job in running:
            reports = job.training.reports(_STEPS_A_TICK)
            append(job.log, reports + job.last_lines() if self._now == job.ends_at else reports)
            date(job.log, wall)
        for job in [job for job in self._jobs if self._now == job.ends_at + TICKS_A_DAY]:
            self._jobs.remove(job)
            if job.is_tidy:
                shutil.rmtree(job.log.parent)
        self._now += 1
        return {job.log: job.log.stat().st_size for job in running}

    def purge(self) -> None:
        """Delete what was left behind."""
        for folder in self._folder.iterdir():
            shutil.rmtree(folder)

    def _submit(self) -> None:
        number = self.submitted
        cycle, kind = divmod(number, len(Ending))
        lifetime = _LIFETIMES[(number + cycle // 2) % len(_LIFETIMES)]
        job = _Job(
            log=self._folder / f"job-{number:05}" / f"run-{number:05}.out",
            training=Training(number, planned_steps=10_000),
            ends_at=self._now + lifetime,
            ending=list(Ending)[kind],
            is_tidy=cycle % 2 == 0,
        )
        job.log.parent.mkdir()
        self._jobs.append(job)
        self.runs[job.ending].add(job.log.stem)
        self.submitted += 1
