"""The loss jumps far above anything that is usual for this run, and stays there for more than a report."""

import math
from collections.abc import Container, Iterable
from typing import Literal

from alerter.plugin import (
    LOSS_PARTS,
    Criteria,
    Hold,
    Record,
    Relations,
    Rule,
    RuleSettings,
    RunView,
    Sample,
    Series,
    SeriesKey,
    Severity,
    Topic,
    Traits,
    Verdict,
    beyond_limit,
    excursion_finding,
    excursion_outlook,
    excursion_recovery,
    subject_of,
)

# A slower rise is for `loss_divergence`.
SPIKE = Criteria(size=0.15, brevity=4, longest=17, smoothed_size=0.5, raw_margin=2.3)
LONE = Criteria(size=0.5, brevity=0, longest=1)  # one hard batch is recorded, and no more
AFTER_PEAK = Criteria(size=0.1, brevity=1, longest=17)  # damage lifts the next batches too, and a hard batch does not
OF_PARTS = Criteria(size=1.0, brevity=4, longest=17)  # for the sum of a loss's parts, whose weights are unknown

LIKELY = "Likely a run of bad data or too high a learning rate"
ADVICE = "A spike often heals; if this one does not, go back to a checkpoint and skip those batches or lower the rate"


class LossSpike(Rule):
    name = "loss_spike"
    traits = Traits(deed="had a loss spike")
    relations = Relations(
        topic=Topic.INSTABILITY, explains=(Topic.INSTABILITY,), lead_in="the loss jumped", forms_habits=True
    )

    class Settings(RuleSettings, frozen=True, kw_only=True):
        metric: str = "loss"
        direction: Literal["up", "down"] = "up"  # the way that is worse
        above: float | None = None  # a fixed limit, besides the learned one

    settings: Settings

    def metrics(self) -> tuple[str, ...]:
        return () if self.settings.above is None else (self.settings.metric,)

    def series_in(self, metrics: Container[str], run: RunView) -> Iterable[SeriesKey]:
        return (self._key(run),)

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        metric, limit = self.settings.metric, self.settings.above
        if limit is None or not limit < sample.metrics[metric] < math.inf:
            return None
        finding = beyond_limit(subject_of(metric), metric, sample.metrics[metric], "above", limit)
        finding.likely, finding.advice = LIKELY, ADVICE
        return finding

    def on_excursion(self, series: Series, run: RunView) -> Verdict:
        jumps, spike = series.jumps, series.jumps.excursion
        if spike is None or series.metric != self._key(run).metric or run.why_unjudged(series.metric):
            return None
        lone, floor = LONE.scaled(self.strictness), series.harmless(jumps)
        has_peaked = spike.length - spike.peaked_at >= 4 and jumps.rise(spike.top) > jumps.limit(0, lone)
        criteria = AFTER_PEAK if has_peaked and not jumps.is_smoothed else SPIKE
        criteria = (OF_PARTS if series.metric == LOSS_PARTS else criteria).scaled(self.strictness)
        if (spike.hold or spike.length <= 2 * criteria.longest) and jumps.unusual(criteria, floor) is not None:
            severity = Severity.CRITICAL if jumps.stays_doubled() else Severity.WARNING
            spike.hold = Hold.UNTIL_BACK if severity is Severity.CRITICAL else Hold.UNTIL_LEVEL
        elif spike.length == 1 and jumps.unusual(lone, floor) is not None:
            severity = Severity.INFO
        else:
            return None
        finding = excursion_finding(series, jumps, severity)
        finding.likely, finding.advice = LIKELY, ADVICE
        return finding

    def while_open(self, record: Record | None, run: RunView) -> Verdict:
        series = self._series(run)
        return excursion_recovery(series, series.jumps, SPIKE) if series and series.has_value_from(record) else None

    def blind(self, run: RunView) -> str | None:
        return run.why_unjudged(self._key(run).metric)

    def outlook(self, run: RunView) -> str | None:
        series = self._series(run)
        criteria = OF_PARTS if self._key(run).metric == LOSS_PARTS else SPIKE
        return excursion_outlook(series, series.jumps, criteria.scaled(self.strictness)) if series else None

    def _key(self, run: RunView) -> SeriesKey:
        return SeriesKey(run.stand_in(self.settings.metric), self.settings.direction)

    def _series(self, run: RunView) -> Series | None:
        return run.series(*self._key(run))
