"""`alerter replay`: the incidents in finished logs."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from alerter.actions.replay import with_actions
from alerter.actions.settings import ActionMatcher
from alerter.cli.options import config_option, load_config
from alerter.cli.replaying import Replay, replay, runs_of
from alerter.cli.terminal import console, print_json
from alerter.figures import sentences
from alerter.model import Incident, Severity
from alerter.sinks.text import mask, printable

_STYLES = {Severity.INFO: "dim", Severity.WARNING: "yellow", Severity.CRITICAL: "bold red"}


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(allow_dash=True, readable=False))
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each incident.")
@click.option("--full", is_flag=True, help="Print each incident whole: its cost, what came before, advice and lines.")
@click.option(
    "--fail-on",
    type=click.Choice([severity.value for severity in Severity], case_sensitive=False),
    help="Exit with status 1 if an incident is at least this severe.",
)
def command(files: tuple[str, ...], config_path: Path | None, as_json: bool, full: bool, fail_on: str | None) -> None:
    """Show the incidents in finished logs. Nothing is sent or stored.

    Files of one run, such as X.out and X.err, are read together. A file may be gzipped, and - is standard input.
    Each run is compared with those before it.

    \b
    Examples:
      alerter replay slurm-4242.out --full
      alerter replay logs/*.out -c config.yaml      what this config would have sent
      alerter replay train.log --fail-on warning    for CI
    """
    config = load_config(config_path)
    show = _show_json if as_json else _show_whole if full else _show_table
    severities = []
    matcher = ActionMatcher(config.settings.actions)
    for run in replay(runs_of(files, config)):
        show(replace(run, incidents=list(with_actions(run.incidents, matcher))), config.secrets)
        severities += [incident.severity for incident in run.incidents]
    if fail_on and any(severity >= Severity(fail_on) for severity in severities):
        raise click.exceptions.Exit(1)


def _show_json(run: Replay, secrets: Collection[str]) -> None:
    for incident in run.incidents:
        print_json(_masked(incident.to_json(), secrets))


def _show_whole(run: Replay, secrets: Collection[str]) -> None:
    import msgspec

    from alerter.sinks.console import render

    out = console()
    out.print(_title(run), style="bold")
    for incident in run.incidents:
        out.print(render(msgspec.convert(_masked(msgspec.to_builtins(incident), secrets), Incident)))
        out.print()


def _show_table(run: Replay, secrets: Collection[str]) -> None:
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in ("line", "step"):
        table.add_column(heading, justify="right", no_wrap=True)
    for heading in ("severity", "rule", "ended"):
        table.add_column(heading, no_wrap=True)
    table.add_column("what happened", overflow="fold")
    for incident in run.incidents:
        table.add_row(
            str(incident.line or ""),
            "" if incident.step is None else f"{incident.step:,}",
            Text(incident.severity.value, _STYLES[incident.severity]),
            Text(f"↳ {incident.rule}" if incident.absorbed_by else incident.rule),
            f"line {incident.end_line}" if incident.end_line else "",
            Text(printable(mask(_what_happened(incident), secrets))),
        )
    out = console()
    out.print(_title(run), style="bold")
    if run.incidents:
        out.print(table)


def _what_happened(incident: Incident) -> str:
    return sentences(incident.summary, incident.action.text) if incident.action else incident.summary


def _title(run: Replay) -> str:
    alerts = sum(found.severity > Severity.INFO and not found.absorbed_by for found in run.incidents)
    verdict = "no alert" if not alerts else "1 alert" if alerts == 1 else f"{alerts} alerts"
    return printable(f"{run.monitor.view.name} ({', '.join(run.files)}): {verdict}")


def _masked(value: Any, secrets: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item, secrets) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(item, secrets) for item in value]
    return mask(value, secrets) if isinstance(value, str) else value
