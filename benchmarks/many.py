"""The daemon on nearly as many live runs as it will follow: its memory, and how long it takes to stop."""

from collections.abc import Iterator

from benchmarks import product
from benchmarks.bench import Bench, expect, note
from benchmarks.processes import usage_of
from benchmarks.verdicts import AtMost, Figure
from benchmarks.workloads import train, write_runs

_STOP = AtMost("9,900 live runs: from SIGTERM to the exit", "{:.1f} s", must=5, aim=2)
_MEMORY = AtMost("9,900 live runs: peak memory", "{:.0f} MiB", must=300, aim=150)

_RUNS = 9_900
_EARLIER_STEPS = 100
_REPORT_EVERY_S = 10.0


def measure(bench: Bench) -> Iterator[Figure]:
    runs = write_runs(bench.folder / product.LOGS, round(_RUNS * bench.scale.crowd), steps=_EARLIER_STEPS, age_s=3600)
    with product.daemon(bench) as daemon:
        daemon.wait_until_read(runs)
        train(runs, _REPORT_EVERY_S, every_s=_REPORT_EVERY_S)
        daemon.wait_until_read(runs)
        cpu_before, seconds = daemon.process.cpu_s, 2 * bench.scale.window_s  # which spans a periodic save
        train(runs, seconds, every_s=_REPORT_EVERY_S)
        usage = usage_of(daemon.process.pid)
        note(f"  {len(runs):,} runs: {(daemon.process.cpu_s - cpu_before) / seconds:.0%} of a core")
        stop_s = daemon.process.stop()
    with product.daemon(bench) as daemon:  # to prove that nothing was lost in the hurry
        train(runs, _REPORT_EVERY_S, every_s=_REPORT_EVERY_S)
        daemon.wait_until_read(runs)
    expect("the alerts", product.alerts(bench.folder), [])
    yield Figure(_STOP, stop_s)
    yield Figure(_MEMORY, usage.peak_rss_mib)
