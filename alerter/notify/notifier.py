"""Takes an incident's changes to its sinks.

    record     mask it, and store it in the incident log                     masking, incident_log
    _offer     for each sink: route, silence or absorb it; else queue it     routing, silences, outbox
               (the daemon commits: from here on, no crash can lose it)
    deliver    for each sink: collect the last result, or back off           sender, retry
               commit
               draft its next message, and send that on its own thread       people_queue, machine_queue, drafts

Delivery is at least once. A result is committed before that sink's next send starts, so only a send in flight can be
repeated. Only the core's thread uses a Notifier, and it waits for a sink only in `wait` and `stop`.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import wait
from functools import partial
from itertools import product

from msgspec.structs import replace

from alerter import figures
from alerter.model import Action, ActionStatus, Change, Incident, Severity
from alerter.monitor.overview import Overview
from alerter.notify.chart_sender import ChartSender
from alerter.notify.conversations import Conversations
from alerter.notify.digest import digest
from alerter.notify.incident_log import ROUTER_REASONS, Delivery, IncidentLog, IncidentRecord, RunGroup, WithheldReason
from alerter.notify.machine_queue import MachineQueue
from alerter.notify.masking import masked
from alerter.notify.outbox import Outbox
from alerter.notify.people_queue import PeopleQueue
from alerter.notify.requests import Ack, AddSilence, RemoveSilence
from alerter.notify.retry import SinkHealth
from alerter.notify.routing import Router
from alerter.notify.sender import SinkSender
from alerter.notify.settings import NotifySettings
from alerter.notify.silences import Silences
from alerter.notify.sink_queue import SinkQueue
from alerter.notify.sink_state import SinkState
from alerter.notify.sweep_summary import sweep_summary
from alerter.rules.run_finished import RunFinished
from alerter.sinks.protocol import Sink
from alerter.store import Store

log = logging.getLogger(__name__)


class Notifier:
    def __init__(
        self,
        store: Store,
        sinks: Mapping[str, Sink],
        settings: NotifySettings,
        wake: Callable[[], None],
        secrets: Collection[str] = (),
    ) -> None:
        self.action_of: Callable[[IncidentRecord], Action | None] = lambda _: None  # asked at each change
        self._store = store
        self._wake = wake
        self._incident_log = IncidentLog(store)
        self._silences = Silences(store)
        self._chart_sender = ChartSender()
        self._senders: dict[str, SinkSender] = {}
        self._now = self._wall = 0.0  # as of the last `deliver`
        stored = Outbox.stored_sinks(store) | Conversations.stored_sinks(store) | SinkState.stored_sinks(store)
        for name in stored - sinks.keys():
            self._discard(name, Outbox(store, name), Conversations(store, name))
        self.reconfigure(sinks, settings, secrets)

    def reconfigure(self, sinks: Mapping[str, Sink], settings: NotifySettings, secrets: Collection[str]) -> None:
        """A sink that keeps its name keeps its outbox and its conversations."""
        self._settings = settings
        self._secrets = secrets
        self._router = Router(settings, sinks, self._incident_log, self._silences)
        self._needs_review = True
        for name in self._senders.keys() - sinks.keys():
            sender = self._senders.pop(name)
            sender.close()
            self._discard(name, sender.queue.outbox, sender.queue.conversations)
        for name, sink in sinks.items():
            self._configure_sender(name, sink)

    def record(
        self,
        change: Change,
        wall: float,
        *,
        group: RunGroup | None = None,
        about_sink: str | None = None,
        from_history: bool = False,
    ) -> None:
        """Stage the incident and its outbox entries. Nothing is sent before `deliver`."""
        incident = masked(change.incident, self._secrets)
        incident = replace(incident, status="resolved" if change.kind == "resolved" else "open")
        record = self._incident_log.add_change(incident, wall, group, about_sink)
        if not record:
            return
        record.from_history |= from_history
        self._incident_log.set_action(record, self.action_of(record))
        for queue in self._queues():
            self._offer(record, queue, wall)
        self._review(filter(None, (self._incident_log.get_open(related.id) for related in incident.absorbed)), wall)

    def tell_action(self, incident_id: str, wall: float) -> None:
        """Its action has changed. That goes out with its resolution, if that has come first."""
        if record := self._incident_log.get(incident_id):
            self._incident_log.set_action(record, self.action_of(record))
            for queue in self._queues():
                self._offer(record, queue, wall)

    def refresh(self, incident: Incident) -> None:
        """Keep an open incident's figures up to date for `history` and reminders. Nobody is told."""
        self._incident_log.refresh(masked(incident, self._secrets))

    def archive(self, incident: Incident, wall: float, reason: str) -> None:
        """Enter an incident in the history, and tell nobody."""
        self._incident_log.archive(masked(incident, self._secrets), reason, wall)

    def open_records(self) -> list[IncidentRecord]:
        return self._incident_log.open_records()

    def open_record(self, incident_id: str) -> IncidentRecord | None:
        return self._incident_log.get_open(incident_id)

    def is_silenced(self, record: IncidentRecord) -> bool:
        """Itself, or one of those that it absorbed."""
        members = (self._incident_log.get_open(related.id) for related in record.incident.absorbed)
        return any(self._silences.covering(part) for part in (record, *members) if part)

    def is_delivered(self, record: IncidentRecord) -> bool:
        """True if every sink for people that it is routed to has it as it stands; if there is none, every other."""
        routed = [queue for queue in self._queues() if not self._router.reason_to_withhold(record, queue.name)]
        awaited = [queue for queue in routed if queue.sink.for_people] or routed
        deliveries = (record.deliveries.get(queue.name, Delivery()) for queue in awaited)
        is_queued = any(record.incident.id in queue.outbox for queue in awaited)
        return bool(awaited) and not is_queued and all(it.told_at is not None and not it.withheld for it in deliveries)

    def open_incidents(self) -> list[Incident]:
        return [record.incident for record in self._incident_log.open_records()]

    def closed_incidents(self, run_key: str) -> list[Incident]:
        return [record.incident for record in self._incident_log.closed_records() if record.incident.run_key == run_key]

    def handle(self, request: Ack | AddSilence | RemoveSilence, wall: float) -> None:
        match request:
            case Ack():
                self._acknowledge(request, wall)
            case AddSilence():
                self._silences.add(request.silence)
            case RemoveSilence():
                self._silences.remove(request.silence_id)
        self._review(self._incident_log.open_records(), wall)

    def digest(self, runs: Sequence[Overview], wall: float) -> None:
        """There is none without runs."""
        settings = self._settings.digest
        chosen = settings.to if settings else []
        for queue in self._queues():
            if runs and queue.sink.for_people and (queue.name in chosen or not chosen):
                queue.state.queue_report("digest", digest(runs, is_daily=not settings or settings.is_daily))

    def sum_up(self, group: RunGroup, runs: Sequence[Overview], labels: dict[str, str], wall: float) -> None:
        """A sweep's summary is routed and silenced as a warning of `run_finished` would be."""
        summary = sweep_summary(group, runs)
        incident = Incident(
            id=group.key,
            rule=RunFinished.name,
            severity=Severity.WARNING,
            summary=summary.title,
            file=runs[0].file,
            labels=labels,
        )
        record = IncidentRecord(incident=incident, opened_at=wall, raised_at=wall, changed_at=wall, group=group)
        for queue in self._queues():
            if queue.sink.for_people and not self._router.reason_to_withhold(record, queue.name):
                queue.state.queue_report(group.key, summary)

    def remind(self, wall: float) -> None:
        """Queue the reminders that are due, and the incidents whose silence has ended."""
        if self._silences.expire(wall) or self._needs_review:
            self._needs_review = False
            self._review(self._incident_log.open_records(), wall)
        for queue in self._queues():
            queue.enqueue_missing_resolutions(wall)
            for record in queue.due_reminders(wall):
                if not self._router.reason_to_withhold(record, queue.name):
                    queue.enqueue(record, wall, reminder=True)

    def deliver(self, now: float, wall: float) -> float | None:
        """Take the sinks' results and start the sends that are due. Returns when it next needs a call."""
        self._now, self._wall = now, wall
        if self._collect_results() and not self._store.failing:  # on a full disk, trying again is left to the daemon
            self._store.commit()
        due = [sender.start_send(now, wall) for sender in self._senders.values()]
        return min((moment for moment in due if moment is not None), default=None)

    def health(self) -> list[SinkHealth]:
        return [sender.health(self._now, self._wall) for sender in self._senders.values()]

    def prune(self, wall: float) -> None:
        self._incident_log.prune(wall)

    def wait(self, timeout: float) -> bool:
        """Wait for the sends in flight. False if there are none."""
        results = [sender.pending.result for sender in self._senders.values() if sender.pending]
        wait(results, timeout)
        return bool(results)

    def stop(self, timeout: float) -> None:
        """Stage the results that come in time. Any other send will be repeated after the restart."""
        self.wait(timeout)
        self._collect_results()
        for sender in self._senders.values():
            sender.close()
        self._chart_sender.close()

    def _offer(self, record: IncidentRecord, queue: SinkQueue, wall: float, *, reminder: bool = False) -> None:
        """Queue the incident for this sink, or record why not. A resolution goes only to sinks that got
        the incident, and waits for the outcome of an action that is under way.
        """
        if not record.is_open:
            action = record.incident.action
            if queue.is_following(record) and not (action and action.status is ActionStatus.BEGUN):
                queue.enqueue(record, wall)
            return
        reason = self._router.reason_to_withhold(record, queue.name)
        self._incident_log.note(record.incident.id, queue.name, reason)
        if not reason:
            queue.enqueue(record, wall, reminder=reminder)
        elif reason in (WithheldReason.SILENCED, WithheldReason.ABSORBED):
            queue.outbox.withdraw(record.incident.id)

    def _review(self, records: Iterable[IncidentRecord], wall: float) -> None:
        """Offer again the incidents whose routing has changed, so that those no longer withheld are sent."""
        for record, queue in product(records, self._queues()):
            before = record.deliveries.get(queue.name, Delivery()).withheld
            if reason := self._router.reason_to_withhold(record, queue.name):
                if reason is not before:
                    self._offer(record, queue, wall)
            elif before in ROUTER_REASONS or not queue.is_following(record):
                self._offer(record, queue, wall, reminder=before is WithheldReason.SILENCED and record.needs_attention)

    def _acknowledge(self, ack: Ack, wall: float) -> None:
        for record, queue in product(self._incident_log.acknowledge(ack.incident_id, ack.by), self._queues()):
            if queue.sink.for_people and queue.is_following(record):
                self._offer(record, queue, wall)

    def _queues(self) -> list[SinkQueue]:
        return [sender.queue for sender in self._senders.values()]

    def _collect_results(self) -> bool:
        collected = [sender.collect_result(self._now, self._wall) for sender in self._senders.values()]
        return any(collected)

    def _configure_sender(self, name: str, sink: Sink) -> None:
        queue = partial(
            PeopleQueue if sink.for_people else MachineQueue, name, sink, self._settings, self._incident_log
        )
        if sender := self._senders.get(name):
            sender.reconfigure(
                queue(sender.queue.outbox, sender.queue.conversations, sender.queue.state), self._secrets
            )
        else:
            stored = queue(Outbox(self._store, name), Conversations(self._store, name), SinkState(self._store, name))
            self._senders[name] = SinkSender(stored, self._secrets, self._chart_sender, self._wake)

    def _discard(self, sink: str, outbox: Outbox, conversations: Conversations) -> None:
        for entry in outbox:
            self._incident_log.note(entry.incident.id, sink, WithheldReason.SINK_REMOVED)
        if outbox:
            log.warning("sink %s has left the config with %s unsent", sink, figures.count(len(outbox), "message"))
        outbox.remove(list(outbox))
        SinkState(self._store, sink).forget()
        for conversation in list(conversations):
            conversations.close(conversation.subject)
