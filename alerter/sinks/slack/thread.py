"""An incident's message and its thread, as a bot keeps them.

One notification may take several requests. The receipt records each successful post and is attached to any error. The
one post that it does not record comes last, so a retry repeats nothing that Slack has confirmed.
"""

import time
import zlib
from collections.abc import Callable, Sequence

from alerter.model import Incident, Severity
from alerter.sinks import wording
from alerter.sinks.protocol import Bulletin, MessageRefusedError, Notification, Receipt, SendError, SinkRefusedError
from alerter.sinks.slack import layout
from alerter.sinks.slack.api import Bot, MessageGoneError, RepliesClosedError
from alerter.sinks.slack.layout import SlackMessage
from alerter.sinks.text import break_mentions_and_links


class SlackThread:
    """The receipt's keys:

    channel, ts    the parent message
    configured     the channel as the config named it then
    severity       the highest that the channel has been told of
    detail_ts      the reply that quotes the log; empty if the thread takes no replies
    detail_crc     of what that reply says
    stacks_ts      likewise, with stacks_crc, for the reply that shows the ranks' stacks
    action_done_ts and so on: likewise for each stage of an action that the thread has been told of
    absorbed       the ids of the related incidents that the thread shows
    """

    def __init__(self, bot: Bot, receipt: Receipt, spacing_s: float) -> None:
        self._bot = bot
        self._receipt = dict(receipt) if receipt.get("configured") == bot.channel else {}
        self._spacing_s = spacing_s
        self._has_posted = False

    def send(self, notification: Notification, pings: Sequence[str]) -> Receipt | None:
        incident = notification.incident

        def steps() -> None:
            if not self._receipt and incident.status == "resolved":
                self._sync_parent(layout.full(notification, pings), incident.severity)
                return
            is_new = self._sync_parent(layout.parent(notification, pings), incident.severity)
            self._sync_reply("detail", layout.detail(incident))
            self._sync_reply("stacks", layout.stacks(incident))
            self._sync_absorbed(incident)
            if is_new:
                return
            if notification.action_news and incident.action:
                self._sync_reply(f"action_{incident.action.status}", layout.action(incident))
            if incident.status == "open":
                self._broadcast(layout.brief(notification, pings), incident.severity, notification)
            elif notification.event == "resolved" and wording.deserves_new_message(notification):
                self._reply(layout.brief(notification, pings))

        return self._run(steps, notification)

    def send_bulletin(self, bulletin: Bulletin, pings: Sequence[str]) -> Receipt | None:
        def steps() -> None:
            is_new = self._sync_parent(layout.bulletin(bulletin, pings), bulletin.severity)
            if not is_new and bulletin.event != "resolved":
                self._broadcast(layout.bulletin_brief(bulletin, pings), bulletin.severity, bulletin)

        return self._run(steps, bulletin)

    def attach(self, png: bytes, incident: Incident) -> None:
        if not self._receipt:
            return
        title = break_mentions_and_links(f"{wording.run_name(incident)}: {wording.rule_name(incident)}")
        try:
            self._bot.upload(
                png, self._receipt["channel"], self._receipt["ts"], filename=f"{incident.id}.png", title=title
            )
        except SinkRefusedError as error:  # an app without files:write can still post alerts
            raise MessageRefusedError(str(error)) from None

    def _run(self, steps: Callable[[], None], message: Notification | Bulletin) -> Receipt | None:
        if not self._receipt and not wording.deserves_new_message(message):
            return None  # it was only in a summary, and a small update is not worth a message of its own
        try:
            try:
                steps()
            except MessageGoneError:
                if self._has_posted:
                    raise
                self._receipt = {}
                steps()
        except SendError as error:
            error.receipt = self._receipt or None
            raise
        return self._receipt

    def _sync_parent(self, parent: SlackMessage, severity: Severity) -> bool:
        """Post the parent or bring it up to date. True if it is new."""
        if self._receipt:
            self._bot.edit(parent, self._receipt["channel"], self._receipt["ts"])
            return False
        channel, ts = self._post(parent, self._bot.channel)
        self._receipt = {"channel": channel, "ts": ts, "configured": self._bot.channel, "severity": severity.value}
        return True

    def _sync_reply(self, name: str, reply: SlackMessage | None) -> None:
        """Post one of the thread's standing replies, or bring it up to date."""
        if reply is None:
            return
        ts_key, crc_key, crc = f"{name}_ts", f"{name}_crc", str(zlib.crc32(reply.short_text.encode()))
        if ts_key not in self._receipt:
            self._receipt[ts_key] = self._reply(reply)
        elif self._receipt[ts_key] and crc != self._receipt[crc_key]:
            try:
                self._bot.edit(reply, self._receipt["channel"], self._receipt[ts_key])
            except MessageGoneError:
                self._receipt[ts_key] = self._reply(reply)
        self._receipt[crc_key] = crc

    def _sync_absorbed(self, incident: Incident) -> None:
        shown = self._receipt.get("absorbed", "").split()
        if fresh := [related for related in incident.absorbed if related.id not in shown]:
            self._reply(layout.related(fresh))
            self._receipt["absorbed"] = " ".join(related.id for related in incident.absorbed)

    def _broadcast(self, brief: SlackMessage, severity: Severity, message: Notification | Bulletin) -> None:
        """Edits notify nobody, so what must be noticed is a reply that the channel sees too."""
        if message.reminder or severity > Severity(self._receipt["severity"]):
            if not self._reply(brief, reply_broadcast=True):
                self._post(brief, self._receipt["channel"])
            self._receipt["severity"] = severity.value

    def _reply(self, message: SlackMessage, **placement: bool) -> str:
        """The reply's `ts`, or nothing if the thread is closed. The parent, which is kept up to date, must then do."""
        try:
            return self._post(message, self._receipt["channel"], thread_ts=self._receipt["ts"], **placement)[1]
        except RepliesClosedError:
            return ""

    def _post(self, message: SlackMessage, channel: str, **placement: str | bool) -> tuple[str, str]:
        if self._has_posted:
            time.sleep(self._spacing_s)  # `notify` spaces notifications, but cannot see the posts within one
        posted = self._bot.post(message, channel, **placement)
        self._has_posted = True
        return posted
