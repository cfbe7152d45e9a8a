"""Finding a run's metrics files and checkpoint folders, and reading the former as part of the run."""

import subprocess
import time

import pytest

from tests.daemon.logs import TRACEBACK, append, steps
from tests.parsing.metrics_files.writers import scalars

NAN = float("nan")


def losses(first, last):
    return b"".join(scalars(step, {"train_loss": 2 + step * 7 % 10 / 500}) for step in range(first, last + 1))


class LocalJob:
    """A process that holds its log open, in a working directory of its own."""

    def __init__(self, virtual, name, workdir):
        self.virtual, self.workdir = virtual, workdir
        workdir.mkdir(exist_ok=True)
        with (virtual.logs / f"{name}.out").open("ab") as log:
            self.process = subprocess.Popen(["sleep", "600"], stdout=log, cwd=workdir)
        virtual.write(f"{name}.out", "GPU available: False, used: False\n")
        file = f"events.out.tfevents.{int(time.time())}.{subprocess.getoutput('hostname')}.{self.process.pid}.0"
        self.events = workdir / "lightning_logs" / f"version_{name}" / file

    def log(self, data):
        append(self.events, data)
        for _ in range(2):
            self.virtual.search()
            self.virtual.wait(4)


@pytest.fixture
def start_job(virtual, tmp_path):
    jobs = []

    def start(name):
        jobs.append(LocalJob(virtual, name, tmp_path / "work"))
        return jobs[-1]

    yield start
    for job in jobs:
        job.process.kill()
        job.process.wait()


def run_named(virtual, name):
    return next(run for run in virtual.core.runs if run.record.name == name)


def opened(virtual):
    return [(alert["run"], alert["rule"], alert["step"]) for alert in virtual.alerts if alert["event"] == "opened"]


def test_two_jobs_in_one_folder_each_get_their_own_files(virtual, start_job):
    virtual.start()
    healthy, broken = start_job("healthy"), start_job("broken")
    append(broken.events.parent / "checkpoints/epoch=0-step=50.ckpt", b"PK")
    healthy.log(losses(1, 60))
    broken.log(losses(1, 50) + scalars(51, {"train_loss": NAN}))
    assert opened(virtual) == [("broken", "non_finite", 51)]
    assert {name: run.step for name, run in virtual.runs.items()} == {"healthy": 60, "broken": 51}
    assert run_named(virtual, "broken").files.checkpoint_folders == (str(broken.events.parent / "checkpoints"),)
    assert run_named(virtual, "healthy").files.checkpoint_folders == ()


def test_a_metrics_file_is_read_on_after_a_restart_with_no_new_search(virtual, start_job):
    virtual.start()
    job = start_job("a")
    job.log(losses(1, 50))
    virtual.stop()
    append(job.events, scalars(51, {"train_loss": NAN}))
    virtual.start()
    virtual.wait(5)
    virtual.restart()
    virtual.wait(5)
    assert opened(virtual) == [("a", "non_finite", 51)]


def test_trouble_that_was_over_before_the_daemon_came_is_not_told(virtual, start_job):
    virtual.start()
    virtual.configure(watch=["none/*.out"])
    virtual.reload()
    job = start_job("a")
    append(job.events, losses(1, 50) + scalars(51, {"train_loss": NAN}) + losses(52, 200))
    virtual.configure()
    virtual.reload()
    job.log(b"")
    assert (opened(virtual), virtual.runs["a"].step) == ([], 200)


def test_a_printed_path_and_a_watchs_keys_find_files_with_no_job_or_writer(virtual, tmp_path):
    virtual.configure(watch=[{"path": "logs/a/*.out", "metrics": "tb/**", "checkpoints": "ckpt"}, "logs/*.out"])
    virtual.start()
    (virtual.logs / "a/ckpt").mkdir(parents=True)
    append(virtual.logs / "a/tb/x/events.out.tfevents", losses(1, 20))
    append(tmp_path / "elsewhere/events.out.tfevents", losses(1, 30))
    virtual.write("a/one.out", "starting\n")
    virtual.write("two.out", f"tensorboard_dir: {tmp_path}/elsewhere\n")
    virtual.search()
    virtual.wait(5)
    assert {name: run.step for name, run in virtual.runs.items()} == {"one": 20, "two": 30}
    assert run_named(virtual, "one").files.checkpoint_folders == (str(virtual.logs / "a/ckpt"),)


@pytest.mark.parametrize(("glob", "runs"), [("logs/**", 0), ("logs/**/*.tfevents*", 1)])
def test_only_a_glob_that_names_metrics_files_makes_runs_of_them(virtual, glob, runs):
    virtual.configure(watch=[glob])
    virtual.start()
    virtual.write("a/events.out.tfevents", losses(1, 20))
    assert len(virtual.runs) == runs


def test_a_metrics_file_that_a_glob_matches_too_still_joins_its_run(virtual, start_job):
    virtual.configure(watch=["logs/*.out", "work/**/*.tfevents.*"])
    virtual.start()
    job = start_job("a")
    append(job.events, losses(1, 50))
    virtual.settle()
    job.log(b"")
    job.log(scalars(51, {"train_loss": NAN}))
    assert (opened(virtual), list(virtual.runs)) == ([("a", "non_finite", 51)], ["a"])


@pytest.mark.parametrize(
    ("watch", "rules"),
    [
        ("logs/*.out", ["crash"]),
        ("logs/a.out", ["crash"]),
        ({"path": "logs/*.out", "exclude": "*.err"}, []),
    ],
)
def test_a_glob_that_matches_standard_output_brings_standard_error(virtual, watch, rules):
    virtual.configure(watch=[watch])
    virtual.start()
    virtual.write("a.out", steps(1, 50))
    virtual.write("a.err", TRACEBACK)
    virtual.write("lone.err", TRACEBACK)
    virtual.wait(200)
    assert [rule for _, rule, _ in opened(virtual)] == rules
    assert list(virtual.runs) == ["a"]


def test_a_quiet_log_is_searched_for_only_while_a_process_writes_to_it(virtual, tmp_path):
    for name in ("held", "left"):
        append(virtual.logs / f"{name}.out", steps(1, 20), age_s=3600)
    with (
        (virtual.logs / "held.out").open("ab") as written,
        (virtual.logs / "left.out").open("rb") as read,
        subprocess.Popen(["sleep", "60"], stdin=read, stdout=written) as job,
    ):
        virtual.start()
        virtual.search()
        job.kill()
    assert [bool(run_named(virtual, name).files.searched) for name in ("held", "left")] == [True, False]
