"""Parses the output of squeue and sacct. Times are seconds since the epoch (`SLURM_TIME_FORMAT=%s`)."""

import re

from msgspec import Struct

from alerter.observations.hosts import expand_hosts
from alerter.slurm.paths import log_paths

# Paths and names may hold any printable character, so a control code separates the fields. The name comes last.
SEPARATOR = "\x1f"
SQUEUE_FIELDS = (
    *("JobArrayID", "JobID", "State", "Cluster", "UserName", "Account", "SubmitTime", "StartTime", "TimeUsed"),
    *("TimeLimit", "RestartCnt", "NodeList", "BatchHost", "NumNodes", "NumTasks", "tres-alloc", "tres-per-job"),
    *("tres-per-node", "tres-per-task", "Reason", "Dependency", "BatchFlag", "WorkDir", "StdOut", "StdErr", "Name"),
)
SQUEUE_FORMAT = f"{SEPARATOR},".join(f"{field}:0" for field in SQUEUE_FIELDS)  # a width of 0 neither pads nor cuts
SACCT_FIELDS = "JobID,State,ExitCode,Start,Elapsed"

_JOB_ID = re.compile(r"\d+(?:[_+]\d+|_\[[^\]]*\]?)?")
_SPAN = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)")
_UNSET = ("N/A", "n/a", "(null)")
# gpu:4, gres:gpu:a100:4, gres/gpu:4 or gres/gpu:a100=4, according to Slurm's version. With no count, it is one.
_GPU_REQUEST = re.compile(r"(?:gres[:/])?gpu(?P<type>:(?!\d+$)[^:=]+)?(?:[:=](?P<count>\d+))?")


class QueueRow(Struct, frozen=True, kw_only=True):
    """A row of squeue."""

    id: str  # 4242, 4242_7, or 4242_[8-59%4] for the tasks of an array that have not started
    raw_id: str
    state: str
    cluster: str
    user: str
    account: str
    name: str
    submitted: float | None
    started: float | None
    elapsed_s: float
    limit_s: float | None
    restarts: int
    nodes: str  # as Slurm abbreviates them: gpu[07-08]
    gpus: int
    reason: str
    dependency: str
    work_dir: str
    logs: list[str]  # none until it has started, or if it is interactive

    @property
    def array(self) -> str | None:
        return self.id.partition("_")[0] if "_" in self.id else None

    @property
    def tasks(self) -> int:
        """How many jobs the row stands for."""
        ranges = re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", self.id.partition("[")[2].partition("%")[0])
        return sum(len(range(int(low), int(high or low) + 1, int(step or 1))) for low, high, step in ranges) or 1


class Attempt(Struct, frozen=True):
    """One of a job's starts, as sacct accounts for it."""

    state: str
    exit_code: int | None
    signal: int | None
    started: float | None
    elapsed_s: float


def read_squeue(text: str) -> tuple[list[QueueRow], list[str]]:
    """The rows, and the ids of the jobs whose lines were not understood. Banners and the like are skipped."""
    rows, unreadable = [], []
    for line in text.split("\n"):
        cells = line.split(SEPARATOR, len(SQUEUE_FIELDS) - 1)
        if len(cells) == len(SQUEUE_FIELDS) and _JOB_ID.fullmatch(cells[0]):
            fields = zip(SQUEUE_FIELDS, cells, strict=True)
            rows.append(_queue_row({name: "" if cell in _UNSET else cell for name, cell in fields}))
        elif job_id := _JOB_ID.match(line.lstrip()):
            unreadable.append(job_id[0])
    return rows, unreadable


def read_sacct(text: str) -> dict[str, list[Attempt]]:
    """Each job's attempts, oldest first. A job that failed because one of its steps ran out of memory says so."""
    attempts: dict[str, list[Attempt]] = {}
    for line in text.splitlines():
        cells = line.split("|")
        if len(cells) != SACCT_FIELDS.count(",") + 1 or not cells[1]:
            continue
        job, _, step = cells[0].partition(".")
        state = cells[1].split()[0].rstrip("+")  # "CANCELLED by 0"
        if not step:
            code, signal = (int(part) if part.isdigit() else None for part in cells[2].partition(":")[::2])
            attempt = Attempt(state, code, signal or None, _timestamp(cells[3]), _seconds(cells[4]) or 0.0)
            attempts.setdefault(job, []).append(attempt)
        elif state == "OUT_OF_MEMORY" and job in attempts and (last := attempts[job][-1]).state == "FAILED":
            attempts[job][-1] = Attempt(state, last.exit_code, last.signal, last.started, last.elapsed_s)
    return attempts


def _queue_row(cells: dict[str, str]) -> QueueRow:
    return QueueRow(
        id=cells["JobArrayID"],
        raw_id=cells["JobID"],
        state=cells["State"],
        cluster=cells["Cluster"],
        user=cells["UserName"],
        account=cells["Account"],
        name=cells["Name"],
        submitted=_timestamp(cells["SubmitTime"]),
        started=_timestamp(cells["StartTime"]),
        elapsed_s=_seconds(cells["TimeUsed"]) or 0.0,
        limit_s=_seconds(cells["TimeLimit"]),
        restarts=_count(cells["RestartCnt"]),
        nodes=cells["NodeList"],
        gpus=_gpus(cells),
        reason="" if cells["Reason"] == "None" else cells["Reason"],
        dependency=cells["Dependency"],
        work_dir=cells["WorkDir"],
        logs=_logs(cells) if cells["NodeList"] and _count(cells["BatchFlag"]) else [],
    )


def _logs(cells: dict[str, str]) -> list[str]:
    return log_paths(
        [cells["StdOut"], cells["StdErr"]],
        work_dir=cells["WorkDir"],
        job_id=cells["JobArrayID"],
        raw_id=cells["JobID"],
        name=cells["Name"],
        user=cells["UserName"],
        host=cells["BatchHost"] or expand_hosts(cells["NodeList"])[0],
        restarts=_count(cells["RestartCnt"]),
    )


def _gpus(cells: dict[str, str]) -> int:
    """The allocation lists GPUs only where the site accounts for them. Elsewhere they follow from the request."""
    return (
        _gpus_in(cells["tres-alloc"])
        or _gpus_in(cells["tres-per-job"])
        or _gpus_in(cells["tres-per-node"]) * _count(cells["NumNodes"])
        or _gpus_in(cells["tres-per-task"]) * _count(cells["NumTasks"])
    )


def _gpus_in(tres: str) -> int:
    """An entry with no type is the total of those with one."""
    requests = [match for entry in tres.split(",") if (match := _GPU_REQUEST.fullmatch(entry))]
    untyped = [match for match in requests if not match["type"]]
    return sum(int(match["count"] or 1) for match in untyped or requests)


def _count(text: str) -> int:
    return int(text) if text.isdecimal() else 0


def _timestamp(text: str) -> float | None:
    return float(text) if text.isdecimal() else None


def _seconds(text: str) -> float | None:
    """[days-][hours:]minutes:seconds; None for UNLIMITED and the like."""
    if not (match := _SPAN.fullmatch(text)):
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return float(((days * 24 + hours) * 60 + minutes) * 60 + seconds)
