"""Stand-ins for Slurm's commands on PATH, which print what a test gives them and note each call."""

import time

from alerter.slurm.commands import my_name
from alerter.slurm.output import SEPARATOR, SQUEUE_FIELDS

_FIELDS = {
    "raw": "JobID",
    "user": "UserName",
    "submitted": "SubmitTime",
    "started": "StartTime",
    "nodes": "NodeList",
    "elapsed": "TimeUsed",
    "limit": "TimeLimit",
    "work_dir": "WorkDir",
    "restarts": "RestartCnt",
    **{name.lower(): name for name in ("Account", "Cluster", "Dependency", "Name", "Reason")},
}


def squeue_line(job_id, state="RUNNING", *, logs=("/dev/null",), **fields):
    """A field is given by Slurm's name for it, or by its short name above."""
    now = int(time.time())
    cells = {"JobArrayID": job_id, "JobID": job_id.partition("_")[0], "State": state, "Cluster": "main"}
    cells |= {"UserName": my_name(), "Account": "nlp", "Name": "llama", "SubmitTime": now, "StartTime": now}
    cells |= {"TimeUsed": "1:00", "TimeLimit": "1-00:00:00", "RestartCnt": 0, "Reason": "None", "Dependency": "(null)"}
    cells |= {"NodeList": "" if state == "PENDING" else "gpu[07-08]", "NumNodes": 2, "NumTasks": 4, "BatchFlag": 1}
    cells |= {"tres-alloc": "cpu=8,node=2,gres/gpu=16", "WorkDir": "/work", "StdOut": logs[0], "StdErr": logs[-1]}
    cells |= {_FIELDS.get(name, name): value for name, value in fields.items()}
    return SEPARATOR.join(str(cells.get(name, "N/A")) for name in SQUEUE_FIELDS) + "\n"


class FakeSlurm:
    def __init__(self, folder):
        self.folder = folder
        self.jobs = {}
        for command in ("squeue", "sacct"):
            script = folder / command
            script.write_text(
                f'#!/bin/sh\necho "{command} $*" >> "{folder}/calls"\nexec /bin/cat "{folder}/{command}.out"\n'
            )
            script.chmod(0o755)
        self.account()
        self._write_queue()

    def queue(self, job_id, state="RUNNING", **fields):
        """List a job, or change how it is listed."""
        now = int(time.time())
        self.jobs[job_id] = self.jobs.get(job_id, {"submitted": now, "started": now}) | fields | {"state": state}
        self._write_queue()

    def drop(self, job_id):
        del self.jobs[job_id]
        self._write_queue()

    def list_lines(self, *lines):
        (self.folder / "squeue.out").write_text("".join(lines))

    def account(self, *rows):
        (self.folder / "sacct.out").write_text("".join(f"{row}\n" for row in rows))

    def fail(self, command):
        (self.folder / f"{command}.out").unlink()

    def take_calls(self):
        calls = (self.folder / "calls").read_text().splitlines()
        (self.folder / "calls").unlink()
        return calls

    def _write_queue(self):
        self.list_lines(*(squeue_line(job_id, **fields) for job_id, fields in self.jobs.items()))
