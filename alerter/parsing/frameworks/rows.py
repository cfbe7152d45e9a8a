"""Constructors for the tables' rows: each makes a Signature of one kind, with that kind's details."""

from alerter.model import Cause, EventKind
from alerter.parsing.format import Signature

NUMBER = r"\d[\d.]*(?:e[-+]?\d+)?"


class Row:
    def __init__(self, kind: EventKind, **details: str | bool) -> None:
        self._kind = kind
        self._details = details

    def __call__(
        self, *literals: str, regex: str | None = None, unless: str | None = None, cause: Cause | None = None
    ) -> Signature:
        details: dict[str, float | str | bool] = dict(self._details)
        return Signature(kind=self._kind, literals=literals, regex=regex, unless=unless, cause=cause, details=details)


def any_case(*phrases: str) -> tuple[str, ...]:
    """Each phrase as people type it: `new best`, `New best`, `New Best`, `NEW BEST`."""
    spellings = (spell(phrase) for phrase in phrases for spell in (str.lower, str.capitalize, str.title, str.upper))
    return tuple(dict.fromkeys(spellings))


# Printed once as a program starts, so after progress it proves a relaunch.
training_start = Row(EventKind.LAUNCH, strong=True, training=True)
launcher_start = Row(EventKind.LAUNCH, strong=True, training=False)  # it may be launching anything
# Usual at the start, but a program may print it again, or late.
training_banner = Row(EventKind.LAUNCH, strong=False, training=True)
banner = Row(EventKind.LAUNCH, strong=False, training=False)
resume = Row(EventKind.RESUME)

shape_changed = Row(EventKind.SHAPE)
epoch = Row(EventKind.EPOCH)
evaluation = Row(EventKind.EVAL)
overflow = Row(EventKind.OVERFLOW)

saving = Row(EventKind.SAVE_BEGUN)
saving_routinely = Row(EventKind.SAVE_BEGUN, routine=True)  # its framework logs best-model saves separately
saved = Row(EventKind.SAVE_DONE)
saved_best = Row(EventKind.SAVE_DONE, best=True)
saved_regardless = Row(
    EventKind.SAVE_DONE, best=False
)  # the line speaks of the best, but the save did not depend on it
save_failed = Row(EventKind.SAVE_FAILED)
save_skipped = Row(EventKind.SAVE_SKIPPED)
saving_in_background = Row(EventKind.SAVE_BEGUN, background=True)
saved_in_background = Row(EventKind.SAVE_DONE, background=True)
background_save_failed = Row(EventKind.SAVE_FAILED, background=True)

output = Row(EventKind.OUTPUT)  # the words of its `label` group say what the `path` holds
checkpoint_folder = Row(EventKind.OUTPUT, holds="checkpoints")

training_ended = Row(EventKind.FINISH, final=False)  # the training loop is over; a save or a test may follow
stopped_early = Row(EventKind.FINISH, final=False, stopped_early="other")  # the line's words say why
finished = Row(EventKind.FINISH, final=True)  # the program is over

traceback = Row(EventKind.ERROR, role="traceback")
uncaught = Row(EventKind.ERROR, role="uncaught")  # the traceback has unwound the whole training script
frame = Row(EventKind.ERROR, role="frame")  # of a traceback, in the user's own code
exception = Row(EventKind.ERROR, role="exception")  # it may have been caught
command_failed = Row(EventKind.ERROR, role="exception", from_shell=True)  # the script may go on
fatal = Row(EventKind.ERROR, role="fatal")  # known to kill
exited = Row(EventKind.ERROR, role="exit")  # a launcher, shell or scheduler says so; often it cannot say why
requeued = Row(EventKind.ERROR, role="exit", requeue=True)
job_failed = Row(EventKind.ERROR, role="exit", closes_job=True)  # in the report that a scheduler adds to the log
job_succeeded = Row(EventKind.FINISH, final=True, closes_job=True)
culprit = Row(EventKind.ERROR, role="culprit")  # a launcher's report names a rank or host; the last named failed first
recovered = Row(EventKind.ERROR, role="recovered")  # the program says that it carries on
