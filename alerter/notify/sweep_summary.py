"""The words of the message that sums up a group or an array."""

import shlex
from collections import defaultdict
from collections.abc import Sequence

from alerter import figures
from alerter.monitor.overview import Overview
from alerter.monitor.result import Outcome, RunResult, common_measure
from alerter.notify.incident_log import RunGroup
from alerter.sinks.protocol import Bulletin

BEST = 3
NAMED = 8  # of the runs with one outcome


def sweep_summary(group: RunGroup, runs: Sequence[Overview]) -> Bulletin:
    by_outcome = {outcome: [run for run in runs if run.result.outcome is outcome] for outcome in Outcome}
    counts = ", ".join(f"{len(alike):,} {_deed(outcome)}" for outcome, alike in by_outcome.items() if alike)
    by_fate: dict[str, list[str]] = defaultdict(list)
    for outcome, alike in by_outcome.items():
        for run in sorted(alike, key=lambda run: run.run) if outcome is not Outcome.FINISHED else ():
            by_fate[_fate(run.result)].append(run.run)
    name = group.key.partition(":")[2]  # an array's id, since its name may be that of many
    lines = [
        *_best(by_outcome[Outcome.FINISHED] or by_outcome[Outcome.UNKNOWN]),
        *(f"{fate}: {_some(names)}" for fate, names in by_fate.items()),
        f"Compare them: alerter report {shlex.quote(name)}",
    ]
    return Bulletin(kind="digest", title=f"{group.name} has ended: of {len(runs):,} runs, {counts}", lines=lines)


def _best(runs: Sequence[Overview]) -> list[str]:
    if not (measure := common_measure(run.result for run in runs)):
        return []
    ranked = sorted((measure.sign * value, run.run) for run in runs if (value := run.result.value(measure)) is not None)
    rows = (f"{place}. {name}: {measure.sign * value:.4g}" for place, (value, name) in enumerate(ranked[:BEST], 1))
    return [f"Best by {measure.title}:", *rows]


def _deed(outcome: Outcome) -> str:
    return "stopped with no end in the log" if outcome is Outcome.UNKNOWN else outcome.value


def _fate(result: RunResult) -> str:
    return _deed(result.outcome).capitalize() + (f" ({result.cause})" if result.cause else "")


def _some(names: list[str]) -> str:
    return ", ".join(names[:NAMED]) + (f" and {figures.count(len(names) - NAMED, 'other')}" if names[NAMED:] else "")
