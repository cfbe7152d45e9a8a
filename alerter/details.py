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
    """Of a save or a resume."""

    path: str | None = None
    seconds: float | None = None
    best: bool = False  # made because validation improved
    routine: bool = False  # made whatever validation says


class OverflowDetails(Details, frozen=True, kw_only=True):
    scale_from: float | None = None
    scale_to: float | None = None


class ErrorRole(StrEnum):
    """What an error line proves."""

    EXCEPTION = "exception"  # an error, which may have been caught
    TRACEBACK = "traceback"  # the head of one
    UNCAUGHT = "uncaught"  # the traceback has unwound the whole training script
    FATAL = "fatal"  # an error that is known to kill
    EXIT = "exit"  # a launcher, shell or scheduler says that the program is gone
    CULPRIT = "culprit"  # a launcher's report names a rank or host; the last named failed first
    RECOVERED = "recovered"  # the program says that it carries on


class ErrorDetails(Details, frozen=True, kw_only=True):
    role: ErrorRole = ErrorRole.EXCEPTION
    type: str = ""  # the exception's class
    message: str = ""
    status: int | None = None  # a process's exit status
    signal: str | None = None  # its number, or its name without SIG
    requeue: bool = False
    lost_peer: bool = False  # it says only that another process went first
    captured: bool = False  # from a tracker's copy of the console, so a text log may hold the same line


class FinishDetails(Details, frozen=True, kw_only=True):
    final: bool = False  # the program is over, and not only its training loop
    captured: bool = False  # as for an error


class MatchDetails(Details, frozen=True, kw_only=True):
    regex: str = ""  # the one that matched
