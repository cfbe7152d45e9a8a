"""What `ack`, `accept`, `silence` and `history` share: finding things by id, and asking the daemon.

They only read the database and leave request files, so they need neither a secret nor the daemon's own node.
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
from alerter.config.document import unknown
from alerter.model import Incident
from alerter.notify import ledger
from alerter.notify.ledger import Entry
from alerter.notify.requests import Request
from alerter.notify.routing import HEALTH_RULE
from alerter.sinks import wording
from alerter.store import read_table
from alerter.store.lock import holder
from alerter.store.requests import leave

T = TypeVar("T")

TIMEOUT_S = 5.0  # the daemon looks for requests every second
_POLL_S = 0.05
_MOST_CANDIDATES = 8


class UnknownIdError(click.ClickException):
    exit_code = 2


def read_entries(state: Path) -> dict[str, Entry]:
    return dict(read_table(state, ledger.TABLE, Entry))


def find_entry(entries: Mapping[str, Entry], prefix: str) -> Entry:
    return find(entries, prefix, noun="incident", lister="alerter history")


def require_open(*entries: Entry) -> None:
    if closed := [f"{describe(entry.incident)} is no longer open" for entry in entries if not entry.is_open]:
        raise click.ClickException("; ".join(closed))


def require_rule(name: str, entries: Mapping[str, Entry], config_path: Path | None) -> None:
    """A mistyped rule would match nothing, and so pass for success."""
    known = {entry.incident.rule for entry in entries.values()}
    if name not in known and name not in (known := known | _rule_names(config_path)):
        raise click.BadParameter(unknown("rule", name, sorted(known)), param_hint="--rule")


def _rule_names(config_path: Path | None) -> set[str]:
    try:
        return load_config(config_path).rule_names
    except BadConfigError:  # the daemon runs on with its old config, and must still be open to a silence
        return {HEALTH_RULE, *rules.built_in()}


def find(things: Mapping[str, T], prefix: str, *, noun: str, lister: str) -> T:
    """The one whose id is, or alone begins with, this."""
    ids = [prefix] if prefix in things else [key for key in things if prefix and key.startswith(prefix.lower())]
    if not ids:
        raise UnknownIdError(f"no {noun} has the id {prefix!r}: `{lister}` lists them (with the daemon's -c, if any)")
    if len(ids) > 1:
        shown = ", ".join(sorted(ids)[:_MOST_CANDIDATES]) + (", …" if ids[_MOST_CANDIDATES:] else "")
        raise UnknownIdError(f"{prefix!r} begins the ids of {len(ids)} {noun}s: {shown}")
    return things[ids[0]]


def describe(incident: Incident) -> str:
    return f"{incident.id} ({wording.rule_name(incident)} in {wording.run_name(incident)})"


def user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's uid may have no name
        return f"uid {os.getuid()}"


def ask(state: Path, *requests: Request) -> None:
    """Leave the requests and see them taken. One that is not taken stays, and takes effect when it is."""
    waiting = [leave(state, request) for request in requests]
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
