"""Opens, holds, absorbs, resolves and accepts incidents.

A rule has at most one open incident. That is told when it opens; when its severity, its cause or what it has absorbed
changes; when it has become twice as bad; and when it resolves: never for a mere new figure. Severity only rises. An
incident that has absorbed others takes their highest severity, and stays open while they do.
"""

import hashlib
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from alerter.incidents.case import Case, Cases, Habit, Past
from alerter.incidents.story import Narrator
from alerter.model import (
    Change,
    ChangeKind,
    Closure,
    Finding,
    Incident,
    Quote,
    Record,
    Recovery,
    Related,
    Sample,
    Severity,
    Topic,
)
from alerter.run.view import RunView

RELAPSE_REPORTS = 200  # a trouble that is back so soon was never over, and must now stay away for as long
SETBACK = 4  # well reports that one doubtful report cancels
HABIT_MARGIN = 1.5  # times the worst and the longest of a habit: beyond either, people are told again
ABSORBED_KEPT = 12

_HABIT_NOTE = "It has done this before, and recovered. If it recovers again, only a worse one will be told."


class IncidentTracker:
    def __init__(self, cases: Cases, run: RunView, narrator: Narrator) -> None:
        self._cases, self._run, self._narrator = cases, run, narrator
        self.open, self.accepted = cases.open, cases.accepted
        self.changes: list[Change] = []

    def find(self, rule: str, finding: Finding, file_id: str, record: Record | None) -> None:
        """The rule says that something is wrong. `record` is the one being judged."""
        if accepted := self.accepted.get(rule):
            accepted.calm = 0
            if finding.severity <= accepted.finding.severity:
                return
            del self.accepted[rule]
        case = self.open.get(rule)
        finding = self._in_view_of_habit(rule, finding, case)
        if case:
            self._update(case, finding, record)
        elif not (rule in self._cases.past and self._cases.past[rule].is_sealed):
            case = self.open[rule] = self._new_case(rule, finding, file_id, record)
            self._inherit(case, rule)
            self._tell("opened", case)

    def doubt(self, rule: str) -> None:
        if case := self.open.get(rule) or self.accepted.get(rule):
            case.calm = max(0, case.calm - SETBACK)

    def recover(self, rule: str, recovery: Recovery) -> None:
        """The rule says that all is well."""
        case = self.open.get(rule) or self.accepted.get(rule)
        if case is None:
            return
        case.calm += 1
        if case.calm < recovery.calm or case.recovery:
            return
        if self.accepted.pop(rule, None) is None:
            case.recovery = recovery
            case.well_at = self._run.reports + RELAPSE_REPORTS * (case.is_relapse and not recovery.is_certain)
            self.resolve_recovered()

    def resolve_recovered(self) -> None:
        """Resolve those that have stayed well and that no other holds open."""
        for case in self._absorbed_first(case for case in self.open.values() if case.recovery):
            if case.recovery and self._run.reports >= case.well_at and not self._members(case):
                self._learn_habit(case, case.recovery)
                self._resolve(case, case.recovery.note or "It is back to normal.")

    def end_launch(self) -> None:
        self.accepted.clear()
        self._cases.was_spoiled = False
        for case in self._absorbed_first(self.open.values()):
            if not self._narrator.relations(case.rule).outlives_launch:
                self._resolve(case, "The program was started again.")
        for past in self._cases.past.values():
            past.resolved_at, past.is_sealed = None, False

    def seal_all(self) -> None:
        """Close the incidents of a run that has ended, which is not to say that they recovered."""
        self._cases.was_spoiled = self.spoiled()
        for case in self._absorbed_first(self.open.values()):
            self._cases.past[case.rule].is_sealed = True
            self._resolve(case, "The run has ended.", Closure.RUN_ENDED)

    def unseal(self) -> None:
        """The run is under way again."""
        self._cases.was_spoiled = False
        for past in self._cases.past.values():
            if past.is_sealed:
                past.resolved_at, past.is_sealed = None, False

    def accept(self, incident_id: str) -> list[Case]:
        """Close an incident and all that it absorbed, and give them."""
        cases = self._absorbed_first(case for case in self.open.values() if incident_id in (case.id, case.absorbed_by))
        for case in cases:
            self._resolve(case, "Accepted as the new normal.", Closure.ACCEPTED)
        self.resolve_recovered()
        return cases

    def adopt(self, told: Sequence[Related]) -> None:
        """Each becomes the open incident of its rule, or else another on its topic, or else its rule's next one."""
        open_ids, told_ids = {case.id for case in self.open.values()}, {each.id for each in told}
        inherited = self._cases.inherited = {each.rule: each for each in told if each.id not in open_ids}
        untold = [case for case in self.open.values() if case.id not in told_ids]
        for case in [case for case in untold if not self._inherit(case, case.rule) and not case.absorbed_by]:
            if topic := self._narrator.relations(case.rule).topic:
                alike = (rule for rule in inherited if self._narrator.relations(rule).topic is topic)
                self._inherit(case, next(alike, case.rule))

    def withdraw(self, rule: str, reason: str) -> None:
        self._resolve(self.open[rule], reason, Closure.RULE_OFF)

    def stalled_s(self) -> float:
        return self._cases.stalled_s + sum(map(self._stalled_s, self.open.values()))

    def spoiled(self) -> bool:
        """Whether a trouble that leaves the model worthless is open, or was when the run ended."""
        cases = (case for case in self.open.values() if case.finding.severity > Severity.INFO)
        return self._cases.was_spoiled or any(self._narrator.relations(case.rule).spoils_model for case in cases)

    def incident(self, case: Case, resolution: str = "", closure: Closure | None = None) -> Incident:
        return self._narrator.incident(case, self._members(case), resolution, closure)

    def _new_case(self, rule: str, finding: Finding, file_id: str, record: Record | None) -> Case:
        run, past = self._run, self._cases.past.get(rule)
        line = finding.line or run.line
        place = f"{file_id}:{line}"
        serial = past.serial + 1 if past and past.place == place else 0
        self._cases.past[rule] = Past(place, serial)
        case = Case(
            id=hashlib.blake2b(f"{run.key}\0{rule}\0{place}\0{serial}".encode(), digest_size=5).hexdigest(),
            rule=rule,
            finding=finding,
            severity=finding.severity,
            file=finding.file or run.file,
            line=line,
            step=self._step_of(finding, record),
            onset=run.progress if finding.onset_step is None else finding.onset_step,
            opened_at=run.reports,
            opened_time=run.now,
            quote=Quote(record.line, record.text, run.file) if record else None,
            told_magnitude=finding.magnitude,
            is_relapse=bool(
                past and past.resolved_at is not None and run.reports - past.resolved_at <= RELAPSE_REPORTS
            ),
        )
        self._narrator.look_back(case, list(self.open.values()))
        return case

    def _inherit(self, case: Case, rule: str) -> bool:
        told = self._cases.inherited.pop(rule, None)
        if told is None:
            return False
        for member in self._members(case):
            member.absorbed_by = told.id
        for root in self.open.values():
            root.absorbed = [replace(each, id=told.id) if each.id == case.id else each for each in root.absorbed]
        case.id, case.told_as, case.severity = told.id, rule, max(case.severity, told.severity)
        return True

    def _step_of(self, finding: Finding, record: Record | None) -> int | None:
        """A buffered report is judged long after its step."""
        if not finding.is_placed:
            return None
        is_late = isinstance(record, Sample) and record.step == record.progress
        return record.step if record and is_late else self._run.step

    def _update(self, case: Case, finding: Finding, record: Record | None) -> None:
        run, rose = self._run, finding.severity > case.severity
        has_new_cause = (finding.cause, finding.problem) != (case.finding.cause, case.finding.problem)
        has_doubled = finding.magnitude >= 2 * case.told_magnitude > 0
        case.finding, case.recovery, case.calm, case.bad_for = finding, None, 0, run.reports - case.opened_at
        self._narrator.explain(case)
        if (rose and case.severity is Severity.INFO) or finding.file not in (None, case.file):
            case.file, case.line = finding.file or run.file, finding.line or run.line
            case.step = self._step_of(finding, record)
        case.severity = max(case.severity, finding.severity)
        if has_doubled or rose or has_new_cause or not case.told_magnitude:
            case.told_magnitude = finding.magnitude
        if rose or has_new_cause:
            self._tell("updated", case)
        elif has_doubled:
            self.changes.append(Change("updated", self.incident(case)))

    def _in_view_of_habit(self, rule: str, finding: Finding, case: Case | None) -> Finding:
        """The second of a kind is told as a habit, and later ones are only recorded unless they are worse."""
        habit = self._cases.habits.get(rule)
        if habit is None or finding.severity is not Severity.WARNING:
            return finding
        lasted = self._run.reports - case.opened_at if case else 0
        if finding.magnitude > HABIT_MARGIN * habit.magnitude or lasted > HABIT_MARGIN * habit.reports:
            return finding
        if habit.times == 1:
            return replace(finding, advice=f"{_HABIT_NOTE} {finding.advice}")
        return replace(finding, severity=Severity.INFO)

    def _learn_habit(self, case: Case, recovery: Recovery) -> None:
        if not self._narrator.relations(case.rule).forms_habits or case.severity is Severity.INFO:
            return
        habit = self._cases.habits.pop(case.rule, Habit())
        if recovery.is_back:
            reports = max(habit.reports, case.bad_for + recovery.calm)
            self._cases.habits[case.rule] = Habit(
                habit.times + 1, max(habit.magnitude, case.finding.magnitude), reports
            )

    def _resolve(self, case: Case, resolution: str, closure: Closure | None = None) -> None:
        self.changes.append(Change("resolved", self.incident(case, resolution, closure)))
        del self.open[case.rule]
        self._cases.past[case.rule].resolved_at = self._run.reports
        self._cases.stalled_s += self._stalled_s(case)
        for member in self._members(case):
            member.absorbed_by = None

    def _tell(self, kind: ChangeKind, case: Case) -> None:
        """Tell of a change that may bring the case under another, or change that other's story."""
        root = self._root_of(case)
        if root is not None:
            case.absorbed_by = root.id
            others = [related for related in root.absorbed if related.id != case.id]
            root.absorbed = [
                *others[1 - ABSORBED_KEPT :],
                Related(case.id, case.rule, case.severity, case.finding.summary),
            ]
            root.severity = max(root.severity, case.severity)
        self.changes.append(Change(kind, self.incident(case)))
        if root is not None:
            self.changes.append(Change("updated", self.incident(root)))

    def _root_of(self, case: Case) -> Case | None:
        """One that has absorbed others is never absorbed itself, so stories do not nest."""
        by_id = {other.id: other for other in self.open.values() if other is not case}
        if case.absorbed_by or case.absorbed:
            return by_id.get(case.absorbed_by or "")
        names = {self._narrator.relations(case.rule).topic, case.finding.cause}
        for other in by_id.values():
            explains = (*self._narrator.relations(other.rule).explains, *other.finding.explains)
            if other.severity > Severity.INFO and not names.isdisjoint(explains):
                return by_id[other.absorbed_by or other.id]
        return None

    def _members(self, root: Case) -> list[Case]:
        return [case for case in self.open.values() if case.absorbed_by == root.id]

    def _absorbed_first(self, cases: Iterable[Case]) -> list[Case]:
        return sorted(cases, key=lambda case: case.absorbed_by is None)

    def _stalled_s(self, case: Case) -> float:
        """What a crash loses is counted with the restart, and a save's time with the saves."""
        is_stall = self._narrator.relations(case.rule).topic in (Topic.HANG, Topic.SLOWDOWN)
        return case.finding.time_lost_s or 0.0 if is_stall and not case.absorbed_by else 0.0
