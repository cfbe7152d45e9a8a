import pytest

from tests.daemon.logs import steps
from tests.daemon.test_jobs import Cluster

NEVER = "DependencyNeverSatisfied"


@pytest.fixture
def cluster(virtual, slurm):
    cluster = Cluster(virtual, slurm)
    cluster.start({"slurm": "me", "exclude": ["jupyter*"]})
    return cluster


def poll_for_minutes(cluster, minutes=3):
    for _ in range(minutes):
        cluster.poll()
        cluster.virtual.wait(60)


def test_a_job_that_cannot_start_is_told_once_across_a_restart_and_closed_when_it_is_cancelled(cluster, virtual, slurm):
    slurm.queue("4242", "PENDING", name="finetune", reason=NEVER)
    slurm.queue("4243", "PENDING", name="patient", reason="Priority")
    slurm.queue("4244", "PENDING", name="jupyter-lab", reason=NEVER)
    poll_for_minutes(cluster)
    virtual.restart()
    poll_for_minutes(cluster)
    assert [(alert["event"], alert["run"], alert["rule"]) for alert in virtual.alerts] == [
        ("opened", "finetune", "job_blocked")
    ]
    assert [(name, run.state) for name, run in virtual.runs.items()] == [("finetune", "queued")]
    slurm.queue("4242", "CANCELLED", nodes="")
    cluster.poll()
    assert [alert["resolution"] for alert in virtual.alerts[1:]] == ["It has left the queue."]
    assert virtual.runs == {}


def test_once_it_is_put_right_and_starts_it_is_one_run_with_its_log(cluster, virtual, slurm):
    slurm.queue("4242", "PENDING", reason="PartitionTimeLimit")
    poll_for_minutes(cluster)
    cluster.submit("4242", steps(1, 30), reason="None")
    cluster.poll()
    assert [(alert["event"], alert["resolution"]) for alert in virtual.alerts][1:] == [("resolved", "It has started.")]
    assert [run.monitor.view.step for run in virtual.core.runs] == [30]


def test_a_requeued_job_is_told_as_part_of_its_run(cluster, virtual, slurm):
    cluster.submit("4242", steps(1, 30))
    cluster.poll()
    slurm.queue("4242", "PENDING", reason="launch failed requeued held")
    poll_for_minutes(cluster)
    assert cluster.opened.count(("llama", "job_blocked", "warning")) == 1
    assert len(list(virtual.core.runs)) == 1
