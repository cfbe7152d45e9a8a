"""Memory climbs steadily; where the capacity is known, the alert says at which step it runs out.

An allocator's cache grows in a few jumps and levels off. A leak does neither, so only an unbroken climb counts.
"""

import math
from typing import Annotated

from msgspec import Meta, Struct, field

from alerter.figures import number
from alerter.model import Finding, Recovery, Sample, Severity, Traits
from alerter.rules.latch import STRICTNESS, Latch
from alerter.rules.progress import point
from alerter.rules.protocol import Rule, RuleSettings, Verdict
from alerter.rules.view import RunView
from alerter.stats.trend import FLATTENING, Climb, Point, Trend

NOTICED = 0.02  # growth, as a share of where the climb began, below which nothing is said
FORECAST = 0.03  # growth that is enough to forecast from
UNBOUNDED = 0.1  # growth that is a warning though the capacity is unknown
LEAST_GIB = 0.25  # less than this is bookkeeping
HORIZON = 30  # times the length of the climb: a line is not trusted further than that
SAWTOOTH = 0.05  # of a level from which memory was freed before: a climb must pass it by this much
CALM = 40  # points without growth that end the incident


class MemoryGrowth(Rule):
    name = "memory_growth"
    traits = Traits(deed="grew in memory")

    class Settings(RuleSettings, frozen=True, kw_only=True):
        capacity_gib: Annotated[float, Meta(gt=0)] | None = None  # for a log that does not show it

    class State(Struct):
        trend: Trend = field(default_factory=Trend)
        reshapes: int = 0
        climb: Climb | None = None  # that of the open incident
        freed_from: float = 0.0  # the top of a climb that was given back
        latch: Latch = field(default_factory=Latch)

    settings: Settings
    state: State

    def metrics(self) -> tuple[str, ...]:
        return ("memory_gib",)

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        state, used = self.state, sample.metrics["memory_gib"]
        if not 0.0 < used < math.inf or not state.trend.add(run.progress, used):
            return None
        if state.reshapes != run.reshapes:
            state.trend, state.reshapes, state.climb = Trend(), run.reshapes, None
            return None
        if state.climb and state.trend.level < (state.climb.start.value + state.climb.end.value) / 2:
            state.freed_from, state.climb = state.climb.end.value, None
        climb = state.trend.climb
        if climb and (finding := self._judge(climb, used, run)):
            return state.latch.trip(finding)
        if state.climb and state.trend.level > state.climb.end.value:
            state.climb = Climb(state.climb.start, Point(run.progress, state.trend.level))
            state.latch.waver()
        elif state.latch.open and state.latch.settle(CALM):
            state.climb = None
            return Recovery(f"Memory has stopped reaching new heights, and is at {number(used)} GiB.")
        return None

    def on_accept(self, run: RunView) -> None:
        self.state.latch.accept()

    def _judge(self, climb: Climb, used: float, run: RunView) -> Finding | None:
        earlier = self.state.climb
        if earlier and earlier.start.step < climb.start.step and climb.slope > FLATTENING * earlier.slope:
            climb = Climb(earlier.start, climb.end)
        gained = climb.end.value - climb.start.value
        growth = gained / climb.start.value / STRICTNESS[self.settings.sensitivity]
        if gained < LEAST_GIB or growth < NOTICED or climb.end.value < self.state.freed_from * (1 + SAWTOOTH):
            return None
        self.state.climb, reached = climb, max(used, climb.end.value)
        finding = Finding(
            severity=Severity.WARNING if growth >= UNBOUNDED else Severity.INFO,
            summary=f"Memory has climbed steadily from {number(climb.start.value)} to {number(reached)} GiB "
            f"since {point(climb.start.step, run)}",
            evidence={"normal": climb.start.value, "value": reached, "gib_per_step": climb.slope},
            advice="Likely a leak, such as tensors kept with their graph in a list or a running total. "
            "Make sure of a checkpoint before memory runs out.",
            magnitude=gained,
            onset_step=climb.start.step,
            metric="memory_gib",
        )
        capacity = self.settings.capacity_gib or run.latest.get("memory_capacity_gib", 0.0)
        if used < capacity < math.inf:
            steps_left = round((capacity - used) / climb.slope)
            in_sight = growth >= UNBOUNDED or steps_left <= HORIZON * (climb.end.step - climb.start.step)
            _forecast(finding, capacity, steps_left, run)
            fatal = run.total is None or run.progress + steps_left < run.total
            finding.severity = Severity.WARNING if fatal and in_sight and growth >= FORECAST else Severity.INFO
        return finding


def _forecast(finding: Finding, capacity: float, steps_left: int, run: RunView) -> None:
    full_at = run.progress + steps_left
    finding.summary += f", and at this rate fills all {number(capacity)} GiB near {point(full_at, run)}"
    finding.evidence |= {"capacity_gib": capacity, "full_at_step": full_at}
    if run.total is not None and full_at >= run.total:
        finding.cost = f"The run should end first, at step {run.total:,}."
    else:
        finding.cost = f"The job will likely die in about {run.work(steps_left)}."
