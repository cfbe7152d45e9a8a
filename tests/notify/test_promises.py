"""For any sequence of events, every sink ends up with the true state of each incident."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule
from msgspec.structs import replace

from alerter.notify.conversations import Conversation
from alerter.notify.incident_log import RunGroup
from alerter.notify.outbox import OutboxEntry
from alerter.notify.requests import RemoveSilence
from alerter.notify.settings import QuietHours
from alerter.sinks.protocol import Notification, SendError
from tests.notify.timeline import CRITICAL, HOUR, MINUTE, WARNING, Bot, Machine, Timeline, Webhook, incident

RUNS = st.sampled_from("abcdefghi")
SWEEP = RunGroup("4242", "sweep", 2)


class RandomEvents(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.sinks = {"bot": Bot(), "webhook": Webhook(), "audit": Machine()}
        self.settings = {"quiet_hours": QuietHours(start="12:20", end="12:40")}
        self.time = Timeline(self.sinks, **self.settings)
        self.open = {}
        self.ids = []
        self.silences = []

    @rule(runs=st.sets(RUNS, min_size=1), severity=st.sampled_from([WARNING, CRITICAL]))
    def go_wrong(self, runs, severity):
        for run in sorted(runs):
            if run not in self.open:
                self.ids.append(f"{run}{len(self.ids)}")
                self.open[run] = incident(self.ids[-1], run=run)
            self.open[run] = replace(self.open[run], severity=max(severity, self.open[run].severity))
            self.time.update(self.open[run], group=SWEEP if run in "ab" else None)

    @rule(runs=st.sets(RUNS, min_size=1))
    def recover(self, runs):
        self.time.resolve(*(self.open.pop(run) for run in sorted(runs & self.open.keys())))

    @rule(name=st.sampled_from(["bot", "webhook", "audit"]), down=st.booleans())
    def outage(self, name, down):
        self.time.notifier.wait(30)
        self.sinks[name].error = SendError("down") if down else None

    @rule(seconds=st.sampled_from([0, 1, 10, 11 * MINUTE]))
    def time_passes(self, seconds):
        self.time.passes(seconds)

    @rule()
    def sends_start_and_stay_in_flight(self):
        self.time.notifier.wait(30)
        self.time.notifier.deliver(self.time.now, self.time.wall)

    @rule(run=RUNS, lasting=st.sampled_from([None, MINUTE]))
    def silence(self, run, lasting):
        self.silences.append(self.time.silence(lasting, run=run))

    @rule(run=RUNS)
    def ack(self, run):
        if run in self.open:
            self.time.ack(self.open[run].id)

    @rule()
    def restart(self):
        self.time.restart()

    @rule()
    def reload(self):
        self.time.reload(self.sinks, **self.settings)

    def teardown(self):
        self._end_outages_and_silences()
        assert _believed_open(self.sinks["bot"]) == {each.run for each in self.open.values()}
        self.recover(set(self.open))
        self.time.passes(HOUR)
        self.time.notifier.stop(30)
        for sink in self.sinks.values():
            assert not _believed_open(sink)
        for incident_id in self.ids:
            events = [each.event for each in self.sinks["audit"].messages if each.incident.id == incident_id]
            assert events == ["opened", *["updated"] * (len(events) - 2), "resolved"]
        assert self.time.store.table("outbox", OutboxEntry).items() == []
        assert self.time.store.table("threads", Conversation).items() == []

    def _end_outages_and_silences(self):
        for name in self.sinks:
            self.outage(name, down=False)
        for silence_id in self.silences:
            self.time.notifier.handle(RemoveSilence(silence_id), self.time.wall)
        self.time.passes(HOUR)


def _believed_open(sink):
    """The runs that a reader of its messages takes to be in trouble. The first word on each must be an opening."""
    heard, believed = set(), {}
    for message in sink.messages:
        for each in [message.incident] if isinstance(message, Notification) else message.incidents:
            assert each.id in heard or message.event == "opened" or not isinstance(message, Notification)
            heard.add(each.id)
            believed[each.id] = each
    latest = {each.run: each for each in sorted(believed.values(), key=lambda each: int(each.id[1:]))}
    return {run for run, each in latest.items() if each.status == "open"}


TestRandomEvents = RandomEvents.TestCase
TestRandomEvents.settings = settings(max_examples=60, stateful_step_count=25)
