"""What an fp16 loss scaler is doing, pieced together from whatever the log shows of it.

Overflow messages are believed first. Without them, overflows are counted from a `skipped` field and from the halvings
of the printed scale. Each overflow counts once, however many fields tell of it.
"""

import math
from typing import TYPE_CHECKING

from msgspec import Struct

from alerter.model import Event, Quote, Sample
from alerter.run.metrics import skipped_steps

if TYPE_CHECKING:
    from alerter.run.facts import Run

NEAR_STEPS = 25  # overflows further apart are routine probing, and a burst this near the start finds the scale's level
FIRST_SCALE = 2.0**32  # where DeepSpeed and Megatron begin, and hardly any run stays
PEAK_HALF_LIFE = 1000  # steps: a scale that sinks more slowly than this is adapting, not collapsing


class OverflowBurst(Struct):
    """Overflows that came close together."""

    onset: int
    first: Quote
    opening: bool
    scale_from: float | None
    count: int = 0
    steps: int = 0  # from the first to the last of them


class Message(Struct):
    """The latest overflow message."""

    step: int
    time: float | None


class Scaler(Struct):
    scale: float | None = None
    peak: float = 0.0  # the highest recent scale, after the opening descent
    peak_step: int = 0
    burst: OverflowBurst | None = None
    fresh: int = 0  # the overflows that the latest report or message revealed
    highest: float = 0.0  # of all scales since the opening descent
    overflowed_at: int = 0
    clock: float = 0.0  # steps up to the latest overflow, as well as they are known; only differences mean anything
    message: Message | None = None
    reported_at: int | None = None  # the progress at the latest report
    skipped: float | None = None
    skips_reset: bool = False  # `skipped` has been seen to fall, so it counts since the last report

    def hear(self, event: Event, run: "Run") -> None:
        """Take in an overflow message."""
        details = event.overflow
        before, after = (it if it and 0 < it < math.inf else None for it in (details.scale_from, details.scale_to))
        message = Message(run.progress if event.step is None else event.step, event.time)
        last = self.message
        gap = _steps_between(last, message, run) if last else math.inf
        rose = self.scale is not None and (before or after or 0) > self.scale
        if gap > NEAR_STEPS or (rose and gap <= 1):
            self.burst = None
        self._count(1, round(gap) if self.burst else 1, before or (after and after * 2), event, run)
        self.message, self.clock = message, self.clock + min(gap, 1e6)
        self._set_scale(after or before, run)

    def read(self, sample: Sample, run: "Run") -> None:
        """Take in a report."""
        self.fresh, scale = 0, sample.metrics.get("loss_scale")
        if scale is None and "loss_scale" in run.latest:
            return  # a second logger's line, whose `skipped` is another counter
        if scale is not None and not 0 < scale < math.inf:
            return
        steps = max(1, run.progress - (run.progress if self.reported_at is None else self.reported_at))
        halvings = round(math.log2(self.scale) - math.log2(scale)) if scale and self.scale else 0
        overflows = 0 if self.message else min(steps, max(halvings, self._fresh_skips(sample, halvings)))
        if overflows:
            gap = run.progress - self.overflowed_at
            if gap > max(NEAR_STEPS, steps if halvings > 0 or overflows * 2 > steps else 0):
                self.burst = None
            self._count(overflows, gap if self.burst else steps, self.scale, sample, run)
            self.clock = run.progress
        self.reported_at = run.progress
        self._set_scale(scale, run)

    def recent_peak(self, progress: int) -> float:
        return self.peak * math.pow(0.5, max(0, progress - self.peak_step) / PEAK_HALF_LIFE)

    def _fresh_skips(self, sample: Sample, halvings: int) -> int:
        """Megatron's `skipped` counts since the last report, DeepSpeed's since the start, and neither says so."""
        skipped, before = skipped_steps(sample.metrics), self.skipped
        if skipped is None or not 0 <= skipped < math.inf:
            return 0
        self.skipped = skipped
        if before is None:
            return 0
        self.skips_reset |= skipped < before
        lost_its_loss = "loss_scale" in sample.metrics and not math.isfinite(sample.metrics.get("loss", math.nan))
        since_report = self.skips_reset or (skipped == before and (halvings > 0 or lost_its_loss))
        return int(skipped if since_report else skipped - before)

    def _count(self, overflows: int, steps: int, scale: float | None, record: Sample | Event, run: "Run") -> None:
        if self.burst is None:
            opening = (scale == FIRST_SCALE and self.scale is None) or self._is_opening(record, run)
            self.burst = OverflowBurst(run.progress, Quote(record.line, record.text, run.file), opening, scale)
        self.burst.count += overflows
        self.fresh = overflows
        self.burst.steps += max(overflows, steps)
        self.overflowed_at = run.progress

    def _is_opening(self, record: Sample | Event, run: "Run") -> bool:
        launch, step = run.launch, run.step if record.step is None else record.step
        if launch.announced and not launch.reports:
            return self.message is None
        if launch.announced:
            return run.progress - (launch.first_step or 0) <= NEAR_STEPS
        return step is not None and step <= NEAR_STEPS

    def _set_scale(self, scale: float | None, run: "Run") -> None:
        if scale is None:
            return
        descending = self.burst is not None and self.burst.opening and self.overflowed_at == run.progress
        if scale >= self.peak or descending or scale >= self.recent_peak(run.progress):
            self.peak, self.peak_step = scale, run.progress
        self.scale, self.highest = scale, scale if descending else max(scale, self.highest)


def _steps_between(last: Message, message: Message, run: "Run") -> float:
    """Reports may be hundreds of steps apart, so the clock knows better than they do."""
    if message.time is None or last.time is None:
        return max(1, message.step - last.step)
    seconds = message.time - last.time
    if run.pace.seconds_per_step:
        return max(1, seconds / run.pace.seconds_per_step)
    return max(1, message.step - last.step) if seconds <= 30 * NEAR_STEPS else math.inf  # a step takes 30 s at most
