import math

from alerter.model import Checkpoint, Quote, Related
from alerter.monitor.overview import Overview
from alerter.notify.incident_log import WithheldReason
from alerter.notify.settings import Digest
from alerter.sinks.protocol import SendError
from alerter.store import Store
from tests.notify.timeline import CRITICAL, HOUR, MINUTE, WARNING, Bot, Machine, Person, incident


def test_an_idle_notifier_asks_for_no_call_and_stores_nothing(start):
    time = start({"team": Bot(), "audit": Machine()})
    time.open(incident("a"))
    time.passes()
    time.notifier.remind(time.wall + HOUR)
    assert time.notifier.deliver(time.now + HOUR, time.wall + HOUR) is None
    assert not time.store.staged


def test_a_restart_repeats_nothing_and_goes_on_in_the_same_thread(start):
    team = Bot()
    time = start({"team": team})
    time.open(incident("a"))
    time.passes()
    time.restart()
    time.passes()
    assert [each.id for each in time.notifier.open_incidents()] == ["a"]
    time.resolve(incident("a"))
    time.passes()
    assert team.heard == ["opened a", "resolved a"]
    assert team.messages[1].receipt == {"ts": "1"}


def test_the_outbox_outlives_a_reload_and_a_restart_with_a_nan_in_it(start):
    broken, fixed = Machine(), Machine()
    broken.error = SendError("down")
    time = start({"audit": broken})
    time.open(incident("a", evidence={"loss": math.nan}))
    time.passes()
    time.reload({"audit": broken})
    time.update(incident("a", CRITICAL))
    time.restart({"audit": fixed})
    time.passes()
    assert fixed.heard == ["opened a", "escalated a"]


def test_a_new_sink_hears_what_is_open_and_a_removed_one_leaves_nothing_behind(start):
    old, new = Person(), Person()
    time = start({"old": old})
    time.open(incident("a"))
    time.passes()
    time.open(incident("b"))
    time.reload({"new": new})
    time.passes()
    assert (old.heard, new.heard) == (["opened a"], ["opened a", "opened b"])
    assert time.withheld("b", "old") is WithheldReason.SINK_REMOVED
    assert [health.name for health in time.notifier.health()] == ["new"]
    time.restart({"old": old})
    time.passes()
    assert old.heard == ["opened a", "opened a", "opened b"]


def test_tokens_are_masked_before_anything_is_stored_or_sent(start, tmp_path):
    token, own = "hf_" + "a1" * 17, "our-own-secret"
    leak = f"login with {token} at {own} failed"
    texts = dict.fromkeys(("summary", "cost", "before", "advice", "resolution"), leak)
    evidence = {"message": leak, "seen": [1, leak]}
    absorbed = [Related("b", "crash", WARNING, leak)]
    audit = Machine()
    time = start({"audit": audit}, store=Store(tmp_path), secrets=[own])
    time.open(
        incident(
            "a",
            **texts,
            evidence=evidence,
            quotes=[Quote(1, leak, "/logs/a.err")],
            absorbed=absorbed,
            checkpoint=Checkpoint(5, f"s3://ada:{own}@bucket/5", checked=True),
        )
    )
    time.notifier.archive(incident("old", summary=leak), time.wall, "history")
    time.passes()
    everything = repr(audit.messages).encode() + b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"login with" in everything
    assert token.encode() not in everything
    assert own.encode() not in everything
    sent = audit.messages[0].incident
    assert (sent.quotes[0].file, sent.checkpoint) == ("/logs/a.err", Checkpoint(5, "s3://ada:[masked]@bucket/5", True))


def test_the_digest_goes_to_the_people_it_names_once_and_not_on_a_day_without_runs(start):
    team, oncall, audit = Person(), Person(), Machine()
    time = start({"team": team, "oncall": oncall, "audit": audit}, digest=Digest(at="09:00", to=["team", "audit"]))
    team.error = SendError("down")
    time.notifier.digest([Overview(key="a", run="a", state="training")], time.wall)
    time.passes()
    team.error = None
    time.passes(MINUTE)
    time.notifier.digest([], time.wall)
    time.passes()
    assert (team.heard, oncall.heard, audit.heard) == (["digest Daily digest: 1 run, no open incidents"], [], [])
