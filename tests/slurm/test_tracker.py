from functools import partial

import pytest

from alerter.slurm import commands
from alerter.slurm.commands import SlurmError
from alerter.slurm.scope import Scope
from alerter.slurm.tracker import JobTracker
from tests.slurm.fake_slurm import squeue_line

ME = [Scope(users=["me"])]


@pytest.fixture
def tracker(slurm):
    """It has met one running job, 7."""
    slurm.queue("7", logs=["/logs/7.out"], submitted=900, started=1000)
    tracker = JobTracker()
    tracker.poll(ME)
    return tracker


def states(tracker):
    return [(job.state.id, job.state.state, job.state.attempt, job.state.successor) for job in tracker.poll(ME).jobs]


def test_a_running_job_comes_with_its_logs_nodes_gpus_and_limit(slurm):
    slurm.queue("7", logs=["/logs/%x-%j.out", "/logs/%u.err"], elapsed="2:00:00")
    slurm.queue("8", "PENDING")
    (job,) = JobTracker().poll(ME).jobs
    assert job.logs == ["/logs/llama-7.out", f"/logs/{commands.my_name()}.err"]
    assert (job.state.nodes, job.state.gpus, job.state.elapsed_s, job.state.limit_s) == ("gpu[07-08]", 16, 7200, 86400)
    assert (job.work_dir, job.hosts, job.cluster) == ("/work", ["gpu07", "gpu08"], "main")


def test_waiting_jobs_come_with_their_reasons(slurm):
    slurm.queue("7", reason="Prolog")
    slurm.queue("8", "PENDING", reason="DependencyNeverSatisfied")
    slurm.queue("9_[0-9]", "PENDING", reason="launch failed requeued held")
    slurm.queue("10", "PENDING", user="someone-else")
    poll = JobTracker().poll(ME)
    assert [(job.state.id, job.state.reason) for job in poll.jobs] == [("7", "")]
    assert [(job.state.id, job.state.reason, job.started, job.logs) for job in poll.waiting] == [
        ("8", "DependencyNeverSatisfied", None, []),
        ("9_[0-9]", "launch failed requeued held", None, []),
    ]


def commands_run(slurm):
    return [call.split()[0] for call in slurm.take_calls()]


def test_a_poll_is_one_squeue_and_one_sacct_if_a_job_has_ended(slurm, tracker):
    assert commands_run(slurm) == ["squeue"]
    slurm.queue("7", "FAILED")
    slurm.queue("8", "COMPLETED", logs=["/logs/8.out"])
    tracker.poll([*ME, Scope(users=["ada"])])
    assert commands_run(slurm) == ["squeue", "sacct"]
    assert tracker.poll(ME).jobs == []
    assert commands_run(slurm) == ["squeue"]


def test_every_task_of_a_large_array_and_the_job_after_it_are_learned_in_one_poll(slurm):
    tasks = (squeue_line(f"9_{n}", "FAILED", raw=10_000 + n, logs=["%A_%a.out"]) for n in range(2500))
    slurm.list_lines(*tasks, squeue_line("10", "FAILED", name="other"))
    failed = [job for job in JobTracker().poll(ME).jobs if job.ended]
    assert (len(failed), failed[2499].logs, failed[2499].state.array_size) == (2501, ["/work/9_2499.out"], 2500)
    calls = slurm.take_calls()
    asked = [job_id for call in calls[1:] for job_id in call.partition("--jobs=")[2].split(",")]
    assert (len(calls), sorted(asked)) == (3, sorted(job.state.id for job in failed))


def test_with_several_clusters_each_is_asked_about_its_own_jobs_and_a_shared_id_is_reported(slurm, monkeypatch):
    monkeypatch.setenv("SLURM_CLUSTERS", "east,west")
    east, west = (partial(squeue_line, cluster=name) for name in ("east", "west"))
    slurm.list_lines("CLUSTER: east\n", east("1", "FAILED"), "CLUSTER: west\n", west("2", "FAILED"), west("3"))
    tracker = JobTracker()
    tracker.poll(ME)
    assert [call.split()[-2:] for call in slurm.take_calls()[1:]] == [
        ["--clusters=east", "--jobs=1"],
        ["--clusters=west", "--jobs=2"],
    ]
    slurm.list_lines(east("3", "FAILED"), west("3"))
    poll = tracker.poll(ME)
    assert [(job.cluster, job.state.state) for job in poll.jobs] == [("west", "RUNNING")]
    assert poll.skipped == {"3 on east": "a job on west has the same id"}


def test_output_that_is_not_understood_is_never_taken_for_an_empty_queue(slurm):
    slurm.list_lines(squeue_line("7"), squeue_line("8", work_dir="/two\nlines"))
    assert list(JobTracker().poll(ME).skipped) == ["8"]
    slurm.list_lines("   7  gpu  llama  ada  R  1:00  1 gpu07\n")
    with pytest.raises(SlurmError, match="does not print what it is asked for"):
        JobTracker().poll(ME)


@pytest.mark.parametrize("waiting", ["REQUEUE_HOLD", "SPECIAL_EXIT", "RESV_DEL_HOLD", "EXPEDITING"])
def test_every_waiting_state_ends_the_attempt_and_starts_no_job(slurm, tracker, waiting):
    slurm.queue("7", waiting)
    slurm.queue("8", waiting, name="other")
    assert states(tracker) == [("7", "REQUEUED", 0, "7"), ("7", waiting, 1, None)]


def test_scopes_are_asked_for_together_and_told_apart_afterwards(slurm):
    for job_id, user, account in (("1", "ada", "vision"), ("2", "bo", "nlp"), ("3", "bo", "vision")):
        slurm.queue(job_id, logs=["/a"], user=user, account=account)
    poll = JobTracker().poll([Scope(users=["ada"]), Scope(account=["nlp"])])
    assert [job.state.id for job in poll.jobs] == ["1", "2"]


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
    (job,) = tracker.poll(ME).jobs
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
    (job,) = JobTracker().poll(ME).jobs
    assert (job.state.array, job.state.array_size, job.logs) == ("9", 60, ["/logs/9_0.out"])
