"""Has the inspector look at the runs whose monitors ask for it, and hands them its answers."""

from collections.abc import Callable

from alerter.daemon.clock import DaemonClock
from alerter.daemon.monitors import Monitors
from alerter.daemon.run import WatchedRun
from alerter.daemon.runs import RunRegistry
from alerter.inspection.inspector import Inspected, Inspector
from alerter.inspection.launch import Target
from alerter.monitor.monitor import Monitor
from alerter.observations.inspection import Condition, Inspection
from alerter.slurm import commands
from alerter.slurm.job import ENDED_STATES
from alerter.tailing.names import unspell


class RunInspector:
    def __init__(
        self, runs: RunRegistry, monitors: Monitors, clock: DaemonClock, post: Callable[[Inspected], None]
    ) -> None:
        self._runs, self._monitors, self._clock, self._post = runs, monitors, clock, post
        self.inspector = Inspector(post)
        self._me = commands.my_name()
        self._asked: set[str] = set()  # the keys of runs
        monitors.after_use.append(self._follow)

    def take(self, answer: Inspected) -> None:
        """The monitor judges it at its next tick, and so only after the logs have been read to their ends."""
        self._asked.discard(answer.key)
        if run := self._runs.get(answer.key):
            with self._monitors.using(run) as monitor:
                monitor.take_inspection(answer.inspection, self._clock.now)

    def _follow(self, run: WatchedRun, monitor: Monitor) -> None:
        is_wanted = monitor.awaits_inspection and not run.record.excluded
        if is_wanted and run.key not in self._asked:
            self._asked.add(run.key)
            self._ask(run, monitor)
        elif not is_wanted and run.key in self._asked:
            self._asked.remove(run.key)
            self.inspector.cancel(run.key)

    def _ask(self, run: WatchedRun, monitor: Monitor) -> None:
        """If its job has ended, then the log has been taken over outside Slurm."""
        job = monitor.view.job
        if job is None or job.state in ENDED_STATES:
            self.inspector.request(run.key, Target(logs=tuple(map(unspell, run.own_logs)), writer=run.files.writer))
        elif job.user == self._me:
            self.inspector.request(run.key, Target(job_id=job.id))
        else:
            refusal = Inspection(condition=Condition.UNKNOWN, obstacle=f"job {job.id} is another user's")
            self._post(Inspected(run.key, refusal))
