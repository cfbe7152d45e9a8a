"""The room that is left for saves. Runs on one file system share one answer."""

import os
import re
import subprocess
from typing import NamedTuple

from alerter.host.disk import Disk
from alerter.host.mounts import Mount, mount_of
from alerter.observations.checkpoints import Space

_QUOTA_EVERY_S = 300.0  # the command asks every server of the file system
_QUOTA_TIMEOUT_S = 10.0
_QUOTA_ROW = re.compile(r"(?<!\S)(\d+)\*?\s+(\d+)\s+(\d+)\s")  # KiB used, the soft limit, the hard limit


class _Quota(NamedTuple):
    asked_at: float
    free_bytes: int | None


class Spaces:
    """The file system's own figure already allows for a folder's quota, where the site has such quotas."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._quotas: dict[str, _Quota] = {}  # by mount point

    def measure(self, folder: str, owner: int, now: float) -> Space | None:
        status = self._disk.call(folder, lambda: os.statvfs(folder))
        if not status.f_blocks:  # as some FUSE file systems say
            return None
        free = status.f_bavail * status.f_frsize
        quota = self._quota(mount_of(folder), now) if owner == os.getuid() else None
        if quota is not None and quota < free:
            return Space(folder=folder, free_bytes=quota, is_quota=True)
        return Space(folder=folder, free_bytes=free)

    def _quota(self, mount: Mount, now: float) -> int | None:
        known = self._quotas.get(mount.point)
        if known is None or now - known.asked_at >= _QUOTA_EVERY_S:
            self._quotas[mount.point] = _Quota(now, known.free_bytes if known else None)  # others do not ask meanwhile
            self._quotas[mount.point] = _Quota(now, ask_quota(mount))
        return self._quotas[mount.point].free_bytes


def ask_quota(mount: Mount) -> int | None:
    """The bytes that this user may still write there, or None if no limit is known."""
    if mount.kind == "lustre":
        command = ["lfs", "quota", "-q", "-u", str(os.getuid()), mount.point]
    elif mount.kind.startswith("nfs") or re.search(r"usrj?quota|(?:^|,)u?quota", mount.options):
        command = ["quota", "--no-wrap", "--show-mntpoint", "--hide-device", "--filesystem-list", mount.point]
    else:
        return None
    try:  # the exit status is not 0 when a limit is passed
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_QUOTA_TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired):
        return None
    if not (row := _QUOTA_ROW.search(done.stdout.decode(errors="replace").partition(mount.point)[2])):
        return None
    used, soft, hard = map(int, row.groups())
    return max(0, (hard or soft) - used) * 1024 if hard or soft else None
