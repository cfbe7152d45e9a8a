"""The top-level keys of the config that say who hears what, and when."""

import re
from datetime import datetime, time
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

from msgspec import Meta

from alerter.model import Incident, Severity
from alerter.notify.paths import PathGlobs
from alerter.settings import Duration, Settings

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo


class TimeOfDay(str):
    """Hours and minutes, written `08:00`."""

    @classmethod
    def parse(cls, text: str) -> Self:
        _time_of_day(text)
        return cls(text)


class TimeZone(str):
    """A zone's IANA name, such as `Europe/Berlin`."""

    @classmethod
    def parse(cls, text: str) -> Self:
        _zone(text)
        return cls(text)


class IncidentFilter(Settings, frozen=True, kw_only=True):
    """Conditions that must all be met. A list is met by any of its items."""

    ALIASES: ClassVar[dict[str, str]] = {"severity": "min_severity"}

    min_severity: Severity = Severity.WARNING
    rules: list[str] = []
    paths: list[str] = []  # globs
    labels: dict[str, str] = {}

    def matches(self, incident: Incident, globs: PathGlobs) -> bool:
        """Whatever its severity. `globs` has been given `paths`."""
        return (
            (not self.rules or incident.rule in self.rules)
            and (not self.paths or any(globs.matches(pattern, incident.file) for pattern in self.paths))
            and self.labels.items() <= incident.labels.items()
        )


class Route(IncidentFilter, frozen=True, kw_only=True):
    to: Annotated[list[str], Meta(min_length=1)]


class QuietHours(Settings, frozen=True, kw_only=True):
    """The part of each day in which people hear only what is critical. It may span midnight."""

    start: TimeOfDay
    end: TimeOfDay

    @classmethod
    def parse(cls, text: str) -> Self:
        start, dash, end = text.partition("-")
        if not dash:
            raise ValueError(f"{text!r} is not a part of the day: write it like 22:00-08:00")
        return cls(start=TimeOfDay.parse(start.strip()), end=TimeOfDay.parse(end.strip()))

    def __post_init__(self) -> None:
        if _time_of_day(self.start) == _time_of_day(self.end):
            raise ValueError("quiet hours must start and end at different times")

    def __contains__(self, moment: time) -> bool:
        start, end = _time_of_day(self.start), _time_of_day(self.end)
        return start <= moment < end if start < end else not end <= moment < start


class Digest(Settings, frozen=True, kw_only=True):
    """One message about every run, at times of the day or at an interval."""

    LIST_KEY: ClassVar[str] = "at"

    at: TimeOfDay | list[TimeOfDay] = []
    every: Duration | None = None
    to: list[str] = []  # left empty, every sink that people read

    @classmethod
    def parse(cls, text: str) -> Self:
        """`09:00`, `09:00, 18:00` or `6h`."""
        if ":" in text:
            return cls(at=[TimeOfDay.parse(each.strip()) for each in text.split(",")])
        try:
            every = Duration.parse(text)
        except ValueError:
            raise ValueError(f"{text!r} is not a time of day, like 09:00, or an interval, like 6h") from None
        return cls(every=every)

    def __post_init__(self) -> None:
        if bool(self.at) == (self.every is not None):
            raise ValueError("give either `at`, like 09:00 or [09:00, 18:00], or `every`, like 6h")
        if self.every is not None and self.every < 1:
            raise ValueError("`every` must be at least 1s")

    @property
    def times(self) -> list[time]:
        return sorted(set(map(_time_of_day, [self.at] if isinstance(self.at, str) else self.at)))

    @property
    def is_daily(self) -> bool:
        return len(self.times) == 1


class NotifySettings(Settings, frozen=True, kw_only=True):
    routes: list[Route] = []
    # Long enough to look into it, short beside a night of idle GPUs.
    remind_after: Annotated[Duration, Meta(gt=0)] = Duration(30 * 60)
    quiet_hours: QuietHours | None = None
    notify_finished: bool = False
    digest: Digest | None = None
    timezone: TimeZone | None = None  # of `quiet_hours` and `digest`; left out, the host's

    def is_quiet(self, wall: float) -> bool:
        if not self.quiet_hours:
            return False
        return datetime.fromtimestamp(wall, _zone(self.timezone)).time() in self.quiet_hours


def _time_of_day(text: str) -> time:
    if not (match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", text)):
        raise ValueError(f"{text!r} is not a time of day: write it like 08:00 or 22:30")
    return time(int(match[1]), int(match[2]))


def _zone(name: str | None) -> "ZoneInfo | None":
    if name is None:
        return None
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone: write it like Europe/Berlin or UTC") from None
