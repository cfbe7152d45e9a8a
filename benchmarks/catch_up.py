"""The daemon beside `alerter replay`, on a log that is there when it starts. Its start counts against it."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import product
from benchmarks.bench import Bench, expect
from benchmarks.processes import median_ratio
from benchmarks.verdicts import AtLeast, Figure
from benchmarks.workloads import DENSE, NOISY, Workload

_TARGETS = {
    NOISY: AtLeast("catching up, noisy log: speed against replay", "{:.2f}x", must=0.7, aim=1),
    DENSE: AtLeast("catching up, dense log: speed against replay", "{:.2f}x", must=0.7, aim=1),
}


def measure(bench: Bench) -> Iterator[Figure]:
    for workload, target in _TARGETS.items():
        yield Figure(target, _speed(bench, workload.scaled(bench.scale.log_size)))


def _speed(bench: Bench, workload: Workload) -> float:
    log = workload.write(bench.folder)
    return median_ratio(
        f"{workload.lines:,} {workload.name} lines, replay / daemon",
        lambda: product.replay(bench, workload, log).cpu_s,
        lambda: _daemon_cpu_s(bench, workload, log),
        bench.scale.pairs,
    )


def _daemon_cpu_s(bench: Bench, workload: Workload, log: Path) -> float:
    """Until its status shows the crash on the last line."""
    bench = bench.afresh()
    watched = bench.folder / product.LOGS / "run.out"
    watched.parent.mkdir()
    with product.daemon(bench) as daemon:
        daemon.wait_for_first_scan()
        watched.hardlink_to(log)
        daemon.process.wait_until(lambda: "crash" in daemon.open_rules(), "the crash")
        cpu_s = daemon.process.cpu_s
        expect("the last step", daemon.steps(), {str(watched): workload.steps})
        expect("the open incidents", daemon.open_rules(), ["crash", "non_finite"])
    return cpu_s
