"""The steps of a Hugging Face Trainer's dictionaries, which print none.

Dictionaries go to a buffered stream and come in bursts, long after the bar has passed their steps. A burst is let go
when its last dictionary is printed, so the bar and the length of the burst give the logging interval, and each
dictionary's place in the burst gives its step. Records are held until the burst has ended.
"""

import math

from msgspec import Struct

from alerter.model import Event, EventKind, Record, Sample
from alerter.run.counter import Counter
from alerter.run.metrics import has_loss

MOST_HELD = 1000  # records: more than any buffer lets go at once
BAR_SLACK = 0.1  # of a burst's span in steps: the bar's own stream may be read a little earlier or later


class TrainerSteps(Struct):
    samples: list[Sample] = []  # the held records, apart because stored unions need tags
    events: list[tuple[int, str, Event]] = []  # each after so many samples, with its file
    last_step: int | None = None  # of the latest dictionary
    interval: int | None = None

    def holds(self, record: Record, file: str) -> bool:
        """Take a record that is part of a burst. Anything else ends the burst."""
        if len(self.samples) + len(self.events) >= MOST_HELD:
            return False
        if isinstance(record, Sample):
            if record.is_trainer_log:
                self.samples.append(record)
            return record.is_trainer_log
        is_part = bool(self.samples) and record.kind is EventKind.EVAL and not record.evaluation.is_bar
        if is_part:
            self.events.append((len(self.samples), file, record))
        return is_part

    def release(self, bar: Counter | None) -> list[tuple[str, Record]]:
        """The held records, with their files."""
        reports = [sample for sample in self.samples if has_loss(sample)]
        if reports and bar:
            self._number(reports, bar)
        records: list[tuple[str, Record]] = [(sample.file, sample) for sample in self.samples]
        for position, file, event in reversed(self.events):
            records.insert(position, (file, event))
        self.samples, self.events = [], []
        return records

    def _number(self, reports: list[Sample], bar: Counter) -> None:
        start = max(0, bar.first - 1) if self.last_step is None else self.last_step
        span, size = bar.last - start, len(reports)
        if size == 1 and reports[0].file == bar.file and span > 0:  # not buffered, so the bar is exact
            self.interval = span
        elif self.interval is None or abs(size * self.interval - span) > max(self.interval, span / 2):
            self.interval = _interval(span, size)
        if self.interval is None:
            return
        if self.last_step is None:  # the bar's first frame may be a few steps past the checkpoint that it resumed from
            start -= start % self.interval
        for index, report in enumerate(reports, 1):
            report.step = self.last_step = start + index * self.interval


def _interval(span: int, size: int) -> int | None:
    """The roundest interval at which so many dictionaries cover the span. The next one may be what flushed them."""
    if span < size:
        return None
    low, high = span / (size + (size > 1)) * (1 - BAR_SLACK / size), span / size * (1 + BAR_SLACK)
    magnitude = 10 ** math.floor(math.log10(high))
    for unit in (magnitude, magnitude // 2, magnitude // 10, 1):
        if unit and low <= (interval := round(span / size / unit) * unit) <= high:
            return int(interval)
    return None
