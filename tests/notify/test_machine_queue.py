from alerter.notify import outbox
from alerter.notify.incident_log import WithheldReason
from alerter.sinks.protocol import SendError
from alerter.tailing.registry import MAX_ACTIVE_LOGS
from tests.notify.timeline import CRITICAL, HOUR, MINUTE, Machine, incident


class Forgetful(Machine):
    repeat_s = 60.0

    def send(self, message):
        super().send(message)
        return {"severity": str(message.incident.severity)}


def test_a_machine_gets_every_change_in_order_after_a_short_outage(start):
    audit = Machine()
    audit.error = SendError("down")
    time = start({"audit": audit})
    time.open(incident("a", step=1), incident("b"))
    time.update(incident("a", step=2), incident("a", CRITICAL, step=3))
    time.resolve(incident("a", CRITICAL, step=3))
    time.passes(MINUTE)
    time.restart()
    audit.error = None
    time.passes()
    assert audit.heard == ["opened a", "opened b", "updated a", "escalated a", "resolved a"]
    assert [message.incident.step for message in audit.messages] == [1, None, 2, 3, 3]


def test_after_a_long_outage_it_gets_each_incident_but_not_each_update(start):
    audit = Machine()
    audit.error = SendError("down")
    time = start({"audit": audit})
    for step in range(10):
        time.update(incident("a", step=step), incident("b", step=step))
    time.resolve(incident("b", step=9))
    time.passes(HOUR)
    audit.error = None
    time.passes(MINUTE)
    assert audit.heard == ["opened a", "opened b", "resolved b"]
    assert {message.incident.step for message in audit.messages} == {9}


def test_an_id_that_opens_again_is_a_new_incident(start):
    audit = Machine()
    time = start({"audit": audit})
    time.open(incident("a"), incident("a", step=2))
    time.resolve(incident("a"), incident("a"))
    time.open(incident("a"))
    time.passes()
    assert audit.heard == ["opened a", "updated a", "resolved a", "opened a"]


def test_a_sink_that_forgets_is_told_again_whatever_people_do_and_of_the_resolution_for_five_minutes(start):
    pager = Forgetful()
    time = start({"pager": pager})
    time.open(incident("a"))
    time.ack("a")
    time.silence()
    time.passes(3 * MINUTE)
    time.resolve(incident("a"))
    time.passes(HOUR)
    assert [message.event for message in pager.messages] == ["opened", *["updated"] * 3, *["resolved"] * 6]
    assert [at / MINUTE for at in pager.times] == [0, 1, 2, 3, 3, 4, 5, 6, 7, 8]
    assert all(message.receipt == {"severity": "warning"} for message in pager.messages[1:])


def test_a_resolution_is_not_repeated_once_the_incident_is_open_again(start):
    pager = Forgetful()
    time = start({"pager": pager})
    time.open(incident("a"))
    time.resolve(incident("a"))
    time.passes()
    time.open(incident("a"))
    time.passes(10 * MINUTE)
    assert [message.event for message in pager.messages].count("resolved") == 1


def test_repeats_do_not_pile_up_in_an_outage(start):
    pager = Forgetful()
    time = start({"pager": pager})
    time.open(incident("a"))
    time.passes()
    pager.error = SendError("down")
    time.passes(HOUR)
    assert time.health("pager").queued == 1


def test_a_full_outbox_drops_the_oldest_untold_incident_by_name_but_no_resolution_that_is_owed(start, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_ENTRIES", 4)
    audit = Machine()
    time = start({"audit": audit})
    time.open(incident("told"))
    time.passes()
    time.update(*(incident("told", step=step) for step in range(50)))
    assert time.health("audit").queued <= 4
    time.resolve(incident("told"))
    time.open(*map(incident, "abcdef"))
    assert time.health("audit").queued == 4
    time.passes()
    assert audit.heard[-2:] == ["resolved told", "opened f"]
    assert time.withheld("a", "audit") is WithheldReason.OUTBOX_FULL
    assert "outbox was full" in time.health("audit").loss


def test_as_many_runs_as_are_followed_can_die_together_and_none_is_dropped(start):
    time = start({"audit": Machine()})
    deaths = [incident(f"job{n}", CRITICAL, "crash") for n in range(MAX_ACTIVE_LOGS)]
    time.open(*deaths)
    time.resolve(*deaths)
    assert (time.health("audit").queued, time.health("audit").loss) == (2 * MAX_ACTIVE_LOGS, None)
