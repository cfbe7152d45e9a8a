"""Has each live run's checkpoint folders surveyed, and has a checkpoint checked before an alert names it.

While a check is under way, the run's changes wait in its record, so that no crash of the daemon can lose them.
Whatever would have to go out before the answer sends them first, with advice that says it was not checked on disk.
"""

from collections.abc import Callable

from msgspec.structs import replace

from alerter.checkpoints.checker import Checked, Checker
from alerter.checkpoints.surveyor import Surveyed, Surveyor, SurveyTarget
from alerter.daemon.clock import DaemonClock
from alerter.daemon.monitors import Monitors
from alerter.daemon.run import WatchedRun
from alerter.daemon.runs import RunRegistry
from alerter.model import Change
from alerter.monitor.monitor import Monitor
from alerter.observations.checkpoints import Candidate


class CheckpointWatcher:
    def __init__(
        self, runs: RunRegistry, monitors: Monitors, clock: DaemonClock, post: Callable[[Surveyed | Checked], None]
    ) -> None:
        self._runs, self._monitors, self._clock = runs, monitors, clock
        self.surveyor = Surveyor(post, monotonic=lambda: clock.now, wall=lambda: clock.wall)
        self._checker = Checker(post)
        self._checking: dict[str, list[Candidate]] = {}  # by the run's key
        self._signs: dict[str, object] = {}  # of the surveyed runs: what hastens a survey when it changes
        monitors.after_use.append(self._check)
        for run in runs:
            if run.record.held:
                with monitors.using(run):
                    pass

    @property
    def is_checking(self) -> bool:
        return bool(self._checking)

    def survey(self, run: WatchedRun) -> None:
        """Begin or go on, with what is now known of the run."""
        if not (folders := run.files.checkpoint_folders):
            self.forget(run.key)
        elif run.monitor or run.key not in self._signs:
            view = (run.monitor or self._runs.monitor(run)).view
            launch, saves = view.launch, view.saves
            started_at = run.files.started_at or min((log.history_at for log in run.logs.values()), default=0.0)
            resumed_step = launch.origin if launch.resumed else None
            self.surveyor.watch(
                run.key, SurveyTarget(folders=folders, started_at=started_at, resumed_step=resumed_step)
            )
            signs = (saves and (saves[-1].line, saves[-1].confirmed), view.death is not None, view.finishing)
            if self._signs.setdefault(run.key, signs) != signs:
                self._signs[run.key] = signs
                self.surveyor.hasten(run.key)

    def forget(self, key: str) -> None:
        if self._signs.pop(key, None):
            self.surveyor.forget(key)

    def take_survey(self, surveyed: Surveyed) -> None:
        if run := self._runs.get(surveyed.key):
            with self._monitors.using(run) as monitor:
                self._monitors.report(run, monitor.take_survey(surveyed.survey, self._clock.now))

    def take_checks(self, checked: Checked) -> None:
        candidates = self._checking.pop(checked.key)
        if run := self._runs.get(checked.key):
            with self._monitors.using(run) as monitor:
                monitor.take_checks(candidates, checked.checks)
                self._release(run, monitor)

    def _check(self, run: WatchedRun, monitor: Monitor) -> None:
        if run.key in self._checking:
            return
        if run.record.live and not run.record.excluded and (candidates := monitor.unchecked()):
            self._checking[run.key] = candidates
            self._checker.check(run.key, candidates)
        elif run.record.held:
            self._release(run, monitor)

    def _release(self, run: WatchedRun, monitor: Monitor) -> None:
        """Send what was held with the advice as it now stands, and correct what was sent with other advice."""
        held, run.record.held = run.record.held, []
        history_filter, current = self._runs.history_filter, {each.id: each for each in monitor.open_incidents()}
        for change in held:
            now = current.get(change.incident.id, change.incident)
            advised = replace(change.incident, advice=now.advice, checkpoint=now.checkpoint)
            history_filter.report(run, [Change(change.kind, advised)])
        told = (each for each in history_filter.reported(run.key) if each.id in current)
        outdated = [current[each.id] for each in told if each.checkpoint != current[each.id].checkpoint]
        history_filter.report(run, [Change("updated", incident) for incident in outdated])
        self._runs.stage(run)
