"""The next saves will not fit in the free space or the quota, going by what the run really keeps on disk.

A run that has kept all its saves so far may be about to begin deleting them, so it is trusted to go on keeping them
for only half as many saves again.
"""

import math
from itertools import pairwise
from typing import NamedTuple

from alerter.plugin import (
    Cause,
    Duration,
    Finding,
    Recovery,
    Relations,
    Rule,
    RuleSettings,
    RunView,
    Severity,
    Traits,
    Verdict,
    count,
    duration,
    median,
    size,
)

FEWEST_SAVES = 3  # of notice, however far apart they are
RECOVERED = 2  # times the room that would be reported, since other people's files come and go


class Forecast(NamedTuple):
    folder: str
    free_bytes: int
    is_quota: bool
    save_bytes: int
    growth_bytes: int  # with each save
    fitting: float  # saves; infinite if it keeps no more than it does now
    kept: int  # saves
    interval_s: float | None
    remaining: float  # saves until the run ends, as far as is known


class DiskSpace(Rule):
    name = "disk_space"
    traits = Traits(deed="ran short of disk space", is_acceptable=True)
    relations = Relations(explains=(Cause.DISK,), looks_back=False)

    class Settings(RuleSettings, frozen=True, kw_only=True):
        notice: Duration = Duration(12 * 3600)  # how long before the first save that will not fit

    settings: Settings

    def on_change(self, run: RunView) -> Verdict:
        if run.death or (forecast := _forecast(run)) is None:
            return None
        if run.finishing or forecast.fitting >= forecast.remaining:
            return Recovery("There is room for the rest of its saves.", is_certain=True)
        horizon = self._horizon(forecast, run)
        if forecast.fitting <= horizon:
            return None if run.ended else _finding(forecast)
        note = f"There is room again: {size(forecast.free_bytes)} are free."
        return Recovery(note, is_certain=True) if forecast.fitting > RECOVERED * horizon else None

    def blind(self, run: RunView) -> str | None:
        if run.disk.unreadable:
            return f"its checkpoints cannot be read: {run.disk.unreadable}"
        if not run.disk.saves:
            return "no checkpoint has been found on disk"
        return None if run.disk.space else "its file system does not say how much room it has"

    def outlook(self, run: RunView) -> str | None:
        if (forecast := _forecast(run)) is None:
            return None
        room = f"{size(forecast.free_bytes)} are free, and a save takes {size(forecast.save_bytes)}"
        if math.isinf(forecast.fitting):
            return f"{room}; it has not been seen to keep more with each save"
        return f"{room}; {forecast.fitting:,.0f} more fit, and it is told at {self._horizon(forecast, run):,}"

    def _horizon(self, forecast: Forecast, run: RunView) -> int:
        """The saves that must still fit."""
        in_notice = self.settings.notice / forecast.interval_s if forecast.interval_s else 0
        horizon = max(FEWEST_SAVES, int(in_notice / self.strictness))
        return horizon if run.disk.prunes else min(horizon, forecast.kept // 2)


def _forecast(run: RunView) -> Forecast | None:
    """None while a save is being written, which has taken part of its room."""
    disk = run.disk
    done = [(save.disk, save.is_gone) for save in disk.saves if save.disk and save.done]
    is_writing = any(not save.is_cut_short for save in disk.unfinished(run.launch.number))
    if disk.space is None or disk.unreadable or not done or is_writing:
        return None
    sizes = {found.series: found.size_bytes for found, _ in done}
    series = max(sizes, key=sizes.__getitem__)
    own = [found for found, _ in done if found.series == series]
    is_in_place = own[-1].number is None  # such as last.pt, whose next save takes its room
    free, growth = disk.space.free_bytes, disk.growth_bytes or 0
    needed = growth if is_in_place else sizes[series]  # an old save is deleted only once the new one is whole
    fitting = 0 if free < needed else (free - needed) // growth + 1 if growth else math.inf
    gaps = [later.began_at - earlier.began_at for earlier, later in pairwise(own)]
    return Forecast(
        folder=disk.space.folder,
        free_bytes=free,
        is_quota=disk.space.is_quota,
        save_bytes=sizes[series],
        growth_bytes=growth,
        fitting=fitting,
        kept=sum(found.series == series and not is_gone for found, is_gone in done),
        interval_s=median(gaps) if gaps else None,
        remaining=_remaining(run),
    )


def _remaining(run: RunView) -> float:
    saves, total = run.cadence.saves, run.total
    if total is None or not saves:
        return math.inf
    interval = saves[-1].place - (saves[-2].place if len(saves) > 1 else run.launch.origin)
    return math.ceil((total - saves[-1].place) / interval) if interval > 0 else math.inf


def _finding(forecast: Forecast) -> Finding:
    fitting = int(forecast.fitting)
    room = (
        f"{size(forecast.free_bytes)} {'of quota are left' if forecast.is_quota else 'are free'} in {forecast.folder}"
    )
    if fitting:
        summary = f"Only {count(fitting, 'more checkpoint')} will fit: {room}, and each adds "
        summary += size(forecast.growth_bytes)
    else:
        summary = f"The next checkpoint will not fit: {room}, and it takes {size(forecast.save_bytes)}"
    when = f", about {duration((fitting + 1) * forecast.interval_s)} after the last save" if forecast.interval_s else ""
    return Finding(
        severity=Severity.WARNING,
        summary=summary,
        problem="low" if fitting else "full",
        evidence={
            "folder": forecast.folder,
            "free_bytes": forecast.free_bytes,
            "save_bytes": forecast.save_bytes,
            "growth_bytes": forecast.growth_bytes,
            "saves_that_fit": fitting,
        },
        cost=f"A save will fail{when}, and most jobs die of that",
        advice=f"Make room, or keep fewer checkpoints: this run has {forecast.kept:,} on disk",
    )
