"""Where a new launch begins: an ordered list of tests, each with a reason that `alerter parse` shows.

One launch prints many banners, from many ranks, into files that are read out of step. So most signs prove a new launch
only in a file that has itself shown the old one at work or dying. No test changes anything.
"""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from alerter.details import ErrorRole
from alerter.model import Cause, Event, EventKind, Record, Sample
from alerter.run.counter import Move, has_leapt
from alerter.run.death import NEAR_LINES
from alerter.run.ending import FLUSH_S, LAST_LINES, MODULE, Ending
from alerter.run.facts import Certainty, Death, Run
from alerter.run.naming import run_key
from alerter.run.progress import ProgressTracker

BURST_LINES = 100  # ranks print one banner within so many lines of each other, and a dying one no more after its error
BANNERS_KEPT = 8

_IMPORT_ERRORS = ("ImportError", "ModuleNotFoundError", "SyntaxError", "IndentationError")


class FileEvidence(Struct, array_like=True):
    """What one file has shown of the present launch."""

    has_worked: bool = False
    has_failed: bool = False
    has_begun: bool = False  # it has announced an epoch, if no step
    is_replaced: bool = False  # its content was, after the launch had ended
    banners: list[str] = []  # the wordings of those that it printed before it worked
    first_banners: int = 0  # how often the first was printed: once for each rank that prints it
    first_banner_line: int = 0  # the latest of those
    recurring: list[str] = []  # wordings that came again and were followed by ordinary steps, and so mean nothing
    repeated: list[str] = []  # the wordings of start-up lines that came again at `hinted_at`
    hinted_at: int | None = None  # the launch's count of reports, when something last suggested a new start
    epoch: float = 0.0  # of its latest heading
    epoch_at: int = 0  # the launch's count of reports when that heading came

    def take_banner(self, banner: Event, reports: int) -> None:
        wording = _wording(banner)
        if (
            not (self.has_worked or banner.banner.is_opening)
            and wording not in self.banners
            and len(self.banners) < BANNERS_KEPT
        ):
            self.banners.append(wording)
        if self.banners and wording == self.banners[0]:
            self.first_banners, self.first_banner_line = self.first_banners + 1, banner.line
        if not self.has_worked:
            return
        self._forget_disproved(reports)
        if self.repeats(banner):
            self.repeated = [*self.repeated[1 - BANNERS_KEPT :], wording]
        if self.repeats(banner) or not banner.banner.is_opening:
            self.hinted_at = reports

    def hint(self, reports: int) -> None:
        self._forget_disproved(reports)
        self.hinted_at = reports

    def _forget_disproved(self, reports: int) -> None:
        if self.hinted_at != reports:
            self.recurring, self.repeated = [*self.recurring, *self.repeated][-BANNERS_KEPT:], []

    def repeats(self, banner: Event) -> bool:
        """Whether the file printed this line as the launch started."""
        wording = _wording(banner)
        return (banner.banner.is_opening or wording in self.banners) and wording not in self.recurring


class Evidence(NamedTuple):
    run: Run
    file: FileEvidence
    ending: Ending
    tracker: ProgressTracker
    is_new_file: bool  # the launch has had no record from it
    move: Move | None = None  # of a report

    @property
    def is_hinted(self) -> bool:
        return self.file.hinted_at == self.run.launch.reports

    @property
    def is_dead(self) -> bool:
        death = self.run.death
        return death is not None and (death.certainty >= Certainty.FATAL or death.is_uncaught)

    @property
    def has_advanced(self) -> bool:
        return self.move is Move.AHEAD or self.move is Move.NEW_EPOCH


def _counter_rewound(report: Sample, known: Evidence) -> bool:
    """The count has gone back, and stayed back."""
    return known.move is Move.REWOUND


def _file_replaced(event: Event, known: Evidence) -> bool:
    """The file was truncated or replaced after the launch had ended."""
    return known.file.is_replaced


def _next_jobs_file(record: Record, known: Evidence) -> bool:
    """A file is new to a dead launch, and is too late to be another rank's or stream's."""
    run, death = known.run, known.run.death
    is_new = not known.file.has_worked if isinstance(record, Sample) else known.is_new_file
    if not is_new or death is None or not known.ending.stands(death) or run_key(run.file) == run_key(death.file):
        return False
    was_cut_off = death.cause in (Cause.TIME_LIMIT, Cause.PREEMPTED) and run.launch.reports > 0
    return was_cut_off or run.now > known.ending.at + FLUSH_S


