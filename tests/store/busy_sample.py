"""The state of a busy daemon, left by a released build, and the logs that go with it.

    python -m tests.store.busy_sample PATH/TO/alerter NAME

leaves `NAME.db.xz` beside this file. It works in /srv/train, which must not exist, since that path is stored.
"""

import lzma
import math
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import msgspec
import yaml

from tests.daemon.logs import TRACEBACK, append, eventually, nan, sent, steps
from tests.slack_server import SlackServer

FOLDER = Path("/srv/train")
FULL_OUTBOX = 5000
LOGS = {
    "logs/spike.out": steps(1, 300) + steps(301, 306, loss=9),
    "logs/slow.out": steps(1, 200) + steps(201, 400, speed=4000),
    "logs/hushed.out": steps(1, 30) + nan(31),
    "logs/died.out": steps(1, 50) + TRACEBACK + "srun: error: gpu07: task 0: Exited with exit code 1\n",
    "logs/healed.out": steps(1, 30) + nan(31) + steps(32, 300),
    "hung/hung.out": steps(1, 50),
}
OPEN = {"spike": "loss_spike", "slow": "throughput_dip", "hushed": "non_finite", "died": "crash", "hung": "run_stalled"}


def config(slack):
    """The sink `held` fails while its path is a folder. It alone hears of the runs that fill its outbox."""
    return {
        "state_dir": "state",
        "watch": [
            {"path": "logs/*.out", "rules": {"run_stalled": {"after": "30d"}}},
            {"path": "hung/*.out", "rules": {"run_stalled": {"after": "2s"}}},
            {"path": "flood/*.out", "rules": {"run_stalled": {"enabled": False}}},
        ],
        "sinks": {
            "team": {"type": "slack", "token": slack.token, "channel": slack.channel, "api_url": slack.api_url},
            "audit": {"type": "jsonl", "path": "alerts.jsonl"},
            "held": {"type": "jsonl", "path": "held.jsonl"},
        },
        "routes": [
            {"to": ["team", "audit"], "paths": ["logs/*.out", "hung/*.out"]},
            {"to": "held", "paths": ["flood/*.out"]},
            {"to": "audit", "rules": ["daemon_health"], "min_severity": "critical"},
        ],
    }


def rows(file, table):
    with closing(sqlite3.connect(file, timeout=30)) as database:
        return {
            key.decode(): msgspec.msgpack.decode(value) for key, value in database.execute(f"SELECT * FROM {table}")
        }


def _play(alerter, slack):
    database = FOLDER / "state/alerter.db"

    def command(*arguments):
        subprocess.run([alerter, *arguments, "-c", FOLDER / "config.yaml"], check=True)

    eventually(lambda: (FOLDER / "state/status").exists() and len(rows(database, "daemon")) > 4)
    command("silence", "--run", "hushed", "--forever")
    for name, text in LOGS.items():
        append(FOLDER / name, text)
        run = Path(name).stem
        eventually(lambda run=run: any(alert["run"] == run for alert in sent(FOLDER / "alerts.jsonl")), 300)
        eventually(lambda: not rows(database, "outbox"))
    command("ack", next(alert["id"] for alert in sent(FOLDER / "alerts.jsonl") if alert["rule"] == "crash"))
    for number in range(math.ceil(FULL_OUTBOX / 2)):
        append(FOLDER / f"flood/{number}.out", steps(1, 3) + nan(4) + steps(5, 120))
    eventually(lambda: len(rows(database, "outbox")) >= FULL_OUTBOX, 300, lambda: time.sleep(2))
    time.sleep(5)


def _forget_the_floods_runs(database):
    """As the daemon does when their logs have been deleted, which takes five minutes."""
    with closing(sqlite3.connect(database)) as connection:
        with connection:
            for table in ("files", "runs", "snapshots"):
                connection.execute(f"DELETE FROM {table} WHERE CAST(key AS TEXT) LIKE '%/flood/%'")
        connection.execute("VACUUM")


def main(alerter, name):
    for folder in ("held.jsonl", "logs", "hung", "flood"):
        (FOLDER / folder).mkdir(parents=True)
    with SlackServer() as slack:
        (FOLDER / "config.yaml").write_text(yaml.safe_dump(config(slack)))
        environment = {"HOME": str(FOLDER), "PATH": os.devnull}
        with subprocess.Popen([alerter, "run", "-c", FOLDER / "config.yaml"], env=environment, cwd=FOLDER) as daemon:
            try:
                _play(alerter, slack)
            finally:
                daemon.terminate()
    _forget_the_floods_runs(database := FOLDER / "state/alerter.db")
    Path(__file__).with_name(f"{name}.db.xz").write_bytes(lzma.compress(database.read_bytes(), preset=9))


if __name__ == "__main__":
    FOLDER.mkdir()
    try:
        main(*sys.argv[1:])
    finally:
        shutil.rmtree(FOLDER)
