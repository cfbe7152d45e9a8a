"""`alerter parse`"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from alerter.cli.options import config_option, load_config
from alerter.cli.replaying import each_run
from alerter.cli.terminal import print_json
from alerter.model import Record, Sample, json_safe
from alerter.monitor.monitor import Monitor
from alerter.monitor.replay import Boundary, RunFiles, trace

_SAMPLE_EXTRAS = ("total", "epoch", "batch", "batches", "elapsed", "rank")


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@config_option
@click.option("--json", "as_json", is_flag=True, help="One object for each report, each event and each new launch.")
def command(files: tuple[str, ...], config_path: Path | None, as_json: bool) -> None:
    """Show what is recognised in a run's files, where each launch begins and why, and which rules are blind.

    A file may be gzipped, and - is standard input.

    \b
    Examples:
      alerter parse slurm-4242.out
      alerter parse train.out train.err -c config.yaml
      alerter parse train.log --json | jq .metrics.loss
    """
    for _ in each_run(files, load_config(config_path), _print_records if as_json else _print_survey):
        pass


def _print_records(monitor: Monitor, files: RunFiles) -> None:
    trace(monitor, files, _printer(names_file=len(files) > 1))


def _print_survey(monitor: Monitor, files: RunFiles) -> None:
    from alerter.cli.survey import Survey

    survey = Survey()
    trace(monitor, files, survey.add)
    survey.show(monitor.files.decoders, monitor.blind())


def _printer(*, names_file: bool) -> Callable[[str, Record | Boundary], None]:
    return lambda file, record: print_json(_to_json(record) | ({"file": file} if names_file else {}))


def _to_json(record: Record | Boundary) -> dict[str, Any]:
    """The contract's keys always; the others where the line has them."""
    if isinstance(record, Boundary):
        return {"kind": "boundary", "line": record.line, "step": None, "time": None, "reason": record.reason}
    place = {"line": record.line, "step": record.step, "time": record.time}
    if isinstance(record, Sample):
        metrics = {name: json_safe(value) for name, value in record.metrics.items()}
        fields = {"kind": "sample", **place, "metrics": metrics}
        extras = {name: getattr(record, name) for name in _SAMPLE_EXTRAS} | {"bar": record.bar or None}
    else:
        fields = {"kind": record.kind.value, **place, "text": record.text}
        details = {name: json_safe(value) for name, value in record.details.items()}
        extras = {"rank": record.rank, "host": record.host, "cause": record.cause, "details": details or None}
    return fields | {name: value for name, value in extras.items() if value is not None}
