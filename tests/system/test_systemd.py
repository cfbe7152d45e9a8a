"""The service under a real user manager. The test runs this file again as a program, as `nobody` inside the rig."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import alerter
from tests.daemon.logs import OOM, append, eventually, nan, steps
from tests.daemon.process import ALERTER
from tests.slack_server import SlackServer

ROOT = Path(__file__).parents[2]

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for private namespaces"),
    pytest.mark.skipif(not all(map(shutil.which, ("systemctl", "ip"))), reason="needs systemd and iproute2"),
]


def test_the_service_from_its_installation_to_its_removal():
    folders = {ROOT, Path(alerter.__file__).parents[1], Path(sys.prefix), Path(sys.base_prefix)}
    environment = os.environ | {"READABLE": ":".join(map(str, sorted(folders)))}
    command = [ROOT / "tests/rigs/systemd_user.sh", sys.executable, "-m", "tests.system.test_systemd"]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, ["all held"]), done.stdout + done.stderr


@pytest.mark.parametrize("scope", ["user", "system"])
def test_systemd_finds_no_fault_in_the_shipped_units(scope, tmp_path):
    text = (ROOT / "systemd" / scope / "alerter.service").read_text()
    unit = tmp_path / "alerter.service"
    unit.write_text(text.replace("%h/.local/bin/alerter", "/bin/true").replace("/usr/local/bin/alerter", "/bin/true"))
    environment = os.environ | {"XDG_RUNTIME_DIR": str(tmp_path)}
    done = subprocess.run(["systemd-analyze", f"--{scope}", "verify", unit], env=environment, capture_output=True)
    assert (done.returncode, b"alerter.service" in done.stdout + done.stderr) == (0, False), done.stderr


def command(*arguments, **environment):
    return subprocess.run([*ALERTER, *arguments], env=os.environ | environment, capture_output=True, text=True)


def systemctl(*arguments):
    return subprocess.run(["systemctl", "--user", *arguments], capture_output=True, text=True)


def shown(name):
    return systemctl("show", "alerter", "--value", "--property", name).stdout.strip()


def comes_back_after(signal_number):
    pid = shown("MainPID")
    os.kill(int(pid), signal_number)
    eventually(lambda: shown("MainPID") not in (pid, "0") and shown("ActiveState") == "active", 120)


def installs(home, slack):
    secret = {"SLACK_WEBHOOK_URL": slack.webhook_url}
    assert command("init", f"{home}/logs/*.out", **secret).returncode == 0
    installed = command("service", "install", **secret)
    assert f"is running on {socket.gethostname()}, as process {shown('MainPID')}" in installed.stdout, installed
    assert "loginctl enable-linger" in installed.stderr
    assert (home / ".config/alerter/alerter.env").stat().st_mode & 0o777 == 0o600
    assert (shown("Type"), shown("UnitFileState")) == ("notify", "enabled")
    assert command("test-sink").returncode == 0, "commands read the environment file too"
    assert command("service", "install").returncode == 0, "installing again is fine"


def delivers_and_reloads(home, slack):
    append(home / "logs/first.out", steps(1, 30) + nan(31))
    slack.wait_for(lambda message: "first" in message.text and "NaN" in message.text)
    pid = shown("MainPID")
    assert systemctl("reload", "alerter").returncode == 0
    eventually(lambda: "reloaded the config" in command("service", "logs").stdout)
    assert shown("MainPID") == pid


def takes_an_exported_secret_and_logs_none(home, slack):
    file = home / ".config/alerter/alerter.env"
    file.write_text(file.read_text().replace("SLACK_WEBHOOK_URL=", "export SLACK_WEBHOOK_URL="))
    assert systemctl("reload", "alerter").returncode == systemctl("restart", "alerter").returncode == 0
    append(home / "logs/exported.out", OOM)
    slack.wait_for(lambda message: "exported" in message.text)
    assert slack.webhook_url not in command("service", "logs", "-n", "1000").stdout


def survives(home, slack):
    comes_back_after(signal.SIGKILL)
    append(home / ".config/systemd/user/alerter.service.d/quick.conf", "[Service]\nWatchdogSec=8\n")
    systemctl("daemon-reload")
    assert command("service", "restart").returncode == 0
    restarts = shown("NRestarts")
    time.sleep(12)
    assert shown("NRestarts") == restarts, "a healthy daemon feeds the watchdog"
    comes_back_after(signal.SIGSTOP)
    append(home / "logs/second.out", OOM)
    slack.wait_for(lambda message: "second" in message.text)
    assert sum("first" in message.text for message in slack.messages) == 1


def refuses_a_bad_config(home):
    config = home / ".config/alerter/config.yaml"
    good = config.read_text()
    config.write_text("wach: []\n")
    assert systemctl("reload", "alerter").returncode != 0
    assert (command("service", "restart").returncode, shown("ActiveState")) == (78, "active")
    systemctl("restart", "alerter")
    time.sleep(8)  # past RestartSec
    assert (shown("ActiveState"), shown("ExecMainStatus"), shown("NRestarts")) == ("failed", "78", "0")
    assert "its config is bad" in command("service", "status").stderr
    config.write_text(good)
    assert command("service", "restart").returncode == 0


def stays_on_its_host_and_uninstalls(home):
    unit = home / ".config/systemd/user/alerter.service"
    here = unit.read_text()
    unit.write_text(here.replace(f"ConditionHost={socket.gethostname()}", "ConditionHost=login2"))
    systemctl("daemon-reload")
    systemctl("restart", "alerter")
    assert (shown("ActiveState"), shown("Result")) == ("inactive", "success")
    assert "pinned to login2" in command("service", "status").stderr
    assert command("service", "install").returncode == 0
    assert command("service", "uninstall").returncode == 0
    assert (unit.exists(), shown("ActiveState")) == (False, "inactive")
    assert "not running" in command("status").stdout


if __name__ == "__main__":
    with SlackServer() as server:
        (Path.home() / "logs").mkdir()
        installs(Path.home(), server)
        delivers_and_reloads(Path.home(), server)
        takes_an_exported_secret_and_logs_none(Path.home(), server)
        survives(Path.home(), server)
        refuses_a_bad_config(Path.home())
        stays_on_its_host_and_uninstalls(Path.home())
    print("all held")
