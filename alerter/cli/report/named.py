"""The logs that a name stands for: that of a run, a job, an array or a group which the daemon knows."""

import os
from collections import defaultdict
from collections.abc import Sequence

from alerter.cli.options import UnreadableError
from alerter.cli.replaying import STDIN, RunLogs, runs_of
from alerter.config.config import Config
from alerter.config.document import unknown_name
from alerter.daemon.rows import FileRecord, JobRecord, RunRecord
from alerter.sinks.text import printable
from alerter.store import read_table
from alerter.tailing.names import unspell


def find_runs(arguments: Sequence[str], config: Config) -> list[RunLogs]:
    """A file of that name comes first. A path that is neither is left to fail as a file."""
    names = [argument for argument in arguments if argument != STDIN and not os.path.lexists(argument)]
    known = _known_runs(config) if names else {}
    if known and (unknown := [name for name in names if name not in known and not os.path.splitext(name)[1]]):
        raise UnreadableError(printable(f"no such file, and {unknown_name('run', unknown[0], sorted(known))}"))
    named = {run.key: run for name in names for run in known.get(name, ())}
    paths = [argument for argument in arguments if argument not in names or argument not in known]
    return [*named.values(), *(run for run in runs_of(paths, config) if run.key not in named)]


def _known_runs(config: Config) -> dict[str, list[RunLogs]]:
    state = config.settings.state_dir
    paths = defaultdict(list)
    names: dict[str | None, set[str | None]] = defaultdict(set)
    for path, log in sorted(read_table(state, "files", FileRecord), key=lambda row: row[1].history_at):
        paths[log.run].append(unspell(path))
    for _, job in read_table(state, "jobs", JobRecord):
        names[job.run] |= {job.state.id, job.state.array, job.state.name}
    known = defaultdict(list)
    for key, record in sorted(read_table(state, "runs", RunRecord), key=lambda row: row[1].changed_at):
        watch = config.watch_by_id(record.watch) or config.fallback
        for name in filter(None, {record.name, watch.settings.group, *names[key]} if paths[key] else ()):
            known[name].append(RunLogs.of(key, record.name, watch.policy, paths[key]))
    return known
