"""One checkpoint from the many lines and ranks that speak of it.

Rules hear that it began, that it is done and that it failed, each at most once. Many frameworks never say that a save
is done, so there later work ends it. In a log that does say so, a save counts only once that has been said.
"""

from msgspec import Struct
from msgspec.structs import replace

from alerter.model import Event, EventKind, Quote
from alerter.run.facts import Run
from alerter.run.save import Save

SAVES_KEPT = 16  # enough for a cadence, and to reach back before most trouble


class SaveTracker(Struct):
    seconds: float = 0.0  # spent on all saves

    def take(self, event: Event, run: Run) -> bool:
        """Merge the event into `run.saves`, and say whether it is news."""
        index = _index_of(event, run)
        if index is None:
            run.saves, index = [*run.saves[1 - SAVES_KEPT :], _new_save(event, run)], -1
            was = None
        else:
            was = run.saves[index]
        save = _with_details(run.saves[index], event)
        if event.kind is EventKind.SAVE_FAILED:
            save = replace(save, failed=True, done=False)
        elif event.kind is EventKind.SAVE_DONE and not save.failed:
            save = replace(self._timed(save, event, run), done=True, confirmed=True)
        run.saves[index] = save
        run.cadence.note_saves(run.saves, run.launch.origin)
        return was is None or (was.failed, was.confirmed) != (save.failed, save.confirmed)

    def _timed(self, save: Save, event: Event, run: Run) -> Save:
        """A save that ends after later steps ran beside them, and cost only what it says."""
        seconds = event.checkpoint.seconds
        if seconds is None and event.time is not None and save.time is not None and save.progress == run.progress:
            seconds = event.time - save.time
        if seconds is None or seconds <= (save.seconds or 0.0):
            return save
        self.seconds += seconds - (save.seconds or 0.0)
        return replace(save, seconds=seconds)


def note_later_work(run: Run) -> None:
    """The program has gone on, which ends the latest save unless the log has a habit of saying when saves end."""
    if not run.saves or (save := run.saves[-1]).done or save.failed:
        return
    # A best model is often saved by other code, in other words.
    if save.best or not any(other.announced and other.confirmed and not other.best for other in run.saves):
        run.saves[-1] = replace(save, done=True)


def note_failure(run: Run) -> None:
    run.saves[-1] = replace(run.saves[-1], failed=True, done=False)


def drop_abandoned(run: Run) -> None:
    """Forget the saves of earlier launches that this one has gone back beyond."""
    began = run.progress if run.launch.first_step is None else run.launch.first_step
    run.saves = [save for save in run.saves if save.launch == run.launch.number or save.place <= began]


def _index_of(event: Event, run: Run) -> int | None:
    """Which of the known saves the event speaks of."""
    if not run.saves:
        return None
    latest = run.saves[-1]
    if event.step is not None:
        for index in reversed(range(len(run.saves))):
            if run.saves[index].step == event.step:
                return index
        if latest.step is not None:
            return None
    ends_in_background = not latest.confirmed and event.kind is not EventKind.SAVE_BEGUN
    return -1 if latest.progress == run.progress or (ends_in_background and not latest.failed) else None


def _new_save(event: Event, run: Run) -> Save:
    return Save(
        event.line,
        event.step,
        run.progress,
        event.time,
        launch=run.launch.number,
        in_steps=run.step is not None,
        announced=event.kind is EventKind.SAVE_BEGUN,
        quote=Quote(event.line, event.text, run.file),
    )


def _with_details(save: Save, event: Event) -> Save:
    details = event.checkpoint
    return replace(
        save,
        step=event.step if save.step is None else save.step,
        path=save.path or details.path,
        best=save.best or details.best,
        routine=save.routine or details.routine,
    )
