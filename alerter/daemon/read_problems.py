"""The paths that cannot be read at present."""

import logging
import time
from collections.abc import Callable, Iterable

from alerter.tailing.reports import ReadProblem
from alerter.tailing.tailer import Tailer

log = logging.getLogger(__name__)


class ReadProblems:
    def __init__(self, tailer: Tailer, on_recovery: Callable[[str], None]) -> None:
        self._tailer = tailer
        self._on_recovery = on_recovery
        self._known: dict[str, ReadProblem] = {}

    def note(self, problem: ReadProblem) -> None:
        was = self._known.pop(problem.subject, None)
        if problem.reason:
            self._known[problem.subject] = problem
            if problem != was:
                log.warning("%s: %s" if problem.absent else "cannot read %s: %s", problem.subject, problem.reason)
        elif was and not was.absent:
            log.info("%s can be read again", problem.subject)
            self._on_recovery(problem.subject)

    def affect(self, paths: Iterable[str]) -> bool:
        return bool(self._known) and any(
            path in self._known or self._tailer.root_of(path) in self._known for path in paths
        )

    def current(self) -> list[ReadProblem]:
        """A hung root can report neither the hang nor its recovery, so this asks the tailer."""
        hung = {problem.subject: problem for problem in self._tailer.hung_roots(time.monotonic())}
        recovered = [ReadProblem(name, None) for name, was in self._known.items() if was.hung and name not in hung]
        for problem in [*hung.values(), *recovered]:
            self.note(problem)
        return list(self._known.values())
