"""The job died. The monitor gathers the errors and decides that it did; this rule says what that means."""

import signal
from collections.abc import Sequence
from contextlib import suppress

from alerter.plugin import (
    Cause,
    Death,
    Event,
    EventKind,
    Figure,
    Finding,
    JobState,
    NodeFault,
    Quote,
    Record,
    Recovery,
    Relations,
    Rule,
    RunView,
    Severity,
    Topic,
    Traits,
    Vendor,
    Verdict,
    count,
    duration,
    excerpt,
)

LITTLE_WORK_S = 900.0  # unsaved work that a chain of jobs loses by design
LITTLE_WORK_SHARE = 0.05  # or this much of the job's time, if that is more
AT_ONCE_S = 30.0  # a job that fails so soon never began its work, whatever that was
MESSAGE_CHARS = 160
RANKS_NAMED = 4

# What happened, and what to do next.
_WORDS = {
    Cause.CUDA_OOM: (
        "Ran out of {device} memory",
        "Lower the micro-batch size or sequence length, or turn on activation checkpointing",
    ),
    Cause.HOST_OOM: ("Ran out of host memory", "Ask for more memory, or use fewer data loader workers"),
    Cause.NCCL: (
        "Communication between ranks failed",
        "Likely one rank hung or died first, or the network failed: look at what each rank printed last",
    ),
    Cause.CUDA_ERROR: (
        "Died of {error}",
        "If it comes back at the same step, run with {blocking}; if on the same node, suspect its {device}",
    ),
    Cause.HARDWARE: ("Died of a GPU hardware fault", "Exclude that node, tell the administrators, and relaunch"),
    Cause.DISK: (
        "Died of a storage error",
        "Check free space and quota, and do not trust a checkpoint that was being written",
    ),
    Cause.TIME_LIMIT: ("Hit its time limit", "Resubmit it, and have it save shortly before the limit"),
    Cause.PREEMPTED: ("Was preempted", "Resubmit it, or submit with --requeue so that it comes back by itself"),
    Cause.CANCELLED: ("Was cancelled", ""),
    Cause.NODE_FAILURE: ("Lost a node", "Relaunch it; the fault is likely not in the job"),
    Cause.SIGNAL: ("Was killed by a signal", "Find who sent it: a bare kill is likely the kernel, short of memory"),
    Cause.EXCEPTION: ("Crashed", "Fix the error and relaunch"),
}
_NVIDIA = {"device": "GPU", "error": "a CUDA error", "blocking": "CUDA_LAUNCH_BLOCKING=1"}
_VENDOR_WORDS: dict[Vendor | None, dict[str, str]] = {
    Vendor.AMD: {"device": "GPU", "error": "a ROCm error", "blocking": "AMD_SERIALIZE_KERNEL=3"},
    Vendor.ASCEND: {"device": "NPU", "error": "an NPU error", "blocking": "ASCEND_LAUNCH_BLOCKING=1"},
}
_SELF_EXPLAINED = (Cause.TIME_LIMIT, Cause.PREEMPTED, Cause.CANCELLED, Cause.NODE_FAILURE, Cause.SIGNAL)
_SIGNAL_ADVICE = {
    "SIGHUP": "Likely its terminal closed: torchrun ignores nohup, so start it under tmux, setsid or the scheduler",
    "SIGTERM": "Likely someone, or the scheduler, stopped it",
    **dict.fromkeys(("SIGSEGV", "SIGABRT", "SIGILL"), "Likely a fault in native code: set PYTHONFAULTHANDLER=1"),
    "SIGBUS": "Likely /dev/shm is full, or a mapped file went away",
}


