import json
import os
import signal
import socket
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from alerter.cli.status_page import StatusView, page
from alerter.monitor.overview import Overview
from alerter.store.status import Status, publish, read_status
from tests.daemon.logs import append, nan, steps


@pytest.fixture
def watching(daemon):
    daemon.start_and_scan()
    append(
        daemon.logs / "llama.out", steps(1, 50).replace(" |", "/900 |", 1) + "Saved checkpoint to step_50\n" + nan(51)
    )
    append(daemon.logs / "quiet.out", "wandb: syncing\n" * 20)
    daemon.until(lambda: len(daemon.runs()) == 2)
    return daemon


def test_it_shows_each_run_and_then_the_daemons_health(watching):
    llama, quiet = watching.runs()
    assert (llama["run"], llama["file"]) == ("llama", str(watching.logs / "llama.out"))
    assert (llama["state"], llama["step"], llama["loss"], llama["last_save_step"]) == ("training", 51, "nan", 50)
    assert llama["incidents"] == [watching.alert("non_finite")["id"]]
    assert llama["alarm_in_s"] > 60
    assert quiet["state"] == "unrecognised"

    shown = watching.command("status").stdout
    assert "\x1b" not in shown
    assert shown.splitlines()[1].split()[:3] == ["llama", "training", "51/900"]
    assert f"{llama['incidents'][0]}  llama: The loss is NaN" in shown
    assert "quiet: no progress is recognised" in shown
    assert f"running on {socket.gethostname()}, as process {watching.process.pid}" in shown


def test_it_works_with_the_daemon_down_and_says_so(watching):
    watching.kill()
    shown = watching.command("status")
    assert (shown.returncode, "llama" in shown.stdout, "The daemon is not running" in shown.stdout) == (0, True, True)
    assert "not running" in watching.command("status", "--json").stderr


def test_from_another_node_it_says_where_the_daemon_runs_and_notices_an_older_one(watching):
    watching.stop()
    publish(watching.state, replace(read_status(watching.state)[0], host="login2", version="0.9"))
    (watching.state / "holder.json").write_text(json.dumps({"host": "login2", "pid": 4242}))
    shown = watching.command("status").stdout
    assert "running on login2 (not this node)" in shown
    assert "It is version 0.9" in shown


def test_before_any_daemon_it_says_so_and_creates_nothing(daemon):
    assert "not running" in daemon.command("status").stdout
    assert not daemon.state.exists()


def test_it_says_when_a_running_daemon_has_stopped_refreshing_the_status(watching):
    watching.process.send_signal(signal.SIGSTOP)
    os.utime(watching.state / "status", (time.time() - 50,) * 2)
    shown = watching.command("status").stdout
    assert ("it hangs, or its disk is full" in shown, "up to date" in shown) == (True, False)


def test_it_works_while_the_config_is_broken(watching):
    watching.config.write_text("state_dir: 'state'  # here\nwatch: [\n")
    assert len(watching.runs()) == 2


def status_of(*runs):
    return StatusView(
        Status(version="1", host="login1", pid=1, written_at=0, clock=0, runs=list(runs)), 0, False, Path()
    )


@pytest.mark.parametrize("width", [45, 80])
def test_a_narrow_terminal_cuts_no_name_state_or_step(width):
    name = "llama3-70b-sft-lr2e-5-bs128-seed0"
    run = Overview(key="k", run=name, state="training", step=53, total=100000, loss=2.5, losses=[3, 2.5], eta_s=9000)
    lines = page(status_of(run), width, show_all=False).plain.splitlines()
    assert lines[:2] == [f"{name}  training", "  step 53/100000, ETA 2 h 30 min, loss 2.5 █▁"]


def test_runs_that_are_over_come_last_and_do_not_bury_the_rest():
    over = [Overview(key=str(n), run=f"old{n}", state="crashed", heard_at=n) for n in range(100)]
    view = status_of(*over, Overview(key="z", run="zebra", state="training"))
    lines = page(view, 200, show_all=False).plain.splitlines()
    assert [line.split()[0] for line in lines[1:3]] == ["zebra", "old99"]
    assert "and 85 more that are over: see --all" in lines
    assert "old0 " in page(view, 200, show_all=True).plain
