"""Steps stop advancing, or never start, though the log may still chatter.

The wait is learned from the run's own pauses, apart for start-up, steps, evaluation and saving. Only a training run
that has been seen growing, or running in the scheduler, can stall.
"""

from collections.abc import Container

from msgspec import Struct

from alerter.figures import duration
from alerter.model import Event, Finding, JobState, Quote, Recovery, Sample, Severity, Traits
from alerter.rules.protocol import Rule, RuleSettings, Verdict
from alerter.rules.rhythm import Activity
from alerter.rules.view import Certainty, Phase, RunView
from alerter.settings import Duration, Sensitivity

# On top of the run's own pauses: even at `normal`, a run that prints every 10 s is reported within 5 minutes.
GRACE_S = {Sensitivity.LOW: 600.0, Sensitivity.NORMAL: 240.0, Sensitivity.HIGH: 120.0}
# How many times longer than its usual pause, and than its longest, a run may be silent.
MARGINS = {Sensitivity.LOW: (5.0, 3.0), Sensitivity.NORMAL: (3.0, 2.0), Sensitivity.HIGH: (2.0, 1.5)}
# The pause that is assumed until the run has shown its own.
UNTAUGHT_S = {
    Activity.START_UP: 900.0,  # loading, compiling, the first batch
    Activity.STEP: 2700.0,  # healthy reports come up to an hour apart
    Activity.EVALUATION: 3900.0,  # an announced validation can be silent for two hours
    Activity.SAVE: 900.0,
    Activity.EPOCH_END: 900.0,
}
TAUGHT_TURNS = 3  # the first evaluation is often a short check, and the present one has not ended
TAUGHT_PAUSES = 3  # where every report comes with an evaluation, so many of those tell the pace
CHATTY_START_UP = 6  # times the silent wait, for a start-up that keeps printing, as preparing data does
CHATTER_SHARE = 0.5  # a log that grew this far into the wait belongs to a program that is alive

_NOUNS = {Activity.EVALUATION: "an evaluation", Activity.SAVE: "a save"}


class RunStalled(Rule):
    name = "run_stalled"
    traits = Traits(deed="stalled")

    class Settings(RuleSettings, frozen=True, kw_only=True):
        after: Duration | None = None  # a fixed wait instead of the learned one

    class State(Struct):
        since: float | None = None  # the last sign of work before the present silence, once that has been told
        last_work: Quote | None = None  # and its line
        revisit_at: float | None = None  # when the silence will have lasted twice as long
        is_accepted: bool = False

    settings: Settings
    state: State

    def is_idle(self, metrics: Container[str]) -> bool:
        return self.state.since is None

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        return None if self.state.since is None else self._review(run)

    def on_event(self, event: Event, run: RunView) -> Verdict:
        return None if self.state.since is None else self._review(run)

    def on_job(self, job: JobState, run: RunView) -> Verdict:
        return None if self.state.since is None else self._review(run)

    def deadline(self, run: RunView) -> float | None:
        if not _can_stall(run):
            return None
        if self.state.since is not None:
            return self.state.revisit_at
        rhythm = run.rhythm
        if self.settings.after is not None:
            return rhythm.worked_at + self.settings.after
        patience = self._patience(run)
        if rhythm.doing is Activity.START_UP and rhythm.heard_at is not None:
            return min(max(rhythm.heard_at, rhythm.worked_at) + patience, rhythm.worked_at + CHATTY_START_UP * patience)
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
        usual_s = usual_margin * _usual_pause(run)
        return GRACE_S[self.settings.sensitivity] + max(usual_s, longest_margin * _longest_pause(run))

    def _review(self, run: RunView) -> Verdict:
        since = self.state.since
        if since is None or (run.death and (run.death.confirmed or run.death.certainty >= Certainty.FATAL)):
            return None
        if run.last_work != self.state.last_work:
            resolution = f"It is at work again after {duration(run.now - since)}."
        elif run.phase is Phase.QUEUED:
            resolution = "The scheduler has put the job back in the queue."
        elif run.phase is Phase.FINISHED:
            resolution = "It had simply ended."
        else:
            is_news = _is_running(run) and self.state.revisit_at is None and not self.state.is_accepted
            return self.on_deadline(run) if is_news else None
        self.state = self.State()
        return Recovery(resolution)


def _can_stall(run: RunView) -> bool:
    is_over = run.ended or run.finishing
    return run.rhythm.grew and run.is_training and not is_over and run.phase is not Phase.QUEUED


def _is_running(run: RunView) -> bool:
    return run.job is not None and run.job.state == "RUNNING"


def _printed_pause(run: RunView) -> float:
    return (run.pace.seconds_per_step or 0.0) * run.launch.stride


def _usual_pause(run: RunView) -> float:
    return run.rhythm.steps.usual or _printed_pause(run)


def _longest_pause(run: RunView) -> float:
    """That a healthy run could be in the middle of now."""
    rhythm, doing = run.rhythm, run.rhythm.doing
    pauses = [due.record for due in rhythm.due(run.progress, run.launch.stride)]
    if run.phase is not Phase.TRAINING or doing in (Activity.START_UP, Activity.EPOCH_END):
        own = rhythm.pauses(doing)
        pauses += [own.record, 0.0 if own.turns >= TAUGHT_TURNS and own.count else UNTAUGHT_S[doing]]
    if run.launch.reports:
        is_taught = _usual_pause(run) or rhythm.pauses(Activity.EVALUATION).count >= TAUGHT_PAUSES
        pauses += [rhythm.steps.longest, _printed_pause(run) * rhythm.held]
        pauses += [] if is_taught else [UNTAUGHT_S[Activity.STEP]]
    return max(pauses, default=0.0)


def _finding(run: RunView, silent_s: float) -> Finding:
    rhythm = run.rhythm
    is_chatty = rhythm.heard_at is not None and rhythm.heard_at - rhythm.worked_at > CHATTER_SHARE * silent_s
    is_alive = is_chatty or _is_running(run)
    summary = _what_stopped(run, silent_s)
    if is_chatty:
        summary += ", though the log still grows"
    elif not is_alive:
        summary += ": it has hung, or may simply have ended"
    return Finding(
        severity=Severity.CRITICAL if is_alive and run.launch.reports else Severity.WARNING,
        summary=summary,
        evidence={"silent_s": round(silent_s), "doing": rhythm.doing.value, "time_lost_s": round(silent_s)},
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
