"""The daemon on a group of live runs that all die at once, as when a file system fails under a sweep."""

import time
from collections.abc import Iterator

from benchmarks import product
from benchmarks.bench import Bench, expect
from benchmarks.processes import median_ratio
from benchmarks.verdicts import AtMost, Figure
from benchmarks.workloads import OUT_OF_MEMORY, append, write_runs

_CPU = AtMost("CPU for each dead run of a group, at 4,000 against 500", "{:.2f}x", must=1.2, aim=1)

_LARGE, _SMALL = 4_000, 500
_LAST_MESSAGE_S = 2.0  # for Slack, which takes one a second, to hear of the last deaths


def measure(bench: Bench) -> Iterator[Figure]:
    large, small = (round(size * bench.scale.crowd) for size in (_LARGE, _SMALL))
    ratio = median_ratio(
        f"for 1,000 dead runs, of {large:,} / of {small:,}",
        lambda: 1000 * _cpu_s(bench.afresh(), large) / large,
        lambda: 1000 * _cpu_s(bench.afresh(), small) / small,
        min(3, bench.scale.pairs),
    )
    yield Figure(_CPU, ratio)


def _cpu_s(bench: Bench, size: int) -> float:
    """From the first death until the `jsonl` sink has every one."""
    runs = write_runs(bench.folder / product.LOGS, size, steps=20, age_s=60)
    with product.daemon(bench, watch=[{"path": f"{product.LOGS}/**/*.out", "group": "sweep"}]) as daemon:
        daemon.wait_until_read(runs)
        for path, training in runs.items():
            append(path, training.report())
        daemon.wait_until_read(runs)
        cpu_before = daemon.process.cpu_s
        for path in runs:
            append(path, OUT_OF_MEMORY)
        daemon.process.wait_until(lambda: product.count_alerts(bench.folder) >= size, "every crash")
        time.sleep(_LAST_MESSAGE_S)
        cpu_s = daemon.process.cpu_s - cpu_before
        expect("the alerts", [alert["rule"] for alert in product.alerts(bench.folder)], ["crash"] * size)
        expect("whether Slack heard", daemon.slack.posts.empty(), False)
    return cpu_s
