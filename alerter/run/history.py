"""What a run has been through: its curves, its saves and launches, and where the wall time went."""

from operator import itemgetter

from msgspec import Struct, field

from alerter.model import EventKind, Plot
from alerter.run.curve import Curve, Floats
from alerter.run.facts import Run
from alerter.run.time_account import TimeAccount

POINTS = 64  # of each curve's past: with its latest reports, a chart of under 200 points
NEAR_REPORTS = 5  # events so close together, or so close before a trouble, may be related
PLOT_POINTS = 200
LEAD_IN = 60  # points before the onset, at least, so that a chart shows what was normal


class RecentEvent(Struct, array_like=True):
    """The latest event of its kind."""

    progress: int
    reports: int
    count: int = 1  # of those that came close together


class History(Struct):
    points: int = POINTS
    series: dict[str, Curve] = {}
    charted: set[str] = set()  # the metrics that have one
    pending: list[tuple[int, dict[str, float]]] = []  # reports that are not in them yet, with their progress
    saves: list[int] = []  # the progress at each
    launches: list[int] = []  # the progress that each relaunch began from
    recent: dict[EventKind, RecentEvent] = {}
    is_begun: bool = False  # the present launch
    time: TimeAccount = field(default_factory=TimeAccount)

    def flush(self) -> None:
        """Bring the curves up to date."""
        if not self.pending:
            return
        reports, self.pending = self.pending, []
        steps, rows = zip(*reports, strict=True)
        every_step = Floats(steps)
        for metric in sorted(self.charted.intersection(set().union(*rows))):
            try:
                where, values = every_step, list(map(itemgetter(metric), rows))
            except KeyError:
                where = Floats([step for step, row in reports if metric in row])
                values = [row[metric] for row in rows if metric in row]
            if values:
                series = self.series.get(metric) or self.series.setdefault(metric, Curve())
                series.extend(where, Floats(values), self.points)

    def note(self, kind: EventKind, run: Run) -> None:
        """Between two reports there is one save or evaluation, however many lines tell of it."""
        last, reports = self.recent.get(kind), run.launch.reports
        if not reports or (last and last.reports == reports and kind is not EventKind.OVERFLOW):
            return
        is_close = last is not None and reports - last.reports <= NEAR_REPORTS
        self.recent[kind] = RecentEvent(run.progress, reports, last.count + 1 if last and is_close else 1)

    def note_save(self, progress: int) -> None:
        self.saves = [*self.saves[1 - self.points :], progress]

    def begin_launch(self, run: Run) -> None:
        """Once its first reports have shown where it begins."""
        if run.launch.resumed:
            self.recent[EventKind.RESUME] = RecentEvent(run.launch.origin, 0)
        if run.previous is None:
            return
        if run.launch.resumed or run.previous.death:
            self.time.launch.repeated = run.previous.reached
        if not self.is_begun:
            self.launches, self.is_begun = [*self.launches[1 - self.points :], run.launch.origin], True

    def end_launch(self, run: Run, saves_s: float) -> None:
        self.time.end_launch(run, saves_s)
        self.is_begun, self.recent = False, {}

    def plot(self, metric: str, onset: int | None, normal: tuple[float, float] | None) -> Plot | None:
        """The curve from a little before the onset."""
        self.flush()
        if metric not in self.series:
            return None
        steps, values = self.series[metric].of_latest_launch()
        before_onset = 0 if onset is None else sum(step < onset for step in steps)
        start = max(0, before_onset - LEAD_IN, len(steps) - PLOT_POINTS * self.points // POINTS)
        saves = [float(save) for save in self.saves if steps[start] <= save <= steps[-1]]
        return Plot(metric=metric, steps=steps[start:], values=values[start:], normal=normal, onset=onset, saves=saves)

    def value_at(self, metric: str, progress: int) -> float | None:
        """The metric's latest value from no later than this."""
        self.flush()
        points = zip(*self.series[metric].of_latest_launch(), strict=True) if metric in self.series else ()
        return next((value for step, value in reversed(list(points)) if step <= progress), None)
