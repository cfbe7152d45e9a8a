import pytest
from msgspec.structs import asdict, replace

from alerter.model import Action, ActionStatus, Quote, Severity
from alerter.sinks.protocol import MessageRefusedError, SendError
from tests.sinks.examples import CRITICAL, ENDED, RESOLVED, SPIKE, bulletin, notification, sink


@pytest.fixture
def receipt(bot):
    return bot.send(notification())


def test_the_logs_lines_go_in_the_thread(slack, receipt):
    (parent,) = slack.parents
    (detail,) = slack.replies(parent)
    assert "1207 │" in detail.shown
    assert "1207 │" not in parent.shown
    assert not detail.broadcast


def test_an_update_edits_and_posts_nothing(slack, bot, receipt):
    worse = replace(SPIKE, summary="Loss jumped to 12", quotes=[Quote(1300, "loss 12")])
    bot.send(notification(worse, "updated", receipt=receipt))
    parent, detail = slack.messages
    assert parent.text.endswith("Loss jumped to 12")
    assert parent.payload["parse"] == "none"
    assert "1300 │ loss 12" in detail.shown


def test_an_escalation_is_broadcast_and_what_it_absorbed_is_shown_once(slack, bot, receipt):
    receipt = bot.send(notification(CRITICAL, "updated", escalated=True, receipt=receipt))
    bot.send(notification(CRITICAL, "updated", receipt=receipt))
    parent, _, absorbed, escalation = slack.messages
    assert parent.text.startswith("🔴 Critical")
    assert (absorbed.text, absorbed.broadcast) == ("Also: Loss is NaN since step 1210 (non_finite, critical)", False)
    assert (escalation.thread_ts, escalation.broadcast) == (parent.ts, True)
    assert "<@U0ADA>" in escalation.live


def test_a_reminder_is_broadcast_with_the_command_that_ends_reminders(slack, bot):
    receipt = bot.send(notification(CRITICAL))
    bot.send(notification(CRITICAL, "updated", reminder=True, after_s=1800, receipt=receipt))
    assert slack.messages[-1].broadcast
    assert slack.messages[-1].text.startswith("🔴 Still critical after 30 min")
    assert "alerter ack 7f3a9c01de" in slack.messages[-1].shown


def test_an_action_is_announced_on_the_message_and_its_outcome_is_a_reply(slack, bot):
    planned = Action("requeue", ActionStatus.PLANNED, "Job 4242 will be requeued.")
    receipt = bot.send(notification(replace(SPIKE, action=planned)))
    assert planned.text in slack.parents[0].shown
    done = replace(SPIKE, action=Action("requeue", ActionStatus.DONE, "Job 4242 was requeued."))
    for _ in range(2):
        receipt = bot.send(notification(done, "updated", action_news=True, receipt=receipt))
    assert [reply.text for reply in slack.replies(slack.parents[0])[1:]] == ["Job 4242 was requeued."]


def test_an_acknowledgement_shows_on_the_message(slack, bot, receipt):
    bot.send(notification(SPIKE, "updated", acknowledged=True, receipt=receipt))
    assert "acknowledged" in slack.parents[0].shown


@pytest.mark.parametrize(("incident", "mark", "replies"), [(RESOLVED, "✅ Resolved", 2), (ENDED, "⚫ Ended", 1)])
def test_the_end_marks_the_message_and_disturbs_nobody(slack, bot, receipt, incident, mark, replies):
    bot.send(notification(incident, "resolved", receipt=receipt))
    (parent,) = slack.parents
    assert parent.text.startswith(mark)
    assert [reply.broadcast for reply in slack.replies(parent)] == [False] * replies


@pytest.mark.parametrize("failing", range(3))
def test_a_retried_opening_repeats_no_post_even_after_a_restart(slack, bot, failing):
    slack.fail(503, skip=failing)
    with pytest.raises(SendError) as caught:
        bot.send(notification(CRITICAL))
    restarted = sink("slack", **asdict(bot.settings))
    restarted.send(notification(CRITICAL, receipt=caught.value.receipt or {}))
    assert [message.text.split()[0] for message in slack.messages] == ["🔴", "From", "Also:"]


