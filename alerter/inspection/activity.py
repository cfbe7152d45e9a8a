"""Whether one rank is at work.

A stack that stands still proves nothing, since a rank may compute in one long call or loop through one line. So work
is told by what it uses: CPU, I/O, or a GPU's memory. A busy CPU proves nothing where waiting spins, as it does for a
GPU and in MPI. Nor does a busy GPU, since NCCL waits in a kernel; but that kernel leaves the GPU's memory alone.
"""

from collections.abc import Sequence
from enum import Enum, auto
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from alerter.inspection import stacks
from alerter.inspection.ranks import Rank
from alerter.inspection.report import GpuLook, NodeReport, Process, RawFrame
from alerter.observations.inspection import Activity

BUSY_CPU = 0.1  # of a core. The background threads of a rank that waits take a few percent.
BUSY_IO_BYTES_PER_S = 100_000  # well above what monitors read from /proc
BUSY_WAKES_PER_S = 2.0  # in uninterruptible I/O, such as a long fsync; a dead server wakes nobody
IDLE_GPU_PERCENT = 5
SPINNING_GPU_PERCENT = 95  # a kernel that never ends; less means that kernels start and finish
BUSY_GPU_MEMORY_PERCENT = 5


class Gpu(Enum):
    IDLE = auto()
    SPINNING = auto()
    WORKING = auto()
    UNKNOWN = auto()


class Judged(NamedTuple):
    rank: Rank
    activity: Activity
    stack: tuple[RawFrame, ...]  # the one that it was in most often
    cpu: float  # cores
    gpu_percent: float | None
    keeps_waking: bool  # as a loop does that polls, or that mostly sleeps


def judge(rank: Rank, report: NodeReport) -> Judged:
    process = rank.process
    seen = [look.stack for look in process.looks if look.stack]
    stack = max(reversed(seen), key=seen.count, default=())
    readings = _gpu_readings(process, report)
    states = {_gpu_state(looks) for looks in readings}
    gpu = states.pop() if len(states) == 1 else Gpu.UNKNOWN
    percent = fmean(look.kernels_percent for looks in readings for look in looks) if readings else None
    keeps_waking = all(later.wakes > earlier.wakes for earlier, later in pairwise(process.looks))
    if all(look.state in "Tt" for look in process.looks):
        activity = Activity.STOPPED
    elif gpu is Gpu.WORKING or _shows_work(rank, seen):
        activity = Activity.WORKING
    elif all(look.state == "D" for look in process.looks):
        activity = Activity.WORKING if _rate(process, "wakes") >= BUSY_WAKES_PER_S else Activity.BLOCKED
    elif process.uses_gpu or process.uses_mpi:
        activity = _where_waiting_spins(process, stack, gpu)
    else:
        activity = _where_waiting_sleeps(process, stack, keeps_waking=keeps_waking)
    return Judged(rank, activity, stack, _rate(process, "cpu_s"), percent, keeps_waking)


def is_busy(process: Process) -> bool:
    """On a crowded node, it may want a CPU all the time and get little."""
    return _rate(process, "cpu_s") >= BUSY_CPU or all(look.state == "R" for look in process.looks)


def _shows_work(rank: Rank, seen: Sequence[stacks.Stack]) -> bool:
    """What no kind of waiting does."""
    moves = len(set(map(stacks.own_function, seen))) > 1 or (len(set(seen)) > 1 and is_busy(rank.process))
    does_io = any(_rate(process, "io_bytes") >= BUSY_IO_BYTES_PER_S for process in (rank.process, *rank.helpers))
    return moves or does_io or any(map(is_busy, rank.helpers))


def _where_waiting_sleeps(process: Process, stack: stacks.Stack, *, keeps_waking: bool) -> Activity:
    if is_busy(process):
        return Activity.WORKING
    if stacks.is_collective(stack) or stacks.is_backward(stack):  # it wakes only when the collective is done
        return Activity.WORKING if keeps_waking and not stacks.is_set_up(stack) else Activity.WAITING
    return Activity.STILL


def _where_waiting_spins(process: Process, stack: stacks.Stack, gpu: Gpu) -> Activity:
    """NCCL's calls return at once, so a rank waits at whichever line next needs a result, such as `loss.item()`."""
    if gpu is Gpu.SPINNING or stacks.is_collective(stack):
        return Activity.WAITING
    if not is_busy(process):
        return Activity.WAITING if stacks.is_backward(stack) else Activity.STILL
    return Activity.WORKING if gpu is Gpu.IDLE and not process.uses_mpi else Activity.UNCLEAR


def _gpu_readings(process: Process, report: NodeReport) -> list[list[GpuLook]]:
    """Of its own GPU; or, where it is not known which that is, of each on the node."""
    gpus = sorted({gpu for look in report.gpu_looks for gpu in look}) if process.uses_gpu else []
    return [
        [look[gpu] for look in report.gpu_looks if gpu in look]
        for gpu in ([process.gpu] if process.gpu in gpus else gpus)
    ]


def _gpu_state(looks: Sequence[GpuLook]) -> Gpu:
    if any(look.memory_percent >= BUSY_GPU_MEMORY_PERCENT for look in looks):
        return Gpu.WORKING
    if all(look.kernels_percent <= IDLE_GPU_PERCENT for look in looks):
        return Gpu.IDLE
    return Gpu.SPINNING if all(look.kernels_percent >= SPINNING_GPU_PERCENT for look in looks) else Gpu.WORKING


def _rate(process: Process, counter: str) -> float:
    first, last = process.looks[0], process.looks[-1]
    return float(getattr(last, counter) - getattr(first, counter)) / max(last.at - first.at, 0.001)
