"""Whether a launch is really over.

Errors gather into one `run.death`, which is suspected until it is settled: by a wait, by the scheduler, by the next
launch or by the end of a replay. Progress can disprove it, but lines that a buffer held may follow a real death. A good
end is settled in the same ways, since errors and further stages can follow that too.
"""

from msgspec import Struct
from msgspec.structs import replace

from alerter.details import ErrorDetails, ErrorRole, StopReason
from alerter.model import Cause, Event, EventKind, Sample
from alerter.run.death import NEAR_LINES, STOPS, add_error, add_job_end, blame, certainty_of
from alerter.run.facts import Certainty, Death, Run
from alerter.run.rhythm import BUFFER_BYTES
from alerter.run.state import Phase, Signal
from alerter.run.timeouts import RANKS_KEPT

CASCADE_S = 2.0  # for the lines that follow an error, so that the first message names the cause
SUCCESSOR_S = 90.0  # for the scheduler, which is asked once a minute, to say whether another job carries on
LAST_LINES_S = 30.0  # of silence after a traceback that ends the log, on top of the run's own pauses
LAST_LINES = 40  # what wrappers and loggers print as they close
CARRIED_ON_S = 180.0  # the same wait, where more lines than that followed or the scheduler says that the job runs
START_UP_S = 600.0  # and that wait before the first step, when long silences are usual
NEXT_STAGE_S = 300.0  # after the last step, for a final evaluation or another stage to show itself
FLUSH_S = 60.0  # by then a dying program has flushed its buffers, and its other files have been found
STRAGGLERS = 3  # reports that may follow a deadly traceback: Python flushes its output before it prints one
# Lines with no error in them, after which the program has evidently survived.
SURVIVAL_LINES = {Certainty.MENTION: 5, Certainty.TRACEBACK: 300}

MODULE = "<module>"  # what a traceback calls the code outside any function

_DAY_S = 86400.0
_UNFINISHED = (StopReason.SIGNAL, StopReason.TIME_LIMIT)


