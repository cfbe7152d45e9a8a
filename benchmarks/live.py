"""The daemon on 1,000 runs that each print a report every second, spread evenly over that second."""

import time
from collections.abc import Iterator

from benchmarks import product
from benchmarks.bench import Bench, expect, note
from benchmarks.processes import usage_of
from benchmarks.verdicts import AtMost, Figure
from benchmarks.workloads import train, write_runs

_CPU = AtMost("1,000 live runs: CPU, of one core", "{:.1%}", must=0.20, aim=0.10)
_MEMORY = AtMost("1,000 live runs: peak memory", "{:.0f} MiB", must=200, aim=120)

_RUNS = 1_000
_EARLIER_STEPS = 1_000  # so that the rules are past their warm-up, with their windows full
_WARM_UP_S = 10.0
_WINDOWS = 3  # the daemon's periodic saves must fall within the measurement
_MAX_LAG_S = 15.0  # a poll and a status take less; a daemon that is further behind has put work off


def measure(bench: Bench) -> Iterator[Figure]:
    steps = round(_EARLIER_STEPS * bench.scale.log_size)
    runs = write_runs(bench.folder / product.LOGS, _RUNS, steps=steps, age_s=3600)
    with product.daemon(bench) as daemon:
        daemon.wait_until_read(runs)
        train(runs, _WARM_UP_S)
        cpu_before, began = daemon.process.cpu_s, time.monotonic()
        train(runs, _WINDOWS * bench.scale.window_s)
        cpu_s, ended = daemon.process.cpu_s - cpu_before, time.monotonic()
        daemon.wait_until_read(runs)
        lag_s = time.monotonic() - ended
        note(f"  {cpu_s:.2f} s of CPU in {ended - began:.0f} s; the status showed the last steps {lag_s:.1f} s later")
        expect("whether it kept up", lag_s < _MAX_LAG_S, True)
        expect("the alerts", product.alerts(bench.folder), [])
        usage = usage_of(daemon.process.pid)
    yield Figure(_CPU, cpu_s / (ended - began))
    yield Figure(_MEMORY, usage.peak_rss_mib)
