"""Draws and uploads charts on a separate thread, after their alerts, so that a chart never delays an alert."""

import logging
from collections.abc import Collection
from functools import partial

from alerter.model import Incident
from alerter.notify.charts import draw
from alerter.notify.worker import Worker
from alerter.sinks.protocol import Bulletin, Notification, Receipt, Sink
from alerter.sinks.text import mask

log = logging.getLogger(__name__)

MAX_WAITING = 20  # each costs a login node about a second of CPU


class ChartSender:
    def __init__(self) -> None:
        self._worker = Worker("charts")

    def send_chart_for(
        self, sink: Sink, message: Notification | Bulletin, receipt: Receipt | None, secrets: Collection[str]
    ) -> None:
        """Chart an opening or an escalation that has just been delivered."""
        if not sink.takes_charts or not isinstance(message, Notification) or not message.incident.plot:
            return
        is_alarm = message.incident.status == "open" and (message.event == "opened" or message.escalated)
        if is_alarm and self._worker.backlog < MAX_WAITING:
            self._worker.submit(partial(_draw_and_send, sink, message.incident, receipt or message.receipt, secrets))

    def close(self) -> None:
        self._worker.close()


def _draw_and_send(sink: Sink, incident: Incident, receipt: Receipt, secrets: Collection[str]) -> None:
    try:
        if png := draw(incident):
            sink.send_chart(png, incident, receipt)
    except (Exception, SystemExit) as error:
        log.warning("the chart of incident %s was not sent: %s", incident.id, mask(str(error), secrets))
