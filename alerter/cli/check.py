"""`alerter check`"""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from alerter import figures
from alerter.cli.options import config_option, load_checked_config
from alerter.cli.terminal import print_json

if TYPE_CHECKING:
    from alerter.config.config import Config
    from alerter.config.watch import Watch
    from alerter.slurm.scope import Scope

_LISTED = 10  # of each watch's logs, the newest are looked into
_SAMPLE_BYTES = 1 << 20  # from each end of a log
_RECENT_S = 86400


@click.command()
@config_option
@click.option("--json", "as_json", is_flag=True, help="One object for each watch and each sink.")
@click.option("-q", "--quiet", is_flag=True, help="Only validate: look at no log, and print only an error.")
@click.option("--schema", is_flag=True, help="Print the config's JSON Schema, for an editor.")
def command(config_path: Path | None, as_json: bool, quiet: bool, schema: bool) -> None:
    """Check the config; say what it would watch and where it would send.

    \b
    Examples:
      alerter check
      alerter check -c config.yaml
      alerter check --schema > ~/.config/alerter/schema.json
    """
    if schema:
        from alerter.config.schema import schema_text

        click.echo(schema_text(), nl=False)
        return
    config = load_checked_config(config_path)
    if quiet:
        return
    sinks = config.sinks()
    watches = [_describe_watch(watch) for watch in config.watches]
    routes = [
        {"kind": "sink", "sink": name, "to": s.describe(), "gets": _routes_to(config, name), "doubts": s.doubts()}
        for name, s in sinks.items()
    ]
    if as_json:
        for row in (*watches, *routes):
            print_json(row)
    else:
        _show(config, watches, routes)


def _describe_watch(watch: "Watch") -> dict[str, Any]:
    from alerter.slurm import commands
    from alerter.tailing.discovery import matches

    paths, problem = [], None
    if watch.pattern:
        paths = matches(watch.pattern)
        if not paths:
            problem = "is a folder: add /**/*.out to it" if os.path.isdir(watch.id) else "nothing matches yet"
    elif watch.scope and commands.available():
        try:
            running = [job for job in commands.squeue([watch.scope])[0] if job.state == "RUNNING"]
            paths = [path for job in running for path in job.logs]
            problem = None if running else "no job is running" + _hidden_jobs_note(watch.scope)
        except commands.SlurmError as error:
            problem = str(error)
    else:
        problem = "squeue is not on PATH: name the logs under `watch:`"
    newest = sorted(paths, key=_changed_at, reverse=True)[:_LISTED]
    logs = [{"file": path, "run": watch.run_of(path)[1], "reading": _describe_log(watch, path)} for path in newest]
    return {"kind": "watch", "watch": watch.id, "files": len(paths), "problem": problem, "newest": logs}


def _hidden_jobs_note(scope: "Scope") -> str:
    from alerter.slurm.commands import my_name

    is_only_mine = scope.user_names(my_name()) == [my_name()]
    return "" if is_only_mine else " (if the site sets PrivateData=jobs, Slurm hides other users' jobs from you)"


def _changed_at(path: str) -> float:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return 0.0


def _describe_log(watch: "Watch", path: str) -> str:
    """What the parser finds at the start and the end of a log."""
    from alerter.model import Sample
    from alerter.parsing.reader import Parser

    try:
        with open(path, "rb") as file:
            data = file.read(_SAMPLE_BYTES)
            file.seek(max(len(data), (os.fstat(file.fileno()).st_size - _SAMPLE_BYTES) & ~1))
            data += file.read(_SAMPLE_BYTES)
    except OSError as error:
        return f"cannot be read: {error.strerror}"
    samples = [record for record in Parser(watch.policy.dialect).feed(data) if isinstance(record, Sample)]
    if not samples:
        growing = "written lately, but " if time.time() - _changed_at(path) < _RECENT_S else ""
        return f"{growing}no progress is recognised: see `alerter parse`" if data else "empty"
    names = list(dict.fromkeys(name for sample in samples[-50:] for name in sample.metrics))
    steps = [sample.step for sample in samples if sample.step is not None]
    return ", ".join([*(f"step {step}" for step in steps[-1:]), *names[:6]]) or "a progress bar"


def _routes_to(config: "Config", sink: str) -> list[str]:
    if not config.notify.routes:
        return ["warning and above"]
    described = []
    for route in config.notify.routes:
        if sink in route.to:
            conditions = [*route.rules, *route.paths, *(f"{key}={value}" for key, value in route.labels.items())]
            described.append(f"{route.min_severity} and above" + (f" ({', '.join(conditions)})" if conditions else ""))
    return described


def _show(config: "Config", watches: list[dict[str, Any]], sinks: list[dict[str, Any]]) -> None:
    from alerter.sinks.text import printable

    lines = [f"{config.file} is valid." if config.file else "There is no config, so the defaults hold.", "", "Watches"]
    for watch in watches:
        lines.append(f"  {watch['watch']}: {watch['problem'] or figures.count(watch['files'], 'log')}")
        width = max((len(log["file"]) for log in watch["newest"]), default=0)
        lines += [f"    {log['file']:<{width}}  {log['reading']}" for log in watch["newest"]]
        if watch["files"] > _LISTED:
            lines.append(f"    and {watch['files'] - _LISTED:,} older")
    lines += ["", "Sends"]
    lines += [f"  {s['sink']} ({s['to']}): {'; '.join(s['gets']) or 'nothing, since no route names it'}" for s in sinks]
    lines += [f"  {sink['sink']}: {doubt}" for sink in sinks for doubt in sink["doubts"]]
    lines += ["", f"Keeps its state in {config.settings.state_dir}"]
    lines += [f"Cannot load the plugin {name}: {error}" for name, error in config.plugins.broken.items()]
    click.echo("\n".join(map(printable, lines)))
