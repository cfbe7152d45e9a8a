"""A run's news goes to its rules, and their verdicts go to its incidents. Every report takes the one path here."""

from collections.abc import Callable, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from alerter.detect.series import Series, SeriesKey
from alerter.incidents.case import Cases
from alerter.incidents.story import Narrator
from alerter.incidents.tracker import IncidentTracker
from alerter.model import Change, Doubt, Event, Finding, JobState, Record, Sample
from alerter.monitor.dispatch import RAISED, Dispatcher
from alerter.monitor.policy import Policy
from alerter.rules.protocol import Verdict
from alerter.run.metrics import CHARTED, STEP_TIME
from alerter.run.state import State
from alerter.run.statistics import has_value
from alerter.run.tracking import RunState
from alerter.run.view import RunView

ROUTES_KEPT = 64  # sets of metrics: a log has a few, but garbage has no end of them
CHART_BATCH = 16  # reports: charting them in bulk is several times faster


class Route(NamedTuple):
    """Who takes the reports that have one set of metrics."""

    series: list[tuple[Series, list[str]]]  # each with the rules that watch it
    hooks: list[tuple[str, Callable[[Sample, RunView], Verdict]]]


class Judge:
    """The life cycle's listener."""

    def __init__(
        self, state: RunState, cases: Cases, rules: Mapping[str, bytes], generations: Mapping[str, int], policy: Policy
    ) -> None:
        self._run, self._history, self._generations = state.run, state.history, generations
        self._view = RunView.of(state.run)
        self.rules = Dispatcher(policy, self._view, rules)
        self.incidents = IncidentTracker(cases, self._view, Narrator(self._view, state.history, policy))
        self._history.charted |= {*CHARTED, *(name for names in self.rules.metrics.values() for name in names or ())}
        self._routes: dict[tuple[str, ...], Route] = {}
        self._state = state.run.state  # as the rules last saw it
        self._record: Record | None = None  # the one being judged
        self._answered: set[str] = set()  # the rules that have given a verdict on it

    def on_report(self, sample: Sample) -> None:
        run, metrics, view = self._run, sample.metrics, self._view
        pace, statistics = run.pace, run.statistics
        is_derived = pace.derived and pace.slowness is not None
        self._history.pending.append(
            (sample.progress, metrics | {STEP_TIME: pace.value or 0.0} if is_derived else metrics)
        )
        self._record = sample
        watched, hooks = self._routes.get(names := tuple(metrics)) or self._route(names)
        away = [each for each in watched if statistics.feed(each[0], sample, pace)]
        for name, on_sample in hooks:
            try:
                if (verdict := on_sample(sample, view)) is not None:
                    self._hear(name, verdict)
            except RAISED as error:
                self.rules.turn_off(name, error)
                self._routes.clear()
        for series, names_watching in away:
            for name in names_watching:
                self._ask(name, "on_excursion", series)
        if self._answered or self.incidents.open or self.incidents.accepted or run.state is not self._state:
            self.review()

    def on_event(self, event: Event) -> None:
        self._record = event
        self._ask_all("on_event", event)
        self.review()

    def on_job(self, job: JobState) -> None:
        self._record = None
        self._ask_all("on_job", job)
        self.review(has_changed=True)

    def on_launch_end(self) -> None:
        self._record = None
        self.judge_end()
        self.incidents.end_launch()

    def on_launch(self) -> None:
        self._routes.clear()
        self._state = self._run.state
        for name in list(self.rules.rules):
            self.rules.call(name, "on_launch")

    def judge_waits(self) -> None:
        self._record = None
        for name in self.rules.having("deadline"):
            deadline = self.rules.deadline_of(name)
            if deadline is not None and deadline <= self._run.now:
                self._ask(name, "on_deadline")
                if self.rules.deadline_of(name) == deadline:  # the daemon would spin on it
                    self.rules.turn_off(name, ValueError("its deadline stayed the same after on_deadline"))
        self.review()

    def judge_end(self) -> None:
        """Rules hear of a settled end as a change, and as a deadline that has come."""
        if self._run.ended:
            self.judge_waits()

    def review(self, *, has_changed: bool = False) -> None:
        """Let the rules see a new state, and ask those with an open incident whether it is over."""
        run, incidents = self._run, self.incidents
        if has_changed or run.state is not self._state:
            self._state = run.state
            if not run.ended and run.state is not State.QUEUED:
                incidents.unseal()
            self._ask_all("on_change")
        for name in [*incidents.open, *incidents.accepted]:
            if name not in self._answered:
                self._ask(name, "while_open", self._record)
        self._answered.clear()
        incidents.resolve_recovered()

    def accept(self, incident_id: str) -> None:
        for case in self.incidents.accept(incident_id):
            if case.rule in self.rules.having("while_open"):  # which will say when more of it would be news
                case.calm, case.recovery = 0, None
                self.incidents.accepted[case.rule] = case
            for key in self._series_of(case.rule, tuple(self._run.latest)):
                self._run.statistics.obtain(key).restart()
            self.rules.call(case.rule, "on_accept")

    def orphans(self) -> dict[str, str]:
        """The rules whose open incidents nothing would ever resolve, and why."""
        rules = self.rules
        changed = dict.fromkeys(rules.changed & self.incidents.open.keys(), "Its rule has changed, and starts afresh.")
        return changed | {name: "Its rule is no longer on." for name in self.incidents.open if name not in rules.rules}

    def deadlines(self) -> list[float]:
        return [at for name in self.rules.having("deadline") if (at := self.rules.deadline_of(name)) is not None]

    def take_changes(self) -> list[Change]:
        if len(self._history.pending) > CHART_BATCH:
            self._history.flush()
        self._record = None
        changes, self.incidents.changes = self.incidents.changes, []
        return changes

    def _route(self, metrics: tuple[str, ...]) -> Route:
        if len(self._routes) >= ROUTES_KEPT:
            self._routes.clear()
        watching: dict[SeriesKey, list[str]] = {}
        for name in self.rules.having("series_in"):
            for key in self._series_of(name, metrics):
                watching.setdefault(key, []).append(name)
        self._history.charted.update(key.metric for key in watching)
        hooks: list[tuple[str, Callable[[Sample, RunView], Verdict]]] = [
            (name, self.rules.rules[name].on_sample)
            for name in self.rules.having("on_sample")
            if (wanted := self.rules.metrics[name]) is None or any(metric in metrics for metric in wanted)
        ]
        series = [(self._run.statistics.obtain(key), names) for key, names in watching.items()]
        route = self._routes[metrics] = Route(series, hooks)
        return route

    def _series_of(self, rule: str, metrics: tuple[str, ...]) -> list[SeriesKey]:
        return [key for key in self.rules.call(rule, "series_in", metrics) or () if has_value(key.metric, metrics)]

    def _ask_all(self, hook: str, *subject: object) -> None:
        for name in self.rules.having(hook):
            self._ask(name, hook, *subject)

    def _ask(self, name: str, hook: str, *subject: object) -> None:
        if (verdict := self.rules.call(name, hook, *subject)) is not None:
            self._hear(name, verdict)

    def _hear(self, rule: str, answer: object) -> None:
        verdict = self.rules.checked(rule, answer) if rule in self.rules.rules else None
        self._answered.add(rule)
        if verdict is None:
            self._routes.clear()
        elif isinstance(verdict, Doubt):
            self.incidents.doubt(rule)
        elif isinstance(verdict, Finding):
            self.rules.changed.discard(rule)
            file = verdict.file or self._run.file
            self.incidents.find(
                rule, verdict, f"{PurePosixPath(file).name}#{self._generations.get(file, 0)}", self._record
            )
        else:
            self.incidents.recover(rule, verdict)
