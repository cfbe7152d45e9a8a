"""How far a launch has come, what its global step is, and which of its reports are new.

A run prints several kinds of line: steps, bars that count batches, dictionaries with no count, the records of a
metrics file. Each kind has its own counter, so that a stray line of one cannot hide the others. The best kind that
comes often leads: it alone moves `progress`, and the others add only the metrics that it lacks. A metric passes once
for each position, however many ranks, lines, files and redrawn bars repeat it.
"""

from dataclasses import dataclass, field
from enum import IntEnum

from msgspec.structs import replace

from alerter.model import Sample
from alerter.run.counter import Counter, Move
from alerter.run.metrics import METRICS_KEPT, SPEEDS, has_loss

OFTEN = 20  # a kind of line that comes at least once in so many reports of another can lead
ESTABLISHED = 3  # moves, before which the leader may be a misread line of a config dump
BARS_KEPT = 4  # a training bar, and the bars of other loops that interrupt it
BAR_STEPS = 500  # a bar repeats its loss until the next logging step, which is this far off at most in common use


class LineKind(IntEnum):
    """Worst first."""

    BARE = 0  # neither a count nor a loss
    BARE_BATCH = 1
    LOSS = 2
    METRICS_FILE = 3
    BARE_STEP = 4
    BATCH = 5  # with a loss, or a progress bar
    STEP_IN_EPOCH = 6
    STEP = 7


