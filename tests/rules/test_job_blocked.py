import pytest

from alerter.rules.job_blocked import JobBlocked
from alerter.testing import SimulatedRun
from tests.monitor.timeline import job, train


def queued(*reasons, run=None, **fields):
    """Slurm gives one of them each minute."""
    run = run or SimulatedRun(JobBlocked)
    for reason in reasons:
        run.hear(job("PENDING", reason=reason, elapsed_s=0, **fields))
        run.wait(60)
    return run


def test_a_dependency_that_has_failed_is_told_once():
    [change] = queued(*["DependencyNeverSatisfied"] * 100).changes
    assert change.incident.summary == (
        "Job 41 cannot start as it is: a job that it depends on did not end as it requires (DependencyNeverSatisfied)"
    )
    assert "`scontrol update JobId=41 Dependency=`" in change.incident.advice
    assert change.incident.evidence == {"reason": "DependencyNeverSatisfied"}


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("launch failed requeued held", "its launch failed"),
        ("JobHoldMaxRequeue", "requeued too often"),
        ("PartitionTimeLimit", "more time than its partition allows"),
        ("QOSMaxWallDurationPerJobLimit", "more time than its QOS allows"),
        ("QOSMaxGRESPerJob", "more than its QOS allows"),
        ("AssocMaxCpuMinutesPerJobLimit", "more than its account allows"),
        ("QOSMinGRES", "less than its QOS requires"),
    ],
)
def test_slurms_reason_is_put_in_plain_words(reason, words):
    [alert] = queued(reason, reason, reason).alerts
    assert words in alert.summary


@pytest.mark.parametrize(
    "reason",
    [
        *("", "Priority", "Resources", "Dependency", "BeginTime", "ReqNodeNotAvail, Reserved for maintenance"),
        *("JobHeldUser", "JobHeldAdmin", "job requeued in held state"),
        *("QOSMaxGRESPerUser", "QOSMaxJobsPerUserLimit", "AssocMaxJobsLimit", "AssocGrpGRES", "JobArrayTaskLimit"),
    ],
)
def test_a_job_that_only_waits_or_that_a_person_holds_is_not_blocked(reason):
    assert not queued(*[reason] * 10).changes


def test_a_reason_that_passes_by_itself_is_not_told():
    assert not queued("InvalidAccount", "InvalidAccount", "Priority", "InvalidAccount", "Priority").changes


def test_a_reason_that_comes_and_goes_is_one_incident_until_it_stays_away():
    run = queued(*["PartitionTimeLimit"] * 3, *["Priority", "PartitionTimeLimit"] * 10)
    assert [change.kind for change in run.changes] == ["opened"]
    queued("Priority", "Priority", "Priority", run=run)
    assert [incident.status for incident in run.incidents] == ["resolved"]


def test_advice_for_an_array_names_it_as_slurms_commands_take_it():
    [alert] = queued(*["PartitionTimeLimit"] * 3, id="41_[0-9%2]").alerts
    assert "`scontrol update JobId=41`" in alert.advice


def test_a_job_that_has_trained_and_is_held_after_a_requeue_is_told_until_it_runs():
    run = SimulatedRun(JobBlocked)
    run.hear(job())
    train(run, 1, 20)
    queued(*["launch failed requeued held"] * 3, run=run, attempt=1)
    assert [alert.status for alert in run.alerts] == ["open"]
    run.hear(job(attempt=1, elapsed_s=5))
    assert [alert.status for alert in run.alerts] == ["resolved"]
