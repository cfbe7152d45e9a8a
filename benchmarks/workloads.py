"""The logs that are measured on. Each is seeded, so it is the same every time."""

import math
import os
import random
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path

from benchmarks.chatter import chatter

OUT_OF_MEMORY = "[rank5]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.50 GiB\n"
_WARM_UP_STEPS = 300
_LOGS_A_FOLDER = 100


class Training:
    """A healthy run, which prints seven fields a step with all their digits."""

    def __init__(self, seed: int, planned_steps: int, id_layout: str = "") -> None:
        """With an `id_layout`, each report also has a random id, formatted by it."""
        self._id_layout = id_layout
        self.step = 0
        self._planned_steps = planned_steps
        self._random = random.Random(seed)

    def reports(self, count: int) -> str:
        return "".join(self.report() for _ in range(count))

    def report(self) -> str:
        return self._report(0.9 + 2.0 / (1 + 12 * self.step / self._planned_steps) + self._random.gauss(0, 0.025))

    def nan_report(self) -> str:
        return self._report(math.nan)

    def _report(self, loss: float) -> str:
        self.step += 1
        lr = 3e-5 * min(self.step / _WARM_UP_STEPS, 1 - 0.9 * self.step / self._planned_steps)
        speed, memory = self._random.gauss(7150, 30), self._random.uniform(61.3, 61.5)
        batch = f" batch_id:{self._random.getrandbits(64):{self._id_layout}}" if self._id_layout else ""
        return (
            f"Step {self.step} | loss:{loss} lr:{lr} tokens_per_second_per_gpu:{speed} "
            f"peak_memory_active:{memory} peak_memory_alloc:{memory} peak_memory_reserved:72.189453125{batch}\n"
        )


@dataclass(frozen=True)
class Workload:
    """A long log that is healthy until its last report, whose loss is NaN, and then dies of a CUDA OOM."""

    name: str
    steps: int
    chatter_per_step: int  # lines
    id_layout: str = ""

    @property
    def lines(self) -> int:
        return self.steps * (self.chatter_per_step + 1) + 1

    def scaled(self, factor: float) -> "Workload":
        return replace(self, steps=round(self.steps * factor))

    def write(self, folder: Path) -> Path:
        path = folder / f"{self.name}-{self.steps}.log"
        with path.open("w") as log:
            log.writelines(self._lines())
        return path

    def _lines(self) -> Iterator[str]:
        training, noise = Training(0, self.steps, self.id_layout), chatter()
        for step in range(1, self.steps + 1):
            yield from islice(noise, self.chatter_per_step)
            yield training.report() if step < self.steps else training.nan_report()
        yield OUT_OF_MEMORY


DENSE = Workload("dense", steps=200_000, chatter_per_step=0)
NOISY = Workload("noisy", steps=40_000, chatter_per_step=49)
HEX_IDS = Workload("hex-id", steps=85_000, chatter_per_step=0, id_layout="016x")  # 20 MB
DECIMAL_IDS = replace(HEX_IDS, name="decimal-id", id_layout="d")


def write_runs(folder: Path, count: int, *, steps: int, age_s: float) -> dict[Path, Training]:
    """The logs of many runs that are a tenth of the way through, and last wrote `age_s` ago."""
    runs = {}
    for number in range(count):
        path = folder / f"project-{number // _LOGS_A_FOLDER:03}" / f"run-{number:05}.out"
        runs[path] = Training(number, planned_steps=10 * steps)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(runs[path].reports(steps))
        date(path, time.time() - age_s)
    return runs


def train(runs: Mapping[Path, Training], seconds: float, *, every_s: float = 1.0) -> None:
    """Have each run print a report so often, with the runs' writes spread evenly."""
    began, gap_s = time.monotonic(), every_s / len(runs)
    for written, (path, training) in enumerate(islice(cycle(runs.items()), round(seconds / gap_s))):
        time.sleep(max(0.0, began + written * gap_s - time.monotonic()))
        append(path, training.report())


def append(path: Path, text: str) -> None:
    with path.open("a") as log:
        log.write(text)


def date(path: Path, written_at: float) -> None:
    os.utime(path, (written_at, written_at))
