"""Slack, by incoming webhook or by bot token.

A webhook can only post, so it gets an opening, escalations, reminders and a resolution. A bot keeps one message for
each incident up to date, and puts the rest in its thread.
"""

import re
from collections.abc import Iterable
from typing import ClassVar

from alerter import settings
from alerter.model import Incident, Severity
from alerter.settings import Secret
from alerter.sinks import http, wording
from alerter.sinks.protocol import Bulletin, Notification, Receipt, Sink
from alerter.sinks.slack import layout
from alerter.sinks.slack.api import Bot, Webhook
from alerter.sinks.slack.markup import mention
from alerter.sinks.slack.thread import SlackThread


class SlackSink(Sink):
    name = "slack"
    for_people = True
    spacing_s = 1.0  # Slack takes about one post a second in a channel

    class Settings(settings.Settings, frozen=True, kw_only=True):
        ALIASES: ClassVar[dict[str, str]] = {"url": "webhook_url"}

        webhook_url: Secret | None = None
        token: Secret | None = None
        channel: str | None = None
        api_url: str = "https://slack.com/api/"
        mention: list[str] = []  # pinged for whatever is critical
        owners: dict[str, str] = {}  # Slurm user -> Slack id, pinged when a job of theirs is critical

        def __post_init__(self) -> None:
            if (self.webhook_url is None) == (self.token is None):
                raise ValueError("a slack sink takes either webhook_url, or token and channel")
            if self.webhook_url is not None:
                http.check_url("webhook_url", self.webhook_url)
                if self.channel:
                    raise ValueError("a webhook posts to the channel that it was made for: channel needs a token")
            if self.token is not None:
                http.check_url("api_url", self.api_url)
                if not re.fullmatch(r"[!-~]+", self.token.strip()):
                    raise ValueError("token must be the app's Bot User OAuth Token, which begins with xoxb-")
                if not self.channel:
                    raise ValueError("token needs a channel to post in, such as C0123456789")
            for who in (*self.mention, *self.owners.values()):
                mention(who)

    settings: Settings

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._api = (
            Webhook(settings.webhook_url)
            if settings.webhook_url
            else Bot(settings.token or "", settings.channel or "", settings.api_url)
        )
        self.edits = self.takes_charts = isinstance(self._api, Bot)

    def describe(self) -> str:
        if isinstance(self._api, Bot):
            return f"Slack channel {self.settings.channel}, as a bot"
        return f"a Slack webhook at {self._api.host}"

    def wants(self, message: Notification | Bulletin) -> bool:
        return isinstance(self._api, Bot) or wording.deserves_new_message(message)

    def send(self, notification: Notification) -> Receipt | None:
        incident = notification.incident
        pings = self._pings([incident]) if _is_urgent(incident) and not notification.acknowledged else []
        if isinstance(self._api, Bot):
            return SlackThread(self._api, notification.receipt, self.spacing_s).send(notification, pings)
        in_full = notification.event == "opened" or notification.escalated
        self._api.post((layout.full if in_full else layout.brief)(notification, pings))
        return None

    def send_bulletin(self, bulletin: Bulletin) -> Receipt | None:
        is_urgent = bulletin.severity == Severity.CRITICAL and bulletin.event != "resolved"
        pings = self._pings(filter(_is_urgent, bulletin.incidents)) if is_urgent and bulletin.kind != "digest" else []
        if isinstance(self._api, Bot):
            return SlackThread(self._api, bulletin.receipt, self.spacing_s).send_bulletin(bulletin, pings)
        self._api.post(layout.bulletin(bulletin, pings))
        return None

    def send_chart(self, png: bytes, incident: Incident, receipt: Receipt) -> None:
        if isinstance(self._api, Bot):
            SlackThread(self._api, receipt, self.spacing_s).attach(png, incident)

    def _pings(self, incidents: Iterable[Incident]) -> list[str]:
        owners = (self.settings.owners.get(incident.job.user) for incident in incidents if incident.job)
        return list(dict.fromkeys(mention(who) for who in (*owners, *self.settings.mention) if who))


def _is_urgent(incident: Incident) -> bool:
    return incident.severity == Severity.CRITICAL and incident.status == "open"