class Crash(Rule):
    name = "crash"
    traits = Traits(deed="crashed", is_death=True)
    relations = Relations(topic=Topic.DEATH, explains=(Topic.HANG, Topic.SAVES), finality=2)

    def on_event(self, event: Event, run: RunView) -> Verdict:
        return self.on_change(run) if event.kind is EventKind.ERROR else None

    def while_open(self, record: Record | None, run: RunView) -> Verdict:
        return None if run.death else Recovery("Training carried on, so the error was not fatal.", is_certain=True)

    def outlook(self, run: RunView) -> str | None:
        death = run.death
        return (
            f"the error on line {death.line:,} has not been shown to be fatal"
            if death and not death.confirmed
            else None
        )

    def on_change(self, run: RunView) -> Verdict:
        death = run.death
        if death is None or not death.confirmed:
            return None
        if not death.is_placed:
            return _unplaced(death, run)
        unsaved, step_time = run.unsaved(), run.step_time
        is_carried_on = death.requeued or death.has_successor or bool(run.job and run.job.successor)
        return Finding(
            severity=self._severity(death, run, is_carried_on),
            summary=_summary(death, run),
            evidence=_evidence(death, run),
            cost=_cost(death, run),
            advice=_advice(death, run, is_carried_on),
            rollback=death.cause is not Cause.CANCELLED and not death.error.non_finite and run.last_save() is not None,
            quotes=_quotes(death) or ([run.last_line] if run.last_line and _failed_at_once(death, run) else []),
            line=death.line,
            file=death.file,
            cause=death.cause,
            traits=Traits(deed="stopped on NaN", is_death=True) if death.error.non_finite else None,
            node_fault=_node_fault(death),
            time_lost_s=round(unsaved * step_time) if unsaved and step_time else None,
        )

    def _severity(self, death: Death, run: RunView, is_carried_on: bool) -> Severity:
        is_stopped = death.cause in (Cause.TIME_LIMIT, Cause.PREEMPTED)
        if not run.is_training and (death.error.from_shell or _failed_at_once(death, run)):
            return Severity.WARNING
        is_routine = not run.is_training and (death.first is None or (is_stopped and run.job is not None))
        if death.cause is Cause.CANCELLED or is_routine:
            return Severity.INFO
        if is_stopped:
            return Severity.INFO if is_carried_on and self._loses_little(run) else Severity.WARNING
        is_carried_on &= death.cause is Cause.NODE_FAILURE
        return Severity.WARNING if death.after_training or is_carried_on else Severity.CRITICAL

    def _loses_little(self, run: RunView) -> bool:
        """Where the log shows no saves, `restart_loop` will say if the next job begins again from nothing."""
        little_s = max(LITTLE_WORK_S, LITTLE_WORK_SHARE * run.job.elapsed_s if run.job else 0.0)
        return (run.unsaved() or 0) * (run.step_time or 0.0) <= little_s * self.strictness


def _failed_at_once(death: Death, run: RunView) -> bool:
    """With an error in words that no signature knows, or with none."""
    return death.first is None and run.job is not None and run.job.state == "FAILED" and run.job.elapsed_s < AT_ONCE_S


def _words(death: Death) -> list[str]:
    return [words.format(**_VENDOR_WORDS.get(death.error.vendor, _NVIDIA)) for words in _WORDS[death.cause]]


def _unplaced(death: Death, run: RunView) -> Finding:
    error = f": {_shortened(death.message)}" if death.message else ""
    return Finding(
        severity=Severity.WARNING,
        summary=f"{_words(death)[0]} in one of its {run.launch.number + 1} launches{error}",
        advice="The error is in a file with no times, so it cannot be placed: it may be an earlier launch's",
        quotes=_quotes(death),
        line=death.line,
        file=death.file,
        is_placed=False,
        cause=death.cause,
    )


def _quotes(death: Death) -> list[Quote]:
    return list(dict.fromkeys(quote for quote in (death.first, death.reason) if quote))


def _summary(death: Death, run: RunView) -> str:
    what = _words(death)[0]
    if death.error.interrupted:
        what = "Was interrupted with Ctrl-C"
    elif death.error.non_finite:
        what = "Stopped itself on NaN"
    elif death.error.from_shell:
        what = "Its job script failed"
    elif death.cause is Cause.SIGNAL and (name := _signal_name(death, run.job)):
        what = f"Was killed by {name}"
    elif death.cause is Cause.EXCEPTION and death.first is None:
        status = f" with exit status {run.job.exit_code}" if run.job and run.job.exit_code else ""
        what = (
            f"Failed at once{status}" if _failed_at_once(death, run) else f"Failed{status}, with no error in its log,"
        )
    elif not death.is_named and death.status:
        what = f"Exited with status {death.status}"
    elif death.cause is Cause.PREEMPTED and death.requeued:
        what = "Was requeued"
    elif death.cause is Cause.TIME_LIMIT and run.job and run.job.limit_s:
        what += f" of {duration(run.job.limit_s)}"
    words = f"{what}{_when(death, run)}".rstrip(",") + _where(death, run)
    if not death.message or death.cause in _SELF_EXPLAINED:
        return words
    return f"{words}: {_shortened(death.message).rstrip(': ')}"


def _shortened(message: str) -> str:
    if len(message) <= MESSAGE_CHARS:
        return message
    sentences, stop, _ = message[:MESSAGE_CHARS].rpartition(". ")
    return sentences if stop else excerpt(message, MESSAGE_CHARS)


def _when(death: Death, run: RunView) -> str:
    if death.after_training:
        return " after its last step"
    if not run.reports and (run.launch.announced or run.previous) and run.is_training:
        return " before its first step"
    if _was_preparing(run):
        return ""
    return run.at_step() + (", after a save had begun" if death.in_save and _is_timeout(death) else "")


def _was_preparing(run: RunView) -> bool:
    """All that it has shown is a bar with no loss, which may have been loading data."""
    bar = run.last_report
    if bar is None or not bar.bar or run.step is not None or run.epoch is not None or run.has("loss"):
        return False
    return not run.is_training or (bar.batch == bar.batches == run.progress)


def _is_timeout(death: Death) -> bool:
    return death.cause is Cause.NCCL and bool(death.timeout.waiting or death.timeout.missing)


