"""An RL run's reward falls away from what it had held, or its entropy or KL runs off while the reward is lost."""

import math
from collections.abc import Container, Iterable

from alerter.plugin import (
    Criteria,
    Hold,
    Record,
    Relations,
    Rule,
    RunView,
    Series,
    SeriesKey,
    Severity,
    Topic,
    Traits,
    Verdict,
    excursion_finding,
    excursion_outlook,
    excursion_recovery,
    number,
)

COLLAPSE = Criteria(size=0.6, brevity=3, margin=1.4)  # a reward swings with each batch, so most of it must be gone
SLIDE = Criteria(size=0.3, brevity=3, margin=1.1)  # enough, beside a policy that runs off
RUNS_OFF = 4.0  # times its best level, of the entropy or the KL
_SIGNS = ("kl", "entropy")


class RewardCollapse(Rule):
    name = "reward_collapse"
    traits = Traits(deed="lost their reward", is_acceptable=True)
    relations = Relations(
        topic=Topic.INSTABILITY,
        explains=(Topic.INSTABILITY,),
        lead_in="the reward fell",
        forms_habits=True,
        spoils_model=True,
    )

    def series_in(self, metrics: Container[str], run: RunView) -> Iterable[SeriesKey]:
        return SeriesKey("reward", "down"), *map(SeriesKey, _SIGNS)

    def on_excursion(self, series: Series, run: RunView) -> Verdict:
        fall, drifts = series.drifts.excursion, series.drifts
        if series.metric != "reward" or fall is None or not series.is_new_block or not run.reinforcement:
            return None
        runaway = next(filter(None, (_runaway(run.series(name)) for name in _SIGNS)), "")
        if drifts.unusual((SLIDE if runaway else COLLAPSE).scaled(self.strictness)) is None or drifts.is_falling_back():
            return None
        fall.hold = Hold.UNTIL_BACK
        finding = excursion_finding(series, drifts, Severity.WARNING)
        finding.summary += runaway
        finding.cost = (
            f"The policy has been worse than before for {run.span(max(1, run.progress - fall.first.sample.progress))}"
        )
        finding.likely = "Likely the policy has run away from its reference, or the reward function has broken"
        finding.advice = (
            "Read a few recent samples; then go back to a checkpoint, with a lower rate or a larger KL penalty"
        )
        return finding

    def while_open(self, record: Record | None, run: RunView) -> Verdict:
        series = run.series("reward", "down")
        return excursion_recovery(series, series.drifts, SLIDE) if series and series.has_value_from(record) else None

    def blind(self, run: RunView) -> str | None:
        return None if run.reinforcement and run.has("reward") else "the log prints no reward"

    def outlook(self, run: RunView) -> str | None:
        series = run.series("reward", "down")
        return excursion_outlook(series, series.drifts, COLLAPSE.scaled(self.strictness)) if series else None


def _runaway(series: Series | None) -> str:
    """Words for a metric that is far above its best level, if it is."""
    rise = series and series.drifts.excursion
    if not series or not rise or series.drifts.rise(rise.values[-1]) < math.log(RUNS_OFF):
        return ""
    return f"; {series.metric} has risen to {number(rise.latest.value)} at {rise.latest.where}"
