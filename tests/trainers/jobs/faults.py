"""The flags that the tiny training jobs share, and the ways in which they can be told to go wrong."""

import argparse
import errno
import os
import time

FAULTS = ("none", "nan", "hang", "hang-in-save", "fail-save", "silent-eval")


def parser(description):
    """An option that is left out leaves the framework's default alone."""
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("--fault", choices=FAULTS, default="none")
    flags.add_argument("--at", type=int, default=120, help="the fault comes at this step, or the first save from it on")
    flags.add_argument("--steps", type=int, default=3000)
    flags.add_argument("--step-seconds", type=float, default=0.0, help="slows each step down by this much")
    flags.add_argument("--eval-seconds", type=float, default=600.0, help="how long silent-eval computes")
    flags.add_argument("--save-every", type=int, help="steps")
    flags.add_argument("--log-every", type=int, help="steps")
    flags.add_argument("--output", help="the folder for checkpoints")
    flags.add_argument("--resume", action="store_true", help="from the newest checkpoint; the fault is then skipped")
    return flags


def given(**options):
    return {name: value for name, value in options.items() if value is not None}


class Fault:
    def __init__(self, options, *, is_armed=True):
        self.options = options
        self.kind = options.fault if is_armed else "none"

    def in_step(self, step, loss):
        """Returns the loss to train on. A NaN reaches the weights through the gradients, as a real one does."""
        time.sleep(self.options.step_seconds)
        if step == self.options.at and self.kind == "hang":
            fetch_shard()
        if step == self.options.at and self.kind == "silent-eval":
            evaluate(self.options.eval_seconds)
        return loss * float("nan") if step == self.options.at and self.kind == "nan" else loss

    def in_save(self, step, state):
        """Adds to the state something that hangs or fails while `torch.save` writes it."""
        if step >= self.options.at and self.kind in ("hang-in-save", "fail-save"):
            state["extra"] = _Unwritable(self.kind)


class _Unwritable:
    def __init__(self, kind):
        self.kind = kind

    def __reduce__(self):
        if self.kind == "hang-in-save":
            write_state()
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def fetch_shard():
    time.sleep(86400)


def write_state():
    time.sleep(86400)


def evaluate(seconds):
    import torch

    matrix, until = torch.rand(512, 512), time.monotonic() + seconds
    while time.monotonic() < until:
        matrix @ matrix
