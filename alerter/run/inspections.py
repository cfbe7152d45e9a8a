"""What the looks at a run's processes have shown during its present silence. Any sign of work makes them obsolete."""

from msgspec import Struct
from msgspec.structs import replace

from alerter.observations.inspection import Condition, Inspection
from alerter.run.rhythm import Rhythm


class Inspections(Struct, frozen=True):
    silent_since: float = 0.0  # the sign of work that they follow
    asked_at: float | None = None  # while an answer is awaited
    latest: Inspection | None = None
    answered_at: float = 0.0
    repeats: int = 0  # the looks in a row before the latest that showed the same, with nothing printed in between
    working_at: float | None = None  # when ranks were last seen at work

    def current(self, rhythm: Rhythm) -> "Inspections":
        """A run that has printed since it was asked about is not to be looked at."""
        if self.silent_since != rhythm.worked_at:
            return Inspections(rhythm.worked_at)
        has_printed = self.asked_at is not None and rhythm.quiet_since > self.asked_at
        return replace(self, asked_at=None) if has_printed else self

    def asked(self, now: float) -> "Inspections":
        return replace(self, asked_at=now)

    def answered(self, inspection: Inspection, now: float, rhythm: Rhythm) -> "Inspections":
        """A look that settles nothing does not take back a hang that was seen."""
        before = self.latest
        is_repeat = before and _gist(before) == _gist(inspection) and rhythm.quiet_since < self.answered_at
        keeps_hang = before and before.is_hang and inspection.condition is Condition.UNKNOWN
        return replace(
            self,
            asked_at=None,
            latest=before if keeps_hang else inspection,
            answered_at=now,
            repeats=self.repeats + 1 if is_repeat else 0,
            working_at=now if inspection.condition is Condition.WORKING else self.working_at,
        )


def _gist(inspection: Inspection) -> object:
    """Ranks that stand still somewhere else each time are moving."""
    places = [(group.ranks, group.frames) for group in inspection.groups] if inspection.is_hang else []
    return inspection.condition, inspection.ranks_seen, inspection.suspect_ranks, places[:1]
