"""Prometheus Alertmanager, by its API v2.

Alertmanager forgets an alert that is not repeated, and its peers do not pass alerts on, so every open incident goes to
every peer again and again. One peer taking it is a delivery: the others catch up at the next repeat.
"""

import json
import logging
import re
import socket
import time
from typing import Any, ClassVar

from alerter import settings
from alerter.model import Incident
from alerter.settings import Secret
from alerter.sinks import http, wording
from alerter.sinks.payload import timestamp
from alerter.sinks.protocol import Notification, Receipt, SendError, Sink, UncertainSendError
from alerter.sinks.text import printable

_REPEAT_S = 60.0
_LIFETIME_S = 5 * _REPEAT_S  # outlasts a restart of the daemon, or a few lost repeats
_TIMEOUT_S = 5
_PATH = "/api/v2/alerts"

_log = logging.getLogger(__name__)


class AlertmanagerSink(Sink):
    name = "alertmanager"
    repeat_s = _REPEAT_S

    class Settings(settings.Settings, frozen=True, kw_only=True):
        ALIASES: ClassVar[dict[str, str]] = {"urls": "url"}

        url: list[Secret]  # every peer
        headers: dict[str, Secret] = {}

        def __post_init__(self) -> None:
            if not self.url:
                raise ValueError("url must name every peer, such as http://alertmanager:9093")
            for url in self.url:
                http.check_url("url", url)
            http.check_headers(self.headers)

    settings: Settings

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._failed_at: dict[str, float] = {}  # the peers that are down

    def describe(self) -> str:
        return f"Alertmanager at {', '.join(map(http.host_of, self.settings.url))}"

    def send(self, notification: Notification) -> Receipt:
        """The receipt is the alert's labels. They are its identity, so when they change the old alert is ended."""
        incident = notification.incident
        now = time.time()
        labels = _labels(incident)
        ends = {"endsAt": timestamp(now + _LIFETIME_S if incident.status == "open" else now)}
        common = {"annotations": _annotations(incident), "startsAt": timestamp(min(notification.opened_at, now))}
        alerts = [{"labels": labels, **common, **ends}]
        if notification.receipt and notification.receipt != labels:
            alerts.append({"labels": notification.receipt, **common, "endsAt": timestamp(now)})
        self._send_to_peers(alerts)
        return labels

    def _send_to_peers(self, alerts: list[dict[str, Any]]) -> None:
        body = json.dumps(alerts).encode()
        # A dead peer is tried once for each round of repeats, so that not every alert waits for its timeout.
        lately = time.monotonic() - _REPEAT_S
        recently_failed = [url for url in self.settings.url if self._failed_at.get(url, lately) > lately]
        errors = []
        for peers in ([url for url in self.settings.url if url not in recently_failed], recently_failed):
            outcomes = [self._send_to_peer(url, body) for url in peers]
            if None in outcomes:
                return
            errors += [error for error in outcomes if error]
        raise http.joined(errors)

    def _send_to_peer(self, url: str, body: bytes) -> SendError | None:
        endpoint = url.strip().rstrip("/").removesuffix(_PATH) + _PATH
        try:
            http.post_json(endpoint, body, self.settings.headers, _TIMEOUT_S)
        except SendError as error:
            if url not in self._failed_at and len(self.settings.url) > 1:
                _log.warning("an Alertmanager peer is missing alerts: %s", error)
            self._failed_at[url] = time.monotonic()
            return SendError(str(error)) if isinstance(error, UncertainSendError) else error  # a repeat does no harm
        self._failed_at.pop(url, None)
        return None


def _labels(incident: Incident) -> dict[str, str]:
    """Two daemons that read one log give the same labels, which lets Alertmanager merge their alerts."""
    own = {
        "alertname": incident.rule,
        "severity": incident.severity.value,
        "incident": incident.id,
        "run": wording.run_name(incident) if incident.run else "",
        "user": incident.job.user if incident.job else "",
        "instance": "" if incident.run else socket.gethostname(),
    }
    watched = {re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII): value for name, value in incident.labels.items()}
    return {name: value for labels in (watched, own) for name, value in labels.items() if value}


def _annotations(incident: Incident) -> dict[str, str]:
    """Whatever may change, or differ between two daemons, is here and not among the labels."""
    annotations = {
        "summary": f"{wording.run_name(incident)}: {wording.summary(incident)}",
        "description": "\n".join(f"{label}: {text}" if label else text for label, text in wording.details(incident)),
        "job_id": incident.job.id if incident.job else "",
        "absorbed_by": incident.absorbed_by or "",
        "cause": incident.cause or "",
    }
    if checkpoint := incident.checkpoint:
        annotations["checkpoint_step"] = "" if checkpoint.step is None else str(checkpoint.step)
        annotations["checkpoint_path"] = printable(checkpoint.path or "")
        annotations["checkpoint_checked"] = json.dumps(checkpoint.checked)
    return {name: value for name, value in annotations.items() if value}
