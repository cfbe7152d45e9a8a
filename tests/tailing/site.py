"""Real files under one root, read a turn at a time in virtual time, by a daemon that keeps what it consumes."""

import os
import shutil
import time
from collections import deque
from pathlib import Path

from alerter.tailing.finder import Assignment, FollowRequest
from alerter.tailing.globs import Selection, WatchPattern
from alerter.tailing.registry import LogRegistry
from alerter.tailing.reports import Chunk, Found, Gone, ReadProblem, Replaced, Scanned
from alerter.tailing.root import Root

DAY = 86_400


class Site:
    def __init__(self, folder: Path):
        self.folder = folder.resolve()
        self.now = 0.0
        self.reports = []  # those that were consumed
        self.in_flight = deque()
        self.positions = {}
        self.scanned = set()
        self.on_report = lambda report: None  # lets a test act in the middle of a turn
        self._epoch = time.time()
        self._requests = {}

    # The jobs' side. Each change takes a moment, and is stamped with the virtual time.

    def path(self, name):
        return str(self.folder / name)

    def append(self, name, data, *, age=0):
        self._write(name, data, "ab", age)

    def rewrite(self, name, data, *, age=0):
        self._write(name, data, "wb", age)

    def write_at(self, name, offset, data):
        with open(self.path(name), "r+b") as file:
            file.seek(offset)
            file.write(data)
        self._stamp(name, 0)

    def move(self, name, new_name):
        os.renames(self.path(name), self.path(new_name))

    def copy(self, name, new_name):
        shutil.copyfile(self.path(name), self.path(new_name))
        self._stamp(new_name, 0)

    def delete(self, name):
        os.unlink(self.path(name))

    def link(self, name, target):
        Path(self.path(name)).unlink(missing_ok=True)
        os.symlink(target, self.path(name))

    def rotate(self, name):
        self._shift(name)
        self.move(name, f"{name}.1")
        self.rewrite(name, b"")

    def copytruncate(self, name):
        self._shift(name)
        self.copy(name, f"{name}.1")
        self.rewrite(name, b"")

    def _shift(self, name):
        for number in range(len(list(self.folder.glob(f"{name}.*"))), 0, -1):
            self.move(f"{name}.{number}", f"{name}.{number + 1}")

    def _write(self, name, data, mode, age):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        with open(self.path(name), mode) as file:
            file.write(data)
        self._stamp(name, age)

    def _stamp(self, name, age):
        self.now += 0.001
        os.utime(self.path(name), (self._epoch + self.now - age,) * 2)

    # The daemon's side.

    def start(self, *globs, exclude=()):
        self.watch(*globs, exclude=exclude)
        self.restart()
        self.settle()

    def watch(self, *globs, exclude=()):
        self._watches = {self.path(glob): Selection(WatchPattern(self.path(glob), exclude)) for glob in globs}

    def restart(self):
        """As after `kill -9`: only what was consumed is remembered."""
        self.in_flight.clear()
        self.registry = LogRegistry(self.positions, self.scanned)
        self.root = Root(str(self.folder), self.registry, self._emit, note_progress=lambda: None)
        for path, position in self.positions.items():
            if position.watch in self._watches and self.registry.claim(path, self.root):
                self.root.adopt(path, position.watch)
        self.reload()

    def _emit(self, report):
        self.in_flight.append(report)
        self.on_report(report)

    def reload(self):
        self.registry.scanned.watch(self._watches)
        self.root.assign(Assignment(self._watches, tuple(self._watches), dict(self._requests)))

    def follow(self, name, *, is_new):
        self._requests[self.path(name)] = FollowRequest("job", is_new)
        self.reload()

    def unfollow(self, name):
        del self._requests[self.path(name)]
        self.reload()

    def turn(self, after=0.0):
        self.now += after
        return self.root.turn(self.now, self._epoch + self.now)

    def consume(self, most=None):
        for _ in range(len(self.in_flight) if most is None else min(most, len(self.in_flight))):
            report = self.in_flight.popleft()
            self.reports.append(report)
            if isinstance(report, Found | Chunk | Replaced):
                self.positions[report.path] = report.position
            if isinstance(report, Chunk):
                self.root.backlog.consumed += len(report.data)
            elif isinstance(report, Gone):
                del self.positions[report.path]
            elif isinstance(report, Scanned):
                self.scanned.add(report.watch)

    def poll(self, after=2.0):
        """One sweep, and all the reading that it leads to."""
        pause = self.turn(after)
        while pause == 0 or self.in_flight:
            self.consume()
            pause = self.turn()

    def scan(self, after=2.0):
        self.root.rescan()
        self.poll(after)

    def settle(self):
        """Long enough for a rotation to be over."""
        self.scan()
        for _ in range(4):
            self.poll()

    # What the daemon has heard.

    def heard(self, kind, name=None):
        reports = [report for report in self.reports if isinstance(report, kind)]
        return [report for report in reports if name is None or report.path == self.path(name)]

    def found(self):
        return sorted(os.path.relpath(report.path, self.folder) for report in self.heard(Found))

    def text(self, name=None):
        return b"".join(chunk.data for chunk in self.heard(Chunk, name))

    def news(self, name=None):
        return b"".join(chunk.data for chunk in self.heard(Chunk, name) if not chunk.history)

    def generations(self, name):
        texts = [b""] * (len(self.heard(Replaced, name)) + 1)
        for chunk in self.heard(Chunk, name):
            texts[chunk.position.generation] += chunk.data
        return texts

    def problems(self):
        """Those that last, by subject."""
        latest = {problem.subject: problem for problem in self.heard(ReadProblem)}
        return {subject: problem for subject, problem in latest.items() if problem.reason}


def lines(label, count):
    return b"".join(b"%s step %d loss 1.5\n" % (label.encode(), step) for step in range(count))
