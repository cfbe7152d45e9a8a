"""Finished logs through the monitor, joined into runs as the daemon would join them."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import click

from alerter.cli import workers
from alerter.cli.options import UnreadableError
from alerter.cli.reading import read_log
from alerter.jobfiles.names import metrics_kind
from alerter.model import Incident
from alerter.monitor.files import is_metrics_file_name
from alerter.monitor.monitor import Monitor
from alerter.monitor.policy import Policy
from alerter.monitor.replay import RunFiles
from alerter.monitor.replay import replay as replay_run
from alerter.run.history import POINTS
from alerter.run.naming import run_key
from alerter.sinks.text import printable
from alerter.tailing.names import spell

if TYPE_CHECKING:
    from alerter.config.config import Config

STDIN = "-"
PARALLEL_BYTES = 1 << 20  # less than this is read in the time that workers take to start
T = TypeVar("T")


@dataclass(frozen=True)
class Replay:
    files: list[str]
    monitor: Monitor  # as the last line left it
    incidents: list[Incident]  # each once, as it finally stood, in the order in which they opened


@dataclass(frozen=True)
class _Run:
    key: str
    name: str
    policy: Policy
    paths: list[str]  # as given, in reading order

    def open(self, points: int) -> tuple[Monitor, RunFiles]:
        monitor = Monitor(self.key, self.name, self.policy, points=points)
        return monitor, {spell(path): read_log(path) for path in self.paths}


@dataclass(frozen=True)
class _Outcome:
    """What replaying a run gave. It may have to pass between processes."""

    monitor: Monitor | bytes  # or its snapshot
    incidents: list[Incident]
    notes: list[str]


def replay(paths: Sequence[str], config: "Config", *, points: int = POINTS) -> Iterator[Replay]:
    """In the order of their first files, however many cores share the work."""
    runs = _runs(paths, config)
    tasks = [partial(_unless_unreadable, _replay_run, run, points) for run in runs]
    outcomes = workers.in_parallel(tasks) if _is_worth_workers(runs) else (task() for task in tasks)
    for run, outcome in _readable(runs, outcomes):
        files, monitor = [spell(path) for path in run.paths], outcome.monitor
        for note in outcome.notes:
            click.echo(printable(f"{files[0]}: {note}"), err=True)
        yield Replay(
            files, Monitor.restore(monitor, run.policy) if isinstance(monitor, bytes) else monitor, outcome.incidents
        )


def each_run(
    paths: Sequence[str], config: "Config", work: Callable[[Monitor, RunFiles], T], *, points: int = POINTS
) -> Iterator[T]:
    """One run at a time, in the order of their first files."""
    runs = _runs(paths, config)
    return (result for _, result in _readable(runs, (_unless_unreadable(work, run, points) for run in runs)))


def _runs(paths: Sequence[str], config: "Config") -> list[_Run]:
    files_by_run: dict[str, dict[str, str]] = {}
    for path in paths:
        resolved = _resolved(path)
        files_by_run.setdefault(config.watch_for(resolved).run_of(resolved)[0], {}).setdefault(resolved, path)
    _join_metrics_files(files_by_run)
    runs = []
    for files in files_by_run.values():
        first = next(iter(files))
        watch = config.watch_for(first)
        runs.append(_Run(*watch.run_of(first), watch.policy, _in_reading_order(list(files.values()))))
    return runs


def _join_metrics_files(files_by_run: dict[str, dict[str, str]]) -> None:
    """The metrics files of one run join the log that is nearest to them, unless another log or run is as near."""
    logs = [key for key, files in files_by_run.items() if not all(map(is_metrics_file_name, files))]
    joining: dict[str, list[str]] = {}
    for key in [key for key in files_by_run if key not in logs]:
        shared = {log: len(os.path.commonpath([f"/{next(iter(files_by_run[log]))}", f"/{key}"])) for log in logs}
        if len(nearest := [log for log in logs if shared[log] == max(shared.values())]) == 1:
            joining.setdefault(nearest[0], []).append(key)
    for log, keys in joining.items():
        kinds = [metrics_kind(os.path.basename(next(iter(files_by_run[key]))).removesuffix(".gz")) for key in keys]
        for key in [key for key, kind in zip(keys, kinds, strict=True) if kinds.count(kind) == 1]:
            files_by_run[log] |= files_by_run.pop(key)


def _is_worth_workers(runs: list[_Run]) -> bool:
    paths = [path for run in runs for path in run.paths]
    if len(runs) < 2 or workers.cores() < 2 or STDIN in paths:  # a worker has no standard input
        return False
    return sum(os.path.getsize(path) for path in paths if os.path.isfile(path)) >= PARALLEL_BYTES


def _unless_unreadable(work: Callable[[Monitor, RunFiles], T], run: _Run, points: int) -> T | UnreadableError:
    try:
        return work(*run.open(points))
    except UnreadableError as error:
        return error


def _readable(runs: list[_Run], results: Iterable[T | UnreadableError]) -> Iterator[tuple[_Run, T]]:
    """A file that cannot be read stops only its own run, and the command fails once the others are done."""
    is_complete = True
    for run, result in zip(runs, results, strict=True):
        if isinstance(result, UnreadableError):
            result.show()
            is_complete = False
        else:
            yield run, result
    if not is_complete:
        raise click.exceptions.Exit(UnreadableError.exit_code)


def _replay_run(monitor: Monitor, contents: RunFiles) -> _Outcome:
    incidents = replay_run(monitor, contents)
    notes = [f"{fault.component} raised, and was left out: {fault.error}" for fault in monitor.take_faults()]
    if not monitor.history.series and not monitor.view.launch.reports:
        notes.append("no training progress was recognised; `alerter parse` shows what was")
    return _Outcome(monitor.snapshot() if workers.is_worker() else monitor, incidents, notes)


def _resolved(path: str) -> str:
    return "stdin" if path == STDIN else spell(os.path.realpath(path))


def _in_reading_order(paths: list[str]) -> list[str]:
    """As given, unless that is the shell's order, which puts job 10 before job 9."""
    if paths == sorted(paths):
        paths = sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path))
    stems = list(dict.fromkeys(map(run_key, paths)))
    return sorted(paths, key=lambda path: (stems.index(run_key(path)), _is_error_stream(path)))


def _is_error_stream(path: str) -> bool:
    """Such a file is read after its run's progress, since what ended the run is in it."""
    return path.lower().removesuffix(".gz").endswith((".err", ".stderr"))
