"""What a look at a job's processes showed. `inspection_text` puts it into sentences."""

from enum import StrEnum

from msgspec import Struct


class Condition(StrEnum):
    """Of the job as a whole."""

    STUCK = "stuck"  # the suspects stand still, and the others wait for them
    STOPPED = "stopped"  # the suspects were stopped by a signal or a debugger
    BLOCKED = "blocked"  # the suspects are in uninterruptible I/O
    RANK_GONE = "rank_gone"  # the others wait for ranks that have no process, or whose host does not answer
    ALL_WAITING = "all_waiting"  # every rank stands still, and none stands out
    WORKING = "working"
    ENDED = "ended"  # no process is left
    UNKNOWN = "unknown"  # looking was refused or timed out, or what it showed settles nothing


class Activity(StrEnum):
    """Of one rank, over all the looks."""

    STOPPED = "stopped"
    BLOCKED = "blocked"  # in uninterruptible I/O that makes no progress
    STILL = "still"  # it neither moves nor computes, and is in no collective
    UNCLEAR = "unclear"  # it keeps a CPU busy, which waiting for a GPU or for MPI does too
    WORKING = "working"
    WAITING = "waiting"  # in a collective, or for a GPU that only spins


class Frame(Struct, frozen=True):
    function: str
    file: str  # the user's file by its name, a library's from its package down
    line: int
    is_own: bool = False  # the user's code, and not a library's


class RankGroup(Struct, frozen=True, kw_only=True):
    """Processes that do the same thing in the same place."""

    activity: Activity
    count: int
    ranks: tuple[int, ...] = ()  # empty where the launcher does not number them
    hosts: tuple[str, ...] = ()
    pid: int = 0  # of the first
    program: str = ""  # its name, without arguments
    frames: tuple[Frame, ...] = ()  # innermost first: the user's own, and the library calls at the top
    call: str = ""  # the library's function that they are in, such as `all_reduce`
    kernel_wait: str = ""  # where in the kernel the first one sleeps
    cpu_percent: int = 0  # of one core, on average
    gpu_percent: int | None = None

    @property
    def own_frame(self) -> Frame | None:
        return next((frame for frame in self.frames if frame.is_own), None)


class Inspection(Struct, frozen=True, kw_only=True):
    condition: Condition
    taken_at: float = 0.0  # seconds since the epoch
    span_s: float = 0.0  # from the first look to the last
    groups: tuple[RankGroup, ...] = ()  # those that the condition is about come first
    ranks_seen: int = 0  # with those of groups that were too many to list
    suspect_ranks: tuple[int, ...] = ()
    suspect_hosts: tuple[str, ...] = ()
    obstacle: str = ""  # what could not be seen and why, to follow a colon: "py-spy may not read the processes"

    @property
    def is_hang(self) -> bool:
        """True if the job's processes are there, and were seen to make no progress."""
        return self.condition not in (Condition.WORKING, Condition.ENDED, Condition.UNKNOWN)
