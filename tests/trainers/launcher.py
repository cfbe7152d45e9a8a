"""Starts the tiny jobs as people do: in a folder of their own, with buffered output that goes to a file."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

JOBS = Path(__file__).parent / "jobs"
RANKS = 2


def command(python, framework, *flags, ranks=RANKS):
    """`framework` is transformers, lightning or ddp."""
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node", ranks, "--standalone", "--local-addr", "127.0.0.1"]
    launcher = torchrun if framework == "ddp" else []
    return [str(word) for word in (python, *launcher, JOBS / f"train_{framework}.py", *flags)]


def environment():
    """Offline, on loopback, with one thread each and with torch compiled only once, since many jobs run at once."""
    unwanted = ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE")
    inherited = {name: value for name, value in os.environ.items() if name not in unwanted}
    return inherited | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1"}


class Launcher:
    def __init__(self, python):
        self.python = python
        self._started = []

    def start(self, framework, *flags, folder, log, ranks=RANKS):
        """The job works in `folder`, and appends both of its streams to `log`."""
        folder.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as output:
            process = subprocess.Popen(
                command(self.python, framework, *flags, ranks=ranks),
                cwd=folder,
                env=environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._started.append(process)
        return process

    def stop_all(self):
        """torchrun passes SIGTERM on to its ranks, which have sessions of their own, and kills them after 30 s."""
        running, deadline = [process for process in self._started if process.poll() is None], time.monotonic() + 40
        for process in running:
            os.killpg(process.pid, signal.SIGTERM)
        for process in running:
            with suppress(subprocess.TimeoutExpired):
                process.wait(deadline - time.monotonic())
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
