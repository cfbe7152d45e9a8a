"""Whether one node is behind the trouble of several jobs."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from alerter.figures import sentences
from alerter.model import Incident, Severity
from alerter.observations.hosts import expand_hosts

POINTED_JOBS = 2  # whose trouble points at the node itself ...
SHARING_JOBS = 3  # ... or that merely have it, and no other, in common
RECALLED_JOBS = 3


class NodeSuspicion(Struct, frozen=True, kw_only=True):
    """One incident that a bad node may have caused. It is stored, so a new field needs a default."""

    job: str  # "job 4242", or else the run's name
    attempt: int = 0
    kind: str
    nodes: str  # any of which it may be, as Slurm lists them
    is_pointed: bool = False  # there is one, and the evidence is against it rather than against the program
    at: float = 0.0  # seconds since the epoch


def suspicion_of(incident: Incident, at: float = 0.0) -> NodeSuspicion | None:
    fault, job = incident.node_fault, incident.job
    if fault is None or incident.severity is Severity.INFO:
        return None
    named = ",".join(host.partition(".")[0] for host in fault.hosts)  # a log may print the domain, and Slurm does not
    if not (nodes := named or (job.nodes if job else "")):
        return None
    # In a job of one node, any trouble of the program is on that node.
    is_singled_out = bool(named) and job is not None and job.has_many_nodes
    return NodeSuspicion(
        job=f"job {job.id}" if job else incident.run or "",
        attempt=job.attempt if job else 0,
        kind=fault.kind,
        nodes=nodes,
        is_pointed=len(expand_hosts(nodes)) == 1 and (fault.is_of_node or is_singled_out),
        at=at,
    )


def with_node_advice(incident: Incident, earlier: Iterable[NodeSuspicion]) -> Incident:
    """The incident, with the node to exclude if there is one. `earlier` has the oldest first."""
    if not (latest := suspicion_of(incident)):
        return incident
    by_job = {(other.job, other.attempt): other for other in earlier}
    by_job.pop((latest.job, latest.attempt), None)
    others = [(other, set(expand_hosts(other.nodes))) for other in by_job.values()]
    culprits = {node: shared for node in expand_hosts(latest.nodes) if (shared := _against(node, latest, others))}
    if len(culprits) != 1:
        return incident
    ((node, shared),) = culprits.items()
    recalled = ", ".join(f"{other.kind} in {other.job}" for other in shared[-RECALLED_JOBS:])
    more = f" and {len(shared) - RECALLED_JOBS:,} more" if len(shared) > RECALLED_JOBS else ""
    advice = f"Suspect {node}, which was also part of {recalled}{more}: submit with --exclude={node}, and report it"
    return replace(
        incident, advice=sentences(advice, incident.advice), evidence=incident.evidence | {"exclude_node": node}
    )


def _against(node: str, latest: NodeSuspicion, others: list[tuple[NodeSuspicion, set[str]]]) -> list[NodeSuspicion]:
    """The earlier troubles of this node, if they are enough to blame it."""
    shared = [other for other, nodes in others if node in nodes]
    troubles = [*shared, latest]
    if shared and sum(each.is_pointed for each in troubles) >= POINTED_JOBS:
        return shared
    # A bug hangs every job that is given the same nodes, and a file system hangs jobs on all of them.
    has_varied = len({each.nodes for each in troubles}) > 1
    is_most = 2 * len(troubles) > len(others) + 1
    return shared if len(troubles) >= SHARING_JOBS and has_varied and is_most else []
