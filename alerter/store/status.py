"""The status file: what the daemon last knew, for commands on any node. `lock.holder` says whether it still runs."""

import os
from pathlib import Path

import msgspec

from alerter.model import Related
from alerter.monitor.overview import Overview
from alerter.store.folder import write_atomically


class SinkStatus(msgspec.Struct, frozen=True):
    name: str
    queued: int
    failing: str | None


class DaemonHealth(msgspec.Struct, frozen=True, kw_only=True):
    lag_bytes: int = 0
    unreadable: dict[str, str] = {}  # a file or root -> why
    sinks: list[SinkStatus] = []
    problems: list[str] = []  # summaries of the other open `daemon_health` incidents


class Status(msgspec.Struct, frozen=True, kw_only=True):
    version: str
    host: str
    pid: int
    written_at: float  # seconds since the epoch
    clock: float  # the daemon's own clock at that moment, which the runs' times are on
    runs: list[Overview] = []
    incidents: dict[str, Related] = {}  # the open ones, by id
    health: DaemonHealth = DaemonHealth()


def publish(state_dir: Path, status: Status) -> None:
    write_atomically(state_dir / "status", msgspec.msgpack.encode(status))


def touch_status(state_dir: Path) -> None:
    """Mark the status as still current, without writing it again."""
    os.utime(state_dir / "status")


def read_status(state_dir: Path) -> tuple[Status, float] | None:
    """The status, and when it was last written or touched."""
    try:
        with open(state_dir / "status", "rb") as file:
            return msgspec.msgpack.decode(file.read(), type=Status), os.fstat(file.fileno()).st_mtime
    except (OSError, msgspec.DecodeError):
        return None
