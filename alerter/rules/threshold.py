"""A metric is beyond a limit of the user's own, for as long as they said.

A duration is measured by the times that the log prints. A log that prints none is timed by our own clock, or by
the step time that it prints if that shows more to have passed.
"""

import math
from typing import Literal

from msgspec import Struct, field

from alerter.plugin import (
    Doubt,
    Duration,
    Finding,
    Quote,
    Record,
    Recovery,
    Rule,
    RuleSettings,
    RunView,
    Sample,
    Steps,
    Verdict,
    beyond_limit,
    duration,
    number,
)

CALM = 10  # reports within the limits that end the incident


class Breach(Struct):
    step: int
    time: float | None  # as printed
    now: float  # on our own clock
    quotes: list[Quote]  # the first report, and the latest
    side: Literal["below", "above"] = "below"
    limit: float = 0.0
    value: float = 0.0
    has_lasted: bool = False

    def seconds(self, time: float | None, run: RunView) -> float:
        """How long it has lasted, at a report that printed this time."""
        if time is not None and self.time is not None:
            return time - self.time
        return max(run.now - self.now, (run.progress - self.step) * (run.pace.seconds_per_step or 0.0))


class Threshold(Rule):
    name = "threshold"

    class Settings(RuleSettings, frozen=True, kw_only=True):
        metric: str
        below: float | None = None
        above: float | None = None
        lasting: Steps | Duration = field(default=Steps(1), name="for")

        def __post_init__(self) -> None:
            if self.below is None and self.above is None:
                raise ValueError("give `below`, `above` or both")
            if self.below is not None and self.above is not None and self.below > self.above:
                raise ValueError("`below` is more than `above`, so every value would be beyond one of them")

    class State(Struct):
        breach: Breach | None = None

    settings: Settings
    state: State

    def metrics(self) -> tuple[str, ...]:
        return (self.settings.metric,)

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        settings, value = self.settings, sample.metrics[self.settings.metric]
        if math.isnan(value):  # which is neither beyond a limit nor within it
            return Doubt()
        is_below = settings.below is not None and value < settings.below
        limit = settings.below if is_below else settings.above
        if limit is None or not (is_below or value > limit):
            self.state.breach = None
            return None
        time = next((time for time in (sample.time, sample.elapsed, run.time) if time is not None), None)
        breach = self.state.breach = self.state.breach or Breach(sample.progress, time, run.now, [])
        breach.quotes[1:] = [sample.quote]
        breach.side, breach.limit, breach.value = "below" if is_below else "above", limit, value
        if isinstance(settings.lasting, int):
            steps = max(1, sample.progress - breach.step + 1)
            lasted = f", for {run.span(steps)}" if steps > 1 else ""
            return self._finding(breach, lasted) if steps >= settings.lasting else Doubt()
        seconds = breach.seconds(time, run)
        return self._finding(breach, f", for {duration(seconds)}") if seconds >= settings.lasting else Doubt()

    def while_open(self, record: Record | None, run: RunView) -> Verdict:
        metric = self.settings.metric
        if not isinstance(record, Sample) or metric not in record.metrics:
            return None
        return Recovery(f"{metric} is back at {number(record.metrics[metric])}.", calm=round(CALM / self.strictness))

    def deadline(self, run: RunView) -> float | None:
        breach, lasting = self.state.breach, self.settings.lasting
        if breach is None or breach.time is not None or isinstance(lasting, int) or breach.has_lasted or run.ended:
            return None
        return breach.now + lasting

    def on_deadline(self, run: RunView) -> Verdict:
        breach = self.state.breach
        return self._finding(breach, f", for {duration(run.now - breach.now)}") if breach else None

    def outlook(self, run: RunView) -> str | None:
        settings, value = self.settings, run.latest.get(self.settings.metric)
        limits = [
            f"{side} {number(at)}"
            for side, at in (("below", settings.below), ("above", settings.above))
            if at is not None
        ]
        return None if value is None else f"{settings.metric} is {number(value)}; it fires {' or '.join(limits)}"

    def _finding(self, breach: Breach, lasted: str) -> Finding:
        breach.has_lasted, metric = True, self.settings.metric
        finding = beyond_limit(metric, metric, breach.value, breach.side, breach.limit)
        finding.summary += lasted
        finding.advice = (
            "This limit comes from your config: look at the run, or move the limit if this is as it should be"
        )
        finding.quotes, finding.onset_step = list(breach.quotes), breach.step
        return finding
