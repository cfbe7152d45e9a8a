"""What an alert says, whichever sink lays it out.

Everything returned here is printable, masked and of bounded length. Escaping for a markup is the sink's own job.
"""

import math
import os.path
import re
from collections.abc import Iterator
from itertools import accumulate, groupby

from alerter import figures
from alerter.model import Closure, Incident, Quote, Related, Severity
from alerter.sinks.protocol import Bulletin, Notification
from alerter.sinks.text import tidy

# Lengths in characters, chosen so that the fullest alert fits one Slack message.
_NAME_LENGTH = 80
_SENTENCE_LENGTH = 500
_LINE_LENGTH = 300
_BULLETIN_LINE_LENGTH = 1000
_STACKS_LENGTH = 2000
_MAX_QUOTES = 8
_MAX_RELATED = 4
_SPARK_WIDTH = 24

_MARKS = {Severity.INFO: "🔵", Severity.WARNING: "🟠", Severity.CRITICAL: "🔴"}
_RESOLVED_MARK = "✅"
_CLOSED_MARK = "⚫"  # closed without a recovery
_CLOSURE_LABELS = {
    None: "Resolved",
    Closure.RUN_ENDED: "Ended",
    Closure.ACCEPTED: "Accepted",
    Closure.RULE_OFF: "Closed (rule off)",
    Closure.UNWATCHED: "Closed",
}

# What Slurm calls a job that was given no name, and names that would fit any job.
_GENERIC_JOB = re.compile(
    r"(?:(?:wrap|bash|zsh|sh|python|sbatch|batch|srun|slurm|interactive|submitit|submit|launch|script|job|run|main"
    r"|training|train|py)[-_.]?)*",
    re.IGNORECASE,
)


def ended(incident: Incident) -> bool:
    """True if it closed because its run ended, or is no longer watched."""
    return incident.status == "resolved" and incident.closure in (Closure.RUN_ENDED, Closure.UNWATCHED)


def recovered(incident: Incident) -> bool:
    """True if the problem itself is over, rather than its run or the watching of it."""
    return incident.status == "resolved" and incident.closure is None


def deserves_new_message(message: Notification | Bulletin) -> bool:
    """True if a sink that cannot edit its messages should post a new one for this."""
    if message.event == "opened" or message.escalated or message.reminder or message.action_news:
        return True
    if isinstance(message, Bulletin):
        return message.event == "resolved" and not (message.incidents and all(map(ended, message.incidents)))
    return message.event == "resolved" and message.incident.severity > Severity.INFO and not ended(message.incident)


def mark(incident: Incident) -> str:
    if incident.status == "open":
        return _MARKS[incident.severity]
    return _RESOLVED_MARK if recovered(incident) else _CLOSED_MARK


def status_label(incident: Incident) -> str:
    """The severity, or how it closed. It accompanies every coloured mark, since not everyone sees colour."""
    if incident.status == "open":
        return incident.severity.value.capitalize()
    return _CLOSURE_LABELS[incident.closure]


def status_word(incident: Incident) -> str:
    """How it closed, in one word: resolved, ended, accepted or closed."""
    return status_label(incident).split()[0].lower()


def run_name(incident: Incident) -> str:
    return tidy(incident.run or "alerter", _NAME_LENGTH)


def subject(incident: Incident) -> str:
    """The run's name, and its job's where that says more: slurm-4242 (llama-sft)."""
    run = run_name(incident)
    job_name = tidy(incident.job.name, _NAME_LENGTH) if incident.job else ""
    return run if _GENERIC_JOB.fullmatch(job_name) or job_name.lower() in run.lower() else f"{run} ({job_name})"


def rule_name(incident: Incident | Related) -> str:
    return tidy(incident.rule, _NAME_LENGTH)


def summary(incident: Incident | Related) -> str:
    return tidy(incident.summary, _SENTENCE_LENGTH)


def problem_text(incident: Incident) -> str:
    """The summary. It is in the present tense, so it is prefixed with "Was:" once the incident has recovered."""
    return f"Was: {summary(incident)}" if recovered(incident) else summary(incident)


def summary_with_outcome(incident: Incident) -> str:
    """The summary, preceded by the resolution if there is one."""
    if incident.status == "open":
        return summary(incident)
    outcome = tidy(incident.resolution, _LINE_LENGTH).rstrip(".") or "It is over"
    return f"{outcome}. Was: {summary(incident)}"


