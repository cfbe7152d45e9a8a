"""Delivery with real threads, real SQLite and a Slack on loopback."""

import math
import os
import select
import threading
import time

import pytest

from alerter.model import Change, Plot, Quote
from alerter.notify import chart_sender, retry
from alerter.notify.incident_log import RunGroup
from alerter.notify.notifier import Notifier
from alerter.notify.settings import NotifySettings
from alerter.settings import Secret
from alerter.sinks import built_in
from alerter.store import Store
from tests.notify.timeline import CRITICAL, TIMEOUT_S, Machine, Person, incident
from tests.sinks.examples import sink
from tests.slack_server import SlackServer

PLOT = Plot(metric="loss", steps=[1, 2, 3], values=[2, 2, 9])


class Loop:
    """The daemon's part: commit, deliver, and sleep until woken or due."""

    def __init__(self, state_dir, **sinks):
        self.store = Store(state_dir)
        self._woken = threading.Event()
        self.notifier = Notifier(self.store, sinks, NotifySettings(), self._woken.set)

    def record(self, kind, *incidents, group=None):
        for each in incidents:
            self.notifier.record(Change(kind, each), time.time(), group=group)

    def until(self, condition):
        deadline = time.monotonic() + TIMEOUT_S
        while True:
            self._woken.clear()
            self.store.commit()
            self.notifier.deliver(time.monotonic(), time.time())
            if condition():
                return
            assert time.monotonic() < deadline
            self._woken.wait(0.02)

    def drain(self):
        self.until(lambda: not any(health.queued for health in self.notifier.health()))


class Stuck(Machine):
    """Takes a message only when it is let."""

    def __init__(self):
        super().__init__()
        self.gate = threading.Semaphore(0)
        self.entered = 0

    def send(self, message):
        self.entered += 1
        self.gate.acquire(timeout=TIMEOUT_S)
        super().send(message)


@pytest.fixture
def loop(tmp_path, monkeypatch):
    monkeypatch.setattr(retry, "FIRST_DELAY_S", 0.02)
    monkeypatch.setattr(retry, "HOLD_S", 0.02)
    loops = []

    def loop(**sinks):
        loops.append(Loop(tmp_path, **sinks))
        return loops[-1]

    yield loop
    for each in loops:
        each.notifier.stop(0)
        each.store.close()


@pytest.fixture
def slack():
    with SlackServer() as server:
        yield server


def slack_sink(spacing_s=0.0, **settings):
    kind = built_in("slack")
    sink = kind(kind.Settings(**settings))
    sink.spacing_s = spacing_s
    return sink


def webhook(slack, **options):
    return slack_sink(webhook_url=Secret(slack.webhook_url), **options)


def bot(slack):
    return slack_sink(token=Secret(slack.token), channel=slack.channel, api_url=slack.api_url)


def test_a_hung_sink_holds_up_neither_the_others_nor_the_stop_and_is_reported(loop, slack):
    stuck = Stuck()
    daemon = loop(stuck=stuck, team=webhook(slack))
    daemon.record("opened", incident("a"), incident("b"))
    daemon.until(lambda: len(slack.messages) == 2)
    daemon.notifier.deliver(time.monotonic() + retry.LASTING_S, time.time())
    health = daemon.notifier.health()[0]
    assert (health.queued, health.failing, health.lasting) == (2, "no answer in over 2 min", True)
    daemon.notifier.stop(0.01)
    assert stuck.heard == []
    stuck.gate.release()


def test_a_finished_send_wakes_the_core():
    woken = threading.Event()
    notifier = Notifier(Store.in_memory(), {"audit": Machine()}, NotifySettings(), woken.set)
    notifier.record(Change("opened", incident("a")), 0)
    assert notifier.deliver(0, 0) is None
    assert woken.wait(TIMEOUT_S)
    notifier.stop(0)


def test_a_kill_repeats_only_the_send_in_flight(loop):
    before, after = Stuck(), Machine()
    killed = loop(audit=before)
    killed.record("opened", *map(incident, "abcd"))
    killed.store.commit()
    before.gate.release(2)
    while before.entered < 3:  # no commit but the notifier's own
        killed.notifier.deliver(time.monotonic(), time.time())
        killed.notifier.wait(0.01)
    killed.store.close()
    loop(audit=after).drain()
    assert (before.heard, after.heard) == (["opened a", "opened b"], ["opened c", "opened d"])
    before.gate.release()


def test_an_opening_that_arrives_as_it_is_silenced_is_still_resolved(start):
    class StuckPerson(Stuck, Person):
        pass

    team = StuckPerson()
    timeline = start({"team": team})
    timeline.open(incident("a"))
    timeline.notifier.deliver(timeline.now, timeline.wall)
    timeline.silence()
    timeline.resolve(incident("a"))
    team.gate.release(2)
    timeline.passes()
    assert team.heard == ["opened a", "resolved a"]


