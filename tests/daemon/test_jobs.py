"""Jobs and runs, with stand-ins for Slurm's commands. tests/system has the real one."""

import time

import pytest

from alerter.slurm.tracker import JobTracker, PollResult
from tests.daemon.logs import OOM, append, nan, steps
from tests.parsing.metrics_files.writers import scalars
from tests.slurm.fake_slurm import squeue_line

SAVE = "Saved checkpoint to ckpt/step_{}\n"


class Cluster:
    def __init__(self, virtual, slurm):
        self.virtual, self.slurm = virtual, slurm

    def start(self, *watch):
        self.virtual.configure(watch=list(watch), routes=[{"to": "audit", "min_severity": "info"}])
        self.virtual.start()
        self.tracker = JobTracker(self.virtual.core.jobs.known)

    def log(self, job_id):
        return str(self.virtual.logs / f"slurm-{job_id}.out")

    def submit(self, job_id, text, **fields):
        self.slurm.queue(job_id, **{"logs": [self.log(job_id)], "started": int(time.time()) + int(job_id[-1])} | fields)
        self.virtual.write(f"slurm-{job_id}.out", text)

    def poll(self):
        self.virtual.core.post(self.tracker.poll(self.virtual.core.jobs.scopes()))
        self.virtual.settle()
        self.virtual.wait(5)

    @property
    def opened(self):
        return [(a["run"], a["rule"], a["severity"]) for a in self.virtual.alerts if a["event"] == "opened"]


@pytest.fixture
def cluster(virtual, slurm):
    return Cluster(virtual, slurm)


def test_a_jobs_logs_are_found_wherever_they_are_and_are_one_run(cluster, virtual, slurm, tmp_path):
    cluster.start({"slurm": "me"})
    (tmp_path / "link").symlink_to(virtual.logs)
    slurm.queue("4242", logs=[f"{tmp_path}/link/out.txt", f"{tmp_path}/elsewhere/errors.txt"])
    append(virtual.logs / "out.txt", steps(1, 120))
    append(tmp_path / "elsewhere/errors.txt", OOM)
    cluster.poll()
    (alert,) = virtual.alerts
    assert (alert["run"], alert["rule"], alert["step"]) == ("llama", "crash", 120)
    assert (alert["job"]["id"], alert["job"]["nodes"]) == ("4242", "gpu[07-08]")


def test_a_log_found_by_a_glob_is_tied_to_its_job_by_name_and_a_silent_failure_is_told(cluster, virtual, slurm):
    cluster.start("logs/*.out")
    slurm.queue("4242_7", logs=["/dev/null"], raw="4250")
    virtual.write("sweep-4242_7.out", steps(1, 120))
    virtual.write("sweep-4242_8.out", steps(1, 120))
    cluster.poll()
    slurm.queue("4242_7", "FAILED")
    cluster.poll()
    assert cluster.opened == [("sweep-4242_7", "crash", "critical")]


def test_logs_that_were_read_apart_are_joined_once_their_job_is_known(cluster, virtual, slurm):
    cluster.start("logs/*.out")
    slurm.queue("4242", logs=["/dev/null"])
    for rank in (0, 1):
        virtual.write(f"4242.rank{rank}.out", steps(1, 120))
    cluster.poll()
    for rank in (0, 1):
        virtual.write(f"4242.rank{rank}.out", nan(121))
    assert [rule for _, rule, _ in cluster.opened] == ["non_finite"]
    assert len(virtual.runs) == 1


def test_an_end_is_explained_by_the_logs_last_lines(cluster, virtual):
    cluster.start({"slurm": "me"})
    cluster.submit("4241", OOM, state="FAILED")
    cluster.poll()
    assert [(alert["event"], alert["evidence"]["cause"]) for alert in virtual.alerts] == [("opened", "cuda_oom")]


def test_jobs_that_ended_before_the_first_start_are_history(cluster):
    cluster.slurm.queue("4241", "FAILED", logs=[cluster.log("4241")], started=1000)
    append(cluster.virtual.logs / "slurm-4241.out", steps(1, 50) + OOM)
    cluster.start({"slurm": "me"})
    cluster.poll()
    assert cluster.opened == []


