"""Requests to Slack through slack-sdk, and what each of its errors means.

Nothing is retried here, except that refused blocks are sent again as text. The SDK's own retry is off, since it posts
twice when an answer is lost. No error holds the token or the webhook's URL.
"""

import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.client import HTTPException
from typing import Any, TypeVar

# Not imported lazily: two sinks' threads importing the SDK at once trip over its circular imports.
from slack_sdk import WebClient, WebhookClient
from slack_sdk.errors import SlackApiError, SlackClientError

from alerter.sinks import http
from alerter.sinks.protocol import MessageRefusedError, SendError, SinkRefusedError, UncertainSendError
from alerter.sinks.slack.layout import SlackMessage

_TIMEOUT_S = 15  # for each socket operation; giving up sooner on a slow Slack would risk posting twice
_NO_AUTO_LINKS = {"parse": "none", "unfurl_links": False, "unfurl_media": False}

# The SDK logs errors in words that we do not control. A logger outside the hierarchy keeps them out of our log.
_SILENT_LOGGER = logging.Logger("slack_sdk", logging.CRITICAL + 1)

_NEW_TOKEN = "copy the Bot User OAuth Token from the app's OAuth & Permissions page"
_NEW_WEBHOOK = "make a new one on the app's Incoming Webhooks page"
_NEEDS_FIXING = {
    "invalid_auth": f"Slack does not accept the token: {_NEW_TOKEN}",
    "not_authed": f"Slack saw no token: {_NEW_TOKEN}",
    "not_allowed_token_type": f"that is not a bot token: {_NEW_TOKEN}",
    "token_revoked": f"the token was revoked: reinstall the app, and {_NEW_TOKEN}",
    "token_expired": f"the token has expired: use an app without token rotation, and {_NEW_TOKEN}",
    "account_inactive": f"the app was removed from the workspace: reinstall it, and {_NEW_TOKEN}",
    "missing_scope": "the app lacks a scope: give it chat:write and files:write, and reinstall it",
    "channel_not_found": "Slack finds no such channel: check its ID, and if it is private, /invite the app to it",
    "not_in_channel": "the bot is not in that channel: type /invite @alerter there",
    "is_archived": "the channel is archived: unarchive it, or choose another",
    "channel_is_archived": f"the webhook's channel is archived: unarchive it, or {_NEW_WEBHOOK}",
    "restricted_action": "the workspace does not let the app post in that channel: ask a Slack admin",
    "restricted_action_read_only_channel": "the channel is read-only: let the app post there, or choose another",
    "restricted_action_thread_only_channel": "the channel takes only replies: choose another",
    "team_access_not_granted": "the app is not installed in that channel's workspace: ask a Slack admin",
    "ekm_access_denied": "an administrator has suspended posting: ask a Slack admin",
    "action_prohibited": "the workspace does not let this webhook post: ask a Slack admin",
    "no_service": f"the webhook was removed or its URL is wrong: {_NEW_WEBHOOK}",
    "invalid_token": f"the webhook was revoked or its URL is wrong: {_NEW_WEBHOOK}",
}
_BAD_BLOCKS = ("invalid_blocks", "invalid_blocks_format", "invalid_payload", "msg_blocks_too_long", "msg_too_long")
_GONE = ("message_not_found", "edit_window_closed", "cant_update_message", "cannot_reply_to_message")
_NO_REPLIES = ("restricted_action_thread_locked", "restricted_action_non_threadable_channel")
_NOT_NOW = ("service_unavailable", "request_timeout", "org_login_required", "team_added_to_org", "rollup_error")
_TOO_FAST = ("ratelimited", "rate_limited")

_Answer = TypeVar("_Answer")


class MessageGoneError(MessageRefusedError):
    """The message to be edited or replied to was deleted, or is closed to that."""


class RepliesClosedError(MessageRefusedError):
    """The thread is locked, or the channel has no threads."""


class _BadBlocksError(MessageRefusedError):
    """Slack refuses the message's form or size."""


