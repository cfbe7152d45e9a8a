"""E-mail, Discord, Teams, ntfy, PagerDuty and the rest, through Apprise.

Those take a title and a body and cannot edit, so they get what a Slack webhook gets. Of several destinations, one
taking a message is a delivery: a retry for a dead one would repeat it at the others, and hold up their next alerts.
"""

import logging
import re
from collections.abc import Iterable
from typing import Annotated, ClassVar

from msgspec import Meta

from alerter import settings
from alerter.model import Severity
from alerter.settings import Secret
from alerter.sinks import http, wording
from alerter.sinks.protocol import Bulletin, Notification, SendError, Sink, UncertainSendError
from alerter.sinks.text import break_mentions_and_links, clip

_TIMEOUT_S = 30
_TITLE_LENGTH = 200  # characters; most services take 250
_BULLETIN_LENGTH = 1800  # characters; Discord takes 2,000
_TYPES = {Severity.INFO: "info", Severity.WARNING: "warning", Severity.CRITICAL: "failure"}
_RESOLVED_TYPE = "success"
_HTTP_STATUS = re.compile(r"error=([345]\d\d)\b")  # how Apprise's services log a refusal
_UNANSWERED = re.compile(r"Socket Exception: .*(Read timed out|Connection aborted)")  # and an unanswered request

_log = logging.getLogger(__name__)


class AppriseSink(Sink):
    name = "apprise"
    for_people = True
    spacing_s = 1.0

    class Settings(settings.Settings, frozen=True, kw_only=True):
        ALIASES: ClassVar[dict[str, str]] = {"urls": "url"}

        url: Annotated[list[Secret], Meta(min_length=1)]

    settings: Settings

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._destinations = [_Destination(url) for url in settings.url]

    def describe(self) -> str:
        return f"{', '.join(destination.name for destination in self._destinations)}, through Apprise"

    def wants(self, message: Notification | Bulletin) -> bool:
        return wording.deserves_new_message(message)

    def send(self, notification: Notification) -> None:
        incident = notification.incident
        kind = _TYPES[incident.severity] if incident.status == "open" else _RESOLVED_TYPE
        self._notify(wording.headline(notification), [wording.problem_text(incident), *wording.body(incident)], kind)

    def send_bulletin(self, bulletin: Bulletin) -> None:
        kind = _RESOLVED_TYPE if bulletin.event == "resolved" else _TYPES[bulletin.severity]
        headline = wording.bulletin_headline(bulletin)
        lines = wording.bulletin_lines(bulletin, _BULLETIN_LENGTH) or [headline]
        if incident := wording.lone_incident(bulletin):
            lines += wording.body(incident)
        self._notify(headline, lines, kind)

    def _notify(self, title: str, lines: Iterable[str], kind: str) -> None:
        title, body = break_mentions_and_links(clip(title, _TITLE_LENGTH)), break_mentions_and_links("\n".join(lines))
        errors = [error for destination in self._destinations if (error := destination.send(title, body, kind))]
        if len(errors) == len(self._destinations):
            raise http.joined(errors)
        for error in errors:
            _log.warning("an Apprise destination missed an alert: %s", error)


class _Destination:
    def __init__(self, url: Secret) -> None:
        try:
            import apprise
        except ImportError:
            raise ValueError("this sink needs the apprise extra: install alerter again as alerter[apprise]") from None

        logger = logging.getLogger("apprise")
        logger.propagate = False  # its messages quote parts of the URL
        logger.setLevel(logging.DEBUG)  # only these say why a request failed
        service = apprise.Apprise.instantiate(url.strip())
        if service is None:
            raise ValueError("Apprise does not understand url: `apprise --details` lists its services and their URLs")
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:  # Apprise's default sends what does not fit as it is
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        self.name = str(service.service_name)
        self._apprise = apprise.Apprise(service)

    def send(self, title: str, body: str, kind: str) -> SendError | None:
        import apprise

        with self._apprise.notify(
            body, title, kind, body_format="text", timeout=_TIMEOUT_S, log_level=logging.DEBUG
        ) as result:
            if result:
                return None
            logs = list(result.logs())
            timed_out = result.status == apprise.AppriseResultStatus.TIMEOUT
        if timed_out or any(_UNANSWERED.match(entry.message) for entry in logs):
            return UncertainSendError(f"{self.name} did not answer")
        if status := _HTTP_STATUS.search(" ".join(entry.message for entry in logs if entry.level != "DEBUG")):
            return http.refusal(self.name, int(status[1]), {})
        return SendError(f"{self.name} did not take the message: `apprise -vv -b test URL` shows why")
