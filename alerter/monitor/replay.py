"""A finished run through its monitor, waiting by the log's own clock.

A hole in the printed times is waited out as the daemon would have done, so hangs and unfinished saves show. What that
wait finds is kept only if the same launch goes on afterwards: the gap between two launches is no hang, and neither is
the end of the files.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from alerter.model import Change, Event, EventKind, Incident, Record, Sample
from alerter.monitor.merge import Stream, merged
from alerter.monitor.monitor import Arrival, Monitor
from alerter.run.state import Phase

LEAST_WAIT_S = 10.0  # a shorter gap is not waited out, since asking every rule for its deadline takes time ...
UNASKED_S = 60.0  # ... unless they have not been asked for so long
ZONE_SLACK_S = 300.0  # another writer's time that is a whole number of hours ahead, give or take this, is in its zone

_WORK = (
    EventKind.LAUNCH,
    EventKind.RESUME,
    EventKind.EVAL,
    EventKind.SAVE_BEGUN,
    EventKind.SAVE_DONE,
    EventKind.OVERFLOW,
)


RunFiles: TypeAlias = Mapping[str, Iterable[bytes]]  # each with its content


class Boundary(NamedTuple):
    """A new launch begins."""

    line: int
    reason: str


def replay(monitor: Monitor, files: RunFiles) -> list[Incident]:
    """Each incident once, as it finally stood, in the order in which they opened."""
    return _replay(monitor, files, None)


def trace(monitor: Monitor, files: RunFiles, show: Callable[[str, Record | Boundary], None]) -> None:
    """Show each record as the run has placed it, with a boundary before the one that begins a launch."""
    unshown: list[tuple[str, Record | Boundary]] = []
    launch = 0

    def flush() -> None:
        for file, record in unshown:
            show(file, record)
        unshown.clear()

    def observe(file: str, record: Record) -> None:
        nonlocal launch
        if (now := monitor.view.launch).number != launch:
            launch = now.number
            unshown.append((file, Boundary(now.line, now.reason)))
        unshown.append((file, record))
        if not monitor.holds_records:
            flush()

    _replay(monitor, files, observe)
    flush()


def _replay(monitor: Monitor, files: RunFiles, observe: Callable[[str, Record], None] | None) -> list[Incident]:
    clock = _LogClock(monitor)
    streams = [Stream(file, _batches(monitor, file, chunks), monitor.reach_end_of) for file, chunks in files.items()]
    for stream in streams:
        monitor.files.decoder(stream.file)
    if len(streams) == 1:
        ((file, chunks),) = files.items()
        parts: Iterable[tuple[str, Iterable[Record]]] = _whole_batches(monitor, file, chunks)
    else:
        metrics = [stream for stream in streams if monitor.files.is_metrics_file(stream.file)]
        records = merged([stream for stream in streams if stream not in metrics], metrics, monitor.view)
        parts = ((file, map(itemgetter(1), part)) for file, part in groupby(records, itemgetter(0)))
    for file, part in parts:
        timed = clock.timed(part, is_metrics_file=len(streams) > 1 and monitor.files.is_metrics_file(file))
        watched = timed if observe is None else _observed(file, timed, observe)
        clock.keep(monitor.take(file, watched, monitor.view.now, arrival=Arrival.BACKLOG))
    clock.keep(monitor.finish())
    clock.keep(Change("updated", incident) for incident in monitor.open_incidents())
    return clock.incidents()


def _batches(monitor: Monitor, file: str, chunks: Iterable[bytes]) -> Iterator[list[Record]]:
    for chunk in chunks:
        yield from monitor.files.decode(file, chunk)
    yield monitor.files.decoder(file).finish()


def _whole_batches(monitor: Monitor, file: str, chunks: Iterable[bytes]) -> Iterator[tuple[str, list[Record]]]:
    for batch in _batches(monitor, file, chunks):
        yield file, batch
        monitor.reach_end_of(file)


def _observed(file: str, records: Iterable[Record], observe: Callable[[str, Record], None]) -> Iterator[Record]:
    for record in records:
        yield record
        observe(file, record)


class _LogClock:
    """Sets the monitor's clock by the times that records print, and keeps the incidents that come of them."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._run = monitor, monitor.view
        self._incidents: dict[str, Incident] = {}
        self._unproved: set[str] = set()  # found by a wait, which may yet turn out to lie between two launches
        self._disproved: set[str] = set()
        self._waited_in = (0, 0, 0)  # the launch, its reports and its progress, at that wait
        self._offset: float | None = None  # the monitor's clock, less the printed time
        self._time = 0.0  # the latest printed
        self._bar: Sample | None = None  # the latest frame with a stopwatch and no time
        self._asked_at = 0.0
        self._is_blind = False  # work has been seen since the latest time, so part of the next gap was no silence

    def timed(self, records: Iterable[Record], *, is_metrics_file: bool) -> Iterator[Record]:
        for record in records:
            if is_metrics_file:
                self._is_blind = True
            elif isinstance(record, Sample) and record.bar and record.elapsed is not None:
                self._read_stopwatch(record, record.elapsed)  # a time on a bar's line may be another writer's
            elif record.time is not None:
                self._read_time(record, record.time)
            elif isinstance(record, Event):
                self._is_blind |= record.kind in _WORK
            elif not (record.is_trainer_log and self._bar):  # its bar has timed the same steps
                self._is_blind = True
            yield record
            if self._unproved:
                self._review(record)

    def keep(self, changes: Iterable[Change]) -> None:
        self._incidents |= {change.incident.id: change.incident for change in changes}

    def incidents(self) -> list[Incident]:
        dropped = self._disproved | self._unproved
        return [found for found in self._incidents.values() if found.id not in dropped]

    def _read_time(self, record: Record, time: float) -> None:
        gap, now = time - self._time, self._run.now
        is_other_zone = (
            isinstance(record, Event) and gap > ZONE_SLACK_S and (gap + ZONE_SLACK_S) % 3600 < 2 * ZONE_SLACK_S
        )
        if self._offset is None or gap < -ZONE_SLACK_S or is_other_zone:
            self._offset = now - time
            self._drop_unproved()
        self._time = time
        self._advance(max(now, self._offset + time), record.line)

    def _read_stopwatch(self, frame: Sample, elapsed: float) -> None:
        before, self._bar = self._bar, frame
        if before is None or before.batches != frame.batches or elapsed < (before.elapsed or 0.0):
            self._is_blind = True
        else:
            self._advance(self._run.now + elapsed - (before.elapsed or 0.0), frame.line)

    def _advance(self, now: float, line: int) -> None:
        monitor, run = self._monitor, self._run
        if not self._is_blind and now - run.now < LEAST_WAIT_S and now - self._asked_at < UNASKED_S:
            monitor.set_clock(now)
        # A start-up or an evaluation is given longer while it prints, and nothing shows when these lines came.
        elif self._is_blind or (line > run.line + 1 and run.phase in (Phase.STARTING, Phase.EVALUATING)):
            self._is_blind = False
            monitor.excuse_silence(now)
        else:
            self._asked_at = now
            self.keep(monitor.wait_until(run.now))  # what reading had found before the wait
            changes = monitor.wait_until(now)
            self.keep(changes)
            if opened := {change.incident.id for change in changes if change.kind == "opened"}:
                self._unproved |= opened
                self._waited_in = (run.launch.number, run.reports, run.progress)

    def _review(self, record: Record) -> None:
        run, kind = self._run, record.kind if isinstance(record, Event) else None
        launch, reports, progress = self._waited_in
        if run.launch.number != launch or (kind in (EventKind.LAUNCH, EventKind.RESUME) and reports):
            self._drop_unproved()
        elif kind in (EventKind.ERROR, EventKind.FINISH) or (run.reports > reports and run.progress >= progress):
            self._unproved = set()

    def _drop_unproved(self) -> None:
        self._disproved |= self._unproved
        self._unproved = set()
