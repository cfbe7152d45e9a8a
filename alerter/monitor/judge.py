"""A run's news goes to its rules, and their verdicts go to its incidents."""

from collections.abc import Mapping
from pathlib import PurePosixPath

from alerter.model import Change, Event, Finding, Incident, Quote, Record, Recovery, Sample
from alerter.monitor.dispatch import Dispatcher
from alerter.monitor.history import CHARTED
from alerter.monitor.incidents import Cases, Incidents
from alerter.monitor.life import Life
from alerter.monitor.policy import Policy
from alerter.rules.pace import STEP_TIME

BULK = 16  # reports: for fewer, charting them and asking which rules are idle cost more than they are worth


class Judge:
    """The life cycle's listener."""

    def __init__(
        self, life: Life, cases: Cases, states: Mapping[str, bytes], generations: Mapping[str, int], policy: Policy
    ) -> None:
        self._run, self._history, self._generations = life.run, life.history, generations
        self.incidents = Incidents(cases, life.run, life.history, policy)
        self.rules = Dispatcher(policy, life.run, states, self._hear)
        self._charted = tuple(dict.fromkeys((*CHARTED, *self.rules.metrics())))
        self._uncharted: list[tuple[int, dict[str, float]]] = []  # charting them in bulk is several times faster
        self._has_derived = False  # some of them, a step time that the log does not print
        self._record: Record | None = None  # the one being judged

    def report(self, sample: Sample, names: tuple[str, ...]) -> None:
        """`names` are those of its metrics."""
        run, metrics = self._run, sample.metrics
        if run.pace.derived and run.pace.slowness is not None:
            metrics = metrics | {STEP_TIME: run.pace.slowness}
            self._has_derived = True
        self._uncharted.append((run.progress, metrics))
        self._record = sample
        self.rules.judge_sample(sample, names)
        if self.incidents.recovering:
            self.chart()
            self.incidents.resolve_recovered()

    def event(self, event: Event) -> None:
        self._record = event
        self.rules.judge("on_event", event)

    def launch_ends(self) -> None:
        self.chart()
        self.judge_end()
        self.incidents.resolve_all("The program was started again.", but="restart_loop")

    def launch_began(self) -> None:
        self.incidents.unseal()
        self.rules.reset()

    def revived(self) -> None:
        self.incidents.unseal()

    def judge_waits(self) -> None:
        self.chart()
        self._record = None
        self.rules.judge_waits()

    def judge_end(self) -> None:
        """Rules hear of a settled end as a deadline that has come. With no end, nothing was waited for."""
        if self._run.ended:
            self.judge_waits()

    def open_incidents(self) -> list[Incident]:
        self.chart()
        return [self.incidents.incident(case) for case in self.incidents.open.values()]

    def take_changes(self) -> list[Change]:
        if len(self._uncharted) >= BULK:
            self.rules.review_interest()
            self.chart()
        self._record = None
        changes, self.incidents.changes = self.incidents.changes, []
        return changes

    def _hear(self, rule: str, verdict: Finding | Recovery) -> None:
        self.chart()
        if isinstance(verdict, Recovery):
            self.incidents.recover(rule, verdict.note)
            return
        file, record = self._run.file, self._record
        file_id = f"{PurePosixPath(file).name}#{self._generations.get(file, 0)}"
        self.incidents.find(rule, verdict, file_id, Quote(record.line, record.text) if record else None)

    def chart(self) -> None:
        """Bring the curves up to date."""
        if self._uncharted:
            run = self._run
            derived = STEP_TIME if self._has_derived else None
            wanted = [metric for metric in self._charted if metric in run.latest or metric == derived]
            self._history.add(self._uncharted, wanted)
            self._uncharted, self._has_derived = [], False
