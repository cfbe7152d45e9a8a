"""The four questions that every alert answers: what happened, what it costs, what came before, and what to do.

A rule words what it knows. This adds what only the whole run shows.
"""

from itertools import groupby
from typing import Protocol

from msgspec.structs import replace

from alerter.detect.excursion import NO_STEP
from alerter.figures import count, duration, number, sentences
from alerter.incidents.case import Case
from alerter.incidents.rollback import Advice, Rollback
from alerter.model import Closure, EventKind, Figure, Finding, Incident, Quote, Related, Severity, Topic, Traits
from alerter.rules.protocol import Relations
from alerter.run.death import STOPS
from alerter.run.history import NEAR_REPORTS, History
from alerter.run.view import RunView

LEAST_GPU_HOURS = 0.1  # that are worth naming
RATE_LEAP = 3.0  # times the learning rate of a few reports before
ROUTINE = 2  # an event that has come more often than this, each time close on the last, explains nothing

_EVENTS = {
    EventKind.RESUME: "the run resumed from a checkpoint",
    EventKind.SHAPE: "the batch changed shape",
    EventKind.EPOCH: "an epoch began",
    EventKind.EVAL: "an evaluation ran",
    EventKind.SAVE_DONE: "a checkpoint save ran",
    EventKind.OVERFLOW: "the gradients overflowed",
}


class RuleBook(Protocol):
    """What the rules' classes declare, by the names under which they run."""

    labels: dict[str, str]

    def relations(self, rule: str) -> Relations: ...
    def traits(self, rule: str) -> Traits: ...


