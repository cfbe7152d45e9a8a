"""A save is overdue by the run's own cadence or the user's limit, never ends, or fails.

The incident lasts until a save succeeds. Our own clock times only a silent save, and `every` where the log gives no
way to tell the time.
"""

from typing import Annotated

from msgspec import Meta, Struct

from alerter.plugin import (
    Activity,
    Cause,
    Duration,
    Event,
    EventKind,
    Figure,
    Finding,
    Phase,
    Quote,
    Record,
    Recovery,
    Relations,
    Rule,
    RuleSettings,
    RunView,
    Sample,
    Save,
    Severity,
    Topic,
    Traits,
    Verdict,
    count,
    duration,
)

LATE = 0.5  # of an interval: past all jitter, and well before a second save is missed
GRACE = 1.1  # times a user's limit, since a run that saves every 2 h takes a moment over it
LEAST_S = 120.0  # of unsaved work or of silence: less is worth nobody's attention
LEFT_OPEN = 3  # saves begun since one was said to be done: the latest may yet end, and one line may have been lost
FIRST_SAVE_S = 1200.0  # with nothing to go by: the largest models take minutes, and a silent validation may follow

_CHECK_THE_DISK = "Check the free space, quota and permissions where it saves"


class LastSafe(Struct, array_like=True):
    """The latest good save, or else the first report."""

    progress: int
    time: float | None  # as printed
    now: float  # on our own clock
    save: Save | None = None


