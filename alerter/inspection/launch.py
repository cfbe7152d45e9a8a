"""Running the probe: in a step of the user's own Slurm job, or on this host. Each call blocks, for a bounded time."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from msgspec import Struct

from alerter.host.writers import Processes
from alerter.inspection import probe
from alerter.inspection.analysis import analyse
from alerter.inspection.report import read_reports
from alerter.observations.hosts import expand_hosts
from alerter.observations.inspection import Condition, Inspection
from alerter.observations.jobfiles import LocalProcess
from alerter.slurm.job import FINAL_STATES

STEP_NAME = "alerter-inspect"
_SOURCE = Path(probe.__file__).read_bytes()  # read now: an upgrade replaces it on disk
_QUERY_TIMEOUT_S = 15.0
_STEP_WAIT_S = 10  # for Slurm to create the step
_GRACE_S = 2.0
_MOST_OUTPUT = 64 << 20  # bytes; a node prints a few thousand
_PASSED_ON = ("PATH", "LD_LIBRARY_PATH", "HOME", "USER", "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS")

# $1 is our own Python, which a node may lack, and $2 the request. The first line shows that the node is alive.
_SCRIPT = f"""\
host=${{SLURMD_NODENAME:-$3}}
echo "{probe.MARK} $host"
for python in "$1" python3 /usr/libexec/platform-python; do
    if "$python" -IS -c 'import sys, zlib; sys.exit(sys.version_info < (3, 6))' </dev/null 2>/dev/null; then
        "$python" -ISB - "$host" "$2"
        break
    fi
done
exit 0
"""


class Target(Struct, frozen=True, kw_only=True):
    """A Slurm job if it has one, or else whatever on this host writes the logs."""

    job_id: str | None = None  # as people write it: 4242, or 4242_7
    logs: tuple[str, ...] = ()  # absolute
    writer: LocalProcess | None = None  # one that was seen to write them. Without it, their end cannot be known.


class Pace(Struct, frozen=True, kw_only=True):
    looks: int = 4
    gap_s: float = 3.0
    slack_s: float = 35.0  # beyond the looks: for the step to start, and for slow nodes

    @property
    def timeout_s(self) -> float:
        return (self.looks - 1) * self.gap_s + self.slack_s


class _RefusedError(Exception):
    pass


class _Output(NamedTuple):
    out: str
    complaint: str  # why it failed, or nothing


def inspect(target: Target, pace: Pace) -> Inspection:
    try:
        return _inspect_job(target.job_id, pace) if target.job_id else _inspect_here(target, pace)
    except _RefusedError as refusal:
        return Inspection(condition=Condition.UNKNOWN, taken_at=time.time(), obstacle=str(refusal))


def _inspect_here(target: Target, pace: Pace) -> Inspection:
    processes = Processes()
    writers = processes.writers([*target.logs, *(f"{log} (deleted)" for log in target.logs)])
    writers += [target.writer] if target.writer and processes.is_alive(target.writer) else []
    if not writers and target.writer:
        return Inspection(condition=Condition.ENDED, taken_at=time.time())
    if not writers:
        raise _RefusedError("it has no known Slurm job, and no process of this user on this host writes its log")
    request = {"pids": [writer.pid for writer in writers], "asker": os.getpid()}
    output = _run(_probe_command(request, pace), pace.timeout_s, _SOURCE)
    if not (reports := read_reports(output.out)):
        raise _RefusedError(output.complaint)
    return analyse(reports, (), time.time())


def _inspect_job(job_id: str, pace: Pace) -> Inspection:
    raw_id, uid, state, nodes = _find_job(job_id)
    if uid != str(os.getuid()):
        raise _RefusedError(f"job {job_id} is another user's")
    if state in FINAL_STATES:
        return Inspection(condition=Condition.ENDED, taken_at=time.time())
    if state != "RUNNING":
        raise _RefusedError(f"job {job_id} is {state.lower()}, not running")
    hosts = expand_hosts(nodes)
    output = _run_step(raw_id, len(hosts), pace)
    if not (reports := read_reports(output.out)):
        raise _RefusedError(output.complaint or "srun printed nothing")
    return analyse(reports, set(hosts) - set(reports), time.time())


def _find_job(job_id: str) -> list[str]:
    """Its raw id, its user's id, its state and its nodes."""
    query = ["squeue", "--noheader", "--states=all", f"--jobs={job_id}", "--format=%i|%A|%U|%T|%N"]
    output = _run(query, _QUERY_TIMEOUT_S)
    rows = [cells for line in output.out.splitlines() if len(cells := line.strip().split("|")) == 5]
    if len(rows) > 1 and "_" in rows[0][0]:
        raise _RefusedError(f"{job_id} is an array: name one of its tasks, such as {job_id}_0")
    if not (row := next((row for row in rows if job_id in row[:2]), None)):
        raise _RefusedError(output.complaint or f"Slurm lists no job {job_id}")
    return row[1:]


