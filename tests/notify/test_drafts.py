"""Runs of one group share a message."""

from alerter.notify import people_queue
from alerter.notify.drafts import draft_group
from alerter.notify.incident_log import RunGroup
from alerter.notify.people_queue import LARGE_GROUP
from tests.notify.timeline import CRITICAL, HOUR, Bot, Machine, Webhook, incident

SWEEP = RunGroup("4242", "lr sweep", 60)


def tasks(count, **fields):
    return [incident(f"task{n:02}", **fields) for n in range(count)]


def test_a_group_has_one_message_per_rule_while_machines_get_each_incident(start):
    team, audit = Bot(), Machine()
    time = start({"team": team, "audit": audit})
    time.open(*tasks(14), incident("x", rule="low_mfu"), group=SWEEP)
    time.passes()
    assert team.heard == [
        "opened 14 of 60 runs of lr sweep diverged",
        "opened 1 of 60 runs of lr sweep set off low_mfu",
    ]
    assert all(task.run in " ".join(team.messages[0].lines) for task in tasks(14))
    assert team.messages[0].lines[-1] == "Quiet: alerter silence --run 'lr sweep' --rule loss_divergence --for 2h"
    assert len(audit.heard) == 15


def test_the_message_is_edited_as_runs_join_and_resolves_with_the_last_even_after_a_restart(start):
    team = Bot()
    time = start({"team": team})
    time.open(*tasks(2), group=SWEEP)
    time.passes()
    time.restart()
    time.open(tasks(3)[2], group=SWEEP)
    time.passes()
    for task in tasks(3):
        time.resolve(task)
        time.passes()
    assert [message.event for message in team.messages] == ["opened", "updated", "updated", "updated", "resolved"]
    assert {message.title for message in team.messages[1:]} == {"3 of 60 runs of lr sweep diverged"}
    assert all(message.receipt == {"ts": "1"} for message in team.messages[1:])
    assert "task00: Loss rose (resolved, task00)" in team.messages[2].lines


def test_problem_after_the_resolution_is_a_new_message(start):
    team = Bot()
    time = start({"team": team})
    time.open(incident("a"), group=SWEEP)
    time.resolve(incident("a"))
    time.passes()
    time.open(incident("b"), group=SWEEP)
    time.passes()
    assert team.heard == [f"{event} 1 of 60 runs of lr sweep diverged" for event in ("opened", "resolved", "opened")]
    assert team.messages[-1].receipt == {}


def test_a_sink_that_cannot_edit_hears_again_when_the_count_doubles_or_the_severity_rises(start):
    team = Webhook()
    time = start({"team": team})
    for task in tasks(14):
        time.open(task, group=SWEEP)
        time.passes()
    time.update(incident("task03", CRITICAL), group=SWEEP)
    time.passes()
    assert [len(message.incidents) for message in team.messages] == [1, 2, 4, 8, 14]
    assert team.messages[-1].incidents[0].id == "task03"


def test_a_run_that_goes_wrong_twice_counts_once(start):
    team = Bot()
    time = start({"team": team})
    time.open(incident("a"), incident("b"), group=SWEEP)
    time.passes()
    time.resolve(incident("a"))
    time.open(incident("again", run="a"), group=SWEEP)
    time.passes()
    assert [each.id for each in team.messages[-1].incidents] == ["again", "b"]


def test_a_group_reminds_once_and_is_acknowledged_once(start):
    team = Webhook()
    time = start({"team": team})
    time.open(*tasks(14, severity=CRITICAL), group=SWEEP)
    time.passes(HOUR)
    time.ack("task05")
    time.passes(5 * HOUR)
    assert team.heard == [f"{what} 14 of 60 runs of lr sweep diverged" for what in ("opened", "reminder")]


def test_a_group_that_was_named_in_a_summary_gets_its_own_message_at_its_next_change(start):
    team = Bot()
    time = start({"team": team})
    time.open(*tasks(3), group=SWEEP)
    time.open(*map(incident, "abcde"))
    time.passes()
    time.resolve(tasks(3)[0])
    time.passes()
    assert team.heard == ["summary 8 runs diverged", "opened 3 of 60 runs of lr sweep diverged"]


def test_a_large_group_is_drafted_no_more_often_than_it_could_be_sent(start, monkeypatch):
    team, drafted = Webhook(), []
    team.spacing_s = 1.0
    time, runs = start({"team": team}), tasks(LARGE_GROUP + 30)
    time.open(*runs[:-20], group=SWEEP)
    time.passes(5)
    monkeypatch.setattr(people_queue, "draft_group", lambda *given: drafted.append(given) or draft_group(*given))
    for task in runs[-20:]:
        time.open(task, group=SWEEP)
        time.passes(0.1)
    time.passes(2)
    assert len(drafted) <= 4
    assert sum(len(entries) for _, entries, *_ in drafted) == 20
