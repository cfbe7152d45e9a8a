"""fp16 overflows repeat, or the loss scale collapses, with or without a message.

A healthy scaler overflows for ever, now and then, and descends at the start. So a count alone proves nothing: what
matters is how close together overflows come, and where they leave the scale.
"""

from collections.abc import Container
from typing import Annotated

from msgspec import Meta, Struct, field

from alerter.figures import count
from alerter.model import Event, EventKind, Finding, Quote, Recovery, Sample, Severity, Traits
from alerter.rules.latch import STRICTNESS, Latch
from alerter.rules.loss_scaler import Burst, Scaler, skips
from alerter.rules.protocol import Rule, RuleSettings, Verdict
from alerter.rules.view import RunView

NOTICED = 5  # overflows in a burst that are recorded
STORM = 9  # and that are a warning: healthy runs shrug off bursts of up to 7
STORM_SHARE = 0.2  # of the burst's steps that must have been skipped, unless the scale fell at every overflow
STUCK = 40  # overflows that no descent explains, even one from 2^32
FLOOR = 1.0  # DeepSpeed and Megatron go no lower
COLLAPSE = 1024  # times: a quick fall of this much to the floor
UNWORKABLE = 0.01  # fairseq and icefall live below 1, but below this small gradients round to zero
CALM_STEPS = 200  # without an overflow, which end the incident


