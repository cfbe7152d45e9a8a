"""Printed times and durations, in seconds.

Zones are ignored. A stamp that lacks its date or year, or whose day and month could be either way round, is placed as
near as it can be to the one before it: differences come out right even where the calendar date is a guess.
"""

import contextlib
import re
from datetime import date, datetime

from msgspec import Struct

_DAY_S = 86400
_UNIX_EPOCH = datetime(1970, 1, 1)
_LIKELY_YEARS = (2023, 2024)  # stand in for a missing year: they are consecutive, and one has a 29 February
_WRONG_GUESS_S = 60 * _DAY_S  # a longer gap between two lines means that a guessed year was wrong
_STAMP_MAX_OFFSET = 4000  # characters into a line: JSON may have its time last
_DATE_LENGTH = 24  # at most, with what joins it to the time
_TIME_OF_DAY_MAX_OFFSET = 60  # a bare 12:34:56 further in than this is more likely a duration
_LABEL_CHARS = 40

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?i:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_TIME = re.compile(r"\d\d?:\d\d:\d\d(?:[.,]\d{1,9}|:\d{3}|(?!:?\d))(?: ?[AP]M)?", re.ASCII)
_DATE_BEFORE = re.compile(
    rf"""
    (?<![\d.]) (?:
          \d{{4}}[-/.]\d\d?[-/.]\d\d? | \d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)? | \d\d[-/]\d\d | \d{{8}}
        | (?<=\b[IWEF])\d{{4}}                                                # glog
        | \d\d?[-/ ]{_MONTH}[-/ ]\d\d(?:\d\d)? | \b{_MONTH}[ ]{{1,2}}\d\d?(?:,?[ ]\d{{4}})?
    ) (?:,?[ ]{{1,2}} | [T_,:-] | [ ][-|][ ]) $
    """,
    re.VERBOSE | re.ASCII,
)
_LOOSE_STAMP = re.compile(
    r"(?<!\d)(?:\d{4}-\d\d-\d\d[ T_-](?:\d\d-\d\d-\d\d|\d\d:\d\d)|\d{8}[T_-]\d{6})(?!\d)", re.ASCII
)
_LOOSE_TIME = re.compile(r"(?<=\d\d[ T_-])(\d\d)-?(\d\d)-?(\d\d)$")
_UNIX_TIME = re.compile(r"\d{10}(?<![\d.]\d{10})(?:\d{3}|\.\d+)?(?![\d.])", re.ASCII)
_UNIX_LABEL = re.compile(r"^\[?$|:::MLL $|(?i:time(?:stamp|_ms)?|\bts)\W{1,4}$")
_FORECAST = re.compile(r"(?i)(?:\beta|\betc|remain|left|finish|estimat|expect|until|end time)[a-z_ ]{0,16}\W{0,4}$")
_CONTENT = re.compile(r"(?i)loss|step|epoch|iter|\beta\b|elapsed|time\b|took|remain|total|duration|%|\d/\d|day")
_PARTS = re.compile(r"(.*?)(?<!\d)(\d\d?):(\d\d)(?::(\d\d)(?:(?:[.,]|:(?=\d{3}))(\d+))?)? ?([AP]M)?")
_DATE_PARTS = re.compile(r"\d+|[A-Za-z]{3,}")
_DURATION_PARTS = re.compile(r"([\d.]+) ?([dhms])")
_UNIT_S = {"d": _DAY_S, "h": 3600, "m": 60, "s": 1}


def find_stamp(text: str) -> slice | None:
    """Where the line says when it was written."""
    for found in _TIME.finditer(text, 0, _STAMP_MAX_OFFSET):
        start, end = found.span()
        if day := _DATE_BEFORE.search(text, max(0, start - _DATE_LENGTH), start):
            if not _is_labelled(_FORECAST, text, day.start()):
                return slice(day.start(), end)
        elif (
            start < _TIME_OF_DAY_MAX_OFFSET
            and "<" not in text[max(0, start - 1) : end + 1]
            and not _CONTENT.search(text, 0, start)
        ):
            return slice(start, end)
    if (loose := _LOOSE_STAMP.search(text, 0, _TIME_OF_DAY_MAX_OFFSET)) and not _is_labelled(
        _FORECAST, text, loose.start()
    ):
        return slice(*loose.span())
    numbers = _UNIX_TIME.finditer(text, 0, _STAMP_MAX_OFFSET)
    return next((slice(*it.span()) for it in numbers if _is_labelled(_UNIX_LABEL, text, it.start())), None)


