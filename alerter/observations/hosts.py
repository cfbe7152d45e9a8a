"""Slurm's abbreviated lists of hosts."""

import re
from itertools import product

_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[]*\])")
_RANGES = re.compile(r"\[(\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*)\]")


def expand_hosts(nodes: str) -> list[str]:
    """`gpu[07-08],cpu1` is gpu07, gpu08 and cpu1, in the order of the job's nodes."""
    hosts: list[str] = []
    for name in filter(None, _COMMA_OUTSIDE_BRACKETS.split(nodes)):
        parts = [_numbers(part) if index % 2 else [part] for index, part in enumerate(_RANGES.split(name))]
        hosts += map("".join, product(*parts))
    return hosts


def _numbers(ranges: str) -> list[str]:
    bounds = (item.partition("-")[::2] for item in ranges.split(","))
    return [str(number).zfill(len(low)) for low, high in bounds for number in range(int(low), int(high or low) + 1)]
