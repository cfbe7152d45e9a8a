"""Running Slurm's commands. Each blocks, for at most its timeout."""

import os
import pwd
import shutil
import subprocess
from collections.abc import Collection, Sequence

from alerter.slurm import output
from alerter.slurm.output import Attempt, QueueRow
from alerter.slurm.scope import Scope

TIMEOUT_S = 30.0  # squeue gives up on a dead controller after about ten seconds
_OWN_DEFAULTS = ("SQUEUE_", "SACCT_", "SINFO_", "SCANCEL_", "SCONTROL_")  # they would filter or reshape a command
_IDS_PER_SACCT = 2000  # they are one argument, and Linux takes none over 128 KiB


class SlurmError(Exception):
    """A command failed, which says nothing about any job."""


def available() -> bool:
    return shutil.which("squeue") is not None


def my_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return os.environ.get("USER") or str(os.getuid())


def squeue(scopes: Sequence[Scope]) -> tuple[list[QueueRow], list[str]]:
    """Every job of these scopes in one call, and the ids of any whose lines were not understood.

    It lists the jobs of the last few minutes too, so a short one is not missed.
    """
    arguments = ["squeue", "--noheader", "--all", "--states=all", f"--Format={output.SQUEUE_FORMAT}"]
    me = my_name()
    if all(scope.users for scope in scopes):
        arguments.append("--user=" + ",".join(sorted({user for scope in scopes for user in scope.user_names(me)})))
    if all(scope.account for scope in scopes):
        arguments.append("--account=" + ",".join(sorted({account for scope in scopes for account in scope.account})))
    rows, unreadable = output.read_squeue(run(arguments))
    if unreadable and not rows:
        raise SlurmError("squeue does not print what it is asked for: is it a site's wrapper?")
    return [row for row in rows if any(scope.includes(row.user, row.account, me) for scope in scopes)], unreadable


def sacct(job_ids: Collection[str], cluster: str) -> dict[str, list[Attempt]]:
    arguments = ["sacct", "--duplicates", "--noheader", "--parsable2", f"--format={output.SACCT_FIELDS}"]
    if cluster and os.environ.get("SLURM_CLUSTERS"):  # unlike squeue, sacct does not read that variable
        arguments.append(f"--clusters={cluster}")
    ids = sorted(job_ids)
    attempts: dict[str, list[Attempt]] = {}
    for start in range(0, len(ids), _IDS_PER_SACCT):
        attempts |= output.read_sacct(run([*arguments, f"--jobs={','.join(ids[start : start + _IDS_PER_SACCT])}"]))
    return attempts


def run(arguments: list[str]) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_OWN_DEFAULTS)}
    environment |= {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
    try:
        done = subprocess.run(
            arguments, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT_S, check=False
        )
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{arguments[0]} did not answer within {TIMEOUT_S:.0f} s") from None
    except OSError as error:
        raise SlurmError(f"cannot run {arguments[0]}: {error.strerror}") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise SlurmError(f"{arguments[0]} failed: {said or f'exit status {done.returncode}'}")
    return done.stdout.decode(errors="replace")
