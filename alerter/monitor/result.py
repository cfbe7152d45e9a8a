"""How a run came out, in the terms in which a sweep's runs are compared."""

import math
from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from alerter.model import Cause
from alerter.run.history import History
from alerter.run.state import Phase
from alerter.run.view import RunView

FINAL_REPORTS = 5  # over which a final figure is averaged, and never more than a fifth: the last alone is noise


class Outcome(StrEnum):
    FINISHED = "finished"
    DIVERGED = "diverged"  # whatever then ended it
    CRASHED = "crashed"
    CANCELLED = "cancelled"
    UNKNOWN = "no end in the log"


class Measure(Struct, frozen=True):
    metric: str  # and its field of a RunResult
    title: str
    sign: int  # -1 where more is better


MEASURES = (  # the most telling first
    Measure("eval_loss", "lowest evaluation loss", 1),
    Measure("reward", "final reward", -1),
    Measure("loss", "final loss", 1),
)


class RunResult(Struct, frozen=True, kw_only=True):
    outcome: Outcome = Outcome.UNKNOWN
    cause: Cause | None = None  # of a crash
    eval_loss: float | None = None
    reward: float | None = None  # of an RL run, whose loss says nothing
    loss: float | None = None

    def value(self, measure: Measure) -> float | None:
        value: float | None = getattr(self, measure.metric)
        return value


def result_of(run: RunView, history: History, is_spoiled: bool) -> RunResult:
    outcome, death = _outcome(run, is_spoiled), run.death
    evaluations = filter(math.isfinite, _values(history, "eval_loss"))
    return RunResult(
        outcome=outcome,
        cause=death.cause if death and outcome is Outcome.CRASHED else None,
        eval_loss=None if run.reinforcement else min(evaluations, default=None),
        reward=_final(history, "reward") if run.reinforcement else None,
        loss=None if run.reinforcement else _final(history, "loss"),
    )


def common_measure(results: Iterable[RunResult]) -> Measure | None:
    """The most telling one that at least half of the runs with any figure have."""
    measured = [result for result in results if any(result.value(measure) is not None for measure in MEASURES)]
    for measure in MEASURES:
        if 2 * sum(result.value(measure) is not None for result in measured) >= len(measured) > 0:
            return measure
    return None


def _outcome(run: RunView, is_spoiled: bool) -> Outcome:
    if is_spoiled or not math.isfinite(run.latest.get("loss", 0.0)):
        return Outcome.DIVERGED
    if run.phase in (Phase.CRASHED, Phase.CANCELLED, Phase.FINISHED):
        return Outcome(run.phase.value)
    return Outcome.FINISHED if run.finishing else Outcome.UNKNOWN


def _final(history: History, metric: str) -> float | None:
    values = _values(history, metric)
    last = values[-min(FINAL_REPORTS, math.ceil(len(values) / FINAL_REPORTS)) :]
    return sum(last) / len(last) if last and math.isfinite(sum(last)) else None


def _values(history: History, metric: str) -> list[float]:
    return history.series[metric].of_latest_launch()[1] if metric in history.series else []