class LossScaleOverflow(Rule):
    name = "loss_scale_overflow"
    traits = Traits(deed="overflowed in fp16")

    class Settings(RuleSettings, frozen=True, kw_only=True):
        count: Annotated[int, Meta(gt=0, le=1000)] | None = None  # a fixed limit: this many overflows ...
        within_steps: Annotated[int, Meta(gt=0)] = 100  # ... in this many steps

    class State(Struct):
        scaler: Scaler = field(default_factory=Scaler)
        recent: list[float] = []  # the scaler's odometer at the latest overflows, for the fixed limit
        collapsed_from: float | None = None
        progress: int = 0
        latch: Latch = field(default_factory=Latch)

    settings: Settings
    state: State

    def on_event(self, event: Event, run: RunView) -> Verdict:
        scaler = self.state.scaler
        if event.kind is not EventKind.OVERFLOW:
            return None
        scaler.hear(event, run)
        if not self.state.latch.open and run.launch.reports:
            self.state.progress = run.progress  # from which the calm is counted
        verdict = self._judge(1, event, run)
        if verdict is None and not run.launch.reports and scaler.burst and scaler.burst.count == 1:
            return self._settle(CALM_STEPS)  # with no reports to count, only the gap before this one shows the calm
        return verdict

    def is_idle(self, metrics: Container[str]) -> bool:
        return not (self.state.latch.open or "loss_scale" in metrics or "skipped" in metrics)

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        state, verdict = self.state, None
        if "loss_scale" in sample.metrics or "skipped" in sample.metrics:
            scale = state.scaler.scale
            overflows = state.scaler.read(sample, run)
            if overflows or state.scaler.scale != scale:
                verdict = self._judge(overflows, sample, run)
        steps, state.progress = run.progress - state.progress, run.progress
        return self._settle(max(0, steps)) if state.latch.open and verdict is None else verdict

    def on_accept(self, run: RunView) -> None:
        self.state.latch.accept()

    def blind(self, run: RunView) -> str | None:
        if self.state.scaler.message or "loss_scale" in run.latest or skips(run.latest) is not None:
            return None
        return "the log shows no loss scale and no overflow, as is usual with bf16"

    def _judge(self, overflows: int, record: Sample | Event, run: RunView) -> Finding | None:
        state, burst = self.state, self.state.scaler.burst
        state.collapsed_from = self._collapsed_from(run)
        if state.collapsed_from is not None:
            finding = self._collapse(state.collapsed_from)
        elif overflows and (broken := self._over_limit(overflows)):
            finding = broken
        elif overflows and burst and (severity := self._severity(burst)):
            finding = self._storm(severity, burst)
        else:
            return None
        finding.quotes = [Quote(record.line, record.text)]
        if burst and burst.first.line < record.line:
            finding.quotes.insert(0, burst.first)
        finding.onset_step = burst.onset if burst else run.progress
        finding.metric = "loss_scale"
        return state.latch.trip(finding)

    def _collapsed_from(self, run: RunView) -> float | None:
        scaler = self.state.scaler
        if scaler.scale is None or scaler.scale > FLOOR:
            return None
        if self.state.collapsed_from is not None:
            return self.state.collapsed_from
        descent = scaler.burst.scale_from or 0 if scaler.burst and scaler.overflowed_at == run.progress else 0
        fall = max(descent, scaler.recent_peak(run.progress)) / scaler.scale
        unworkable = scaler.scale < UNWORKABLE and fall > 1
        return max(descent, scaler.peak) if unworkable or fall >= COLLAPSE * self._strictness else None

    @property
    def _strictness(self) -> float:
        return STRICTNESS[self.settings.sensitivity]

    def _severity(self, burst: Burst) -> Severity | None:
        scale = self.state.scaler.scale
        plunging = bool(scale and burst.scale_from and burst.scale_from / scale >= 2 ** (STORM - 1))
        if burst.count < NOTICED * self._strictness or not (plunging or burst.count >= STORM_SHARE * burst.steps):
            return None
        if burst.count >= STUCK:
            return Severity.CRITICAL if burst.count * 2 > burst.steps else Severity.WARNING
        return Severity.WARNING if burst.count >= STORM * self._strictness and not burst.opening else Severity.INFO

    def _settle(self, steps: int) -> Recovery | None:
        state = self.state
        if state.collapsed_from is not None or not state.latch.settle(CALM_STEPS, steps):
            return None
        at = f", at a loss scale of {_spell(state.scaler.scale)}" if state.scaler.scale else ""
        return Recovery(f"The overflows have died down{at}.")

    def _storm(self, severity: Severity, burst: Burst) -> Finding:
        scale = self.state.scaler.scale
        summary = f"{burst.count} fp16 overflows " + (
            "in a row" if burst.steps < burst.count * 1.5 else f"in {count(burst.steps, 'step')}"
        )
        if scale and burst.scale_from and scale != burst.scale_from:
            summary += f", loss scale {_spell(burst.scale_from)} -> {_spell(scale)}"
        advice = (
            "Likely a bad batch or too high a learning rate. If the scale keeps falling, lower the rate or use bf16."
        )
        if burst.opening and severity is Severity.INFO:
            advice = "This is how a run finds its scale. A lower initial scale would save these steps."
        return Finding(
            severity=severity,
            summary=summary,
            evidence={
                "overflows": burst.count,
                "steps": burst.steps,
                "scale_from": burst.scale_from,
                "scale_to": scale,
            },
            cost=f"{count(burst.count, 'step')} skipped.",
            advice=advice,
            magnitude=burst.count,
        )

    def _collapse(self, scale_from: float) -> Finding:
        scaler = self.state.scaler
        overflows = scaler.burst.count if scaler.burst else 0
        return Finding(
            severity=Severity.CRITICAL,
            summary=f"The fp16 loss scale has collapsed from {_spell(scale_from)} to {_spell(scaler.scale or 0)}",
            evidence={"overflows": overflows, "scale_from": scale_from, "scale_to": scaler.scale},
            cost="While gradients overflow at any scale, every step is skipped and nothing is learned.",
            advice="Likely the weights or activations have outgrown fp16. Stop the job, and start again with bf16 "
            "or a lower learning rate.",
            rollback=True,
        )

    def _over_limit(self, overflows: int) -> Finding | None:
        state, limit, window = self.state, self.settings.count, self.settings.within_steps
        if limit is None:
            return None
        step = state.scaler.odometer
        state.recent = [*state.recent, *[step] * min(overflows, limit)][-limit:]
        if len(state.recent) < limit or step - state.recent[0] >= window:
            return None
        return Finding(
            severity=Severity.WARNING,
            summary=f"{count(limit, 'fp16 overflow')} within {count(window, 'step')}, which is the limit",
            evidence={"overflows": limit, "steps": window, "scale_to": state.scaler.scale},
            cost=f"At least {count(limit, 'step')} skipped.",
            advice="Likely a bad batch or too high a learning rate. Watch whether the loss scale recovers.",
        )


def _spell(scale: float) -> str:
    return f"{scale:.0f}" if scale >= 1 else f"{scale:.3g}"
