"""The real process, on real files."""

import json
import os
import random
import shutil
import signal
import socket
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.daemon.logs import OOM, append, eventually, nan, steps
from tests.daemon.process import ALERTER
from tests.slack_server import SlackServer


def test_with_no_config_a_growing_log_reaches_the_terminal_and_slack(tmp_path, no_slurm):
    append(tmp_path / "logs/llama.out", steps(1, 30))
    with SlackServer() as slack:
        environment = os.environ | {"SLACK_WEBHOOK_URL": slack.webhook_url}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([*ALERTER, "run", "logs/*.out"], cwd=tmp_path, env=environment, **pipes) as process:
            try:
                assert "watching" in process.stderr.readline()
                append(tmp_path / "logs/llama.out", nan(31))
                assert "llama" in slack.wait_for(lambda message: "NaN" in message.text).text
                assert "NaN" in process.stdout.readline()
            finally:
                process.terminate()
            assert process.wait(30) == 0


@pytest.mark.parametrize(
    ("name", "rules"),
    [
        ("torchtune-periodic-stall", ["periodic_stall"]),
        ("deepspeed-overflow-burst", ["loss_scale_overflow"]),
        ("deepspeed-checkpoint-every-step", ["checkpoint_storm"]),
        ("custom-gpt-checkpoints-stop", ["checkpoint_stalled"]),
        ("custom-gpt-healthy", []),
        ("deepspeed-pipeline-healthy", []),
    ],
)
def test_a_reference_log_written_live_gives_what_its_replay_gives(virtual, shared, name, rules):
    virtual.start()
    text = (shared / "logs/reference" / f"{name}.log").read_bytes() + b"\n"
    for start in range(0, len(text), 997):
        virtual.write("job.out", text[start : start + 997])
    opened = [alert for alert in virtual.alerts if alert["event"] == "opened"]
    replayed = map(json.loads, virtual.command("replay", virtual.logs / "job.out", "--json").stdout.splitlines())
    assert [alert["rule"] for alert in opened] == rules
    assert [(a["id"], a["line"]) for a in opened] == [(i["id"], i["line"]) for i in replayed if i["severity"] != "info"]


def test_sigterm_stops_it_cleanly_and_a_restart_repeats_no_alert(daemon):
    daemon.start_and_scan()
    append(daemon.logs / "a.out", steps(1, 30) + nan(31))
    daemon.alert("non_finite")
    assert daemon.stop() == 0
    append(daemon.logs / "a.out", steps(32, 200))
    daemon.start()
    daemon.alert("non_finite", "resolved")
    assert [alert["event"] for alert in daemon.alerts] == ["opened", "resolved"]


def test_a_hundred_kills_over_a_growing_log_give_the_incidents_of_an_undisturbed_run(daemon):
    text = "".join(
        steps(n + 1, n + 150) + steps(n + 151, n + 156, loss=9) + steps(n + 157, n + 1000)
        for n in range(0, 20_000, 1000)
    )
    daemon.configure(rules={"run_stalled": {"enabled": False}}, routes=[{"to": "audit", "min_severity": "info"}])
    daemon.start_and_scan()
    chance, size = random.Random(1), len(text) // 100 + 1
    for start in range(0, len(text), size):
        append(daemon.logs / "a.out", text[start : start + size])
        time.sleep(chance.uniform(0, 0.03))
        daemon.kill()
        daemon.start()
    daemon.read_to(20_000)
    undisturbed = [
        json.loads(line) for line in daemon.command("replay", daemon.logs / "a.out", "--json").stdout.split("\n")[:-1]
    ]
    expected = {(i["id"], i["line"], i["end_line"]) for i in undisturbed}
    assert len(expected) >= 10
    daemon.until(lambda: {(a["id"], a["line"], a["end_line"]) for a in daemon.alerts if a["end_line"]} == expected)
    assert {alert["id"] for alert in daemon.alerts if alert["event"] == "opened"} == {i["id"] for i in undisturbed}


