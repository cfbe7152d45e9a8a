"""`alerter why`: what the daemon sees of one run, and what it has held back."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from alerter.cli.history import delivery_text
from alerter.cli.options import UnreadableError, config_option, load_config
from alerter.cli.shared_state import read_incidents, warn
from alerter.cli.terminal import print_json
from alerter.config.config import Config
from alerter.config.document import unknown_name
from alerter.daemon.rows import FOUND_BY_SEARCH, FileRecord, JobRecord, RunRecord
from alerter.monitor.monitor import Monitor, SnapshotError
from alerter.notify.incident_log import IncidentRecord
from alerter.observations.jobfiles import Found, JobFiles
from alerter.sinks.text import printable
from alerter.store import read_table
from alerter.store.lock import holder
from alerter.tailing.names import spell

Row = dict[str, Any]


@click.command()
@click.argument("run")
@config_option
@click.option("--json", "as_json", is_flag=True, help="One object.")
def command(run: str, config_path: Path | None, as_json: bool) -> None:
    """Answer "why did I hear nothing?": a run's files, what each rule sees, and what was held back.

    RUN is a name in `alerter status`, a Slurm job's id, or the path of a log. Of several runs with one name, it is the
    latest. The answer is from the stored state, which is at most half a minute old.

    \b
    Examples:
      alerter why llama-7b
      alerter why 4242 --json | jq .rules
    """
    config = load_config(config_path)
    answer = _answer(run, config)
    if as_json:
        print_json(answer)
    else:
        click.echo("\n".join(map(printable, _lines(answer))))
    if not holder(config.settings.state_dir):
        warn(f"The daemon is not running on {config.settings.state_dir}: this is what it last stored.")


def _answer(wanted: str, config: Config) -> Row:
    state = config.settings.state_dir
    logs = dict(read_table(state, "files", FileRecord))
    key, record = _find(wanted, state, logs)
    files = dict(read_table(state, "job_files", JobFiles, only=key)).get(key, JobFiles())
    own = [(path, log) for path, log in logs.items() if log.run == key and log.watch != FOUND_BY_SEARCH]
    incidents = sorted(read_incidents(state).values(), key=lambda each: each.opened_at)
    return {
        "run": record.name,
        "quiet_because": _why_quiet(record),
        "files": [
            *({"path": path, "kind": "log", "reason": f"it is watched by {log.watch}"} for path, log in own),
            *map(_file_row, files.tied),
        ],
        "refused": list(map(_file_row, files.refused)),
        "searched": files.searched,
        "obstacle": files.obstacle or None,
        "rules": _rules(key, record, config),
        "held_back": [row for each in incidents if each.incident.run_key == key and (row := _held_back(each))],
    }


def _find(wanted: str, state: Path, logs: dict[str, FileRecord]) -> tuple[str, RunRecord]:
    runs = read_table(state, "runs", RunRecord)
    keys = {job.run for _, job in read_table(state, "jobs", JobRecord) if job.state.id == wanted}
    if log := logs.get(spell(os.path.realpath(wanted))):
        keys.add(log.run)
    if found := [(key, record) for key, record in runs if key in keys or record.name == wanted]:
        return max(found, key=lambda row: row[1].changed_at)
    if os.path.isfile(wanted):
        raise UnreadableError(
            printable(f"the daemon has not read {wanted}: `alerter check` lists what its watches find")
        )
    names = sorted({record.name for _, record in runs})
    raise UnreadableError(printable(unknown_name("run", wanted, names)) if names else "the daemon knows no run yet")


def _why_quiet(record: RunRecord) -> str | None:
    if record.excluded:
        return "its job's name is excluded by the watch"
    return None if record.live else "its log has not grown since it was found, so all that is in it is history"


def _file_row(found: Found) -> Row:
    return {"path": found.path, "kind": found.kind.value, "reason": found.reason}


def _rules(key: str, record: RunRecord, config: Config) -> list[Row]:
    policy = (config.watch_by_id(record.watch) or config.fallback).policy
    snapshots = dict(read_table(config.settings.state_dir, "snapshots", bytes, only=key))
    try:
        monitor = Monitor.restore(snapshots.get(key, b""), policy)
    except SnapshotError:
        return []
    blind, outlooks = monitor.blind(), monitor.outlooks()
    found = {incident.rule: incident.summary for incident in monitor.open_incidents()}
    rows = []
    for rule in sorted(config.rule_names & {*outlooks, *config.plugins.rules}):
        if rule in found:
            rows.append({"rule": rule, "state": "open", "text": found[rule]})
        elif rule in blind:
            rows.append({"rule": rule, "state": "blind", "text": blind[rule]})
        else:
            rows.append({"rule": rule, "state": "quiet" if rule in outlooks else "off", "text": outlooks.get(rule, "")})
    return rows


def _held_back(record: IncidentRecord) -> Row | None:
    untold = {sink: each for sink, each in record.deliveries.items() if each.told_at is None}
    reasons = [record.archived] if record.archived else [f"{sink}: {delivery_text(untold[sink])}" for sink in untold]
    incident = record.incident
    return {"id": incident.id, "rule": incident.rule, "summary": incident.summary, "why": reasons} if reasons else None


def _lines(answer: Row) -> Iterator[str]:
    yield answer["run"] + (f" tells nobody: {answer['quiet_because']}" if answer["quiet_because"] else "")
    for heading, rows in (("Files", answer["files"]), ("Not taken for this run's", answer["refused"])):
        yield from ("", heading) if rows else ()
        yield from (f"  {row['kind']:<12} {row['path']}: {row['reason']}" for row in rows)
    if answer["searched"]:
        yield f"  Searched {', '.join(answer['searched'])}"
    if answer["obstacle"]:
        yield f"  The search is incomplete: {answer['obstacle']}"
    yield from ("", "Rules" if answer["rules"] else "Rules: the run has yet to be read again by this release")
    yield from (f"  {row['rule']:<20} {row['state']:<6} {row['text']}".rstrip() for row in answer["rules"])
    yield from ("", "Held back" if answer["held_back"] else "Nothing was held back.")
    for row in answer["held_back"]:
        yield f"  {row['id']}  {row['rule']}: {row['summary']}"
        yield from (f"    {reason}" for reason in row["why"])
