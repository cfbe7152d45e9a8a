"""Slurm's commands for changing one job. Each blocks for at most its timeout, and raises SlurmError if it fails.

A task of an array is always named as 4242_7, since its raw id may stand for the whole array.
"""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from alerter.observations.hosts import expand_hosts
from alerter.slurm.commands import SlurmError, run
from alerter.slurm.job import TrackedJob

_LISTED = "%i|%U|%T|%S|%P|%D|%x|%n|%r"
_USABLE = ("idle", "allocated", "mixed", "completing", "planned")


class Listing(NamedTuple):
    """A job as the controller has it at this moment."""

    uid: int
    state: str
    started: float | None
    partition: str
    node_count: int
    excluded: list[str]
    required: list[str]
    reason: str


def find(job: TrackedJob) -> Listing | None:
    asked = job.state.id.partition("_[")[0]
    try:
        text = _run(job, "squeue", "--noheader", "--all", "--states=all", f"--jobs={asked}", f"--format={_LISTED}")
    except SlurmError as error:
        if "Invalid job id" in str(error):
            return None
        raise
    for line in text.splitlines():
        match line.replace("(null)", "").split("|"):
            case [job.state.id, uid, state, start, partition, count, excluded, required, reason] if uid.isdecimal():
                started = float(start) if start.isdecimal() else None
                nodes = int(count) if count.isdecimal() else len(job.hosts)
                return Listing(
                    int(uid), state, started, partition, nodes, expand_hosts(excluded), expand_hosts(required), reason
                )
    return None


def cancel(job: TrackedJob) -> None:
    """scancel takes a range of tasks, but not with the `%4` that says how many may run at once."""
    _run(job, "scancel", re.sub(r"%\d+", "", job.state.id))


def requeue(job: TrackedJob) -> None:
    _run(job, "scontrol", "requeue", job.state.id)


def exclude(job: TrackedJob, nodes: Iterable[str]) -> None:
    """Of a waiting job. It replaces the nodes that were excluded before."""
    _run(job, "scontrol", "update", f"JobId={job.state.id}", f"ExcNodeList={','.join(nodes)}")


def usable_nodes(job: TrackedJob, partition: str) -> set[str]:
    """A state's suffix `*` means that the node does not answer; others, such as `~`, are about its power."""
    text = _run(job, "sinfo", "--noheader", "--Node", f"--partition={partition}", "--format=%N|%T")
    rows = (line.strip().partition("|") for line in text.splitlines())
    return {node for node, _, state in rows if state.startswith(_USABLE) and "*" not in state}


def _run(job: TrackedJob, command: str, *arguments: str) -> str:
    """Where SLURM_CLUSTERS names several, another cluster may have a job with the same id."""
    cluster = [f"--clusters={job.cluster}"] if job.cluster and os.environ.get("SLURM_CLUSTERS") else []
    return run([command, *cluster, *arguments])
