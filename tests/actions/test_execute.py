import os

import pytest
from msgspec.structs import replace

from alerter.actions.execute import execute
from alerter.actions.settings import ActionSettings
from alerter.model import Checkpoint
from alerter.slurm.job import TrackedJob
from tests.checkpoints import saves
from tests.inspection.jobs import install
from tests.monitor.timeline import job
from tests.sinks.examples import SPIKE
from tests.slurm.fake_controller import FakeController

JOB = TrackedJob(state=job(id="41_7", nodes="gpu[07-08]"), raw_id="48", started=1000.0)
REQUEUE, CANCEL = ActionSettings(do="requeue"), ActionSettings(do="cancel")


@pytest.fixture
def controller(slurm):
    controller = FakeController(slurm)
    controller.list("41_7", 1000)
    return controller


@pytest.fixture
def incident(tmp_path):
    return replace(SPIKE, checkpoint=Checkpoint(200, str(saves.write(tmp_path, saves.plain(200))), checked=True))


@pytest.mark.parametrize(
    ("settings", "text", "changes"),
    [
        (CANCEL, "Job 41_7 was cancelled.", ["scancel 41_7"]),
        (REQUEUE, "Job 41_7 was requeued.", ["scontrol requeue 41_7"]),
        (replace(REQUEUE, dry_run=True), "Dry run: Job 41_7 would have been requeued.", []),
    ],
)
def test_it_acts_on_one_task_of_an_array(controller, incident, settings, text, changes):
    outcome = execute(settings, incident, JOB)
    assert (outcome.status, outcome.text, controller.changes) == ("done", text, changes)


@pytest.mark.parametrize(
    ("listing", "why"),
    [
        ({"job_id": "41_7", "started": 2000}, "it has been started again since"),
        ({"job_id": "41_7", "started": 1000, "state": "COMPLETED"}, "it is COMPLETED by now"),
        ({"job_id": "41_7", "started": 1000, "uid": os.getuid() + 1}, "it is another user's"),
        ({"job_id": "41_8", "started": 1000}, "Slurm no longer lists it"),
    ],
)
def test_only_the_attempt_that_people_were_told_of_is_touched(controller, incident, listing, why):
    controller.list(**listing)
    outcome = execute(CANCEL, incident, JOB)
    assert (outcome.status, outcome.text, controller.changes) == ("skipped", f"Job 41_7 was not cancelled: {why}.", [])


@pytest.mark.parametrize("spoil", [os.unlink, lambda path: os.truncate(path, 100)], ids=["deleted", "cut short"])
def test_a_checkpoint_that_is_no_longer_whole_stops_a_requeue(controller, incident, spoil):
    spoil(incident.checkpoint.path)
    outcome = execute(REQUEUE, incident, JOB)
    assert (outcome.status, controller.changes) == ("skipped", [])
    assert incident.checkpoint.path in outcome.text


def test_a_requeue_keeps_off_the_node_at_fault_and_those_excluded_before(controller, incident):
    controller.list("41_7", 1000, excluded="gpu[01-02]")
    outcome = execute(REQUEUE, replace(incident, suspect_hosts=("gpu08", "login1")), JOB)
    assert outcome.text == "Job 41_7 was requeued. It will keep off gpu08."
    assert controller.changes[1:] == ["scontrol update JobId=41_7 ExcNodeList=gpu01,gpu02,gpu08"]


@pytest.mark.parametrize(("spare", "required"), [("drained", ""), ("idle*", ""), ("idle", "gpu08")])
def test_a_node_is_not_excluded_if_the_job_could_then_never_start(controller, incident, spare, required):
    controller.list("41_7", 1000, required=required)
    controller.nodes(gpu07="mixed", gpu08="mixed", gpu09=spare)
    outcome = execute(REQUEUE, replace(incident, suspect_hosts=("gpu08",)), JOB)
    assert outcome.text.endswith("It may return to gpu08, since it could not start elsewhere.")
    assert controller.changes == ["scontrol requeue 41_7"]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo 'Requested operation is presently disabled for job 41_7' >&2; exit 1", "presently disabled"),
        ("true", "still lists it as RUNNING"),
    ],
)
def test_a_command_that_did_not_work_is_told_as_that(controller, incident, script, words):
    install("scontrol", script)
    outcome = execute(REQUEUE, incident, JOB)
    assert outcome.status == "failed"
    assert words in outcome.text
