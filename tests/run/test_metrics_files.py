"""A run's metrics files beside its log, and beside each other."""

import math

import pytest

from alerter.model import JobState, Severity
from alerter.monitor.monitor import Arrival, Monitor
from alerter.monitor.policy import Policy
from alerter.monitor.replay import replay
from alerter.plugin import Phase
from alerter.testing import SimulatedRun
from tests.daemon.logs import TRACEBACK
from tests.parsing.metrics_files import writers as write
from tests.parsing.metrics_files.writers import TFEVENTS, WANDB

BANNER = "GPU available: True (cuda), used: True"
STOPPED = "`Trainer.fit` stopped: `max_steps=600` reached."
OOM = TRACEBACK.replace("KeyError: 'labels'", "torch.OutOfMemoryError: CUDA out of memory.")
SECOND_FILE = TFEVENTS.replace("4242", "4243")
HOUR = 3600


def healthy(step):
    return 2 + step * 7 % 10 / 200


def spiking(step):
    return 9.0 if 300 <= step < 330 else healthy(step)


def going_nan(step):
    return math.nan if step >= 300 else healthy(step)


def text(first, last, loss=healthy, every=1):
    return "".join(f"step {step} | loss {loss(step):.4f}\n" for step in range(first, last + 1, every))


def events(first, last, loss=healthy, *, scale=1, later_s=0, tag="loss"):
    def record(step):
        value = write.field(1, tag) + b"\x15" + write.struct.pack("<f", loss(step))
        head = write.field(1, float(write.START + step + later_s)) + write.field(2, step * scale)
        return write.tf_record(head + write.field(5, write.field(1, value)))

    return b"".join(map(record, range(first, last + 1)))


class Job(SimulatedRun):
    """It takes a step a second."""

    def __init__(self):
        super().__init__()
        self._wandb = []

    def write(self, file, data, arrival=Arrival.LIVE):
        data = data.encode() if isinstance(data, str) else data
        self._keep(self.monitor.feed(file, data, self.now, arrival=arrival))

    def print(self, lines):
        self.write("run.log", lines)

    def wandb(self, *records):
        written = len(write.wandb_file(*self._wandb)) if self._wandb else 0
        self._wandb += records
        self.write(WANDB, write.wandb_file(*self._wandb)[written:])

    def train(self, first, last, loss=healthy, *, log_each=None, file_each=None, scale=1):
        """Each file is flushed after so many steps."""
        for step in range(first, last + 1):
            self.wait(1)
            if file_each and step % file_each == 0:
                self.write(TFEVENTS, events(step - file_each + 1, step, loss, scale=scale))
            if log_each and step % log_each == 0:
                self.print(text(step - log_each + 1, step, loss))

    def track(self, first, last):
        for step in range(first, last + 1, 10):
            self.wait(10)
            self.wandb(*(write.history(each, {"loss": healthy(each)}) for each in range(step, step + 10)))

    @property
    def told(self):
        return [(incident.rule, incident.step) for incident in self.alerts]

    @property
    def view(self):
        return self.monitor.view


@pytest.fixture
def job():
    job = Job()
    job.log(BANNER)
    return job


def told_alone(loss):
    job = Job()
    job.train(1, 600, loss, log_each=1)
    return job.told


@pytest.mark.parametrize("loss", [healthy, spiking, going_nan])
@pytest.mark.parametrize(("log_each", "file_each"), [(1, 1), (1, 120), (200, 1), (50, 120)])
def test_one_trouble_is_one_incident_whichever_file_is_ahead(job, loss, log_each, file_each):
    job.train(1, 600, loss, log_each=log_each, file_each=file_each)
    assert job.told == told_alone(loss)
    assert bool(job.told) == (loss is not healthy)
    assert (job.view.step, job.view.launch.number) == (600, 0)


@pytest.mark.parametrize("loss", [healthy, spiking, going_nan])
@pytest.mark.parametrize(("in_log", "in_file"), [(600, 600), (200, 600), (600, 200), (0, 600)])
def test_the_same_holds_in_a_replay(loss, in_log, in_file):
    files = {"run.log": [f"{BANNER}\n{text(1, in_log, loss)}".encode()], TFEVENTS: [events(1, in_file, loss)]}
    found = replay(Monitor("run", "run", Policy()), files)
    alerts = [it for it in found if it.severity > Severity.INFO and not it.absorbed_by]
    assert [(it.rule, it.step) for it in alerts] == told_alone(loss)


