"""What each kind of event does to the run."""

from alerter.details import ErrorRole
from alerter.model import Cause, Event, EventKind, Quote, Record
from alerter.run import saves
from alerter.run.laps import Task
from alerter.run.naming import rank_of
from alerter.run.progress import OFTEN
from alerter.run.rhythm import Activity
from alerter.run.state import Phase, Signal
from alerter.run.tracking import RunState

OUTPUTS_KEPT = 16  # a dump of a program's settings names a handful of folders


def take_event(event: Event, state: RunState, *, is_history: bool) -> bool:
    """Take an event into the run, and say whether it is news to the rules."""
    run, launch = state.run, state.launch
    match event.kind:
        case EventKind.LAUNCH:
            return _take_banner(event, state)
        case EventKind.RESUME:
            _take_resume(event, state)
        case EventKind.SHAPE if launch.shape.announce(event) and run.launch.reports:
            note_reshape(state)
        case EventKind.EPOCH:
            _take_heading(event, state)
        case EventKind.EVAL:
            _take_evaluation(event, state)
        case EventKind.OVERFLOW:
            return _take_overflow(event, state)
        case EventKind.SAVE_BEGUN | EventKind.SAVE_DONE | EventKind.SAVE_FAILED:
            return _take_save(event, state)
        case EventKind.OUTPUT if event.output.path not in run.outputs:
            run.outputs = (*run.outputs, event.output.path)[-OUTPUTS_KEPT:]
        case EventKind.ERROR:
            _take_error(event, state, is_history=is_history)
            return event.error.role is not ErrorRole.FRAME
        case EventKind.FINISH:
            if run.death is None:
                saves.note_later_work(run)
            launch.ending.take_finish(event, run)
    return True


def note_work(activity: Activity, signal: Signal, record: Record, state: RunState) -> None:
    """Something other than the leading report shows that the run is at work."""
    run = state.run
    if activity is not Activity.STEP:
        run.pace.interrupt()
        state.history.note(EventKind.EVAL if activity is Activity.EVALUATION else EventKind.SAVE_DONE, run)
        state.history.time.launch.note(Task.EVALUATION if activity is Activity.EVALUATION else Task.SAVE, record.time)
    is_starting = signal is Signal.TASK_END and not (run.launch.reports or run.finishing)
    run.signal(Signal.START_UP if is_starting else signal)
    run.last_task = Quote(record.line, record.text, run.file)
    run.rhythm.mark(activity, run.now, record.time, run.progress)


def note_epoch(state: RunState) -> None:
    state.run.pace.interrupt()
    state.run.statistics.end_epoch()
    state.run.cadence.note_epoch(state.run.progress, state.run.launch.stride)
    state.launch.overflows.begin_epoch()
    state.history.note(EventKind.EPOCH, state.run)


def note_reshape(state: RunState) -> None:
    state.run.reshapes += 1
    state.run.statistics.regime += 1
    state.run.pace.restart()
    state.history.note(EventKind.SHAPE, state.run)


def _take_banner(event: Event, state: RunState) -> bool:
    run, banner = state.run, event.banner
    state.launch.evidence_of(run.file).take_banner(event, run.launch.reports)
    if banner.is_opening and event.line != run.launch.line:
        return False  # it may be any warning
    run.is_training |= banner.training
    if not run.launch.reports:
        run.launch.announced = True
        run.launch.epochs = banner.epochs or run.launch.epochs
        if run.finishing and run.death is None:  # what had finished was only a preparation
            state.launch.ending.revive(run)
            run.signal(Signal.START_UP)
        run.rhythm.mark(Activity.START_UP, run.now, None, 0)
    return True


def _take_resume(event: Event, state: RunState) -> None:
    launch = state.run.launch
    if launch.reports:
        state.launch.evidence_of(state.run.file).hint(launch.reports)
    elif event.step != 0:
        launch.resumed = launch.loaded = True
        launch.origin = event.step or launch.origin


def _take_heading(event: Event, state: RunState) -> None:
    run, launch, heading = state.run, state.launch, event.heading
    launch.tracker.begin_epoch(heading.epoch)
    note_epoch(state)
    if heading.epoch is None:
        return
    evidence = launch.evidence_of(run.file)
    follows_reports = run.launch.reports > evidence.epoch_at + (OFTEN if evidence.has_begun else 0)
    if follows_reports and run.step is None and heading.epoch <= min(1, evidence.epoch):
        run.statistics.begin_stage()  # another fold or program, though too little has passed to prove a new launch
    evidence.epoch, evidence.epoch_at, evidence.has_begun = heading.epoch, run.launch.reports, True
    if not run.launch.reports or (launch.heading is not None and heading.epoch == launch.heading + 1):
        launch.heading, run.launch.epochs = heading.epoch, heading.epochs or run.launch.epochs


def _take_evaluation(event: Event, state: RunState) -> None:
    run, details = state.run, event.evaluation
    saves.note_later_work(run)
    note_work(Activity.EVALUATION, Signal.EVALUATION, event, state)
    run.cadence.note_evaluation(run.progress, run.launch.stride)
    state.launch.is_mid_evaluation, run.rhythm.tick_s = details.midway, details.batch_s


def _take_overflow(event: Event, state: RunState) -> bool:
    run = state.run
    if not state.launch.overflows.take(event, run.file, run.launch.reports):
        return False
    _place_by(event, state)
    run.scaler.hear(event, run)
    state.history.note(event.kind, run)
    if run.launch.reports:
        run.rhythm.mark(Activity.STEP, run.now, event.time, run.progress)
    return True


def _take_save(event: Event, state: RunState) -> bool:
    run, launch = state.run, state.launch
    _place_by(event, state)
    if launch.tracker.note_work_inside_bar():
        run.step, run.total, run.is_training = run.progress, launch.tracker.run_bar, True
    latest = run.logged_saves[-1] if run.logged_saves else None
    is_news = state.saves.take(event, run)
    save = run.logged_saves[-1]
    if latest is None or (save.line, save.launch) != (latest.line, latest.launch):
        state.history.note_save(save.place)
        launch.ending.take_save()
    # A background writer's failure is told again as it is raised in the main thread, where nothing need catch it.
    if event.kind is EventKind.SAVE_FAILED and (is_news or not event.checkpoint.background):
        launch.ending.logged_line = event.line
    note_work(Activity.SAVE, Signal.TASK_END if save.done or save.failed else Signal.SAVE, event, state)
    return is_news


def _take_error(error: Event, state: RunState, *, is_history: bool) -> None:
    run, evidence = state.run, state.launch.evidence_of(state.run.file)
    if error.rank is None:
        error.rank = rank_of(run.file)
    earlier = run.death
    state.launch.ending.take_error(error, run)
    evidence.has_failed = run.death is not None
    # A file that shows no progress and no time, read after another that holds several launches, fits any of them.
    has_no_bearings = is_history and error.time is None and not evidence.has_worked
    if run.death and run.death is not earlier and has_no_bearings and (previous := run.previous):
        run.death.is_placed = previous.death is not None or previous.file != run.launch.file or not previous.reports
    if error.cause is Cause.DISK and run.phase is Phase.SAVING:
        saves.note_failure(run)


def _place_by(event: Event, state: RunState) -> None:
    """In a log without reports, events are all that tell the step."""
    run = state.run
    if event.time is not None:
        run.time = event.time
    if event.step is not None and not run.launch.reports and event.step > run.progress:
        saves.note_later_work(run)
        run.step = run.progress = event.step
