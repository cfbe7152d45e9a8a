"""A save is overdue by the run's own cadence or the user's limit, never ends, or fails.

The incident lasts until a save succeeds. Our own clock times only a silent save, and `every` where the log gives no
way to tell the time.
"""

from collections.abc import Container
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct, field

from alerter.figures import count, duration
from alerter.model import Event, EventKind, Figure, Finding, Quote, Recovery, Sample, Severity, Traits
from alerter.rules.checkpoint_cadence import Cadence
from alerter.rules.checkpoint_writes import Writes, longest_silence
from alerter.rules.latch import STRICTNESS
from alerter.rules.protocol import Rule, RuleSettings, Verdict
from alerter.rules.view import Phase, RunView
from alerter.settings import Duration

LATE = 0.5  # of an interval: past all jitter, and well before a second save is missed
GRACE = 1.1  # times a user's limit, since a run that saves every 2 h takes a moment over it
LEAST_S = 120.0  # of unsaved work or of silence: less is worth nobody's attention
REFRESH = 0.05  # of an interval, between one look at a late save and the next

_CHECK_THE_DISK = "Check the free space, quota and permissions where it saves"


class Trouble(StrEnum):
    OVERDUE = "overdue"
    UNFINISHED = "unfinished"
    FAILED = "failed"


class Moment(Struct, array_like=True):
    progress: int
    time: float | None  # as printed
    now: float  # on our own clock
    line: int = 0  # of the save, if it was one