@pytest.mark.parametrize(("log_each", "file_each"), [(200, 1), (1, 200)])
def test_trouble_is_told_by_the_first_file_to_show_it(job, log_each, file_each):
    job.train(1, 302, going_nan, log_each=log_each, file_each=file_each)
    assert job.told == [("non_finite", 300)]


def test_a_sparse_log_that_is_ahead_of_the_file_that_leads_is_judged(job):
    job.train(1, 200, file_each=1)
    job.print(text(300, 300, going_nan))
    assert job.told == [("non_finite", 300)]


def test_a_file_that_counts_tokens_leaves_the_steps_to_the_log(job):
    job.train(1, 302, going_nan, log_each=1, file_each=1, scale=4096)
    assert (job.told, job.view.step) == ([("non_finite", 300)], 302)


def test_a_file_that_has_stopped_ahead_of_the_log_does_not_hide_it(job):
    job.train(1, 200, log_each=1)
    job.write(TFEVENTS, events(1, 380))
    job.train(201, 360, lambda step: healthy(step) if step < 360 else math.nan, log_each=1)
    assert job.told == [("non_finite", 360)]


def test_the_files_of_two_ranks_are_one_launch(job):
    for step in range(50, 601, 50):
        job.wait(50)
        job.write(TFEVENTS, events(step - 49, step))
        job.write(SECOND_FILE, events(step - 49, step, lambda step: 3 * healthy(step)))
    assert (job.told, job.view.launch.number, job.view.reports) == ([], 0, 599)


def test_another_file_adds_the_metrics_that_the_first_lacks(job):
    job.write(SECOND_FILE, events(1, 20, tag="grad_norm"))
    job.write(TFEVENTS, events(1, 50))
    job.write(SECOND_FILE, events(21, 50, lambda _: 7.0, tag="grad_norm"))
    assert (job.view.latest["grad_norm"], job.view.launch.number, job.view.step) == (7, 0, 49)


@pytest.mark.parametrize("order", [1, -1])
def test_of_the_files_of_two_launches_the_later_gives_the_step(job, order):
    files = [(TFEVENTS, events(1, 500)), (SECOND_FILE, events(401, 450, later_s=110))]
    for file, data in files[::order]:
        job.write(file, data, Arrival.HISTORY)
    job.wait(5)
    assert (job.told, job.view.step) == ([], 450)


def test_a_bar_that_prepared_data_gives_way(job):
    job.log(*(f"{done}%|█| {done}/100 [00:01<00:00, 90.0it/s]" for done in range(10, 101, 10)))
    job.train(1, 200, file_each=1)
    job.wait(5 * HOUR)
    assert (job.told, job.view.step) == ([], 200)


def test_a_table_that_is_written_again_with_another_column_is_no_new_launch(job):
    file = "lightning_logs/version_0/metrics.csv"
    job.write(file, "epoch,step,train_loss\n" + "".join(f"0,{step},{healthy(step)}\n" for step in range(1, 200)))
    job.monitor.begin_file(file, 1, job.now)
    rows = "".join(f"0,{step},{going_nan(step)},\n" for step in range(1, 301))
    job.write(file, f"epoch,step,train_loss,val_loss\n{rows}")
    assert (job.told, job.view.launch.number) == ([("non_finite", 300)], 0)


