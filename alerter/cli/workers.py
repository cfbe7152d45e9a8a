"""Spreads a command's work over several cores."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import click

T = TypeVar("T")

MAX_WORKERS = 8  # a login node is shared

_tasks: Sequence[Callable[[], object]] = ()  # in a worker


def cores() -> int:
    """That we may use. `taskset` makes them fewer."""
    return min(len(os.sched_getaffinity(0)), MAX_WORKERS)


def in_parallel(tasks: Sequence[Callable[[], T]]) -> Iterator[T]:
    """The tasks' results, in order. Workers are forked, so a task may hold anything, but its result must pickle."""
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    pool = ProcessPoolExecutor(min(cores(), len(tasks)), multiprocessing.get_context("fork"), _start, (tasks,))
    try:
        yield from pool.map(_run, range(len(tasks)))  # type: ignore[misc]
    except BrokenProcessPool:
        raise click.ClickException("a worker was killed, perhaps for its memory: `taskset` limits the cores") from None
    finally:
        for worker in multiprocessing.active_children():  # after Ctrl-C or a closed pipe, nobody waits for the rest
            worker.terminate()
        pool.shutdown(cancel_futures=True)


def is_worker() -> bool:
    return bool(_tasks)


def _start(tasks: Sequence[Callable[[], object]]) -> None:
    import threading

    global _tasks
    _tasks = tasks
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A command that is killed must leave nothing behind on a login node."""
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(number: int) -> object:
    return _tasks[number]()
