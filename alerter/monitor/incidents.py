"""Findings -> incidents.

A rule has at most one open incident. That is told when it opens; when its severity, its cause or what it has absorbed
changes; when it has become twice as bad; and when it resolves: never for a mere new figure. Severity only rises. An
incident that has absorbed others takes their highest severity, and stays open while they do.
"""

import hashlib

from msgspec import Struct

from alerter.model import (
    Cause,
    Change,
    ChangeKind,
    Closure,
    Figure,
    Finding,
    Incident,
    Quote,
    Related,
    Severity,
    Traits,
)
from alerter.monitor import story
from alerter.monitor.explanations import explains
from alerter.monitor.history import History
from alerter.monitor.policy import Policy
from alerter.monitor.story import Case
from alerter.rules.view import RunView

RELAPSE_REPORTS = 200  # a trouble that is back so soon was never over, and must now stay away for as long
ABSORBED_KEPT = 12
# These tell of facts, which end when they end, rather than of noisy levels.
_NEVER_HELD = ("crash", "restart_loop", "run_stalled", "run_finished", "time_limit", "checkpoint_stalled")
# What a crash loses is counted with the restart, a save's time with the saves, and a forecast has lost nothing yet.
_STALLS = ("run_stalled", "throughput_dip", "periodic_stall")


class Past(Struct, array_like=True):
    """A rule's latest incident."""

    place: str
    serial: int  # among those that opened at that place
    resolved_at: int | None = None  # a count of this launch's reports
    sealed: bool = False  # closed because the run ended: there is no more to say until it runs again


class Cases(Struct):
    open: dict[str, Case] = {}  # by rule
    past: dict[str, Past] = {}
    stalled_s: float = 0.0  # the time lost by those that have closed


