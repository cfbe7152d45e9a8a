"""The words of the digest."""

from collections.abc import Sequence
from functools import reduce

from alerter import figures
from alerter.monitor.overview import Overview
from alerter.run.wall_time import WallTime
from alerter.sinks.protocol import Bulletin

LEAST_SHARE = 0.005  # of a run's time, that is worth naming


def digest(runs: Sequence[Overview], *, is_daily: bool = True) -> Bulletin:
    ordered = sorted(runs, key=lambda run: (not run.incidents, -run.time_lost_s, run.run))
    troubled = sum(bool(run.incidents) for run in runs)
    verdict = f"{troubled:,} with open incidents" if troubled else "no open incidents"
    title = f"{'Daily digest' if is_daily else 'Digest'}: {figures.count(len(runs), 'run')}, {verdict}"
    held = [run.gpu_time for run in runs if run.gpu_time]
    total = [f"So far, {_gpu_hours(reduce(WallTime.plus, held))}"] if len(held) > 1 else []
    return Bulletin(kind="digest", title=title, lines=[*total, *(line for run in ordered for line in _lines(run))])


def _lines(run: Overview) -> list[str]:
    facts = [run.state]
    if run.step is not None:
        facts.append(f"step {run.step:,} of {run.total:,}" if run.total else f"step {run.step:,}")
    if run.eta_s:
        facts.append(f"ETA {figures.duration(run.eta_s)}")
    if run.loss is not None:
        facts.append(f"loss {figures.number(run.loss)} {figures.sparkline(run.losses, 12)}".rstrip())
    if run.time_lost_s:
        facts.append(f"{figures.duration(run.time_lost_s)} lost")
    if run.incidents:
        facts.append(figures.count(len(run.incidents), "open incident"))
    spent = _gpu_hours(run.gpu_time) if run.gpu_time else _hours(run.wall_time) if run.wall_time else ""
    return [f"{run.run}: {', '.join(facts)}", *([f"↳ {spent}"] if spent else [])]


def _gpu_hours(spent: WallTime) -> str:
    parts = (f"{name} {figures.number(seconds / 3600)}" for name, seconds in _notable(spent))
    return f"{figures.number(spent.total / 3600)} GPU-hours: {', '.join(parts)}"


def _hours(spent: WallTime) -> str:
    """For a run whose GPUs are not known."""
    parts = (f"{name} {seconds / spent.total:.0%}" for name, seconds in _notable(spent))
    return f"{figures.duration(spent.total)}: {', '.join(parts)}"


def _notable(spent: WallTime) -> list[tuple[str, float]]:
    return [(name, seconds) for name, seconds in spent.parts() if seconds >= LEAST_SHARE * spent.total]
