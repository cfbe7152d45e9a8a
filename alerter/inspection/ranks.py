"""Which of a node's processes are ranks, and their numbers. Launchers and a rank's helpers are none."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from alerter.inspection import stacks
from alerter.inspection.report import NodeReport, Process


class Rank(NamedTuple):
    host: str
    process: Process
    number: int | None
    helpers: list[Process]  # its descendants, such as the workers of its data loader


def find_ranks(reports: Mapping[str, NodeReport]) -> list[Rank]:
    """Where a launcher has numbered some, the others are programs that run beside the training."""
    ranks = [rank for host, report in sorted(reports.items()) for rank in _Tree(host, report).ranks()]
    if numbered := [rank for rank in ranks if rank.number is not None]:
        ranks = numbered
    elif (most_tasks := max((rank.process.tasks or 0 for rank in ranks), default=0)) > 1:
        ranks = [rank._replace(number=rank.process.task) for rank in ranks if rank.process.tasks == most_tasks]
    if len({rank.number for rank in ranks}) < len(ranks):  # several launches, or ranks that a task has spawned
        return [rank._replace(number=None) for rank in ranks]
    return sorted(ranks, key=lambda rank: rank.number or 0)


def leaves(reports: Mapping[str, NodeReport]) -> list[Rank]:
    """What stands in for the ranks of a job with no Python in it."""
    found = []
    for host, report in sorted(reports.items()):
        parents = {process.parent for process in report.processes}
        found += [Rank(host, process, None, []) for process in report.processes if process.pid not in parents]
    return found


class _Tree:
    def __init__(self, host: str, report: NodeReport) -> None:
        self._host = host
        self._children = defaultdict[int, list[Process]](list)
        pids = set()
        self._roots: list[Process] = []
        for process in report.processes:
            (self._children[process.parent] if process.parent in pids else self._roots).append(process)
            pids.add(process.pid)

    def ranks(self) -> list[Rank]:
        return [rank for root in self._roots for rank in self._ranks_from(root)]

    def _ranks_from(self, process: Process) -> list[Rank]:
        below = [rank for child in self._children[process.pid] for rank in self._ranks_from(child)]
        stack = next((look.stack for look in reversed(process.looks) if look.stack), ())
        if not process.is_python or stacks.is_helper(stack):
            return below
        if others := [rank for rank in below if _numbers(rank.process) not in (_numbers(process), (None, None))]:
            return self._with_their_parent(process, others) if _is_started_by_lightning(others) else others
        if below and stacks.is_launcher(stack) and _numbers(process) == (None, None):
            return below
        return [Rank(self._host, process, process.rank, list(self._descendants(process, set())))]

    def _with_their_parent(self, process: Process, others: list[Rank]) -> list[Rank]:
        first = (others[0].process.node_rank or 0) * (max(rank.process.local_rank or 0 for rank in others) + 1)
        helpers = list(self._descendants(process, {rank.process.pid for rank in others}))
        numbered = [rank._replace(number=first + (rank.process.local_rank or 0)) for rank in others]
        return [Rank(self._host, process, first, helpers), *numbered]

    def _descendants(self, process: Process, without: set[int]) -> Iterator[Process]:
        for child in self._children[process.pid]:
            if child.pid not in without:
                yield child
                yield from self._descendants(child, without)


def _numbers(process: Process) -> tuple[int | None, int | None]:
    return process.rank, process.local_rank


def _is_started_by_lightning(ranks: list[Rank]) -> bool:
    """Its first process on a node is a rank too. That starts the others, and gives them only their local numbers."""
    return all(rank.number is None and rank.process.local_rank for rank in ranks)
