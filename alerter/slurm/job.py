"""A job as the rest of the program sees it, and the meaning of Slurm's states."""

from msgspec import Struct

from alerter.model import JobState
from alerter.observations.hosts import expand_hosts

FINAL_STATES = frozenset(
    ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE")
)
WAITING_STATES = frozenset(
    ("PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "SPECIAL_EXIT", "RESV_DEL_HOLD", "EXPEDITING")
)
UNKNOWN_END = "UNKNOWN"  # the controller no longer lists it, and accounting cannot say how it ended
ENDED_STATES = FINAL_STATES | {UNKNOWN_END}


class TrackedJob(Struct, frozen=True, kw_only=True):
    """Its state, with what the daemon needs and the rules do not. Times are seconds since the epoch."""

    state: JobState
    raw_id: str  # for a task of an array, a number of its own
    cluster: str = ""
    account: str = ""
    submitted: float | None = None
    started: float | None = None  # of its latest attempt that ran
    work_dir: str = ""
    logs: list[str] = []

    @property
    def ended(self) -> bool:
        return self.state.state in ENDED_STATES

    @property
    def hosts(self) -> list[str]:
        return expand_hosts(self.state.nodes)
