"""The daemon on live runs that each have an event file and many large checkpoints."""

import os
import pickle
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

from alerter.observations.jobfiles import JobFiles
from alerter.store import read_table
from benchmarks import product
from benchmarks.bench import Bench, expect
from benchmarks.verdicts import AtMost, Figure
from benchmarks.workloads import train, write_runs

_CPU = AtMost("200 live runs with event files and checkpoints: share of a core", "{:.1%}", must=0.05)
_CALLS = AtMost("200 live runs with event files and checkpoints: file-system calls a second", "{:.0f}", must=200)

_RUNS = 200
_CHECKPOINTS = 20
_FILES = 500
_REPORT_EVERY_S = 10.0
_SETTLE_S = 120.0


def measure(bench: Bench) -> Iterator[Figure]:
    runs = write_runs(bench.folder / product.LOGS, round(_RUNS * bench.scale.crowd), steps=100, age_s=60)
    runs = {_move_to_own_folder(log): training for log, training in runs.items()}
    watch = {"path": f"{product.LOGS}/*/*/*.out", "metrics": "tb/*", "checkpoints": "ckpt"}
    rules = {"checkpoint_stalled": {"every": "1d"}}  # or it would be told, rightly, that their saves have stopped
    with product.daemon(bench, watch=[watch], rules=rules) as daemon:
        daemon.wait_until_read(runs)
        for log in runs:
            _write_files(log.parent)
        settled_at = time.monotonic() + _SETTLE_S * bench.scale.crowd
        while time.monotonic() < settled_at or _found(bench) < len(runs):
            train(runs, _REPORT_EVERY_S, every_s=_REPORT_EVERY_S)
        cpu_before, seconds = daemon.process.cpu_s, 2 * bench.scale.window_s
        train(runs, seconds, every_s=_REPORT_EVERY_S)
        share = (daemon.process.cpu_s - cpu_before) / seconds
        calls = daemon.process.count_file_calls(lambda: train(runs, seconds, every_s=_REPORT_EVERY_S))
    expect("the alerts", product.alerts(bench.folder), [])
    yield Figure(_CPU, share)
    yield Figure(_CALLS, calls / seconds)


def _move_to_own_folder(log: Path) -> Path:
    (folder := log.with_suffix("")).mkdir()
    for name in ("tb", "ckpt"):
        (folder / name).mkdir()
    return log.rename(folder / log.name)


def _write_files(folder: Path) -> None:
    """A checkpoint's files are links to one, so that two million of them take no room."""
    (folder / "tb" / f"events.out.tfevents.{int(time.time())}.node.1.0").touch()
    with zipfile.ZipFile(shard := folder / "shard", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}, protocol=2))
    for save in range(1, _CHECKPOINTS + 1):
        (checkpoint := folder / "ckpt" / f"step_{5 * save}").mkdir()
        for rank in range(_FILES - 1):
            os.link(shard, checkpoint / f"__{rank}_0.distcp")
        os.link(shard, checkpoint / ".metadata")


def _found(bench: Bench) -> int:
    found = read_table(bench.folder / product.STATE, "job_files", JobFiles)
    return sum(bool(files.metrics and files.checkpoint_folders) for _, files in found)
