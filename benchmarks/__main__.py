"""`python -m benchmarks`"""

import compileall
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import click

import alerter
from benchmarks import catch_up, group, idle, job_files, latency, length, live, many, month, replay
from benchmarks.bench import FULL, QUICK, Bench, WrongResultError, note
from benchmarks.verdicts import Figure, Verdict, print_table

MEASURES: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    "replay": replay.measure,
    "hex-ids": replay.measure_hex_ids,
    "catch-up": catch_up.measure,
    "idle": idle.measure,
    "old-logs": idle.measure_among_old_logs,
    "live": live.measure,
    "many": many.measure,
    "group": group.measure,
    "job-files": job_files.measure,
    "latency": latency.measure,
    "behind": latency.measure_behind_a_backlog,
    "length": length.measure,
    "month": month.measure,
}
_NEEDED_BY = {"mtail": {"replay", "idle", "old-logs"}, "strace": {"job-files"}}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(MEASURES)))
@click.option("--quick", is_flag=True, help="Use shorter logs and fewer trials: a rough look, not figures to quote.")
@click.option(
    "--python", default=sys.executable, help="Measure the alerter that this interpreter has, but for `month`."
)
def main(names: tuple[str, ...], quick: bool, python: str) -> None:
    """Take the named measures, or all. Exits with status 1 if a must is missed or a result is wrong."""
    names = names or tuple(MEASURES)
    for program, measures in _NEEDED_BY.items():
        if measures.intersection(names) and not shutil.which(program):
            raise click.UsageError(f"{program} is not on PATH. On Debian or Ubuntu: apt install {program}")
    compileall.compile_dir(Path(alerter.__file__).parent, quiet=1)  # as an installed copy is
    figures: list[Figure] = []
    wrong = []
    for name in names:
        note(f"\n{name}")
        with tempfile.TemporaryDirectory(prefix="alerter-bench-") as folder:
            try:
                figures += MEASURES[name](Bench(Path(folder).resolve(), QUICK if quick else FULL, python))
            except WrongResultError as error:
                wrong.append(f"{name}: {error}")
    print_table(figures)
    if wrong:
        raise click.ClickException("\n".join(wrong))
    if any(figure.verdict is Verdict.MISSED for figure in figures):
        raise click.exceptions.Exit(1)


if __name__ == "__main__":
    main()
