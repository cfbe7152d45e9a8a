"""The errors of many ranks -> one death, with its first cause.

The first cause stands, unless a later one explains it: NCCL is usually the victim, and a signal only the means.
"""

from alerter.details import ErrorDetails, ErrorRole
from alerter.model import Cause, Event, Quote
from alerter.run.facts import Certainty, Death
from alerter.run.timeouts import RANKS_KEPT

NEAR_LINES = 4  # lines that belong together: a notice and its reason, or one traceback and the next of a chain
STOPS = frozenset({Cause.TIME_LIMIT, Cause.PREEMPTED, Cause.CANCELLED})  # the job was stopped, and did not fail

_ROOTS = {Cause.HARDWARE, Cause.NODE_FAILURE, Cause.DISK, Cause.CUDA_OOM, Cause.HOST_OOM, Cause.CUDA_ERROR}
# A cause -> the later ones that replace it.
_REPLACED_BY: dict[Cause, set[Cause]] = {
    Cause.EXCEPTION: _ROOTS,
    Cause.NCCL: _ROOTS,
    Cause.SIGNAL: _ROOTS | STOPS,
    Cause.CUDA_ERROR: {Cause.HARDWARE},
    Cause.CANCELLED: {Cause.TIME_LIMIT, Cause.PREEMPTED, Cause.NODE_FAILURE, Cause.HOST_OOM},
    Cause.PREEMPTED: {Cause.TIME_LIMIT, Cause.NODE_FAILURE},  # a requeue does not say why
}
_CERTAINTY = {
    ErrorRole.TRACEBACK: Certainty.TRACEBACK,
    ErrorRole.FATAL: Certainty.FATAL,
    ErrorRole.EXIT: Certainty.EXIT,
}
_UNPROVOKED = ("9", "KILL", "11", "SEGV", "7", "BUS")  # signals that a rank does not get for having lost another


def certainty_of(error: Event) -> Certainty:
    return _CERTAINTY.get(error.error.role, Certainty.MENTION)


def add_error(error: Event, file: str, death: Death, frame: ErrorDetails | None, *, is_chained: bool) -> None:
    """`is_chained` says that it was raised while the death's earlier error was being handled."""
    quote, details = Quote(error.line, error.text, file), error.error
    if death.first is None or (error.cause in STOPS and _is_mere_notice(death, error)):
        death.first, death.line = quote, error.line
    death.timeout = death.timeout.with_report(details)
    death.requeued |= details.requeue
    if death.status is None and error.cause is None:
        death.status = details.status
    is_interrupted = is_chained and error.cause is Cause.CANCELLED and death.cause is Cause.EXCEPTION
    death.certainty = max(death.certainty, certainty_of(error))
    if death.has_failed and (error.cause is Cause.CANCELLED or details.signal in ("15", "TERM")):
        return  # srun cancels the other tasks of a step when one has failed
    if is_interrupted or _names_lost_peer(error, death):
        death.is_named, death.rank, death.host = False, None, None
    if error.cause and (_gives_way(death, error.cause) or _says_more(error, death)):
        death.cause, death.is_named, death.reason = error.cause, True, quote
        death.message, death.signal, death.error, death.frame = details.message, details.signal, details, frame
        if error.rank is not None and error.rank != death.rank:
            death.rank, death.host = error.rank, None
        if file != death.file and details.role is not ErrorRole.EXIT:
            death.file, death.line = file, error.line
    _note_who(error, death)


def add_job_end(cause: Cause, death: Death) -> None:
    """srun "cancels" the other tasks when one fails, and only the job's state tells that from an scancel."""
    death.certainty = Certainty.EXIT
    if _gives_way(death, cause) or (death.cause is Cause.CANCELLED and cause not in STOPS):
        death.cause, death.reason, death.message, death.error = cause, None, "", ErrorDetails()
        death.is_named = cause is not Cause.EXCEPTION  # the log, when it is read, may say more


def blame(report: Event, death: Death) -> None:
    """A launcher's report knows who failed first, where no rank has shown the cause itself."""
    death.reported_host = report.host or death.reported_host
    if death.reason is None or death.rank is None or death.is_blamed:
        death.is_blamed = True
        death.rank = death.rank if report.rank is None else report.rank
        death.host = report.host or death.host
    elif report.rank == death.rank or len(death.ranks) <= 1:
        death.host = death.reported_host or death.host


def _says_more(error: Event, death: Death) -> bool:
    """The program's own error explains more than the scheduler, a wrapper or a command of the job script."""
    if death.error.from_shell:
        return not error.error.from_shell
    return error.cause is death.cause and (death.reason is None or death.error.wraps)


def _names_lost_peer(error: Event, death: Death) -> bool:
    """The first error said only that another process had gone, and this one says how."""
    if death.cause is not Cause.NCCL or not death.error.lost_peer:
        return False
    if error.cause is Cause.SIGNAL:
        return error.error.signal in _UNPROVOKED
    return error.cause is Cause.EXCEPTION and error.rank not in (None, death.rank) and not error.error.lost_peer


def _is_mere_notice(death: Death, later: Event) -> bool:
    """srun says that it is aborting a moment before Slurm says why."""
    says_more = death.is_named or death.has_failed or death.confirmed
    return 0 < later.line - death.line <= NEAR_LINES and death.certainty is Certainty.EXIT and not says_more


def _gives_way(death: Death, cause: Cause) -> bool:
    if death.error.lost_peer and death.cause is Cause.EXCEPTION and (cause is Cause.NCCL or cause in STOPS):
        return True
    return not death.is_named or cause in _REPLACED_BY.get(death.cause, ())


def _note_who(error: Event, death: Death) -> None:
    if death.rank is None:
        death.rank = error.rank
    if death.host is None and error.rank in (None, death.rank):
        death.host = error.host
    if death.ranks and certainty_of(error) is Certainty.EXIT:
        return  # srun's tasks may each be a launcher of several ranks
    if error.rank is not None and error.rank not in death.ranks and len(death.ranks) < RANKS_KEPT:
        death.ranks += (error.rank,)
