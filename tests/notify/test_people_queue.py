import pytest
from msgspec.structs import replace

from alerter.model import Cause, Closure, JobState, Traits
from alerter.notify.incident_log import WithheldReason
from alerter.notify.settings import QuietHours
from alerter.settings import Duration, Settings
from alerter.sinks.console import ConsoleSink
from alerter.sinks.protocol import SendError
from tests.notify.timeline import CRITICAL, DAY, HOUR, INFO, MINUTE, Bot, Machine, Person, Webhook, absorbing, incident


def crashes(count):
    return [incident(f"job{n:03}", CRITICAL, "crash", cause=Cause.NCCL) for n in range(count)]


class TestReminders:
    def test_an_open_critical_incident_reminds_ever_less_often_across_restarts(self, start):
        team, audit = Webhook(), Machine()
        time = start({"team": team, "audit": audit})
        time.open(incident("a", CRITICAL), incident("b"))
        time.passes(2 * HOUR)
        time.restart()
        time.passes(3.5 * DAY)
        hours = [at / HOUR for at, heard in zip(team.times, team.heard, strict=True) if heard == "reminder a"]
        assert hours == [0.5, 1.5, 3.5, 7.5, 15.5, 31.5, 55.5, 79.5]
        assert "reminder b" not in team.heard
        assert audit.heard == ["opened a", "opened b"]

    def test_updates_do_not_put_a_reminder_off(self, start):
        team = Bot()
        time = start({"team": team}, remind_after=Duration(10 * MINUTE))
        time.open(incident("a", CRITICAL))
        time.passes(9 * MINUTE)
        time.update(incident("a", CRITICAL, summary="Worse"))
        time.passes(MINUTE)
        assert team.heard == ["opened a", "updated a", "reminder a"]

    def test_an_acknowledgement_ends_them_and_shows_in_the_message(self, start):
        team = Bot()
        time = start({"team": team})
        time.open(incident("a", CRITICAL))
        time.passes()
        time.ack("a")
        time.ack("a")
        time.restart()
        time.passes(3 * HOUR)
        assert team.heard == ["opened a", "updated a"]
        assert team.messages[-1].acknowledged

    def test_acknowledging_an_absorbed_incident_ends_those_of_the_one_that_absorbed_it(self, start):
        team = Webhook()
        time = start({"team": team})
        time.open(*absorbing(incident("a", CRITICAL), incident("b", CRITICAL)))
        time.passes()
        time.ack("b")
        time.passes(3 * HOUR)
        assert team.heard == ["opened a"]

    def test_a_rise_in_severity_clears_an_acknowledgement(self, start):
        team = Webhook()
        time = start({"team": team})
        time.open(incident("a"))
        time.ack("a")
        time.passes()
        time.update(incident("a", CRITICAL))
        time.passes(HOUR)
        assert team.heard == ["opened a", "escalated a", "reminder a"]

    @pytest.mark.parametrize(
        ("rule", "state", "reminds"),
        [("crash", None, False), ("crash", "RUNNING", True), ("non_finite", "FAILED", False)],
    )
    def test_they_end_with_the_job(self, start, rule, state, reminds):
        team = Person()
        time = start({"team": team})
        time.open(incident("a", CRITICAL, rule, job=state and JobState(id="7", state=state)))
        time.passes(HOUR)
        assert ("reminder a" in team.heard) is reminds


class TestAFlood:
    def test_five_at_once_are_told_singly_and_the_most_severe_first(self, start):
        team = Webhook()
        time = start({"team": team})
        time.open(*map(incident, "abcd"), incident("e", CRITICAL))
        time.passes()
        assert team.heard == [f"opened {name}" for name in "eabcd"]
        assert team.times == [0, 1, 2, 3, 4]

    def test_six_at_once_are_one_summary_with_no_wait(self, start):
        team = Webhook()
        time = start({"team": team})
        time.open(*map(incident, "abcde"), *crashes(1))
        time.passes()
        assert (team.heard, team.times) == (["summary job000 crashed (nccl), 5 runs diverged"], [0])
        assert team.messages[0].severity is CRITICAL
        assert team.messages[0].lines[:2] == ["job000: Loss rose (job000)", "a: Loss rose (a)"]

    def test_200_deaths_are_a_few_messages_that_name_them_while_machines_get_each(self, start):
        team, audit = Bot(), Machine()
        time = start({"team": team, "audit": audit})
        time.open(*crashes(200))
        time.passes()
        time.resolve(*(replace(crash, closure=Closure.RUN_ENDED) for crash in crashes(200)))
        time.passes(HOUR)
        assert team.heard == ["summary 100 runs crashed (nccl)"] * 2
        text = " ".join(line for message in team.messages for line in message.lines)
        assert all(crash.run in text for crash in crashes(200))
        assert len(audit.heard) == 400

    def test_what_was_summarised_gets_its_own_message_only_by_getting_worse(self, start):
        team = Bot()
        time = start({"team": team})
        time.open(*map(incident, "abcdef"))
        time.passes()
        time.update(incident("a", summary="A little worse"), incident("b", CRITICAL))
        time.passes()
        time.resolve(incident("b", CRITICAL), incident("c"), incident("d"))
        time.passes()
        assert team.heard[1:] == ["escalated b", "summary 2 runs diverged (resolved)", "resolved b"]
        assert team.messages[1].event == "opened"
        assert team.messages[3].receipt == {"ts": "2"}

    def test_edits_are_no_flood_and_give_way_to_an_alert(self, start):
        team = Bot()
        time = start({"team": team})
        for name in "abcdefg":
            time.open(incident(name))
            time.passes()
        time.resolve(*map(incident, "abcdefg"))
        time.passes(1)
        time.open(incident("z"))
        time.passes()
        assert team.heard[7:] == ["resolved a", "resolved b", "opened z", *(f"resolved {name}" for name in "cdefg")]

    def test_a_summary_of_escalations_still_leaves_each_message_up_to_date(self, start):
        team = Bot()
        time = start({"team": team})
        for name in "abcdef":
            time.open(incident(name))
            time.passes()
        time.update(*(incident(name, CRITICAL) for name in "abcdef"))
        time.passes()
        assert team.heard[6:] == ["summary 6 runs diverged", *(f"updated {name}" for name in "abcdef")]

    def test_reminders_that_fall_due_together_are_one_reminder(self, start):
        team = Webhook()
        time = start({"team": team})
        time.open(*(incident(name, CRITICAL) for name in "abcdef"))
        time.passes(HOUR)
        assert [message.reminder for message in team.messages] == [False, True]


