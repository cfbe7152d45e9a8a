import pytest

from alerter.slurm import commands
from alerter.slurm.commands import SlurmError
from alerter.slurm.scope import Scope
from alerter.slurm.tracker import JobTracker

ME = [Scope(users=["me"])]


@pytest.fixture
def tracker(slurm):
    """It has met one running job, 7."""
    slurm.queue("7", logs=["/logs/7.out"], submitted=900, started=1000)
    tracker = JobTracker()
    tracker.poll(ME)
    return tracker


def states(tracker):
    return [(job.state.id, job.state.state, job.state.attempt, job.state.successor) for job in tracker.poll(ME)]


def test_a_running_job_comes_with_its_logs_nodes_gpus_and_limit(slurm):
    slurm.queue("7", logs=["/logs/%x-%j.out", "/logs/%u.err"], elapsed="2:00:00")
    slurm.queue("8", "PENDING")
    (job,) = JobTracker().poll(ME)
    assert job.details.logs == ["/logs/llama-7.out", f"/logs/{commands.my_name()}.err"]
    assert (job.state.nodes, job.state.gpus, job.state.elapsed_s, job.state.limit_s) == ("gpu[07-08]", 16, 7200, 86400)


def test_a_round_is_one_squeue_at_most_one_sacct_and_one_scontrol_for_each_new_job(slurm, tracker):
    assert [call.split()[0] for call in slurm.take_calls()] == ["squeue", "scontrol"]
    tracker.poll(ME)
    assert [call.split()[0] for call in slurm.take_calls()] == ["squeue"]
    slurm.queue("7", "FAILED")
    slurm.queue("8", "COMPLETED", logs=["/logs/8.out"])
    tracker.poll([*ME, Scope(users=["ada"])])
    assert [call.split()[0] for call in slurm.take_calls()] == ["squeue", "scontrol", "sacct"]
    assert tracker.poll(ME) == []
    assert [call.split()[0] for call in slurm.take_calls()] == ["squeue"]


def test_scopes_are_asked_for_together_and_told_apart_afterwards(slurm):
    for job_id, user, account in (("1", "ada", "vision"), ("2", "bo", "nlp"), ("3", "bo", "vision")):
        slurm.queue(job_id, logs=["/a"], user=user, account=account)
    assert [job.state.id for job in JobTracker().poll([Scope(users=["ada"]), Scope(account=["nlp"])])] == ["1", "2"]


def test_a_failed_squeue_ends_no_job(slurm, tracker):
    slurm.fail("squeue")
    for _ in range(10):
        with pytest.raises(SlurmError, match="squeue failed"):
            tracker.poll(ME)
    slurm.queue("7")
    assert states(tracker) == [("7", "RUNNING", 0, None)]


def test_a_slow_squeue_is_given_up(slurm, monkeypatch):
    (slurm.folder / "squeue").write_text("#!/bin/sh\nexec /bin/sleep 60\n")
    monkeypatch.setattr(commands, "TIMEOUT_S", 0.1)
    with pytest.raises(SlurmError, match="did not answer"):
        JobTracker().poll(ME)


def test_a_job_that_squeue_no_longer_lists_ends_as_sacct_says(slurm, tracker):
    slurm.drop("7")
    slurm.account("7|RUNNING|0:0|1000|00:10:00")
    assert states(tracker) == []
    slurm.account("7|FAILED|3:0|1000|00:10:00")
    (job,) = tracker.poll(ME)
    assert (job.state.state, job.state.exit_code, job.ended) == ("FAILED", 3, True)


def test_without_accounting_squeues_state_is_enough(slurm, tracker):
    slurm.fail("sacct")
    slurm.queue("7", "TIMEOUT")
    assert states(tracker) == [("7", "TIMEOUT", 0, None)]


def test_a_job_that_is_gone_with_no_account_has_an_unknown_end_after_several_rounds(slurm, tracker):
    slurm.fail("sacct")
    slurm.drop("7")
    assert [states(tracker) for _ in range(7)] == [[]] * 5 + [[("7", "UNKNOWN", 0, None)], []]


def test_a_requeue_gives_the_end_of_one_attempt_and_the_wait_for_the_next(slurm, tracker):
    slurm.queue("7", "PENDING", started="N/A")
    slurm.account("7|NODE_FAIL|0:0|1000|00:10:00", "7|PENDING|0:0|Unknown|00:00:00")
    assert states(tracker) == [("7", "NODE_FAIL", 0, "7"), ("7", "PENDING", 1, None)]
    slurm.queue("7", started=3000)
    assert states(tracker) == [("7", "RUNNING", 1, None)]


def test_a_requeue_between_two_rounds_is_noticed(slurm, tracker):
    slurm.queue("7", started=3000)
    assert states(tracker) == [("7", "RUNNING", 1, None)]


def test_a_successor_is_named_until_it_is_cancelled(slurm, tracker):
    slurm.queue("8", "PENDING", dependency="afterany:7(unfulfilled)", submitted=901)
    slurm.queue("7", "TIMEOUT")
    assert states(tracker) == [("7", "TIMEOUT", 0, "8")]
    slurm.drop("7")
    assert states(tracker) == []
    slurm.queue("8", "CANCELLED", nodes="")
    assert states(tracker) == [("7", "TIMEOUT", 0, None)]


def test_a_job_that_resubmits_itself_just_before_it_ends_has_a_successor(slurm, tracker):
    slurm.queue("7", "TIMEOUT", elapsed="10:00")
    slurm.queue("8", logs=["/logs/8.out"], submitted=1590, started=1605)
    assert states(tracker) == [("7", "TIMEOUT", 0, "8"), ("8", "RUNNING", 0, None)]


@pytest.mark.parametrize(
    "waiting",
    [
        [{"submitted": 900}, {"submitted": 900}],
        [{"name": "other"}],
        [{"reason": "DependencyNeverSatisfied", "dependency": "afterok:7(failed)"}],
    ],
    ids=["a sweep", "another name", "a dead end"],
)
def test_not_every_waiting_job_is_a_successor(slurm, tracker, waiting):
    for number, fields in enumerate(waiting, 8):
        slurm.queue(str(number), "PENDING", **fields)
    assert states(tracker) == [("7", "RUNNING", 0, None)]


def test_an_array_counts_the_tasks_that_wait_too(slurm):
    slurm.queue("9_0", logs=["/logs/%A_%a.out"], raw="10")
    slurm.queue("9_[1-59%4]", "PENDING")
    (job,) = JobTracker().poll(ME)
    assert (job.state.array, job.state.array_size, job.details.logs) == ("9", 60, ["/logs/9_0.out"])
