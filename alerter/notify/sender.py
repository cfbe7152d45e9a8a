"""Sends one sink's messages, one at a time and on its own thread, so that a slow sink delays nothing else.

Only `_send` runs on that thread. Everything else runs on the core's.
"""

import logging
from collections.abc import Callable, Collection
from concurrent.futures import Future
from functools import partial

import msgspec

from alerter import figures
from alerter.notify.chart_sender import ChartSender
from alerter.notify.retry import LASTING_S, RetryState, SinkHealth
from alerter.notify.sink_queue import OutgoingMessage, SinkQueue
from alerter.notify.worker import Worker
from alerter.sinks.protocol import Bulletin, Notification, Receipt, SendError, Sink, UncertainSendError
from alerter.sinks.text import clip, mask, printable

log = logging.getLogger(__name__)

_MAX_REASON_LENGTH = 300  # characters: an exception may quote a whole response


class PendingSend(msgspec.Struct, frozen=True):
    sink: Sink  # a reload may have replaced it since
    outgoing: OutgoingMessage
    started_at: float
    result: Future[Receipt | None]


class SinkSender:
    def __init__(
        self, queue: SinkQueue, secrets: Collection[str], chart_sender: ChartSender, wake: Callable[[], None]
    ) -> None:
        self.queue = queue
        self._secrets = secrets
        self.pending: PendingSend | None = None
        self._chart_sender = chart_sender
        self._wake = wake
        self._retry = RetryState()
        self._worker = Worker(f"sink-{queue.name}")

    def reconfigure(self, queue: SinkQueue, secrets: Collection[str]) -> None:
        """Apply a reload. A refusing sink is retried at once, and one whose settings changed starts with no backoff."""
        if _configuration(queue.sink) != _configuration(self.queue.sink):
            self._retry = RetryState()
        self._retry.release()
        queue.resume()
        if queue.sink is not self.queue.sink:
            self._worker.submit(partial(_close, self.queue.sink))  # once its last send has returned
        self.queue = queue
        self._secrets = {*self._secrets, *secrets}  # the send in flight may yet fail with an old one

    def collect_result(self, now: float, wall: float) -> bool:
        """Process the result of the pending send. True if it had finished."""
        if not self.pending or not self.pending.result.done():
            return False
        outgoing, result = self.pending.outgoing, self.pending.result
        self.pending = None
        self._retry.not_before = now + self.queue.sink.spacing_s
        if error := result.exception():
            self._failed(outgoing, error, now, wall)
        else:
            self._retry.succeeded(outgoing.subjects)
            self.queue.delivered(outgoing, result.result(), wall)
            self.queue.resume()
            self._chart_sender.send_chart_for(self.queue.sink, outgoing.message, result.result(), self._secrets)
        return True

    def start_send(self, now: float, wall: float) -> float | None:
        """Start the next send, if one is due. Returns when to call again, or None if only a new event can matter."""
        if self.pending or not self.queue.has_pending:
            return None
        if (wait_s := max(self._retry.not_before - now, self.queue.state.retry_wait_s(wall))) > 0:
            return max(self._retry.not_before, now + wait_s)
        postponed = self.queue.state.postponed(wall)
        if self.queue.is_slow_to_draft:  # so a draft that the sink declines is paced like one that is sent
            self._retry.not_before = now + self.queue.sink.spacing_s
        if outgoing := self.queue.next_message(wall, self._retry.suspects, postponed):
            sink = self.queue.sink
            self.pending = PendingSend(sink, outgoing, now, self._worker.submit(partial(_send, sink, outgoing.message)))
            self.pending.result.add_done_callback(lambda _: self._wake())
            return None
        to_next_minute_s = 60 - wall % 60  # when quiet hours may end
        return now + min([to_next_minute_s, *postponed.values()]) if self.queue.outbox else None

    def health(self, now: float, wall: float) -> SinkHealth:
        failing, lasting = self._retry.failing, self._retry.lasting
        if self.pending and now - self.pending.started_at >= LASTING_S:
            failing, lasting = f"no answer in over {figures.duration(LASTING_S)}", True
        return SinkHealth(self.queue.name, len(self.queue.outbox), failing, lasting, self.queue.state.recent_loss(wall))

    def close(self) -> None:
        if self.pending and self.pending.sink is not self.queue.sink:
            _close(self.pending.sink)
        _close(self.queue.sink)
        self._worker.close()

    def _failed(self, outgoing: OutgoingMessage, error: BaseException, now: float, wall: float) -> None:
        if isinstance(error, SendError) and error.receipt:
            self.queue.partly_delivered(outgoing, error.receipt, wall)
            if outgoing.message.event == "opened":  # its next try is an update, which gets no chart
                self._chart_sender.send_chart_for(self.queue.sink, outgoing.message, error.receipt, self._secrets)
        reason = _explain(error, self._secrets)
        state = self.queue.state
        if not self._retry.failing:
            log.warning("sink %s failed: %s", self.queue.name, reason)
        if isinstance(error, SendError) and error.retry_after:
            state.note_retry_after(error.retry_after, wall)
        if isinstance(error, UncertainSendError):
            self.queue.assume_delivered(outgoing, state.note_uncertain(outgoing.subjects, wall), reason, wall)
        wait_s = max([state.retry_wait_s(wall), *state.postponed(wall).values()])
        if not self._retry.failed(error, reason, outgoing.subjects, now, wait_s):
            self.queue.undeliverable(outgoing, reason, wall)


def _configuration(sink: Sink) -> tuple[object, ...]:
    return type(sink).__qualname__, getattr(sink, "settings", None)  # a plugin need not keep them


def _send(sink: Sink, message: Notification | Bulletin) -> Receipt | None:
    receipt = sink.send(message) if isinstance(message, Notification) else sink.send_bulletin(message)
    try:
        return msgspec.convert(receipt, Receipt)
    except msgspec.ValidationError:  # the message went out; but what a plugin hands back has to be storable
        return None


def _close(sink: Sink) -> None:
    try:
        sink.close()
    except (Exception, SystemExit) as error:  # a plugin may raise anything, and its text may hold a secret
        log.warning("closing a %s sink raised %s", sink.name, type(error).__name__)


def _explain(error: BaseException, secrets: Collection[str]) -> str:
    text = str(error) if isinstance(error, SendError) else f"it raised {type(error).__name__}: {error}"
    return clip(mask(printable(text), secrets), _MAX_REASON_LENGTH)
