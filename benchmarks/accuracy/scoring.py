"""Runs a build over labelled logs, a batch at a time, and scores what it prints."""

import os
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from benchmarks.accuracy.builds import Build, Failure, Incident
from benchmarks.accuracy.faults import inject
from benchmarks.accuracy.labels import LabelledLog
from benchmarks.accuracy.measures import Score

PARTS = ("parse", "detect", "inject")
_LOGS_PER_BATCH = 16  # enough that starting `replay` costs little, few enough to hold in memory and share among cores
_T = TypeVar("_T")


@dataclass
class Outcome:
    log: LabelledLog
    score: Score = field(default_factory=Score)
    incidents: list[Incident] = field(default_factory=list)

    def answer(self, result: list[_T] | Failure) -> list[_T]:
        """A command that failed is counted, and has then found nothing."""
        if isinstance(result, Failure):
            self.score.note_failure(result)
            return []
        return result


def score(build: Build, logs: Sequence[LabelledLog], parts: Collection[str]) -> Iterator[Outcome]:
    """In the order of the logs."""
    batches = [logs[start : start + _LOGS_PER_BATCH] for start in range(0, len(logs), _LOGS_PER_BATCH)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for outcomes in pool.map(lambda batch: _score_batch(build, batch, parts), batches):
            yield from outcomes


def _score_batch(build: Build, logs: Sequence[LabelledLog], parts: Collection[str]) -> list[Outcome]:
    outcomes = [Outcome(log) for log in logs]
    runs = [log.read() for log in logs]
    if "parse" in parts:
        for outcome, run in zip(outcomes, runs, strict=True):
            if outcome.log.label.spot:
                outcome.score.check_reading(outcome.log.label, outcome.answer(build.parse(run)))
    if "detect" in parts:
        for outcome, result in zip(outcomes, build.replay(runs), strict=True):
            outcome.incidents = outcome.answer(result)
            outcome.score.check_incidents(outcome.log.label, outcome.incidents)
    if "inject" in parts:
        copies = [
            (outcome, faulty)
            for outcome, run in zip(outcomes, runs, strict=True)
            if (calm := outcome.log.label.inject)
            for faulty in inject(run, calm)
        ]
        results = build.replay([faulty.files for _, faulty in copies])
        for (outcome, faulty), result in zip(copies, results, strict=True):
            outcome.score.check_injected(faulty.window, outcome.answer(result))
    return outcomes
