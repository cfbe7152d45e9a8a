"""The rows in which the daemon stores its logs, runs and jobs.

They must be readable by every later release, so they hold only plain values, types of `alerter.model`, and a log's
`Position`. The structs of the monitor and of the Slurm tracker are free to change, and are stored only in caches.
"""

from msgspec import Struct, field

from alerter.model import Action, Change, JobState, Related
from alerter.observations.launches import LaunchProfile
from alerter.tailing.reports import Position

FOUND_BY_SEARCH = "search"  # the `watch` of a metrics file that was tied to a run, rather than matched by a glob


class FileRecord(Struct, frozen=True, gc=False):
    position: Position
    watch: str
    history_at: float  # when its history was last written, in seconds since the epoch
    alias: str | None = None  # the path by which it was found, if that holds a link
    run: str | None = None  # None until it is first read, and once its run is forgotten
    was_read: bool = False  # if not, the bytes before its position were read under another name


class Rebuild(Struct, frozen=True, kw_only=True):
    """What a lost snapshot knew that reading the logs again cannot show."""

    job: JobState | None = None
    could_stall: bool = False
    stalled_since: float | None = None  # on the daemon's clock, if a stall had been reported


class RunRecord(Struct, kw_only=True):
    name: str
    watch: str
    changed_at: float  # when a log of it was last written or its job last heard of, in seconds since the epoch
    live: bool = False  # seen growing, or running in Slurm, so its incidents are reported
    ended: bool = False
    # History has been read, but the incidents that it left open have yet to be reported.
    history_unreviewed: bool = field(default=False, name="unsettled")
    excluded: bool = False  # by its job's name
    due: float | None = None  # when it must next be judged, on the daemon's clock
    # Held until the logs have been read to their ends.
    pending_job_states: list[JobState] = field(default=[], name="unheard")
    incidents: list[Related] = []  # those that are open and have been reported
    held: list[Change] = []  # for a few seconds, until the checkpoint that they would name has been checked
    step: int | None = None  # with the next, where a later job that continues the run would start
    last_save_step: int | None = None
    is_summed_up: bool = False  # in the summary of its group or array
    rebuild: Rebuild | None = None  # while its monitor is being rebuilt from the logs


class ActionRecord(Struct, frozen=True):
    """The action of one incident. Once it has been taken it is kept, so that it is counted and never repeated."""

    action: Action
    run_key: str
    job_id: str
    attempt: int
    announced_at: float | None = None  # when people had been told of it, on the daemon's clock
    taken_at: float | None = None  # in seconds since the epoch


class LaunchRecord(Struct, frozen=True):
    profile: LaunchProfile
    first_seen_at: float  # this and the next are in seconds since the epoch
    seen_at: float


class JobRecord(Struct, frozen=True, kw_only=True):
    """A job that has started. It is stored so that an end while the daemon is down is still learned."""

    state: JobState
    raw_id: str
    cluster: str = ""
    account: str = ""
    submitted: float | None = None  # this and the other times are in seconds since the epoch
    started: float | None = None
    work_dir: str = ""
    logs: list[str] = []
    heard_at: float
    run: str | None = None
    chained: bool = False  # that run began with an earlier job
