"""The baseline: mtail running baseline.mtail on one core, which is its cheapest setup."""

import re
import shutil
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from benchmarks import processes
from benchmarks.bench import Bench, expect
from benchmarks.workloads import Workload

_PROGRAM = Path(__file__).with_name("baseline.mtail")
_LOOPBACK = "127.0.0.1"
_ONE_CORE = {"GOMAXPROCS": "1"}


@dataclass(frozen=True)
class Mtail:
    process: processes.Running
    port: int

    def total(self, metric: str) -> float:
        """0 until it is listening."""
        try:
            with closing(HTTPConnection(_LOOPBACK, self.port, timeout=60)) as connection:
                connection.request("GET", "/metrics")
                return _total(connection.getresponse().read().decode(), metric)
        except ConnectionRefusedError:
            return 0


def read_once(bench: Bench, workload: Workload, log: Path) -> processes.Finished:
    command = [*_command(str(log), port=0), "-one_shot", "-one_shot_format=prometheus"]
    finished = processes.run(command, bench.environment | _ONE_CORE)
    for metric, wanted in (("reports", workload.steps), ("last_step", workload.steps), ("signatures", 1)):
        expect(f"mtail's {metric}", _total(finished.output, metric), wanted)
    return finished


@contextmanager
def following(bench: Bench, glob: str) -> Iterator[Mtail]:
    with socket.create_server((_LOOPBACK, 0)) as free_port:
        port = free_port.getsockname()[1]
    with processes.running(_command(glob, port), bench.environment | _ONE_CORE) as process:
        yield Mtail(process, port)


def _command(logs: str, port: int) -> list[str]:
    program = shutil.which("mtail") or "mtail"
    return [program, "-logtostderr", f"-address={_LOOPBACK}", f"-port={port}", f"-progs={_PROGRAM}", f"-logs={logs}"]


def _total(exposition: str, metric: str) -> float:
    """Over all of its labels."""
    return sum(map(float, re.findall(rf"^{metric}(?:{{.*}})? (\S+)", exposition, re.MULTILINE)))
