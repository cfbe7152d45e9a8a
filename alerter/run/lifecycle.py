"""A run's life cycle: its records become the facts that rules read.

Each record is first tested for the start of a new launch, and then taken into the run. Only what is new is passed to
the listener, in order, and always after the run includes it.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

from alerter.model import Event, EventKind, Record, Sample
from alerter.observations.launches import LaunchProfile
from alerter.run import position, saves
from alerter.run.boundaries import IMPORT_FAILED, Evidence, FileEvidence, find_boundary
from alerter.run.cadence import Cadence
from alerter.run.counter import Move
from alerter.run.events import note_epoch, note_reshape, note_work, take_event
from alerter.run.facts import Launch
from alerter.run.metrics import CHARTED, METRICS_KEPT, SPEEDS, is_evaluation, is_reinforcement, skipped_steps
from alerter.run.metrics_files import Role
from alerter.run.progress import ESTABLISHED, LineKind
from alerter.run.rhythm import Activity
from alerter.run.scaler import Scaler
from alerter.run.state import Signal, State
from alerter.run.tracking import LaunchState, RunState

_AHEAD, _TRAINING, _STEP = Move.AHEAD, State.TRAINING, Activity.STEP  # looking up an enum's member is slow


class Listener(Protocol):
    def on_report(self, sample: Sample) -> None: ...
    def on_event(self, event: Event) -> None: ...
    def on_launch_end(self) -> None: ...
    def on_launch(self) -> None: ...


class LifeCycle:
    def __init__(self, state: RunState, listener: Listener) -> None:
        self.run, self.launch = state.run, state.launch
        self._state, self._listener = state, listener
        self._is_metrics_file = self._is_history = False
        self.candidates: Sequence[LaunchProfile] = ()  # earlier launches of a like name

    def take(self, file: str, records: Iterable[Record], *, is_metrics_file: bool, is_history: bool) -> None:
        self._is_metrics_file, self._is_history = is_metrics_file, is_history
        run, before = self.run, self.run.last_report
        if is_metrics_file:
            for record in records:
                self._take_from_metrics_file(file, record)
            return
        for record in records:
            if isinstance(record, Sample):
                record.file = file
                if not (record.is_trainer_log or self.launch.trainer.samples):
                    run.file, run.line = file, record.line
                    self._take_sample(record)
                    continue
            if not self._holds(record, file):
                self.release_held()
                self._take_record(file, record)
        is_current = not is_history and run.last_report is not before
        self._state.metrics_files.note_log(run, self.launch.tracker, is_current=is_current)

    def release_held(self) -> None:
        """Take in the burst of a Trainer's dictionaries, which has ended."""
        launch = self.launch
        if launch.trainer.samples:
            bar, self._is_metrics_file = launch.tracker.bare_bar, False
            for file, record in launch.trainer.release(bar):
                self._take_record(file, record)

    def take_replacement(self, file: str) -> None:
        """The file now holds other content: a rotation while the launch runs, and otherwise the next launch."""
        self._state.metrics_files.note_rewrite(file)
        evidence = self.launch.evidence_of(file)
        evidence.hint(self.run.launch.reports)
        evidence.is_replaced = self.launch.ending.has_ended(self.run)

    def relaunch(self, reason: str) -> None:
        run, ending = self.run, self.launch.ending
        ending.note_length(run.file, run.line, run)
        if run.death and run.job:
            run.death.has_successor = True
        file = run.file
        ending.settle(run)
        self._listener.on_launch_end()
        self._state.history.end_launch(run, self._state.saves.seconds)
        self._state.profiler.end_launch(run, self.launch.shape)
        run.previous, run.launch = position.as_it_ended(run), Launch(run.launch.number + 1, run.line, reason=reason)
        run.signal(Signal.LAUNCH)
        run.death = run.last_report = run.last_task = run.step = run.total = run.epoch = None
        run.file, run.progress, run.latest, run.reinforcement = file, 0, {}, False
        run.cadence, run.scaler = Cadence(), Scaler()
        run.pace.restart()
        run.statistics.begin_launch()
        run.rhythm.start_up(run.now)
        self.launch = self._state.launch = LaunchState(run.now)
        self._state.metrics_files.note_relaunch(run)
        self._listener.on_launch()

    def _take_from_metrics_file(self, file: str, record: Record) -> None:
        run, tracker = self.run, self.launch.tracker
        admitted = self._state.metrics_files.admit(file, record, run, tracker, is_live=not self._is_history)
        if admitted is None:
            return
        record, role = admitted
        if isinstance(record, Sample):
            record.file = file
            run.rhythm.note_measurement(record.time)
        elif record.kind is EventKind.HEARTBEAT and record.time is not None:
            run.rhythm.note_flush(record.time)
            return
        if isinstance(record, Event) or role is Role.NEWS:
            self._take_record(file, record)
            return
        run.file, run.line = file, record.line
        record.time = None if self.launch.has_text_times else record.time
        if role is Role.LATE:
            self._take_late_report(record)
        elif news := tracker.read_evaluation(record, from_metrics_file=True):
            self._pass_on(news)

    def _take_late_report(self, sample: Sample) -> None:
        """It moves the run's step and is judged, but does not bring the run back to life."""
        run, tracker = self.run, self.launch.tracker
        move, news = tracker.read(sample, from_metrics_file=True)
        if move in (Move.BEHIND, Move.REWOUND) and self._begins_launch(sample, move):
            self._take_report(sample)
            return
        if move is _AHEAD or move is Move.NEW_EPOCH:
            position.advance(run, tracker, sample)
            run.is_training |= position.shows_training(sample, run)
            self.launch.evidence_of(sample.file).has_worked = True
        if news is not None:
            self._pass_on(news)

    def compare(self) -> None:
        """Look for an earlier launch that did the same work."""
        self._state.profiler.compare(self.run, self.launch.shape, self.candidates)

    def _holds(self, record: Record, file: str) -> bool:
        """Only a bar that is read in step with the dictionaries says anything of their steps."""
        bar = self.launch.tracker.bare_bar
        is_in_step = bar is not None and (file == bar.file or self.run.rhythm.live)
        return is_in_step and self.launch.trainer.holds(record, file)

    def _take_record(self, file: str, record: Record) -> None:
        self.run.file, self.run.line = file, record.line
        if isinstance(record, Sample):
            self._take_sample(record)
        else:
            metrics_files, death = self._state.metrics_files, self.run.death
            is_error = record.kind is EventKind.ERROR and not self._is_metrics_file
            if not (is_error and death and death.file in metrics_files.files):  # the log's copy of the same death
                self._begins_launch(record)
            if is_error:
                metrics_files.error_in_log = self.run.launch.number
            if take_event(record, self._state, is_history=self._is_history):
                self._listener.on_event(record)

    def _begins_launch(self, record: Record, move: Move | None = None) -> bool:
        run, launch = self.run, self.launch
        launch.ending.note_length(run.file, run.line, run)
        evidence = launch.files.get(run.file)
        known = Evidence(run, evidence or FileEvidence(), launch.ending, launch.tracker, evidence is None, move)
        if reason := find_boundary(record, known):
            traceback = launch.ending.hand_over(run) if reason == IMPORT_FAILED else None
            self.relaunch(reason)
            if traceback:
                run.death, self.launch.ending = traceback
        return reason is not None

    def _take_sample(self, sample: Sample) -> None:
        if self._is_metrics_file:
            sample.time = None if self.launch.has_text_times else sample.time  # a log's times have no known zone
        elif sample.time is not None:
            self.launch.has_text_times = True
        if "loss" not in sample.metrics and sample.metrics and all(map(is_evaluation, sample.metrics)):
            self._take_evaluation(sample)
        elif sample.metrics or sample.batch or sample.step:  # a bar is drawn at 0 even where the run will resume
            self._take_report(sample)

    def _take_evaluation(self, sample: Sample) -> None:
        launch = self.launch
        if not (launch.is_mid_evaluation or self._is_metrics_file):
            note_work(Activity.EVALUATION, Signal.TASK_END, sample, self._state)
        launch.is_mid_evaluation = False
        if news := launch.tracker.read_evaluation(sample, from_metrics_file=self._is_metrics_file):
            self._pass_on(news)

    def _take_report(self, sample: Sample) -> None:
        run, launch = self.run, self.launch
        printed = sample.step, sample.total, sample.batch, sample.batches
        move, news = launch.tracker.read(sample, from_metrics_file=self._is_metrics_file)
        if move is not _AHEAD or run.death is not None:
            has_advanced = move is _AHEAD or move is Move.NEW_EPOCH
            if run.death and has_advanced:
                launch.ending.take_report(sample, run.death)
            if self._begins_launch(sample, move):
                sample.step, sample.total, sample.batch, sample.batches = printed
                self._take_report(sample)
                return
            if run.death and has_advanced and launch.ending.is_outlived_by(sample, run):
                self._revive()
        evidence = launch.files.get(sample.file) or self.launch.evidence_of(sample.file)
        if not evidence.has_worked:
            evidence.has_worked = "loss" in sample.metrics or launch.tracker.moves >= ESTABLISHED
        if launch.heading is not None and sample.epoch is None and news:
            sample.epoch = news.epoch = launch.heading
        if move is _AHEAD or move is Move.NEW_EPOCH:
            self._advance(sample, is_new_epoch=move is not _AHEAD)
        else:
            self._take_other_report(move, sample)
        if news is not None:
            self._pass_on(news)

    def _advance(self, sample: Sample, *, is_new_epoch: bool) -> None:
        run, tracker = self.run, self.launch.tracker
        position.advance(run, tracker, sample)
        run.is_buffered = self._is_metrics_file and self.launch.text_reports < ESTABLISHED
        if self._is_metrics_file and not run.is_buffered:
            run.rhythm.postpone(run.now)
        else:
            run.rhythm.mark(_STEP, run.now, sample.time, run.progress)
        if not run.launch.is_placed:
            self._place_launch(sample)
        if run.state is not _TRAINING:
            self._resume_training()
        if is_new_epoch:
            note_epoch(self._state)
            self._listener.on_event(Event(EventKind.EPOCH, sample.line, sample.text, sample.time, sample.step))
        elif sample.batches and position.ends_epoch(sample, run):
            run.rhythm.mark(Activity.EPOCH_END, run.now, None, run.progress)
        if position.ends_loop(sample, run, is_first_in_epoch=is_new_epoch):
            run.signal(Signal.LOOP_END)

    def _take_other_report(self, move: Move, sample: Sample) -> None:
        run = self.run
        if move is Move.OTHER_LOOP:
            note_work(Activity.EVALUATION, Signal.EVALUATION, sample, self._state)
        elif move is Move.ASIDE and "loss" in sample.metrics:
            run.is_training = True
            if self._is_metrics_file:  # a sign of life, but too late to say what the run is doing
                run.rhythm.postpone(run.now)
            elif sample.is_trainer_log:  # which may have shown that the bar counts steps
                run.step, run.total = self.launch.tracker.step, run.total or self.launch.tracker.run_bar
            else:
                self.launch.text_reports += self.launch.tracker.leader is LineKind.METRICS_FILE
                saves.note_later_work(run)
                note_work(Activity.STEP, Signal.TASK_END, sample, self._state)
        elif sample.total and sample.step == run.step:  # a second line of the same step
            position.note_total(run, sample)
            if position.is_last_report(run):
                run.signal(Signal.LOOP_END)
        elif move is Move.SAME and self._has_new_loss(sample):  # what was taken for its step may count something else
            run.rhythm.postpone(run.now)

    def _has_new_loss(self, sample: Sample) -> bool:
        loss, self.launch.same_step_loss = self.launch.same_step_loss, sample.metrics.get("loss")
        return None not in (loss, self.launch.same_step_loss) and loss != self.launch.same_step_loss

    def _place_launch(self, sample: Sample) -> None:
        run = self.run
        position.find_origin(run, self.launch.tracker)
        run.is_training |= position.shows_training(sample, run)
        if self.launch.tracker.moves == 1:
            run.rhythm.doing = Activity.START_UP  # the first step is slow, and often printed before it is taken
            self._state.history.time.begin_launch(run)
        else:
            saves.drop_abandoned(run)
            self._state.history.begin_launch(run)

    def _resume_training(self) -> None:
        run = self.run
        if run.death is None:
            self._revive()
        if run.death is None or not run.death.confirmed:
            saves.note_later_work(run)
            run.signal(Signal.STEP)

    def _revive(self) -> None:
        self.launch.ending.revive(self.run)
        for evidence in self.launch.files.values():
            evidence.is_replaced = False

    def _pass_on(self, sample: Sample) -> None:
        run, shape, latest = self.run, self.launch.shape, self.run.latest
        sample.progress = run.progress
        is_out_of_step = sample.is_trainer_log or self._is_metrics_file or self.launch.tracker.steps_passed
        if is_out_of_step and sample.step is not None:
            sample.progress = sample.step
        known = len(latest)
        latest |= sample.metrics
        if len(latest) != known:
            self._take_new_metrics(sample)
        if shape.sizes and shape.read(sample.metrics, run.launch.reports):
            note_reshape(self._state)
        run.pace.observe(sample, run.progress)
        run.statistics.follow(sample)
        self._state.history.time.launch.take(sample, run)
        if self._state.profiler.take(sample, run):
            self.compare()
        if self.launch.has_scaler:
            run.scaler.read(sample, run)
        if "eval_loss" in sample.metrics:
            run.cadence.note_evaluation(run.progress, run.launch.stride, sample.metrics["eval_loss"])
        self._listener.on_report(sample)

    def _take_new_metrics(self, sample: Sample) -> None:
        run = self.run
        if run.launch.first_loss is None:
            run.launch.first_loss = sample.metrics.get("loss")
        if run.previous and not self.launch.has_figures and not sample.metrics.keys() <= SPEEDS.keys():
            self.launch.has_figures = True
            if not position.carries_on(run, run.previous):
                run.statistics.begin_stage()
        self.launch.has_scaler |= "loss_scale" in sample.metrics or skipped_steps(sample.metrics) is not None
        run.reinforcement |= is_reinforcement(run.latest)
        self.launch.shape.watch(sample.metrics, run.launch.reports)
        if len(run.latest) > METRICS_KEPT:
            run.latest = {name: run.latest[name] for name in run.latest if name in sample.metrics or name in CHARTED}