def test_a_job_that_hung_before_the_first_start_is_still_wrong(cluster, virtual):
    cluster.slurm.queue("4241", logs=[cluster.log("4241")], started=1000, elapsed="9:00:00")
    append(virtual.logs / "slurm-4241.out", steps(1, 50), age_s=5 * 3600)
    cluster.start({"slurm": "me"})
    cluster.poll()
    virtual.wait(60)
    assert cluster.opened == [("llama", "run_stalled", "critical")]


def test_an_end_during_the_daemons_absence_is_learned_from_accounting(cluster, virtual, slurm):
    cluster.start({"slurm": "me"})
    cluster.submit("4241", steps(1, 120))
    cluster.poll()
    virtual.stop()
    slurm.drop("4241")
    slurm.account("4241|NODE_FAIL|0:0|1000|00:10:00")
    cluster.start({"slurm": "me"})
    cluster.poll()
    assert [alert["evidence"]["cause"] for alert in virtual.alerts] == ["node_failure"]


@pytest.mark.parametrize("watch", [{"slurm": "me"}, {"path": "logs/*.out"}])
def test_a_job_is_excluded_by_its_name(cluster, virtual, watch):
    cluster.start(watch | {"exclude": ["jupyter*"]})
    cluster.submit("4241", steps(1, 50), name="jupyter-lab")
    cluster.poll()
    virtual.write("slurm-4241.out", OOM)
    cluster.poll()
    assert (cluster.opened, virtual.runs) == ([], {})


@pytest.mark.parametrize("watch", [{"slurm": "me"}, "logs/*.out"])
@pytest.mark.parametrize(("first_step", "warnings"), [(301, []), (1, ["restart_loop"])])
def test_a_chain_is_one_run_that_warns_only_if_it_starts_again_from_zero(
    cluster, virtual, slurm, watch, first_step, warnings
):
    cluster.start(watch)
    cluster.submit("4241", steps(1, 300) + SAVE.format(300) + steps(301, 302))
    slurm.queue("4242", "PENDING", dependency="afterany:4241")
    cluster.poll()
    slurm.queue("4241", "TIMEOUT")
    cluster.poll()
    cluster.submit("4242", steps(first_step, first_step + 40))
    cluster.poll()
    assert cluster.opened[0][1:] == ("crash", "info")
    assert [rule for _, rule, severity in cluster.opened if severity != "info"] == warnings
    assert [(run.step, run.job.id) for run in virtual.runs.values()] == [(first_step + 40, "4242")]


def test_a_successor_that_comes_and_goes_between_two_rounds_finishes_the_chain(cluster, slurm):
    cluster.start({"slurm": "me"})
    cluster.submit("4241", steps(1, 300) + SAVE.format(300))
    slurm.queue("4242", "PENDING", dependency="afterany:4241")
    cluster.poll()
    slurm.queue("4241", "TIMEOUT")
    cluster.submit("4242", steps(301, 400), state="COMPLETED")
    cluster.poll()
    assert cluster.opened == [("llama", "crash", "info"), ("llama", "run_finished", "info")]


def test_a_chain_that_breaks_warns(cluster, virtual, slurm):
    cluster.start({"slurm": "me"})
    cluster.submit("4241", steps(1, 300) + SAVE.format(300))
    slurm.queue("4242", "PENDING", dependency="afterany:4241")
    slurm.queue("4241", "TIMEOUT")
    cluster.poll()
    assert {alert["severity"] for alert in virtual.alerts} == {"info"}
    slurm.queue("4242", "CANCELLED", nodes="")
    cluster.poll()
    assert virtual.alerts[-1]["severity"] != "info"


@pytest.mark.parametrize(("first_step", "runs"), [(301, 1), (1, 2)])
def test_a_job_submitted_by_hand_joins_its_predecessors_run_if_it_carries_on_the_steps(
    cluster, virtual, slurm, first_step, runs
):
    cluster.start({"slurm": "me"})
    cluster.submit("4241", steps(1, 300) + SAVE.format(300) + OOM, state="FAILED")
    cluster.poll()
    slurm.drop("4241")
    cluster.poll()
    cluster.submit("4242", steps(first_step, first_step + 40))
    cluster.poll()
    cluster.poll()
    assert len(list(virtual.core.runs)) == runs
    assert [rule for _, rule, _ in cluster.opened] == ["crash"]


