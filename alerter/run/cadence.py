"""How often a run saves, and whether it would have to.

Many loops save only when validation improves, and do not say so. Early in a run everything improves, which looks just
like a steady cadence. So saves that have each come straight after an evaluation promise nothing while evaluations go
on, unless those keep improving. All is counted in progress, so it needs no clock.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from alerter.run.save import Save

JITTER = 0.15  # of an interval: saves made by the clock land on uneven steps
PLACES_KEPT = 32
SAVES_COMPARED = 4
IMPROVEMENTS = 3  # new lows of the validation loss with no save: some runs go by accuracy, which may lag for a while


class Cadence(Struct):
    """Of one launch."""

    evaluations: tuple[int, ...] = ()  # the progress at the latest few
    epochs: tuple[int, ...] = ()
    lowest_loss: float = math.inf  # of the evaluations
    improvements: int = 0  # evaluations in a row, since the latest save, that each set a new low
    saved_loss: float = math.inf  # the lowest as of the latest save
    saves: tuple[Save, ...] = ()  # the latest few that were made routinely, and did not fail
    longest: int = 0  # of all intervals: a run that went so long and then saved may do so again
    follows_evaluations: bool = False  # each of the latest saves directly followed one, so saving may depend on it

    def note_evaluation(self, progress: int, stride: int, loss: float | None = None) -> None:
        if progress not in self.evaluations[-1:]:
            self.evaluations = (*self.evaluations[1 - PLACES_KEPT :], progress)
            self.follows_evaluations |= self._follow(self.evaluations, stride)
        if loss is not None and loss != self.lowest_loss:
            self.improvements = self.improvements + 1 if loss < self.lowest_loss else 0
            self.lowest_loss = min(self.lowest_loss, loss)

    def note_epoch(self, progress: int, stride: int) -> None:
        if progress not in self.epochs[-1:]:
            self.epochs = (*self.epochs[1 - PLACES_KEPT :], progress)
            # A validation that we cannot read may lie at the end of each epoch; a name with only a step is routine.
            self.follows_evaluations |= self._follow(self.epochs, stride) and not _names_only_a_step(self.saves[-1])

    def note_saves(self, saves: Sequence[Save], origin: int) -> None:
        """Take in the launch's saves, of which the latest is new or has changed."""
        routine = [save for save in saves if not (save.best or save.failed) and save.progress > origin]
        if not saves[-1].failed:
            self.improvements, self.follows_evaluations, self.saved_loss = 0, False, self.lowest_loss
        self.saves = tuple(_one_series(routine)[-SAVES_COMPARED:])
        self.longest = max([self.longest, *_intervals(self.saves)])

    def interval(self, stride: int, since: int = 0) -> int | None:
        """The progress from one save to the next, if the latest two or three intervals after `since` agree."""
        intervals = _intervals([save for save in self.saves if save.progress >= since])
        if len(intervals) < 2:
            return None
        tolerance = max(JITTER * max(intervals), stride if stride > 1 else 0)
        return max(intervals) if max(intervals) - min(intervals) <= tolerance else None

    def longest_wait(self, interval: int, saved_at: int) -> int:
        """The end of an epoch may bring a save that is not logged, and start the count again."""
        return max(self.longest, 2 * interval if self.epochs and self.epochs[-1] > saved_at else interval)

    @property
    def keeps_improving(self) -> bool:
        """Several evaluations in a row have each set a new low, and none was saved."""
        return self.improvements >= IMPROVEMENTS

    @property
    def awaits_improvement(self) -> bool:
        is_routine = all(save.routine for save in self.saves)
        return self.follows_evaluations and not is_routine and not self.keeps_improving

    def _follow(self, places: tuple[int, ...], stride: int) -> bool:
        """Whether each save came at one of these places, and not only at every nth, and one has passed with no save."""
        reach = 2 * stride  # the tail of one epoch and the start of the next may go unreported
        spans = [(save.progress - reach, _latest_place(save) + reach) for save in self.saves]
        if len(spans) < 2 or not all(any(first <= at <= last for at in places) for first, last in spans):
            return False
        later = [sum(at > last for at in places) for _, last in spans]
        return later[-1] > 0 and any(before - after <= 1 for before, after in pairwise(later))


def _intervals(saves: Sequence[Save]) -> list[int]:
    return [later.progress - early.progress for early, later in pairwise(saves) if later.progress > early.progress]


def _latest_place(save: Save) -> int:
    return save.progress if save.is_placed else save.until or save.progress


def _names_only_a_step(save: Save) -> bool:
    return save.step is not None and not (save.disk and save.disk.epoch is not None)


def _one_series(saves: list[Save]) -> list[Save]:
    """A run may write `last.pt` and `step_100.pt` at each save. The series that is best placed speaks for all."""
    series = min(
        ((not save.is_placed, save.disk.series) for save in saves[-SAVES_COMPARED:] if save.disk), default=None
    )
    return [save for save in saves if series is None or save.disk is None or save.disk.series == series[1]]
