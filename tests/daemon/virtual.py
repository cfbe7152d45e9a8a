"""The daemon's core on real files, threads and SQLite, with a clock that the test turns."""

import time

from alerter.config.config import Config
from alerter.daemon.clock import DaemonClock
from alerter.daemon.core import Core
from alerter.store import Store
from tests.daemon.logs import append, eventually, sent
from tests.daemon.process import DaemonProcess


class VirtualDaemon:
    def __init__(self, folder):
        self._files = DaemonProcess(folder)
        self.folder, self.logs, self.state = folder, self._files.logs, self._files.state
        self.configure, self.command = self._files.configure, self._files.command
        self.elapsed = 0.0
        self.wall_offset = 0.0
        self.core = None

    def start(self):
        config, store = Config(self._files.config), Store(self.state)
        start = store.table("daemon", float).get("clock") or 0.0
        clock = DaemonClock(start, lambda: self.elapsed, lambda: time.time() + self.elapsed + self.wall_offset, 10)
        store._database.execute("PRAGMA synchronous = OFF")  # no test here cuts the power
        self.core = Core(config, config.sinks(), store, clock)
        self.settle()

    def stop(self):
        if self.core:
            self.core.stop(10)
            self.crash()

    def crash(self):
        """Nothing more is committed."""
        self.core.tailer.stop()
        self.core.notifier.stop(10)
        self.core.store.close()
        self.core = None

    def restart(self):
        self.stop()
        self.start()

    def reload(self):
        config = Config(self._files.config)
        self.core.reconfigure(config, config.sinks())
        self.settle()

    def write(self, name, text):
        append(self.logs / name, text)
        self.settle()

    def settle(self):
        """Until every log has been found and read, and every message sent. No virtual time passes."""
        core = self.core
        for _ in range(2):  # a log that the first pass finds is read by the second
            core.tailer.rescan()
            for path in dict(core.runs.tables.logs.items()):
                core.tailer.check(path)
            self._drain()

    def search(self):
        """Give every search and survey of a run's files that is due its turn, and read what they found."""
        job_files = self.core.job_files
        job_files.update()
        for rounds in (job_files.finder.rounds, self.core.checkpoints.surveyor.rounds):
            while not rounds.step() or rounds.is_busy:
                pass
            self._drain()
        self.settle()

    def wait(self, seconds):
        until = self.elapsed + seconds
        while self.elapsed < until:
            self.elapsed = min(until, self.elapsed + 10)
            self.core.clock.advance()
            if self.core.clock.now >= self.core._due or not self.core._inbox.empty() or self.core.store.staged:
                self._drain()
            self.core.check_health()
        self._drain()

    @property
    def alerts(self):
        return sent(self.folder / "alerts.jsonl")

    @property
    def events(self):
        return [(alert["event"], alert["rule"]) for alert in self.alerts]

    @property
    def runs(self):
        self.core.runs.refresh()
        return {overview.run: overview for overview in self.core.runs.overviews()}

    def _drain(self):
        def is_idle():
            self.core.turn(0)
            if self.core.notifier.wait(10):
                return False
            idle = self._readers_are_idle() and self.core._inbox.empty() and not self.core.checkpoints.is_checking
            stored = self.core.store.failing or not self.core.store.staged
            return idle and stored

        eventually(is_idle, then=lambda: None)

    def _readers_are_idle(self):
        """A reader runs its commands in order, so ours runs after all that were submitted before it."""
        done = []
        readers = self.core.tailer._all_readers()
        for _ in range(2):
            for reader in readers:
                reader.submit(lambda: done.append(True))
            eventually(lambda: len(done) == len(readers), then=lambda: time.sleep(0.0005))
            done.clear()
        return not self.core.tailer.lag()