def title(incident: Incident) -> str:
    return f"{mark(incident)} {status_label(incident)} · {subject(incident)}"


def headline(notification: Notification) -> str:
    """A phone's first line: how bad, which run, and what is wrong."""
    incident = notification.incident
    return f"{mark(incident)} {event_label(notification)} · {subject(incident)}: {summary_with_outcome(incident)}"


def event_label(notification: Notification) -> str:
    """Why this message comes now: Critical, Now critical, Still critical after 2 h, Resolved after 12 min."""
    incident = notification.incident
    lasted_s = notification.time - notification.opened_at
    after = f" after {figures.duration(lasted_s)}" if lasted_s >= 60 else ""
    if incident.status == "resolved":
        return status_label(incident) + after
    if notification.reminder:
        return f"Still {incident.severity}{after}"
    if notification.escalated:
        return f"Now {incident.severity}"
    return status_label(incident) + (", acknowledged" if notification.acknowledged else "")


def explanation_rows(incident: Incident) -> list[tuple[str, str]]:
    """The labelled rows that follow the summary: cost, what came before, advice, action and outcome."""
    pairs = [
        ("Cost", incident.cost),
        ("Before", incident.before),
        ("Next", "" if recovered(incident) else incident.advice),
        ("Action", incident.action.text if incident.action else ""),
        ("Outcome", incident.resolution),
    ]
    return [(question, tidy(answer, _SENTENCE_LENGTH)) for question, answer in pairs if answer]


def related(absorbed: Related) -> str:
    return f"{summary(absorbed)} ({rule_name(absorbed)}, {absorbed.severity})"


def absorbed_rows(incident: Incident) -> list[tuple[str, str]]:
    """The latest of the incidents that it absorbed, except one that its summary already starts with."""
    others = [each for each in incident.absorbed if not incident.summary.startswith(each.summary.rstrip("."))]
    return [("Also", related(each)) for each in others[-_MAX_RELATED:]]


