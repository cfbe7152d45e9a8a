import json
import time
from datetime import datetime

import pytest
from msgspec.structs import replace

from alerter.model import Cause, Checkpoint
from alerter.sinks.protocol import SendError
from tests.sinks.examples import CRITICAL, RESOLVED, SPIKE, notification, sink


def last_alerts(endpoint):
    return json.loads(endpoint.requests[-1].body)


def seconds_left(alert):
    return datetime.fromisoformat(alert["endsAt"]).timestamp() - time.time()


def test_every_peer_gets_an_alert_that_outlives_several_repeats(make_endpoint):
    peers = [make_endpoint(), make_endpoint()]
    site = sink("alertmanager", url=[f"{peers[0].url}/", f"{peers[1].url}/api/v2/alerts"])
    site.send(notification())
    for peer in peers:
        (alert,) = last_alerts(peer)
        assert peer.requests[0].path == "/api/v2/alerts"
        assert seconds_left(alert) > 3 * site.repeat_s
        assert alert["annotations"]["summary"] == "llama-sft: Loss jumped from 2.31 to 7.9"


def test_the_cause_and_the_checkpoint_are_annotations_and_leave_the_alert_the_same(endpoint):
    site = sink("alertmanager", url=[endpoint.url])
    receipt = site.send(notification())
    told = replace(SPIKE, cause=Cause.NCCL, checkpoint=Checkpoint(0, "/ckpt/checkpoint-0", checked=True))
    assert site.send(replace(notification(told, "updated"), receipt=receipt)) == receipt
    (alert,) = last_alerts(endpoint)
    expected = {
        "cause": "nccl",
        "checkpoint_step": "0",
        "checkpoint_path": "/ckpt/checkpoint-0",
        "checkpoint_checked": "true",
    }
    assert alert["annotations"] | expected == alert["annotations"]


def test_a_watchs_labels_are_made_valid_and_cannot_replace_ours(endpoint):
    labels = {"cost-centre": "7", "2nd": "x", "severity": "none"}
    sink("alertmanager", url=[endpoint.url]).send(notification(replace(SPIKE, labels=labels)))
    assert last_alerts(endpoint)[0]["labels"] == {
        "alertname": "loss_spike",
        "severity": "warning",
        "incident": SPIKE.id,
        "run": "llama-sft",
        "user": "ada",
        "cost_centre": "7",
        "_2nd": "x",
    }


def test_new_figures_are_the_same_alert_and_a_resolution_ends_it(endpoint):
    site = sink("alertmanager", url=[endpoint.url])
    receipt = site.send(notification())
    site.send(notification(replace(RESOLVED, summary="Other words", step=9), "resolved", receipt=receipt))
    (alert,) = last_alerts(endpoint)
    assert alert["labels"] == receipt
    assert seconds_left(alert) <= 0


def test_an_escalation_ends_the_milder_alert(endpoint):
    site = sink("alertmanager", url=[endpoint.url])
    site.send(notification(CRITICAL, "updated", receipt=site.send(notification())))
    firing = {alert["labels"]["severity"]: seconds_left(alert) > 0 for alert in last_alerts(endpoint)}
    assert firing == {"critical": True, "warning": False}


def test_a_failing_peer_is_logged_and_skipped_while_another_takes_alerts(make_endpoint, caplog):
    failing, well = make_endpoint(), make_endpoint()
    failing.status = 503
    site = sink("alertmanager", url=[failing.url, well.url])
    for _ in range(3):
        site.send(notification())
    assert (len(failing.requests), len(well.requests)) == (1, 3)
    assert caplog.text.count("503") == 1


def test_with_every_peer_down_the_send_fails_and_all_are_tried_again(endpoint, dead_url):
    endpoint.status = 503
    site = sink("alertmanager", url=[endpoint.url, dead_url])
    with pytest.raises(SendError, match=r"503.*Connection refused"):
        site.send(notification())
    endpoint.status = 200
    assert site.send(notification())["incident"] == SPIKE.id
