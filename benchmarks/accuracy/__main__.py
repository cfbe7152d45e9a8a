"""`python -m benchmarks.accuracy`"""

import json
import sys
from collections import Counter
from pathlib import Path

import click
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from benchmarks.accuracy.builds import Build, find_build
from benchmarks.accuracy.differences import differences
from benchmarks.accuracy.labels import read_folder
from benchmarks.accuracy.scoring import PARTS, Outcome, score

_REPOSITORY = Path(__file__).resolve().parents[2]
_THIS_BUILD = Build([sys.executable, "-P", "-m", "alerter"])
_NO_FOLDER = """\
this needs a folder of labelled logs, which are not kept in the repository. To download a listed set and score it:

  .venv/bin/python -m benchmarks.accuracy.catalogue restore field ~/logs/field
  make accuracy LOGS=~/logs/field [AGAINST=revision]

benchmarks/accuracy/README.md says how to label logs of your own."""
_ROWS = {
    "logs": "Logs",
    "values": "Values read right",
    "values_misread": "Values misread",
    "logs_read": "Logs whose losses were all found",
    "incidents": "Real incidents caught",
    "causes": "Causes of death named",
    "statements": "Statements true",
    "injected": "Injected faults caught",
    "alerts": "Alerts",
    "false_alarms": "False alarms",
    "unjudged": "Unjudged alerts",
    "healthy_logs": "Healthy logs",
    "alerts_on_healthy_logs": "Alerts on healthy logs",
    "failed_commands": "Failed commands",
}


@click.command()
@click.argument("folders", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--against", metavar="BUILD", help="A git revision or a command, to score too and compare with.")
@click.option("--alerter", metavar="BUILD", help="A git revision or a command, to score in place of this checkout.")
@click.option("--part", "parts", multiple=True, type=click.Choice(PARTS), help="Measure only this. May be repeated.")
@click.option("--only", default="", metavar="TEXT", help="Score only the logs with this in their name.")
@click.option("--wording", is_flag=True, help="Also list the incidents that differ only in their words.")
@click.option("--json", "as_json", is_flag=True, help="End with the scored build's totals as JSON, not with a table.")
def main(
    folders: tuple[Path, ...],
    against: str | None,
    alerter: str | None,
    parts: tuple[str, ...],
    only: str,
    wording: bool,
    as_json: bool,
) -> None:
    """Score alerter on FOLDERS of labelled logs: print every miss, and then the totals."""
    if not folders:
        raise click.UsageError(_NO_FOLDER)
    logs = [log for folder in folders for log in read_folder(folder) if only in log.name]
    if not logs:
        raise click.UsageError(f"no log has {only!r} in its name")
    build = find_build(alerter, _REPOSITORY) if alerter else _THIS_BUILD
    other = find_build(against, _REPOSITORY) if against else None

    outcomes = []
    for outcome in score(build, logs, parts or PARTS):
        outcomes.append(outcome)
        for miss in outcome.score.misses:
            click.echo(f"{outcome.log.name}: {miss}")
    columns = [(alerter or "This checkout", _totals(outcomes))]
    if against and other:
        earlier = list(score(other, logs, parts or PARTS))
        click.echo(f"\nFrom {against}: - gone, + new, ~ changed")
        _print_differences(earlier, outcomes, wording)
        columns.append((against, _totals(earlier)))
    if as_json:
        click.echo(json.dumps(columns[0][1], sort_keys=True))
    else:
        _print_table(columns)


def _totals(outcomes: list[Outcome]) -> Counter[str]:
    totals = Counter(false_alarms=0, failed_commands=0)
    for outcome in outcomes:
        totals.update(outcome.score.totals)
    return totals


def _print_differences(earlier: list[Outcome], outcomes: list[Outcome], with_wording: bool) -> None:
    reworded = changed = 0
    for old, new in zip(earlier, outcomes, strict=True):
        for difference in differences(old.incidents, new.incidents):
            reworded += difference.is_only_wording
            changed += not difference.is_only_wording
            if with_wording or not difference.is_only_wording:
                click.echo(f"{new.log.name}: {difference.text}")
    click.echo(f"Incidents that differ: {changed}, and {reworded} more only in their words (see --wording)")


def _print_table(columns: list[tuple[str, Counter[str]]]) -> None:
    table = Table("", *(Column(Text(heading), justify="right") for heading, _ in columns), box=None, pad_edge=False)
    for name, title in _ROWS.items():
        if any(name in totals for _, totals in columns):
            table.add_row(title, *(_figure(totals, name) for _, totals in columns))
    click.echo()
    Console().print(table)


def _figure(totals: Counter[str], name: str) -> str:
    if f"{name}_ok" not in totals:
        return f"{totals[name]:,}"
    right = totals[f"{name}_ok"]
    return f"{right:,} of {totals[name]:,} ({right / totals[name]:.1%})"


if __name__ == "__main__":
    main()
