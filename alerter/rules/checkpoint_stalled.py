"""A save is overdue by the run's own cadence or the user's limit, never ends, fails, or is left incomplete on disk.

The incident lasts until a save succeeds. Our own clock times only a silent save, the wait for the disk to show one,
and `every` where the log gives no way to tell the time.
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
    number,
)

LATE = 0.5  # of an interval: past all jitter, and well before a second save is missed
GRACE = 1.1  # times a user's limit, since a run that saves every 2 h takes a moment over it
LEAST_S = 120.0  # of unsaved work or of silence: less is worth nobody's attention
LEFT_OPEN = 3  # saves begun since one was said to be done: the latest may yet end, and one line may have been lost
FIRST_SAVE_S = 1200.0  # with nothing to go by: the largest models take minutes, and a silent validation may follow
DISK_LAG_S = 90.0  # for a write on another host to show here, and for the next survey
BETTER = 0.01  # of the saved model's loss, in all: programs ignore smaller gains on purpose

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
        late_since: float | None = None  # when a save that only the disk would show was first missed

    settings: Settings
    state: State

    def on_event(self, event: Event, run: RunView) -> Verdict:
        state, quote = self.state, Quote(event.line, event.text, run.file)
        if event.kind is EventKind.SAVE_FAILED:
            return self._failed(quote, run)
        if event.kind in (EventKind.SAVE_BEGUN, EventKind.SAVE_DONE):
            state.look_at = 0
            return self._piling_up(run) or self._take_success(run)
        if event.kind is EventKind.SAVE_SKIPPED and event.checkpoint.metric == "eval_loss":
            return self._skipping(quote, run)
        is_in_save = event.cause is Cause.DISK and run.phase is Phase.SAVING and _last_logged(run).failed
        if is_in_save and state.problem != "failed":  # told only if training goes on, since a death is a crash
            state.disk_error, state.look_at = quote, 0
        return None

    def on_change(self, run: RunView) -> Verdict:
        if not run.disk.saves:
            return None
        self.state.look_at = 0
        return self._cut_short(run) or self._take_success(run)

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        state = self.state
        if sample.progress < state.look_at or run.phase is not Phase.TRAINING:
            return None
        if state.disk_error:
            return self._failed(state.disk_error, run)
        state.safe = state.safe or LastSafe(run.launch.origin, run.time, run.now)
        if verdict := self._cut_short(run) or self._take_success(run):
            return verdict
        if state.problem not in ("", "overdue") or run.finishing or (run.disk.unreadable and not _is_logged(run)):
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
        if run.disk.unreadable and not _is_logged(run):
            return f"its checkpoints cannot be read: {run.disk.unreadable}"
        has_limit = self.settings.every or self.settings.every_steps
        return None if run.saves or has_limit else "no save has been seen in the log or on disk, and `every` is not set"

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
        state, saves, save = self.state, run.saves, run.last_save()
        if save is None:
            return None
        known, later = state.safe and state.safe.save, saves[saves.index(save) + 1 :]
        if state.problem in ("unfinished", "incomplete"):
            is_news = not (later or run.disk.unfinished(run.launch.number))
        else:
            is_news = not (known and known.place == save.place) and not any(each.failed for each in later)
        if not is_news:
            return None
        self.state = self.State(LastSafe(save.progress, run.time, run.now, save), accepted_at=state.accepted_at)
        return Recovery(f"A checkpoint was saved{save.at}.", is_certain=True)

    def _allowed(self, interval: int, run: RunView) -> int:
        saved_at = self.state.safe.progress if self.state.safe else 0
        allowed = run.cadence.longest_wait(interval, saved_at) + LATE * self.strictness * interval + run.launch.stride
        if not all(save.is_placed for save in run.cadence.saves):  # by up to a buffer's worth of reports
            allowed += run.launch.stride * run.rhythm.held
        # By what the log prints, so that a replay agrees. Where it prints nothing, any step may be a long one.
        return int(max(allowed, LEAST_S / (run.pace.seconds_per_step or LEAST_S)))

    def _judge_cadence(self, safe: LastSafe, run: RunView) -> Verdict:
        state, cadence = self.state, run.cadence
        interval = cadence.interval(run.launch.stride, state.accepted_at)
        if interval is None:
            state.look_at = 2**62 if run.reports > 1 else 0  # until the next save
            return None
        allowed = self._allowed(interval, run)
        # It may resume from a save that was not seen.
        unsaved = run.progress - max(safe.progress, run.launch.first_step or 0, _under_way(run))
        state.look_at = safe.progress + allowed + 1
        if unsaved <= allowed or (not state.problem and cadence.awaits_improvement):
            return None
        if not _is_logged(run):
            state.late_since = run.now if state.late_since is None else state.late_since
            if run.now < state.late_since + DISK_LAG_S:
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
        save = _blocking(run)
        if save is None or self.state.problem in ("unfinished", "incomplete", "failed"):
            return None
        rhythm, saves = run.rhythm, run.saves
        if self.settings.timeout:
            return _silent_since(run) + self.settings.timeout
        # Many programs' last words are "Saving checkpoint", and a last save is often made by other code.
        is_expected_to_end = run.total is not None or save.disk or any(s.announced and s.confirmed for s in saves)
        if not ((is_expected_to_end and not run.finishing) or (run.job and run.job.state == "RUNNING")):
            return None
        seen_s = max(rhythm.pauses(Activity.SAVE).longest, *map(_seconds_taken, saves))
        if save.disk and (save.is_cut_short or run.last_save()):
            usual_s = 2 * seen_s + DISK_LAG_S
        else:
            usual_s = 2 * seen_s or FIRST_SAVE_S
        buffered_s = (run.pace.seconds_per_step or 0.0) * run.launch.stride * rhythm.held
        return _silent_since(run) + LEAST_S + (usual_s + max(rhythm.steps.longest, buffered_s)) * self.strictness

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
        good = run.last_save()
        failures = sum(each.failed and (good is None or each.place > good.place) for each in saves)
        summary = f"The save{save.at} failed" + (f", which makes {failures} in a row" if failures > 1 else "")
        advice = f"{_CHECK_THE_DISK}, and do not resume from what this save left"
        finding = self._finding("failed", summary, advice, run)
        finding.evidence["failures"] = finding.magnitude = failures
        finding.quotes.append(error)
        finding.rollback, finding.explains = True, (Cause.DISK, Cause.EXCEPTION)
        return finding

    def _piling_up(self, run: RunView) -> Finding | None:
        routine = [save for save in run.saves if save.announced and not (save.best or save.failed or save.disk)]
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

    def _cut_short(self, run: RunView) -> Finding | None:
        unfinished = run.disk.unfinished(run.launch.number)
        left = [save for save in unfinished if save.is_cut_short and (save != unfinished[-1] or _went_on(save, run))]
        if not left or not left[-1].disk or self.state.problem == "failed" or run.finishing or run.ended or run.death:
            return None
        if left[-1].progress < self.state.accepted_at:
            return None
        summary = f"The save{left[-1].at} was left incomplete, and training went on: {left[-1].disk.flaw}"
        finding = self._finding("incomplete", summary, _CHECK_THE_DISK, run)
        finding.evidence |= {"path": left[-1].path, "incomplete_saves": len(left)}
        finding.magnitude, finding.rollback, finding.explains = len(left), True, (Cause.DISK,)
        return finding

    def _skipping(self, quote: Quote, run: RunView) -> Finding | None:
        cadence, save = run.cadence, run.last_save()
        saved, lowest = cadence.saved_loss, cadence.lowest_loss
        is_better = saved - lowest > BETTER * abs(saved)  # never, with no save in this launch
        if save is None or not cadence.keeps_improving or not is_better or self.state.problem not in ("", "skipped"):
            return None
        summary = (
            f"Better models are not being saved: the validation loss has fallen from {number(saved)} to "
            f"{number(lowest)} since the save{save.at}"
        )
        advice = "Check that saving looks for the minimum, and that all ranks agree on the value that it monitors"
        finding = self._finding("skipped", summary, advice, run)
        finding.evidence |= {"saved_eval_loss": saved, "best_eval_loss": lowest}
        finding.quotes.append(quote)
        return finding

    def _hung(self, run: RunView) -> Finding:
        save, silence = _blocking(run) or run.saves[-1], run.now - _silent_since(run)
        usual = max(each.seconds or 0.0 for each in run.saves)
        at = save.at if save.disk else run.at_step()
        summary = f"The save{at} has not ended after {duration(silence)}"
        if save.disk:
            summary = f"The save{at} has not ended, and has written nothing for {duration(silence)}: {save.disk.flaw}"
        elif usual:
            summary += f"; earlier ones took at most {duration(usual)}"
        advice = f"The file system is likely full or hung, or a rank never reached the save. {_CHECK_THE_DISK}"
        finding = self._finding("unfinished", summary, advice, run)
        finding.severity, finding.rollback, finding.time_lost_s = Severity.CRITICAL, True, round(silence)
        finding.cost = f"The job has shown no progress for {duration(silence)}. {finding.cost}"
        return finding

    def _finding(self, problem: str, summary: str, advice: str, run: RunView) -> Finding:
        self.state.problem, save = problem, run.last_save()
        reached = max([run.progress, *(each.place for each in run.disk.unfinished(run.launch.number))])  # if buffered
        unsaved = max(0, reached - (save.place if save else run.launch.origin))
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


def _last_logged(run: RunView) -> Save:
    return next(save for save in reversed(run.saves) if save.line)


def _is_logged(run: RunView) -> bool:
    return any(save.line for save in run.cadence.saves)


def _under_way(run: RunView) -> int:
    """The progress of a save whose end could not be known yet."""
    saves = run.saves
    ends_are_logged = any(save.confirmed for save in saves)
    pending = (save for save in saves if not (save.failed or save.is_cut_short))
    return max((save.progress for save in pending if save.disk or (save.background and not ends_are_logged)), default=0)


def _went_on(save: Save, run: RunView) -> bool:
    return save.until is not None and run.progress > save.until


def _blocking(run: RunView) -> Save | None:
    """The save that the run seems to be waiting for."""
    unfinished = [] if run.disk.unreadable else run.disk.unfinished(run.launch.number)
    if unfinished and not _went_on(unfinished[-1], run):
        return unfinished[-1]
    if run.phase is not Phase.SAVING or (save := _last_logged(run)).done:
        return None
    return save


def _silent_since(run: RunView) -> float:
    written_at = run.disk.written_at
    return run.rhythm.worked_at if written_at is None else max(run.rhythm.worked_at, written_at)


def _seconds_taken(save: Save) -> float:
    return max(save.seconds or 0.0, save.disk.written_at - save.disk.began_at if save.disk and save.done else 0.0)


def _seconds_since(safe: LastSafe, run: RunView) -> float | None:
    if run.time is not None and safe.time is not None:
        return run.time - safe.time
    seconds_per_step = run.pace.seconds_per_step
    return None if seconds_per_step is None else (run.progress - safe.progress) * seconds_per_step
