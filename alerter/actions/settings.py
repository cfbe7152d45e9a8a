"""One entry of `actions:`, and which entry an incident comes under."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta

from alerter.model import Incident
from alerter.notify.paths import PathGlobs
from alerter.notify.settings import IncidentFilter
from alerter.settings import Duration


class ActionSettings(IncidentFilter, frozen=True, kw_only=True):
    do: Literal["cancel", "requeue"]
    after: Duration = Duration(600)  # from when people were told: time enough to read the alert and acknowledge it
    at_most: Annotated[int, Meta(ge=1)] = 2  # for one run: what comes a third time is not cured by a restart
    dry_run: bool = False


class ActionMatcher:
    def __init__(self, actions: Sequence[ActionSettings]) -> None:
        self.actions = actions
        self._globs = PathGlobs([pattern for action in actions for pattern in action.paths])

    def first(self, story: Sequence[Incident]) -> ActionSettings | None:
        """`story` is an incident with those that it absorbed, of which people are told in one message."""
        troubles = [incident for incident in story if not incident.traits.is_good_news]
        return next((action for action in self.actions if any(self._takes(action, it) for it in troubles)), None)

    def _takes(self, action: ActionSettings, incident: Incident) -> bool:
        return incident.severity >= action.min_severity and action.matches(incident, self._globs)
