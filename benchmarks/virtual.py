"""The daemon's core on real files, threads and SQLite, in a process whose clocks can be put forward.

The tailer reads the clocks of `time` itself, to age logs and give up on deleted ones, so those are what is moved.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

from alerter.config.config import Config
from alerter.daemon.clock import DaemonClock
from alerter.daemon.core import Core
from alerter.store import Store
from benchmarks.bench import WrongResultError

_STRIDE_S = 5  # the daemon's clock takes a long leap for a freeze, and does not count it
_TURN_S = 0.001
_MAX_TURNS = 60_000
_FOLLOW_UP_S = (3, 3)  # in which a crash is confirmed, and a sink is ready for its next message


class VirtualDaemon:
    def __init__(self, config: Config, store: Store) -> None:
        self._skipped_s = 0.0
        self._monotonic, self._wall = time.monotonic, time.time
        self._core = Core(config, config.sinks(), store, DaemonClock(0.0, self.monotonic, self.wall))

    def monotonic(self) -> float:
        return self._monotonic() + self._skipped_s

    def wall(self) -> float:
        return self._wall() + self._skipped_s

    def skip(self, seconds: int) -> None:
        for done in range(0, seconds, _STRIDE_S):
            self._skipped_s += min(_STRIDE_S, seconds - done)
            self._core.clock.advance()

    def work(self, sizes: Mapping[Path, int]) -> None:
        """Read these logs to their ends, send what follows, and do the chores of a running daemon."""
        core = self._core
        core.tailer.rescan()
        self._turn_until(lambda: all(self._offset(str(path)) == sizes[path] for path in sizes), "the logs to be read")
        for seconds in _FOLLOW_UP_S:
            self.skip(seconds)
            core.turn(_TURN_S)
            while core.notifier.wait(10):
                core.turn(0)
        # A reader that was at work while we skipped seems to have been stuck all that time.
        self._turn_until(lambda: not core.tailer.hung_roots(self.monotonic()), "a reader to finish its turn")
        core.check_health()
        core.remind()
        core.runs.refresh()
        core.runs.stage_some()
        core.runs.unload_quiet()
        core.commit()

    def prune(self) -> None:
        self._core.prune()
        self._core.commit()

    def stop(self) -> None:
        self._core.stop(10)

    def _turn_until(self, condition: Callable[[], bool], what: str) -> None:
        for _ in range(_MAX_TURNS):
            if condition():
                return
            self._core.turn(_TURN_S)
        raise WrongResultError(f"waited in vain for {what}")

    def _offset(self, path: str) -> int:
        run = self._core.runs.for_path(path)
        return run.logs[path].position.offset if run else 0


@contextmanager
def virtual_daemon(config_file: Path) -> Iterator[VirtualDaemon]:
    config = Config(config_file)
    with closing(Store(config.settings.state_dir)) as store:
        daemon = VirtualDaemon(config, store)
        with patch("time.monotonic", daemon.monotonic), patch("time.time", daemon.wall):
            try:
                yield daemon
            finally:
                daemon.stop()
