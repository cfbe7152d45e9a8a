import math
import re
import time

import pytest

from alerter.cli import history
from alerter.model import Quote
from alerter.notify.incident_log import WithheldReason
from tests.cli.state_site import Site
from tests.notify.timeline import CRITICAL, INFO, incident


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.record("opened", incident("cc01", run="sft", quotes=[Quote(7, "step 7 loss 9")], advice="Roll back"))
    site.record("opened", incident("bb02", CRITICAL, "non_finite", run="dpo", evidence={"loss": math.nan}))
    site.record("opened", incident("aa03", INFO, run="dpo"))
    site.record("resolved", incident("bb02", CRITICAL, "non_finite", run="dpo", evidence={"loss": math.nan}))
    return site


def test_it_lists_one_incident_a_line_in_the_order_of_their_opening(site):
    result = site.run("history")
    rows = [re.split(r"  +", line) for line in result.stdout.splitlines()]
    assert [[row[0], *row[2:]] for row in rows] == [
        ["ID", "RUN", "RULE", "SEVERITY", "STATUS", "TOLD", "SUMMARY"],
        ["cc01", "sft", "loss_divergence", "warning", "open", "team", "Loss rose"],
        ["bb02", "dpo", "non_finite", "critical", "resolved", "team, pager", "Loss rose"],
        ["aa03", "dpo", "loss_divergence", "info", "open", "nobody", "Loss rose"],
    ]
    assert "not running" in result.stderr


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        (["--run", "d*"], ["bb02", "aa03"]),
        (["--rule", "non_finite"], ["bb02"]),
        (["--open"], ["cc01", "aa03"]),
        (["-n", "1"], ["aa03"]),
        (["cc"], ["cc01"]),
    ],
)
def test_it_can_be_narrowed(site, options, ids):
    assert [each["id"] for each in site.json("history", *options)] == ids


def test_one_incident_is_shown_whole_with_who_was_told_and_who_was_not(site):
    shown = site.run("history", "cc").stdout
    assert "Roll back" in shown
    assert "7 │ step 7 loss 9" in shown
    assert re.search(r"Told +team: \d{4}-\d\d-\d\d \d\d:\d\d\n", shown)
    assert "Not told pager: it is below the route's min_severity" in shown


def test_it_says_why_nobody_was_told_of_history(site):
    with site.notifier() as notifier:
        notifier.archive(incident("dd04", status="resolved"), time.time(), "it was over long ago")
    assert "nobody: it was over long ago" in site.run("history", "dd").stdout


def test_json_is_the_incidents_public_form_with_its_delivery(site):
    (entry,) = site.json("history", "bb02")
    assert (entry["rule"], entry["status"], entry["evidence"]) == ("non_finite", "resolved", {"loss": "nan"})
    assert entry["opened_at"] <= entry["sinks"]["team"]["told_at"] <= entry["resolved_at"]
    assert site.json("history", "aa03")[0]["sinks"]["team"] == {"told_at": None, "withheld": "below_severity"}


def test_a_name_from_a_log_puts_no_escape_sequence_on_the_terminal(site):
    site.record("opened", incident("ee05", run="\x1b[2Jx", summary="[bold]\x1b]0;title\x07y"))
    for arguments in (["history"], ["history", "ee"], ["ack", "ee"], ["silence", "ee", "--forever"]):
        assert "\x1b" not in site.run(*arguments).output


def test_before_any_daemon_has_run_it_says_so_and_makes_no_state(tmp_path):
    site = Site(tmp_path)
    result = site.run("history")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "No incidents" in result.stderr
    assert not site.state_dir.exists()


def test_every_reason_has_its_words():
    assert history.REASON_TEXTS.keys() == set(WithheldReason)
