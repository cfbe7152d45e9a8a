"""What every measure is given, and how it refuses a figure that was got by doing the wrong work."""

import os
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Scale:
    log_size: float  # of the dense and noisy logs; 1 is the size that the targets are set for
    pairs: int
    window_s: float  # for which a running process is watched
    latency_trials: int
    runs_a_day: int  # in the simulated month
    crowd: float  # of the runs in `group` and `many`, and of the files in a checkpoint


FULL = Scale(log_size=1.0, pairs=5, window_s=30.0, latency_trials=200, runs_a_day=48, crowd=1.0)
QUICK = Scale(log_size=0.25, pairs=1, window_s=10.0, latency_trials=20, runs_a_day=8, crowd=0.25)


@dataclass(frozen=True)
class Bench:
    folder: Path  # empty, and deleted afterwards
    scale: Scale
    python: str = sys.executable  # the one that has the build to be measured

    def afresh(self) -> Self:
        """The same, in an empty folder within this one."""
        return replace(self, folder=Path(tempfile.mkdtemp(dir=self.folder)))

    @property
    def environment(self) -> dict[str, str]:
        """For a measured process. It finds no squeue, no proxy, and none of the user's config or secrets."""
        needed = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONPATH") if name in os.environ}
        return needed | {"PATH": str(self.folder), "HOME": str(self.folder), "LANG": "C.UTF-8"}


class WrongResultError(Exception):
    """The measured program did not do its work, so what that cost means nothing."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise WrongResultError(f"{what}: expected {wanted}, but found {found}")


def note(text: str) -> None:
    """The raw readings behind a figure, as they are taken."""
    print(text, file=sys.stderr, flush=True)
