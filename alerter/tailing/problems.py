"""Reports each of a root's read problems once when it begins and once when it ends."""

from collections.abc import Callable, Sequence

from alerter.figures import count
from alerter.tailing.files import NOT_FOUND_ERRORS
from alerter.tailing.names import spell
from alerter.tailing.reports import ReadProblem, Report

_MAX_LISTED = 3  # more unreadable paths than this probably share a cause, and are reported together


def problem_from_error(path: str, error: OSError) -> ReadProblem:
    if isinstance(error, NOT_FOUND_ERRORS):
        return ReadProblem(spell(path), "does not exist yet", absent=True)
    return ReadProblem(spell(path), error.strerror or spell(str(error)))


def summarised(problems: Sequence[ReadProblem], root: str) -> list[ReadProblem]:
    faults = [problem for problem in problems if not problem.absent]
    if len(faults) <= _MAX_LISTED:
        return list(problems)
    first = min(faults, key=lambda problem: problem.subject)
    reason = f"{first.reason}, for {count(len(faults), 'path')} such as {first.subject}"
    return [*(problem for problem in problems if problem.absent), ReadProblem(root, reason)]


class ProblemReporter:
    def __init__(self, emit: Callable[[Report], None]) -> None:
        self._emit = emit
        self._reported: dict[str, ReadProblem] = {}

    def report(self, problems: Sequence[ReadProblem]) -> None:
        """Report the differences from the last call. Of two problems with one subject, the later is used."""
        old, self._reported = self._reported, {problem.subject: problem for problem in problems}
        for subject, problem in old.items():
            if subject not in self._reported or self._reported[subject].absent != problem.absent:
                self._emit(ReadProblem(subject, None, absent=problem.absent))
        for subject, problem in self._reported.items():
            if old.get(subject) != problem:
                self._emit(problem)
