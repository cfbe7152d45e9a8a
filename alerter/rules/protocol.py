"""What a rule is: its settings, its state, and the hooks through which it judges one run.

Every hook is optional, and answers with a Finding (bad, and this is how it stands now), a Doubt (not well, though not
bad), a Recovery (well), or None (nothing new). Whether an incident is open is not the rule's to remember. A rule does
no I/O and reads no clock, and keeps all that it remembers in `state`, which is stored between restarts.
"""

from collections.abc import Container, Iterable
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

from msgspec import Struct

from alerter.detect.series import Series, SeriesKey
from alerter.model import (
    Cause,
    Doubt,
    Event,
    EventKind,
    Finding,
    JobState,
    Record,
    Recovery,
    Sample,
    Severity,
    Topic,
    Traits,
)
from alerter.run.view import RunView
from alerter.settings import Sensitivity, Settings

Verdict: TypeAlias = Finding | Doubt | Recovery | None

_STRICTNESS = {Sensitivity.LOW: 1.6, Sensitivity.NORMAL: 1.0, Sensitivity.HIGH: 0.6}


class RuleSettings(Settings, frozen=True, kw_only=True):
    """The keys that every rule takes."""

    enabled: bool = True
    severity: Severity | None = None  # replaces the rule's own judgement of how bad it is
    sensitivity: Sensitivity = Sensitivity.NORMAL  # follows the watch or the config unless the rule sets it


class Relations(Struct, frozen=True, kw_only=True):
    """How a rule's incidents bear on others, so that one cause makes one message."""

    topic: Topic | None = None
    explains: tuple[Topic | Cause, ...] = ()  # while open, it absorbs incidents on these topics, and these deaths
    finality: int = 0  # of two parts of one story that are as severe, the more final is told first
    lead_in: str = ""  # how a later incident recalls it: "the loss jumped"
    looks_back: bool = True  # its alert says what came just before ...
    subject: EventKind | None = None  # ... but for these events, which it is itself about
    precursors: tuple[str, ...] = ()  # the rules that a user who expects this one expects too
    forms_habits: bool = False  # once it has healed twice, only a worse one interrupts anybody
    outlives_launch: bool = False
    spoils_model: bool = False  # a run that ends in this trouble is counted as diverged


class NoState(Struct):
    """For a rule that remembers nothing."""


class Rule:
    """Subclass this, with a nested `Settings(RuleSettings)` and a nested `State(Struct)` as needed."""

    name: ClassVar[str]
    traits: ClassVar[Traits] = Traits()
    relations: ClassVar[Relations] = Relations()
    Settings: ClassVar[type[RuleSettings]] = RuleSettings
    State: ClassVar[type[Struct]] = NoState  # every field needs a default

    settings: Any
    state: Any

    def __init__(self, settings: RuleSettings, state: Struct | None = None) -> None:
        self.settings = settings
        self.state = self.State() if state is None else state

    @cached_property
    def strictness(self) -> float:
        """By which to multiply how far and how long a series must stray, at the rule's sensitivity."""
        return _STRICTNESS[self.settings.sensitivity]

    def metrics(self) -> tuple[str, ...] | None:
        """`on_sample` is called only for samples with one of these metrics; None asks for every sample."""
        return None

    def series_in(self, metrics: Container[str], run: RunView) -> Iterable[SeriesKey]:
        """The series to keep of reports with these metrics. `on_excursion` hears of them."""
        return ()

    def is_idle(self, metrics: Container[str]) -> bool:
        """Never called: `on_sample` gets every report that `metrics` asks for."""
        return False

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        """Judge a progress report. `run` already includes it, and other ranks' repeats never arrive."""
        return None

    def on_excursion(self, series: Series, run: RunView) -> Verdict:
        """Judge a series that is away from its normal level, or repeats a value."""
        return None

    def on_event(self, event: Event, run: RunView) -> Verdict:
        """Judge an event. `run` already includes it."""
        return None

    def on_job(self, job: JobState, run: RunView) -> Verdict:
        """Judge the scheduler's report."""
        return None

    def on_change(self, run: RunView) -> Verdict:
        """Judge the run, whose phase has changed, or of which something has been learned from outside its logs."""
        return None

    def while_open(self, record: Record | None, run: RunView) -> Verdict:
        """Say whether the trouble is over. Asked after whatever the other hooks let pass, while an incident is open."""
        return None

    def deadline(self, run: RunView) -> float | None:
        """When, on the clock of `run.now`, `on_deadline` should be called if nothing happens first."""
        return None

    def on_deadline(self, run: RunView) -> Verdict:
        """Judge the wait."""
        return None

    def inspection_time(self, run: RunView) -> float | None:
        """When to look at the run's processes, if nothing happens first. An answer may come in `run.inspections`."""
        return None

    def on_launch(self, run: RunView) -> None:
        """The program started again, which has resolved this rule's incident."""
        self.state = self.State()

    def on_accept(self, run: RunView) -> None:
        """The user made the present level the new normal, which has resolved this rule's incident."""
        self.state = self.State()

    def blind(self, run: RunView) -> str | None:
        """Why this rule can see nothing in the run, if it cannot."""
        wanted, latest = self.metrics(), run.latest
        if wanted and not any(metric in latest for metric in wanted):
            return f"the log prints no {' or '.join(wanted)}"
        return None

    def outlook(self, run: RunView) -> str | None:
        """For `alerter why`: what the rule sees, what is normal, and how far it is from firing."""
        return None
