"""Seconds per step, from the times that reports print.

Times are often whole seconds, so quick steps are pooled until rounding matters little. A pause is never pooled with
them: it is a lap of its own, or a stall at every eighth step would look like an even, slower pace.
"""

from dataclasses import dataclass

from alerter.model import Sample

COARSE_LAP_S = 6.0  # where times are whole seconds, so that rounding stays under a sixth
FINE_LAP_S = 0.25  # where they have fractions: lines that a buffer let go together are never a lap of their own
PAUSE = 2.0  # times the usual time of its steps, even allowing for rounding
BURST = 0.1  # of their usual time: steps that seem quicker than this were stamped as a buffer let them go


@dataclass(slots=True)  # written at every report, which is slow in a Struct
class Stopwatch:
    time: float | None = None
    progress: int = 0
    is_elapsed: bool = False  # `time` is from the line's own stopwatch, not a clock
    pooled_s: float = 0.0
    pooled_steps: int = 0
    usual: float | None = None  # the latest lap that was no pause
    steps: int = 0  # that the latest report covered
    is_pause: bool = False  # the latest report came after one

    def lap(self, sample: Sample, progress: int) -> float | None:
        """Take in a report, and give its seconds per step: its own after a pause, and otherwise the latest lap's."""
        is_elapsed = sample.time is None or (sample.bar and sample.elapsed is not None)
        now, before = sample.elapsed if is_elapsed else sample.time, self.time
        if now is None or (progress == self.progress and before is not None and is_elapsed == self.is_elapsed):
            return None
        steps, is_same_clock = progress - self.progress, is_elapsed == self.is_elapsed
        self.time, self.progress, self.is_elapsed = now, progress, is_elapsed
        if before is None or not is_same_clock or now < before or steps < 0:
            self.pooled_s, self.pooled_steps = 0.0, 0
            return None
        is_coarse = not (now % 1 or before % 1)
        lap_s = COARSE_LAP_S if is_coarse else FINE_LAP_S
        seconds = now - before
        was_pause, self.is_pause = self.is_pause, self._is_pause(seconds, steps, 1.0 if is_coarse else FINE_LAP_S)
        self.steps = steps
        if self.is_pause:
            if was_pause and self.usual:  # pauses that follow each other become the usual pace
                self.usual *= PAUSE
            return seconds / steps
        self.pooled_s, self.pooled_steps = self.pooled_s + seconds, self.pooled_steps + steps
        if self.pooled_s >= lap_s:
            self.usual, self.pooled_s, self.pooled_steps = self.pooled_s / self.pooled_steps, 0.0, 0
        return self.usual

    def _is_pause(self, seconds: float, steps: int, rounding_s: float) -> bool:
        if self.usual is None or seconds - rounding_s <= PAUSE * self.usual * steps:
            return False
        expected_s = self.usual * self.pooled_steps
        return self.pooled_s >= BURST * expected_s or expected_s < PAUSE * rounding_s
