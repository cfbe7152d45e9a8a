"""When the digest is due. It only hands the work to the core, so it cannot get stuck or touch the core's state."""

from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.cron import CronTrigger
from apscheduler.triggers.interval import IntervalTrigger
from tzlocal import get_localzone

from alerter.notify.settings import Digest

_A_MONDAY = datetime(2024, 1, 1)  # intervals count from its midnight, so that a restart puts no digest off


class DigestSchedule:
    """APScheduler follows the wall clock: after that clock has jumped, stop this schedule and make another."""

    def __init__(self, digest: Digest, timezone: str | None, on_due: Callable[[], None]) -> None:
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": DebugExecutor()},  # runs a job on the scheduler's own thread
            job_defaults={"misfire_grace_time": None},  # late is better than skipped
        )
        for trigger in _triggers(digest, _zone(timezone)):
            self._scheduler.add_job(on_due, trigger)
        self._scheduler.start()

    def stop(self) -> None:
        self._scheduler.shutdown(wait=False)


def _triggers(digest: Digest, zone: tzinfo | None) -> list[CronTrigger | IntervalTrigger]:
    if digest.every:
        return [IntervalTrigger(seconds=digest.every, start_date=_A_MONDAY, timezone=zone)]
    return [CronTrigger(hour=at.hour, minute=at.minute, timezone=zone) for at in digest.times]


def _zone(name: str | None) -> tzinfo | None:
    if name:
        return ZoneInfo(name)
    try:
        return get_localzone()
    except (ValueError, KeyError):  # TZ holds a POSIX rule rather than a zone's name
        return datetime.now().astimezone().tzinfo