class CheckpointStalled(Rule):
    name = "checkpoint_stalled"
    traits = Traits(deed="stopped saving", is_acceptable=True)
    relations = Relations(topic=Topic.SAVES, subject=EventKind.SAVE_DONE)

    class Settings(RuleSettings, frozen=True, kw_only=True):
        # Either of these replaces the learned cadence, and holds even if the run has never saved.
        every: Duration | None = None
        every_steps: Annotated[int, Meta(gt=0)] | None = None
        timeout: Duration | None = None  # for one silent save, instead of the learned limit

    class State(Struct):
        safe: LastSafe | None = None
        problem: str = ""  # the latest found since then
        disk_error: Quote | None = None  # met during the latest save, and not yet survived
        accepted_at: int = 0  # saves from before this progress set no cadence
        look_at: int = 0  # the progress before which reports need no look

    settings: Settings
    state: State

    def on_event(self, event: Event, run: RunView) -> Verdict:
        state, quote = self.state, Quote(event.line, event.text, run.file)
        if event.kind is EventKind.SAVE_FAILED:
            return self._failed(quote, run)
        if event.kind in (EventKind.SAVE_BEGUN, EventKind.SAVE_DONE):
            state.look_at = 0
            return self._piling_up(run) or self._take_success(run)
        is_in_save = event.cause is Cause.DISK and run.phase is Phase.SAVING and run.saves[-1].failed
        if is_in_save and state.problem != "failed":  # told only if training goes on, since a death is a crash
            state.disk_error, state.look_at = quote, 0
        return None

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        state = self.state
        if sample.progress < state.look_at or run.phase is not Phase.TRAINING:
            return None
        if state.disk_error:
            return self._failed(state.disk_error, run)
        state.safe = state.safe or LastSafe(run.launch.origin, run.time, run.now)
        if recovery := self._take_success(run):
            return recovery
        if state.problem not in ("", "overdue") or run.finishing:
            return None
        has_limit = self.settings.every or self.settings.every_steps
        return self._judge_limits(state.safe, run) if has_limit else self._judge_cadence(state.safe, run)

    def while_open(self, record: Record | None, run: RunView) -> Verdict:
        return None if self.state.problem else Recovery("Its saves are as they should be.", is_certain=True)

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
        self.state = self.State(
            LastSafe(run.progress, run.time, run.now, run.last_save()), accepted_at=run.progress + 1
        )

    def blind(self, run: RunView) -> str | None:
        has_limit = self.settings.every or self.settings.every_steps
        return None if run.saves or has_limit else "no save has been seen, and `every` is not set"

    def outlook(self, run: RunView) -> str | None:
        save, interval = run.last_save(), run.cadence.interval(run.launch.stride, self.state.accepted_at)
        last = f"the last save was {run.span(max(0, run.progress - save.place))} ago" if save else "no save has ended"
        if interval is None:
            return f"{last}; no steady cadence yet"
        return (
            f"{last}; it saves every {run.span(interval)}, and is late after {run.span(self._allowed(interval, run))}"
        )

    def _take_success(self, run: RunView) -> Recovery | None:
        """Take in a save that has ended well since the last look, if there is one."""
        state, save = self.state, run.last_save()
        known = state.safe and state.safe.save
        if (
            save is None
            or save != run.saves[-1]
            or (known and known.place == save.place and state.problem != "unfinished")
        ):
            return None
        self.state = self.State(LastSafe(save.progress, run.time, run.now, save), accepted_at=state.accepted_at)
        return Recovery(f"A checkpoint was saved{save.at}.", is_certain=True)

    def _allowed(self, interval: int, run: RunView) -> int:
        saved_at = self.state.safe.progress if self.state.safe else 0
        allowed = run.cadence.longest_wait(interval, saved_at) + LATE * self.strictness * interval + run.launch.stride
        # By what the log prints, so that a replay agrees. Where it prints nothing, any step may be a long one.
        return int(max(allowed, LEAST_S / (run.pace.seconds_per_step or LEAST_S)))

    def _judge_cadence(self, safe: LastSafe, run: RunView) -> Verdict:
        state, cadence = self.state, run.cadence
        interval = cadence.interval(run.launch.stride, state.accepted_at)
        if interval is None:
            state.look_at = 2**62 if run.reports > 1 else 0  # until the next save
            return None
        allowed = self._allowed(interval, run)
        unsaved = run.progress - max(safe.progress, run.launch.first_step or 0)  # it may resume from an unlogged save
        state.look_at = safe.progress + allowed + 1
        if unsaved <= allowed or (not state.problem and cadence.awaits_improvement):
            return None
        summary = f"No checkpoint for {run.work(unsaved)}, though this run saved every {run.span(interval)}"
        return self._overdue(summary, {"interval_steps": interval}, run)

    def _judge_limits(self, safe: LastSafe, run: RunView) -> Verdict:
        every, every_steps, unsaved = self.settings.every, self.settings.every_steps, run.progress - safe.progress
        if every_steps is not None and unsaved > every_steps * GRACE + run.launch.stride:
            summary = f"No checkpoint for {run.work(unsaved)}, against a limit of {count(every_steps, 'step')}"
            return self._overdue(summary, {"every_steps": every_steps}, run)
        seconds = _seconds_since(safe, run)
        return self._beyond_every(seconds, run) if every and seconds and seconds > every * GRACE else None

    def _overdue_at(self, run: RunView) -> float | None:
        safe, every = self.state.safe, self.settings.every
        if every is None or safe is None or self.state.problem or run.finishing or run.phase is Phase.SAVING:
            return None
        return safe.now + every * GRACE if _seconds_since(safe, run) is None else None

    def _hung_at(self, run: RunView) -> float | None:
        if run.phase is not Phase.SAVING or self.state.problem in ("unfinished", "failed"):
            return None
        rhythm, saves = run.rhythm, run.saves
        if self.settings.timeout:
            return rhythm.worked_at + self.settings.timeout
        # Many programs' last words are "Saving checkpoint", and a last save is often made by other code.
        must_go_on = not run.finishing and (run.total is not None or any(s.announced and s.confirmed for s in saves))
        if not (must_go_on or (run.job and run.job.state == "RUNNING")):
            return None
        seen_s = max(rhythm.pauses(Activity.SAVE).longest, *(save.seconds or 0.0 for save in saves))
        buffered_s = (run.pace.seconds_per_step or 0.0) * run.launch.stride * rhythm.held
        usual_s = (2 * seen_s or FIRST_SAVE_S) + max(rhythm.steps.longest, buffered_s)
        return rhythm.worked_at + LEAST_S + usual_s * self.strictness

    def _beyond_every(self, seconds: float, run: RunView) -> Finding:
        every = self.settings.every or 0.0
        summary = f"No checkpoint for {duration(seconds)}, against a limit of {duration(every)}"
        return self._overdue(summary, {"every_s": float(every), "unsaved_s": round(seconds)}, run)

    def _overdue(self, summary: str, evidence: dict[str, Figure], run: RunView) -> Finding:
        save = run.last_save()
        last = f"the last was{save.at}" if save else "it has not saved since it started"
        advice = f"{_CHECK_THE_DISK}, and that saving is turned on. If the job can save on request, do that now"
        finding = self._finding("overdue", f"{summary}: {last}", advice, run)
        finding.evidence |= evidence
        finding.magnitude = run.progress - (save.place if save else run.launch.origin)
        finding.quotes += [run.last_work] if run.last_work and run.last_work not in finding.quotes else []
        return finding

    def _failed(self, error: Quote, run: RunView) -> Finding:
        self.state.disk_error, saves = None, run.saves
        save = next(save for save in reversed(saves) if save.failed)
        failures = sum(
            each.failed and each.place > (saves_ok.place if (saves_ok := run.last_save()) else -1) for each in saves
        )
        summary = f"The save{save.at} failed" + (f", which makes {failures} in a row" if failures > 1 else "")
        finding = self._finding(
            "failed", summary, f"{_CHECK_THE_DISK}, and do not resume from what this save left", run
        )
        finding.evidence["failures"] = finding.magnitude = failures
        finding.quotes.append(error)
        finding.rollback, finding.explains = True, (Cause.DISK, Cause.EXCEPTION)
        return finding

    def _piling_up(self, run: RunView) -> Finding | None:
        routine = [save for save in run.saves if save.announced and not (save.best or save.failed)]
        confirmed = [index for index, save in enumerate(routine) if save.confirmed]
        left_open = routine[confirmed[-1] + 1 :] if len(confirmed) > 1 else []
        if len(left_open) < LEFT_OPEN:
            return None
        summary = f"The last {len(left_open)} saves began and were never said to be done, though earlier ones were"
        advice = f"A background writer has likely died or hung. {_CHECK_THE_DISK}, and that the new files are whole"
        finding = self._finding("unfinished", summary, advice, run)
        finding.evidence["unfinished_saves"] = finding.magnitude = len(left_open)
        finding.rollback = True
        return finding

    def _hung(self, run: RunView) -> Finding:
        silence, usual = run.now - run.rhythm.worked_at, max(save.seconds or 0.0 for save in run.saves)
        summary = f"The save{run.at_step()} has not ended after {duration(silence)}"
        summary += f"; earlier ones took at most {duration(usual)}" if usual else ""
        advice = f"The file system is likely full or hung, or a rank never reached the save. {_CHECK_THE_DISK}"
        finding = self._finding("unfinished", summary, advice, run)
        finding.severity, finding.rollback, finding.time_lost_s = Severity.CRITICAL, True, round(silence)
        finding.cost = f"The GPUs have waited {duration(silence)}. {finding.cost}"
        return finding

    def _finding(self, problem: str, summary: str, advice: str, run: RunView) -> Finding:
        self.state.problem, save = problem, run.last_save()
        unsaved = max(0, run.progress - (save.place if save else run.launch.origin))
        latest = next((each.quote for each in reversed(run.saves) if each.quote), None)
        return Finding(
            severity=Severity.WARNING,
            summary=summary,
            problem=problem,
            explains=(Topic.HANG, Cause.DISK, Cause.NCCL) if problem == "unfinished" else (),
            evidence={"last_save_step": save.place if save else None, "unsaved_steps": unsaved},
            cost=f"A crash now would lose {run.work(unsaved)}",
            advice=advice,
            quotes=[latest] if latest else [],
        )


def _seconds_since(safe: LastSafe, run: RunView) -> float | None:
    if run.time is not None and safe.time is not None:
        return run.time - safe.time
    seconds_per_step = run.pace.seconds_per_step
    return None if seconds_per_step is None else (run.progress - safe.progress) * seconds_per_step
