"""Faults written into a calm stretch of a real log. Only the numbers change: printed times stay as they are."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from benchmarks.accuracy.labels import CalmStretch, Files, Window


@dataclass(frozen=True)
class Fault:
    name: str
    rules: list[str]  # any of them catches it
    reports: int  # the log is cut off after so many, so it must be caught by then
    factor: Callable[[int], float]  # on the loss or the speed, by the number of reports since the onset


_LOSS_RULES = ["loss_spike", "loss_divergence"]
_OF_THE_LOSS = (
    Fault("spike", _LOSS_RULES, 10, lambda since: 1.8 - 0.04 * since),
    Fault("climb", _LOSS_RULES, 100, lambda since: 1.008**since),
    Fault("nan", ["non_finite"], 5, lambda since: math.nan),
)
_OF_THE_SPEED = (
    Fault("slowdown", ["throughput_dip"], 140, lambda since: 0.5),
    Fault("periodic", ["periodic_stall"], 70, lambda since: 0.2 if since % 7 == 0 else 1.0),
)


@dataclass(frozen=True)
class FaultyLog:
    files: Files
    window: Window


def inject(run: Files, calm: CalmStretch) -> Iterator[FaultyLog]:
    """A copy of the run's first file for each fault that its metrics allow."""
    name, content = next(iter(run.items()))
    healthy = content.decode("latin-1").split("\n")  # latin-1 gives every byte back unchanged
    speeds = [metric for metric in calm.patterns if metric != "loss"]
    losses = [metric for metric in calm.patterns if metric == "loss"]
    for faults, metrics in ((_OF_THE_LOSS, losses), (_OF_THE_SPEED, speeds)):
        for fault in faults if metrics else ():
            lines = healthy.copy()
            last = max(_rewrite(lines, calm, metric, fault) for metric in metrics)
            text = "".join(f"{line}\n" for line in lines[:last])
            yield FaultyLog({name: text.encode("latin-1")}, Window(fault.rules, (calm.line, last), why=fault.name))


def _rewrite(lines: list[str], calm: CalmStretch, metric: str, fault: Fault) -> int:
    """Apply the fault to one metric, and return the number of the last line changed."""
    pattern = re.compile(calm.patterns[metric])
    reports = (
        (number, match)
        for number, line in enumerate(lines[calm.line - 1 :], calm.line)
        if (match := pattern.search(line))
    )
    number = calm.line
    for since, (number, match) in enumerate(islice(reports, fault.reports)):
        factor = 1 / fault.factor(since) if metric == "step_time_s" else fault.factor(since)
        before, after = match.string[: match.start(1)], match.string[match.end(1) :]
        not_a_number = "NaN" if before.endswith(('":', '": ')) else "nan"  # as JSON spells it, or as Python does
        lines[number - 1] = before + (not_a_number if math.isnan(factor) else _multiply(match[1], factor)) + after
    return number


def _multiply(printed: str, factor: float) -> str:
    """Keeps the number's decimals, thousands separators and exponent."""
    decimals = re.search(r"\.(\d*)", printed)
    exponent = re.search("[eE]", printed)
    style = f"{',' * (',' in printed)}.{len(decimals[1]) if decimals else 0}{exponent[0] if exponent else 'f'}"
    return format(float(printed.replace(",", "")) * factor, style)
