"""`daemon_health`: the daemon's own problems as incidents. Each is open for as long as its problem is listed."""

import hashlib
import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from alerter import figures
from alerter.daemon.clock import DaemonClock
from alerter.model import Change, Incident, Severity
from alerter.notify.notifier import Notifier
from alerter.notify.retry import SinkHealth
from alerter.notify.routing import HEALTH_RULE
from alerter.store.database import UNDECODABLE_TABLE, Store
from alerter.tailing.reports import ReadProblem

log = logging.getLogger(__name__)

_RESTART_GRACE_S = 45  # after a restart, how long a problem may take to show again before it counts as gone
_RESOLVE_AFTER_S = 15  # how long a problem must stay away, so that a flapping one makes one incident

_LOSS_SHOWN_S = 86400  # a loss is an event, not a state: its incident stays open for long enough to be seen
_NOT_AGAIN = "It has not happened again."


@dataclass(frozen=True)
class Problem:
    subject: str  # identifies the problem while its summary changes
    summary: str
    cost: str
    advice: str
    severity: Severity = Severity.WARNING
    about_sink: str | None = None  # the sink that is failing, to which this is not sent
    resolution: str = "This is no longer so."
    after_s: float = 0.0  # how long it must last before anyone is told


class HealthReporter:
    def __init__(self, notifier: Notifier, clock: DaemonClock) -> None:
        self._notifier = notifier
        self._clock = clock
        known = (incident for incident in notifier.open_incidents() if incident.rule == HEALTH_RULE)
        self._open = {str(incident.evidence["subject"]): incident for incident in known}
        self._closes_at = dict.fromkeys(self._open, clock.now + _RESTART_GRACE_S)
        self._since: dict[str, float] = {}
        self._resolutions: dict[str, str] = {}

    @property
    def summaries(self) -> list[str]:
        """Of the open incidents, except those about sinks, which the status lists separately."""
        return [incident.summary for incident in self._open.values() if "sink" not in incident.evidence]

    def update(self, problems: Iterable[Problem]) -> None:
        now = self._clock.now
        present = {problem.subject: problem for problem in problems}
        self._since = {subject: self._since.get(subject, now) for subject in present}
        for subject, problem in present.items():
            if subject in self._open or now - self._since[subject] >= problem.after_s:
                self._closes_at[subject] = now + _RESOLVE_AFTER_S
                self._report(problem)
        for subject in [subject for subject, closes_at in self._closes_at.items() if closes_at < now]:
            del self._closes_at[subject]
            resolution = self._resolutions.pop(subject, Problem.resolution)
            over = replace(self._open.pop(subject), status="resolved", resolution=resolution)
            self._notifier.record(Change("resolved", over), self._clock.wall)

    def _report(self, problem: Problem) -> None:
        was = self._open.get(problem.subject)
        self._resolutions[problem.subject] = problem.resolution
        if was and was.summary == problem.summary:
            return
        seed = f"{problem.subject}\n{self._clock.wall}".encode()
        incident = self._open[problem.subject] = Incident(
            id=was.id if was else hashlib.blake2s(seed, digest_size=5).hexdigest(),
            rule=HEALTH_RULE,
            severity=problem.severity,
            summary=problem.summary,
            evidence={"subject": problem.subject, **({"sink": problem.about_sink} if problem.about_sink else {})},
            cost=problem.cost,
            advice=problem.advice,
        )
        log.warning("%s", problem.summary)
        self._notifier.record(
            Change("updated" if was else "opened", incident), self._clock.wall, about_sink=problem.about_sink
        )


def reading_problems(read_problems: Sequence[ReadProblem]) -> Iterator[Problem]:
    """One problem for all hung mounts and one for all unreadable paths, however many runs are affected."""
    cost = "Runs that log there are not being watched."
    if hung := [problem for problem in read_problems if problem.hung]:
        advice = "The mount is likely hung: tell the administrators. Reading goes on by itself when it answers."
        yield Problem("hung", _cannot_read(hung), cost, advice)
    if refused := [problem for problem in read_problems if not problem.hung and not problem.absent]:
        advice = "Fix it, or leave it out with `exclude:`. `alerter status` lists them all."
        yield Problem("unreadable", _cannot_read(refused), cost, advice, after_s=60)


