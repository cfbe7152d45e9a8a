"""`alerter replay` beside mtail, on the same log; and beside itself, on reports with hex and with decimal ids."""

from collections.abc import Callable, Iterator

from benchmarks import mtail, product
from benchmarks.bench import Bench
from benchmarks.processes import median_ratio
from benchmarks.verdicts import AtLeast, AtMost, Figure
from benchmarks.workloads import DECIMAL_IDS, DENSE, HEX_IDS, NOISY, Workload

_TARGETS = {
    NOISY: AtLeast("replay, noisy log: speed against mtail", "{:.1f}x", must=8, aim=20),
    DENSE: AtLeast("replay, dense log: speed against mtail", "{:.2f}x", must=0.6, aim=1.5),
}
_HEX = AtMost("replay, a hex id in each report: CPU against a decimal one", "{:.2f}x", must=2, aim=1)


def measure(bench: Bench) -> Iterator[Figure]:
    for workload, target in _TARGETS.items():
        yield Figure(target, _speed(bench, workload.scaled(bench.scale.log_size)))


def measure_hex_ids(bench: Bench) -> Iterator[Figure]:
    def cpu_s(workload: Workload) -> Callable[[], float]:
        log = workload.write(bench.folder)
        return lambda: product.replay(bench, workload, log).cpu_s

    hexadecimal, decimal = (cpu_s(workload.scaled(bench.scale.log_size)) for workload in (HEX_IDS, DECIMAL_IDS))
    yield Figure(_HEX, median_ratio("hex / decimal", hexadecimal, decimal, bench.scale.pairs))


def _speed(bench: Bench, workload: Workload) -> float:
    log = workload.write(bench.folder)
    return median_ratio(
        f"{workload.lines:,} {workload.name} lines, mtail / replay",
        lambda: mtail.read_once(bench, workload, log).cpu_s,
        lambda: product.replay(bench, workload, log).cpu_s,
        bench.scale.pairs,
    )
