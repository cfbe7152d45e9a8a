"""Decides when a failing sink is next tried, and when its failure is reported. Times are monotonic."""

import math
import random

from msgspec import Struct

from alerter.sinks.protocol import MessageRefusedError, SendError, SinkRefusedError

FIRST_DELAY_S = 1.0
MAX_DELAY_S = 30.0  # also the longest that an alert waits once its sink is back
HOLD_S = 60.0  # between tries of a sink that refuses, since inviting the bot to its channel needs no reload
LASTING_S = 120.0  # shorter failures are common, and are not reported


class SinkHealth(Struct, frozen=True):
    name: str
    queued: int
    failing: str | None
    lasting: bool  # it has lasted long enough, or is serious enough, to be reported
    loss: str | None = None  # why it has recently lost a message


class RetryState:
    """One sink's recent failures.

    An exception that is not a SendError is a bug in a plugin, caused either by the message or by the sink's state. So
    that message goes last, and is given up only if it raises again after another message has got through.
    """

    def __init__(self) -> None:
        self.not_before = -math.inf
        self.suspects: set[str] = set()  # the subjects that raised since the last success
        self._raised_before: set[str] = set()
        self._backoff_s = FIRST_DELAY_S
        self.failing: str | None = None
        self._failing_since = math.inf
        self.lasting = False
        self._is_held = False

    def succeeded(self, subjects: set[str]) -> None:
        self._raised_before = (self._raised_before | self.suspects) - subjects
        self.suspects = set()
        self._backoff_s = FIRST_DELAY_S
        self.failing, self._failing_since, self.lasting = None, math.inf, False
        self._is_held = False

    def release(self) -> None:
        """Retry a refusing sink now, since the cause may have been fixed."""
        if self._is_held:
            self.not_before = -math.inf

    def failed(self, error: BaseException, reason: str, subjects: set[str], now: float, wait_s: float) -> bool:
        """True if the message is to be tried again. `wait_s` is how long it has to wait, whatever the backoff."""
        raised = not isinstance(error, SendError)
        is_poison = raised and (not subjects or subjects & self._raised_before)  # a digest gets only one chance
        if is_poison or isinstance(error, MessageRefusedError):
            self.succeeded(subjects)
            return False
        if raised:
            self.suspects |= subjects
        self.not_before = now + self._delay_s(error)
        self.failing, self._failing_since = reason, min(self._failing_since, now)
        self._is_held = isinstance(error, SinkRefusedError)
        needs_a_person = raised or self._is_held
        self.lasting |= needs_a_person or max(self.not_before, now + wait_s) - self._failing_since >= LASTING_S
        return True

    def _delay_s(self, error: BaseException) -> float:
        if isinstance(error, SinkRefusedError):
            return HOLD_S
        # jitter, so that daemons that failed together do not retry together
        backoff_s = random.uniform(self._backoff_s / 2, self._backoff_s)
        self._backoff_s = min(2 * self._backoff_s, MAX_DELAY_S)
        return backoff_s
