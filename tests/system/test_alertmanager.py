"""The sink against the real Alertmanager. The test runs this file again as a program, inside the rig's network."""

import json
import os
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
from msgspec.structs import replace

from alerter.model import Checkpoint
from tests.sinks.examples import CRITICAL, SPIKE, notification, saying, sink

ROOT = Path(__file__).parents[2]

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for a private network"),
    pytest.mark.skipif(
        not all(map(shutil.which, ("prometheus-alertmanager", "ip", "unshare"))),
        reason="needs prometheus-alertmanager, iproute2 and unshare",
    ),
]


def test_every_peer_holds_one_alert_from_the_opening_to_the_resolution():
    command = [ROOT / "tests/rigs/alertmanager.sh", sys.executable, "-m", "tests.system.test_alertmanager"]
    seen = json.loads(subprocess.check_output(command, cwd=ROOT))
    assert seen == {
        "opened": [["warning"]] * 2,
        "repeated": [["warning"]] * 2,
        "checked": [["warning at /ckpt/checkpoint-200"]] * 2,
        "escalated": [["critical"]] * 2,
        "resolved": [[]] * 2,
        "awkward": [["warning"]] * 2,
    }


def firing(url):
    with urllib.request.urlopen(f"{url}/api/v2/alerts", timeout=30) as response:
        told = [
            (alert["labels"]["severity"], alert["annotations"].get("checkpoint_path")) for alert in json.load(response)
        ]
    return [" at ".join(filter(None, parts)) for parts in told]


def live_through_an_incident(urls):
    site = sink("alertmanager", url=["http://127.0.0.1:9", *urls])  # the first is a peer that is down
    stages = {
        "opened": notification(),
        "repeated": notification(replace(SPIKE, summary="Loss jumped to 12"), "updated", reminder=True),
        "checked": notification(replace(SPIKE, checkpoint=Checkpoint(200, "/ckpt/checkpoint-200", True)), "updated"),
        "escalated": notification(CRITICAL, "updated", escalated=True),
        "resolved": notification(replace(CRITICAL, status="resolved"), "resolved"),
        "awkward": notification(replace(saying('"é\x1b\n'), labels={"a-b": "x", "9": "y", "é": ""})),
    }
    opened_at, receipt = time.time() - 60, {}
    for stage, message in stages.items():
        receipt = site.send(replace(message, opened_at=opened_at, receipt=receipt))
        yield stage, [firing(url) for url in urls]


if __name__ == "__main__":
    print(json.dumps(dict(live_through_an_incident(os.environ["ALERTMANAGER_URLS"].split()))))
