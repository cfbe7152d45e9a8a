"""The real `alerter run`, as a process."""

import json
import signal
import subprocess
import sys

import yaml

from alerter.store import read_table
from tests.daemon.logs import eventually, sent

ALERTER = [sys.executable, "-m", "alerter"]


class DaemonProcess:
    """It watches `logs/*.out` in its folder, and sends everything to `alerts.jsonl`."""

    def __init__(self, folder):
        self.folder = folder
        self.logs = folder / "logs"
        self.logs.mkdir(exist_ok=True)
        self.config = folder / "config.yaml"
        self.state = folder / "state"
        self.process = None
        self.configure()

    def configure(self, **keys):
        sinks = {"audit": {"type": "jsonl", "path": "alerts.jsonl"}} | keys.pop("sinks", {})
        self.config.write_text(yaml.safe_dump({"state_dir": "state", "watch": ["logs/*.out"], "sinks": sinks} | keys))

    def start(self, *, wait=True, **popen):
        started = self.said.count("watching")
        with (self.folder / "said").open("ab") as said:
            self.process = subprocess.Popen([*ALERTER, "run", "-c", self.config], stdout=said, stderr=said, **popen)
        if wait:
            self.until(lambda: self.said.count("watching") > started)

    def start_and_scan(self):
        """From when this returns, a new log is not history."""
        self.start()
        self.until(self._has_scanned)

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def reload(self):
        self.process.send_signal(signal.SIGHUP)

    def until(self, condition):
        def checked():
            assert self.process.poll() is None, self.said
            return condition()

        return eventually(checked)

    def alert(self, rule, event="opened"):
        return self.until(lambda: next((a for a in self.alerts if (a["rule"], a["event"]) == (rule, event)), None))

    def read_to(self, step):
        self.until(lambda: any(run["step"] == step for run in self.runs()))

    def command(self, *arguments):
        return subprocess.run([*ALERTER, *arguments, "-c", self.config], capture_output=True, text=True, check=False)

    def runs(self):
        return [json.loads(line) for line in self.command("status", "--json").stdout.splitlines()]

    @property
    def alerts(self):
        return sent(self.folder / "alerts.jsonl")

    @property
    def said(self):
        return (self.folder / "said").read_text() if (self.folder / "said").exists() else ""

    def _has_scanned(self):
        return any(key.startswith("scanned") for key, _ in read_table(self.state, "daemon", float))
