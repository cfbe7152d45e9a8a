"""The recent incidents that a bad node may have caused, over all runs."""

from alerter.daemon.clock import DaemonClock
from alerter.incidents.nodes import NodeSuspicion, suspicion_of, with_node_advice
from alerter.model import Incident
from alerter.store import Store

TABLE = "node_suspicions"
KEEP_S = 14 * 86400  # after which a bad node has likely been repaired
MAX_KEPT = 100


class NodeHistory:
    def __init__(self, store: Store, clock: DaemonClock) -> None:
        self._table, self._clock = store.table(TABLE, NodeSuspicion), clock

    def review(self, incident: Incident) -> Incident:
        """Remember the incident, and add the node to exclude if earlier ones point at it too."""
        known = self._table.get(incident.id)
        suspicion = suspicion_of(incident, known.at if known else self._clock.wall)
        if suspicion is None:
            if known:  # its cause has turned out to be another
                self._table.delete(incident.id)
            return incident
        if suspicion != known:
            self._table.put(incident.id, suspicion)
            self._prune()
        return with_node_advice(incident, sorted(self._table.values(), key=lambda each: each.at))

    def _prune(self) -> None:
        for place, (key, suspicion) in enumerate(sorted(self._table.items(), key=lambda row: -row[1].at)):
            if place >= MAX_KEPT or self._clock.wall - suspicion.at > KEEP_S:
                self._table.delete(key)
