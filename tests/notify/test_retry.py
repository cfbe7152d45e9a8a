import sys
from itertools import pairwise

import pytest

from alerter.notify.incident_log import WithheldReason
from alerter.settings import Settings
from alerter.sinks.protocol import MessageRefusedError, SendError, SinkRefusedError, UncertainSendError
from tests.notify.timeline import HOUR, MINUTE, Bot, Machine, Person, incident


class RaisingSink(Machine):
    """Raises on one incident, and takes the others."""

    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def send(self, message):
        self.error = self.fault if message.incident.id == "poison" else None
        super().send(message)


def failing(start, error, **options):
    sink = Person()
    sink.error = error
    time = start({"team": sink}, **options)
    time.open(incident("a"))
    return sink, time


def test_tries_back_off_with_jitter_up_to_half_a_minute(start):
    team, time = failing(start, SendError("down"))
    time.passes(10 * MINUTE)
    gaps = [later - earlier for earlier, later in pairwise(team.tries)]
    assert all(min(2**n, 30) / 2 <= gap <= min(2**n, 30) for n, gap in enumerate(gaps))
    assert len(set(gaps[6:])) > 1


@pytest.mark.parametrize("interruption", ["reload", "restart"])
def test_retry_after_is_honoured_even_across_a_reload_or_a_restart(start, interruption):
    team, time = failing(start, SendError("slow down", retry_after=90))
    time.passes()
    team.error = None
    getattr(time, interruption)({"team": team})
    time.passes(2 * MINUTE)
    assert team.tries == [0, 90]


def test_a_clock_that_is_set_back_does_not_stretch_a_retry_after(start):
    team, time = failing(start, SendError("slow down", retry_after=90))
    time.passes()
    team.error = None
    time.notifier.deliver(time.now, time.wall - 24 * HOUR)
    time.notifier.wait(30)
    assert team.heard == ["opened a"]


@pytest.mark.parametrize("kind", [Person, Machine])
def test_what_may_have_arrived_is_tried_seven_times_across_restarts_and_then_reported(start, kind):
    team = kind()
    team.error = UncertainSendError("no answer")
    time = start({"team": team})
    time.open(incident("a"))
    for _ in range(7):
        time.passes(HOUR)
        time.restart()
    time.passes(HOUR)
    assert (len(team.tries), time.health("team").queued) == (7, 0)
    assert time.health("team").loss == "a message may not have arrived: no answer"
    team.error = None
    time.restart()
    time.resolve(incident("a"))
    time.passes()
    assert team.heard == ["resolved a"]


def test_a_sink_that_keeps_giving_no_clear_answer_is_reported_and_a_reload_tries_it_at_once(start):
    team, time = failing(start, UncertainSendError("no answer"))
    time.passes(2 * MINUTE)
    assert (len(team.tries), time.health("team").lasting) == (4, True)
    team.error = None
    time.reload({"team": team})
    time.passes(0)
    assert team.heard == ["opened a"]


def test_what_may_have_arrived_holds_up_no_other_message_and_follows_one_that_gets_through(start):
    team, time = failing(start, UncertainSendError("a login page"))
    time.passes(2 * HOUR)
    team.error = None
    time.open(incident("b"))
    time.passes()
    assert team.heard == ["opened b", "opened a"]


def test_a_failure_is_lasting_after_two_minutes_and_forgotten_at_a_success(start):
    team, time = failing(start, SendError("down"))
    time.passes(MINUTE)
    assert (time.health("team").failing, time.health("team").lasting) == ("down", False)
    time.passes(MINUTE)
    assert (time.health("team").queued, time.health("team").lasting) == (1, True)
    team.error = None
    time.passes(MINUTE)
    assert (time.health("team").queued, time.health("team").failing, time.health("team").lasting) == (0, None, False)


def test_one_failure_of_a_message_that_is_then_withdrawn_never_becomes_lasting(start):
    _, time = failing(start, SendError("down"))
    time.passes(0)
    time.silence()
    time.passes(HOUR)
    assert not time.health("team").lasting


