"""Extracts an event's details from its line: step, path, duration, rank and so on.

Frameworks word these much alike, so a signature need only recognise the line. A signature's named groups override
what is found here. A detail that is in doubt is left out.
"""

import math
import re
from collections.abc import Mapping

from alerter.figures import excerpt
from alerter.model import Cause, Event, EventKind
from alerter.parsing.derived_details import add_derived_details

_TEXT_GROUPS = ("path", "type", "file", "function", "monitored")  # kept as printed even if they look like numbers
_LONGEST_MESSAGE = 300  # characters: an alert's summary quotes it

_WHOLE = r"(\d{1,3}(?:,\d{3}){1,3}|\d{1,12})(?![.,]?\d|[kKM%])"
_NAMED_STEP = re.compile(rf"(?i:(?<![a-z])(?:step|iter|iteration|update))[ =:_#]{{0,9}}{_WHOLE}")
_STEP_IN_WORDS = re.compile(
    rf"(?i:(?<![a-z])(?:step|iter|iteration|update)s?)[ =:_#]{{0,9}}{_WHOLE}"
    rf"|(?<![\w.,]){_WHOLE} (?:steps|updates|iterations|iters)\b|@ ?{_WHOLE}"
)
# Only in the file's name, or as a folder's whole name: an experiment's folder may be named after another run's step.
_STEP_IN_PATH = re.compile(
    r"(?<![a-z])(?:steps?|iter)[_=-]?(\d{1,12})(?![\dkK])[^/]*/?$"
    r"|(?<![^/])(?:(?:global_)?step[_=-]?|iter_|(?:tmp-)?checkpoint-)(\d{1,12})(?![^/])"
)
_PATH = re.compile(
    r"(?<![^\s'\"`(=])(?:[^\s'\"`(=]*[/\\][^\s'\"`,)]*|[^\s'\"`(]+\.(?:pth|pt|ckpt|bin|safetensors|h5|keras|tar|pkl)\b)"
)
_RATIO = re.compile(
    r"[\d.?]*\w{0,7}/[\d.]*(?:s|it|sec|step)?[\]:,.]*"
)  # 3/10, ?it/s: these have a slash, but are not paths
_SECONDS = re.compile(
    r"(?:\b(?:in|took|takes|time|taken|cost)[:= ]{1,3}|\()(\d{1,9}(?:\.\d+)?) ?(ms|s|secs?|seconds)\b"
)
_BEST = re.compile(
    r"(?i)(?<![a-z])(?:best|improved|improvement|better|decreased|increased|lowest|highest)(?![a-z])|最[佳优好]"
)

_EXCEPTION = re.compile(r"(?<![\w.])(?:\w+\.)*(_?[A-Z]\w*(?:Error|Exception|Interrupt))(?:\(\w+\))?(?::|$)")
_RANK = re.compile(r"\b[Rr]ank[ =]?(\d{1,6})\]")
_CAUSE_OF_SIGNAL = {"2": Cause.CANCELLED, "INT": Cause.CANCELLED, "24": Cause.TIME_LIMIT, "XCPU": Cause.TIME_LIMIT}
_SIGNAL_OF_DESCRIPTION = {
    "Killed": "KILL",
    "Terminated": "TERM",
    "Interrupt": "INT",
    "Aborted": "ABRT",
    "Hangup": "HUP",
    "Segmentation fault": "SEGV",
    "Bus error": "BUS",
    "Illegal instruction": "ILL",
}
_SIGNAL_DESCRIPTION = re.compile(rf"\b(?:{'|'.join(_SIGNAL_OF_DESCRIPTION)})\b")
_SHELL_SIGNALS = range(129, 160)  # a shell reports death by signal N as status 128 + N


def add_details(event: Event, text: str, start: int, groups: Mapping[str, str | None]) -> None:
    """Complete an event that was recognised at `start` in `text`."""
    if event.kind in (EventKind.SAVE_BEGUN, EventKind.SAVE_DONE, EventKind.SAVE_FAILED, EventKind.RESUME):
        _describe_checkpoint(event, text, start)
    elif event.kind is EventKind.ERROR:
        _describe_error(event, text, start)
    elif event.kind in (EventKind.OVERFLOW, EventKind.SAVE_SKIPPED) and (step := _NAMED_STEP.search(text)):
        event.step = int(step[1].replace(",", ""))
    for name, value in groups.items():
        if value:
            _take_group(event, name, value)
    add_derived_details(event)


def _take_group(event: Event, name: str, value: str) -> None:
    number = None if name in _TEXT_GROUPS else _number(value)
    if name == "host":
        event.host = value
    elif name in ("step", "rank"):
        setattr(event, name, None if number is None else int(number))
    elif name in ("status", "signal"):
        _describe_exit(event, name, value)
    else:
        event.details[name] = value if number is None else number


def _number(text: str) -> float | None:
    try:
        number = float(text.replace(",", "").rstrip("."))
    except ValueError:
        return None
    return number if math.isfinite(number) and abs(number) < 2**63 else None


def _describe_checkpoint(event: Event, text: str, start: int) -> None:
    start_of_path = max(start, text.find(" to ", start))
    paths = (match[0].rstrip(".:;!") for match in _PATH.finditer(text, start_of_path))
    path = next((path for path in paths if not _RATIO.fullmatch(path)), "")
    words = text.replace(path, " ") if path else text
    if path:
        event.details["path"] = path
    if step := _STEP_IN_WORDS.search(words) or _STEP_IN_PATH.search(path):
        event.step = int(step[step.lastindex or 0].replace(",", ""))
    if event.kind is EventKind.RESUME:
        return
    if _BEST.search(words) or _BEST.search(path.rstrip("/").rpartition("/")[2]):
        event.details.setdefault("best", True)
    if event.kind is EventKind.SAVE_DONE and (took := _SECONDS.search(text, start)):
        event.details["seconds"] = float(took[1]) / (1000 if took[2] == "ms" else 1)


def _describe_error(event: Event, text: str, start: int) -> None:
    if exception := _EXCEPTION.search(text):
        event.details["type"] = exception[1]
        start = min(start, exception.start(1))
    event.details["message"] = excerpt(text[start:].strip(), _LONGEST_MESSAGE)
    if event.cause is Cause.SIGNAL and (described := _SIGNAL_DESCRIPTION.search(text, start)):
        event.details["signal"] = _SIGNAL_OF_DESCRIPTION[described[0]]
    if rank := _RANK.search(text):
        event.rank = int(rank[1])


def _describe_exit(event: Event, name: str, value: str) -> None:
    """Record an exit status or signal. Only a signal gives a cause: status 1 could be anything."""
    signal = _SIGNAL_OF_DESCRIPTION.get(value, value.removeprefix("SIG"))
    if name == "status":
        status = int(_number(value) or 0)
        event.details["status"] = status
        if status >= 0 and status not in _SHELL_SIGNALS:
            return
        signal = str(-status if status < 0 else status - 128)
    event.details["signal"] = signal
    event.cause = event.cause or _CAUSE_OF_SIGNAL.get(signal, Cause.SIGNAL)