@dataclass(slots=True)  # written at every report, which is slow in a Struct
class ProgressTracker:
    progress: int = 0
    step: int | None = None  # `progress`, where that is the global step
    first_step: int | None = None
    leader: LineKind = LineKind.BARE
    moves: int = 0  # since the leader became so
    is_established: bool = False
    is_new_loop: bool = False  # the latest report was the first towards another end, or broke off to start again
    file: str = ""  # that the leader is in
    led: set[str] = field(default_factory=set)  # the metrics that the leader prints
    asides: int = 0  # losses that other kinds have printed since the leader last moved
    last_seen: dict[LineKind, int] = field(default_factory=dict)  # `moves` when each of those last came
    counters: dict[LineKind, Counter] = field(default_factory=dict)
    bars: dict[int, Counter] = field(default_factory=dict)  # the counters of LineKind.BATCH, by where each ends
    leading_bar: int = 0  # which of those moved last
    drawn: dict[str, float] = field(default_factory=dict)  # what the latest bar showed
    drawn_at: int = 0  # its count when its loss last moved
    bar_counts_steps: bool = False  # a bar with no loss counts the whole run's steps, as a Trainer's does
    run_bar: int | None = None  # where that bar ends
    epoch: float | None = None  # the latest that any line printed
    epochs_begun: int = 0
    steps_passed: dict[str, int] = field(default_factory=dict)  # each metric's latest, once there is a metrics file

    def read(self, sample: Sample, *, from_metrics_file: bool = False) -> tuple[Move, Sample | None]:
        """Where a report stands, and what is new in it. Its `step` becomes the global step, or None."""
        if sample.epoch is not None and sample.epoch != self.epoch and sample.epochs != 1:
            self.begin_epoch(sample.epoch)
        kind = LineKind.METRICS_FILE if from_metrics_file else self._kind_of(sample)
        counter = self._bar_counter(sample) if kind is LineKind.BATCH else self._counter(kind)
        position = counter.position
        move = self._count(counter, sample)
        is_global = self._settle_step(sample, counter)
        news = self._without_stale_values(sample) if sample.bar else sample
        if move is not Move.AHEAD and move is not Move.NEW_EPOCH:
            return self._stay(move, kind, counter, news)
        if news is not sample and kind is not LineKind.LOSS:
            counter.metrics = news.metrics  # `set_postfix` draws the bar again, at this count and with the new values
        if kind is not self.leader:
            if not self._takes_over(kind, counter, sample):
                return Move.ASIDE, self._beside_leader(news, kind)
            self._hand_over(kind, position)
        elif self.bar_counts_steps and sample.bar and (other := self._leaves_bar(counter, sample)):
            return other, None
        self._lead(counter, counter.position - position, sample, is_global=is_global)
        self.is_new_loop |= move is Move.NEW_EPOCH and counter.was_cut_short and not counter.wraps_by_epoch
        return move, self._not_yet_passed(news) if self.steps_passed or from_metrics_file else news

    def begin_epoch(self, epoch: float | None) -> None:
        """A line has printed another epoch, or announced one with no number."""
        self.epochs_begun += epoch is None or (self.epoch is not None and int(epoch) > int(self.epoch))
        self.epoch = self.epoch if epoch is None else epoch

    def read_evaluation(self, sample: Sample, *, from_metrics_file: bool) -> Sample | None:
        """What is new in an evaluation's result."""
        if from_metrics_file or (self.steps_passed and sample.step is not None):
            return self._not_yet_passed(sample)
        return _only(sample, sample.metrics.keys() - self.steps_passed.keys()) if self.steps_passed else sample

    def note_work_inside_bar(self) -> bool:
        """A save or a Trainer's dictionary has come. A bare bar that is under way then counts the run's steps."""
        bar = self.bare_bar
        if bar is None or (self.epoch is not None and not self.bar_counts_steps) or not 0 < bar.last < self.leading_bar:
            return False
        self.bar_counts_steps, self.run_bar = True, self.leading_bar
        self.progress = self.step = bar.position
        self.first_step = bar.first
        return True

    @property
    def bare_bar(self) -> Counter | None:
        """The leader, if it is a bar with no loss that has never started again."""
        bar = self.bars.get(self.leading_bar) if self.leader is LineKind.BATCH and "loss" not in self.led else None
        return bar if bar and not bar.wrapped else None

    def _kind_of(self, sample: Sample) -> LineKind:
        if sample.is_trainer_log:
            self.bar_counts_steps = True
            self.note_work_inside_bar()
            return LineKind.LOSS if has_loss(sample) else LineKind.BARE
        if sample.step is not None:
            full, bare = LineKind.STEP if sample.epoch is None else LineKind.STEP_IN_EPOCH, LineKind.BARE_STEP
        elif sample.batch is not None:
            full, bare = LineKind.BATCH, LineKind.BARE_BATCH
        else:
            return LineKind.LOSS if sample.bar or has_loss(sample) else LineKind.BARE
        return full if sample.bar or has_loss(sample) or self._lacks_only_its_loss(sample, full) else bare

    def _lacks_only_its_loss(self, sample: Sample, kind: LineKind) -> bool:
        """Some frameworks leave the loss out when every step since the last report was skipped."""
        shared = len(self.led.intersection(sample.metrics))
        return kind is self.leader and 2 * shared >= len(self.led) and 2 * shared > len(sample.metrics)

    def _counter(self, kind: LineKind) -> Counter:
        counter = self.counters.get(kind)
        if counter is None:
            counter = self.counters[kind] = Counter()
        return counter

    def _bar_counter(self, sample: Sample) -> Counter:
        end = sample.batches or 0
        if end not in self.bars:
            if len(self.bars) >= BARS_KEPT:
                del self.bars[min(self.bars, key=lambda end: self.bars[end].moves)]
            self.bars[end] = Counter()
        return self.bars[end]

    def _count(self, counter: Counter, sample: Sample) -> Move:
        if sample.step is not None and not sample.is_trainer_log:
            return counter.read(sample.step, sample.total or sample.batches, sample, self.epochs_begun)
        if sample.batch is not None:
            return counter.read(sample.batch, sample.batches, sample, self.epochs_begun)
        return counter.read_uncounted(sample)

    def _settle_step(self, sample: Sample, counter: Counter) -> bool:
        """Decide whether the sample's count is the global step, and put it in the field that says so."""
        if sample.step is not None:
            if counter.wraps_by_epoch:
                if sample.batch is None:
                    sample.batch, sample.batches = sample.step, sample.total
                sample.step = sample.total = None
            elif counter.epochs_crossed and sample.batch == sample.step and not sample.bar:
                sample.total, sample.batch, sample.batches = sample.batches or sample.total, None, None
            return not counter.wrapped
        if sample.batch is None or counter.wrapped:
            return False
        if not has_loss(sample):
            sample.step = (
                sample.batch
                if sample.bar and self.run_bar in (sample.batches, None) and self.bar_counts_steps
                else None
            )
            return sample.step is not None
        if self.epoch is None or (counter.epochs_crossed and not sample.bar and sample.epoch is not None):
            sample.step = sample.batch
        return sample.step is not None

    def _stay(self, move: Move, kind: LineKind, counter: Counter, sample: Sample) -> tuple[Move, Sample | None]:
        """Only the leader can fall behind or rewind the run, and so can the dictionaries of a leading bar."""
        news = _not_yet_read(sample, counter) if move is Move.SAME else None
        if kind is self.leader or (move is Move.REWOUND and sample.is_trainer_log):
            return move, self._not_yet_passed(news) if news and self.steps_passed else news
        if move is Move.REWOUND and kind is not LineKind.BATCH:
            del self.counters[kind]
        elif move is Move.REWOUND:
            del self.bars[sample.batches or 0]
        return Move.SAME, news and self._beside_leader(news, kind)

    def _leaves_bar(self, counter: Counter, sample: Sample) -> Move | None:
        """A bar that counts the whole run does not start again, and another bar beside it is not the training's."""
        if self.step is None:
            return None
        if counter.wrapped:
            return Move.REWOUND if counter.was_cut_short else None
        return None if self.run_bar in (None, sample.batches) else Move.OTHER_LOOP

    def _lead(self, counter: Counter, gain: int, sample: Sample, *, is_global: bool) -> None:
        self.moves, self.asides, self.file = self.moves + 1, 0, sample.file
        self.is_new_loop = counter.moves == 1 and self.moves > 1
        self.is_established = counter.moves >= ESTABLISHED or self.moves >= ESTABLISHED
        if len(self.led) < METRICS_KEPT:
            self.led.update(sample.metrics)
        if self.leader is LineKind.BATCH:
            self.leading_bar = sample.batches or 0
        if is_global:
            self.progress = self.step = sample.step if sample.step is not None else counter.position
            self.first_step = counter.first
        else:
            self.progress, self.step = self.progress + gain, None

    def _takes_over(self, kind: LineKind, counter: Counter, sample: Sample) -> bool:
        """Take in a new position of a kind that does not lead."""
        seen_at, self.last_seen[kind] = self.last_seen.get(kind), self.moves
        if kind is LineKind.METRICS_FILE and (bar := self.bare_bar) and not self.bar_counts_steps:
            return bar.last >= self.leading_bar  # it has ended, and so was preparing data
        if kind > self.leader:
            is_often = seen_at is not None and self.moves - seen_at <= OFTEN and counter.moves >= ESTABLISHED
            return is_often or not self.is_established or (sample.bar and self.bar_counts_steps)
        if LineKind.METRICS_FILE in (kind, self.leader) or (self.leader is LineKind.BATCH and self.bar_counts_steps):
            return False  # these come in bursts, which say nothing against the leader
        self.asides += has_loss(sample)
        # A leader that hides no loss is given longer than it took to take over, so that the lead does not flap.
        return self.asides > (ESTABLISHED if not self.is_established else OFTEN if "loss" in self.led else 2 * OFTEN)

    def _hand_over(self, kind: LineKind, position: int) -> None:
        """Progress carries on only from a leader that had been counting the same training."""
        if kind > self.leader or "loss" not in self.led or not self.is_established:
            self.progress = position
        self.leader, self.moves, self.last_seen, self.led = kind, 0, {}, set()

    def _without_stale_values(self, bar: Sample) -> Sample:
        """A loss that stays at 0 or NaN, or for too long, is new each time: how long it lasts is what matters."""
        drawn, self.drawn = self.drawn, bar.metrics
        loss, count = bar.metrics.get("loss"), bar.batch or bar.step or 0
        if not loss or loss != drawn.get("loss"):
            self.drawn_at = count
            return bar
        self.drawn_at = min(self.drawn_at, count)
        if count - self.drawn_at >= BAR_STEPS:
            return bar
        fresh = {name: value for name, value in bar.metrics.items() if value != drawn.get(name) or name in SPEEDS}
        return replace(bar, metrics=fresh)

    def _beside_leader(self, sample: Sample, kind: LineKind) -> Sample | None:
        """An epoch's summary only repeats, as averages, what the leader has printed."""
        if kind is LineKind.METRICS_FILE and (self.step is not None or self.led.isdisjoint(sample.metrics)):
            return self._not_yet_passed(sample)
        if self.leader is LineKind.METRICS_FILE and sample.step is not None:  # whichever is ahead
            return self._not_yet_passed(sample)
        known = self.led.union(self.steps_passed) if sample.step is None else self.led
        news = sample if known.isdisjoint(sample.metrics) else _only(sample, sample.metrics.keys() - known)
        return self._not_yet_passed(news) if news and self.steps_passed else news

    def _not_yet_passed(self, sample: Sample) -> Sample | None:
        """A text log and a metrics file report the same steps. Each metric is taken from whichever has it first."""
        step, passed = sample.step, self.steps_passed
        if step is None or not sample.metrics:
            return sample
        if not passed and self.step is not None and self.file != sample.file:
            passed |= dict.fromkeys(self.led, self.step)
        names = {name for name in sample.metrics if passed.get(name, -1) < step}
        passed |= {name: step for name in names if name in passed or len(passed) < METRICS_KEPT}
        return sample if len(names) == len(sample.metrics) else _only(sample, names)


def _not_yet_read(sample: Sample, counter: Counter) -> Sample | None:
    news = _only(sample, sample.metrics.keys() - counter.metrics.keys())
    if news and len(counter.metrics) < METRICS_KEPT:
        counter.metrics = counter.metrics | news.metrics
    return news


def _only(sample: Sample, names: set[str]) -> Sample | None:
    metrics = {name: value for name, value in sample.metrics.items() if name in names}
    return replace(sample, metrics=metrics) if metrics else None