class Webhook:
    def __init__(self, url: str) -> None:
        self._client = WebhookClient(url.strip(), timeout=_TIMEOUT_S, retry_handlers=[], logger=_SILENT_LOGGER)
        self.host = http.host_of(url)

    def post(self, message: SlackMessage) -> None:
        _with_fallback(self._send, message)

    def _send(self, content: dict[str, Any]) -> None:
        with _translated_errors(self.host):
            response = self._client.send_dict(content | _NO_AUTO_LINKS)
        if not 200 <= response.status_code < 300:
            raise _failure(self.host, response.status_code, response.body.strip(), response.headers)
        if (complaint := _complaint(response.body.strip())) is not None:
            raise _failure(self.host, 200, complaint, response.headers)


class Bot:
    def __init__(self, token: str, channel: str, api_url: str) -> None:
        self._client = WebClient(token, api_url.strip(), timeout=_TIMEOUT_S, retry_handlers=[], logger=_SILENT_LOGGER)
        self.channel = channel
        self.host = http.host_of(api_url)

    def post(self, message: SlackMessage, channel: str, **placement: str | bool) -> tuple[str, str]:
        """Returns the channel's ID, which edits and uploads need in place of its name, and the message's `ts`."""
        answer = self._call("chat.postMessage", message, {"channel": channel, **placement, **_NO_AUTO_LINKS})
        return answer.get("channel", channel), answer.get("ts", "")

    def edit(self, message: SlackMessage, channel: str, ts: str) -> None:
        # Without an empty list, an edit that falls back to text would leave the old blocks showing.
        self._call("chat.update", message, {"channel": channel, "ts": ts, "parse": "none", "blocks": []})

    def upload(self, png: bytes, channel: str, thread_ts: str, *, filename: str, title: str) -> None:
        with _translated_errors(self.host):
            self._client.files_upload_v2(
                file=png, filename=filename, title=title, alt_txt=title, channel=channel, thread_ts=thread_ts
            )

    def _call(self, method: str, message: SlackMessage, arguments: dict[str, Any]) -> Any:
        def send(content: dict[str, Any]) -> Any:
            with _translated_errors(self.host):
                return self._client.api_call(method, json=arguments | content)

        return _with_fallback(send, message)


def _complaint(body: str) -> str | None:
    """None if a webhook's 2xx answer means success. A proxy's login page comes with status 200 too.

    Slack answers `ok`. Workflow Builder and the services that imitate Slack answer nothing, `1`, or JSON of their own.
    """
    try:
        answer = json.loads(body)
    except (ValueError, RecursionError):
        return None if body.lower() in ("", "ok", "accepted", "success") else body
    if isinstance(answer, dict) and (answer.get("error") or False in (answer.get("ok"), answer.get("success"))):
        return str(answer.get("error"))
    return None


def _with_fallback(send: Callable[[dict[str, Any]], _Answer], message: SlackMessage) -> _Answer:
    if message.blocks:
        try:
            return send({"text": message.text, "blocks": message.blocks})
        except _BadBlocksError:
            pass
    return send({"text": message.short_text})


@contextmanager
def _translated_errors(host: str) -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        response = error.response
        code = response.data.get("error") if isinstance(response.data, dict) else None
        raise _failure(host, response.status_code, str(code or ""), response.headers) from None
    except (OSError, HTTPException, UnicodeError, SlackClientError) as error:
        raise http.unreachable(host, error) from None


def _failure(host: str, status: int, code: str, headers: Mapping[str, str]) -> SendError:
    if code in _NEEDS_FIXING:
        return SinkRefusedError(f"{_NEEDS_FIXING[code]} ({code})")
    if code in _BAD_BLOCKS:
        return _BadBlocksError(f"Slack refuses the message ({code})")
    if code in _GONE:
        return MessageGoneError(f"the incident's message is gone from Slack ({code})")
    if code in _NO_REPLIES:
        return RepliesClosedError(f"Slack takes no replies to the incident's message ({code})")
    if code in _TOO_FAST or status == 429:
        return SendError("Slack asks for fewer messages (rate limited)", retry_after=http.retry_after(headers))
    if status != 200:
        return http.refusal(host, status, headers)
    if re.fullmatch(r"[a-z_]{1,60}", code):
        failure = SendError if code in _NOT_NOW else UncertainSendError
        return failure(f"Slack could not take the message ({code})", retry_after=http.retry_after(headers))
    return UncertainSendError(f"the answer from {host} is not Slack's: is a proxy asking for a login?")
