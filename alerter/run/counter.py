"""One number that one kind of line counts up, as any number of ranks print it.

This is where a count that went back is taken for a new epoch, a lagging rank or a new launch.
"""

import math
from dataclasses import dataclass, field
from enum import Enum, auto

from alerter.model import Sample

REWIND_REPORTS = 3  # in order and all behind, from the rank that was ahead: more than ranks out of step explain
WRAP_LOSS_RATIO = 1.5  # a step that starts again with the loss no higher than this has only begun an epoch
END_SHARE = 0.1  # of its length: a bar that clears itself may be last drawn so far from its end
LAG_REPORTS = 500  # no rank lags by so many, so even earlier printed times are then those of a clock set back


class Move(Enum):
    AHEAD = auto()  # a new position
    NEW_EPOCH = auto()  # a new position, in a new epoch
    SAME = auto()  # the same position again
    BEHIND = auto()  # an earlier position: a lagging rank or file, or the first sign of a rewind
    REWOUND = auto()  # the program has started again
    ASIDE = auto()  # a new position of a counter that does not lead
    OTHER_LOOP = auto()  # a bar that is not the training's


def has_leapt(metrics: dict[str, float], earlier: dict[str, float]) -> bool:
    """Whether the loss has risen as it does when training starts over."""
    return metrics.get("loss", 0.0) > WRAP_LOSS_RATIO * earlier.get("loss", math.inf) > 0


