"""`alerter inspect`"""

import os
import re
from pathlib import Path
from typing import Any

import click
import msgspec

from alerter.cli.options import UnreadableError, config_option, state_dir
from alerter.cli.status_page import StatusView
from alerter.cli.terminal import print_json
from alerter.config.document import unknown_name
from alerter.inspection.launch import Pace, Target, inspect
from alerter.monitor.overview import Overview
from alerter.observations.inspection import Condition
from alerter.observations.inspection_text import inspection_details, inspection_summary
from alerter.sinks.text import mask, printable
from alerter.tailing.names import spell, unspell

_JOB_ID = re.compile(r"[0-9]+(?:[_+][0-9]+)?")
_SLURM_LOG = re.compile(r"slurm-([0-9]+(?:_[0-9]+)?)\.(?:out|err)")


@click.command()
@click.argument("run_or_job")
@config_option
@click.option("--json", "as_json", is_flag=True, help="One object, with each group of ranks and its stack.")
@click.option("--seconds", type=click.FloatRange(0.3, 600), default=9.0, help="How long to watch it. Default: 9.")
def command(run_or_job: str, config_path: Path | None, as_json: bool, seconds: float) -> None:
    """Show what each rank of one of your own jobs is doing. It neither pauses nor signals them.

    RUN_OR_JOB is a run's name in `alerter status`, a Slurm job's id, or the path of a log. The exit status is 1 if
    the processes could not be seen.

    \b
    Examples:
      alerter inspect 4242
      alerter inspect llama-7b
      alerter inspect train.log --json | jq .suspect_hosts
    """
    status = StatusView.of(state_dir(config_path))
    run = _find_run(run_or_job, status.runs)
    looks = Pace().looks
    inspection = inspect(_target(run_or_job, run), Pace(looks=looks, gap_s=seconds / (looks - 1)))
    sentence = inspection_summary(inspection, status.silent_s(run) if run and status.alive else None)
    if as_json:
        print_json(_masked({"summary": sentence, **msgspec.to_builtins(inspection)}))
    else:
        lines = [sentence, "", *inspection_details(inspection).split("\n")]
        click.echo("\n".join(map(_masked, lines)).rstrip())
    if inspection.condition is Condition.UNKNOWN and not inspection.groups:
        raise SystemExit(1)


def _find_run(wanted: str, runs: list[Overview]) -> Overview | None:
    """Of runs that share a name, the one that still goes on."""
    path = spell(os.path.realpath(wanted))
    found = [run for run in runs if wanted in (run.run, run.job and run.job.id) or run.file == path]
    live = [run for run in found if run.state not in ("finished", "crashed", "cancelled", "idle")]
    if len(live) > 1 and not _JOB_ID.fullmatch(wanted):
        others = ", ".join(printable(run.job.id if run.job else run.file or run.key) for run in live[:8])
        raise UnreadableError(f"{len(live)} runs are called {wanted!r}: name one of {others}")
    if not (found or _JOB_ID.fullmatch(wanted) or os.path.isfile(wanted)):
        names = sorted({printable(run.run) for run in runs})
        raise UnreadableError(unknown_name("run", wanted, names) if names else f"{wanted!r} is no run, job id or log")
    return next(iter(live or found), None)


def _target(wanted: str, run: Overview | None) -> Target:
    if run:
        return Target(job_id=run.job.id if run.job else None, logs=(unspell(run.file),) if run.file else ())
    if _JOB_ID.fullmatch(wanted):
        return Target(job_id=wanted)
    named = _SLURM_LOG.fullmatch(os.path.basename(wanted))
    return Target(job_id=named[1] if named else None, logs=(os.path.realpath(wanted),))


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_masked, value))
    return mask(printable(value)) if isinstance(value, str) else value