class Narrator:
    def __init__(self, run: RunView, history: History, rules: RuleBook) -> None:
        self._run, self._history, self._rules = run, history, rules
        self.relations = rules.relations

    def look_back(self, case: Case, others: list[Case]) -> None:
        """Note what led up to a new incident, while the run still shows it."""
        earlier = [other for other in others if other.severity > Severity.INFO and other.onset <= case.onset]
        # A checkpoint saved during an earlier instability holds the damage, whatever the run then died of.
        unstable = next((other for other in earlier if self.relations(other.rule).topic is Topic.INSTABILITY), None)
        if case.finding.is_placed:
            case.rollback = unstable.rollback if unstable else Rollback.of(case.finding, self._run)
        case.explanation = unstable.explanation if unstable and case.finding.likely else ""
        self.explain(case)
        if self.relations(case.rule).looks_back and case.finding.is_placed:
            leads = [] if case.finding.cause in STOPS else self._events_before(case)
            leads += [(other.onset, words) for other in earlier if (words := self.relations(other.rule).lead_in)]
            case.before = sentences(self._in_order(leads, case.onset))

    def explain(self, case: Case) -> None:
        """Look for a cause that the log shows, for as long as the trouble is young."""
        if case.finding.likely and not case.explanation and case.bad_for <= 4 * NEAR_REPORTS:
            case.explanation = self._shown_cause(case)

    def incident(self, case: Case, members: list[Case], resolution: str, closure: Closure | None) -> Incident:
        run, finding, worst = self._run, case.finding, self._worst_part(case, members)
        current = {each.id: Related(each.id, each.rule, each.severity, each.finding.summary) for each in members}
        charted = worst.finding if worst.finding.metric else finding
        checkpoint, go_back = worst.rollback.advise(run) if worst.rollback and worst.finding.rollback else Advice()
        summary = finding.summary
        return Incident(
            id=case.id,
            rule=case.told_as or case.rule,
            severity=case.severity,
            status="resolved" if resolution else "open",
            run=run.name,
            run_key=run.key,
            file=case.file or None,
            line=case.line or None,
            end_line=max(run.line, case.line) if resolution else None,
            step=case.step,
            summary=summary if worst is case else f"{worst.finding.summary.rstrip('.')}. Before that: {summary}",
            evidence=_evidence(finding, closure),
            absorbed_by=case.absorbed_by,
            absorbed=[current.get(related.id, related) for related in case.absorbed],
            cost=self._cost(worst.finding),
            before=case.before,
            advice=sentences(
                worst.explanation or case.explanation or worst.finding.likely, worst.finding.advice, go_back
            ),
            resolution=resolution,
            quotes=list(dict.fromkeys(quote for part in (case, worst) for quote in _quotes(part))),
            labels=self._rules.labels,
            job=run.job,
            plot=self._history.plot(charted.metric, case.onset, charted.normal) if charted.metric else None,
            checkpoint=checkpoint,
            cause=finding.cause,
            closure=closure,
            lasted_s=run.now - case.opened_time if resolution else None,
            time_lost_fraction=finding.time_lost_fraction,
            stacks=next((part.finding.stacks for part in (case, *members) if part.finding.stacks), []),
            suspect_hosts=_suspect_hosts([case, *members]),
            traits=finding.traits or self._rules.traits(case.rule),
            node_fault=finding.node_fault,
        )

    def _shown_cause(self, case: Case) -> str:
        """What the log shows to have come with an instability: a leap of the learning rate, or a resume."""
        run, launch = self._run, self._run.launch
        rate = run.latest.get("lr", 0.0)
        before = self._history.value_at("lr", case.onset - 4 * NEAR_REPORTS * max(1, launch.stride))
        if before and rate > RATE_LEAP * before and not run.is_warming_up:
            return f"The learning rate rose from {number(before)} to {number(rate)} as this began: check its schedule"
        if (
            run.previous
            and run.previous.loss is not None
            and (launch.resumed or launch.loaded)
            and case.finding.healthy_step == NO_STEP
        ):
            return (
                "The loss changed straight after the resume: check that the weights, the optimizer and the config "
                "were restored as they were"
            )
        return ""

    def _worst_part(self, case: Case, members: list[Case]) -> Case:
        """A story that has escalated is told by its worst part."""
        return max([case, *members], key=lambda part: (part.finding.severity, self.relations(part.rule).finality))

    def _cost(self, finding: Finding) -> str:
        """The rule's own words and what its lost time comes to on the job's GPUs, or else the work not yet saved."""
        gpus = self._run.job.gpus if self._run.job else 0
        if not finding.cost:
            return sentences(self._unsaved_work(gpus, finding)) if finding.is_placed else ""
        if (gpu_hours := (finding.time_lost_s or 0.0) * gpus / 3600) >= LEAST_GPU_HOURS:
            return sentences(finding.cost, f"That is {number(gpu_hours)} GPU-hours on {count(gpus, 'GPU')}")
        if (wasted := (finding.time_lost_fraction or 0.0) * gpus) >= LEAST_GPU_HOURS:
            return sentences(finding.cost, f"That is {number(wasted)} GPU-hours every hour")
        return sentences(finding.cost)

    def _unsaved_work(self, gpus: int, finding: Finding) -> str:
        run = self._run
        steps, label = run.unsaved(), "Not yet saved"
        if steps is None and finding.rollback:
            steps, label = run.progress - run.launch.origin, "At risk, since the log shows no checkpoint"
        if not steps or run.finishing or run.ended:
            return ""
        seconds = steps * (run.step_time or 0.0)
        if (gpu_hours := seconds * gpus / 3600) >= LEAST_GPU_HOURS:
            return f"{label}: {run.span(steps)} ({duration(seconds)}, {number(gpu_hours)} GPU-hours)"
        return f"{label}: {run.work(steps)}"

    def _events_before(self, case: Case) -> list[tuple[int, str]]:
        reach = NEAR_REPORTS * max(1, self._run.launch.stride)
        leads = []
        for kind, event in self._history.recent.items():
            is_routine = event.count > ROUTINE and kind is not EventKind.OVERFLOW
            is_near = case.onset - reach <= event.progress
            if (
                is_near
                and event.progress <= case.onset
                and not is_routine
                and kind is not self.relations(case.rule).subject
            ):
                times = f" {event.count} times" if event.count > 1 and kind is EventKind.OVERFLOW else ""
                leads.append((event.progress, _EVENTS[kind] + times))
        return leads

    def _in_order(self, leads: list[tuple[int, str]], onset: int) -> str:
        def distance(lead: tuple[int, str]) -> str:
            return "just before" if onset - lead[0] <= 1 else f"{self._run.span(onset - lead[0])} before"

        groups = groupby(sorted(leads), key=distance)
        words = "; ".join(f"{' and '.join(lead for _, lead in group)} {when}" for when, group in groups)
        return words[:1].upper() + words[1:]


def _evidence(finding: Finding, closure: Closure | None) -> dict[str, Figure]:
    """The rule's own figures, and the typed fields under the keys by which JSON has them."""
    typed: dict[str, Figure] = {
        "cause": finding.cause and finding.cause.value,
        "problem": finding.problem or None,
        "time_lost_s": finding.time_lost_s,
        "time_lost_fraction": finding.time_lost_fraction,
        "ended": closure is Closure.RUN_ENDED or None,
        "closed": closure.value if closure and closure is not Closure.RUN_ENDED else None,
    }
    return finding.evidence | {name: figure for name, figure in typed.items() if figure is not None}


def _quotes(case: Case) -> list[Quote]:
    quotes = case.finding.quotes or filter(None, [case.quote])
    return [quote if quote.file else replace(quote, file=case.file or None) for quote in quotes]


def _suspect_hosts(cases: list[Case]) -> tuple[str, ...]:
    faults = filter(None, (case.finding.node_fault for case in cases))
    return tuple(sorted({host for fault in faults for host in fault.hosts}))
