"""`alerter status`"""

import time
from pathlib import Path
from typing import Any

import click

from alerter.cli.options import config_option, state_dir
from alerter.cli.status_page import StatusView, health_lines, page
from alerter.cli.terminal import console, print_json
from alerter.model import json_safe
from alerter.monitor.overview import Overview

_REDRAW_S = 2.0


@click.command()
@config_option
@click.option("--all", "show_all", is_flag=True, help="List every run that is over, not just the latest.")
@click.option("--json", "as_json", is_flag=True, help="One object for each run; the daemon's health goes to stderr.")
@click.option("--watch", is_flag=True, help="Keep it up to date, until Ctrl-C.")
def command(config_path: Path | None, show_all: bool, as_json: bool, watch: bool) -> None:
    """Show each run of the last day, and the daemon's own health. It works from any node.

    \b
    Examples:
      alerter status
      alerter status --watch
      alerter status --json | jq 'select(.state == "stalled")'
    """
    folder, terminal = state_dir(config_path), console()

    def show() -> None:
        if as_json:
            _print_json(StatusView.of(folder))
        else:
            terminal.print(page(StatusView.of(folder), terminal.width, show_all))

    try:
        if watch and not as_json and terminal.is_terminal:
            _keep_live(folder, show_all)
        show()
        while watch:
            time.sleep(_REDRAW_S)
            show()
    except KeyboardInterrupt:
        pass


def _keep_live(folder: Path, show_all: bool) -> None:
    from rich.live import Live

    with Live(console=console(), auto_refresh=False) as live:
        while True:
            live.update(page(StatusView.of(folder), live.console.width, show_all), refresh=True)
            time.sleep(_REDRAW_S)


def _print_json(view: StatusView) -> None:
    for run in view.runs:
        print_json(_to_json(run, view))
    click.echo(nl=False)  # flushes, for --watch in a pipe
    click.echo("\n".join(health_lines(view)), err=True)


def _to_json(run: Overview, view: StatusView) -> dict[str, Any]:
    fields = ("run", "file", "state", "step", "total", "eta_s", "loss", "speed", "speed_metric", "last_save_step")
    return {name: json_safe(getattr(run, name)) for name in fields} | {
        "silent_s": view.silent_s(run),
        "alarm_in_s": view.alarm_in_s(run),
        "time_lost_s": run.time_lost_s,
        "job": run.job.id if run.job else None,
        "incidents": run.incidents,
        "cut_lines": run.cut_lines,
    }