def _run_step(raw_id: str, nodes: int, pace: Pace) -> _Output:
    options = [f"--jobid={raw_id}", f"--job-name={STEP_NAME}", f"--nodes={nodes}", f"--ntasks={nodes}"]
    options += ["--ntasks-per-node=1", "--cpu-bind=none", "--mpi=none", "--chdir=/", "--quiet"]
    options += [f"--immediate={_STEP_WAIT_S}", f"--time={int(pace.timeout_s // 60) + 2}"]
    options += ["--kill-on-bad-exit=0", "--wait=0", *_probe_command({"job": raw_id}, pace)]
    output = _run(["srun", "--overlap", *options], pace.timeout_s, _SOURCE)
    if "--overlap" in output.complaint:  # before Slurm 20.11, which overlaps steps without being asked
        return _run(["srun", *options], pace.timeout_s, _SOURCE)
    return output


def _probe_command(request: Mapping[str, object], pace: Pace) -> list[str]:
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    folders = os.pathsep.join(sysconfig.get_path("scripts", scheme) for scheme in schemes)
    py_spy = shutil.which("py-spy", path=folders) or "py-spy"
    text = json.dumps({**request, "looks": max(2, pace.looks), "gap_s": pace.gap_s, "py_spy": py_spy})
    return ["/bin/sh", "-c", _SCRIPT, STEP_NAME, sys.executable, text, socket.gethostname()]


def _run(command: Sequence[str], timeout_s: float, given: bytes = b"") -> _Output:
    """With none of our secrets in its environment, and no SLURM_* of a job that we may be running in."""
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | {probe.MARK: "1"}
    name, is_late = os.path.basename(command[0]), False
    # Files, since the end of a pipe never comes while a stuck grandchild holds it open.
    with TemporaryFile() as stdin, TemporaryFile() as out, TemporaryFile() as err:
        os.pwrite(stdin.fileno(), given, 0)
        try:
            child = subprocess.Popen(command, env=environment, stdin=stdin, stdout=out, stderr=err, process_group=0)
        except OSError as error:
            raise _RefusedError(f"cannot run {name}: {error.strerror}") from None
        for wait_s, then in ((timeout_s, signal.SIGTERM), (_GRACE_S, signal.SIGKILL)):  # on SIGTERM, srun ends its step
            with suppress(subprocess.TimeoutExpired):
                child.wait(wait_s)
                break
            is_late = True
            os.killpg(child.pid, then)
        text, said = (os.pread(file.fileno(), min(file.seek(0, 2), _MOST_OUTPUT), 0) for file in (out, err))
    if is_late:
        return _Output(text.decode(errors="replace"), f"{name} did not answer within {timeout_s:.0f} s")
    first_line = said.decode(errors="replace").strip().partition("\n")[0][:200]
    failure = f"{name} failed ({first_line or f'exit status {child.returncode}'})" if child.returncode else ""
    return _Output(text.decode(errors="replace"), failure)
