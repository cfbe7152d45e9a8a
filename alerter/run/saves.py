"""One checkpoint from the many lines and ranks that speak of it, and from its files on disk.

Rules hear that it began, that it is done and that it failed, each at most once. Many frameworks never say that a save
is done, so there later work ends it, or the next save does if it ran in the background. In a log that does say so, a
save counts only once that has been said. `run.saves` is always `run.logged_saves` merged with `run.disk.saves`.
"""

from msgspec import Struct
from msgspec.structs import replace

from alerter.model import Event, EventKind, Quote
from alerter.observations.checkpoints import Survey
from alerter.run.disk import Position
from alerter.run.facts import Run
from alerter.run.history import History
from alerter.run.save import Save
from alerter.run.save_matching import merged

SAVES_KEPT = 16  # of the log's: enough for a cadence, and to reach back before most trouble


class SaveTracker(Struct):
    seconds: float = 0.0  # spent on all saves

    def take(self, event: Event, run: Run) -> bool:
        """Merge the event into the run's saves, and say whether it is news."""
        index = _index_of(event, run)
        was = None if index is None else run.logged_saves[index]
        if index is None:
            _end_latest(run, in_background=True)
            run.logged_saves, index = [*run.logged_saves[1 - SAVES_KEPT :], _new_save(event, run)], -1
        save = _with_details(run.logged_saves[index], event)
        if event.kind is EventKind.SAVE_FAILED:
            save = replace(save, failed=True, done=False)
        elif event.kind is EventKind.SAVE_DONE and not save.failed:
            save = replace(self._timed(save, event, run), done=True, confirmed=True)
        if save != was:
            run.logged_saves[index] = save
            _merge(run)
        _note_cadence(run)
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


def take_survey(survey: Survey, run: Run, history: History) -> None:
    before = {(save.path, save.began_at) for save in run.disk.saves if save.done}
    run.disk.take(survey, _position(run))
    _merge(run)
    if new := [save for save in run.disk.saves if save.done and (save.path, save.began_at) not in before]:
        _note_cadence(run)
        for place in sorted({save.place for save in new if save.is_placed}.difference(history.saves)):
            history.note_save(place)


def note_progress(run: Run) -> None:
    """All that had been written has been read, and it held new reports."""
    if run.disk.note_progress(_position(run)):
        _merge(run)


def note_later_work(run: Run) -> None:
    """The program has gone on."""
    if _end_latest(run, in_background=False):
        _merge(run)


def note_failure(run: Run) -> None:
    run.logged_saves[-1] = replace(run.logged_saves[-1], failed=True, done=False)
    _merge(run)


def drop_abandoned(run: Run) -> None:
    """Forget the saves of earlier launches that this one has gone back beyond."""
    began = run.progress if run.launch.first_step is None else run.launch.first_step

    def is_abandoned(save: Save) -> bool:
        return save.launch != run.launch.number and save.place > began

    run.logged_saves = [save for save in run.logged_saves if not is_abandoned(save)]
    run.disk.abandon([save for save in run.disk.saves if is_abandoned(save)])
    _merge(run)


def _merge(run: Run) -> None:
    run.saves = merged(run.logged_saves, run.disk.saves, run.launch.stride)


def _note_cadence(run: Run) -> None:
    if saves := [save for save in run.saves if save.launch == run.launch.number]:
        run.cadence.note_saves(saves, run.launch.origin)


def _position(run: Run) -> Position:
    launch = run.launch
    in_steps = run.step is not None or not launch.reports
    return Position(run.now, launch.number, launch.origin, run.progress, in_steps, run.step_time)


def _end_latest(run: Run, *, in_background: bool) -> bool:
    """Take the latest save to have ended, unless the log has a habit of saying when saves end."""
    saves = run.logged_saves
    if not saves or (save := saves[-1]).done or save.failed or save.background != in_background:
        return False
    if in_background and save.launch != run.launch.number:
        return False
    # A best model is often saved by other code, in other words.
    if save.best or not any(other.announced and other.confirmed and not other.best for other in saves):
        saves[-1] = replace(save, done=True)
    return saves[-1].done


def _index_of(event: Event, run: Run) -> int | None:
    """Which of the logged saves the event speaks of."""
    saves = run.logged_saves
    if not saves:
        return None
    latest = saves[-1]
    if event.step is not None:
        for index in reversed(range(len(saves))):
            if saves[index].step == event.step:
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
        began_at=run.now,
    )


def _with_details(save: Save, event: Event) -> Save:
    details = event.checkpoint
    return replace(
        save,
        step=event.step if save.step is None else save.step,
        path=save.path or details.path,
        best=save.best or details.best,
        routine=save.routine or details.routine,
        background=save.background or details.background,
    )