def test_every_task_of_an_array_that_fails_at_once_is_told_and_so_is_another_job(cluster, slurm):
    cluster.start({"slurm": "me"})
    tasks = (squeue_line(f"4240_{n}", "FAILED", raw=5000 + n, logs=[cluster.log("%A_%a")]) for n in range(250))
    slurm.list_lines(*tasks, squeue_line("4241", "FAILED", name="other", logs=[cluster.log("4241")]))
    cluster.poll()
    assert sorted(run for run, _, _ in cluster.opened) == sorted([*(f"llama_{n}" for n in range(250)), "other"])


def test_a_runs_job_and_the_queue_are_at_hand_and_the_job_outlives_a_restart(cluster, virtual, slurm):
    cluster.start({"slurm": "me"})
    cluster.submit("4241", steps(1, 50), work_dir="/scratch/ada")
    slurm.queue("4242", "PENDING", name="next", reason="Priority")
    cluster.poll()
    assert [(job.state.id, job.state.reason) for job in virtual.core.jobs.waiting] == [("4242", "Priority")]
    virtual.restart()
    (job,) = map(virtual.core.jobs.job_of, virtual.core.runs)
    assert (job.work_dir, job.hosts) == ("/scratch/ada", ["gpu07", "gpu08"])


@pytest.mark.parametrize(("has_answered", "told_within_s"), [(False, 120), (True, 960)])
def test_a_failing_squeue_is_told_soon_if_it_has_never_answered(cluster, virtual, has_answered, told_within_s):
    cluster.start({"slurm": "me"})
    if has_answered:
        cluster.poll()
    virtual.core.post(PollResult(error="squeue failed: no cluster"))
    virtual.wait(told_within_s - 70)
    assert virtual.alerts == []
    virtual.wait(70)
    assert [alert["summary"] for alert in virtual.alerts] == ["alerter cannot ask Slurm: squeue failed: no cluster"]


def test_a_job_that_cannot_be_followed_is_told(cluster, virtual, slurm):
    cluster.start({"slurm": "me"})
    slurm.list_lines(squeue_line("7", cluster="east"), squeue_line("7", cluster="west"))
    cluster.poll()
    assert "cannot follow job 7 on west" in virtual.alerts[0]["summary"]


def test_an_arrays_runs_share_one_message(cluster, virtual, slurm, capsys):
    virtual.configure(watch=[{"slurm": "me"}], sinks={"terminal": {"type": "console"}})
    virtual.start()
    cluster.tracker = JobTracker()
    slurm.queue("4240_[3-59%3]", "PENDING")
    for task in range(3):
        cluster.submit(f"4240_{task}", steps(1, 50), raw=f"425{task}")
    cluster.poll()
    for task in range(3):
        append(virtual.logs / f"slurm-4240_{task}.out", nan(51))
    virtual.settle()
    virtual.wait(60)
    headlines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("🔴")]
    assert len(headlines) in (1, 2)  # a second one if the count doubled after the first
    assert all(" of 60 runs of llama went NaN" in line for line in headlines)


def test_a_jobs_metrics_file_is_found_in_its_working_directory_once_no_other_job_claims_it(cluster, virtual, tmp_path):
    cluster.start({"slurm": "me"})
    cluster.submit("4240", "starting\n", work_dir=tmp_path / "work")
    append(tmp_path / f"work/tb/events.out.tfevents.{int(time.time())}.gpu07.77.0", scalars(9, {"loss": float("nan")}))
    append(tmp_path / "work/tb/events.out.tfevents.1600000000.gpu07.78.0", scalars(5, {"loss": float("nan")}))
    cluster.poll()
    for _ in range(9):
        assert cluster.opened == []
        virtual.search()
        virtual.wait(10)
    assert [(alert["run"], alert["rule"], alert["step"]) for alert in virtual.alerts] == [("llama", "non_finite", 9)]