def _earlier_step_after_start_up(report: Sample, known: Evidence) -> bool:
    """A report from behind the run follows a banner, a resume or a truncation, and is not from an earlier time."""
    time = known.run.time
    is_later = report.time is None or time is None or report.time > time
    return known.move is Move.BEHIND and known.file.has_worked and known.is_hinted and is_later


def _new_loop_after_start_up(report: Sample, known: Evidence) -> bool:
    """A count starts again, with no word of an epoch, after start-up lines that do not come with every epoch."""
    repeated = set(known.file.repeated)
    if not (repeated and known.is_hinted and known.move is Move.NEW_EPOCH and known.tracker.epoch is None):
        return False
    has_several = len(repeated) > 1 and not repeated.isdisjoint(known.file.banners)
    return has_several or has_leapt(report.metrics, known.run.latest)


def _earlier_step_in_new_file(report: Sample, known: Evidence) -> bool:
    """Another rank's file would have the same times, and would have begun where the launch did."""
    run = known.run
    if known.move is not Move.BEHIND or known.file.has_worked:
        return False
    if report.time is not None and run.time is not None:
        return report.time > run.time + FLUSH_S
    return bool(known.file.banners) and (report.step or 0) > (run.launch.first_step or 0) + run.launch.stride


def _first_epoch_after_death(report: Sample, known: Evidence) -> bool:
    """Another program has begun after an error, in lines of its own kind."""
    run, is_counted = known.run, report.step is not None or report.batch is not None
    has_gone_back = report.epoch is not None and run.epoch is not None and report.epoch <= 1 < run.epoch - 1
    is_dead = run.death is not None and known.ending.stands(run.death)
    return known.move is Move.ASIDE and "loss" in report.metrics and is_counted and has_gone_back and is_dead


def _new_loop_after_death(report: Sample, known: Evidence) -> bool:
    """A counter has started again, or another has taken its place, after an error that kills."""
    return known.is_dead and (known.move is Move.OTHER_LOOP or (known.has_advanced and known.tracker.is_new_loop))


def _first_step_after_death(report: Sample, known: Evidence) -> bool:
    """The script died before it printed a banner or a step. Scripts do catch and print a failed import."""
    death, launch = known.run.death, known.run.launch
    if not known.has_advanced or death is None or launch.reports or launch.announced:
        return False
    return death.is_uncaught and death.error.type not in ("ImportError", "ModuleNotFoundError")


def _steps_after_exit(report: Sample, known: Evidence) -> bool:
    """More steps than a buffer holds have followed the launcher's word that the program is gone."""
    death = known.run.death
    has_exited = death is not None and death.certainty is Certainty.EXIT
    return known.has_advanced and has_exited and known.ending.is_outlived_by(report, known.run)


def _start_up_banner(banner: Event, known: Evidence) -> bool:
    """A line that a program prints only as it starts follows its steps."""
    return known.file.has_worked and banner.banner.strong


def _banner_after_exit(banner: Event, known: Evidence) -> bool:
    death = known.run.death
    return known.file.has_failed and death is not None and death.certainty is Certainty.EXIT


def _resume_after_death(resume: Event, known: Evidence) -> bool:
    """A checkpoint is loaded after steps and an error that kills. No buffer explains that order."""
    return known.file.has_worked and known.is_dead


def _start_up_repeated(banner: Event, known: Evidence) -> bool:
    """A line of the launch's start-up comes again after its end. Slower ranks print theirs while the first one dies."""
    file, death = known.file, known.run.death if known.file.has_failed else None
    is_disproved = _wording(banner) in file.repeated and not known.is_hinted
    if not file.repeats(banner) or is_disproved:
        return False
    if file.has_worked:
        return death is not None or (known.run.finishing and not _may_have_ended_an_epoch(known))
    if death is None or banner.banner.is_opening:
        return death is not None and _has_ended_lone_process(death, banner.line, known)
    is_first = _wording(banner) == file.banners[0]
    return is_first and (file.first_banners == 1 or banner.line - file.first_banner_line > BURST_LINES)


def _may_have_ended_an_epoch(known: Evidence) -> bool:
    """Nothing but a full bar with a loss in it speaks of an end. The next report will show which it was."""
    report, has_said_so = known.run.last_report, known.ending.finished_at is not None
    return (
        report is not None
        and report.bar
        and "loss" in report.metrics
        and known.tracker.epoch is None
        and not has_said_so
    )


def _has_ended_lone_process(death: Death, line: int, known: Evidence) -> bool:
    """A traceback has unwound a whole script, or came just before this line and too late for a slow rank's start."""
    ending = known.ending
    if not death.is_named or death.ranks or death.certainty is Certainty.MENTION:
        return False
    is_late = known.file.has_begun or line - known.run.launch.line > BURST_LINES
    is_last = ending.lines_since <= LAST_LINES and (is_late or ending.outer_function == MODULE)
    return death.is_uncaught or is_last


