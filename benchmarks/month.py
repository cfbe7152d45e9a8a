"""A month of runs coming and going, in virtual time and in a process of its own.

The daemon remembers a run for a week, so by the end of the second it must have levelled off. Two things are meant to
outlast that: the history of incidents, and the position in each log that still exists. So at the end every log is
deleted and the history is left to expire, and then no row at all may remain.
"""

import multiprocessing
import os
import sqlite3
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from alerter.notify import incident_log
from alerter.notify.routing import HEALTH_RULE
from alerter.store.database import FILE_NAME
from benchmarks import product, webhook
from benchmarks.bench import Bench, expect, note
from benchmarks.cluster import TICK_S, TICKS_A_DAY, Cluster, Ending
from benchmarks.processes import Usage, usage_of
from benchmarks.verdicts import AtMost, Figure
from benchmarks.virtual import VirtualDaemon, virtual_daemon

_MEMORY = AtMost("month, week 5 against week 2: memory", "{:.2f}x", must=1.1)
_THREADS = AtMost("month, week 5 against week 2: threads", "{:+.0f}", must=0)
_DESCRIPTORS = AtMost("month, week 5 against week 2: descriptors", "{:+.0f}", must=0)
_DATABASE = AtMost("month, week 5 against week 2: database, but for history", "{:.2f}x", must=1.1)
_LEFT_OVER = AtMost("month: rows left once logs and history have gone", "{:.0f}", must=0)

_WEEKS = 5
_TICKS_AN_HOUR = 3600 // TICK_S
_HISTORY = "incidents"
_OWN = ("daemon", "writer")  # its clock, and one row for each watch


@dataclass(frozen=True)
class _Reading:
    usage: Usage
    file_bytes: int
    rows: dict[str, int]  # by table
    bytes_but_history: int

    def __str__(self) -> str:
        usage, rows = self.usage, ", ".join(f"{count} {table}" for table, count in self.rows.items() if count)
        return (
            f"{usage.rss_mib:.1f} MiB, {usage.threads} threads, {usage.descriptors} descriptors, "
            f"database {self.file_bytes / 2**20:.1f} MiB ({rows or 'empty'})"
        )


def measure(bench: Bench) -> Iterator[Figure]:
    with webhook.serving() as slack, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        config = product.configure(bench.folder, slack, notify_finished=True)
        weeks, end = process.submit(_simulate, bench, config).result()
        note(f"  {slack.posts.qsize():,} messages reached Slack")
    second, last = weeks[1], weeks[-1]
    yield Figure(_MEMORY, last.usage.rss_mib / second.usage.rss_mib)
    yield Figure(_THREADS, last.usage.threads - second.usage.threads)
    yield Figure(_DESCRIPTORS, last.usage.descriptors - second.usage.descriptors)
    yield Figure(_DATABASE, last.bytes_but_history / second.bytes_but_history)
    yield Figure(_LEFT_OVER, sum(end.rows.values()))


def _simulate(bench: Bench, config: Path) -> tuple[list[_Reading], _Reading]:
    environment = bench.environment
    os.environ.clear()
    os.environ.update(environment)
    cluster = Cluster(bench.folder / product.LOGS, bench.scale.runs_a_day)
    with virtual_daemon(config) as daemon:
        weeks = []
        for week in range(1, _WEEKS + 1):
            _live(daemon, cluster, days=7)
            weeks.append(_read(bench))
            note(f"  week {week}, {cluster.submitted:,} runs: {weeks[-1]}")
        cluster.is_open = False
        _live(daemon, cluster, days=2)
        cluster.purge()
        _live(daemon, cluster, days=1)
        daemon.skip(incident_log.KEEP_S)
        _live(daemon, cluster, days=1)
        end = _read(bench)
        note(f"  at the end: {end}")
    _check_alerts(bench, cluster)
    return weeks, end


def _live(daemon: VirtualDaemon, cluster: Cluster, days: int) -> None:
    for tick in range(days * TICKS_A_DAY):
        daemon.skip(TICK_S)
        daemon.work(cluster.tick(daemon.wall()))
        if tick % _TICKS_AN_HOUR == 0:
            daemon.prune()


def _read(bench: Bench) -> _Reading:
    usage, file = usage_of(os.getpid()), bench.folder / product.STATE / FILE_NAME
    rows, sizes = {}, {}
    with closing(sqlite3.connect(file)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT IN (?, ?)", _OWN)
        for (table,) in tables.fetchall():
            query = f"SELECT count(*), total(length(key) + length(value)) FROM {table}"
            rows[table], sizes[table] = database.execute(query).fetchone()
    return _Reading(usage, file.stat().st_size, rows, sum(sizes.values()) - sizes[_HISTORY])


def _check_alerts(bench: Bench, cluster: Cluster) -> None:
    alerts = product.alerts(bench.folder)
    for ending in Ending:
        told = {alert["run"] for alert in alerts if alert["rule"] == ending.value}
        expect(f"the runs that {ending.value} missed", cluster.runs[ending] - told, set())
    expect("the daemon's own troubles", [alert["summary"] for alert in alerts if alert["rule"] == HEALTH_RULE], [])
