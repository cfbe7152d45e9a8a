"""Steps stop advancing, or never start, though the log may still chatter.

The wait is learned from the run's own pauses, apart for start-up, steps, evaluation and saving. Only a training run
that has been seen growing, or running in the scheduler, can stall.

Before the wait is over, the run's processes are inspected. Two looks that show the same hang, or no process, end the
wait early, and ranks at work prolong it. Where looking settles nothing, the wait stays as it is.
"""

import math

from msgspec import Struct

from alerter.plugin import (
    Activity,
    Cause,
    Certainty,
    Condition,
    Duration,
    Finding,
    Inspection,
    NodeFault,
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
    inspection_details,
    inspection_summary,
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
LOOK_S = 20.0  # a first look takes 10 s, and is waited for even where it could only be asked for late
LOOK_AGAIN_SHARE = 0.25  # of the silence so far: ranks that work for an hour are looked at about 15 times

_NOUNS = {Activity.EVALUATION: "an evaluation", Activity.SAVE: "a save"}
_ADVICE = {
    Condition.STUCK: "See what that call waits for; if it will not return, restart the job",
    Condition.STOPPED: "If nobody is debugging it, `kill -CONT` on its host lets it go on",
    Condition.BLOCKED: "Likely a file system or a device does not answer: tell the administrators",
    Condition.RANK_GONE: "Look for that rank's own log, or for a kill by the kernel, and restart the job",
    Condition.ALL_WAITING: "No rank stands out: see what that call waits for, and restart if it will not return",
    Condition.WORKING: "If that should not take so long, it is in a loop; if it is training, set PYTHONUNBUFFERED=1",
    Condition.ENDED: "Its log does not say why. If it had more to do, it was likely killed: relaunch it",
}


class RunStalled(Rule):
    name = "run_stalled"
    traits = Traits(deed="stalled")
    relations = Relations(topic=Topic.HANG, explains=(Topic.SAVES, Cause.NCCL), lead_in="the run stalled")

    class Settings(RuleSettings, frozen=True, kw_only=True):
        after: Duration | None = None  # a fixed wait instead of the learned one
        working_after: Duration = Duration(3600)  # the wait for ranks that are seen at work, which may loop for ever

    class State(Struct):
        since: float | None = None  # the last sign of work before the present silence, once that has been told
        last_work: Quote | None = None  # and its line
        judged_at: float = 0.0
        revisit_at: float | None = None  # when the silence will have lasted twice as long
        is_accepted: bool = False
        outlasted: list[float] = []  # the longest two silences that were told, and ended by themselves

    settings: Settings
    state: State

    def inspection_time(self, run: RunView) -> float | None:
        if self.state.is_accepted or not _can_stall(run):
            return None
        looks, rhythm = run.inspections, run.rhythm
        lead_s = self._lead_s()
        first = rhythm.quiet_since + self._patience(run, assumes=False) - lead_s
        if looks.latest is None:
            return first
        silent_s = looks.answered_at - rhythm.worked_at
        if looks.latest.condition is Condition.WORKING:
            return max(first, looks.answered_at + max(lead_s / 2, LOOK_AGAIN_SHARE * silent_s))
        if looks.latest.condition is Condition.ENDED and looks.repeats:
            return None
        return max(first, looks.answered_at + (max(lead_s, silent_s) if looks.repeats else lead_s / 2))

    def deadline(self, run: RunView) -> float | None:
        if not _can_stall(run):
            return None
        looks, state = run.inspections, self.state
        if state.since is not None:
            is_news = looks.latest and looks.answered_at > state.judged_at and not (looks.repeats or state.is_accepted)
            return looks.answered_at if is_news else state.revisit_at
        deadline = self._first_deadline(run)
        return deadline if deadline < math.inf else None

    def _first_deadline(self, run: RunView) -> float:
        looks, blind = run.inspections, self._blind_deadline(run)
        if looks.latest is None:
            return blind if looks.asked_at is None else max(blind, looks.asked_at + LOOK_S)
        if looks.latest.condition is Condition.WORKING and _was_never_read(run):
            return math.inf
        is_settled = looks.repeats and (looks.latest.is_hang or looks.latest.condition is Condition.ENDED)
        if is_settled and run.death is None:  # after an error, it is for `crash` to say what happened
            return max(looks.answered_at, run.rhythm.worked_at + (self.settings.after or 0.0))
        return max(blind, self._excused_until(run, run.rhythm.worked_at))

    def on_deadline(self, run: RunView) -> Verdict:
        state, seen = self.state, run.inspections.latest
        if state.since is None:
            state.since, state.last_work = run.rhythm.worked_at, run.last_work
        elif seen and seen.condition is Condition.WORKING and run.now < self._excused_until(run, state.since):
            self.state = self.State(outlasted=state.outlasted)
            return Recovery(f"It is only silent. {inspection_summary(seen)}", is_certain=True)
        finding = _finding(run, run.now - state.since)
        is_wasting = finding.severity is Severity.CRITICAL
        state.judged_at, state.revisit_at = run.now, run.now + finding.magnitude if is_wasting else None
        return finding

    def on_accept(self, run: RunView) -> None:
        """This silence is intended: say no more until the run works again."""
        self.state.revisit_at, self.state.is_accepted = None, True

    def blind(self, run: RunView) -> str | None:
        return None if run.is_training else "the log shows neither progress nor a framework's start-up"

    def outlook(self, run: RunView) -> str | None:
        if not _can_stall(run):
            return None
        doing, patience = run.rhythm.doing.value, duration(self._patience(run, assumes=True))
        return f"its last sign of work was of this kind: {doing}; a silence of {patience} after that would be told"

    def _blind_deadline(self, run: RunView) -> float:
        rhythm, patience = run.rhythm, self._patience(run, assumes=True)
        if run.is_buffered:  # only the silence counts for which its writer has shown that it held nothing back
            return rhythm.worked_at + patience if rhythm.proven_idle_s >= patience else math.inf
        may_chatter = rhythm.doing is Activity.START_UP or (run.phase is Phase.EVALUATING and rhythm.tick_s is None)
        if may_chatter and self.settings.after is None:
            longest_s = math.inf if _was_never_read(run) else CHATTY * patience
            return min(rhythm.quiet_since + patience, rhythm.worked_at + longest_s)
        return rhythm.worked_at + patience

    def _patience(self, run: RunView, *, assumes: bool) -> float:
        """Without `assumes`, it goes only by the pauses that the run has shown."""
        if self.settings.after is not None:
            return self.settings.after
        usual_margin, longest_margin = MARGINS[self.settings.sensitivity]
        habit_s = min(self.state.outlasted) if len(self.state.outlasted) == 2 else 0.0
        longest_s = max(_longest_pause(run), _assumed_pause(run) if assumes else 0.0, habit_s)
        return GRACE_S[self.settings.sensitivity] + max(usual_margin * _usual_pause(run), longest_margin * longest_s)

    def _lead_s(self) -> float:
        """How long before the wait ends the first look is taken: time enough for a second one."""
        grace_s, after = GRACE_S[self.settings.sensitivity], self.settings.after
        return (grace_s if after is None else min(grace_s, after)) / 2

    def _excused_until(self, run: RunView, since: float) -> float:
        """Ranks that were seen at work are left alone until two more looks have had their time."""
        if (working_at := run.inspections.working_at) is None:
            return -math.inf
        next_looks_s = LOOK_AGAIN_SHARE * (working_at - since) + GRACE_S[self.settings.sensitivity]
        return min(working_at + next_looks_s, since + self.settings.working_after)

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
    return (run.is_training or _is_midway(run)) and not is_over and run.phase is not Phase.QUEUED and run.rhythm.grew


def _is_midway(run: RunView) -> bool:
    """In a progress bar, whatever that counts."""
    report = run.last_report
    return report is not None and report.bar and (report.batch or 0) < (report.batches or 0)


def _was_never_read(run: RunView) -> bool:
    """It may be training unseen, which is for `blind_spot` to tell."""
    return not (run.reports or (run.previous and run.previous.reports))


def _is_running(run: RunView) -> bool:
    return run.job is not None and run.job.state == "RUNNING"


def _printed_pause(run: RunView) -> float:
    return (run.printed_step_time or 0.0) * run.stride


def _usual_pause(run: RunView) -> float:
    return run.rhythm.steps.usual or _printed_pause(run)


def _is_between_steps(run: RunView) -> bool:
    return run.phase is Phase.TRAINING and run.rhythm.doing not in (Activity.START_UP, Activity.EPOCH_END)


def _longest_pause(run: RunView) -> float:
    """That the run has shown, and could be in the middle of now."""
    rhythm = run.rhythm
    if rhythm.tick_s is not None:  # a bar that ticks sets its own pace
        return max(rhythm.tick_s, rhythm.pauses(rhythm.doing).longest)
    pauses = [due.record for due in rhythm.due(run.progress, run.stride)]
    if not _is_between_steps(run):
        pauses.append(rhythm.pauses(rhythm.doing).record)
    if run.reports:
        pauses += [rhythm.steps.longest, _printed_pause(run) * rhythm.held]
    return max(pauses, default=0.0)


def _assumed_pause(run: RunView) -> float:
    """For what the run may be doing, and has not done often enough to be known."""
    rhythm = run.rhythm
    own = rhythm.pauses(rhythm.doing)
    if rhythm.tick_s is not None:
        return 0.0
    knows_task = _is_between_steps(run) or (own.times >= KNOWN_TIMES and own.count)
    is_printed = _printed_pause(run) and not run.is_speed_derived
    knows_steps = is_printed or max(rhythm.steps.count, rhythm.pauses(Activity.EVALUATION).count) >= KNOWN_TIMES
    step_s = 0.0 if knows_steps or not run.reports else ASSUMED_S[Activity.STEP]
    return max(step_s, 0.0 if knows_task else ASSUMED_S[rhythm.doing])


def _finding(run: RunView, silent_s: float) -> Finding:
    seen = run.inspections.latest
    finding = (
        _guess(run, silent_s) if seen is None or seen.condition is Condition.UNKNOWN else _known(run, silent_s, seen)
    )
    finding.evidence |= {"silent_s": round(silent_s), "doing": run.rhythm.doing.value}
    finding.time_lost_s, finding.magnitude, finding.quotes = round(silent_s, 0), silent_s, _last_lines(run)
    if seen:
        finding.evidence["inspection"] = seen.condition.value
        finding.stacks = inspection_details(seen).splitlines()
    return finding


def _guess(run: RunView, silent_s: float) -> Finding:
    """The processes were not inspected, or that settled nothing."""
    rhythm, seen = run.rhythm, run.inspections.latest
    is_chatty = rhythm.heard_at is not None and rhythm.heard_at - rhythm.worked_at > silent_s / 2
    is_alive = is_chatty or _is_running(run) or bool(seen and seen.groups)
    summary = _what_stopped(run, silent_s)
    if is_chatty:
        summary += ", though the log still grows"
    elif not is_alive:
        summary += ": it has hung, or may simply have ended"
    return Finding(
        severity=Severity.CRITICAL if is_alive and run.reports else Severity.WARNING,
        summary=summary,
        cost=_cost(run, silent_s) if is_alive else "",
        advice=f"{inspection_summary(seen) if seen else ''} {_advice(run, is_alive=is_alive)}".lstrip(),
        rollback=is_alive and run.last_save() is not None,
        node_fault=NodeFault("a hang") if is_alive and run.reports else None,
    )


def _known(run: RunView, silent_s: float, seen: Inspection) -> Finding:
    is_alone = seen.condition is Condition.ALL_WAITING and seen.ranks_seen == 1
    finding = Finding(
        severity=Severity.WARNING,
        summary=f"{_what_stopped(run, silent_s)}. {inspection_summary(seen)}",
        evidence={"suspect_ranks": [*seen.suspect_ranks], "suspect_hosts": [*seen.suspect_hosts]},
        advice=_ADVICE[Condition.STUCK if is_alone else seen.condition],
        rollback=seen.condition is not Condition.WORKING and run.last_save() is not None,
        problem=seen.condition.value,
    )
    if seen.is_hang:
        finding.severity, finding.summary = Severity.CRITICAL, inspection_summary(seen, silent_s)
        finding.cost = _cost(run, silent_s)
        finding.node_fault = NodeFault("a hang", seen.suspect_hosts, is_of_node=seen.condition is Condition.BLOCKED)
    elif seen.condition is Condition.ENDED:
        finding.traits = Traits(deed="ended with no last message", is_death=True)
        finding.cost = f"{run.work(unsaved)} were not saved" if (unsaved := run.unsaved()) else ""
    return finding


def _what_stopped(run: RunView, silent_s: float) -> str:
    rhythm = run.rhythm
    if not run.reports:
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
    if not run.reports:
        return "If it is training, its output is likely buffered (set PYTHONUNBUFFERED=1) or unread (see alerter parse)"
    if is_alive:
        return "Likely a rank is stuck: find it with py-spy dump and nvidia-smi on the job's nodes, then restart"
    return "See whether the process is still there; if it is, py-spy dump shows where it is stuck"


def _last_lines(run: RunView) -> list[Quote]:
    return list(dict.fromkeys(quote for quote in (run.last_work, run.last_line) if quote))
