"""Reads the kernel's mount table. That touches no mount, so it cannot hang."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from alerter.tailing.names import is_within

_TABLE = Path("/proc/self/mountinfo")
_OCTAL = re.compile(rb"\\([0-7]{3})")
_LOCAL_KINDS = {b"btrfs", b"ext2", b"ext3", b"ext4", b"f2fs", b"overlay", b"tmpfs", b"xfs", b"zfs"}


class _Mount(NamedTuple):
    point: str
    device: int
    kind: bytes


def mount_of(path: str) -> str:
    """Links in the path are not followed. Where there is no table, everything is on `/`."""
    return max((mount.point for mount in _mounts() if is_within(path, mount.point)), key=len, default="/")


@lru_cache(maxsize=64)
def is_local(device: int) -> bool:
    """True for a local file system, whose file attributes are never stale."""
    return any(mount.device == device and mount.kind in _LOCAL_KINDS for mount in _mounts())


def _mounts() -> Iterator[_Mount]:
    with suppress(OSError):
        for row in _TABLE.read_bytes().splitlines():
            fields = row.split()
            point = _OCTAL.sub(lambda match: bytes([int(match[1], 8)]), fields[4])
            device = os.makedev(*map(int, fields[2].split(b":")))
            yield _Mount(os.fsdecode(point), device, fields[fields.index(b"-") + 1])
