"""What `ack`, `accept`, `silence` and `history` share: finding things by id, and sending requests to the daemon.

They only read the database and write request files, so they need neither a secret nor the daemon's own node.
"""

import getpass
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import click

from alerter import rules
from alerter.cli.options import BadConfigError, load_config
from alerter.config.document import unknown_name
from alerter.model import Incident
from alerter.notify import incident_log
from alerter.notify.incident_log import IncidentRecord
from alerter.notify.requests import Request
from alerter.notify.routing import HEALTH_RULE
from alerter.sinks import wording
from alerter.store import read_table
from alerter.store.lock import holder
from alerter.store.requests import submit

T = TypeVar("T")

TIMEOUT_S = 5.0  # the daemon looks for requests every second
_POLL_S = 0.05
_MAX_CANDIDATES = 8


class UnknownIdError(click.ClickException):
    exit_code = 2


def read_incidents(state: Path) -> dict[str, IncidentRecord]:
    return dict(read_table(state, incident_log.TABLE, IncidentRecord))


def find_incident(records: Mapping[str, IncidentRecord], prefix: str) -> IncidentRecord:
    return find(records, prefix, noun="incident", list_command="alerter history")


def require_open(*records: IncidentRecord) -> None:
    if closed := [f"{describe(record.incident)} is no longer open" for record in records if not record.is_open]:
        raise click.ClickException("; ".join(closed))


def require_rule(name: str, records: Mapping[str, IncidentRecord], config_path: Path | None) -> None:
    """Reject an unknown rule, which would otherwise match nothing and look like success."""
    known = {record.incident.rule for record in records.values()}
    if name not in known and name not in (known := known | _rule_names(config_path)):
        raise click.BadParameter(unknown_name("rule", name, sorted(known)), param_hint="--rule")


def _rule_names(config_path: Path | None) -> set[str]:
    try:
        return load_config(config_path).rule_names
    except BadConfigError:  # the daemon keeps its old config, and silences must still work
        return {HEALTH_RULE, *rules.built_in()}


def find(by_id: Mapping[str, T], prefix: str, *, noun: str, list_command: str) -> T:
    """The item with this id, or the only one whose id starts with it."""
    ids = [prefix] if prefix in by_id else [key for key in by_id if prefix and key.startswith(prefix.lower())]
    if not ids:
        raise UnknownIdError(
            f"no {noun} has the id {prefix!r}: `{list_command}` lists them (with the daemon's -c, if any)"
        )
    if len(ids) > 1:
        shown = ", ".join(sorted(ids)[:_MAX_CANDIDATES]) + (", …" if ids[_MAX_CANDIDATES:] else "")
        raise UnknownIdError(f"{prefix!r} begins the ids of {len(ids)} {noun}s: {shown}")
    return by_id[ids[0]]


def describe(incident: Incident) -> str:
    return f"{incident.id} ({wording.rule_name(incident)} in {wording.run_name(incident)})"


def user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's uid may have no name
        return f"uid {os.getuid()}"


def submit_and_wait(state: Path, *requests: Request) -> None:
    """Submit the requests and wait for the daemon to handle them. If it does not, they stay until it does."""
    waiting = [submit(state, request) for request in requests]
    if not (daemon := holder(state)):
        warn(f"The daemon is not running on {state}: this takes effect when it starts.")
        return
    deadline = time.monotonic() + TIMEOUT_S
    while any(map(Path.exists, waiting)) and time.monotonic() < deadline:
        time.sleep(_POLL_S)
    if any(map(Path.exists, waiting)):
        warn(f"The daemon (process {daemon.pid} on {daemon.host}) has not answered: this takes effect when it does.")


def warn(text: str) -> None:
    click.echo(text, err=True)
