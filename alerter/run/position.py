"""Where a launch stands between its start and its end, as its leading reports show."""

from alerter.model import Sample
from alerter.run.counter import REWIND_REPORTS
from alerter.run.facts import Launch, Run
from alerter.run.progress import ESTABLISHED, ProgressTracker

REWIND = 0.2  # of its progress, that a relaunch may lose and still be at much the same loss
PLACING_REPORTS = 200  # a log that has printed no step by then is not going to


def advance(run: Run, tracker: ProgressTracker, sample: Sample) -> None:
    """Take in a report that has moved the tracker."""
    launch, progress = run.launch, tracker.progress
    launch.stride = progress - run.progress if tracker.moves > 1 and progress > run.progress else 0
    launch.reports += 1
    run.progress, run.step, run.epoch = progress, tracker.step, sample.epoch
    run.last_report, run.last_task = sample, None
    if sample.time is not None:
        run.time = sample.time
    if run.total or sample.total or sample.bar:
        note_total(run, sample)


def note_total(run: Run, sample: Sample) -> None:
    """A total that the run has gone beyond was only an epoch's."""
    total = sample.total or (sample.batches if sample.bar and sample.batch == run.step else None) or run.total
    run.total = total if total and total > 1 and run.step is not None and run.step <= total else None


def find_origin(run: Run, tracker: ProgressTracker) -> None:
    """Say where the launch began, as far as its first reports show. Those that follow may know better."""
    launch, first = run.launch, tracker.first_step
    launch.file = tracker.file
    if launch.first_epoch is None:
        launch.first_epoch = run.epoch
    if run.step is None or first is None:
        launch.is_placed = launch.reports > PLACING_REPORTS
        return
    launch.first_step = first
    if launch.stride:
        launch.is_placed = tracker.moves >= ESTABLISHED
        launch.origin = _origin(first, launch)
        launch.resumed = launch.origin > 0 and (launch.loaded or launch.announced or run.previous is not None)


def is_last_report(run: Run) -> bool:
    """The last step is often not printed: counts start from 0, or the stride does not divide the total."""
    launch = run.launch
    return run.total is not None and run.total < run.progress + (launch.stride or 1) + (launch.first_step == 0)


def ends_epoch(sample: Sample, run: Run) -> bool:
    if sample.batch is None or sample.batches is None or run.launch.reports < 2:
        return False
    return sample.batch + max(1, run.launch.stride) >= sample.batches


def ends_loop(sample: Sample, run: Run, *, is_first_in_epoch: bool) -> bool:
    """A line that counts nothing but epochs is taken to sum its epoch up, until another follows it."""
    if run.total is not None and is_last_report(run):
        return True
    is_summary = sample.step is None and sample.batch is None and is_first_in_epoch
    if sample.epoch is None or not (is_summary or ends_epoch(sample, run)):
        return False
    done = sample.epoch + (run.launch.first_epoch == 0)
    return done >= sample.epochs if sample.epochs else done == run.launch.epochs


def shows_training(sample: Sample, run: Run) -> bool:
    """A bar or a line with nothing but its count may be preparing data."""
    if sample.names_training or sample.epoch is not None or "loss" in run.latest:
        return True
    return run.step is not None or len(sample.metrics) > 1 if sample.bar else bool(sample.metrics)


def carries_on(run: Run, previous: Launch) -> bool:
    """Whether this launch has begun near where the last one ended, and so at much the same loss."""
    if run.step is None and run.epoch is not None and previous.epoch is not None:
        return run.epoch > 1 and abs(run.epoch - previous.epoch) <= max(1, REWIND * previous.epoch)
    return run.step is not None and abs(run.step - previous.reached) <= REWIND * previous.reached


def as_it_ended(run: Run) -> Launch:
    """A launch that never reported leaves the run where the one before it did."""
    launch, before = run.launch, run.previous
    if launch.reports or before is None:
        launch.reached, launch.total = run.progress, run.total
        launch.epoch, launch.loss = run.epoch, run.latest.get("loss")
    else:
        launch.reached, launch.total = before.reached, before.total
        launch.epoch, launch.loss, launch.first_loss = before.epoch, before.loss, before.first_loss
    launch.save = run.last_save()
    launch.death = run.death if run.death and run.death.confirmed else None
    return launch


def _origin(first: int, launch: Launch) -> int:
    if first - launch.stride <= launch.origin <= first:
        return launch.origin  # as the line that loaded the checkpoint said
    if first <= (REWIND_REPORTS + 1) * launch.stride:  # the reports that revealed a rewind were passed over
        return 0
    prints_its_first_step = (first - 1) % launch.stride == 0
    return first - 1 if prints_its_first_step else first - launch.stride
