"""Stand-ins for the commands that change a job, beside those of FakeSlurm. tests/system has the real ones."""

import os

from tests.inspection.jobs import install


class FakeController:
    """One job's listing, which `scancel` and `scontrol requeue` change as Slurm would."""

    def __init__(self, slurm):
        self.folder = folder = slurm.folder
        install("squeue", f'case "$*" in *--jobs=*) cat {folder}/listing;; *) cat {folder}/squeue.out;; esac')
        install("sinfo", f"cat {folder}/nodes")
        for command, state in (("scancel", "CANCELLED"), ("scontrol", "PENDING")):
            change = f"sed -i -E 's/RUNNING|PENDING|FAILED/{state}/' {folder}/listing"
            install(command, f'echo {command} "$@" >> {folder}/changes; {change}')
        (folder / "changes").touch()
        self.nodes(gpu07="allocated", gpu08="allocated", gpu09="idle")

    def list(self, job_id, started, state="RUNNING", *, uid=None, excluded="", required="", reason="None"):
        cells = job_id, os.getuid() if uid is None else uid, state, started, "main", 2, excluded, required, reason
        (self.folder / "listing").write_text("|".join(map(str, cells)) + "\n")

    def nodes(self, **states):
        (self.folder / "nodes").write_text("".join(f"{node}|{state}\n" for node, state in states.items()))

    @property
    def changes(self):
        return (self.folder / "changes").read_text().splitlines()