def test_an_alert_waits_in_the_outbox_through_an_outage_and_a_kill(daemon):
    with SlackServer() as slack:
        slack.fail(500, times=float("inf"))
        daemon.configure(sinks={"team": {"type": "slack", "webhook_url": slack.webhook_url}})
        daemon.start_and_scan()
        append(daemon.logs / "a.out", steps(1, 30) + nan(31))
        daemon.until(lambda: slack.requests)
        daemon.kill()
        slack.clear_faults()
        daemon.start()
        slack.wait_for(lambda message: "NaN" in message.text)


def test_a_revoked_token_is_told_through_the_other_sinks_and_a_new_one_is_picked_up_by_a_reload(daemon):
    with SlackServer() as slack:
        team = {"type": "slack", "token": "${BOT_TOKEN}", "channel": slack.channel, "api_url": slack.api_url}
        daemon.configure(sinks={"team": team})
        (daemon.folder / "alerter.env").write_text("BOT_TOKEN=xoxb-revoked-long-ago\n")
        daemon.start_and_scan()
        append(daemon.logs / "a.out", steps(1, 30) + nan(31))
        assert "cannot deliver to team" in daemon.alert("daemon_health")["summary"]
        (daemon.folder / "alerter.env").write_text(f"BOT_TOKEN={slack.token}\n")
        daemon.reload()
        slack.wait_for(lambda message: "NaN" in message.text)
        daemon.stop()
    everything = daemon.said.encode() + b"".join(file.read_bytes() for file in daemon.state.glob("*") if file.is_file())
    assert b"xoxb-" not in everything


def test_a_bad_config_on_sighup_leaves_the_old_one_running(daemon):
    daemon.start_and_scan()
    daemon.config.write_text("rules:\n  loss_spoke: {}\n")
    daemon.reload()
    assert "config.yaml:2: unknown rule 'loss_spoke'" in daemon.alert("daemon_health")["summary"]
    append(daemon.logs / "a.out", steps(1, 30) + nan(31))
    daemon.alert("non_finite")


def test_a_second_daemon_is_refused_naming_the_first(daemon):
    daemon.start()
    second = daemon.command("run")
    assert second.returncode == 1
    assert f"process {daemon.process.pid} on {socket.gethostname()}" in second.stderr


def test_a_corrupt_database_is_set_aside_and_reported(daemon):
    daemon.state.mkdir()
    (daemon.state / "alerter.db").write_bytes(b"not a database" * 500)
    daemon.start_and_scan()
    assert "corrupt" in daemon.alert("daemon_health")["summary"]
    append(daemon.logs / "a.out", OOM)
    daemon.alert("crash")


def test_a_newer_state_is_refused_with_a_message(daemon):
    daemon.state.mkdir()
    with closing(sqlite3.connect(daemon.state / "alerter.db")) as database:
        database.execute("PRAGMA user_version = 99")
    refused = daemon.command("run")
    assert (refused.returncode, "upgrade alerter" in refused.stderr, "Traceback" in refused.stderr) == (1, True, False)


def test_a_missing_log_is_named_and_waited_for(daemon):
    daemon.configure(watch=["logs/*.out", "later/train.log"])
    daemon.start_and_scan()
    daemon.until(lambda: "later" in daemon.said.partition("\n")[2])
    append(daemon.logs / "a.out", OOM)
    daemon.alert("crash")


def test_the_watchdog_is_fed_only_while_the_core_turns(daemon, tmp_path):
    (tmp_path / "hang.py").write_text(
        "import pathlib, time\n"
        "from alerter.plugin import Rule\n"
        "class Hang(Rule):\n"
        "    name = 'hang'\n"
        "    def on_sample(self, sample, run):\n"
        "        pathlib.Path(__file__).with_name('hung').touch()\n"
        "        time.sleep(600)\n"
    )
    daemon.configure(plugins=["hang.py"])
    address = f"alerter-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" + address)
        systemd.settimeout(60)
        daemon.start(env=os.environ | {"NOTIFY_SOCKET": "@" + address, "WATCHDOG_USEC": "300000"})
        assert systemd.recv(999).startswith(b"READY=1")
        assert [systemd.recv(999) for _ in range(2)] == [b"WATCHDOG=1"] * 2
        append(daemon.logs / "a.out", steps(1, 3))
        daemon.until((tmp_path / "hung").exists)
        systemd.settimeout(2.5)
        with pytest.raises(TimeoutError):
            [systemd.recv(999) for _ in range(20)]  # those that were queued, and then silence