def test_a_refusing_sink_is_reported_at_once_and_its_messages_are_held_until_it_is_fixed(start):
    team, time = failing(start, SinkRefusedError("the token was revoked"))
    time.passes(0)
    assert time.health("team").lasting
    time.passes(HOUR + 1)
    assert len(team.tries) == 61

    class Fixed(Settings, frozen=True):
        token: str = "new"

    fixed = Person()
    fixed.settings = Fixed()
    time.reload({"team": fixed})
    time.passes(0)
    assert fixed.heard == ["opened a"]


@pytest.mark.parametrize(
    ("error", "heard"), [(SinkRefusedError("not invited"), ["opened a"]), (SendError("429", retry_after=50), [])]
)
def test_any_reload_retries_a_held_sink_at_once_but_not_one_that_asked_us_to_wait(start, error, heard):
    team, time = failing(start, error)
    time.passes(5)
    team.error = None
    time.reload({"team": team})
    time.passes(0)
    assert team.heard == heard


def test_a_plugin_that_exits_when_asked_what_it_wants_or_to_close_stops_nothing(start):
    team = Person()
    team.wants = team.close = sys.exit
    time = start({"team": team})
    time.open(incident("a"))
    time.passes()
    time.restart()
    assert team.heard == ["opened a"]


def test_a_refused_message_is_given_up_and_reported_and_the_next_goes_on(start):
    audit = RaisingSink(MessageRefusedError("too long"))
    time = start({"audit": audit})
    time.open(incident("poison"), incident("b"))
    time.passes()
    assert audit.heard == ["opened b"]
    assert time.withheld("poison", "audit") is WithheldReason.UNDELIVERABLE
    assert time.health("audit").loss == "a message was given up: too long"
    time.passes(2 * HOUR)
    assert time.health("audit").loss is None


def test_a_lost_report_of_a_loss_is_not_reported_in_turn(start):
    audit = Machine()
    audit.error = MessageRefusedError("no")
    time = start({"audit": audit})
    time.open(incident("h", rule="daemon_health", run=None))
    time.passes()
    assert (len(audit.tries), time.health("audit").loss) == (1, None)


@pytest.mark.parametrize("fault", [KeyError("step"), SystemExit(3)])
def test_a_plugin_that_raises_on_one_message_loses_only_that_and_is_reported_without_a_break(start, fault):
    audit, team = RaisingSink(fault), Person()
    time = start({"audit": audit, "team": team})
    time.open(incident("poison"), incident("b"))
    for _ in range(20):
        time.passes(0.25)
        assert time.health("audit").lasting or time.health("audit").loss
    assert (audit.heard, team.heard) == (["opened b"], ["opened poison", "opened b"])
    assert type(fault).__name__ in time.record("poison").deliveries["audit"].detail
    assert time.health("audit").queued == 0


def test_a_plugin_that_raises_on_everything_for_a_while_loses_nothing_and_is_logged_once(start, caplog):
    team, time = failing(start, ConnectionError("no route to host"))
    time.open(incident("b"))
    time.passes(HOUR)
    team.error = None
    time.passes(MINUTE)
    assert sorted(team.heard) == ["opened a", "opened b"]
    assert time.health("team").failing is None
    assert caplog.messages == ["sink team failed: it raised ConnectionError: no route to host"]


def test_a_plugin_that_cannot_say_what_it_wants_or_returns_nonsense_still_gets_its_messages(start):
    class Muddled(Machine):
        def wants(self, message):
            raise AttributeError("event")

        def send(self, message):
            super().send(message)
            return {"response": object()}

    audit = Muddled()
    time = start({"audit": audit})
    time.open(incident("a"))
    time.resolve(incident("a"))
    time.passes()
    assert audit.heard == ["opened a", "resolved a"]


def test_an_error_is_storable_and_shows_no_secret(start, caplog):
    _, time = failing(start, OSError("\udc80 https://chat.example/s3cret-path"), secrets=["s3cret-path"])
    time.passes()
    assert b"chat.example" in time.health("team").failing.encode()
    assert "s3cret-path" not in time.health("team").failing + caplog.text


def test_the_part_of_a_message_that_arrived_is_built_on_even_after_a_restart(start):
    team = Bot()
    team.error = SendError("the reply failed")
    team.error.receipt = {"ts": "parent"}
    time = start({"team": team})
    time.open(incident("a"))
    time.passes(0)
    team.error = None
    time.restart()
    time.passes()
    assert [(message.event, message.receipt) for message in team.messages] == [("updated", {"ts": "parent"})]
