"""The thread that asks Slurm, so that a slow controller never holds up the reading."""

import random
import threading
from collections.abc import Callable, Iterable, Sequence

from alerter.slurm.commands import SlurmError
from alerter.slurm.job import TrackedJob
from alerter.slurm.scope import Scope
from alerter.slurm.tracker import JobTracker, PollResult

INTERVAL_S = 60.0  # the least time between two rounds
_JITTER = 0.1  # of the interval, so that daemons started together drift apart


class SlurmPoller:
    def __init__(
        self, emit: Callable[[PollResult], None], known: Iterable[TrackedJob], interval_s: float = INTERVAL_S
    ) -> None:
        self._emit = emit
        self._tracker = JobTracker(known)
        self._interval_s = interval_s
        self._scopes: Sequence[Scope] = ()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="slurm", daemon=True)

    def watch(self, scopes: Sequence[Scope]) -> None:
        """The first call starts the rounds. Later ones take effect at the next round, and do not bring it forward."""
        self._scopes = scopes
        if not self._thread.is_alive():
            self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._emit(self._tracker.poll(self._scopes))
            except SlurmError as error:
                self._emit(PollResult(error=str(error)))
            except Exception as error:  # a bug of ours is reported, and polling continues
                self._emit(PollResult(error=repr(error)))
            self._stopping.wait(self._interval_s * random.uniform(1, 1 + _JITTER))
