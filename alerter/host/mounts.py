"""The mount that a path is on, from the kernel's table. Reading that touches no mount, so it never hangs."""

import re
import time
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

_TABLE = Path("/proc/self/mounts")
_REREAD_S = 2.0


class Mount(NamedTuple):
    point: str
    kind: str
    options: str


def mount_of(path: str) -> Mount:
    """Links in the path are not followed."""
    mounts = _mounts(time.monotonic() // _REREAD_S)
    while path and path not in mounts:
        path = path.rpartition("/")[0]
    return mounts.get(path or "/", Mount("/", "", ""))


@lru_cache(maxsize=1)
def _mounts(period: float) -> dict[str, Mount]:
    """Of several mounts at one point, the last hides the others."""
    mounts = {}
    for row in _TABLE.read_text(errors="replace").split("\n")[:-1]:
        _, spelled, kind, options, *_ = row.split(" ")
        point = re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), spelled)
        mounts[point] = Mount(point, kind, options)
    return mounts
