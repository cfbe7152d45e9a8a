"""Steps stop advancing, or never start, though the log may still chatter.

The wait is learned from the run's own pauses, apart for start-up, steps, evaluation and saving. Only a training run
that has been seen growing, or running in the scheduler, can stall.
"""

from msgspec import Struct

from alerter.plugin import (
    Activity,
    Cause,
    Certainty,
    Duration,
    Finding,
    Phase,
    Quote,
    Record,
    Recovery,
    Relations,
    Rule,
    RuleSettings,
    RunView,
    Sensitivity,
    Severity,
    Topic,
    Traits,
    Verdict,
    duration,
)

# On top of the run's own pauses: even at `normal`, a run that prints every 10 s is reported within 5 minutes.
GRACE_S = {Sensitivity.LOW: 600.0, Sensitivity.NORMAL: 240.0, Sensitivity.HIGH: 120.0}
# How many times longer than its usual pause, and than its longest, a run may be silent.
MARGINS = {Sensitivity.LOW: (5.0, 3.0), Sensitivity.NORMAL: (3.0, 2.0), Sensitivity.HIGH: (2.0, 1.5)}
# The pause that is assumed until the run has shown its own.
ASSUMED_S = {
    Activity.START_UP: 900.0,  # loading, compiling, the first batch
    Activity.STEP: 2700.0,  # healthy reports come up to an hour apart
    Activity.EVALUATION: 3900.0,  # an announced validation can be silent for two hours
    Activity.SAVE: 900.0,
    Activity.EPOCH_END: 900.0,
}
KNOWN_TIMES = 3  # the first evaluation is often a short check, and the present one has not ended
CHATTY = 6  # times the silent wait, for a start-up or an evaluation that keeps printing

_NOUNS = {Activity.EVALUATION: "an evaluation", Activity.SAVE: "a save"}


class RunStalled(Rule):
    name = "run_stalled"
    traits = Traits(deed="stalled")
    relations = Relations(topic=Topic.HANG, explains=(Topic.SAVES, Cause.NCCL), lead_in="the run stalled")

    class Settings(RuleSettings, frozen=True, kw_only=True):
        after: Duration | None = None  # a fixed wait instead of the learned one

    class State(Struct):
        since: float | None = None  # the last sign of work before the present silence, once that has been told
        last_work: Quote | None = None  # and its line
        revisit_at: float | None = None  # when the silence will have lasted twice as long
        is_accepted: bool = False
        outlasted: list[float] = []  # the longest two silences that were told, and ended by themselves

    settings: Settings
    state: State

    def deadline(self, run: RunView) -> float | None:
        if not _can_stall(run):
            return None
        if self.state.since is not None:
            return self.state.revisit_at
        rhythm = run.rhythm
        if self.settings.after is not None:
            return rhythm.worked_at + self.settings.after
        patience = self._patience(run)
        may_chatter = rhythm.doing is Activity.START_UP or (run.phase is Phase.EVALUATING and rhythm.tick_s is None)
        if may_chatter and rhythm.heard_at is not None:
            return min(max(rhythm.heard_at, rhythm.worked_at) + patience, rhythm.worked_at + CHATTY * patience)
        return rhythm.worked_at + patience

    def on_deadline(self, run: RunView) -> Verdict:
        if self.state.since is None:
            self.state.since, self.state.last_work = run.rhythm.worked_at, run.last_work
        finding = _finding(run, run.now - self.state.since)
        is_wasting = finding.severity is Severity.CRITICAL
        self.state.revisit_at = run.now + finding.magnitude if is_wasting else None
        return finding

    def on_accept(self, run: RunView) -> None:
        """This silence is intended: say no more until the run works again."""
        self.state.revisit_at, self.state.is_accepted = None, True

    def blind(self, run: RunView) -> str | None:
        return None if run.is_training else "the log shows neither progress nor a framework's start-up"

    def _patience(self, run: RunView) -> float:
        usual_margin, longest_margin = MARGINS[self.settings.sensitivity]
        habit_s = min(self.state.outlasted) if len(self.state.outlasted) == 2 else 0.0
        usual_s = usual_margin * _usual_pause(run)
        return GRACE_S[self.settings.sensitivity] + max(usual_s, longest_margin * max(_longest_pause(run), habit_s))

    def while_open(self, record: Record | None, run: RunView) -> Verdict:
        since, outlasted = self.state.since, self.state.outlasted
        if since is None or (run.death and (run.death.confirmed or run.death.certainty >= Certainty.FATAL)):
            return None
        if run.last_work != self.state.last_work:
            outlasted = sorted([*outlasted, run.now - since])[-2:]
            resolution = f"It is at work again after {duration(run.now - since)}."
        elif run.phase is Phase.QUEUED:
            resolution = "The scheduler has put the job back in the queue."
        elif run.phase is Phase.FINISHED:
            resolution = "It had simply ended."
        else:
            is_news = _is_running(run) and self.state.revisit_at is None and not self.state.is_accepted
            return self.on_deadline(run) if is_news else None
        self.state = self.State(outlasted=outlasted)
        return Recovery(resolution, is_certain=True)