class TestHangs:
    def test_the_silence_of_a_metrics_file_alone_is_none(self, job):
        job.train(1, 200, file_each=1)
        job.wait(5 * HOUR)
        assert job.told == []

    @pytest.mark.parametrize(("log_each", "file_each"), [(1, 1), (10, 1), (1, 50)])
    def test_a_log_that_reports_too_still_shows_one(self, job, log_each, file_each):
        job.train(1, 200, log_each=log_each, file_each=file_each)
        job.wait(300)
        assert job.told == [("run_stalled", 200)]

    def test_so_does_one_that_reports_seldom(self, job):
        for step in range(50, 401, 50):
            job.train(step - 49, step, file_each=1)
            job.print(text(step, step))
        job.wait(420)
        assert job.told == [("run_stalled", 400)]

    def test_a_log_that_is_held_back_while_the_file_advances_is_none(self, job):
        job.train(1, 100, log_each=1, file_each=1)
        job.train(101, 1000, file_each=1)
        assert job.told == []

    def test_system_metrics_that_go_on_without_history_show_one(self, job):
        job.track(1, 200)
        for second in range(215, 500, 15):
            job.wait(15)
            job.wandb(write.stats(second))
        assert job.told == [("run_stalled", 200)]
        job.track(501, 510)
        assert job.incidents[0].status == "resolved"

    def test_system_metrics_that_stop_too_show_none(self, job):
        job.track(1, 200)
        job.wandb(write.stats(215))
        job.wait(5 * HOUR)
        assert job.told == []


class TestEnds:
    @pytest.mark.parametrize("log_each", [None, 1])
    @pytest.mark.parametrize("late_s", [0, 100])
    def test_steps_that_are_flushed_after_a_crash_do_not_undo_it(self, job, log_each, late_s):
        job.train(1, 290, log_each=log_each, file_each=100)
        job.print(TRACEBACK)
        job.wait(late_s)
        job.write(TFEVENTS, events(201, 290))
        job.wait(HOUR)
        assert ([rule for rule, _ in job.told], job.view.phase) == (["crash"], Phase.CRASHED)
        assert job.view.launch.number == 0

    def test_steps_that_go_on_show_that_a_traceback_was_survived(self, job):
        job.train(1, 100, file_each=1)
        job.print(TRACEBACK)
        job.train(101, 400, file_each=1)
        job.wait(HOUR)
        assert job.told == []

    def test_steps_that_are_flushed_after_the_finish_do_not_undo_it(self, job):
        job.train(1, 200, file_each=100)
        job.log(STOPPED)
        job.write(TFEVENTS, events(201, 290))
        job.wait(HOUR)
        assert (job.told, job.view.phase, job.view.step) == ([], Phase.FINISHED, 290)

    def test_a_dead_launchs_last_flush_is_no_part_of_the_next(self, job):
        job.train(1, 200, file_each=100)
        job.print(OOM)
        job.wait(20)
        job.log(BANNER)
        job.write(TFEVENTS, events(201, 290))
        job.write(SECOND_FILE, events(101, 150, later_s=300))
        job.wait(5)
        assert (job.view.launch.number, job.view.step) == (1, 150)

    def test_wandb_tells_of_a_crash_that_no_log_shows(self, job):
        job.track(1, 100)
        job.wandb(write.console(OOM, second=101), write.exit_code(1))
        job.wait(5)
        assert (job.told, job.alerts[0].evidence["cause"]) == ([("crash", 100)], "cuda_oom")

    @pytest.mark.parametrize("gap_s", [0, 100, 400])
    @pytest.mark.parametrize("order", [1, -1])
    def test_a_crash_that_both_show_is_one(self, job, order, gap_s):
        job.track(1, 100)
        tellings = [lambda: job.print(OOM), lambda: job.wandb(write.console(OOM, second=101), write.exit_code(1))]
        for tell in tellings[::order]:
            tell()
            job.wait(gap_s)
        job.wait(HOUR)
        assert ([incident.rule for incident in job.incidents], job.view.launch.number) == (["crash"], 0)

    def test_a_program_may_close_its_tracker_and_go_on(self, job):
        job.hear(JobState(id="7", name="sweep", user="ada", state="RUNNING"))
        job.track(1, 100)
        job.wandb(write.exit_code(0))
        job.wait(60)
        assert not job.view.ended


def test_in_a_replay_a_log_that_counts_nothing_takes_its_steps_from_the_file():
    lines = "".join(f"{{'loss': {going_nan(step):.4f}, 'epoch': {step / 1000}}}\n" for step in range(1, 401))
    found = replay(
        Monitor("run", "run", Policy()), {"run.log": [lines.encode()], TFEVENTS: [events(1, 400, going_nan)]}
    )
    assert [(it.rule, it.step) for it in found] == [("non_finite", 300)]
