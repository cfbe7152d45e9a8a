"""Where a file keeps its floating-point numbers, and whether a sample of them is finite."""

import math
import re
import struct
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from alerter.host.disk import File

T = TypeVar("T")

WIDTHS = {"F64": 8, "F32": 4, "F16": 2, "BF16": 2}  # bytes, under the names that safetensors gives the types
_STRUCT_CODES = {"F64": "d", "F32": "f", "F16": "e"}
FEWEST_VALUES = 16  # a smaller tensor may be a best score or a bound, which start at infinity or NaN
_VALUES_READ = 1024  # of each tensor that is sampled
_WEIGHT = re.compile(r"weight|kernel|embed")  # infinity is at home in other tensors, such as masks


class DamagedError(Exception):
    """The text follows the file's name: "is cut short"."""


class TooLargeError(Exception):
    """A header is too long to read, which says nothing against the file."""


class Tensor(NamedTuple):
    name: str
    type: str
    offset: int
    values: int


class Sample(NamedTuple):
    values: int
    flaw: str = ""  # "NaN in lm_head.weight"


def sample(file: File, tensors: Sequence[Tensor]) -> Sample:
    """From the middle of each: one step with a NaN gradient spoils every value that it updates."""
    total = 0
    for tensor in tensors:
        count, width = min(tensor.values, _VALUES_READ), WIDTHS[tensor.type]
        data = file.read(tensor.offset + (tensor.values - count) // 2 * width, count * width)
        if len(data) < count * width:
            raise DamagedError("is cut short")
        values, total = _decode(data, tensor.type), total + count
        where = f" in {tensor.name}" if tensor.name else ""
        if any(map(math.isnan, values)):
            return Sample(total, f"NaN{where}")
        if _WEIGHT.search(tensor.name) and any(map(math.isinf, values)):
            return Sample(total, f"infinity{where}")
    return Sample(total)


def spread(items: Sequence[T], most: int) -> list[T]:
    """Evenly spaced, with the first and the last."""
    if len(items) <= most:
        return list(items)
    return [items[index * (len(items) - 1) // max(1, most - 1)] for index in range(most)]


def _decode(data: bytes, kind: str) -> tuple[float, ...]:
    if kind == "BF16":  # the upper half of an F32
        wide = bytearray(2 * len(data))
        wide[2::4], wide[3::4] = data[0::2], data[1::2]
        data, kind = bytes(wide), "F32"
    return struct.unpack(f"<{len(data) // WIDTHS[kind]}{_STRUCT_CODES[kind]}", data)