def test_the_heartbeat_pings_again_and_again(daemon):
    pings = []

    class DeadMan(BaseHTTPRequestHandler):
        def do_GET(self):
            pings.append(self.path)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), DeadMan) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        daemon.configure(heartbeat={"url": f"http://127.0.0.1:{server.server_port}/ping/abc", "every": "1s"})
        daemon.start()
        eventually(lambda: pings[:2] == ["/ping/abc"] * 2)
        server.shutdown()


def test_commands_steer_the_daemon_through_the_state_directory(daemon):
    daemon.configure(sinks={"terminal": {"type": "console"}})
    daemon.start_and_scan()
    assert daemon.command("silence", "--run", "hushed", "--forever").returncode == 0
    append(daemon.logs / "hushed.out", steps(1, 30) + nan(31))
    append(daemon.logs / "slow.out", steps(1, 200) + steps(201, 400, speed=4000))
    dip, silenced = daemon.alert("throughput_dip"), daemon.alert("non_finite")
    assert daemon.command("accept", dip["id"][:6]).returncode == 0
    daemon.alert("throughput_dip", "resolved")
    assert "silenced" in daemon.command("history", silenced["id"]).stdout
    assert "hushed" not in daemon.said


def test_ctrl_c_stops_it_cleanly(daemon):
    daemon.start()
    daemon.process.send_signal(signal.SIGINT)
    assert daemon.process.wait(30) == 0
    assert "Traceback" not in daemon.said


def test_a_state_directory_that_is_deleted_is_made_again(daemon):
    daemon.start_and_scan()
    shutil.rmtree(daemon.state.rename(daemon.folder / "deleted"))  # in one go, while the daemon writes there
    append(daemon.logs / "a.out", OOM)
    crash = daemon.alert("crash")
    daemon.until(lambda: crash["id"] in daemon.command("history").stdout)
    daemon.until(lambda: "is running" in daemon.command("status").stdout)


def test_a_second_daemon_is_refused_even_after_the_state_directory_was_deleted(daemon):
    daemon.start_and_scan()
    shutil.rmtree(daemon.state.rename(daemon.folder / "deleted"))
    second = daemon.command("run")
    assert (second.returncode, f"process {daemon.process.pid} on" in second.stderr) == (1, True)


@pytest.mark.parametrize("is_read", [True, False], ids=["paused", "gone"])
def test_a_standard_error_that_takes_nothing_holds_up_neither_alerts_nor_the_stop(daemon, is_read):
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with suppress(BlockingIOError):
        while True:
            os.write(writer, b"x")
    os.set_blocking(writer, True)
    if not is_read:
        os.close(reader)
    append(daemon.logs / "a.out", steps(1, 50) + nan(51))
    daemon.process = subprocess.Popen([*ALERTER, "run", "-c", daemon.config], stderr=writer)
    daemon.alert("non_finite")
    assert daemon.stop() == 0
    for descriptor in (reader, writer) if is_read else (writer,):
        os.close(descriptor)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give the state to another user")
def test_root_is_told_to_ask_as_the_user_whose_state_it_is(daemon):
    daemon.state.mkdir()
    os.chown(daemon.state, 4242, 4242)
    refused = daemon.command("silence", "--rule", "crash", "--forever")
    assert (refused.returncode, "sudo -u '#4242'" in refused.stderr) == (1, True)
    assert not (daemon.state / "requests").exists()
