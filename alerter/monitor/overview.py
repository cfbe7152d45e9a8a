"""A run at a glance: what `alerter status` and the digest show."""

import math

from msgspec import Struct

from alerter.model import JobState
from alerter.monitor.result import RunResult
from alerter.run.history import History
from alerter.run.state import Phase
from alerter.run.view import RunView
from alerter.run.wall_time import WallTime

SPARK_POINTS = 24
START_UP_S = 900.0  # a log that still grows so long after its banner is more likely unread than starting


class Overview(Struct, frozen=True, kw_only=True):
    key: str
    run: str
    file: str | None = None  # the one with the progress
    state: str  # a Phase, "finishing", "suspended", "stalled", or "unrecognised" for a log with no progress in it
    step: int | None = None
    total: int | None = None
    eta_s: float | None = None
    loss: float | None = None
    losses: list[float] = []
    speed: float | None = None
    speed_metric: str | None = None
    last_save_step: int | None = None
    heard_at: float | None = None  # this and `alarm_at` are on the monitor's clock
    alarm_at: float | None = None  # when silence would be reported
    time_lost_s: float = 0.0
    incidents: list[str] = []  # the ids of open ones
    job: JobState | None = None
    cut_lines: int = 0
    wall_time: WallTime | None = None  # where the logs show all of it
    gpu_time: WallTime | None = None  # in GPU-seconds
    result: RunResult = RunResult()
    outputs: tuple[str, ...] = ()  # the paths that it said it writes to


def overview_of(run: RunView, history: History) -> Overview:
    """All that the view and the history can tell."""
    save = run.last_save()
    return Overview(
        key=run.key,
        run=run.name,
        state=_state(run, history),
        step=run.step,
        total=run.total,
        eta_s=(run.total - run.progress) * run.step_time if run.total and run.step_time and not run.ended else None,
        loss=run.latest.get("loss"),
        losses=_sketch(history.series["loss"].of_latest_launch()[1]) if "loss" in history.series else [],
        speed=run.pace.value,
        speed_metric=run.pace.metric,
        last_save_step=save.place if save else None,
        heard_at=run.rhythm.heard_at,
        job=run.job,
        outputs=run.outputs,
    )


def _state(run: RunView, history: History) -> str:
    if run.phase is Phase.QUEUED and run.job and run.job.state == "SUSPENDED":
        return "suspended"
    if run.phase is Phase.TRAINING and run.finishing:
        return "finishing"
    return "unrecognised" if _is_unrecognised(run, history) else run.phase.value


def _is_unrecognised(run: RunView, history: History) -> bool:
    heard_at = run.rhythm.heard_at
    if run.phase is not Phase.STARTING or history.series or heard_at is None:
        return False
    return not run.launch.announced or heard_at - run.rhythm.worked_at > START_UP_S


def _sketch(values: list[float]) -> list[float]:
    """Evenly spaced values, ending with the last."""
    return values[:: -math.ceil(len(values) / SPARK_POINTS)][::-1]
