"""Reading what squeue, scontrol and sacct print. A line that is not understood is passed over.

A job's name may hold `|`, so it always comes last. Times are seconds since the epoch (`SLURM_TIME_FORMAT=%s`).
"""

import re

from msgspec import Struct

SQUEUE_FORMAT = "%i|%A|%T|%u|%a|%V|%S|%M|%l|%N|%r|%E|%j"
SACCT_FIELDS = "JobID,State,ExitCode,Start,Elapsed"

_JOB_ID = re.compile(r"\d+(?:[_+]\d+|_\[[^\]]*\]?)?")
_SPAN = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)")
_GPUS = re.compile(r"\b(?:Alloc)?TRES=\S*?\bgres/gpu=(\d+)")
_PATH = re.compile(r"^\s*(StdOut|StdErr|WorkDir)=(.+)$", re.MULTILINE)
_PLACEHOLDER = re.compile(r"%(\d*)([%AajJuxNnst])")


class QueueRow(Struct, frozen=True, kw_only=True):
    """A row of squeue."""

    id: str  # 4242, 4242_7, or 4242_[8-59%4] for the tasks of an array that have not started
    raw_id: str
    state: str
    user: str
    account: str
    submitted: float | None
    started: float | None
    elapsed_s: float
    limit_s: float | None
    nodes: str
    reason: str
    dependency: str
    name: str

    @property
    def array(self) -> str | None:
        return self.id.partition("_")[0] if "_" in self.id else None

    @property
    def tasks(self) -> int:
        """How many jobs the row stands for."""
        ranges = re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", self.id.partition("[")[2].partition("%")[0])
        return sum(len(range(int(low), int(high or low) + 1, int(step or 1))) for low, high, step in ranges) or 1


class JobDetails(Struct, frozen=True):
    """What only scontrol knows."""

    logs: list[str] = []
    gpus: int = 0
    restarts: int = 0


class Attempt(Struct, frozen=True):
    """One of a job's starts, as sacct accounts for it."""

    state: str
    exit_code: int | None
    signal: int | None
    started: float | None
    elapsed_s: float


def read_squeue(text: str) -> list[QueueRow]:
    rows = []
    for line in text.splitlines():
        cells = line.split("|", SQUEUE_FORMAT.count("|"))
        if len(cells) <= SQUEUE_FORMAT.count("|") or not _JOB_ID.fullmatch(cells[0]):
            continue
        job, raw, state, user, account, submitted, started, elapsed, limit, nodes, reason, dependency, name = cells
        rows.append(
            QueueRow(
                id=job,
                raw_id=raw,
                state=state,
                user=user,
                account=account,
                submitted=_timestamp(submitted),
                started=_timestamp(started),
                elapsed_s=_seconds(elapsed) or 0.0,
                limit_s=_seconds(limit),
                nodes=nodes,
                reason=reason,
                dependency="" if dependency == "(null)" else dependency,
                name=name,
            )
        )
    return rows


def read_scontrol(text: str, job: QueueRow) -> JobDetails:
    paths = dict(_PATH.findall(text))
    logs = []
    for stream in ("StdOut", "StdErr"):
        path = _expand(paths.get(stream, "/dev/null").strip(), job)
        path = path if path.startswith("/") else f"{paths.get('WorkDir', '').strip()}/{path}"
        if not path.startswith("/dev/") and path not in logs:
            logs.append(path)
    restarts = re.search(r"\bRestarts=(\d+)", text)
    return JobDetails(logs, max(map(int, _GPUS.findall(text)), default=0), int(restarts[1]) if restarts else 0)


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


def _expand(path: str, job: QueueRow) -> str:
    """Fill in the placeholders that this version of scontrol left, as sbatch does for a batch script."""
    first_node = re.sub(r"\[(\d+).*", r"\1", re.split(r",(?![^\[]*\])", job.nodes)[0])
    values = {"%": "%", "A": job.array or job.raw_id, "a": job.id.partition("_")[2] or "4294967294"}
    values |= {"j": job.raw_id, "J": job.raw_id, "u": job.user, "x": job.name, "N": first_node}
    values |= {"n": "0", "t": "0", "s": "batch"}

    def fill(match: re.Match[str]) -> str:
        value = values[match[2]]
        return value.zfill(min(int(match[1] or 0), 10)) if value.isdigit() else value

    return _PLACEHOLDER.sub(fill, path)


def _timestamp(text: str) -> float | None:
    return float(text) if text.isdigit() else None


def _seconds(text: str) -> float | None:
    """[days-][hours:]minutes:seconds; None for UNLIMITED and its kin."""
    if not (match := _SPAN.fullmatch(text)):
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return float(((days * 24 + hours) * 60 + minutes) * 60 + seconds)
