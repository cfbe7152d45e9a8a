"""Keeps the profile of the present launch, and looks for an earlier launch that did the same work."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from alerter.model import Sample
from alerter.observations.launches import LaunchProfile, Length, pack
from alerter.run.facts import Run
from alerter.run.metrics import BatchShape
from alerter.run.same_work import IDENTICAL_REPORTS, NOISY_REPORTS, same_work
from alerter.run.sketch import END, START, Sketch

COMPARED_AT = (1, IDENTICAL_REPORTS, END, NOISY_REPORTS, START)  # counts of losses
PROFILES_KEPT = 4  # of a run's ended launches; the daemon has stored the older ones


@dataclass(slots=True)  # written at every report, which is slow in a Struct
class Profiler:
    ended: list[LaunchProfile] = field(default_factory=list)
    id: str = ""  # empty until the launch has shown its speed
    losses: Sketch = field(default_factory=Sketch)
    series: int = -1  # that of the pace, to which `run.slowness` belongs

    def take(self, sample: Sample, run: Run) -> bool:
        """Take in a report, and say whether it shows more of which work this is."""
        pace, is_telling = run.pace, False
        if (loss := sample.metrics.get("loss")) is not None and math.isfinite(loss):
            self.losses.add(sample.progress, loss)
            is_telling = self.losses.count in COMPARED_AT
        if pace.slowness is not None:
            if pace.series != self.series:
                self.series, run.slowness, run.earlier = pace.series, Sketch(), None
            run.slowness.add(run.progress, pace.slowness)
            if run.slowness.count == END:
                self.id = self.id or _id_of(run)
                return True
        return is_telling

    def compare(self, run: Run, shape: BatchShape, others: Sequence[LaunchProfile]) -> None:
        """A log that is read again finds its own launch among `others`, and those after it are not earlier."""
        if (others or self.ended) and (profile := self.profile(run, shape)):
            before = takewhile(lambda other: other.id != profile.id, others)
            run.earlier = same_work(profile, [*before, *self.ended])

    def profile(self, run: Run, shape: BatchShape) -> LaunchProfile | None:
        """None while the launch has shown too little of its speed."""
        if run.slowness.count < END or run.pace.series != self.series:
            return None
        job, launch, report, save = run.job, run.launch, run.last_report, run.last_save()
        return LaunchProfile(
            id=self.id,
            run=run.name,
            run_key=run.key,
            job=job.id if job else None,
            job_name=job.name if job else "",
            nodes=job.nodes if job else "",
            gpus=job.gpus if job else 0,
            shape=sorted([*shape.announced, *(f"{name} {size.value:g}" for name, size in shape.sizes.items())]),
            length=Length(run.total, (report and report.epochs) or launch.epochs, run.pace.batches),
            origin=launch.origin,
            reached=run.progress,
            first_epoch=launch.first_epoch,
            epoch=run.epoch,
            last_save=save.place if save else None,
            outcome=run.phase.value,
            speed_metric=run.pace.metric,
            is_speed_derived=run.pace.derived,
            packed_slowness=pack(run.slowness.points()),
            packed_losses=pack(self.losses.points()),
        )

    def end_launch(self, run: Run, shape: BatchShape) -> None:
        if profile := self.profile(run, shape):
            self.ended = [*self.ended[1 - PROFILES_KEPT :], profile]
        self.id, self.losses, run.slowness, run.earlier = "", Sketch(), Sketch(), None


def _id_of(run: Run) -> str:
    """A path is used again, and launches are counted afresh when a run is read again, so neither names one."""
    return hashlib.blake2b(f"{run.key}\0{run.slowness.points()}".encode(), digest_size=8).hexdigest()
