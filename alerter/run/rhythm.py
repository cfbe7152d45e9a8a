"""How long a run is silent when all is well, learned apart for each thing that it does.

A pause is the time between two signs of work: by printed times, or by arrivals while the log is followed live,
whichever is longer. Arrivals are what show that output is buffered. Only waiting may depend on what is learned here.
"""

from enum import StrEnum

from msgspec import Struct, field

USUAL_WEIGHT = 0.1  # of each new pause in the running mean
FADE = 0.998  # a lone long pause is half forgotten after about 350 others
LONGEST_LONE_PAUSE_S = 3 * 3600.0  # a longer one that happens once is a clock that jumped, or a hang
BUFFER_BYTES = 8192  # what Python holds back when its output is a file
BURST_BYTES = 4096  # so much at once was let go by a buffer


class Activity(StrEnum):
    START_UP = "start-up"
    STEP = "step"
    EVALUATION = "evaluation"
    SAVE = "save"
    EPOCH_END = "end of an epoch"  # where evaluations and saves that the log never mentions are made


_STEP = Activity.STEP  # looking up an enum's member is slow, and this one is needed for every report
_TASKS = (Activity.EVALUATION, Activity.SAVE)


class PauseLengths(Struct, array_like=True):
    """The pauses of one activity, in seconds."""

    count: int = 0
    usual: float = 0.0
    recent: float = 0.0  # the longest, fading
    record: float = 0.0
    second: float = 0.0  # the second longest: what has happened twice will happen again
    times: int = 0  # how often this activity has come
    progress: int = 0  # where this activity last came
    interval: int = 0  # the progress between the last two times

    def add(self, seconds: float) -> None:
        self.count += 1
        self.usual += (seconds - self.usual) * max(USUAL_WEIGHT, 1 / self.count)
        self.recent *= FADE
        if seconds > self.recent:
            self.recent = min(seconds, LONGEST_LONE_PAUSE_S)
        if seconds > self.second:
            self.second, self.record = sorted((seconds, self.record))

    def is_due(self, progress: int, stride: int) -> bool:
        """By its interval, which also holds for the steps that a relaunch goes over again."""
        return progress >= self.progress + self.interval or (self.progress - progress) % (self.interval or 1) <= stride

    @property
    def longest(self) -> float:
        return max(self.usual, self.recent, self.second)


class Rhythm(Struct):
    grew: bool = False  # the log was seen growing, or its job running
    live_since: float | None = None  # when this launch was first seen to grow as it was written
    live: bool = False  # the bytes being read have only just been written
    heard_at: float | None = None  # when the log last grew
    worked_at: float = 0.0  # when it last showed work; waiting is counted from here
    worked_live: bool = False
    worked_time: float | None = None  # the same moment as printed
    doing: Activity = Activity.START_UP
    steps: PauseLengths = field(default_factory=PauseLengths)
    others: dict[Activity, PauseLengths] = {}
    held: float = 1.0  # reports that a buffer may be holding back
    progress: int = 0  # at `worked_at`
    seconds_per_step: float | None = None  # by arrivals
    postponed_s: float = 0.0  # by which metrics files have moved `worked_at` since the log's last sign of work
    measured_time: float | None = None  # of a metrics file's latest report, by its own clock
    proven_idle_s: float = 0.0  # since then, as far as that file is known to hold nothing back
    tick_s: float | None = None  # the time of one batch, while an evaluation's bar is under way

    @property
    def quiet_since(self) -> float:
        return self.worked_at if self.heard_at is None else max(self.worked_at, self.heard_at)

    def hear(self, now: float, *, is_news: bool, is_live: bool) -> None:
        """The log has grown. An old log that comes to life has not been hanging since its last line."""
        if not self.grew and (is_news or self.heard_at is None):
            self.restart(now)
        self.heard_at, self.live = now, is_live
        self.grew |= is_news
        if is_live and self.live_since is None:
            self.live_since = now

    def note_burst(self, size: int, reports: int) -> None:
        """So many reports came in so many bytes. Until a live arrival shows otherwise, output is buffered."""
        if self.live:
            self.held = reports if size >= BURST_BYTES else 1
        elif size:
            self.held = max(1.0, BUFFER_BYTES * reports / size)

    def mark(self, activity: Activity, now: float, time: float | None, progress: int) -> None:
        """Take in a sign of work."""
        pause = 0.0
        if now != self.worked_at or self.postponed_s:
            if self.live and self.worked_live:
                pause = now - self.worked_at + self.postponed_s
                self._time_steps(pause, progress)
            self.postponed_s = 0.0
            self.worked_at, self.worked_live, self.progress = now, self.live, progress
        if time is not None:
            if self.worked_time is not None and time - self.worked_time > pause:
                pause = time - self.worked_time
            self.worked_time = time
        if activity is not _STEP or self.doing is not _STEP:
            self._change(activity, pause, progress)
        elif pause > 0:
            self.steps.add(pause)

    def postpone(self, now: float) -> None:
        """A metrics file shows work. It may fall silent at any time, so only the log's own pauses are learned."""
        self.worked_at, self.postponed_s = now, self.postponed_s + now - self.worked_at

    def note_measurement(self, time: float | None) -> None:
        self.measured_time, self.proven_idle_s = time, 0.0

    def note_flush(self, time: float) -> None:
        """A metrics file holds nothing back from before this time."""
        if self.measured_time is not None:
            self.proven_idle_s = time - self.measured_time

    def restart(self, now: float) -> None:
        """Wait afresh from now, and learn nothing from the silence so far."""
        self.worked_at, self.worked_live, self.worked_time = now, False, None

    def start_up(self, now: float) -> None:
        self.restart(now)
        self.doing, self.live_since = Activity.START_UP, now if self.live else None

    def pauses(self, activity: Activity) -> PauseLengths:
        return self.steps if activity is Activity.STEP else self.others.get(activity) or PauseLengths()

    def due(self, progress: int, stride: int) -> list[PauseLengths]:
        """The evaluations and saves that may come, unannounced, before the next report."""
        return [pauses for task, pauses in self.others.items() if task in _TASKS and pauses.is_due(progress, stride)]

    def _change(self, activity: Activity, pause: float, progress: int) -> None:
        """A pause that ends in an evaluation or a save was spent on it, though the log did not announce it."""
        spent_on = activity if self.doing is Activity.STEP else self.doing
        if pause > 0:
            self.others.setdefault(spent_on, PauseLengths()).add(pause)
        if activity is not Activity.STEP:
            pauses = self.others.setdefault(activity, PauseLengths())
            if progress > pauses.progress:
                pauses.times += 1
                pauses.progress, pauses.interval = progress, progress - pauses.progress
        self.doing, self.tick_s = activity, None

    def _time_steps(self, pause: float, progress: int) -> None:
        if progress > self.progress and self.doing is Activity.STEP:
            seconds = pause / (progress - self.progress)
            usual = self.seconds_per_step or seconds
            self.seconds_per_step = usual + (seconds - usual) * USUAL_WEIGHT