class TestThePresentState:
    def test_an_incident_that_is_over_at_once_is_still_opened_and_then_resolved(self, start):
        team = Webhook()
        time = start({"team": team})
        time.open(incident("a"))
        time.resolve(incident("a", end_line=9, resolution="Back to normal"))
        time.passes()
        opening, resolution = team.messages
        assert team.heard == ["opened a", "resolved a"]
        assert (opening.incident.status, opening.incident.resolution) == ("open", "")
        assert resolution.incident.resolution == "Back to normal"

    def test_after_a_long_outage_history_is_one_summary(self, start):
        team = Webhook()
        time = start({"team": team})
        time.open(incident("known"))
        time.passes()
        team.error = SendError("down")
        time.open(incident("lasting"), incident("x"), incident("y"))
        for step in range(20):
            time.update(incident("lasting", CRITICAL, step=step), incident("known", step=step))
            time.passes(MINUTE)
        time.resolve(incident("x"), incident("y"), incident("known"))
        team.error = None
        time.passes(MINUTE)
        assert team.heard[1:] == ["opened lasting", "resolved known", "summary 2 runs diverged (resolved)"]
        assert team.messages[1].incident.step == 19


class TestQuietHours:
    night = QuietHours(start="22:00", end="08:00")

    def test_hold_all_but_the_critical_until_the_morning(self, start):
        team, audit = Webhook(), Machine()
        time = start({"team": team, "audit": audit}, quiet_hours=self.night)
        time.passes(11 * HOUR)
        time.open(incident("lasting"), incident("passing"), *crashes(1))
        time.passes(HOUR)
        time.resolve(incident("passing"))
        time.restart()
        time.passes(8 * HOUR - 1)
        assert team.heard == ["opened job000"]
        assert len(audit.heard) == 4
        assert time.withheld("lasting", "team") is WithheldReason.QUIET_HOURS
        time.passes()
        assert team.heard[1:] == ["opened lasting", "summary passing diverged (resolved)"]
        assert time.withheld("lasting", "team") is None

    def test_let_through_what_becomes_critical(self, start):
        team = Person()
        time = start({"team": team}, quiet_hours=QuietHours(start="11:00", end="13:00"))
        time.open(incident("a"))
        time.passes()
        time.update(incident("a", CRITICAL))
        time.passes()
        assert (team.heard, team.times) == (["opened a"], [10])


@pytest.mark.parametrize(("closure", "statuses"), [(None, ["resolved"]), (Closure.RUN_ENDED, ["open", "resolved"])])
def test_a_sink_that_edits_hears_once_of_what_came_and_went_unless_the_run_died_of_it(start, closure, statuses):
    bot = Bot()
    time = start({"bot": bot})
    time.open(incident("a"))
    time.resolve(incident("a", closure=closure))
    time.passes(HOUR)
    assert [message.incident.status for message in bot.messages] == statuses
    assert bot.messages[0].event == "opened"


def test_a_rule_of_any_name_is_told_by_its_traits(start):
    team = Webhook()
    time = start({"team": team}, notify_finished=True)
    death = incident("a", CRITICAL, "my_crash", cause=Cause.DISK, traits=Traits(deed="fell over", is_death=True))
    good_news = incident("b", INFO, "my_finish", traits=Traits(deed="converged", is_good_news=True))
    time.open(death, good_news, *map(incident, "cdef"))
    time.passes(2 * HOUR)
    time.resolve(good_news)
    time.passes()
    assert team.heard == ["summary a fell over (disk), 4 runs diverged, b converged"]


def test_the_console_gets_a_flood_as_summaries(start, capsys):
    console = ConsoleSink(Settings())
    time = start({"console": console})
    for crash in crashes(200):
        time.open(crash)
        time.passes(0.02)
    time.passes()
    shown = capsys.readouterr().out
    assert shown.count("🔴") < 25
    assert all(crash.run in shown for crash in crashes(200))
