"""What the probe prints: for each node, compressed JSON in short lines that begin with a mark and the node's name."""

import base64
import zlib
from collections import defaultdict
from typing import NamedTuple

import msgspec
from msgspec import Struct

from alerter.inspection.probe import MARK

_LONGEST_REPORT = 8 << 20  # bytes, uncompressed


class RawFrame(NamedTuple):
    function: str
    path: str
    line: int


class Look(Struct, frozen=True, kw_only=True, gc=False):
    """The counters only rise. `state`, `wakes` and `kernel_wait` are the main thread's."""

    at: float  # seconds, on the node's monotonic clock
    state: str
    cpu_s: float  # of all threads, and of children that have ended
    io_bytes: int = 0
    wakes: int = 0
    kernel_wait: str = ""
    stack: tuple[RawFrame, ...] = ()  # innermost first
    refusal: str = ""  # why py-spy gave none


class Process(Struct, frozen=True, kw_only=True):
    pid: int
    parent: int
    program: str
    looks: tuple[Look, ...]
    is_python: bool = False
    uses_gpu: bool = False
    uses_mpi: bool = False
    gpu: str | None = None
    rank: int | None = None  # these are from the environment that it started with
    world: int | None = None
    local_rank: int | None = None
    local_world: int | None = None
    node_rank: int | None = None
    task: int | None = None
    tasks: int | None = None


class GpuLook(NamedTuple):
    kernels_percent: float
    memory_percent: float


class NodeReport(Struct, frozen=True, kw_only=True):
    processes: tuple[Process, ...] = ()  # parents before their children
    gpu_looks: tuple[dict[str, GpuLook], ...] = ()
    error: str = ""


def read_reports(output: str) -> dict[str, NodeReport]:
    """By host. Whatever else the node printed is passed over."""
    texts = defaultdict[str, str](str)
    for line in output.splitlines():
        match line.split(" "):
            case [mark, host, *rest] if mark == MARK:
                texts[host] += "".join(rest)
    return {host: _decode(text) for host, text in texts.items()}


def _decode(text: str) -> NodeReport:
    if not text:
        return NodeReport(error="no Python 3.6 or later finished the probe")
    try:
        data = zlib.decompressobj().decompress(base64.b64decode(text), _LONGEST_REPORT)
        return msgspec.json.decode(data, type=NodeReport)
    except (ValueError, zlib.error, msgspec.DecodeError):
        return NodeReport(error="its answer was cut short")
