"""What a message holds, by either way of posting it."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from slack_sdk.models.blocks import Block

from alerter.model import Incident, Severity
from alerter.sinks.slack.markup import mention
from tests.sinks.examples import CRITICAL, ENDED, JOB, RESOLVED, SPIKE, bulletin, notification, saying

HOSTILE = "<!channel> <@U0BOSS> <#C0GENERAL> @here <https://phish.example|click> www.phish.example ``` &amp;"


def test_an_alert_says_all_that_is_known(slack, either):
    either.send(notification())
    assert slack.messages[0].text == "🟠 Warning · llama-sft: Loss jumped from 2.31 to 7.9"
    shown = "\n".join(message.shown for message in slack.messages)
    for part in (SPIKE.cost, SPIKE.before, SPIKE.advice, "1207 │ step 1200 | loss 7.90", "▁▁▁█", "4242 (sft)"):
        assert part in shown
    assert "alerter silence 7f3a9c01de --for 2h" in slack.messages[0].shown


def test_labels_show_in_an_alert_and_ping_nobody(slack, either):
    either.send(notification(replace(SPIKE, labels={"team": "pretraining", "owner": "<!channel>"})))
    assert "team=pretraining, owner=" in "\n".join(message.shown for message in slack.messages)
    assert not any(message.live for message in slack.messages)


@pytest.mark.parametrize(("team", "is_shown"), [("pretraining", True), ("evaluation", False)])
def test_a_message_about_many_runs_shows_their_labels_if_they_agree(slack, either, team, is_shown):
    either.send_bulletin(bulletin(incidents=[SPIKE, replace(SPIKE, id="2", labels={"team": team})]))
    assert ("team=" in slack.messages[0].shown) == is_shown


def test_the_barest_incident_is_a_valid_message(slack, either):
    either.send(notification(Incident(id="1", rule="daemon_health", severity=Severity.INFO, summary="")))
    assert len(slack.requests) == 1


def test_the_sdks_own_validators_accept_every_block(slack, either):
    either.send(notification(CRITICAL))
    for message in slack.messages:
        assert [block.to_dict()["type"] for block in Block.parse_all(message.blocks)] == [
            block["type"] for block in message.blocks
        ]


@pytest.mark.parametrize("refusals", [0, 1])
def test_log_text_pings_nobody_and_makes_no_link(slack, either, refusals):
    slack.fail("invalid_blocks", times=refusals)
    receipt = either.send(notification(saying(HOSTILE))) or {}
    either.send(notification(replace(saying(HOSTILE), status="resolved"), "resolved", receipt=receipt))
    either.send_bulletin(bulletin(title=HOSTILE, lines=[HOSTILE], incidents=[saying(HOSTILE)]))
    for message in slack.messages:
        assert "phish" in message.shown
        assert not message.live
        assert "<" not in message.text
        assert message.payload.items() >= {"parse": "none", "unfurl_links": False, "unfurl_media": False}.items()
        assert "link_names" not in message.payload


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(text=st.text(st.characters() | st.sampled_from('&<"\\@a'), max_size=4), times=st.sampled_from([1, 90, 3000]))
def test_no_text_takes_a_message_past_slacks_limits(slack, either, text, times):
    slack.requests.clear()
    slack.messages.clear()
    incident = replace(saying(text * times), severity=Severity.CRITICAL)
    either.send(notification(incident))
    either.send_bulletin(bulletin(title=text * times, lines=[text * times] * 40, incidents=[incident]))
    assert len(slack.requests) == len(slack.messages)


def test_a_long_bulletin_keeps_its_blocks_and_counts_the_rest(slack, either):
    either.send_bulletin(bulletin(500))
    (message,) = slack.messages
    assert message.blocks
    assert "more lines: see alerter status" in message.shown


def test_the_first_of_a_group_is_told_in_full(slack, either):
    either.send_bulletin(bulletin(1, incidents=[SPIKE]))
    assert SPIKE.advice in slack.messages[0].shown


@pytest.mark.parametrize(
    ("message", "pinged"),
    [
        (notification(CRITICAL), {"<@U0ADA>", "<!subteam^S0ONCALL>"}),
        (notification(replace(CRITICAL, job=replace(JOB, user="stranger"))), {"<!subteam^S0ONCALL>"}),
        (notification(CRITICAL, acknowledged=True), set()),
        (notification(replace(CRITICAL, status="resolved")), set()),
        (notification(SPIKE), set()),
    ],
)
def test_the_owner_is_pinged_only_while_it_is_critical(slack, either, message, pinged):
    either.send(message)
    assert slack.messages[0].live == pinged
    assert not any(reply.live for reply in slack.messages[1:])


def test_a_bulletin_pings_each_owner_of_a_critical_run_once(slack, either):
    incidents = [CRITICAL, CRITICAL, replace(SPIKE, job=replace(JOB, user="grace"))]
    either.send_bulletin(bulletin(severity=Severity.CRITICAL, incidents=incidents))
    assert slack.messages[0].text.endswith("diverged <@U0ADA> <!subteam^S0ONCALL>")


@pytest.mark.parametrize(
    ("who", "markup"),
    [("U0A1", "<@U0A1>"), ("<@W0A1>", "<@W0A1>"), ("S0A1", "<!subteam^S0A1>"), ("@here", "<!here>")],
)
def test_a_mention_may_be_spelled_as_slack_shows_it(who, markup):
    assert mention(who) == markup


@pytest.mark.parametrize(
    ("message", "wanted"),
    [
        (notification(), True),
        (notification(event="updated"), False),
        (notification(CRITICAL, "updated", escalated=True), True),
        (notification(CRITICAL, "updated", reminder=True), True),
        (notification(RESOLVED, "resolved"), True),
        (notification(ENDED, "resolved"), False),
        (bulletin(event="updated"), False),
        (bulletin(event="resolved", incidents=[RESOLVED, ENDED]), True),
        (bulletin(event="resolved", incidents=[ENDED]), False),
    ],
)
def test_a_webhook_wants_only_what_deserves_a_new_message_and_a_bot_everything(webhook, bot, message, wanted):
    assert webhook.wants(message) == wanted
    assert bot.wants(message)


def test_a_webhooks_resolution_is_brief(slack, webhook):
    webhook.send(notification(RESOLVED, "resolved", after_s=600))
    assert slack.messages[0].text.startswith("✅ Resolved after 10 min · llama-sft")
    assert RESOLVED.resolution in slack.messages[0].shown
    assert SPIKE.before not in slack.messages[0].shown