class Incidents:
    def __init__(self, cases: Cases, run: RunView, history: History, policy: Policy) -> None:
        self._traits = {spec.name: spec.rule.traits for spec in policy.rules}
        self._cases, self._run, self._history, self._labels = cases, run, history, policy.labels
        self.open = cases.open
        self.recovering = any(case.recovery is not None for case in self.open.values())
        self.changes: list[Change] = []

    def find(self, rule: str, finding: Finding, file_id: str, quote: Quote | None) -> None:
        """Open or update the rule's incident. `quote` is the line being read."""
        if case := self.open.get(rule):
            self._update(case, finding)
        elif not (rule in self._cases.past and self._cases.past[rule].sealed):
            case = self.open[rule] = self._new_case(rule, finding, file_id, quote)
            self._tell("opened", case)

    def recover(self, rule: str, note: str) -> None:
        case = self.open.get(rule)
        if case is not None and case.recovery is None:
            case.recovery = note or "It is back to normal."
            case.well_at = self._run.launch.reports + RELAPSE_REPORTS * case.is_relapse
            self.resolve_recovered()

    def resolve_recovered(self) -> None:
        """Resolve those that have stayed well and that no other holds open."""
        for case in self._absorbed_first():
            if case.recovery and self._run.launch.reports >= case.well_at and not self._members(case):
                self.resolve(case, case.recovery)
        self.recovering = any(case.recovery is not None for case in self.open.values())

    def resolve_all(self, resolution: str, *, but: str) -> None:
        for case in self._absorbed_first():
            if case.rule != but:
                self.resolve(case, resolution)

    def seal_all(self, resolution: str) -> None:
        """Close the incidents of a run that has ended, which is not to say that they recovered."""
        for case in self._absorbed_first():
            self._cases.past[case.rule].sealed = True
            self.close(case, resolution, ended=True)

    def unseal(self) -> None:
        """The run is under way again."""
        for past in self._cases.past.values():
            past.resolved_at, past.sealed = None, False

    def resolve(self, case: Case, resolution: str) -> None:
        self.changes.append(Change("resolved", self.incident(case, resolution)))
        del self.open[case.rule]
        self._cases.past[case.rule].resolved_at = self._run.launch.reports
        self._cases.stalled_s += _stalled_s(case)
        for member in self._members(case):
            member.absorbed_by = None

    def close(self, case: Case, resolution: str, **why: Figure) -> None:
        """Resolve it without a recovery, with evidence from which sinks can tell that."""
        case.finding.evidence = case.finding.evidence | why
        self.resolve(case, resolution)

    def stalled_s(self) -> float:
        return self._cases.stalled_s + sum(map(_stalled_s, self.open.values()))

    def incident(self, case: Case, resolution: str = "") -> Incident:
        run, finding = self._run, case.finding
        members = self._members(case)
        current = {member.id: _related(member) for member in members}
        worst = story.worst_part(case, members)
        charted = worst.finding if worst.finding.metric else finding
        closed, fraction = finding.evidence.get("closed"), finding.evidence.get("time_lost_fraction")
        return Incident(
            id=case.id,
            rule=case.rule,
            severity=case.severity,
            status="resolved" if resolution else "open",
            run=run.name,
            run_key=run.key,
            file=case.file or None,
            line=case.line or None,
            end_line=max(run.line, case.line) if resolution else None,
            step=case.step,
            summary=story.summary(case, worst),
            evidence=finding.evidence,
            absorbed_by=case.absorbed_by,
            absorbed=[current.get(related.id, related) for related in case.absorbed],
            cost=story.cost(worst.finding, run),
            before=case.before,
            advice=story.advice(worst, run),
            resolution=resolution,
            quotes=story.quotes(case, worst),
            labels=self._labels,
            job=run.job,
            cause=Cause(str(finding.evidence["cause"])) if case.rule == "crash" else None,
            closure=Closure(str(closed)) if closed else Closure.RUN_ENDED if finding.evidence.get("ended") else None,
            time_lost_fraction=fraction if isinstance(fraction, float) else None,
            traits=self._traits.get(case.rule, Traits()),
            plot=self._history.plot(charted.metric, case.onset, charted.normal) if charted.metric else None,
        )

    def _new_case(self, rule: str, finding: Finding, file_id: str, quote: Quote | None) -> Case:
        run, past = self._run, self._cases.past.get(rule)
        line = finding.line or run.line
        place = f"{file_id}:{line}"
        serial = past.serial + 1 if past and past.place == place else 0
        self._cases.past[rule] = Past(place, serial)
        since_last = None if past is None or past.resolved_at is None else run.launch.reports - past.resolved_at
        case = Case(
            id=hashlib.blake2b(f"{run.key}\0{rule}\0{place}\0{serial}".encode(), digest_size=5).hexdigest(),
            rule=rule,
            finding=finding,
            severity=finding.severity,
            file=run.file,
            line=line,
            step=run.step,
            onset=run.progress if finding.onset_step is None else finding.onset_step,
            quote=quote,
            told_magnitude=finding.magnitude,
            is_relapse=since_last is not None and since_last <= RELAPSE_REPORTS and rule not in _NEVER_HELD,
        )
        story.look_back(case, list(self.open.values()), run, self._history)
        return case

    def _update(self, case: Case, finding: Finding) -> None:
        rose = finding.severity > case.severity
        has_new_cause = finding.evidence.get("cause") != case.finding.evidence.get("cause")
        has_doubled = finding.magnitude >= 2 * case.told_magnitude > 0
        case.finding, case.recovery = finding, None
        if rose and case.severity is Severity.INFO:
            case.file, case.line, case.step = self._run.file, finding.line or self._run.line, self._run.step
        case.severity = max(case.severity, finding.severity)
        if has_doubled or rose or has_new_cause or not case.told_magnitude:
            case.told_magnitude = finding.magnitude
        if rose or has_new_cause:
            self._tell("updated", case)
        elif has_doubled:
            self.changes.append(Change("updated", self.incident(case)))

    def _tell(self, kind: ChangeKind, case: Case) -> None:
        """Tell of a change that may bring the case under another, or change that other's story."""
        root = self._root_of(case)
        if root is not None:
            case.absorbed_by = root.id
            others = [related for related in root.absorbed if related.id != case.id]
            root.absorbed = [*others[1 - ABSORBED_KEPT :], _related(case)]
            root.severity = max(root.severity, case.severity)
        self.changes.append(Change(kind, self.incident(case)))
        if root is not None:
            self.changes.append(Change("updated", self.incident(root)))

    def _root_of(self, case: Case) -> Case | None:
        """One that has absorbed others is never absorbed itself, so stories do not nest."""
        by_id = {other.id: other for other in self.open.values() if other is not case}
        if case.absorbed_by or case.absorbed:
            return by_id.get(case.absorbed_by or "")
        for other in by_id.values():
            if other.severity > Severity.INFO and explains(other.rule, other.finding, case.rule, case.finding):
                return by_id[other.absorbed_by or other.id]
        return None

    def _members(self, root: Case) -> list[Case]:
        return [case for case in self.open.values() if case.absorbed_by == root.id]

    def _absorbed_first(self) -> list[Case]:
        return sorted(self.open.values(), key=lambda case: case.absorbed_by is None)


def _related(case: Case) -> Related:
    return Related(case.id, case.rule, case.severity, case.finding.summary)


def _stalled_s(case: Case) -> float:
    seconds = case.finding.evidence.get("time_lost_s")
    is_counted = case.rule in _STALLS and not case.absorbed_by
    return float(seconds) if is_counted and isinstance(seconds, float | int) else 0.0
