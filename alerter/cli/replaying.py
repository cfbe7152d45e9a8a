"""Finished logs through the monitor, joined into runs as the daemon would join them."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import click

from alerter.cli.options import UnreadableError
from alerter.cli.reading import read_log
from alerter.model import Incident
from alerter.monitor.monitor import Monitor
from alerter.monitor.replay import RunFiles
from alerter.monitor.replay import replay as replay_run
from alerter.run.history import POINTS
from alerter.run.naming import run_key
from alerter.sinks.text import printable
from alerter.tailing.names import spell

if TYPE_CHECKING:
    from alerter.config.config import Config

STDIN = "-"
T = TypeVar("T")


@dataclass(frozen=True)
class Replay:
    files: list[str]
    monitor: Monitor  # as the last line left it
    incidents: list[Incident]  # each once, as it finally stood, in the order in which they opened


def replay(paths: Sequence[str], config: "Config", *, points: int = POINTS) -> Iterator[Replay]:
    return each_run(paths, config, _replay_run, points=points)


def each_run(
    paths: Sequence[str], config: "Config", work: Callable[[Monitor, RunFiles], T], *, points: int = POINTS
) -> Iterator[T]:
    """One run at a time, in the order of their first files. A file that cannot be read stops only its own run."""
    runs: dict[str, dict[str, str]] = {}
    for path in paths:
        resolved = _resolved(path)
        runs.setdefault(config.watch_for(resolved).run_of(resolved)[0], {}).setdefault(resolved, path)
    is_complete = True
    for files in runs.values():
        first = next(iter(files))
        watch = config.watch_for(first)
        monitor = Monitor(*watch.run_of(first), watch.policy, points=points)
        try:
            yield work(monitor, {spell(path): read_log(path) for path in _in_reading_order(list(files.values()))})
        except UnreadableError as error:
            error.show()
            is_complete = False
    if not is_complete:
        raise click.exceptions.Exit(UnreadableError.exit_code)


def _replay_run(monitor: Monitor, contents: RunFiles) -> Replay:
    files, incidents = list(contents), replay_run(monitor, contents)
    for fault in monitor.take_faults():
        click.echo(printable(f"{files[0]}: {fault.component} raised, and was left out: {fault.error}"), err=True)
    if not monitor.history.series and not monitor.view.launch.reports:
        note = f"{files[0]}: no training progress was recognised; `alerter parse` shows what was"
        click.echo(printable(note), err=True)
    return Replay(files, monitor, incidents)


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
