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
from alerter.incidents.nodes import NodeSuspicion, suspicion_of, with_node_advice
from alerter.jobfiles.names import metrics_kind
from alerter.model import Incident
from alerter.monitor.files import is_metrics_file_name
from alerter.monitor.monitor import Monitor
from alerter.monitor.policy import Policy
from alerter.monitor.replay import RunFiles
from alerter.monitor.replay import replay as replay_run
from alerter.observations.launches import LaunchProfile
from alerter.run.history import POINTS
from alerter.run.naming import run_key
from alerter.run.same_work import may_be_slower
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
class RunLogs:
    key: str
    name: str
    policy: Policy
    paths: list[str]  # as given, in reading order

    @classmethod
    def of(cls, key: str, name: str, policy: Policy, paths: list[str]) -> "RunLogs":
        return cls(key, name, policy, _in_reading_order(paths))

    def open(self, points: int) -> tuple[Monitor, RunFiles]:
        monitor = Monitor(self.key, self.name, self.policy, points=points)
        return monitor, {spell(path): read_log(path) for path in self.paths}


@dataclass(frozen=True)
class _Outcome:
    """What replaying a run gave. It may have to pass between processes."""

    monitor: Monitor | bytes  # or its snapshot
    incidents: list[Incident]
    notes: list[str]
    launches: list[LaunchProfile]


def replay(runs: list[RunLogs], *, points: int = POINTS) -> Iterator[Replay]:
    """In order, however many cores share the work. Each is compared with those before it."""
    launches: list[LaunchProfile] = []
    suspicions: list[NodeSuspicion] = []
    tasks = [partial(_unless_unreadable, partial(_replay_run, launches), run, points) for run in runs]
    outcomes = _in_parallel(tasks, launches) if _is_worth_workers(runs) else (task() for task in tasks)
    for run, outcome in _readable(runs, outcomes):
        files, monitor = [spell(path) for path in run.paths], outcome.monitor
        incidents = [with_node_advice(incident, suspicions) for incident in outcome.incidents]
        launches += outcome.launches
        suspicions += filter(None, map(suspicion_of, incidents))
        for note in outcome.notes:
            click.echo(printable(f"{files[0]}: {note}"), err=True)
        yield Replay(files, Monitor.restore(monitor, run.policy) if isinstance(monitor, bytes) else monitor, incidents)


def each_run(
    paths: Sequence[str], config: "Config", work: Callable[[Monitor, RunFiles], T], *, points: int = POINTS
) -> Iterator[T]:
    """One run at a time, in the order of their first files."""
    runs = runs_of(paths, config)
    return (result for _, result in _readable(runs, (_unless_unreadable(work, run, points) for run in runs)))


def runs_of(paths: Sequence[str], config: "Config") -> list[RunLogs]:
    """In the order of their first files."""
    files_by_run: dict[str, dict[str, str]] = {}
    for path in paths:
        resolved = _resolved(path)
        files_by_run.setdefault(config.watch_for(resolved).run_of(resolved)[0], {}).setdefault(resolved, path)
    _join_metrics_files(files_by_run)
    runs = []
    for files in files_by_run.values():
        first = next(iter(files))
        watch = config.watch_for(first)
        runs.append(RunLogs.of(*watch.run_of(first), watch.policy, list(files.values())))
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


def _is_worth_workers(runs: list[RunLogs]) -> bool:
    paths = [path for run in runs for path in run.paths]
    has_stream = STDIN in paths or any(os.path.exists(path) and not os.path.isfile(path) for path in paths)
    if len(runs) < 2 or workers.cores() < 2 or has_stream:  # a stream cannot be read again
        return False
    return sum(os.path.getsize(path) for path in paths if os.path.isfile(path)) >= PARALLEL_BYTES


def _in_parallel(
    tasks: Sequence[Callable[[], _Outcome | UnreadableError]], launches: list[LaunchProfile]
) -> Iterator[_Outcome | UnreadableError]:
    """Workers know of no earlier run, so one that may be slower than such a run is replayed again here."""
    for task, outcome in zip(tasks, workers.in_parallel(tasks), strict=True):
        profiles = outcome.launches if isinstance(outcome, _Outcome) else []
        yield task() if any(may_be_slower(launch, other) for launch in profiles for other in launches) else outcome


def _unless_unreadable(work: Callable[[Monitor, RunFiles], T], run: RunLogs, points: int) -> T | UnreadableError:
    try:
        return work(*run.open(points))
    except UnreadableError as error:
        return error


def _readable(runs: list[RunLogs], results: Iterable[T | UnreadableError]) -> Iterator[tuple[RunLogs, T]]:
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


def _replay_run(launches: list[LaunchProfile], monitor: Monitor, contents: RunFiles) -> _Outcome:
    monitor.recall(launches)
    incidents = replay_run(monitor, contents)
    notes = [f"{fault.component} raised, and was left out: {fault.error}" for fault in monitor.take_faults()]
    if not monitor.history.series and not monitor.view.launch.reports:
        notes.append("no training progress was recognised; `alerter parse` shows what was")
    return _Outcome(monitor.snapshot() if workers.is_worker() else monitor, incidents, notes, monitor.profiles())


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
