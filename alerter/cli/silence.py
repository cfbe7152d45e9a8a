"""`alerter silence`: add, list and remove silences."""

import os
import time
from pathlib import Path

import click
from msgspec.structs import replace

from alerter import figures
from alerter.cli.options import DURATION, config_option, state_dir
from alerter.cli.shared_state import find, find_incident, read_incidents, require_rule, submit_and_wait, user, warn
from alerter.cli.tables import moment, print_rows
from alerter.cli.terminal import print_json
from alerter.model import Severity
from alerter.notify import silences
from alerter.notify.requests import AddSilence, RemoveSilence, Request
from alerter.notify.silences import Silence
from alerter.settings import Duration
from alerter.sinks.payload import timestamp
from alerter.sinks.text import printable
from alerter.store import read_table
from alerter.store.requests import collect
from alerter.tailing.names import spell

_MAX_DURATION_S = 3653 * 86400
_CARD = ("{ID}  {SILENCES}", "{LASTS}; set {SINCE} by {BY}")


@click.command()
@click.argument("incident_id", metavar="[ID]", required=False)
@click.option("--run", metavar="GLOB", help="Runs whose name, group or file matches.")
@click.option("--rule", metavar="NAME", help="Only this rule.")
@click.option("--for", "duration", type=DURATION, help="How long: 30m, 2h, 3d.")
@click.option("--forever", is_flag=True, help="Until it is removed.")
@click.option("--list", "listing", is_flag=True, help="Show the silences in force.")
@click.option("--remove", metavar="SILENCE", help="End a silence, by its id in --list.")
@click.option("--json", "as_json", is_flag=True, help="With --list: one object a line.")
@config_option
def command(
    incident_id: str | None,
    run: str | None,
    rule: str | None,
    duration: Duration | None,
    forever: bool,
    listing: bool,
    remove: str | None,
    as_json: bool,
    config_path: Path | None,
) -> None:
    """Keep some incidents from people for a while.

    An ID stands for that incident's rule in its run, unless it becomes more severe; --run or --rule replaces that
    part of it. With none of the three, everything is silenced. Machine sinks still get all, and what is still open
    when the silence ends is then sent.

    \b
    Examples:
      alerter silence 7f3a --for 2h
      alerter silence --run 'debug-*' --forever
      alerter silence --rule checkpoint_stalled --for 1d
      alerter silence --list
      alerter silence --remove 91c2
    """
    adding = any(given is not None for given in (incident_id, run, rule, duration)) or forever
    if sum((adding, listing, remove is not None)) != 1:
        raise click.UsageError("give one of: what to silence and for how long, --list, or --remove")
    if as_json and not listing:
        raise click.UsageError("--json goes with --list")
    state = state_dir(config_path)
    if listing:
        (_list_as_json if as_json else _list)(list(_active_silences(state).values()))
    elif remove is not None:
        _remove(state, remove)
    else:
        if rule:
            require_rule(rule, read_incidents(state), config_path)
        _add(state, _scoped(_new_silence(duration, forever), state, incident_id, run, rule))


def _new_silence(duration: Duration | None, forever: bool) -> Silence:
    if (duration is not None) == forever:
        raise click.UsageError("say for how long, with either --for 2h or --forever")
    if duration is not None and not 0 < duration <= _MAX_DURATION_S:
        raise click.UsageError("--for must be longer than zero and at most ten years; beyond that, use --forever")
    now = time.time()
    return Silence(id=os.urandom(3).hex(), since=now, until=now + duration if duration else None, by=user())


def _scoped(silence: Silence, state: Path, incident_id: str | None, run: str | None, rule: str | None) -> Silence:
    if "" in (run, rule):  # an unset shell variable must not silence everything
        raise click.UsageError("--run and --rule cannot be empty")
    if incident_id is not None:
        incident = find_incident(read_incidents(state), incident_id).incident
        up_to = Severity.CRITICAL if run or rule else incident.severity
        silence = replace(silence, run=incident.run, run_key=incident.run_key, rule=incident.rule, up_to=up_to)
    if run:
        silence = replace(silence, run=printable(run), path=_as_path(run), run_key=None)
    return replace(silence, rule=printable(rule)) if rule else silence


def _as_path(run: str) -> str | None:
    """An incident's file is resolved, so `../logs/*.out`, or a link on the way, must be too."""
    try:
        return spell(os.path.realpath(os.path.expanduser(run))) if "/" in run else None
    except OSError:  # the working directory is gone
        return None


def _add(state: Path, silence: Silence) -> None:
    submit_and_wait(state, AddSilence(silence))
    click.echo(f"Silenced {_scope(silence)} {_remaining_time(silence)}. To undo: alerter silence --remove {silence.id}")
    records = [record for record in read_incidents(state).values() if record.is_open]
    if not any(silence.covers(record) for record in records):
        warn("It covers no incident that is open now.")


def _remove(state: Path, prefix: str) -> None:
    silence = find(_active_silences(state), prefix, noun="silence", list_command="alerter silence --list")
    submit_and_wait(state, RemoveSilence(silence.id))
    click.echo(f"Removed the silence on {_scope(silence)}.")


def _active_silences(state: Path) -> dict[str, Silence]:
    """Includes pending requests. They are read first, since the daemon commits one before deleting its file."""
    requests = [request for _, request in collect(state, Request)]
    found = dict(read_table(state, silences.TABLE, Silence))
    for request in requests:
        if isinstance(request, AddSilence):
            found[request.silence.id] = request.silence
        elif isinstance(request, RemoveSilence):
            found.pop(request.silence_id, None)
    oldest_first = sorted(found.values(), key=lambda silence: silence.since)
    return {silence.id: silence for silence in oldest_first if not silence.has_ended(time.time())}


def _list(active: list[Silence]) -> None:
    if not active:
        warn("No silence is in force.")
        return
    rows = [(each.id, _scope(each), _remaining_time(each), moment(each.since), each.by) for each in active]
    print_rows(("ID", "SILENCES", "LASTS", "SINCE", "BY"), rows, _CARD)


def _list_as_json(active: list[Silence]) -> None:
    for silence in active:
        times = {"since": timestamp(silence.since), "until": silence.until and timestamp(silence.until)}
        print_json({name: getattr(silence, name) for name in ("id", "run", "rule", "up_to", "by")} | times)


def _scope(silence: Silence) -> str:
    runs = "" if silence.run is None else f" in {silence.run}"
    ceiling = "" if silence.up_to is Severity.CRITICAL else f" (up to {silence.up_to})"
    return printable(f"{silence.rule or 'everything'}{runs}{ceiling}")


def _remaining_time(silence: Silence) -> str:
    if silence.until is None:
        return "for ever"
    return f"for {figures.duration(max(silence.until - time.time(), 0))}"