def _suspects(death: Death, run: RunView) -> list[int]:
    return death.timeout.suspects(run.job.gpus if run.job else 0) if _is_timeout(death) else []


def _ranks(ranks: Sequence[int]) -> str:
    if len(ranks) > RANKS_NAMED:
        return count(len(ranks), "rank")
    return f"rank {ranks[0]}" if len(ranks) == 1 else f"ranks {', '.join(map(str, sorted(ranks)))}"


def _where(death: Death, run: RunView) -> str:
    if death.cause in (Cause.TIME_LIMIT, Cause.PREEMPTED, Cause.CANCELLED):
        return ""
    if _is_timeout(death):
        timeout, suspects = death.timeout, _suspects(death, run)
        waited = f"{_ranks(timeout.waiting)} timed out waiting" if timeout.waiting else "the others were waiting"
        likely = "" if timeout.missing else ", likely"
        return f" ({waited}{likely} for {_ranks(suspects)})" if suspects else f" ({waited})"
    who = " on ".join(filter(None, (None if death.rank is None else f"rank {death.rank}", death.host)))
    if who and len(death.ranks) > 1:
        return f" ({who} first, of {count(len(death.ranks), 'rank')})"
    return f" ({who})" if who else ""


def _cost(death: Death, run: RunView) -> str:
    unsaved = run.unsaved()
    if _was_preparing(run):
        return ""
    if unsaved is None and run.launch.reports and run.progress and not death.after_training:
        return f"The log shows no checkpoint, so {run.work(run.progress - run.launch.origin)} may be lost"
    if unsaved and run.saves and not run.saves[-1].done and not run.saves[-1].failed:
        return f"Unless the save that had just begun is whole, {run.work(unsaved)} will have to be done again"
    return f"{run.work(unsaved)} of unsaved work will have to be done again" if unsaved else ""


def _advice(death: Death, run: RunView, is_carried_on: bool) -> str:
    job = run.job
    if is_carried_on and death.cause in (Cause.TIME_LIMIT, Cause.PREEMPTED, Cause.NODE_FAILURE):
        successor = job.successor if job and job.successor != job.id else None
        return f"Job {successor} is queued to carry on" if successor else "It is back in the queue"
    if _is_timeout(death):
        return _timeout_advice(death, run)
    if death.error.non_finite:
        return "Find where the values stopped being finite, and resume from before that with a lower learning rate"
    if death.error.from_shell:
        return "Fix that command in the job script. A batch job does not read your interactive shell's start-up files"
    if death.cause is Cause.EXCEPTION and (frame := death.frame):
        function = f", in `{frame.function}`" if frame.function and frame.function != "<module>" else ""
        return f"Look at {frame.file}, line {frame.line}{function}: the last place in its traceback outside a library"
    if death.first is None and death.cause is Cause.EXCEPTION:
        return "Look at the job script's last command; set PYTHONUNBUFFERED=1, as its output may have died in a buffer"
    if not death.is_named:
        return "The log names no cause: read the lines around the one quoted, and each rank's own log"
    signal_advice = _SIGNAL_ADVICE.get(_signal_name(death, job) or "") if death.cause is Cause.SIGNAL else None
    return signal_advice or _words(death)[1]


def _timeout_advice(death: Death, run: RunView) -> str:
    suspects = _suspects(death, run)
    look = f"what {_ranks(suspects)} printed last" if suspects else "a rank that reports none, or else at the network"
    saves = ". A sharded save must be called on every rank" if death.in_save else ""
    return f"A rank that reports a timeout was only waiting: look at {look}{saves}"


def _node_fault(death: Death) -> NodeFault | None:
    kind = {Cause.HARDWARE: "a hardware fault", Cause.NODE_FAILURE: "a node failure"}.get(death.cause)
    # Slurm's line about a failed node names the job's first node, whichever it was that failed.
    hosts = (death.host,) if death.host and death.cause is Cause.HARDWARE else ()
    return NodeFault(kind, hosts, is_of_node=True) if kind else None


def _evidence(death: Death, run: RunView) -> dict[str, Figure]:
    unsaved = run.unsaved()
    figures: dict[str, Figure] = {
        "rank": None if _is_timeout(death) else death.rank,
        "host": None if _is_timeout(death) else death.host,
        "suspect_ranks": [*_suspects(death, run)] or None,
        "source": f"{death.frame.file}:{death.frame.line}" if death.frame else None,
        "ranks": len(death.ranks) or None,
        "signal": _signal_name(death, run.job) if death.cause is Cause.SIGNAL else None,
        "exit_code": run.job.exit_code if run.job else None,
        "unsaved_steps": unsaved,
    }
    return {name: figure for name, figure in figures.items() if figure is not None}


def _signal_name(death: Death, job: JobState | None) -> str | None:
    told = death.signal or (job and (job.signal or (job.exit_code or 0) - 128))
    if isinstance(told, str) and not told.isdecimal():
        return f"SIG{told}"
    with suppress(ValueError):
        return signal.Signals(int(told or 0)).name
    return None
