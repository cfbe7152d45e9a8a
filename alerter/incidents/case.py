"""An open incident, and what is remembered of a rule's earlier ones. Both are stored in the monitor's snapshot."""

from msgspec import Struct

from alerter.incidents.rollback import Rollback
from alerter.model import Finding, Quote, Recovery, Related, Severity


class Case(Struct, kw_only=True):
    id: str
    rule: str
    finding: Finding  # the latest
    severity: Severity  # the highest, its own or of what it absorbed
    file: str
    line: int
    step: int | None
    onset: int  # the progress at which it began
    opened_at: int  # the launch's count of reports
    quote: Quote | None  # the line that decided it
    told_magnitude: float
    told_as: str = ""  # the rule under which an earlier monitor told it, by which it is routed and silenced
    opened_time: float = 0.0  # on the clock of `run.now`
    before: str = ""
    explanation: str = ""  # a cause that the log shows, which replaces the rule's guess
    rollback: Rollback | None = None  # None if nothing shows where it happened
    absorbed_by: str | None = None
    absorbed: list[Related] = []
    is_relapse: bool = False
    calm: int = 0  # times that its rule has said it is well, less what doubts have cancelled
    recovery: Recovery | None = None  # it has been well for long enough, but something holds it open
    well_at: int = 0  # the count of reports at which a relapse will have stayed well
    bad_for: int = 0  # reports from its opening to its latest finding


class Habit(Struct, array_like=True):
    """The incidents of one rule that have healed by themselves, with none between them that did not."""

    times: int = 0
    magnitude: float = 0.0  # the worst
    reports: int = 0  # the longest


class Past(Struct, array_like=True):
    """A rule's latest incident."""

    place: str
    serial: int  # among those that opened at that place
    resolved_at: int | None = None  # a count of this launch's reports
    is_sealed: bool = False  # closed because the run ended: there is no more to say until it runs again


class Cases(Struct):
    """Each by the name of its rule."""

    open: dict[str, Case] = {}
    accepted: dict[str, Case] = {}  # closed by the user, but not over: more of the same is not told
    past: dict[str, Past] = {}
    inherited: dict[str, Related] = {}  # told by an earlier monitor of the run, and not yet found by this one
    habits: dict[str, Habit] = {}
    was_spoiled: bool = False  # by one that was closed because the run ended
    stalled_s: float = 0.0  # the time lost by those that have closed
