"""Questions that no single line can answer, each with the little memory that answers it."""

from msgspec import Struct

from alerter.model import Sample

_STOPWATCH_SUSPECTED = 2  # rises in a row from the first report; a step time falls after its warm-up
_STOPWATCH_PROVEN = 7  # by chance, once in 40,000 runs
_SHORT_PASS = 0.6  # of the training's length; folds and resampled epochs differ by far less


class OpeningNumber(Struct):
    """A number that only starts the line is its step for as long as it keeps rising."""

    value: int = -1
    has_fallen: bool = False

    def place(self, sample: Sample, count: int) -> None:
        self.has_fallen |= count <= self.value
        self.value, sample.batch, sample.step = count, None, None if self.has_fallen else count


class TimeField(Struct):
    """Is this `time` a step's, or a stopwatch's? A stopwatch only rises, but for when an epoch resets it."""

    seconds: float | None = None
    count: int = 0
    rises: int = 0  # -1 once it has fallen

    def is_stopwatch(self, seconds: float, count: int) -> bool:
        if self.seconds is not None and 0 <= self.rises < _STOPWATCH_PROVEN and count >= self.count:
            self.rises = -1 if seconds < self.seconds else self.rises + (seconds > self.seconds)
        self.seconds, self.count = seconds, count
        return self.rises >= _STOPWATCH_SUSPECTED


class UntitledBars(Struct):
    """A bar with no title is the training's, unless it opens inside the training's bar or after it."""

    total: int = 0
    count: int = 0
    has_loss: bool = False  # one was reported while it ran
    inner: tuple[int, int] | None = None  # the count and total of the bar drawn last, if that was another

    def is_training(self, count: int, total: int, needs_loss: bool) -> bool:
        if total != self.total and (self.has_loss or (0 < self.count < self.total and total < self.total)):
            self.inner = (count, total)
            return False
        self.count, self.total, self.inner = count, total, None
        return self.has_loss or not needs_loss

    def note_loss(self) -> None:
        if self.inner and 0 < self.inner[0] < self.inner[1] - 1:
            (self.count, self.total), self.inner = self.inner, None
        self.has_loss |= self.count < self.total


class UnmarkedEvaluations(Struct):
    """A loss in a short pass between two of training's is an evaluation's, though it does not say so."""

    length: int = 0
    epoch: float | None = None
    short_count: int = -1  # the place in the short pass under way

    def is_evaluation(self, count: int, length: int, epoch: float | None) -> bool:
        is_short = length < self.length * _SHORT_PASS and epoch == self.epoch
        if is_short and count >= self.short_count:  # a second short pass in a row is another training
            self.short_count = count
            return True
        self.note_training(length, epoch)
        return False

    def note_training(self, length: int, epoch: float | None) -> None:
        self.length, self.epoch, self.short_count = length, epoch, -1
