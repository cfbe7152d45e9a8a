"""A running training job shows too little for its loss, or a hang, to be watched."""

from msgspec import Struct

from alerter.plugin import (
    Condition,
    Duration,
    Finding,
    Phase,
    Record,
    Recovery,
    Relations,
    Rule,
    RuleSettings,
    RunView,
    Severity,
    Traits,
    Verdict,
    duration,
    is_loss,
)

FIRST_LOSS_STEPS = 550  # Trainer's first report, the latest in common use, comes at step 500
AGAIN_S = 300.0  # between two looks at a run that may yet show what is missing

_UNBUFFER = "If it prints that, set PYTHONUNBUFFERED=1"
_TEACH = "if it is in the log and `alerter parse` does not show it, add a line under `formats:`"


class BlindSpot(Rule):
    name = "blind_spot"
    traits = Traits(deed="cannot be watched fully", is_acceptable=True, is_once_per_name=True)
    relations = Relations(looks_back=False)

    class Settings(RuleSettings, frozen=True, kw_only=True):
        after: Duration = Duration(25 * 60)  # of running

    class State(Struct):
        judged_at: float | None = None
        missing: str = ""  # what it was told not to show

    settings: Settings
    state: State

    def deadline(self, run: RunView) -> float | None:
        state, since = self.state, _running_since(run)
        if state.missing or not run.is_training or _shows_loss(run):
            return None
        if run.ended or run.finishing or run.phase is Phase.QUEUED or since is None:
            return None
        return since + self.settings.after if state.judged_at is None else state.judged_at + AGAIN_S

    def on_deadline(self, run: RunView) -> Verdict:
        self.state.judged_at = run.now
        finding = _no_loss(run) if run.reports else _no_progress(run)
        self.state.missing = finding.problem if finding else ""
        return finding

    def while_open(self, record: Record | None, run: RunView) -> Verdict:
        if not (_shows_loss(run) or (run.reports and self.state.missing == "progress")):
            return None
        missing, self.state = self.state.missing, self.State(judged_at=run.now)
        return Recovery(f"Its {missing} can be seen now.", is_certain=True)

    def on_accept(self, run: RunView) -> None:
        """It stays as blind, and is not told again."""

    def outlook(self, run: RunView) -> str | None:
        if _shows_loss(run):
            return "its progress and its loss can be seen"
        return "its progress can be seen, but no loss" if run.reports else "no progress can be seen yet"


def _running_since(run: RunView) -> float | None:
    """A replay shows neither a log that grows nor processes at work."""
    looks = run.inspections
    return looks.silent_since if run.live_since is None and looks.working_at is not None else run.live_since


def _shows_loss(run: RunView) -> bool:
    return run.has("loss") or run.reinforcement or any(map(is_loss, run.latest))


def _no_loss(run: RunView) -> Finding | None:
    launch = run.launch
    epochs = (run.epoch or 0.0) - (launch.first_epoch or 0.0)
    is_due = run.progress - launch.origin > FIRST_LOSS_STEPS or epochs >= 2
    if not is_due or run.now - run.rhythm.worked_at > AGAIN_S:
        return None
    return Finding(
        severity=Severity.WARNING,
        summary=f"No training loss can be seen, though the run is{run.at_step() or ' making progress'}",
        problem="loss",
        cost="A NaN, a spike or a divergence would go unnoticed. Hangs and crashes are still watched",
        advice=f"{_UNBUFFER}; if it goes to TensorBoard or W&B, name the files with `metrics:` on the watch; {_TEACH}",
    )


def _no_progress(run: RunView) -> Finding | None:
    """A job that is silent, and not seen at work, may have hung: that is for `run_stalled`."""
    seen, quiet_s = run.inspections.latest, run.now - run.rhythm.quiet_since
    is_at_work = seen is not None and seen.condition is Condition.WORKING
    if not (is_at_work or quiet_s < AGAIN_S) or (run.previous and run.previous.reports):
        return None
    sign = "its processes are at work" if is_at_work else "its log grows"
    return Finding(
        severity=Severity.WARNING,
        summary=f"No progress can be seen after {duration(run.now - (_running_since(run) or 0.0))}, though {sign}",
        problem="progress",
        cost="Unless it is still starting, a NaN or a slowdown would go unnoticed. Crashes are still watched",
        advice=f"Have it print a line such as `step 100 | loss 2.31`. {_UNBUFFER}; {_TEACH}",
        quotes=[run.last_line] if run.last_line else [],
    )
