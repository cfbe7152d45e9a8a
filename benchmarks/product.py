"""alerter as a user runs it, with every built-in rule on and a Slack sink."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from alerter.store.status import read_status
from benchmarks import processes, webhook
from benchmarks.bench import Bench, expect
from benchmarks.workloads import Training, Workload

_ALERTER = ["-P", "-m", "alerter"]
_AUDIT = "alerts.jsonl"
_FIRST_SCAN_S = 1.0
STATE = "state"
LOGS = "logs"


@dataclass(frozen=True)
class Daemon:
    process: processes.Running
    folder: Path
    slack: webhook.Webhook

    def wait_until_read(self, runs: Mapping[Path, Training]) -> None:
        wanted = {str(path): training.step for path, training in runs.items()}
        self.process.wait_until(lambda: self.steps() == wanted, "every log to be read to its last step")

    def wait_for_first_scan(self) -> None:
        """A log that is there for the first scan is history, whose incidents are not told."""
        self.process.wait_until((self.folder / STATE / "status").exists, "the daemon to start")
        time.sleep(_FIRST_SCAN_S)

    def steps(self) -> dict[str | None, int | None]:
        """By log, as `alerter status` would show them."""
        status, _ = read_status(self.folder / STATE) or (None, 0)
        return {run.file: run.step for run in status.runs} if status else {}

    def open_rules(self) -> list[str]:
        status, _ = read_status(self.folder / STATE) or (None, 0)
        return sorted(incident.rule for incident in status.incidents.values()) if status else []


def replay(bench: Bench, workload: Workload, log: Path) -> processes.Finished:
    finished = processes.run([bench.python, *_ALERTER, "replay", "--json", log], bench.environment)
    found = sorted((incident["rule"], incident["line"]) for incident in map(json.loads, finished.output.splitlines()))
    expect(f"the incidents in {log.name}", found, [("crash", workload.lines), ("non_finite", workload.lines - 1)])
    return finished


@contextmanager
def daemon(bench: Bench, **keys: object) -> Iterator[Daemon]:
    with webhook.serving() as slack:
        command: list[str | Path] = [bench.python, *_ALERTER, "run", "--config", configure(bench.folder, slack, **keys)]
        with processes.running(command, bench.environment) as process:
            yield Daemon(process, bench.folder, slack)


def configure(folder: Path, slack: webhook.Webhook, **keys: object) -> Path:
    """Write a config that watches the logs in `folder`, keeps its state there, and records every alert there."""
    config = {
        "state_dir": STATE,
        "watch": [f"{LOGS}/**/*.out"],
        "sinks": {"audit": {"type": "jsonl", "path": _AUDIT}, "slack": slack.sink},
    }
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump(config | keys))
    return path


def count_alerts(folder: Path) -> int:
    """Of any kind. This is cheap enough to ask often."""
    return (folder / _AUDIT).read_bytes().count(b"\n") if (folder / _AUDIT).exists() else 0


def alerts(folder: Path) -> list[dict[str, Any]]:
    """The openings that were recorded."""
    lines = (folder / _AUDIT).read_text().split("\n")[:-1] if (folder / _AUDIT).exists() else []
    return [alert for alert in map(json.loads, lines) if alert["event"] == "opened"]
