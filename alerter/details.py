"""An event's details, typed. The engine reads only these; `Event.details` is the form that formats write and print.

A field here has the name of its key in `details`. A value of the wrong type, as a regex may capture, is left out.
"""

from collections.abc import Mapping
from contextlib import suppress
from enum import StrEnum
from typing import Self

import msgspec
from msgspec import Struct


class Details(Struct, frozen=True, kw_only=True):
    @classmethod
    def read(cls, details: Mapping[str, object]) -> Self:
        with suppress(msgspec.ValidationError):
            return msgspec.convert(details, cls, strict=False)
        usable = {}
        for key, value in details.items():
            with suppress(msgspec.ValidationError):
                msgspec.convert({key: value}, cls, strict=False)
                usable[key] = value
        return msgspec.convert(usable, cls, strict=False)


class BannerDetails(Details, frozen=True, kw_only=True):
    strong: bool = False  # printed once as a program starts, so after progress it proves a new launch
    training: bool = False  # only a training program prints it
    is_opening: bool = False  # it is one of the file's first lines, printed again
    epochs: int | None = None  # that the program means to train for
    wording: str = ""  # a checksum of the line without its digits, to know it when it comes again


class EpochDetails(Details, frozen=True, kw_only=True):
    epoch: float | None = None
    epochs: int | None = None


class EvaluationDetails(Details, frozen=True, kw_only=True):
    is_bar: bool = False
    midway: bool = False  # its own counter has not reached its end
    batch_s: float | None = None  # the time of one of its batches


class CheckpointDetails(Details, frozen=True, kw_only=True):
    """Of a save, a skipped save or a resume."""

    path: str | None = None
    seconds: float | None = None
    best: bool = False  # made because validation improved
    routine: bool = False  # made whatever validation says
    background: bool = False  # written while training goes on; on a save's beginning, `seconds` is how long it blocked
    monitored: str | None = None  # the metric that decides whether to save, as the line names it
    metric: str | None = None  # and as samples name it
    best_value: float | None = None  # its best so far, by the program's account


class OutputKind(StrEnum):
    TENSORBOARD = "tensorboard"
    WANDB = "wandb"
    CHECKPOINTS = "checkpoints"
    OUTPUTS = "outputs"  # anything that the run writes
    LOGS = "logs"  # text logs, metrics files or both


class OutputDetails(Details, frozen=True, kw_only=True):
    """A setting may also name a folder that the run only reads, such as the checkpoint that it starts from."""

    path: str = ""  # as printed, so it may be relative
    holds: OutputKind = OutputKind.OUTPUTS


class OverflowDetails(Details, frozen=True, kw_only=True):
    scale_from: float | None = None
    scale_to: float | None = None
    fp16: bool = False  # the line speaks of fp16 or a loss scale, and not only of a gradient that is not finite


class ErrorRole(StrEnum):
    """What an error line proves."""

    EXCEPTION = "exception"  # an error, which may have been caught
    TRACEBACK = "traceback"  # the head of one
    UNCAUGHT = "uncaught"  # the traceback has unwound the whole training script
    FATAL = "fatal"  # an error that is known to kill
    EXIT = "exit"  # a launcher, shell or scheduler says that the program is gone
    CULPRIT = "culprit"  # a launcher's report names a rank or host; the last named failed first
    RECOVERED = "recovered"  # the program says that it carries on
    FRAME = "frame"  # no error: a traceback's frame in the user's own code. The last is nearest to the error.


class Vendor(StrEnum):
    NVIDIA = "nvidia"
    AMD = "amd"
    ASCEND = "ascend"
    INTEL = "intel"
    APPLE = "apple"


class ErrorDetails(Details, frozen=True, kw_only=True):
    role: ErrorRole = ErrorRole.EXCEPTION
    type: str = ""  # the exception's class
    message: str = ""
    status: int | None = None  # a process's exit status
    signal: str | None = None  # its number, or its name without SIG
    requeue: bool = False
    closes_job: bool = False  # it is the scheduler's closing report, of which a job prints one
    lost_peer: bool = False  # it says only that another process went first
    captured: bool = False  # from a tracker's copy of the console, so a text log may hold the same line
    wraps: bool = False  # it only passes on a worker's error, which is printed next
    interrupted: bool = False  # by Ctrl-C
    non_finite: bool = False  # the program stopped itself because its loss or a metric was not finite
    from_shell: bool = False  # a job script's command failed; scripts often go on, so silence does not confirm it
    vendor: Vendor | None = None  # of the accelerator, if the line shows it
    # Of a collective that timed out:
    waiting_rank: int | None = None  # it had joined, and was waiting for the others
    timed_out_rank: int | None = None  # its watchdog fired, so it was waiting too
    missing_rank: int | None = None  # the line says that it never joined; the first, if it lists several
    idle_rank: int | None = None  # it had no collective of the default group under way, so it may be the missing one
    # Of a frame, whose role is FRAME or UNCAUGHT:
    file: str | None = None
    line: int | None = None
    function: str | None = None


class StopReason(StrEnum):
    SIGNAL = "signal"
    TIME_LIMIT = "time_limit"  # the program's own
    NON_FINITE = "non_finite"
    DIVERGENCE = "divergence"
    PATIENCE = "patience"  # validation stopped improving
    OTHER = "other"


class FinishDetails(Details, frozen=True, kw_only=True):
    final: bool = False  # the program is over, and not only its training loop
    captured: bool = False  # as for an error
    stopped_early: StopReason | None = None  # a plain finish may follow, as the program winds up
    closes_job: bool = False


class MatchDetails(Details, frozen=True, kw_only=True):
    regex: str = ""  # the one that matched