class Ending(Struct):
    # Of `run.death`:
    at: float = 0.0  # when it reached its present certainty
    time: float | None = None  # as printed
    last_line: int = 0  # of its latest error
    last_at: float = 0.0
    lines_since: int = 0
    is_chained: bool = False  # its latest traceback came straight after another error
    reaches_script: bool = False  # one of its tracebacks begins in the training script itself
    reports: int = 0  # since it began; one with a time counts twice, since a logger holds nothing back
    report_bytes: int = 0

    survived: str | None = None  # the wording of the latest error after which training went on
    excused_line: int | None = None  # where the program said that the next traceback is harmless
    in_excused_traceback: bool = False
    logged_line: int | None = None  # where the program itself reported a failure, and so had caught it
    frames: dict[int, ErrorDetails] = {}  # by rank, the latest in the user's own code of a traceback under way
    outer_function: str | None = None  # of the latest traceback's first such frame
    inner_function: str | None = None  # of its latest one that was not a module's own code
    job_report_line: int | None = None  # of the scheduler's closing report
    finished_at: float | None = None  # when the program or the scheduler said that it is over
    ended_at: float | None = None  # when either kind of end was settled

    def take_error(self, error: Event, run: Run) -> None:
        role, death = error.error.role, run.death
        self.job_report_line = error.line if error.error.closes_job else self.job_report_line
        if role is ErrorRole.TRACEBACK:
            self.outer_function = self.inner_function = None
        elif role in (ErrorRole.FRAME, ErrorRole.UNCAUGHT):
            self._take_frame(error)
        if role is ErrorRole.FRAME:
            return
        if role is ErrorRole.CULPRIT:
            if death:
                blame(error, death)
        elif role is ErrorRole.UNCAUGHT:
            # The script's own frame comes first, but for those of `python -m`.
            if death and self.lines_since <= 2 * NEAR_LINES and not self.in_excused_traceback:
                death.is_uncaught, self.reaches_script = self.logged_line is None, True
        elif not self._take_excuse(error):
            self._add(error, run)
        elif death and error.cause is death.cause and self.lines_since <= NEAR_LINES:
            self._dismiss(run, Certainty.FATAL)  # "out of memory", and then "skipping this batch"
        elif death and error.cause and not death.is_named:
            self._dismiss(run, Certainty.TRACEBACK)  # it ends in an error that is known to be harmless

    def take_report(self, sample: Sample, death: Death) -> None:
        """A step follows an error."""
        self.reports += 1 if sample.time is None else 2
        self.report_bytes += len(sample.text)
        if death.message and self.reports >= STRAGGLERS:
            self.survived = self._wording(death)

    def take_save(self) -> None:
        """A save that follows a step that follows an error is one more sign of life."""
        self.reports += self.reports > 0

    def take_finish(self, event: Event, run: Run) -> None:
        """Job scripts print "done" whatever happened, so straight after a traceback that proves nothing."""
        finish = event.finish
        if finish.stopped_early is StopReason.NON_FINITE:
            details = {"role": ErrorRole.FATAL.value, "message": event.text, "non_finite": True}
            self._add(replace(event, kind=EventKind.ERROR, cause=Cause.EXCEPTION, details=dict(details)), run)
            return
        if self.reports or (run.death and (run.death.after_training or not self.stands(run.death))):
            self._dismiss(run, Certainty.TRACEBACK)
        self.job_report_line = event.line if finish.closes_job else self.job_report_line
        run.launch.stop = run.launch.stop or finish.stopped_early
        is_at_last_step = run.finishing and run.total is not None
        run.signal(Signal.LOOP_END)
        if finish.final or is_at_last_step:
            self.finished_at = run.now
            run.signal(Signal.TASK_END)

    def take_job_end(self, cause: Cause | None, run: Run) -> None:
        """The scheduler's report settles the end. A script can complete although its program died."""
        death = run.death
        if cause is None:
            self.finished_at = run.now
            if death and (death.after_training or death.error.from_shell):
                self._dismiss(run, Certainty.TRACEBACK)
        else:
            is_own = death and (self.reports < STRAGGLERS if cause is Cause.EXCEPTION else self.stands(death))
            if death is None or not is_own or _was_survived(death, cause, run):
                death = self._suspect(run, None)
            add_job_end(cause, death)
        self.settle(run)

    def note_length(self, file: str, lines: int, run: Run) -> None:
        if run.death and run.death.file == file:
            self.lines_since = lines - self.last_line

    def stands(self, death: Death) -> bool:
        """Nothing suggests that the program has survived."""
        if death.confirmed or death.certainty not in SURVIVAL_LINES:
            return True
        ends_the_log = self.lines_since <= SURVIVAL_LINES[death.certainty] and self._wording(death) != self.survived
        return self.reports < STRAGGLERS and (death.is_uncaught or ends_the_log)

    def is_outlived_by(self, sample: Sample, run: Run) -> bool:
        """Whether the steps since the death, up to this one, are more than a buffer explains."""
        printed_later = sample.time is not None and self.time is not None and sample.time > self.time + FLUSH_S
        arrived_later = run.rhythm.live and run.now > self.at + FLUSH_S
        return printed_later or arrived_later or self.report_bytes > BUFFER_BYTES

    def has_ended(self, run: Run) -> bool:
        """Whether or not that has been settled."""
        return self.stands(run.death) if run.death else run.finishing or run.ended

    def revive(self, run: Run) -> None:
        """The run is at work, whatever it seemed."""
        run.death = run.launch.stop = self.finished_at = self.ended_at = None

    def deadline(self, run: Run) -> float | None:
        """When to settle, if nothing more is heard."""
        if run.death and self._convinces(run.death, run):
            return None if run.death.confirmed else self._death_deadline(run.death, run)
        if run.ended:
            return None
        if self.finished_at is not None and run.phase not in (Phase.EVALUATING, Phase.SAVING):
            return self.finished_at + CASCADE_S
        return run.rhythm.quiet_since + NEXT_STAGE_S if run.finishing and run.job is None else None

    def settle(self, run: Run) -> None:
        """No more is coming: what is suspected is so."""
        death = run.death
        if death and self._convinces(death, run):
            if not death.confirmed:
                death.confirmed, self.ended_at = True, run.now
                run.file = death.file
            run.signal(Signal.CANCEL if death.cause is Cause.CANCELLED else Signal.DEATH)
        elif (run.finishing or self.finished_at is not None) and not run.ended:
            run.death, self.ended_at = None, run.now
            run.signal(Signal.CLEAN_EXIT)

    def hand_over(self, run: Run) -> tuple[Death, "Ending"] | None:
        """Give up a traceback that has not named its error yet, since it has turned out to be the next launch's."""
        death = run.death
        if death is None or death.is_named or death.certainty is not Certainty.TRACEBACK:
            return None
        run.death, death.after_training, death.in_save = None, False, False
        return death, replace(self, finished_at=None, ended_at=None, job_report_line=None)

    def _take_frame(self, frame: Event) -> None:
        function = frame.error.function or MODULE
        self.outer_function = self.outer_function or function
        self.inner_function = self.inner_function if function == MODULE else function
        if len(self.frames) < RANKS_KEPT:
            self.frames[frame.rank or 0] = frame.error

    def _add(self, error: Event, run: Run) -> None:
        death = run.death
        if certainty_of(error) is Certainty.TRACEBACK:
            self.is_chained = death is not None and death.is_named and self.lines_since <= NEAR_LINES
            if not self.is_chained and self.logged_line is not None and error.line > self.logged_line + NEAR_LINES:
                self.logged_line = None
        if death is None or self._begins_another(error, death) or _was_survived(death, error.cause, run):
            death = self._suspect(run, error.time)
        certainty = death.certainty
        self.last_line = error.line if run.file == death.file else self.last_line + self.lines_since
        self.last_at, self.lines_since = run.now, 0
        add_error(error, run.file, death, self.frames.pop(error.rank or 0, None), is_chained=self.is_chained)
        if run.file == death.file:
            self.last_line = error.line
        if death.certainty is Certainty.FATAL and certainty is Certainty.TRACEBACK and self.logged_line is not None:
            death.certainty = certainty  # however deadly the error, the program caught it
        if death.certainty > certainty:
            self.at = run.now

    def _take_excuse(self, error: Event) -> bool:
        """Take in an error, and say whether the program has called it harmless."""
        role = error.error.role
        if role is ErrorRole.RECOVERED:
            self.excused_line = error.line
            return True
        is_near = self.excused_line is not None and 0 <= error.line - self.excused_line < NEAR_LINES
        is_traceback = role is ErrorRole.TRACEBACK
        is_excused = role is not ErrorRole.EXIT and (is_near or (self.in_excused_traceback and not is_traceback))
        self.in_excused_traceback = is_excused and is_traceback
        return is_excused

    def _suspect(self, run: Run, time: float | None) -> Death:
        is_same_clock = time is not None and abs(time - (time if run.time is None else run.time)) < _DAY_S
        self.at, self.time = run.now, time if is_same_clock else None
        self.reports = self.report_bytes = self.lines_since = 0
        self.reaches_script = False
        run.death = Death(
            file=run.file,
            line=run.line,
            after_training=run.finishing and run.launch.reports > 0 and run.launch.stop not in _UNFINISHED,
            in_save=run.phase is Phase.SAVING,
        )
        return run.death

    def _wording(self, death: Death) -> str:
        """An error that a thread survived may yet kill the script."""
        return f"{self.reaches_script} {''.join(filter(str.isalpha, death.message))}"

    def _dismiss(self, run: Run, up_to: Certainty) -> None:
        if run.death and run.death.certainty <= up_to and not run.death.confirmed:
            run.death = None

    def _convinces(self, death: Death, run: Run) -> bool:
        """A traceback whose last line the user has chosen to ignore goes with it."""
        is_ignored = run.ignores_lines and death.certainty is Certainty.TRACEBACK and not death.is_named
        return self.stands(death) and not is_ignored

    def _begins_another(self, error: Event, death: Death) -> bool:
        """An exit that names no cause is best explained by the last traceback, even one that seemed survived."""
        is_bare_exit = error.cause is None and certainty_of(error) is Certainty.EXIT
        return not self.stands(death) and not (is_bare_exit and death.certainty is Certainty.TRACEBACK)

    def _death_deadline(self, death: Death, run: Run) -> float | None:
        job, is_running = run.job, run.job is not None and run.job.is_running
        if death.certainty > Certainty.TRACEBACK:
            may_get_successor = job and is_running and not (job.successor or death.requeued)
            is_cut_off = death.cause in (Cause.TIME_LIMIT, Cause.PREEMPTED)
            return self.at + (SUCCESSOR_S if may_get_successor and is_cut_off else CASCADE_S)
        if job and not run.is_training:  # a notebook prints tracebacks, and is silent, all day
            return None
        if death.error.from_shell and (job or run.launch.reports):  # scripts go on after a failed command
            return None
        ends_the_log, rhythm = self.lines_since <= LAST_LINES and not is_running, run.rhythm
        if run.launch.reports:
            overdue_s = 2 * max(rhythm.steps.usual, rhythm.pauses(rhythm.doing).longest)
            if death.is_uncaught and ends_the_log:  # a handler seldom prints the whole stack
                overdue_s = min(overdue_s, CARRIED_ON_S)
            wait_s = overdue_s + (LAST_LINES_S if ends_the_log else CARRIED_ON_S)
        else:
            wait_s = LAST_LINES_S if ends_the_log else START_UP_S
        return max(self.at, rhythm.quiet_since) + wait_s


def _was_survived(death: Death, cause: Cause | None, run: Run) -> bool:
    """A notebook that has to be stopped has survived its tracebacks."""
    is_in_doubt = death.certainty <= Certainty.TRACEBACK and not (death.confirmed or death.is_uncaught)
    return cause in STOPS and is_in_doubt and run.job is not None and not run.is_training
