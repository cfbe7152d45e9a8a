"""A job that trains and saves in virtual time, and prints as it goes."""

from datetime import datetime, timedelta

from alerter.monitor.monitor import Arrival
from alerter.observations.checkpoints import DiskSave, SaveState, Space, Survey
from alerter.testing import SimulatedRun

START = datetime(2031, 3, 4, 9)
GIB = 2**30


class Job:
    def __init__(self, run, *, timed=True, total=None, stride=20):
        self.run, self.timed, self.total, self.stride = run, timed, total, stride
        self.step, self.step_s = 0, 2.0
        self.after_each_line = lambda: None

    def say(self, *lines):
        stamp = f"{START + timedelta(seconds=self.run.now):%Y-%m-%d %H:%M:%S.%f} " if self.timed else ""
        for line in lines:
            self.run.log(stamp + line)
            self.after_each_line()

    def train(self, steps):
        for _ in range(steps // self.stride):
            self.run.wait(self.stride * self.step_s)
            self.step += self.stride
            place = f"{self.step}/{self.total}" if self.total else self.step
            self.say(f"step {place} | loss {2 + 100 / (self.step + 100):.4f}")

    def save(self, seconds=20):
        self.say(f"Saving checkpoint to out/step_{self.step}")
        self.run.wait(seconds)
        self.say(f"Saved checkpoint out/step_{self.step}")


def replayed(log):
    """The alerts of a whole log, with every rule on."""
    run = SimulatedRun()
    run.log(log.read_text(encoding="utf-8"), arrival=Arrival.HISTORY)
    run.finish()
    return run.alerts


def on_disk(run, step):
    """A whole save of 1 GiB that was written just now, with this step in its name, if any."""
    return DiskSave(
        path="out/last.pt" if step is None else f"out/step_{step}",
        series="last.pt" if step is None else "step_#",
        step=step,
        number=step,
        size_bytes=GIB,
        began_at=run.now,
        written_at=run.now,
        state=SaveState.COMPLETE,
    )


def survey(run, saves, free_gib=1000, **fields):
    """The daemon looks at the disk, and finds these."""
    found = Survey(taken_at=run.now, saves=tuple(saves), space=Space(folder="out", free_bytes=free_gib * GIB), **fields)
    run.changes += run.monitor.take_survey(found, run.now)
