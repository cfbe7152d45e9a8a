"""Checks checkpoints for alerts that are waiting to go out, so every request is answered in time."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from msgspec import Struct

from alerter.checkpoints.check import check
from alerter.host.disk import NO_ANSWER, Disk, why
from alerter.observations.checkpoints import Candidate, Check, Checks, Soundness

DEADLINE_S = 4.5  # so that an alert is never held for more than 5 s
_THOROUGH_SHARE = 0.5  # of that; afterwards only a sample of each checkpoint's files is read
MOST_CANDIDATES = 20
_MOST_THREADS = 16  # with those that are lost to a hung mount


class Checked(Struct, frozen=True):
    key: str
    checks: Checks


class _Request:
    def __init__(self, key: str, candidates: Sequence[Candidate], deadline: float) -> None:
        self.key, self.candidates, self.deadline = key, candidates, deadline
        self.results: list[Check] = []
        self.is_begun = self.is_answered = False


class Checker:
    def __init__(self, post: Callable[[Checked], None], deadline_s: float = DEADLINE_S) -> None:
        self._post, self._deadline_s = post, deadline_s
        self._disk = Disk()
        self._lock = threading.Lock()
        self._open: deque[_Request] = deque()  # by deadline
        self._waiting: deque[_Request] = deque()  # for a thread
        self._threads = 0

    def check(self, key: str, candidates: Sequence[Candidate]) -> None:
        """Candidates come newest first. Exactly one `Checked` is posted for each call, with the same key."""
        request = _Request(key, candidates[:MOST_CANDIDATES], time.monotonic() + self._deadline_s)
        with self._lock:
            if not self._open:
                _start(self._keep_deadlines)
            self._open.append(request)
            self._waiting.append(request)
            if self._threads < _MOST_THREADS:
                _start(self._work)
                self._threads += 1

    def _work(self) -> None:
        while request := self._take():
            finish_by = request.deadline - (1 - _THOROUGH_SHARE) * self._deadline_s
            for candidate in request.candidates:
                if request.is_answered:
                    break
                try:
                    result = check(self._disk, candidate, finish_by)
                except Exception as error:  # a fault of ours must not hold up the alert
                    result = _unchecked(candidate, why(error))
                request.results.append(result)
                if result.soundness in (Soundness.WHOLE, Soundness.UNCHECKED):
                    break
            self._answer(request)

    def _take(self) -> _Request | None:
        with self._lock:
            if not self._waiting:
                self._threads -= 1
                return None
            self._waiting[0].is_begun = True
            return self._waiting.popleft()

    def _keep_deadlines(self) -> None:
        while True:
            with self._lock:
                request = self._open[0]
            time.sleep(max(0.0, request.deadline - time.monotonic()))
            self._answer(request)
            with self._lock:
                self._open.popleft()
                if not request.is_begun:
                    self._waiting.remove(request)
                if not self._open:
                    return

    def _answer(self, request: _Request) -> None:
        with self._lock:
            if request.is_answered:
                return
            request.is_answered, results = True, list(request.results)
        is_settled = bool(results) and results[-1].soundness in (Soundness.WHOLE, Soundness.UNCHECKED)
        if not is_settled and len(results) < len(request.candidates):
            reason = f"{NO_ANSWER} in time" if request.is_begun else "too many checkpoints are being checked at once"
            results.append(_unchecked(request.candidates[len(results)], reason))
        self._post(Checked(request.key, Checks(tuple(results))))


def _unchecked(candidate: Candidate, reason: str) -> Check:
    return Check(path=candidate.path, step=candidate.step, soundness=Soundness.UNCHECKED, reason=reason)


def _start(work: Callable[[], None]) -> None:
    threading.Thread(target=work, name="checkpoint check", daemon=True).start()
