"""The periodic jobs. Each only hands its work to the core, so none can get stuck or touch the core's state."""

from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.cron import CronTrigger
from apscheduler.triggers.interval import IntervalTrigger

from alerter.daemon.core import Work
from alerter.notify.settings import Digest, NotifySettings

_RESCAN_S = 10  # a new log is found within 15 s
_REMIND_S = 4  # the end of a silence is acted on within 5 s
_PRUNE_S = 3600
_A_MONDAY = datetime(2024, 1, 1)  # intervals count from its midnight, so that a restart puts no digest off


class Schedule:
    """APScheduler follows the wall clock: after that clock has jumped, stop this schedule and make another."""

    def __init__(
        self,
        post: Callable[[Work], None],
        settings: NotifySettings,
        *,
        rescan: Work,
        remind: Work,
        prune: Work,
        digest: Work,
    ) -> None:
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": DebugExecutor()},  # runs a job on the scheduler's own thread
            job_defaults={"misfire_grace_time": None},  # late is better than skipped
        )
        for work, seconds in ((rescan, _RESCAN_S), (remind, _REMIND_S), (prune, _PRUNE_S)):
            self._scheduler.add_job(post, IntervalTrigger(seconds=seconds, timezone=UTC), args=[work])
        if settings.digest:
            for trigger in _digest_triggers(settings.digest, _zone(settings.timezone)):
                self._scheduler.add_job(post, trigger, args=[digest])
        self._scheduler.start()

    def stop(self) -> None:
        self._scheduler.shutdown(wait=False)


def _digest_triggers(digest: Digest, zone: tzinfo | None) -> list[CronTrigger | IntervalTrigger]:
    if digest.every:
        return [IntervalTrigger(seconds=digest.every, start_date=_A_MONDAY, timezone=zone)]
    return [CronTrigger(hour=at.hour, minute=at.minute, timezone=zone) for at in digest.times]


def _zone(name: str | None) -> tzinfo | None:
    if name:
        return ZoneInfo(name)
    from tzlocal import get_localzone

    try:
        return get_localzone()
    except (ValueError, KeyError):  # TZ holds a POSIX rule rather than a zone's name
        return datetime.now().astimezone().tzinfo
