"""What cannot be read at present."""

import logging
import time
from collections.abc import Callable

from alerter.tailing.reports import ReadProblem
from alerter.tailing.tailer import Tailer

log = logging.getLogger(__name__)


class Troubles:
    def __init__(self, tailer: Tailer, on_recovery: Callable[[str], None]) -> None:
        self._tailer = tailer
        self._on_recovery = on_recovery
        self._known: dict[str, ReadProblem] = {}

    def note(self, trouble: ReadProblem) -> None:
        was = self._known.pop(trouble.subject, None)
        if trouble.reason:
            self._known[trouble.subject] = trouble
            if trouble != was:
                log.warning("%s: %s" if trouble.absent else "cannot read %s: %s", trouble.subject, trouble.reason)
        elif was and not was.absent:
            log.info("%s can be read again", trouble.subject)
            self._on_recovery(trouble.subject)

    def current(self) -> list[ReadProblem]:
        """A root that hangs cannot say so, nor that it has recovered: it is asked after."""
        hung = {trouble.subject: trouble for trouble in self._tailer.hung_roots(time.monotonic())}
        recovered = [ReadProblem(name, None) for name, was in self._known.items() if was.hung and name not in hung]
        for trouble in [*hung.values(), *recovered]:
            self.note(trouble)
        return list(self._known.values())
