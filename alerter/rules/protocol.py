"""What a rule is: its settings, its state, and the hooks through which it judges one run.

Every hook is optional, and answers with a Finding (something is wrong, and this is how it stands now), a Recovery
(it has stayed well), or None (nothing new). A rule does no I/O and reads no clock, and keeps all that it remembers
in `state`, which is stored between restarts.
"""

from collections.abc import Container
from typing import Any, ClassVar, TypeAlias

from msgspec import Struct

from alerter.model import Event, Finding, JobState, Recovery, Sample, Severity, Traits
from alerter.rules.view import RunView
from alerter.settings import Sensitivity, Settings

Verdict: TypeAlias = Finding | Recovery | None


class RuleSettings(Settings, frozen=True, kw_only=True):
    """The keys that every rule takes."""

    enabled: bool = True
    severity: Severity | None = None  # replaces the rule's own judgement of how bad it is
    sensitivity: Sensitivity = Sensitivity.NORMAL  # follows the watch or the config unless the rule sets it


class NoState(Struct):
    """For a rule that remembers nothing."""


class Rule:
    """Subclass this, with a nested `Settings(RuleSettings)` and a nested `State(Struct)` as needed."""

    name: ClassVar[str]
    traits: ClassVar[Traits] = Traits()
    Settings: ClassVar[type[RuleSettings]] = RuleSettings
    State: ClassVar[type[Struct]] = NoState  # every field needs a default

    settings: Any
    state: Any

    def __init__(self, settings: RuleSettings, state: Struct | None = None) -> None:
        self.settings = settings
        self.state = self.State() if state is None else state

    def metrics(self) -> tuple[str, ...] | None:
        """`on_sample` is called only for samples with one of these metrics; None asks for every sample."""
        return None

    def is_idle(self, metrics: Container[str]) -> bool:
        """Whether reports with these metrics can be kept from `on_sample`, until another hook has been called."""
        return False

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        """Judge a progress report. `run` already includes it, and other ranks' repeats never arrive."""
        return None

    def on_event(self, event: Event, run: RunView) -> Verdict:
        """Judge an event. `run` already includes it."""
        return None

    def on_job(self, job: JobState, run: RunView) -> Verdict:
        """Judge the scheduler's word."""
        return None

    def deadline(self, run: RunView) -> float | None:
        """When, on the clock of `run.now`, `on_deadline` should be called if nothing happens first."""
        return None

    def on_deadline(self, run: RunView) -> Verdict:
        """Judge the wait."""
        return None

    def on_launch(self, run: RunView) -> None:
        """The program started again, which has resolved this rule's incident."""
        self.state = self.State()

    def on_accept(self, run: RunView) -> None:
        """The user made the present level the new normal, which has resolved this rule's incident."""
        self.state = self.State()

    def blind(self, run: RunView) -> str | None:
        """Why this rule can see nothing in the run, if it cannot."""
        wanted = self.metrics()
        if wanted and not any(metric in run.latest for metric in wanted):
            return f"the log prints no {' or '.join(wanted)}"
        return None