class CheckpointStalled(Rule):
    name = "checkpoint_stalled"
    traits = Traits(deed="stopped saving", is_acceptable=True)

    class Settings(RuleSettings, frozen=True, kw_only=True):
        # Either of these replaces the learned cadence, and holds even if the run has never saved.
        every: Duration | None = None
        every_steps: Annotated[int, Meta(gt=0)] | None = None
        timeout: Duration | None = None  # for one silent save, instead of the learned limit

    class State(Struct):
        cadence: Cadence = field(default_factory=Cadence)
        writes: Writes = field(default_factory=Writes)
        trouble: Trouble | None = None
        safe: Moment | None = None  # the latest good save, or else the first report
        look_at: int | None = 0  # the progress before which reports need no look; None: not until the next save

    settings: Settings
    state: State

    def on_event(self, event: Event, run: RunView) -> Verdict:
        state = self.state
        match event.kind:
            case EventKind.EVAL:
                state.cadence.note_evaluation(run.progress)
            case EventKind.EPOCH:
                state.cadence.epochs.note(run.progress)
            case EventKind.ERROR:
                state.writes.take(event, run)
            case EventKind.SAVE_FAILED:
                return self._failed(Quote(event.line, event.text), run)
            case EventKind.SAVE_BEGUN | EventKind.SAVE_DONE:
                state.writes.take(event, run)
                state.look_at = 0
                return self._piling_up(run) if state.writes.piling_up else self._take_success(run)
        return None

    def is_idle(self, metrics: Container[str]) -> bool:
        return self.state.look_at is None and "eval_loss" not in metrics

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        state = self.state
        if "eval_loss" in sample.metrics:
            state.cadence.note_evaluation(run.progress, sample.metrics["eval_loss"])
        if state.look_at is None or run.progress < state.look_at or run.phase is not Phase.TRAINING:
            return None
        if state.writes.disk_error:  # told only now, since a run that dies of it is a crash
            return self._failed(state.writes.disk_error, run)
        state.safe = state.safe or Moment(run.launch.origin, run.time, run.now)
        if state.writes.piling_up:
            return None
        if recovery := self._take_success(run):
            return recovery
        if state.trouble not in (None, Trouble.OVERDUE) or run.finishing:
            return None
        return self._judge_limits(state.safe, run) if self._has_limit() else self._judge_cadence(state.safe, run)

    def deadline(self, run: RunView) -> float | None:
        if run.ended or run.death or run.phase is Phase.QUEUED or not run.rhythm.grew:
            return None
        return min((at for at in (self._hung_at(run), self._overdue_at(run)) if at is not None), default=None)

    def on_deadline(self, run: RunView) -> Verdict:
        hung_at, safe = self._hung_at(run), self.state.safe
        if hung_at is not None and hung_at <= run.now:
            return self._hung(run)
        return self._beyond_every(run.now - safe.now, run) if safe else None

    def on_accept(self, run: RunView) -> None:
        save = run.last_save()
        safe = Moment(run.progress, run.time, run.now, save.line if save else 0)
        self.state = self.State(Cadence(since=run.progress + 1), safe=safe)

    def blind(self, run: RunView) -> str | None:
        return None if run.saves or self._has_limit() else "the log shows no saves, and `every` is not set"

    def _has_limit(self) -> bool:
        return self.settings.every is not None or self.settings.every_steps is not None

    def _take_success(self, run: RunView) -> Recovery | None:
        """Take in a save that has ended well since the last look, if there is one."""
        state, save = self.state, run.last_save()
        if save is None or save is not run.saves[-1] or (state.safe and state.safe.line == save.line):
            return None
        trouble, state.trouble = state.trouble, None
        state.safe = Moment(save.progress, run.time, run.now, save.line)
        state.writes.failures = 0
        state.cadence.note_save(run)
        return Recovery(f"A checkpoint was saved at step {save.place:,}.") if trouble else None

    def _judge_cadence(self, safe: Moment, run: RunView) -> Verdict:
        state, cadence = self.state, self.state.cadence
        interval = cadence.interval(run)
        if interval is None:
            state.look_at = None
            return None
        late = LATE * STRICTNESS[self.settings.sensitivity] * interval
        allowed = cadence.longest_wait(interval, safe.progress) + late + run.launch.stride
        allowed = max(allowed, LEAST_S / _step_seconds(run))
        unsaved = run.progress - max(safe.progress, run.launch.first_step or 0)  # it may resume from an unlogged save
        state.look_at = max(safe.progress + int(allowed), run.progress + int(REFRESH * interval)) + 1
        if unsaved <= allowed or (state.trouble is None and cadence.may_await_improvement(run)):
            return None
        summary = f"No checkpoint for {run.work(unsaved)}, though this run saved every {count(interval, 'step')}"
        return self._overdue(summary, {"interval_steps": interval}, run)

    def _judge_limits(self, safe: Moment, run: RunView) -> Verdict:
        every, every_steps = self.settings.every, self.settings.every_steps
        unsaved = run.progress - safe.progress
        if every_steps is not None and unsaved > every_steps * GRACE + run.launch.stride:
            summary = f"No checkpoint for {run.work(unsaved)}, against a limit of {count(every_steps, 'step')}"
            return self._overdue(summary, {"every_steps": every_steps}, run)
        seconds = _seconds_since(safe, run)
        return self._beyond_every(seconds, run) if every and seconds and seconds > every * GRACE else None

    def _overdue_at(self, run: RunView) -> float | None:
        safe, every = self.state.safe, self.settings.every
        if every is None or safe is None or self.state.trouble or run.finishing or run.phase is Phase.SAVING:
            return None
        return safe.now + every * GRACE if _seconds_since(safe, run) is None else None

    def _hung_at(self, run: RunView) -> float | None:
        timeout = self.settings.timeout
        if run.phase is not Phase.SAVING or self.state.trouble in (Trouble.UNFINISHED, Trouble.FAILED):
            return None
        if timeout is None and not self.state.writes.expects_more(run):
            return None
        learned = LEAST_S + longest_silence(run) * STRICTNESS[self.settings.sensitivity]
        return run.rhythm.worked_at + (timeout or learned)

    def _beyond_every(self, seconds: float, run: RunView) -> Finding:
        every = self.settings.every or 0.0
        summary = f"No checkpoint for {duration(seconds)}, against a limit of {duration(every)}"
        return self._overdue(summary, {"every_s": float(every), "unsaved_s": round(seconds)}, run)

    def _overdue(self, summary: str, evidence: dict[str, Figure], run: RunView) -> Finding:
        save = run.last_save()
        last = f"the last was at step {save.place:,}" if save else "it has not saved since it started"
        advice = f"{_CHECK_THE_DISK}, and that saving is turned on. If the job can save on request, do that now"
        finding = self._finding(Trouble.OVERDUE, f"{summary}: {last}", advice, run)
        finding.evidence |= evidence
        finding.magnitude = run.progress - (save.place if save else run.launch.origin)
        finding.quotes += [run.last_work] if run.last_work and run.last_work not in finding.quotes else []
        return finding

    def _failed(self, error: Quote, run: RunView) -> Finding:
        writes, save = self.state.writes, run.saves[-1]
        writes.fail(save)
        summary = f"The save at step {save.place:,} failed"
        summary += f", which makes {writes.failures} in a row" if writes.failures > 1 else ""
        advice = f"{_CHECK_THE_DISK}, and do not resume from what this save left"
        finding = self._finding(Trouble.FAILED, summary, advice, run)
        finding.evidence["failures"] = finding.magnitude = writes.failures
        finding.quotes.append(error)
        finding.rollback, finding.onset_step = True, save.place
        return finding

    def _piling_up(self, run: RunView) -> Finding:
        left_open = self.state.writes.left_open
        summary = f"The last {left_open} saves began and were never said to be done, though earlier ones were"
        advice = f"A background writer has likely died or hung. {_CHECK_THE_DISK}, and that the new files are whole"
        finding = self._finding(Trouble.UNFINISHED, summary, advice, run)
        first = run.saves[-left_open:][0]
        finding.cost = f"At least {run.work(run.progress - first.progress)} may not be saved"
        finding.evidence = {"problem": Trouble.UNFINISHED.value, "unfinished_saves": left_open}
        finding.magnitude, finding.rollback, finding.onset_step = left_open, True, first.place
        return finding

    def _hung(self, run: RunView) -> Finding:
        silence = run.now - run.rhythm.worked_at
        usual = max(save.seconds or 0.0 for save in run.saves)
        summary = f"The save{run.at_step()} has not ended after {duration(silence)}"
        summary += f"; earlier ones took at most {duration(usual)}" if usual else ""
        advice = f"The file system is likely full or hung, or a rank never reached the save. {_CHECK_THE_DISK}"
        finding = self._finding(Trouble.UNFINISHED, summary, advice, run)
        finding.severity, finding.rollback = Severity.CRITICAL, True
        finding.cost = f"The GPUs have waited {duration(silence)}. {finding.cost}"
        finding.evidence["time_lost_s"] = round(silence)
        return finding

    def _finding(self, trouble: Trouble, summary: str, advice: str, run: RunView) -> Finding:
        self.state.trouble = trouble
        save, quote = run.last_save(), self.state.writes.quote
        unsaved = max(0, run.progress - (save.place if save else run.launch.origin))
        return Finding(
            severity=Severity.WARNING,
            summary=summary,
            evidence={
                "problem": trouble.value,
                "last_save_step": save.place if save else None,
                "unsaved_steps": unsaved,
            },
            cost=f"If the job died now, {run.work(unsaved)} would be lost",
            advice=advice,
            quotes=[quote] if quote else [],
        )


def _step_seconds(run: RunView) -> float:
    """By what the log prints, so that a replay agrees. Where it prints nothing, any step may be a long one."""
    return run.pace.seconds_per_step or LEAST_S


def _seconds_since(moment: Moment, run: RunView) -> float | None:
    if run.time is not None and moment.time is not None:
        return run.time - moment.time
    seconds_per_step = run.pace.seconds_per_step
    return None if seconds_per_step is None else (run.progress - moment.progress) * seconds_per_step