def quotes(incident: Incident) -> list[str]:
    """The quoted lines with their numbers. Of too many, both ends are kept: a traceback ends with its cause.

    If any is from another file than the incident's own, the lines of each file come under its name.
    """
    shown: list[Quote] = incident.quotes
    if len(shown) > _MAX_QUOTES:
        shown = shown[: _MAX_QUOTES // 2] + shown[-_MAX_QUOTES // 2 :]
    width = max((len(str(quote.line)) for quote in shown), default=0)
    names_files = any(quote.file not in (None, incident.file) for quote in shown)
    lines = []
    for file, of_file in groupby(shown, key=lambda quote: quote.file or incident.file):
        if names_files and file:
            lines.append(f"{_beside(file, incident.file)}:")
        lines += [f"{quote.line:>{width}} │ {tidy(quote.text, _LINE_LENGTH)}" for quote in of_file]
    return lines


def stacks(incident: Incident, max_length: int = _STACKS_LENGTH) -> list[str]:
    """As many lines of the stacks as fit. Those of the ranks at fault come first."""
    lines = [tidy(line, _LINE_LENGTH) for line in incident.stacks]
    fitting = sum(size <= max_length for size in accumulate(len(line) + 2 for line in lines))
    rest = f"… {figures.count(len(lines) - fitting, 'more line')}: see alerter history {incident.id} --json"
    return [*lines[:fitting], rest] if lines[fitting:] else lines


def _beside(file: str, own: str | None) -> str:
    """A file in the folder of the incident's own, or below it, is named from there."""
    folder = os.path.dirname(own or "")
    return tidy(file.removeprefix(f"{folder}/") if folder else file, _LINE_LENGTH)


def curve(incident: Incident) -> str:
    """A text substitute for the chart: loss ▁▁▂▁█▇ 7.2 (range 2.31 to 7.9)."""
    plot = incident.plot
    if plot is None or len(plot.values) < 2:
        return ""
    # Downsampling would blur a pattern, so show only the latest reports if they cover most of the range.
    latest = plot.values[-_SPARK_WIDTH:]
    values = latest if _spread(latest) > _spread(plot.values) / 2 else plot.values
    words = f"{tidy(plot.metric, _NAME_LENGTH)} {figures.sparkline(values, _SPARK_WIDTH)}"
    finite = list(filter(math.isfinite, values))
    between = f" (range {figures.number(min(finite))} to {figures.number(max(finite))})" if _spread(finite) else ""
    return f"{words} {figures.number(values[-1])}{between}"


def _spread(values: list[float]) -> float:
    finite = list(filter(math.isfinite, values))
    return max(finite) - min(finite) if finite else 0.0


def location(incident: Incident) -> str:
    """logs/sft.out:27, step 25"""
    parts = []
    if incident.file:
        parts.append(tidy(incident.file, _LINE_LENGTH) + (f":{incident.line}" if incident.line else ""))
    if incident.step is not None:
        parts.append(f"step {incident.step:,}")
    return ", ".join(parts)


def job(incident: Incident) -> str:
    """4242 (sft) of ada, 16 GPUs on gpu[01-02]"""
    state = incident.job
    if state is None:
        return ""
    words = [state.id, state.name and f"({state.name})", state.user and f"of {state.user}"]
    hardware = [figures.count(state.gpus, "GPU") if state.gpus else "", state.nodes and f"on {state.nodes}"]
    parts = (" ".join(filter(None, part)) for part in (words, hardware))
    return tidy(", ".join(filter(None, parts)), _LINE_LENGTH)


def commands(incident: Incident) -> list[str]:
    """The commands that would quiet it, mildest first."""
    if incident.status == "resolved" or incident.severity == Severity.INFO:
        return []
    offers = [
        (f"alerter ack {incident.id}", incident.severity == Severity.CRITICAL),
        (f"alerter silence {incident.id} --for 2h", True),
        (f"alerter accept {incident.id}", incident.traits.is_acceptable),
    ]
    return [command for command, fits in offers if fits]


def labels(incident: Incident) -> str:
    return tidy(", ".join(f"{name}={value}" for name, value in incident.labels.items()), _SENTENCE_LENGTH)


def details(incident: Incident) -> list[tuple[str, str]]:
    """All that follows the first line, as labelled rows. A row without a label is a line of the log or of a stack."""
    rows = [
        *explanation_rows(incident),
        *absorbed_rows(incident),
        ("Curve", curve(incident)),
        ("Job", job(incident)),
        ("Labels", labels(incident)),
        ("Log", location(incident)),
        *(("", quote) for quote in quotes(incident)),
        *(("" if index else "Ranks", line) for index, line in enumerate(stacks(incident))),
    ]
    return [(label, text) for label, text in rows if text]


def body(incident: Incident) -> Iterator[str]:
    """The details as plain lines."""
    for label, text in details(incident):
        yield f"{label}: {text}" if label else f"  {text}"
    if offers := commands(incident):
        yield f"Quiet: {'  or  '.join(offers)}"


def bulletin_headline(bulletin: Bulletin) -> str:
    about = tidy(bulletin.title, _SENTENCE_LENGTH)
    if bulletin.kind == "digest":
        return f"📋 {about}"
    if bulletin.event == "resolved":
        if not bulletin.incidents or any(map(recovered, bulletin.incidents)):
            return f"{_RESOLVED_MARK} Resolved · {about}"
        ways = set(map(status_label, bulletin.incidents))
        return f"{_CLOSED_MARK} {ways.pop() if len(ways) == 1 else 'Closed'} · {about}"
    how_bad = f"Still {bulletin.severity}" if bulletin.reminder else bulletin.severity.value.capitalize()
    return f"{_MARKS[bulletin.severity]} {how_bad} · {about}"


def bulletin_lines(bulletin: Bulletin, max_length: int) -> list[str]:
    """As many of its lines as fit in `max_length`. The last is always kept, since it may hold the commands."""
    lines = [tidy(line, _BULLETIN_LINE_LENGTH) for line in bulletin.lines]
    sizes = accumulate(len(line) + 1 for line in lines[:-1])
    fitting = sum(size + len(lines[-1]) <= max_length for size in sizes)
    if left_out := lines[fitting:-1]:
        return [*lines[:fitting], f"… {figures.count(len(left_out), 'more line')}: see alerter status", lines[-1]]
    return lines


def lone_incident(bulletin: Bulletin) -> Incident | None:
    """The only incident of a group's message, if there is just one. That one is shown in full."""
    return bulletin.incidents[0] if bulletin.kind == "group" and len(bulletin.incidents) == 1 else None
