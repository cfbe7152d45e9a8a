"""Rebuilding a monitor whose snapshot is lost or outdated, as after an upgrade, without losing or repeating an alert.

The logs are read again as history. That restores everything but what only time and the scheduler had shown: the job's
state, that the run was live, and a stall. The run's record carries those across, as its `rebuild`.
"""

from msgspec.structs import replace

from alerter.daemon.history_filter import HistoryFilter
from alerter.daemon.rows import Rebuild
from alerter.daemon.run import WatchedRun
from alerter.model import Change
from alerter.monitor.monitor import Arrival, Monitor

_STALL_RULE = "run_stalled"


def begin(run: WatchedRun) -> None:
    """Call it before the new monitor is used. A run whose end has been reported is history until it grows again."""
    record, overview = run.record, run.overview
    record.live &= not record.ended
    if record.rebuild is None:
        stalled = any(incident.rule == _STALL_RULE for incident in record.incidents) and not record.ended
        heard_at = (overview.heard_at if overview else None) or 0.0
        record.rebuild = Rebuild(
            job=overview.job if overview else None,
            could_stall=record.live and (overview is None or overview.alarm_at is not None),
            stalled_since=heard_at if stalled else None,
        )
    record.history_unreviewed = True


def note_growth(run: WatchedRun, history_filter: HistoryFilter) -> None:
    """New bytes have come, so the monitor knows that the run is live, and a stall that it never saw is over."""
    if rebuild := run.record.rebuild:
        if rebuild.stalled_since is not None:
            history_filter.recover(run, _STALL_RULE, "Its log is growing again.")
        run.record.rebuild = replace(rebuild, could_stall=False, stalled_since=None)


def restore(run: WatchedRun, monitor: Monitor, now: float) -> list[Change]:
    """Once the logs have been read again, give the monitor what they could not show."""
    if not (rebuild := run.record.rebuild):
        return []
    changes = []
    if run.logs and (rebuild.could_stall or rebuild.stalled_since is not None):
        # What was learned from the times of arrival is gone, so a run that was well gets its whole wait again.
        silent_since = now if rebuild.stalled_since is None else rebuild.stalled_since
        changes += monitor.feed(next(iter(run.logs)), b"", silent_since, arrival=Arrival.BACKLOG)
        monitor.excuse_silence(silent_since)
    if rebuild.job and monitor.view.job is None:
        changes += monitor.hear(rebuild.job, now)
    return changes


def close_leftovers(run: WatchedRun, monitor: Monitor, history_filter: HistoryFilter) -> None:
    """Close the reported incidents that the monitor does not have. A stall stays until the monitor can see it."""
    keep, rebuild = monitor.open_incidents(), run.record.rebuild
    is_stall_awaited = (
        rebuild is not None
        and rebuild.stalled_since is not None
        and monitor.overview().alarm_at is not None
        and not monitor.view.ended
    )
    if is_stall_awaited:
        keep += [incident for incident in history_filter.reported(run.key) if incident.rule == _STALL_RULE]
    else:
        run.record.rebuild = None
    history_filter.close_all(run.key, "Reading the log again did not show it.", keep=keep)