@pytest.mark.parametrize("failing", range(3))
def test_a_retried_escalation_is_broadcast_once(slack, bot, receipt, failing):
    slack.fail("ratelimited", skip=failing)
    with pytest.raises(SendError) as caught:
        bot.send(notification(CRITICAL, "updated", escalated=True, receipt=receipt))
    bot.send(notification(CRITICAL, "updated", escalated=True, receipt=caught.value.receipt))
    assert [message.broadcast for message in slack.messages] == [False, False, False, True]


@pytest.mark.parametrize(
    ("error", "method"),
    [
        ("message_not_found", "chat.update"),
        ("edit_window_closed", "chat.update"),
        ("cant_update_message", "chat.update"),
        ("cannot_reply_to_message", "chat.postMessage"),
    ],
)
def test_a_message_that_is_gone_is_posted_afresh(slack, bot, receipt, error, method):
    slack.fail(error, method=method)
    receipt = bot.send(notification(CRITICAL, "updated", escalated=True, receipt=receipt))
    _, fresh = slack.parents
    assert fresh.text.startswith("🔴 Critical")
    assert receipt["ts"] == fresh.ts


def test_a_deleted_reply_is_replaced_under_the_same_parent(slack, bot, receipt):
    slack.messages.pop()
    bot.send(notification(replace(SPIKE, quotes=[Quote(1300, "loss 12")]), "updated", receipt=receipt))
    (parent,) = slack.parents
    assert "loss 12" in slack.replies(parent)[0].shown


def test_an_incident_follows_the_config_to_another_channel(slack, receipt):
    moved = sink("slack", token=slack.token, channel=slack.channel, api_url=slack.api_url)
    moved.send(notification(CRITICAL, "updated", escalated=True, receipt=receipt))
    assert len(slack.parents) == 2


def test_a_small_change_to_what_a_summary_told_makes_no_message(slack, bot):
    assert bot.send(notification(event="updated")) is None
    assert not slack.requests


def test_the_posts_of_one_notification_keep_to_slacks_rate(slack, bot):
    slack.spacing_s = bot.spacing_s = 0.1
    bot.send(notification(CRITICAL))
    assert len(slack.messages) == 3


def test_a_group_is_one_message_that_is_edited_and_broadcasts_its_escalation(slack, bot):
    receipt = bot.send_bulletin(bulletin(2))
    receipt = bot.send_bulletin(bulletin(14, event="updated", receipt=receipt))
    assert [message.text for message in slack.messages] == ["🟠 Warning · 14 of 60 runs diverged"]
    bot.send_bulletin(bulletin(14, event="updated", severity=Severity.CRITICAL, escalated=True, receipt=receipt))
    assert [message.broadcast for message in slack.messages] == [False, True]


def test_the_chart_goes_in_the_thread(slack, bot, receipt):
    bot.send_chart(b"picture", SPIKE, receipt)
    (upload,) = slack.uploads
    assert (upload.data, upload.thread_ts, upload.shared) == (b"picture", slack.parents[0].ts, True)


def test_an_app_that_may_not_upload_loses_only_the_chart(slack, bot, receipt):
    slack.scopes.remove("files:write")
    with pytest.raises(MessageRefusedError, match="files:write"):
        bot.send_chart(b"picture", SPIKE, receipt)


def test_what_was_over_before_it_could_be_told_is_one_post(slack, bot):
    bot.send(notification(RESOLVED, "opened"))
    (post,) = slack.messages
    assert post.text.startswith("✅ Resolved · llama-sft: Loss is back at 2.3. Was: Loss jumped")
    assert "1207 │" in post.shown


@pytest.mark.parametrize("error", ["restricted_action_thread_locked", "restricted_action_non_threadable_channel"])
def test_where_replies_are_closed_the_message_is_still_edited_and_an_escalation_goes_to_the_channel(slack, bot, error):
    slack.reply_error = error
    receipt = bot.send(notification())
    receipt = bot.send(notification(replace(CRITICAL, quotes=[]), "updated", escalated=True, receipt=receipt))
    bot.send(notification(replace(RESOLVED, quotes=SPIKE.quotes[:1]), "resolved", receipt=receipt))
    assert [message.text.partition(" · ")[0] for message in slack.messages] == ["✅ Resolved", "🔴 Now critical"]
