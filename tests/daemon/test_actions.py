"""When an action is taken, in virtual time. tests/actions has what it does, and tests/system real Slurm."""

import json
import threading

import pytest

from alerter.notify.requests import Ack, AddSilence
from alerter.notify.silences import Silence
from alerter.slurm.tracker import JobTracker
from alerter.tailing.reports import ReadProblem
from tests.daemon.logs import append, nan, steps
from tests.daemon.test_jobs import Cluster
from tests.slack_server import SlackServer
from tests.slurm.fake_controller import FakeController

CANCEL = {"rules": ["non_finite"], "do": "cancel", "after": "2m"}
DIVERGED = steps(1, 50) + nan(51) + nan(52) + nan(53)


class ActingCluster(Cluster):
    def __init__(self, virtual, slurm):
        super().__init__(virtual, slurm)
        self.controller = FakeController(slurm)

    def start(self, *actions, users="me", **keys):
        self.virtual.configure(watch=[{"slurm": users, "inspect": False}], actions=list(actions), **keys)
        self.virtual.start()
        self.tracker = JobTracker(self.virtual.core.jobs.known)

    def run(self, job_id="4241", text=DIVERGED, **fields):
        self.submit(job_id, text, **fields)
        self.controller.list(job_id, self.slurm.jobs[job_id]["started"])
        self.poll()

    def wait(self, seconds):
        for _ in range(seconds // 10):
            self.virtual.wait(10)
            self.review()

    def review(self):
        """Twice, since the first may only have the logs read."""
        for _ in range(2):
            self.virtual.core.actions.review()
            for thread in threading.enumerate():
                if thread.name == "action":
                    thread.join()
            self.virtual.core._due = 0
            self.virtual.wait(0)

    def request(self, request):
        self.virtual.core.notifier.handle(request, self.virtual.core.clock.wall)

    @property
    def told(self):
        """What the alerts have said of actions, without repeats."""
        return list(dict.fromkeys(alert["action"]["text"] for alert in self.virtual.alerts if "action" in alert))


@pytest.fixture
def cluster(virtual, slurm):
    return ActingCluster(virtual, slurm)


def test_there_are_none_by_default(cluster):
    cluster.start()
    cluster.run()
    cluster.wait(700)
    assert (cluster.told, cluster.controller.changes) == ([], [])


def test_the_alert_announces_it_and_it_is_taken_once_after_its_delay(cluster, virtual):
    cluster.start(CANCEL)
    cluster.run()
    alert = virtual.alerts[0]
    plan = f"Job 4241 will be cancelled 2 min after this alert, unless someone runs `alerter ack {alert['id']}`."
    assert alert["action"] == {"do": "cancel", "status": "planned", "text": plan, "dry_run": False}
    cluster.wait(110)
    virtual.restart()
    assert cluster.controller.changes == []
    cluster.wait(30)
    assert cluster.controller.changes == ["scancel 4241"]
    cluster.controller.list("4241", cluster.slurm.jobs["4241"]["started"])
    virtual.restart()
    cluster.wait(150)
    assert (cluster.told, cluster.controller.changes) == ([plan, "Job 4241 was cancelled."], ["scancel 4241"])
    assert json.loads(virtual.command("history", alert["id"], "--json").stdout)["action"]["status"] == "done"


def test_a_daemon_that_is_killed_in_the_act_does_not_try_again(cluster, virtual, monkeypatch):
    cluster.start(CANCEL)
    cluster.run()
    monkeypatch.setattr(virtual.core.actions, "_finish", lambda *_: None)
    cluster.wait(140)
    virtual.crash()
    cluster.controller.list("4241", cluster.slurm.jobs["4241"]["started"])
    virtual.start()
    cluster.wait(150)
    assert cluster.controller.changes == ["scancel 4241"]
    assert cluster.told[-1].startswith("alerter stopped as it was about to cancel job 4241")


def test_a_dry_run_only_says_so(cluster):
    cluster.start(CANCEL | {"dry_run": True})
    cluster.run()
    cluster.wait(140)
    assert (cluster.told[-1], cluster.controller.changes) == ("Dry run: Job 4241 would have been cancelled.", [])


def assert_is_held(cluster, reason):
    cluster.wait(150)
    record = next(it for it in cluster.virtual.core.notifier.open_records() if it.incident.rule == "non_finite")
    assert record.incident.action.text.endswith(f": {reason}.")
    assert cluster.controller.changes == []


def test_an_acknowledgement_stops_it(cluster, virtual):
    cluster.start(CANCEL)
    cluster.run()
    cluster.wait(110)
    cluster.request(Ack(virtual.alerts[0]["id"], "ada"))
    assert_is_held(cluster, "the incident is acknowledged")


def test_a_silence_holds_it_and_its_delay_starts_afresh_afterwards(cluster, virtual):
    cluster.start(CANCEL)
    cluster.run()
    cluster.wait(110)
    cluster.request(AddSilence(Silence(id="s", since=0, until=virtual.core.clock.wall + 100)))
    assert_is_held(cluster, "the incident is silenced")
    virtual.core.remind()
    cluster.wait(110)
    assert cluster.controller.changes == []
    cluster.wait(40)
    assert cluster.controller.changes == ["scancel 4241"]


def test_never_on_another_users_job(cluster):
    cluster.start(CANCEL, users=["grace"])
    cluster.run(user="grace")
    assert_is_held(cluster, "it is another user's")


def test_never_for_history(cluster, virtual):
    append(virtual.logs / "slurm-4241.out", DIVERGED, age_s=30)
    cluster.start(CANCEL)
    cluster.run(text="", started=1000)
    assert_is_held(cluster, "the incident is from before alerter read its log")


def test_never_while_its_log_cannot_be_read(cluster, virtual):
    cluster.start(CANCEL)
    cluster.run()
    virtual.core.post(ReadProblem(cluster.log("4241"), "Permission denied"))
    assert_is_held(cluster, "its logs cannot be read")


def test_a_requeue_needs_a_checkpoint_on_disk_and_not_only_in_the_log(cluster):
    cluster.start(CANCEL | {"do": "requeue"})
    cluster.run(text=steps(1, 20) + "Saved checkpoint to ckpt/step_20.pt\n" + steps(21, 50) + nan(51) + nan(52))
    assert_is_held(cluster, "no whole checkpoint to resume from has been found on disk")


def test_not_on_a_run_that_has_recovered_in_lines_that_were_not_yet_read(cluster, virtual):
    cluster.start({"rules": ["run_stalled"], "do": "cancel", "after": "2m"}, rules={"run_stalled": {"after": "1m"}})
    cluster.run(text=steps(1, 50))
    cluster.wait(170)
    assert cluster.told
    append(virtual.logs / "slurm-4241.out", steps(51, 52))
    cluster.wait(40)
    assert (virtual.events[-1], cluster.controller.changes) == (("resolved", "run_stalled"), [])


def test_the_delay_runs_only_from_when_people_have_been_told(cluster):
    with SlackServer() as slack:
        webhook = {"type": "slack", "webhook_url": slack.webhook_url}
    cluster.start(CANCEL, sinks={"slack": webhook})
    cluster.run()
    cluster.wait(200)
    assert cluster.told
    assert cluster.controller.changes == []


def test_a_run_is_acted_on_only_so_often(cluster, virtual):
    cluster.start(CANCEL | {"at_most": 1, "dry_run": True})
    cluster.run()
    cluster.wait(140)
    cluster.slurm.queue("4241", "PENDING")
    cluster.poll()
    cluster.run(started=int(virtual.core.clock.wall), elapsed="0:01")
    assert_is_held(cluster, "its run has been acted on 1 time, and `at_most` is 1")


def test_the_daemon_takes_only_so_many_in_an_hour(cluster):
    cluster.start(CANCEL, actions_per_hour=1)
    cluster.run("4241")
    cluster.wait(140)
    cluster.run("4242", name="other")
    cluster.wait(140)
    assert cluster.controller.changes == ["scancel 4241"]
    assert cluster.told[-1].endswith("alerter has taken 1 action in the last hour, which is its limit.")


def test_a_resolution_that_comes_first_waits_for_the_outcome(cluster, virtual, monkeypatch):
    cluster.start({"rules": ["run_stalled"], "do": "cancel", "after": "1m"}, rules={"run_stalled": {"after": "1m"}})
    cluster.run(text=steps(1, 50))
    outcomes = []
    monkeypatch.setattr(virtual.core.actions, "_post", outcomes.append)
    cluster.wait(150)
    virtual.write("slurm-4241.out", steps(51, 52))
    virtual.core.post(*outcomes)
    virtual.settle()
    (resolution,) = (alert for alert in virtual.alerts if alert["event"] == "resolved")
    assert resolution["action"]["text"] == "Job 4241 was cancelled."


def test_the_waiting_tasks_of_a_blocked_array_can_be_cancelled(cluster):
    cluster.start({"rules": ["job_blocked"], "do": "cancel", "after": "1m"}, rules={"job_blocked": {"after": "0s"}})
    cluster.slurm.queue("4240_[3-9%2]", "PENDING", reason="DependencyNeverSatisfied")
    cluster.controller.list("4240_[3-9%2]", "N/A", "PENDING", reason="DependencyNeverSatisfied")
    cluster.poll()
    cluster.wait(90)
    assert cluster.controller.changes == ["scancel 4240_[3-9]"]
