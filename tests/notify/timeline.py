"""A Notifier in virtual time, with sinks that write down what they hear."""

import math
from datetime import UTC, datetime

from msgspec.structs import replace

from alerter import rules
from alerter.model import Change, Incident, Related, Severity, Traits
from alerter.notify import incident_log
from alerter.notify.incident_log import IncidentRecord
from alerter.notify.notifier import Notifier
from alerter.notify.requests import Ack, AddSilence
from alerter.notify.settings import NotifySettings
from alerter.notify.silences import Silence
from alerter.settings import Settings
from alerter.sinks.protocol import Bulletin, Sink
from alerter.sinks.wording import deserves_new_message
from alerter.store import Store

MINUTE, HOUR, DAY = 60, 3600, 86400
NOON = datetime(2026, 3, 2, 12, tzinfo=UTC).timestamp()
INFO, WARNING, CRITICAL = Severity
TIMEOUT_S = 30


def incident(name, severity=WARNING, rule="loss_divergence", **fields):
    """Its id and its run's name are both `name`, unless the fields say otherwise."""
    run = fields.setdefault("run", name)
    whereabouts = {"run_key": f"/logs/{run}", "file": f"/logs/{run}.out"} if run else {}
    fields.setdefault("traits", rules.built_in()[rule].traits if rule in rules.built_in() else Traits())
    return Incident(id=name, rule=rule, severity=severity, **{"summary": "Loss rose", **whereabouts, **fields})


def absorbing(parent, child):
    """The two as the monitor gives them once one explains the other."""
    related = Related(child.id, child.rule, child.severity, child.summary)
    whole = replace(parent, absorbed=[related], severity=max(parent.severity, child.severity))
    return whole, replace(child, absorbed_by=parent.id)


class Machine(Sink):
    name = "recorder"

    def __init__(self):
        super().__init__(Settings())
        self.messages = []
        self.times = []
        self.tries = []
        self.error = None  # raised by every send while it is set
        self.clock = lambda: 0

    def send(self, message):
        self.tries.append(self.clock())
        if self.error:
            raise self.error
        self.messages.append(message)
        self.times.append(self.clock())

    @property
    def heard(self):
        return [_in_brief(message) for message in self.messages]


class Person(Machine):
    for_people = True

    def send_bulletin(self, bulletin):
        return self.send(bulletin)


class Webhook(Person):
    """Cannot edit, so wants only what deserves a new message."""

    spacing_s = 1.0

    def wants(self, message):
        return deserves_new_message(message)


class Bot(Person):
    edits = True
    spacing_s = 1.0

    def send(self, message):
        super().send(message)
        return message.receipt or {"ts": str(len(self.messages))}


def _in_brief(message):
    what = "escalated" if message.escalated else "reminder" if message.reminder else message.event
    if not isinstance(message, Bulletin):
        return f"{what} {message.incident.id}"
    return f"{what} {message.title}" if message.kind == "group" else f"{message.kind} {message.title}"


class Timeline:
    """Changes are recorded and committed at once, and delivered when time next passes, even by nothing."""

    def __init__(self, sinks, *, store=None, secrets=(), **settings):
        self.now = 0.0
        self.store = store or Store.in_memory()
        self.secrets = secrets
        self._configure(sinks, settings)
        self.notifier = self._start()

    @property
    def wall(self):
        return NOON + self.now

    def open(self, *incidents, group=None, about_sink=None):
        self._record("opened", incidents, group, about_sink)

    def update(self, *incidents, group=None):
        self._record("updated", incidents, group)

    def resolve(self, *incidents, group=None):
        self._record("resolved", [replace(each, status="resolved") for each in incidents], group)

    def ack(self, name):
        self.notifier.handle(Ack(name, by="ada"), self.wall)

    def silence(self, lasting=None, **scope):
        silence = Silence(id=f"s{self.now}", since=self.wall, until=lasting and self.wall + lasting, **scope)
        self.notifier.handle(AddSilence(silence), self.wall)
        return silence.id

    def passes(self, seconds=10.0):
        """Turn as the daemon does. Reminders are looked for at each whole minute, and at the start and the end."""
        end = self.now + seconds
        while True:
            self.notifier.remind(self.wall)
            self.store.commit()
            due = self.notifier.deliver(self.now, self.wall)
            if self.notifier.wait(TIMEOUT_S):
                continue
            if self.now >= end:
                return
            assert due is None or due > self.now, "it would keep the daemon spinning"
            self.now = min(end, math.inf if due is None else due, (self.now // MINUTE + 1) * MINUTE)

    def restart(self, sinks=None, **settings):
        self.notifier.stop(TIMEOUT_S)
        self.store.commit()
        if sinks is not None:
            self._configure(sinks, settings)
        self.notifier = self._start()

    def reload(self, sinks, **settings):
        self._configure(sinks, settings)
        self.notifier.reconfigure(self.sinks, self.settings, self.secrets)

    def record(self, name):
        return self.store.table(incident_log.TABLE, IncidentRecord).get(name)

    def withheld(self, name, sink):
        return self.record(name).deliveries[sink].withheld

    def health(self, sink):
        return next(health for health in self.notifier.health() if health.name == sink)

    def _configure(self, sinks, settings):
        self.sinks = sinks
        self.settings = NotifySettings(timezone="UTC", **settings)
        for sink in sinks.values():
            sink.clock = lambda: self.now

    def _start(self):
        return Notifier(self.store, self.sinks, self.settings, lambda: None, self.secrets)

    def _record(self, kind, incidents, group, about_sink=None):
        for each in incidents:
            self.notifier.record(Change(kind, each), self.wall, group=group, about_sink=about_sink)
        self.store.commit()
