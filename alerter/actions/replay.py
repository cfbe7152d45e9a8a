"""What would have been done about the incidents of a finished run, as far as its log shows."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from alerter import figures
from alerter.actions import wording
from alerter.actions.settings import ActionMatcher
from alerter.model import Incident


def with_actions(incidents: Sequence[Incident], matcher: ActionMatcher) -> Iterator[Incident]:
    times = 0
    for incident in incidents:
        story = [incident, *(other for other in incidents if other.absorbed_by == incident.id)]
        if incident.absorbed_by or not (settings := matcher.first(story)):
            yield incident
            continue
        reason = ""
        if incident.lasted_s and incident.lasted_s < settings.after:  # a log with no times gives 0
            reason = f"the incident was over after {figures.duration(incident.lasted_s)}"
        elif times >= settings.at_most:
            reason = wording.too_often(settings, times)
        times += not reason
        yield replace(incident, action=wording.replayed(settings, reason))
