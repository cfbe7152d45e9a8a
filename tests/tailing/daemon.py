"""A real tailer with its threads, and the least that a daemon does for it."""

import queue
import time

from alerter.tailing.reports import Chunk, Found, Replaced, Scanned
from alerter.tailing.tailer import Tailer

TIMEOUT_S = 30


class Daemon:
    def __init__(self, positions=(), scanned=()):
        self.reports = []
        self._queue = queue.SimpleQueue()
        self.tailer = Tailer(self._queue.put, dict(positions), scanned)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tailer.stop()

    def until(self, condition, *, meanwhile=lambda: None):
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            assert time.monotonic() < deadline, f"waited in vain; the last reports were {self.reports[-5:]}"
            try:
                report = self._queue.get(timeout=0.05)
            except queue.Empty:
                meanwhile()
                continue
            self.reports.append(report)
            if isinstance(report, Chunk):
                self.tailer.consumed(report)

    def until_scanned(self, watches=1):
        self.until(lambda: len(self.heard(Scanned)) >= watches)

    def heard(self, kind):
        return [report for report in self.reports if isinstance(report, kind)]

    def text(self, path=None):
        return b"".join(chunk.data for chunk in self.heard(Chunk) if path is None or chunk.path == str(path))

    def successor(self):
        """The daemon that starts from what this one would have stored."""
        positions = {report.path: report.position for report in self.heard(Found | Chunk | Replaced)}
        return Daemon(positions, [report.watch for report in self.heard(Scanned)])


def append(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(data)
