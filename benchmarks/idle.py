"""The daemon beside mtail on logs that do not grow, in the steady state after its first read.

Both run at once and are timed over the same windows. The logs changed an hour ago and their runs have not ended, so
the daemon polls them at its fastest pace.
"""

import statistics
import time
from collections.abc import Iterator

from benchmarks import mtail, product
from benchmarks.bench import Bench, expect, note
from benchmarks.processes import Running, Usage, usage_of
from benchmarks.verdicts import AtMost, Figure
from benchmarks.workloads import append, write_runs

_CPU = AtMost("1,000 quiet logs: CPU against mtail", "{:.3f}x", must=0.1, aim=0.03)
_MEMORY = AtMost("1,000 quiet logs: memory", "{:.1f} MiB", must=60, aim=45)
_DESCRIPTORS = AtMost("1,000 quiet logs: descriptors", "{:.0f}", must=50)
_CPU_AMONG_OLD = AtMost("10,000 old logs as well: CPU against mtail on the 1,000", "{:.3f}x", must=1 / 2, aim=1 / 10)

_QUIET_LOGS = 1_000
_OLD_LOGS = 10_000
_OTHER_LOGS_WAIT_S = 5.0  # for the first read to be judged and stored


def measure(bench: Bench) -> Iterator[Figure]:
    cpu_ratio, usage = _idle(bench)
    yield Figure(_CPU, cpu_ratio)
    yield Figure(_MEMORY, usage.rss_mib)
    yield Figure(_DESCRIPTORS, usage.descriptors)


def measure_among_old_logs(bench: Bench) -> Iterator[Figure]:
    """They match the daemon's glob, but not mtail's."""
    write_runs(bench.folder / product.LOGS / "archive", _OLD_LOGS, steps=10, age_s=30 * 86400)
    cpu_ratio, _ = _idle(bench)
    yield Figure(_CPU_AMONG_OLD, cpu_ratio)


def _idle(bench: Bench) -> tuple[float, Usage]:
    recent = bench.folder / product.LOGS / "recent"
    runs = write_runs(recent, _QUIET_LOGS, steps=200, age_s=3600)
    with product.daemon(bench) as daemon, mtail.following(bench, f"{recent}/*/*.out") as baseline:
        daemon.wait_until_read(runs)
        baseline.process.wait_until(lambda: baseline.total("process_open_fds") > len(runs), "mtail to open every log")
        time.sleep(_OTHER_LOGS_WAIT_S)
        ratios = [_cpu_ratio(daemon.process, baseline.process, bench.scale.window_s) for _ in range(bench.scale.pairs)]
        usage = usage_of(daemon.process.pid)
        for name, used in (("daemon", usage), ("mtail", usage_of(baseline.process.pid))):
            note(f"  {name}: {used.rss_mib:.1f} MiB, {used.threads} threads, {used.descriptors} descriptors")
        expect("the alerts", product.alerts(bench.folder), [])

        for path, training in runs.items():  # to prove that both were watching all along
            append(path, training.report())
        daemon.wait_until_read(runs)
        baseline.process.wait_until(lambda: baseline.total("reports") == len(runs), "mtail to count the new lines")
    return statistics.median(ratios), usage


def _cpu_ratio(daemon: Running, baseline: Running, window_s: float) -> float:
    daemon_before, baseline_before = daemon.cpu_s, baseline.cpu_s
    time.sleep(window_s)
    daemon_s, baseline_s = daemon.cpu_s - daemon_before, baseline.cpu_s - baseline_before
    note(f"  of a core, daemon / mtail: {daemon_s / window_s:.2%} / {baseline_s / window_s:.2%}")
    return daemon_s / baseline_s
