"""What a whole process costs. CPU time is always user plus system, over all of its threads."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.bench import WrongResultError, expect, note

_POLL_S = 0.02
_TIMEOUT_S = 600.0


@dataclass(frozen=True)
class Usage:
    rss_mib: float
    peak_rss_mib: float
    threads: int
    descriptors: int


@dataclass(frozen=True)
class Finished:
    cpu_s: float
    peak_rss_mib: float
    output: str


class Running:
    def __init__(self, process: subprocess.Popen[bytes], said: Callable[[], str]) -> None:
        self.pid = process.pid
        self._process = process
        self._said = said

    @property
    def cpu_s(self) -> float:
        """Since it started. This is the clock of `clock_getcpuclockid(3)`: /proc's ticks are too coarse for idling."""
        return time.clock_gettime(~self.pid << 3 | 2)

    def stop(self) -> float:
        """Send SIGTERM. Returns the seconds that it took to exit."""
        began = time.monotonic()
        self._process.terminate()
        expect("the exit status after SIGTERM", self._process.wait(_TIMEOUT_S), 0)
        return time.monotonic() - began

    def count_file_calls(self, work: Callable[[], None]) -> int:
        """The system calls that name a path or list a folder, while `work` runs. Tracing them slows the process."""
        with tempfile.NamedTemporaryFile() as summary:
            options = ["-f", "-qq", "-c", "-e", "trace=%file,getdents64", "-o", summary.name]
            with subprocess.Popen(["strace", *options, "-p", str(self.pid)]) as tracer:
                work()
                expect("strace's exit status so far", tracer.poll(), None)
                tracer.terminate()
            rows = [line.split() for line in Path(summary.name).read_text().splitlines()]
        return next(int(row[3]) for row in rows if row[-1] == "total")

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        give_up_at = time.monotonic() + _TIMEOUT_S
        while not condition():
            if self._process.poll() is not None or time.monotonic() > give_up_at:
                raise WrongResultError(f"waited in vain for {what}. The process said:\n{self._said()}")
            time.sleep(10 * _POLL_S)


def usage_of(pid: int) -> Usage:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = {name: value for name, value, *_ in (line.split() for line in lines if len(line.split()) > 1)}
    return Usage(
        rss_mib=int(status["VmRSS:"]) / 1024,
        peak_rss_mib=int(status["VmHWM:"]) / 1024,
        threads=int(status["Threads:"]),
        descriptors=len(os.listdir(f"/proc/{pid}/fd")),
    )


@contextmanager
def running(command: Sequence[str | Path], environment: Mapping[str, str]) -> Iterator[Running]:
    with tempfile.NamedTemporaryFile() as said:
        process = subprocess.Popen(command, env=environment, stdout=said, stderr=said)
        try:
            yield Running(process, Path(said.name).read_text)
        finally:
            process.kill()
            process.wait()


def run(command: Sequence[str | Path], environment: Mapping[str, str]) -> Finished:
    """The peak is read from /proc while it lives, since the one that `wait4` gives starts from our own."""
    with tempfile.NamedTemporaryFile() as output, tempfile.NamedTemporaryFile() as said:
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=said)
        peak_rss_mib = 0.0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with suppress(KeyError, OSError):  # it has just exited
                peak_rss_mib = usage_of(process.pid).peak_rss_mib
            time.sleep(_POLL_S)
        _, status, used = ended
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise WrongResultError(f"{command[0]} exited with {process.returncode}:\n{Path(said.name).read_text()}")
        return Finished(used.ru_utime + used.ru_stime, peak_rss_mib, Path(output.name).read_text())


def median_ratio(what: str, first: Callable[[], float], second: Callable[[], float], pairs: int) -> float:
    """Of two CPU times. They are taken by turns, so that a slow spell of the machine falls on both."""
    ratios = []
    for _ in range(pairs):
        first_s, second_s = first(), second()
        note(f"  {what}: {first_s:.2f} s / {second_s:.2f} s")
        ratios.append(first_s / second_s)
    return statistics.median(ratios)
