"""What a Python stack says: whose code it is in, and whether that is a launcher's, a helper's or a collective."""

import re
from collections.abc import Sequence
from functools import lru_cache

from alerter.inspection.report import RawFrame
from alerter.observations.inspection import Frame

_LIBRARY = re.compile(r".*/(?:site|dist)-packages/(.*)|.*/lib(?:64)?/python3[.\dt]*/(.*)|(<frozen .*)")
_SHOWN_OF_LIBRARIES = 3  # the innermost frames
_SHOWN_OF_OWN = 6
_WRAPPERS = re.compile(
    r"(?:.*\.)?(?:wrapper|wrapped|wrapped_fn|inner|inner_func|decorate_context|_(?:wrapped_)?call_impl|<\w+>)"
)

# Each of these is matched against "file:function".
_COMMUNICATION = re.compile(
    r"(?:.*/)?(?:torch/distributed/(?:distributed_c10d|_functional_collectives|utils|rendezvous)\.py"
    r"|torch/nn/parallel/distributed\.py|horovod/\w+/mpi_ops\.py|jax/experimental/multihost_utils\.py):.*"
)
_SET_UP = re.compile(r".*(?:rendezvous|process_group|new_group|store).*")  # these try again and again while they wait
_BACKWARD = re.compile(r"(?:.*/)?torch/autograd/\w+\.py:(?:_engine_run_backward|backward)")
_LAUNCHER = re.compile(
    r"(?:.*/)?(?:torch/distributed/(?:elastic|launcher)/|deepspeed/launcher/|accelerate/commands/"
    r"|torch/multiprocessing/spawn\.py:.*join|multiprocessing/(?:process\.py:.*join|forkserver\.py:main)"
    r"|subprocess\.py:.*(?:wait|communicate)).*"
)
_HELPER = re.compile(
    r"(?:.*/)?(?:torch/utils/data/_utils/worker\.py:_worker_loop|multiprocessing/resource_tracker\.py:main"
    r"|torch/_inductor/compile_worker/__main__\.py:.*|wandb/__main__\.py:.*)"
)
_LAUNCHER_DEPTH = 4  # frames; a forked rank has its launcher's frames too, further out

Stack = Sequence[RawFrame]


def is_collective(stack: Stack) -> bool:
    return _matches(_COMMUNICATION, stack[:1])


def is_set_up(stack: Stack) -> bool:
    return _matches(_SET_UP, stack[:1])


def is_backward(stack: Stack) -> bool:
    """Where DDP and FSDP wait for the others' gradients."""
    return _matches(_BACKWARD, stack[:1])


def is_launcher(stack: Stack) -> bool:
    return _matches(_LAUNCHER, stack[:_LAUNCHER_DEPTH])


def is_helper(stack: Stack) -> bool:
    return _matches(_HELPER, stack)


def own_function(stack: Stack) -> str | None:
    return next((frame.function for frame in map(_frame, stack) if frame.is_own), None)


def shown(stack: Stack) -> tuple[Frame, ...]:
    """The innermost calls, the library's function that the user's code called, and the user's own frames."""
    frames = list(map(_frame, stack))
    own = [frame for frame in frames if frame.is_own][:_SHOWN_OF_OWN]
    if not own:
        return tuple(frames[: _SHOWN_OF_LIBRARIES + _SHOWN_OF_OWN])
    inside = [frame for frame in frames[: frames.index(own[0])] if not _WRAPPERS.fullmatch(frame.function)]
    return (*inside[:_SHOWN_OF_LIBRARIES], *inside[_SHOWN_OF_LIBRARIES:][-1:], *own)


def call(stack: Stack) -> str:
    """The library's function that it is in, by the name that people know: nothing if it is in the user's own code."""
    if is_backward(stack):
        return "backward"
    inside: list[Frame] = []
    for frame in map(_frame, stack):
        if frame.is_own and not is_collective(stack[len(inside) :]):
            break
        inside.append(frame)
    public = [frame for frame in inside if not re.search(r"(?:^|\.)_[a-z]", frame.function)]
    public = [frame for frame in public if not _WRAPPERS.fullmatch(frame.function)]
    # The standard library's `wait` or `select` says less than the function of the package that called it.
    of_packages = [
        frame for frame, raw in zip(inside, stack, strict=False) if frame in public and "-packages/" in raw.path
    ]
    return (of_packages or public[-1:] or inside or [Frame("", "", 0)])[0].function


def _matches(pattern: re.Pattern[str], frames: Stack) -> bool:
    return any(pattern.fullmatch(f"{frame.path}:{frame.function}") for frame in frames)


@lru_cache(maxsize=4096)
def _frame(raw: RawFrame) -> Frame:
    if library := _LIBRARY.fullmatch(raw.path):
        return Frame(raw.function, library[library.lastindex or 0], raw.line)
    return Frame(raw.function, raw.path.rpartition("/")[2], raw.line, is_own=True)
