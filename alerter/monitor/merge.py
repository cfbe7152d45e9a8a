"""The records of a finished run's files, in the order in which they were most likely written.

Text files are merged by their printed times. Where a file has none, it follows the files given before it. Metrics
files keep another clock, so they are merged among themselves by time, and with the text by step.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator

from alerter.details import ErrorRole
from alerter.model import Event, EventKind, Record, Sample
from alerter.run.view import RunView

_DAY_S = 86400.0


class Stream:
    """One file's records, decoded as they are needed."""

    def __init__(self, file: str, batches: Iterator[list[Record]], on_caught_up: Callable[[str], None]) -> None:
        self.file, self._batches, self._on_caught_up = file, batches, on_caught_up
        self.records: deque[Record] = deque()
        self.time: float | None = None  # the latest that it has printed
        self.step = -1
        self.has_reports = False

    def head(self) -> Record | None:
        while not self.records:
            self._on_caught_up(self.file)
            batch = next(self._batches, None)
            if batch is None:
                return None
            self.records.extend(batch)
        return self.records[0]

    def pop(self) -> Record:
        record = self.records.popleft()
        self.time = self.time if record.time is None else record.time
        if isinstance(record, Sample):
            self.has_reports, self.step = True, record.step or record.batch or self.step
        return record

    def next_time(self, *, is_first: bool) -> float:
        """Of its head. A traceback has no time, but the launcher's report that follows it has."""
        head = self.records[0]
        if head.time is not None:
            return head.time
        if is_first and not self.has_reports and (end := self.next_exit()) and end.time is not None:
            return end.time
        if is_first or (self.has_reports and self.time is not None and isinstance(head, Event)):
            return -math.inf if self.time is None else self.time
        if isinstance(head, Sample):
            return self.time if self.has_reports and self.time is not None and not head.bar else math.inf
        return next((record.time for record in self.records if record.time is not None), math.inf)

    def next_exit(self) -> Event | None:
        """The program's exit, if its next records are errors that end in that."""
        for record in self.records:
            if not isinstance(record, Event) or record.kind is not EventKind.ERROR:
                return None
            if record.error.role is ErrorRole.EXIT:
                return record
        return None

    def carries_on(self) -> bool:
        """Its head is more of the launch that it has been showing."""
        head = self.records[0]
        if isinstance(head, Event):
            return self.has_reports and head.kind not in (EventKind.LAUNCH, EventKind.RESUME)
        return self.has_reports and (head.step is None or head.step >= self.step)


def merged(texts: list[Stream], metrics: list[Stream], run: RunView) -> Iterator[tuple[str, Record]]:
    """Each record with its file. `run` must have taken each before the next is asked for."""
    while True:
        text, measured = _earliest(texts), _earliest(metrics)
        stream = measured if measured and (text is None or _goes_before(measured, text, run)) else text
        if stream is None:
            return
        yield stream.file, stream.pop()


def _earliest(streams: list[Stream]) -> Stream | None:
    streams[:] = [stream for stream in streams if stream.head() is not None]
    if len(streams) < 2:
        return streams[0] if streams else None
    first, best_time = streams[0], streams[0].next_time(is_first=True)
    best, now = first, max(best_time, first.time or -math.inf)
    for stream in streams[1:]:
        time = stream.next_time(is_first=False)
        # A time with no year, or in another zone, can seem early. An exit can only be where a launch's reports end.
        is_misdated = not stream.has_reports and (time < now - _DAY_S or (first.carries_on() and stream.next_exit()))
        if time < best_time and not is_misdated:
            best, best_time = stream, time
    return best


def _goes_before(measured: Stream, text: Stream, run: RunView) -> bool:
    head, next_text = measured.records[0], text.records[0]
    report = run.last_report
    if report and report.step is None and report.batch is None:  # the log counts nothing, so the file is to lead
        return True
    if run.reports and not run.is_buffered:
        return (isinstance(head, Sample) and (head.step or 0) <= run.progress) or (
            isinstance(head, Event) and head.kind not in (EventKind.ERROR, EventKind.FINISH)
        )
    return isinstance(next_text, Event) and next_text.kind in (EventKind.ERROR, EventKind.FINISH)
