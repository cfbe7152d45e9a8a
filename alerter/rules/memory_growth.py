"""Memory climbs steadily; where the capacity is known, the alert says at which step it runs out.

An allocator's cache grows in a few jumps and levels off. A leak does neither, so only an unbroken climb counts.
"""

import math
from collections.abc import Container, Iterable
from typing import Annotated

from msgspec import Meta, Struct

from alerter.plugin import (
    Cause,
    Criteria,
    Finding,
    Hold,
    Record,
    Recovery,
    Relations,
    Rule,
    RuleSettings,
    RunView,
    Series,
    SeriesKey,
    Severity,
    Traits,
    Verdict,
    excursion_outlook,
    number,
)

GROWTH = Criteria(size=0.04, brevity=0, margin=1.1, youth=0)  # enough to forecast from
UNBOUNDED = 0.1  # growth that is a warning though the capacity is unknown
LEAST_GIB = 0.25  # less than this is bookkeeping


class MemoryGrowth(Rule):
    name = "memory_growth"
    traits = Traits(deed="grew in memory")
    relations = Relations(explains=(Cause.CUDA_OOM,), lead_in="memory began to climb")

    class Settings(RuleSettings, frozen=True, kw_only=True):
        capacity_gib: Annotated[float, Meta(gt=0)] | None = None  # for a log that does not show it

    class State(Struct):
        highest: float = 0.0  # that a climb has reached; one that was given back must pass it to be news
        began_at: int = 0  # the progress at which that climb began

    settings: Settings
    state: State

    def series_in(self, metrics: Container[str], run: RunView) -> Iterable[SeriesKey]:
        return (SeriesKey("memory_gib"),)

    def on_excursion(self, series: Series, run: RunView) -> Verdict:
        climb, start, state = series.drifts.excursion, series.drifts.level, self.state
        if climb is None or not series.is_new_block or start <= 0 or not climb.is_steady():
            return None
        used, first = climb.latest, climb.first
        growth = (used.value / start - 1) / self.strictness
        was_reached = first.sample.progress != state.began_at and used.value < state.highest * (1 + GROWTH.size)
        if (
            was_reached
            or used.value - start < LEAST_GIB
            or series.drifts.unusual(GROWTH.scaled(self.strictness)) is None
        ):
            return None
        climb.hold, self.state = Hold.UNTIL_LEVEL, self.State(climb.top, first.sample.progress)
        slope = (used.value - first.value) / max(1, used.sample.progress - first.sample.progress)
        finding = Finding(
            severity=Severity.WARNING if growth >= UNBOUNDED else Severity.INFO,
            summary=f"Memory has climbed steadily from {number(start)} GiB, starting at {climb.onset.where}, "
            f"to {number(used.value)} GiB at {used.where}",
            evidence={"metric": "memory_gib", "normal": start, "gib_per_step": slope, **used.evidence("value")},
            advice="Likely a leak, such as tensors kept with their graph in a list or a running total. "
            "Make sure of a checkpoint before memory runs out",
            magnitude=used.value - start,
            quotes=[first.sample.quote, used.sample.quote],
            onset_step=climb.onset.progress,
            metric="memory_gib",
        )
        capacity = self.settings.capacity_gib or run.latest.get("memory_capacity_gib", 0.0)
        if used.value < capacity < math.inf and slope > 0:
            _forecast(finding, capacity, round((capacity - used.value) / slope), run)
        return finding

    def while_open(self, record: Record | None, run: RunView) -> Verdict:
        series = run.series("memory_gib")
        if series is None or not series.has_value_from(record) or series.is_held:
            return None
        return Recovery(f"Memory has stopped reaching new heights, and is at {number(series.profile.last or 0.0)} GiB.")

    def blind(self, run: RunView) -> str | None:
        return run.why_unjudged("memory_gib")

    def outlook(self, run: RunView) -> str | None:
        series = run.series("memory_gib")
        return excursion_outlook(series, series.drifts, GROWTH.scaled(self.strictness)) if series else None


def _forecast(finding: Finding, capacity: float, steps_left: int, run: RunView) -> None:
    full_at = run.progress + steps_left
    when = f"in about {run.span(steps_left)}" if run.step is None else f"near step {full_at:,}"
    finding.summary += f", and at this rate fills all {number(capacity)} GiB {when}"
    finding.evidence |= {"capacity_gib": capacity, "full_at_step": full_at}
    if run.total is not None and full_at >= run.total:
        finding.severity, finding.cost = Severity.INFO, f"The run should end first, at step {run.total:,}"
    else:
        finding.severity, finding.cost = Severity.WARNING, f"The job will likely die in about {run.work(steps_left)}"