@dataclass(slots=True)  # written at every report, which is slow in a Struct
class Counter:
    last: int = -1
    before: int = -1  # the count before `last`
    first: int = 0
    moves: int = 0
    wrapped: int = 0  # counted in earlier epochs, where the number starts again with each
    wraps_by_epoch: bool = False  # and the log showed that those were epochs
    was_cut_short: bool = False  # it last started again well before its end
    epochs_crossed: int = 0  # without starting again
    has_just_crossed: bool = False  # some programs print the new epoch one report before they reset the count
    epoch: float | None = None  # as its own lines print it
    epochs_begun: int = 0  # the launch's count of them, when it last moved
    time: float | None = None
    file: str = ""
    rank: int | None = None
    metrics: dict[str, float] = field(default_factory=dict)  # those that have been read at `last`
    behind: int = 0  # reports in order, all behind `last`, since it moved
    behind_last: tuple[int, int] = (0, -1)  # the epoch and count of the latest of those

    @property
    def position(self) -> int:
        return self.wrapped + max(self.last, 0)

    def read(self, count: int, end: int | None, sample: Sample, epochs_begun: int) -> Move:
        """Take in a report that has counted so far towards `end`."""
        epochs = self._epochs_since(sample, epochs_begun)
        if count > self.last and not (epochs < 0 and self.wrapped):
            move = Move.NEW_EPOCH if epochs > 0 and sample.epoch is not None else Move.AHEAD
            self.epochs_crossed += epochs > 0
            self.has_just_crossed = epochs > 0
        elif self._resets_with_epoch(count, epochs, sample):
            move, self.wraps_by_epoch = self._wrap(count, end), True
        elif count == self.last and epochs >= 0:
            if not self._is_another_turn(count, end, sample):
                return Move.SAME
            move = self._wrap(count, end)
        elif self.before < count < self.last and self.moves > 1 and epochs == 0:
            move, self.last = Move.AHEAD, self.before  # the count in between was a misreading
        elif self._resets_without_epoch(count, end, sample):
            move = self._wrap(count, end)
        else:
            return self._fall_behind(count, sample)
        self._move_to(count, sample, epochs_begun)
        return move

    def read_uncounted(self, sample: Sample) -> Move:
        """Take in a report that prints no count. One rank's are followed for as long as it prints."""
        if self.moves and not self._is_same_writer(sample) and self.behind < LAG_REPORTS:
            self.behind += 1
            return Move.SAME
        if len(sample.metrics) > 1 and sample.metrics == self.metrics and sample.epoch == self.epoch:
            return Move.SAME
        epochs = self._epochs_since(sample, self.epochs_begun)
        if epochs < 0 and sample.metrics.keys() == self.metrics.keys() and (sample.epoch or 0) <= 1:
            return Move.REWOUND
        self._move_to(self.moves + 1, sample, self.epochs_begun)
        return Move.NEW_EPOCH if epochs > 0 else Move.AHEAD

    def _epochs_since(self, sample: Sample, epochs_begun: int) -> int:
        """By the line's own epoch, or else by the launch's other lines."""
        if sample.epoch is None:
            return epochs_begun - self.epochs_begun if self.moves else 0
        return 0 if self.epoch is None else int(sample.epoch) - int(self.epoch)

    def _move_to(self, count: int, sample: Sample, epochs_begun: int) -> None:
        if not self.moves:
            self.first = count
        self.moves += 1
        self.before, self.last, self.behind = self.last, count, 0
        self.metrics, self.epoch, self.epochs_begun = sample.metrics, sample.epoch, epochs_begun
        self.time, self.file, self.rank = sample.time, sample.file, sample.rank

    def _wrap(self, count: int, end: int | None) -> Move:
        self.was_cut_short = bool(end and not self._is_near(end))
        self.wrapped += max(self.last + (count == 0), end or 0)
        self.last, self.epochs_crossed, self.has_just_crossed = -1, 0, False
        return Move.NEW_EPOCH

    def _is_another_turn(self, count: int, end: int | None, sample: Sample) -> bool:
        """Of an inner loop with one turn, or of bars that each leave only their last frame, as in W&B's log."""
        if "loss" not in sample.metrics:
            return False
        if sample.bar:
            return count == end == self.first and sample.metrics["loss"] != self.metrics.get("loss")
        return end == 1 and sample.metrics != self.metrics

    def _resets_with_epoch(self, count: int, epochs: int, sample: Sample) -> bool:
        """A count that has run on through several epochs is global, so its fall is never a new epoch."""
        if self.epochs_crossed >= REWIND_REPORTS or (sample.epoch is None and not self._is_same_writer(sample)):
            return False
        if count < self.last:
            return epochs > 0 or (epochs == 0 and self.has_just_crossed and count <= self.before)
        # An epoch with one report prints the same count each time, but a global step may be printed in two epochs.
        is_per_epoch = sample.step is None or self.wrapped > 0 or epochs > 1
        return epochs > 0 and is_per_epoch and (sample.epoch is not None or "loss" in sample.metrics)

    def _resets_without_epoch(self, count: int, end: int | None, sample: Sample) -> bool:
        """With no epoch printed, a step must have come to its end, and have the loss carry on."""
        if sample.epoch is not None or not self._is_same_writer(sample) or count > self.last // 2:
            return False
        if sample.step is None:
            return True
        is_at_start = count <= self.first + self.last - self.before
        carries_on = sample.bar or (is_at_start and not has_leapt(sample.metrics, self.metrics))
        return end is not None and self._is_near(end) and carries_on

    def _is_near(self, end: int) -> bool:
        return self.last + max(self.last - self.before, end * END_SHARE) >= end

    def _is_same_writer(self, sample: Sample) -> bool:
        return sample.file == self.file and sample.rank == self.rank

    def _fall_behind(self, count: int, sample: Sample) -> Move:
        position = (int(sample.epoch or 0), count)
        if not self._is_same_writer(sample) or (self.behind and position == self.behind_last):
            return Move.BEHIND
        self.behind = self.behind + 1 if position > self.behind_last else 1
        self.behind_last = position
        is_earlier = sample.time is not None and self.time is not None and sample.time < self.time
        return Move.REWOUND if self.behind >= (LAG_REPORTS if is_earlier else REWIND_REPORTS) else Move.BEHIND