def test_an_incident_is_one_slack_message_across_a_restart(loop, slack):
    first = loop(team=bot(slack))
    first.record("opened", incident("a"))
    first.drain()
    first.notifier.stop(TIMEOUT_S)
    second = loop(team=bot(slack))
    second.record("updated", incident("a", CRITICAL))
    second.drain()
    second.record("resolved", incident("a", CRITICAL))
    second.drain()
    (parent,) = slack.parents
    assert "Resolved" in parent.text
    assert slack.replies(parent)[0].broadcast


@pytest.mark.parametrize("fault", [500, "ratelimited", "token_revoked"])
def test_slacks_problem_loses_nothing_and_doubles_nothing(loop, slack, fault):
    slack.fail(fault, times=2, skip=1, retry_after=0)  # between the message and the first reply in its thread
    daemon = loop(team=bot(slack))
    daemon.record("opened", incident("a", quotes=[Quote(1, "loss 9")]), incident("b"))
    daemon.drain()
    assert [len(slack.replies(parent)) for parent in slack.parents] == [1, 0]


def test_a_revoked_token_holds_the_alert_and_is_lasting_at_once(loop, slack):
    slack.fail("token_revoked", times=math.inf)
    daemon = loop(team=bot(slack))
    daemon.record("opened", incident("a"))
    daemon.until(lambda: daemon.notifier.health()[0].lasting)
    assert slack.token not in daemon.notifier.health()[0].failing
    slack.clear_faults()
    daemon.drain()
    assert len(slack.messages) == 1


def test_posts_keep_to_slacks_rate(loop):
    with SlackServer(spacing_s=0.1) as slack:
        daemon = loop(team=webhook(slack, spacing_s=0.1))
        daemon.record("opened", *map(incident, "abc"))
        daemon.drain()
        assert len(slack.requests) == len(slack.messages) == 3


@pytest.mark.parametrize("sink", [webhook, bot])
def test_200_deaths_are_two_slack_messages_that_name_them_all(loop, slack, sink):
    names = [f"llama-3-70b-ablation-of-the-warm-up-{4242000 + n}" for n in range(200)]
    daemon = loop(team=sink(slack))
    daemon.record("opened", *(incident(name, CRITICAL, "crash") for name in names))
    daemon.drain()
    assert len(slack.messages) == 2
    assert all(any(name in message.shown for message in slack.messages) for name in names)


def test_a_job_array_is_one_slack_message_that_counts(loop, slack):
    daemon = loop(team=bot(slack))
    for n in range(14):
        daemon.record("opened", incident(f"task{n}"), group=RunGroup("4242", "sweep", 60))
        daemon.drain()
    (message,) = slack.messages
    assert "14 of 60 runs of sweep diverged" in message.text


def test_a_chart_follows_its_alert_into_the_thread_and_delays_no_other(loop, slack, monkeypatch):
    drawn = threading.Event()
    monkeypatch.setattr(chart_sender, "draw", lambda incident: drawn.wait(TIMEOUT_S) and b"png")
    daemon = loop(team=bot(slack))
    daemon.record("opened", incident("a", plot=PLOT), incident("b"))
    daemon.drain()
    assert (len(slack.parents), slack.uploads) == (2, [])
    drawn.set()
    daemon.until(lambda: slack.uploads and slack.uploads[0].shared)
    assert (slack.uploads[0].data, slack.uploads[0].thread_ts) == (b"png", slack.parents[0].ts)


def test_a_chart_that_slack_refuses_is_logged_and_holds_nothing(loop, slack, monkeypatch, caplog):
    monkeypatch.setattr(chart_sender, "draw", lambda incident: b"png")
    slack.scopes.remove("files:write")
    daemon = loop(team=bot(slack))
    daemon.record("opened", incident("a", plot=PLOT))
    daemon.until(lambda: "chart of incident a was not sent" in caplog.text)
    assert (len(slack.parents), daemon.notifier.health()[0].failing) == (1, None)


@pytest.mark.parametrize("reloads", [0, 1])
def test_stopping_kills_a_command_that_is_under_way_with_its_children(tmp_path, reloads):
    def sinks():
        return {"hook": sink("command", command=["sh", "-c", '(echo; sleep 100) > "$0" & wait', str(fifo)])}

    os.mkfifo(fifo := tmp_path / "held")
    notifier = Notifier(Store.in_memory(), sinks(), NotifySettings(), lambda: None)
    notifier.record(Change("opened", incident("a")), time.time())
    notifier.deliver(0, time.time())
    with open(fifo, "rb", buffering=0) as held:
        assert held.read(1) == b"\n"
        for _ in range(reloads):
            notifier.reconfigure(sinks(), NotifySettings(), ())
        notifier.stop(0)
        assert select.select([held], [], [], 20)[0], "the child still holds the pipe open"
