"""Rebuilding a monitor whose snapshot is lost or outdated, as after an upgrade, without losing or repeating an alert.

The logs are read again as history, and the new monitor then adopts the incidents that had been told. Reading restores
everything but what only time and the scheduler had shown: the job's state, that the run was live, and a stall. The
run's record carries those across, as its `rebuild`.
"""

from msgspec.structs import replace

from alerter.daemon.history_filter import HistoryFilter
from alerter.daemon.rows import Rebuild
from alerter.daemon.run import WatchedRun
from alerter.model import Change, Closure, Incident, Topic
from alerter.monitor.monitor import Arrival, Monitor


def begin(run: WatchedRun) -> None:
    """Call it before the new monitor is used. A run whose end has been reported is history until it grows again."""
    record, overview = run.record, run.overview
    record.live &= not record.ended
    if record.rebuild is None:
        stalled = any(_is_hang(run, incident.rule) for incident in record.incidents) and not record.ended
        heard_at = (overview.heard_at if overview else None) or 0.0
        record.rebuild = Rebuild(
            job=overview.job if overview else None,
            could_stall=record.live and (overview is None or overview.alarm_at is not None),
            stalled_since=heard_at if stalled else None,
        )
    record.history_unreviewed = True


def is_reading(run: WatchedRun) -> bool:
    """The new monitor may not yet have seen all that the old one had."""
    return run.record.rebuild is not None and run.record.history_unreviewed


def adopt(run: WatchedRun, monitor: Monitor, history_filter: HistoryFilter, now: float) -> set[str]:
    """Call it after the history, before anything newer. Returns the open incidents that are no news."""
    reported = history_filter.reported(run.key)
    monitor.adopt(reported)
    ids = {incident.id for incident in reported}
    unreported = [] if monitor.view.ended else [each for each in monitor.open_incidents() if each.id not in ids]
    closed = history_filter.closed(run.key) if unreported else []
    repeats = [(incident, earlier) for incident in unreported for earlier in closed if _is_same(incident, earlier)]
    for incident, earlier in repeats:
        if earlier.closure is Closure.ACCEPTED:
            history_filter.report_known_resolutions(run, monitor.accept(incident.id, now))
    return {incident.id for incident, _ in repeats} | {each.id for each in unreported if each.absorbed_by in ids}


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


def note_work(run: WatchedRun, monitor: Monitor, history_filter: HistoryFilter) -> None:
    """New lines show work, so a stall that the new monitor never saw is over, and nothing else need be waited for."""
    if rebuild := run.record.rebuild:
        for incident in _unfound(run, monitor, history_filter):
            if _is_hang(run, incident.rule):
                history_filter.recover(run, incident, "It is at work again.")
        run.record.rebuild = replace(rebuild, could_stall=False, stalled_since=None)
        if not is_reading(run):
            close_leftovers(run, monitor, history_filter)


def close_leftovers(run: WatchedRun, monitor: Monitor, history_filter: HistoryFilter) -> None:
    """Close the reported incidents that the monitor does not have, unless it may yet find them by waiting."""
    rebuild = run.record.rebuild
    is_silent = rebuild is not None and (rebuild.could_stall or rebuild.stalled_since is not None)
    awaited = [each for each in _unfound(run, monitor, history_filter) if is_silent and monitor.is_waiting(each.rule)]
    keep = [*monitor.open_incidents(), *awaited]
    monitor.adopt(keep)
    if not awaited:
        run.record.rebuild = None
    kept_ids = {incident.id for incident in keep} | run.held_ids
    history_filter.close_all(run.key, "The log was read again, and no longer shows it.", keep=kept_ids)


def _unfound(run: WatchedRun, monitor: Monitor, history_filter: HistoryFilter) -> list[Incident]:
    reported = history_filter.reported(run.key)
    found = {incident.id for incident in monitor.open_incidents()} if reported else set()
    found |= run.held_ids
    return [incident for incident in reported if incident.id not in found]


def _is_same(incident: Incident, closed: Incident) -> bool:
    """An incident that opened before another of its rule had closed is that one, found again."""
    return (incident.rule, incident.file) == (closed.rule, closed.file) and (incident.line or 0) <= (
        closed.end_line or 0
    )


def _is_hang(run: WatchedRun, rule: str) -> bool:
    return run.watch.policy.relations(rule).topic is Topic.HANG