def _is_labelled(label: re.Pattern[str], text: str, start: int) -> bool:
    return label.search(text, max(0, start - _LABEL_CHARS), start) is not None


def read_duration(text: str) -> float:
    """The seconds in `1:02:03`, `02:03`, `2 days, 1:02:03` or `1h 2m 3s`."""
    spelled = sum(float(count) * _UNIT_S[unit] for count, unit in _DURATION_PARTS.findall(text))
    clock = 0.0
    if ":" in text and not text[-1].isalpha():
        for part in text.rpartition(" ")[2].split(":"):
            clock = clock * 60 + float(part)
    return spelled + clock


class StampReader(Struct):
    """Converts one file's timestamps to seconds, using the previous one to complete a partial date."""

    time: float | None = None
    day: str = ""  # the date of the last stamp, as printed, if it was ambiguous
    midnight: float = 0.0  # the time at which that day was taken to begin
    shift: float | None = None  # added to full dates, to line them up with earlier dates whose year was guessed

    def read(self, stamp: str) -> float | None:
        """The time of a stamp that `find_stamp` found, or None if there is no such date."""
        try:
            exact = _exact_seconds(stamp)
            self.time = self._guess(stamp) if exact is None else self._align(exact)
        except ValueError:
            return None
        return self.time

    def _align(self, seconds: float) -> float:
        if self.shift is None:
            gap = 0 if self.time is None else self.time - seconds
            self.shift = round(gap / _DAY_S) * _DAY_S if abs(gap) > _WRONG_GUESS_S else 0
        self.day = ""
        return seconds + self.shift

    def _guess(self, stamp: str) -> float:
        parts = _PARTS.fullmatch(_LOOSE_TIME.sub(r"\1:\2:\3", stamp))
        if not parts:
            raise ValueError(f"no time: {stamp}")
        day, hour, minute, second, fraction, half = parts.groups("")
        hours = int(hour) % 12 + 12 * (half == "PM") if half else int(hour)
        of_day = hours * 3600 + int(minute) * 60 + float(f"{second or 0}.{fraction}")
        if day:
            return self._midnight_of(day) + of_day
        return of_day if self.time is None else of_day + round((self.time - of_day) / _DAY_S) * _DAY_S

    def _midnight_of(self, day: str) -> float:
        if day != self.day:
            before, now = _possible_dates(self.day), _possible_dates(day)
            gaps = [(new - old).days * _DAY_S for order, old in before for same, new in now if order == same]
            self.midnight = self.midnight + min(gaps, key=abs) if gaps else self._nearest(day)
            self.day = day
        return self.midnight

    def _nearest(self, day: str) -> float:
        years = _LIKELY_YEARS if self.time is None else (1970 + int(self.time / _DAY_S / 365.2425), *_LIKELY_YEARS)
        midnights = [(meant - _UNIX_EPOCH.date()).days * _DAY_S for _, meant in _possible_dates(day, years)]
        if not midnights:
            raise ValueError(f"no such date: {day}")
        return min(midnights, key=lambda midnight: 0 if self.time is None else abs(midnight - self.time))


def _exact_seconds(stamp: str) -> float | None:
    """The time of a stamp in ISO or Unix form."""
    if stamp[4] == "-" and stamp[13:14] == ":":
        try:
            return (datetime.fromisoformat(stamp) - _UNIX_EPOCH).total_seconds()
        except ValueError:
            return None
    if stamp[:10].isdigit():
        return float(stamp) / (1000 if stamp.isdigit() and len(stamp) == 13 else 1)
    return None


def _possible_dates(day: str, years: tuple[int, ...] = _LIKELY_YEARS) -> list[tuple[str, date]]:
    """Each date that the text could mean, with the order in which it has the year, month and day."""
    parts = _DATE_PARTS.findall(day)
    if len(parts) == 1:  # 20240131 or 0131
        parts = [part for part in (parts[0][:-4], parts[0][-4:-2], parts[0][-2:]) if part]
    numbers = [int(part) if part.isdigit() else _MONTHS.index(part[:3].lower()) + 1 for part in parts]
    orders = ("md", "dm") if len(parts) == 2 else ("mdy", "dmy", "ymd") if len(parts) == 3 else ()
    meanings = []
    for order in orders:
        value = dict(zip(order, numbers, strict=True))
        if any(part.isalpha() and role != "m" for part, role in zip(parts, order, strict=True)):
            continue
        for year in (2000 + value["y"] % 100,) if "y" in value else years:
            with contextlib.suppress(ValueError):
                meanings.append((order, date(year, value["m"], value["d"])))
    return meanings
