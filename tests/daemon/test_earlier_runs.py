"""What the daemon makes of several runs together: reruns, sweeps, and a node that they share."""

import json

import pytest

from tests.daemon.logs import OOM, nan, steps
from tests.daemon.test_jobs import Cluster
from tests.slack_server import SlackServer

XID = "RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
DONE = "Training completed\n"


def test_a_rerun_that_is_slower_from_its_start_is_told_after_a_restart_and_by_replay(virtual):
    virtual.start()
    virtual.write("train-1.out", steps(1, 200, speed=6500) + DONE)
    virtual.restart()
    virtual.write("train-2.out", steps(1, 60, speed=3400))
    [alert] = [alert for alert in virtual.alerts if alert["rule"] == "slower_than_before"]
    assert (
        alert["summary"] == "Training is 48% slower than before: 3.4k tok/s, where the same work ran at 6.5k in train-1"
    )
    replayed = virtual.command("replay", virtual.logs / "train-1.out", virtual.logs / "train-2.out", "--json").stdout
    assert alert["summary"] in [json.loads(line)["summary"] for line in replayed.splitlines()]


@pytest.mark.parametrize(
    ("name", "log"),
    [
        pytest.param("train-2.out", steps(1, 60, speed=6000), id="nearly as fast"),
        pytest.param("train-2.out", steps(1, 60, speed=3400).replace("loss 2.", "loss 3."), id="other losses"),
        pytest.param("other-2.out", steps(1, 60, speed=3400), id="another name"),
    ],
)
def test_what_is_not_surely_the_same_work_and_clearly_slower_is_silent(virtual, name, log):
    virtual.start()
    virtual.write("train-1.out", steps(1, 200, speed=6500))
    virtual.write(name, log)
    assert virtual.alerts == []


def test_a_slow_requeue_names_the_nodes_that_differ(virtual, slurm):
    cluster = Cluster(virtual, slurm)
    cluster.start({"slurm": "me"})
    cluster.submit("4241", steps(1, 200, speed=6500), nodes="gpu[07-08]")
    cluster.poll()
    slurm.queue("4241", "COMPLETED")
    cluster.poll()
    cluster.submit("4242", "", nodes="gpu[08-09]")
    cluster.poll()
    virtual.write("slurm-4242.out", steps(1, 60, speed=3400))
    [alert] = [alert for alert in virtual.alerts if alert["rule"] == "slower_than_before"]
    assert alert["summary"].endswith("in job 4241")
    assert "--exclude=gpu09" in alert["advice"]


def test_a_node_behind_two_jobs_hardware_faults_is_named(virtual, slurm):
    cluster = Cluster(virtual, slurm)
    cluster.start({"slurm": "me"})
    for job_id, node in (("4241", "gpu03"), ("4242", "gpu04"), ("4243", "gpu03")):
        cluster.submit(job_id, steps(1, 50), nodes=node)
        cluster.poll()
        virtual.write(f"slurm-{job_id}.out", XID)
        virtual.wait(5)
    crashes = [alert for alert in virtual.alerts if (alert["rule"], alert["event"]) == ("crash", "opened")]
    assert [alert["evidence"].get("exclude_node") for alert in crashes] == [None, None, "gpu03"]
    assert "--exclude=gpu03" in crashes[-1]["advice"]


def test_one_message_sums_up_a_group_when_its_last_run_has_ended(virtual):
    with SlackServer() as slack:
        team = {"type": "slack", "webhook_url": slack.webhook_url}
        virtual.configure(watch=[{"path": "logs/*.out", "group": "lr"}], sinks={"team": team})
        virtual.start()
        virtual.write("good.out", steps(1, 50) + "step 50 | eval_loss 2.1\n" + DONE)
        virtual.write("diverged.out", steps(1, 50) + nan(51) + nan(52) + nan(53) + DONE)
        virtual.write("large.out", steps(1, 50) + OOM)
        virtual.write("best.out", steps(1, 50))
        virtual.wait(100)
        virtual.write("best.out", "step 50 | eval_loss 1.9\n" + DONE)
        virtual.wait(200)
        virtual.restart()
        virtual.wait(400)
        [summary] = [message.shown for message in slack.messages if "has ended: of" in message.text]
    assert "lr has ended: of 4 runs, 2 finished, 1 diverged, 1 crashed" in summary
    assert summary.index("1. best: 1.9") < summary.index("2. good: 2.1") < summary.index("Crashed (cuda_oom): large")


def test_one_message_sums_up_an_array_when_none_of_its_tasks_waits_or_runs(virtual, slurm, capsys):
    cluster = Cluster(virtual, slurm)
    cluster.start({"slurm": "me"})
    virtual.configure(watch=[{"slurm": "me"}], sinks={"terminal": {"type": "console"}})
    virtual.reload()
    slurm.queue("9_[2]", "PENDING")
    cluster.submit("9_0", steps(1, 50) + "step 50 | eval_loss 2.1\n" + DONE, raw="10")
    cluster.submit("9_1", steps(1, 50) + OOM, raw="11")
    cluster.poll()
    slurm.queue("9_0", "COMPLETED")
    slurm.queue("9_1", "FAILED")
    cluster.poll()
    virtual.core.runs.refresh()
    virtual.wait(60)
    assert "has ended: of" not in capsys.readouterr().out
    slurm.drop("9_[2]")
    cluster.submit("9_2", steps(1, 50) + "step 50 | eval_loss 1.9\n" + DONE, raw="9")
    cluster.poll()
    slurm.queue("9_2", "COMPLETED")
    cluster.poll()
    virtual.core.runs.refresh()
    virtual.wait(60)
    printed = capsys.readouterr().out
    assert printed.count("llama has ended: of 3 runs, 2 finished, 1 crashed") == 1
    assert printed.index("1. llama_2: 1.9") < printed.index("2. llama_0: 2.1")
