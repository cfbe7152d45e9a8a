"""An RL run's reward falls away from what it had held, or its entropy or KL runs off while the reward is lost."""

from collections.abc import Container, Iterable

from alerter.plugin import (
    Criteria,
    Doubt,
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
SLIDE = Criteria(size=0.3, brevity=3, margin=1.1, youth=0)  # enough, beside a policy that runs off
RUNS_OFF = 4.0  # times its usual level, of the entropy or the KL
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
        if series.metric != "reward" or not run.reinforcement:
            return None
        runaway = next(filter(None, (_runaway(run.series(name)) for name in _SIGNS)), "")
        detector = series.jumps if runaway and series.drifts.excursion is None else series.drifts
        fall = detector.excursion
        if fall is None or detector.is_falling_back():
            return None
        if detector.unusual((SLIDE if runaway else COLLAPSE).scaled(self.strictness)) is None:
            return None
        fall.hold = Hold.UNTIL_BACK
        finding = excursion_finding(series, detector, Severity.WARNING)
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
        if series is None or not series.has_value_from(record):
            return None
        return Doubt() if series.is_held else excursion_recovery(series, series.drifts, SLIDE)

    def blind(self, run: RunView) -> str | None:
        return None if run.reinforcement and run.has("reward") else "the log prints no reward"

    def outlook(self, run: RunView) -> str | None:
        series = run.series("reward", "down")
        return excursion_outlook(series, series.drifts, COLLAPSE.scaled(self.strictness)) if series else None


def _runaway(series: Series | None) -> str:
    """Words for a metric that is far above its best level, if it is."""
    if series is None or series.latest is None or series.profile.last is None:
        return ""
    usual = series.later_level if series.metric == "kl" else min(series.profile.opening)  # a KL rises by design
    if not 0 < RUNS_OFF * usual < min(series.profile.last, series.profile.before or 0.0):
        return ""
    return f"; {series.metric} has risen to {number(series.profile.last)} at {series.latest.where}"
