import logging
import traceback
from pathlib import Path

import pytest
import yaml

from alerter.sinks.protocol import MessageRefusedError, SendError, SinkRefusedError, UncertainSendError
from tests.sinks.examples import SPIKE, notification, sink
from tests.slack_server import WEBHOOK_PATH

RETRIED = (500, 503, 429, "ratelimited", "rate_limited", "service_unavailable", "request_timeout")
HELD = (
    *("invalid_auth", "token_revoked", "token_expired", "account_inactive", "missing_scope"),
    *("channel_not_found", "not_in_channel", "is_archived", "restricted_action"),
)


def failure(of):
    with pytest.raises(SendError) as caught:
        of.send(notification())
    return caught.value


@pytest.mark.parametrize("error", RETRIED)
def test_passing_problem_is_left_to_notify_to_retry(slack, either, error):
    slack.fail(error)
    assert type(failure(either)) is SendError
    assert len(slack.requests) == 1


@pytest.mark.parametrize("error", [504, "fatal_error", "never_heard_of_it", "login_page"])
def test_an_answer_that_settles_nothing_is_uncertain(slack, bot, error):
    slack.fail(error)
    assert type(failure(bot)) is UncertainSendError


@pytest.mark.parametrize(
    "answer", ["", "OK\n", "1", '{"ok":true}', '{"success":true}', '{"result":"success","msg":""}', '{"name":"m/1"}']
)
def test_the_answers_of_workflow_builder_and_of_slacks_imitators_are_deliveries(slack, webhook, answer):
    slack.webhook_answer = answer
    webhook.send(notification())
    assert len(slack.messages) == 1


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        ('{"ok":false,"error":"invalid_token"}', SinkRefusedError),
        ('{"success":false}', UncertainSendError),
        ("<html>Sign in</html>", UncertainSendError),
    ],
)
def test_not_every_answer_with_status_200_is_a_delivery(slack, webhook, answer, kind):
    slack.webhook_answer = answer
    assert type(failure(webhook)) is kind


@pytest.mark.parametrize("error", HELD)
def test_what_a_person_must_fix_holds_a_bot(slack, bot, error):
    slack.fail(error)
    refusal = failure(bot)
    assert type(refusal) is SinkRefusedError
    assert str(refusal).endswith(f"({error})")


@pytest.mark.parametrize("error", ["action_prohibited", "no_service", "channel_not_found", "channel_is_archived", 404])
def test_what_a_person_must_fix_holds_a_webhook(slack, webhook, error):
    slack.fail(error)
    assert type(failure(webhook)) is SinkRefusedError


def test_retry_after_is_passed_on(slack, either):
    slack.fail("ratelimited", retry_after=17)
    assert failure(either).retry_after == 17


def test_a_lost_answer_is_not_posted_again_behind_our_back(slack, either):
    slack.fail("lost_answer")
    assert type(failure(either)) is UncertainSendError
    assert len(slack.messages) == 1


@pytest.mark.parametrize("error", ["invalid_blocks", "msg_blocks_too_long", "msg_too_long", "invalid_payload"])
def test_refused_blocks_are_sent_again_as_text(slack, either, error):
    slack.fail(error)
    either.send(notification())
    assert not slack.messages[0].blocks
    assert SPIKE.advice in slack.messages[0].text


def test_an_edit_that_falls_back_to_text_leaves_no_stale_blocks(slack, bot):
    receipt = bot.send(notification())
    slack.fail("invalid_blocks")
    bot.send(notification(event="updated", receipt=receipt))
    assert slack.parents[0].blocks == []


def test_a_message_refused_as_text_too_is_given_up(slack, either):
    slack.fail("invalid_payload", times=2)
    assert isinstance(failure(either), MessageRefusedError)


@pytest.mark.parametrize("error", ["login_page", "lost_answer", "invalid_auth", 404, 500])
def test_our_secrets_are_in_no_error_traceback_or_log(slack, either, error, caplog):
    caplog.set_level(logging.DEBUG)
    slack.fail(error)
    told = "".join([*traceback.format_exception(failure(either)), caplog.text, either.describe()])
    assert slack.token not in told
    assert WEBHOOK_PATH not in told


def test_an_unreachable_slack_is_named_by_its_host(dead_url):
    refusal = failure(sink("slack", webhook_url=dead_url + WEBHOOK_PATH))
    assert type(refusal) is SendError  # it has surely not arrived
    assert str(refusal) == f"cannot reach {dead_url.removeprefix('http://')}: Connection refused"


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({}, "either webhook_url, or token and channel"),
        ({"webhook_url": "http://localhost/", "token": "xoxb-1"}, "either webhook_url"),
        ({"webhook_url": "T0/B0/secret"}, "must be an http"),
        ({"webhook_url": "http://localhost/", "channel": "C1"}, "channel needs a token"),
        ({"token": "xoxb-1"}, "needs a channel"),
        ({"token": "xoxb-1\n2", "channel": "C1"}, "Bot User OAuth Token"),
        ({"webhook_url": "http://localhost/", "mention": ["@ada"]}, "Copy member ID"),
        ({"webhook_url": "http://localhost/", "owners": {"ada": "Ada"}}, "Copy member ID"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, complaint):
    with pytest.raises(ValueError, match=complaint):
        sink("slack", **settings)


def test_the_manifest_asks_for_just_the_scopes_that_are_used(slack, bot):
    manifest = yaml.safe_load((Path(__file__).parents[3] / "slack" / "manifest.yaml").read_text())
    assert manifest["oauth_config"]["scopes"] == {"bot": sorted(slack.scopes)}
    bot.send_chart(b"picture", SPIKE, bot.send(notification()))
    assert slack.uploads[0].shared
