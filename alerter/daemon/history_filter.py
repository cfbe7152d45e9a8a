"""Keeps a log's history from alerting. Of it, only the incidents that are still open in a live run are reported."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable

from msgspec.structs import replace

from alerter.daemon.clock import DaemonClock
from alerter.daemon.node_history import NodeHistory
from alerter.daemon.run import WatchedRun
from alerter.model import Change, Closure, Incident
from alerter.notify.incident_log import KEEP_S, RunGroup
from alerter.notify.notifier import Notifier
from alerter.store import KeyValueTable

_HISTORY = "it was over before alerter first read the log"
_SAME_NAME = "it was told of an earlier job of that name"


class HistoryFilter:
    def __init__(
        self,
        notifier: Notifier,
        clock: DaemonClock,
        group_of: Callable[[WatchedRun], RunGroup | None],
        nodes: NodeHistory,
        told_names: KeyValueTable[float],
    ) -> None:
        self._told_names = told_names  # when each rule, problem and job name was told
        self._nodes = nodes
        self._group_of = group_of
        self._notifier = notifier
        self._clock = clock
        self._reported: dict[str, dict[str, Incident]] = defaultdict(dict)  # run key -> its open, reported incidents
        for incident in notifier.open_incidents():
            if incident.run_key:
                self._reported[incident.run_key][incident.id] = incident

    def reported(self, run_key: str) -> list[Incident]:
        return list(self._reported.get(run_key, {}).values())

    def closed(self, run_key: str) -> list[Incident]:
        """The run's incidents that were reported, and have closed. This reads the whole incident log."""
        return self._notifier.closed_incidents(run_key)

    def report(self, run: WatchedRun, changes: Iterable[Change], *, from_history: bool = False) -> None:
        """Report live changes. An incident from the history is reported as opened when it is next updated."""
        for change in changes:
            known = self._reported.get(run.key, {}).get(change.incident.id)
            if known and change.kind == "opened" and change.incident.severity <= known.severity:
                continue  # a rebuilt monitor has found it again
            if known:
                self._record(run, change)
            elif run.record.excluded:
                continue
            elif change.incident.traits.is_once_per_name and not self._is_first_of_name(change):
                self._notifier.archive(change.incident, self._clock.wall, _SAME_NAME)
            elif change.kind != "resolved":
                self._record(
                    run, Change("opened", change.incident), from_history=from_history or change.kind != "opened"
                )
            else:
                self._notifier.archive(replace(change.incident, plot=None), self._clock.wall, _HISTORY)

    def report_resolutions(self, run: WatchedRun, changes: Iterable[Change]) -> None:
        """For history, or a run that is not live: only resolutions are passed on."""
        self.report(run, (change for change in changes if change.kind == "resolved"))

    def report_known_resolutions(self, run: WatchedRun, changes: Iterable[Change]) -> None:
        """For history that is read a second time, whose other incidents have already been recorded."""
        known = self._reported.get(run.key, ())
        self.report_resolutions(run, [change for change in changes if change.incident.id in known])

    def report_open(self, run: WatchedRun, still_open: Iterable[Incident]) -> None:
        """Report the incidents that the history left open."""
        self.report(run, (Change("opened", incident) for incident in still_open), from_history=True)

    def refresh(self, reported: Iterable[Incident]) -> None:
        """Update the figures that `alerter history` shows, without notifying anyone."""
        for incident in reported:
            self._notifier.refresh(self._nodes.review(incident))

    def recover(self, run: WatchedRun, incident: Incident, resolution: str) -> None:
        """Resolve a reported incident that the run's monitor does not have."""
        self.report(run, [Change("resolved", replace(incident, status="resolved", resolution=resolution))])

    def close_all(self, run_key: str, reason: str, keep: Container[str] = ()) -> None:
        """Resolve the run's reported incidents, except those whose ids are in `keep`."""
        for incident in self.reported(run_key):
            if incident.id not in keep:
                evidence = incident.evidence | {"ended": True, "closed": "unwatched"}
                ended = replace(incident, status="resolved", resolution=reason)
                ended = replace(ended, closure=Closure.UNWATCHED, evidence=evidence)
                self._notifier.record(Change("resolved", ended), self._clock.wall)
                self._forget(run_key, incident.id)

    @property
    def run_keys(self) -> list[str]:
        return list(self._reported)

    def prune(self) -> None:
        for key, told_at in list(self._told_names.items()):
            if self._clock.wall - told_at > KEEP_S:
                self._told_names.delete(key)

    def _is_first_of_name(self, change: Change) -> bool:
        incident = change.incident
        name = incident.job.name if incident.job else re.sub(r"[0-9]+", "", incident.run or "")
        key = f"{incident.rule} {incident.evidence.get('problem')} {name}"
        is_first = self._told_names.get(key) is None
        if is_first and change.kind != "resolved":
            self._told_names.put(key, self._clock.wall)
        return is_first

    def _record(self, run: WatchedRun, change: Change, *, from_history: bool = False) -> None:
        advised = Change(change.kind, self._nodes.review(change.incident))
        self._notifier.record(advised, self._clock.wall, group=self._group_of(run), from_history=from_history)
        if change.kind == "resolved":
            self._forget(run.key, change.incident.id)
        else:
            self._reported[run.key][change.incident.id] = change.incident

    def _forget(self, run_key: str, incident_id: str) -> None:
        del self._reported[run_key][incident_id]
        if not self._reported[run_key]:
            del self._reported[run_key]
