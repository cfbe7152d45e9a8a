"""Which of the user's own processes on this host write to a file. Only /proc is read, so no mount is touched."""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from alerter.observations.jobfiles import LocalProcess

_MOST_DESCRIPTORS = 256  # of one process. A log is among the first that it opens.
_COPIERS = frozenset(("tee", "cat", "ts", "grep", "sed", "awk", "gawk", "mawk"))  # they pass on another's output
_PARENT, _START_TICKS = 1, 19  # fields of /proc/PID/stat, counted from the state


class Processes:
    """The user's processes at one moment, without the one that asks."""

    def __init__(self) -> None:
        self._stats: dict[int, list[str]] = {}
        self._programs: dict[int, str] = {}
        self._files: dict[int, dict[str, str]] = {}  # process -> descriptor -> what it is open on
        self._children: dict[int, list[int]] = defaultdict(list)
        for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
            with suppress(OSError):  # it has ended meanwhile
                if pid != os.getpid() and os.stat(f"/proc/{pid}").st_uid == os.getuid():
                    self._add(pid)

    def writers(self, paths: Collection[str]) -> list[LocalProcess]:
        """Of any of these real paths, oldest first. In `train | tee log`, that is both."""
        found = self._writing(paths)
        for pid in found:  # which grows meanwhile
            source = self._files[pid].get("0", "")
            if self._programs[pid] in _COPIERS and source.startswith("pipe:"):
                found += [other for other in self._writing([source]) if other not in found]
        processes = (LocalProcess(pid, int(self._stats[pid][_START_TICKS])) for pid in found)
        return sorted(processes, key=lambda process: (self._programs[process.pid] in _COPIERS, process.start_ticks))

    def is_alive(self, process: LocalProcess) -> bool:
        return process.pid in self._stats and int(self._stats[process.pid][_START_TICKS]) == process.start_ticks

    def family(self, pids: Iterable[int]) -> list[int]:
        """Those processes and their descendants."""
        found = list(dict.fromkeys(pids))
        for pid in found:  # which grows meanwhile
            found += [child for child in self._children[pid] if child not in found]
        return found

    def all_written_files(self) -> set[str]:
        return {path for pid in self._files for path in self.written_files(pid)}

    def written_files(self, pid: int) -> list[str]:
        files = self._files.get(pid, {})
        return [path for number, path in files.items() if path.startswith("/") and _is_for_writing(pid, number)]

    def _add(self, pid: int) -> None:
        head, _, rest = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(") ")
        if not rest or rest.startswith("Z"):
            return
        self._stats[pid], self._programs[pid], self._files[pid] = rest.split(), head.partition("(")[2], {}
        self._children[int(self._stats[pid][_PARENT])].append(pid)
        for number in os.listdir(f"/proc/{pid}/fd")[:_MOST_DESCRIPTORS]:
            with suppress(OSError):
                self._files[pid][number] = os.readlink(f"/proc/{pid}/fd/{number}")

    def _writing(self, targets: Collection[str]) -> list[int]:
        return [
            pid
            for pid, files in self._files.items()
            if any(target in targets and _is_for_writing(pid, number) for number, target in files.items())
        ]


def start_time(process: LocalProcess) -> float:
    """In seconds since the epoch."""
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + process.start_ticks / os.sysconf("SC_CLK_TCK")


def working_directory(pid: int) -> str | None:
    try:
        return os.readlink(f"/proc/{pid}/cwd")
    except OSError:
        return None


def arguments(pid: int) -> list[str]:
    try:
        return os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")[1:-1]
    except OSError:
        return []


def _is_for_writing(pid: int, descriptor: str) -> bool:
    """The link's own permissions say how the file was opened."""
    try:
        return bool(os.lstat(f"/proc/{pid}/fd/{descriptor}").st_mode & 0o200)
    except OSError:
        return False
