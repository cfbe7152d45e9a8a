"""`alerter report`: runs as one page that can be mailed or archived."""

import os
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

import click

from alerter.cli.options import config_option, load_config
from alerter.cli.replaying import Replay, replay
from alerter.cli.report import page
from alerter.cli.report.named import find_runs
from alerter.cli.report.run import RunReport
from alerter.model import Plot
from alerter.notify.masking import masked
from alerter.run.metrics import CHARTED
from alerter.sinks.text import printable

_POINTS = 800  # of each curve: about two for each pixel of its width
_STDOUT = "-"


@click.command()
@click.argument(
    "logs", nargs=-1, required=True, metavar="LOG_OR_RUN...", type=click.Path(allow_dash=True, readable=False)
)
@config_option
@click.option("-o", "--output", default="report.html", show_default=True, metavar="FILE", help="- is standard output.")
def command(logs: tuple[str, ...], config_path: Path | None, output: str) -> None:
    """Write one self-contained HTML page about some runs.

    It shows each run's curves, its incidents with their lines, and where the wall time went. Of several runs, it opens
    with a table and their curves overlaid. In place of a log, name a run, a job, an array or a group that the daemon
    knows.

    \b
    Examples:
      alerter report slurm-4242.out
      alerter report logs/*.out -o sweep.html
      alerter report llama-7b
    """
    config = load_config(config_path)
    runs = find_runs(logs, config)
    _refuse_to_overwrite([path for run in runs for path in run.paths], output)
    replayed = enumerate(replay(runs, points=_POINTS), 1)
    html = page.render([_for_page(run, f"run-{number}", config.secrets) for number, run in replayed]).encode()
    if output == _STDOUT:
        sys.stdout.buffer.write(html)
        return
    try:
        Path(output).write_bytes(html)
    except OSError as error:
        raise click.ClickException(printable(f"cannot write {output}: {error.strerror}")) from None
    click.echo(printable(f"Wrote {output}"), err=True)


def _refuse_to_overwrite(logs: Sequence[str], output: str) -> None:
    """`-o logs/*.out` makes the first log the output, and a log cannot be had again."""
    is_input = os.path.realpath(output) in map(os.path.realpath, logs)
    if os.path.isfile(output) and (is_input or output.endswith((".out", ".err", ".log"))):
        raise click.BadParameter(printable(f"{output} is a log, and would be overwritten"), param_hint="--output")


def _for_page(run: Replay, anchor: str, secrets: Collection[str]) -> RunReport:
    history = run.monitor.history
    saves = [float(step) for step in history.saves]
    curves = [
        Plot(metric=metric, steps=list(series.steps), values=list(series.values), saves=saves)
        for metric in dict.fromkeys((*CHARTED, *history.series))  # the usual metrics first, in their usual order
        if (series := history.series.get(metric)) and len(set(series.steps)) > 1
    ]
    return RunReport(
        anchor=anchor,
        overview=run.monitor.overview(),
        files=run.files,
        launches=run.monitor.view.launch.number + 1,
        wall_time=run.monitor.wall_time(),
        curves=curves,
        incidents=[masked(incident, secrets) for incident in run.incidents],
    )