def store_problems(store: Store, wall: float) -> Iterator[Problem]:
    if store.failing:
        cost = "Alerts still go out, from memory, but a restart may repeat or lose some."
        remedy = "Free some space" if store.failing.may_be_full else f"Check that {store.path} can be written"
        summary = f"alerter cannot store its state: {store.failing.reason}"
        yield Problem("store", summary, cost, f"{remedy}, or move `state_dir`.")
    if store.set_aside and store.rewritten_at is None:
        summary = f"alerter's database was corrupt, and was set aside as {store.set_aside}"
        cost = "Past incidents, silences and unsent alerts are lost. The logs are read afresh."
        yield Problem("corrupt", summary, cost, "Set any silences again, and delete that file.")
    if store.rewritten_at is not None and wall - store.rewritten_at < _LOSS_SHOWN_S:
        summary = f"{store.path} was emptied, damaged or deleted while alerter ran, and has been written again"
        cost = "Resolved incidents are gone from the history. Open ones, silences and unsent alerts are kept."
        advice = "Stop alerter before changing its state directory, and keep it where no clean-up reaches it."
        yield Problem("rewritten", summary, cost, advice, resolution=_NOT_AGAIN)
    if rows := [row for row in store.undecodable.values() if wall - row.found_at < _LOSS_SHOWN_S]:
        tables = ", ".join(sorted({row.table for row in rows}))
        count = figures.count(len(rows), "row")
        summary = f"alerter cannot read {count} of its stored state ({tables}): {rows[0].error}"
        cost = "What they held is out of use, so an alert may be missed or repeated, or a silence may have ended."
        advice = f"They are kept in the table `{UNDECODABLE_TABLE}` of {store.path}. Please report this."
        yield Problem("undecodable", summary, cost, advice, resolution=_NOT_AGAIN)


def sink_problems(sinks: Iterable[SinkHealth]) -> Iterator[Problem]:
    for sink in sinks:
        if sink.failing:
            summary = f"alerter cannot deliver to {sink.name}: {sink.failing}"
            advice = f"`alerter test-sink {sink.name}` shows whether it works again."
            cost = "What it has not taken yet is held, and tried again."
            after_s = 0.0 if sink.lasting else math.inf  # a brief failure opens no incident, but keeps one open
            yield Problem(f"sink {sink.name}", summary, cost, advice, about_sink=sink.name, after_s=after_s)
        if sink.loss:
            summary = f"alerter has lost alerts for {sink.name}: {sink.loss}"
            advice = "`alerter history` lists every incident, and who was told of it."
            yield Problem(f"loss {sink.name}", summary, "They are not sent again.", advice, resolution=_NOT_AGAIN)


def fault_problems(faults: Mapping[str, str]) -> Iterator[Problem]:
    for component, error in faults.items():
        cost = "What it would have found is missed; the rest carries on."
        yield Problem(f"fault {component}", f"{component} failed: {error}", cost, "Fix it, and reload alerter.")


def reload_problem(error: str) -> Problem:
    summary = f"alerter refused its new config: {error}"
    return Problem("config", summary, "The old config is still in force.", "Fix it, and reload again.")


def slurm_problem(error: str, *, has_answered: bool) -> Problem:
    """A controller that has answered before is probably restarting. Otherwise the setup is probably wrong."""
    cost = "New jobs are not found, and silent ends not learned, until it answers. Known logs are still read."
    advice = "Try `squeue --me` on this host."
    return Problem("slurm", f"alerter cannot ask Slurm: {error}", cost, advice, after_s=900 if has_answered else 90)


def skipped_jobs_problem(skipped: Mapping[str, str]) -> Problem:
    job, reason = min(skipped.items())
    others = f" (and {figures.count(len(skipped) - 1, 'other job')})" if len(skipped) > 1 else ""
    summary = f"alerter cannot follow job {job}{others}: {reason}"
    return Problem("jobs", summary, "Its log is not found, nor its end learned.", "Name its log under `watch:`.")


def heartbeat_problem(error: str) -> Problem:
    cost = "The dead-man service may raise its alarm."
    advice = "Check `heartbeat.url`, and the proxy."
    return Problem("heartbeat", f"alerter's heartbeat fails: {error}", cost, advice, Severity.INFO)


def _cannot_read(read_problems: Sequence[ReadProblem]) -> str:
    first = min(read_problems, key=lambda problem: problem.subject)
    others = f" (and {figures.count(len(read_problems) - 1, 'other place')})" if read_problems[1:] else ""
    return f"alerter cannot read {first.subject}{others}: {first.reason}"
