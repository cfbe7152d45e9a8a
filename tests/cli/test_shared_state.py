"""`ack` and `accept`, and what they share with `silence` and `history`."""

import pytest

from alerter.cli import shared_state
from alerter.notify.incident_log import RunGroup
from alerter.store.lock import Lock
from tests.cli.state_site import Site
from tests.notify.timeline import CRITICAL, incident


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(shared_state, "TIMEOUT_S", 30)
    monkeypatch.setenv("LOGNAME", "ada")
    site = Site(tmp_path)
    site.record("opened", incident("7f3a9c", CRITICAL, run="sft"), incident("7f00aa", run="dpo"))
    return site


def acknowledged(site):
    return {each["id"]: each["acknowledged_by"] for each in site.json("history") if each["acknowledged_by"]}


def test_ack_takes_the_start_of_an_id_needs_no_secret_and_waits_for_the_daemon(site):
    with site.daemon():
        result = site.run("ack", "7F3")
        assert acknowledged(site) == {"7f3a9c": "ada"}
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout == "Acknowledged 7f3a9c (loss_divergence in sft): no more reminders.\n"


def test_ack_takes_several_ids_and_one_that_has_closed_does_not_stop_the_others(site):
    site.record("opened", incident("cc01"))
    site.record("resolved", incident("cc01"))
    with site.daemon():
        result = site.run("ack", "7f3", "cc", "7f0")
    assert acknowledged(site).keys() == {"7f3a9c", "7f00aa"}
    assert result.exit_code == 1
    assert "cc01 (loss_divergence in cc01) is no longer open" in result.stderr


def test_ack_says_that_it_covers_a_group(site):
    site.record("opened", incident("aa01"), incident("aa02"), group=RunGroup("4242", "sweep", 2))
    with site.daemon():
        assert "those like it in sweep" in site.run("ack", "aa01").stdout
    assert acknowledged(site).keys() == {"aa01", "aa02"}


def test_accept_hands_the_whole_id_to_the_daemon(site):
    with site.daemon():
        assert site.run("accept", "7f0").exit_code == 0
    assert site.accepted == ["7f00aa"]


def test_the_daemons_own_problem_has_no_level_to_accept(site):
    site.record("opened", incident("dd", rule="daemon_health", run=None))
    result = site.run("accept", "dd")
    assert result.exit_code == 1
    assert "no level to accept" in result.stderr


def test_with_the_daemon_down_it_says_so_and_the_request_waits(site):
    result = site.run("ack", "7f3")
    assert result.exit_code == 0
    assert "not running" in result.stderr
    assert acknowledged(site) == {}
    site.record("opened")
    assert acknowledged(site) == {"7f3a9c": "ada"}


def test_a_daemon_that_does_not_answer_is_named(site, monkeypatch):
    monkeypatch.setattr(shared_state, "TIMEOUT_S", 0.01)
    lock = Lock(site.state_dir)
    assert "has not answered" in site.run("ack", "7f3").stderr
    lock.release()


@pytest.mark.parametrize("command", [["ack"], ["accept"], ["history"], ["silence", "--forever"]])
@pytest.mark.parametrize(
    ("given", "complaint"),
    [("beef", "no incident has the id 'beef'"), ("", "no incident"), ("7f", "2 incidents: 7f00aa, 7f3a9c")],
)
def test_an_unknown_or_ambiguous_id_is_refused(site, command, given, complaint):
    result = site.run(*command, given)
    assert (result.exit_code, result.stdout) == (2, "")
    assert complaint in result.stderr
    assert not (site.state_dir / "requests").exists()


@pytest.mark.parametrize("command", ["ack", "accept"])
def test_a_resolved_incident_is_refused(site, command):
    site.record("resolved", incident("7f00aa", run="dpo"))
    result = site.run(command, "7f0")
    assert result.exit_code == 1
    assert "no longer open" in result.stderr