def _import_failed(error: Event, known: Evidence) -> bool:
    """A script cannot be imported, which is not how one ends that has been training."""
    is_importing = known.ending.outer_function == MODULE and known.ending.inner_function is None
    return is_importing and error.error.type in _IMPORT_ERRORS and known.run.launch.reports > 0


def _first_epoch_again(heading: Event, known: Evidence) -> bool:
    """In a sweep whose reports count nothing, only the headings of epochs show the next run."""
    epoch = heading.heading.epoch
    return epoch is not None and known.file.has_worked and epoch <= 1 < known.file.epoch - 1


def _error_in_start_up(error: Event, known: Evidence) -> bool:
    """The start-up was printed again, and no step has come between that and this traceback."""
    is_starting = bool(known.file.repeated) and known.is_hinted
    return is_starting and known.run.death is None and error.error.role is ErrorRole.TRACEBACK


def _error_after_death(error: Event, known: Evidence) -> bool:
    """A traceback long after a lone process has died is that of its next launch, which printed no banner."""
    run, death, ending, role = known.run, known.run.death, known.ending, error.error.role
    if death is None or death.first is None or role in (ErrorRole.FATAL, ErrorRole.EXIT, ErrorRole.FRAME):
        return False
    was_stopped = death.cause in (Cause.TIME_LIMIT, Cause.PREEMPTED, Cause.CANCELLED)
    has_exited = death.certainty is Certainty.EXIT and (was_stopped or not run.launch.reports)
    has_survivors = (death.ranks and not (was_stopped or has_exited)) or (run.job and run.job.is_running)
    is_later = death.confirmed and run.now > ending.last_at + FLUSH_S and role is ErrorRole.TRACEBACK
    lines = error.line - ending.last_line if run.file == death.file else 0
    is_further = (death.is_uncaught and death.is_named and lines > BURST_LINES) or (
        has_exited and role is ErrorRole.TRACEBACK and lines > BURST_LINES / 4
    )
    return not has_survivors and (is_later or (is_further and ending.stands(death)))


def _second_job_report(report: Event, known: Evidence) -> bool:
    """A scheduler's closing report follows another: each job prints one."""
    earlier = known.ending.job_report_line
    is_another = earlier is not None and report.line > earlier + NEAR_LINES
    return is_another and (report.error.closes_job or report.finish.closes_job)


_REPORT = None
# The kinds of record that can show each boundary. The first test that holds names it.
BOUNDARIES: list[tuple[Callable[..., bool], tuple[EventKind | None, ...]]] = [
    (_counter_rewound, (_REPORT,)),
    (_start_up_banner, (EventKind.LAUNCH,)),
    (_banner_after_exit, (EventKind.LAUNCH,)),
    (_resume_after_death, (EventKind.RESUME,)),
    (_start_up_repeated, (EventKind.LAUNCH,)),
    (_file_replaced, (EventKind.LAUNCH, EventKind.ERROR)),
    (_next_jobs_file, (_REPORT, EventKind.LAUNCH)),
    (_earlier_step_after_start_up, (_REPORT,)),
    (_new_loop_after_start_up, (_REPORT,)),
    (_earlier_step_in_new_file, (_REPORT,)),
    (_first_epoch_again, (EventKind.EPOCH,)),
    (_first_epoch_after_death, (_REPORT,)),
    (_new_loop_after_death, (_REPORT,)),
    (_first_step_after_death, (_REPORT,)),
    (_steps_after_exit, (_REPORT,)),
    (_error_in_start_up, (EventKind.ERROR,)),
    (_import_failed, (EventKind.ERROR,)),
    (_error_after_death, (EventKind.ERROR,)),
    (_second_job_report, (EventKind.ERROR, EventKind.FINISH)),
]
IMPORT_FAILED = "import_failed"  # the one that shows only at the end of a traceback
NEW_JOB = "new_job"  # the one boundary that no line shows: the scheduler has started another job or attempt


def find_boundary(record: Record, known: Evidence) -> str | None:
    """The reason why this record begins a new launch, if it does."""
    kind = record.kind if isinstance(record, Event) else _REPORT
    for test, kinds in BOUNDARIES:
        if kind in kinds and test(record, known):
            return test.__name__.lstrip("_")
    return None


def _wording(banner: Event) -> str:
    return f"{banner.rank} {banner.banner.wording}"
