import pytest

from alerter.notify.incident_log import RunGroup, WithheldReason
from alerter.notify.requests import RemoveSilence
from alerter.sinks.protocol import SendError
from tests.notify.timeline import CRITICAL, HOUR, WARNING, Machine, Person, Webhook, incident


@pytest.mark.parametrize(
    ("scope", "heard"),
    [
        ({}, []),
        ({"run": "debug-*"}, ["opened sft"]),
        ({"run": "/logs/sft.*"}, ["opened debug-1"]),
        ({"run_key": "/logs/sft", "run": "*"}, ["opened debug-1"]),
        ({"rule": "crash"}, ["opened debug-1"]),
        ({"run": "debug-*", "rule": "crash"}, ["opened debug-1", "opened sft"]),
    ],
)
def test_a_silence_keeps_what_it_covers_from_people_but_not_from_machines(start, scope, heard):
    team, audit = Person(), Machine()
    time = start({"team": team, "audit": audit})
    time.silence(**scope)
    time.open(incident("debug-1"), incident("sft", rule="crash"))
    time.passes()
    assert team.heard == heard
    assert audit.heard == ["opened debug-1", "opened sft"]


def test_a_silence_can_name_a_group(start):
    time = start({"team": Person()})
    time.silence(run="sweep[1]")
    time.open(incident("a"), group=RunGroup("4242", "sweep[1]", 60))
    assert time.withheld("a", "team") is WithheldReason.SILENCED


def test_what_is_still_open_when_a_silence_ends_is_then_sent_even_after_a_restart(start):
    team = Person()
    time = start({"team": team})
    time.silence(2 * HOUR)
    time.open(incident("lasting"), incident("passing"))
    time.passes(HOUR)
    time.resolve(incident("passing"))
    time.restart()
    time.passes(3 * HOUR)
    assert (team.heard, team.times) == (["opened lasting"], [2 * HOUR])
    assert time.withheld("passing", "team") is WithheldReason.SILENCED


def test_an_incident_that_was_told_before_its_silence_is_recalled_after_it(start):
    team = Webhook()
    time = start({"team": team})
    time.open(incident("a", CRITICAL))
    time.passes(0)
    time.silence(5 * HOUR)
    time.passes(5 * HOUR)
    assert (team.heard, team.times) == (["opened a", "reminder a"], [0, 5 * HOUR])


def test_removing_a_silence_sends_what_it_held(start):
    team = Person()
    time = start({"team": team})
    silence_id = time.silence()
    time.open(incident("a"))
    time.passes(HOUR)
    time.notifier.handle(RemoveSilence(silence_id), time.wall)
    time.restart()
    time.open(incident("b"))
    time.passes()
    assert team.heard == ["opened a", "opened b"]


def test_a_silenced_incident_still_resolves_for_those_who_heard_of_it(start):
    team = Person()
    time = start({"team": team})
    time.open(incident("a"))
    time.passes()
    time.silence()
    time.update(incident("a", summary="Worse"))
    time.passes()
    time.resolve(incident("a"))
    time.passes()
    assert team.heard == ["opened a", "resolved a"]
    assert time.withheld("a", "team") is None


def test_a_rise_in_severity_breaks_through_the_silence_of_one_incident(start):
    team = Person()
    time = start({"team": team})
    time.open(incident("a"))
    time.passes()
    time.silence(run_key="/logs/a", rule="loss_divergence", up_to=WARNING)
    time.update(incident("a", CRITICAL))
    time.passes()
    assert team.heard == ["opened a", "escalated a"]


def test_a_silence_also_stops_what_is_waiting_for_a_sink_that_is_down(start):
    team = Person()
    team.error = SendError("down")
    time = start({"team": team})
    time.open(incident("a"), incident("b"))
    time.passes()
    time.silence(run="a")
    team.error = None
    time.passes(HOUR)
    assert team.heard == ["opened b"]


@pytest.mark.parametrize(
    ("glob", "is_covered"),
    [
        *((glob, True) for glob in ("logs/*.out", "./logs/*.out", "a.out", "logs/", "work/**/a.err", "/home/ada")),
        *((glob, False) for glob in ("gs/*.out", "work/*.out", "logs/*.log", "ad*", "/logs/*.out")),
    ],
)
def test_a_relative_glob_covers_a_runs_files_at_any_depth(start, glob, is_covered):
    time = start({"team": Person()})
    time.silence(run=glob)
    time.open(incident("a", file="/home/ada/work/logs/a.err"))
    assert (time.withheld("a", "team") is WithheldReason.SILENCED) == is_covered