def _can_stall(run: RunView) -> bool:
    is_over = run.ended or run.finishing
    report = run.last_report
    is_midway = report is not None and report.bar and (report.batch or 0) < (report.batches or 0)  # whatever it counts
    is_watched = (run.is_training or is_midway) and not run.is_buffered
    return run.rhythm.grew and is_watched and not is_over and run.phase is not Phase.QUEUED


def _is_running(run: RunView) -> bool:
    return run.job is not None and run.job.state == "RUNNING"


def _printed_pause(run: RunView) -> float:
    return (run.pace.seconds_per_step or 0.0) * run.launch.stride


def _usual_pause(run: RunView) -> float:
    return run.rhythm.steps.usual or _printed_pause(run)


def _longest_pause(run: RunView) -> float:
    """That a healthy run could be in the middle of now."""
    rhythm, doing = run.rhythm, run.rhythm.doing
    if rhythm.tick_s is not None:  # a bar that ticks sets its own pace
        return max(rhythm.tick_s, rhythm.pauses(doing).longest)
    pauses = [due.record for due in rhythm.due(run.progress, run.launch.stride)]
    if run.phase is not Phase.TRAINING or doing in (Activity.START_UP, Activity.EPOCH_END):
        own = rhythm.pauses(doing)
        pauses += [own.record, 0.0 if own.times >= KNOWN_TIMES and own.count else ASSUMED_S[doing]]
    if run.launch.reports:
        is_printed = _printed_pause(run) and not run.pace.derived
        is_known = is_printed or max(rhythm.steps.count, rhythm.pauses(Activity.EVALUATION).count) >= KNOWN_TIMES
        pauses += [rhythm.steps.longest, _printed_pause(run) * rhythm.held]
        pauses += [] if is_known else [ASSUMED_S[Activity.STEP]]
    return max(pauses, default=0.0)


def _finding(run: RunView, silent_s: float) -> Finding:
    rhythm = run.rhythm
    is_chatty = rhythm.heard_at is not None and rhythm.heard_at - rhythm.worked_at > silent_s / 2
    is_alive = is_chatty or _is_running(run)
    summary = _what_stopped(run, silent_s)
    if is_chatty:
        summary += ", though the log still grows"
    elif not is_alive:
        summary += ": it has hung, or may simply have ended"
    return Finding(
        severity=Severity.CRITICAL if is_alive and run.launch.reports else Severity.WARNING,
        summary=summary,
        evidence={"silent_s": round(silent_s), "doing": rhythm.doing.value},
        time_lost_s=round(silent_s),
        cost=_cost(run, silent_s) if is_alive else "",
        advice=_advice(run, is_alive=is_alive),
        rollback=is_alive and run.last_save() is not None,
        magnitude=silent_s,
        quotes=_last_lines(run),
    )


def _what_stopped(run: RunView, silent_s: float) -> str:
    rhythm = run.rhythm
    if not run.launch.reports:
        return f"No first step after {duration(silent_s)} of start-up"
    if run.phase is not Phase.TRAINING and rhythm.doing in _NOUNS:
        return f"No progress for {duration(silent_s)} in {_NOUNS[rhythm.doing]}{run.at_step()}"
    usual_s = _usual_pause(run)
    usually = f" (it reports every {duration(usual_s)})" if usual_s else ""
    return f"No step for {duration(silent_s)}{run.at_step()}{usually}"


def _cost(run: RunView, silent_s: float) -> str:
    unsaved = run.unsaved()
    at_risk = f"A restart would lose {run.work(unsaved)}. " if unsaved else ""
    return f"{at_risk}It has been idle for {duration(silent_s)}"


def _advice(run: RunView, *, is_alive: bool) -> str:
    if not run.launch.reports:
        return "If it is training, its output is likely buffered (set PYTHONUNBUFFERED=1) or unread (see alerter parse)"
    if is_alive:
        return "Likely a rank is stuck: find it with py-spy dump and nvidia-smi on the job's nodes, then restart"
    return "See whether the process is still there; if it is, py-spy dump shows where it is stuck"


def _last_lines(run: RunView) -> list[Quote]:
    return list(dict.fromkeys(quote for quote in (run.last_work, run.last_line) if quote))
