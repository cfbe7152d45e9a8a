"""Steps are skipped for their gradients again and again, or the fp16 loss scale collapses, with or without a message.

A healthy scaler overflows for ever, now and then, and descends at the start. So a count alone proves nothing: what
matters is how close together overflows come, and where they leave the scale.
"""

from typing import Annotated

from msgspec import Meta, Struct

from alerter.plugin import (
    Cause,
    Event,
    EventKind,
    Finding,
    OverflowBurst,
    Quote,
    Record,
    Recovery,
    Relations,
    Rule,
    RuleSettings,
    RunView,
    Sample,
    Severity,
    Topic,
    Traits,
    Verdict,
    count,
)

STORM = 9  # overflows in a burst that are a warning: healthy runs shrug off up to 7. Half as many are recorded.
STORM_SHARE = 0.2  # of the burst's steps that must have been skipped, unless the scale fell at every overflow
STUCK = 40  # overflows that no descent explains, even one from 2^32
COLLAPSE = 1024  # times: a fall of this much to 1 or below, where DeepSpeed and Megatron stop
UNWORKABLE = 0.01  # fairseq and icefall live below 1, but below this small gradients round to zero
CALM_STEPS = 200  # without an overflow, which end the incident


class LossScaleOverflow(Rule):
    name = "loss_scale_overflow"
    traits = Traits(deed="overflowed")
    relations = Relations(
        topic=Topic.INSTABILITY,
        explains=(Topic.INSTABILITY, Cause.EXCEPTION),  # many programs raise when the scale can fall no further
        lead_in="the gradients began to overflow",
        subject=EventKind.OVERFLOW,
    )

    class Settings(RuleSettings, frozen=True, kw_only=True):
        count: Annotated[int, Meta(gt=0, le=1000)] | None = None  # a fixed limit: this many overflows ...
        within_steps: Annotated[int, Meta(gt=0)] = 100  # ... in this many steps

    class State(Struct):
        recent: list[float] = []  # the scaler's clock at the latest overflows, for the fixed limit
        scale: float | None = None  # as last judged
        collapse: tuple[float, Severity] | None = None  # the scale that it fell from, while it stays down

    settings: Settings
    state: State

    def metrics(self) -> tuple[str, ...]:
        return ("loss_scale", "skipped", "number_of_skipped_iterations")

    def on_event(self, event: Event, run: RunView) -> Verdict:
        return self._judge(event, run) if event.kind is EventKind.OVERFLOW else None

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        scaler = run.scaler
        return self._judge(sample, run) if scaler.fresh or scaler.scale != self.state.scale else None

    def while_open(self, record: Record | None, run: RunView) -> Verdict:
        scaler = run.scaler
        if self.state.collapse or record is None:
            return None
        # With no reports to count, only the gap before a lone overflow shows the calm.
        is_lone = not run.reports and scaler.burst is not None and scaler.burst.count == 1
        if not is_lone and run.progress - max(scaler.overflowed_at, run.launch.first_step or 0) < CALM_STEPS:
            return None
        return Recovery(
            f"The overflows have died down{f', at a loss scale of {_spell(scaler.scale)}' if scaler.scale else ''}."
        )

    def on_accept(self, run: RunView) -> None:
        """The overflows must end before more of them are news."""

    def blind(self, run: RunView) -> str | None:
        if run.scaler.message or any(map(run.has, self.metrics())):
            return None
        return "the log shows no loss scale and no overflow, as is usual with bf16"

    def outlook(self, run: RunView) -> str | None:
        scaler = run.scaler
        burst = f"the latest burst had {count(scaler.burst.count, 'overflow')}" if scaler.burst else "no overflows"
        scale = f"the scale is {_spell(scaler.scale)}; " if scaler.scale else ""
        return f"{scale}{burst}; it takes {round(STORM * self.strictness)} close together"

    def _judge(self, record: Record, run: RunView) -> Finding | None:
        scaler, burst = run.scaler, run.scaler.burst
        self.state.scale, self.state.collapse = scaler.scale, self._collapse(run)
        if self.state.collapse:
            finding = _collapsed(*self.state.collapse, scaler.scale or 0.0, burst)
        elif scaler.fresh and (broken := self._over_limit(run)):
            finding = broken
        elif scaler.fresh and burst and (severity := self._severity(burst, scaler.scale)):
            finding = _storm(severity, burst, scaler.scale)
        else:
            return None
        finding.quotes = [burst.first] if burst and burst.first.line < record.line else []
        finding.quotes.append(Quote(record.line, record.text, run.file))
        finding.onset_step, finding.metric = burst.onset if burst else run.progress, "loss_scale"
        return finding

    def _collapse(self, run: RunView) -> tuple[float, Severity] | None:
        """A quick fall is critical. One that has ratcheted down over hours still skips few steps."""
        scaler, known = run.scaler, self.state.collapse
        scale, burst, depth = scaler.scale, scaler.burst, COLLAPSE * self.strictness
        if scale is None or scale > 1:
            return None
        if known and known[1] is Severity.CRITICAL:
            return known
        descent = burst.scale_from or 0.0 if burst and scaler.overflowed_at == run.progress else 0.0
        if scale < UNWORKABLE or max(descent, scaler.recent_peak(run.progress)) >= depth * scale:
            return max(descent, scaler.peak), Severity.CRITICAL
        return (scaler.highest, Severity.WARNING) if scaler.highest >= 4 * depth * scale else None

    def _severity(self, burst: OverflowBurst, scale: float | None) -> Severity | None:
        is_plunging = bool(scale and burst.scale_from and burst.scale_from / scale >= 2 ** (STORM - 1))
        if burst.count < STORM / 2 * self.strictness or not (is_plunging or burst.count >= STORM_SHARE * burst.steps):
            return None
        if burst.count >= STUCK:
            return Severity.CRITICAL if burst.count * 2 > burst.steps else Severity.WARNING
        return Severity.WARNING if burst.count >= STORM * self.strictness and not burst.opening else Severity.INFO

    def _over_limit(self, run: RunView) -> Finding | None:
        state, scaler, limit, window = self.state, run.scaler, self.settings.count, self.settings.within_steps
        if limit is None:
            return None
        state.recent = [*state.recent, *[scaler.clock] * min(scaler.fresh, limit)][-limit:]
        if len(state.recent) < limit or scaler.clock - state.recent[0] >= window:
            return None
        return Finding(
            severity=Severity.WARNING,
            summary=f"{_overflows(limit, scaler.scale)} within {count(window, 'step')}, which is the limit",
            evidence={"overflows": limit, "steps": window, "scale_to": scaler.scale},
            cost=f"At least {count(limit, 'step')} skipped",
            advice="Likely a bad batch or too high a learning rate. Watch whether it recovers",
        )


