"""A directory with jobs in it, and the real Finder in virtual time."""

import os

from alerter.jobfiles.finder import Finder
from alerter.jobfiles.run import SearchTarget
from tests.checkpoints import saves
from tests.host.virtual import VirtualTime
from tests.parsing.metrics_files.writers import field, wandb_file


class Cluster:
    def __init__(self, folder):
        self.folder, self.clock, self.posted = folder, VirtualTime(), []
        self.restart()

    def restart(self):
        self.finder = Finder(self.posted.append, monotonic=self.clock, wall=self.clock)

    def submit(self, job, nodes="gpu01", log=None, known=None, **facts):
        log = self.write(log or f"slurm-{job}.out")
        facts = {"started_at": self.clock.now, "job_ids": (str(job),), "workdir": str(self.folder)} | facts
        self.finder.watch(str(job), SearchTarget(logs=(str(self.folder / log),), nodes=nodes, **facts), known)

    def wait(self, seconds=200):
        self.clock.run(self.finder.rounds, seconds)

    def write(self, name, data=b""):
        saves.write(self.folder, {name: data}, at=self.clock.now)
        return name

    def events(self, folder, host="gpu01", pid=77):
        return self.write(f"{folder}/events.out.tfevents.{self.clock.now:.0f}.{host}.cluster.example.{pid}.0")

    def wandb(self, name, job=None, host="gpu01"):
        records = [field(17, field(13, host) + field(17, field(1, int(self.clock.now))))]
        records += [field(26, field(27, field(1, "job_id") + field(2, str(job))))] if job else []
        return self.write(f"wandb/run-20261225_120000-{name}/run-{name}.wandb", wandb_file(*records))

    def save(self, folder, step=100, layout=saves.trainer):
        saves.write(self.folder, {f"{folder}/{name}": data for name, data in layout(step).items()}, at=self.clock.now)
        return folder

    def files(self, job):
        return next(answer.files for answer in reversed(self.posted) if answer.key == str(job))

    def tied(self, job):
        return set(self._reasons(self.files(job).tied))

    def why(self, job, name):
        return self._reasons([*self.files(job).tied, *self.files(job).refused])[name]

    def _reasons(self, found):
        return {os.path.relpath(each.path, self.folder): each.reason for each in found}