def _storm(severity: Severity, burst: OverflowBurst, scale: float | None) -> Finding:
    summary = _overflows(burst.count, scale)
    summary += " in a row" if burst.steps <= burst.count else f" in {count(burst.steps, 'step')}"
    if scale and burst.scale_from and scale != burst.scale_from:
        summary += f", loss scale {_spell(burst.scale_from)} -> {_spell(scale)}"
    if burst.opening and severity is Severity.INFO and scale:
        likely, advice = "", "This is how a run finds its scale. A lower initial scale would save these steps"
    else:
        likely = "Likely a bad batch or too high a learning rate"
        advice = "If the scale keeps falling, lower the rate or use bf16" if scale else "If it goes on, lower the rate"
    return Finding(
        severity=severity,
        summary=summary,
        evidence={"overflows": burst.count, "steps": burst.steps, "scale_from": burst.scale_from, "scale_to": scale},
        cost=f"{count(burst.count, 'step')} skipped",
        likely=likely,
        advice=advice,
        magnitude=burst.count,
    )


def _collapsed(scale_from: float, severity: Severity, scale: float, burst: OverflowBurst | None) -> Finding:
    verb = "collapsed" if severity is Severity.CRITICAL else "ratcheted down"
    change = f"has {verb} from {_spell(scale_from)} to" if scale_from > scale else "has been no higher than"
    return Finding(
        severity=severity,
        summary=f"The fp16 loss scale {change} {_spell(scale)}",
        evidence={"overflows": burst.count if burst else 0, "scale_from": scale_from, "scale_to": scale},
        cost="At so low a scale, steps are skipped or their small gradients round to zero",
        likely="Likely the weights or activations have outgrown fp16",
        advice="Stop the job, and start again with bf16 or a lower learning rate",
        rollback=True,
    )


def _overflows(amount: int, scale: float | None) -> str:
    """Only a log that shows a loss scale is known to use fp16."""
    return count(amount, "fp16 overflow") if scale else f"{count(amount, 'step')} skipped for non-finite values"


def _spell(scale: float) -> str:
    return f"{scale:.0f}" if scale >= 1 else f"{scale:.3g}"
