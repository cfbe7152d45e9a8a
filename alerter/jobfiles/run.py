"""What is known of a run, with its paths resolved: where to search, and what would mark a file as its own."""

import os
import socket
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import Struct

from alerter.host.disk import Disk
from alerter.host.writers import Processes, arguments, start_time, working_directory
from alerter.jobfiles import names
from alerter.observations.hosts import expand_hosts
from alerter.observations.jobfiles import LocalProcess
from alerter.observations.save_names import read_name

MOST_PATHS = 16  # of each sort that are followed up, the latest
_MOST_PIDS = 4096
_PROGRESS_GAP_S = 10.0
_PROGRESS_KEPT = 120


class SearchTarget(Struct, frozen=True, kw_only=True):
    logs: tuple[str, ...]  # absolute
    started_at: float | None = None  # seconds since the epoch. Without it, the start of the log's writer on this host.
    job_ids: tuple[str, ...] = ()  # Slurm's id as people write it, and its raw id
    nodes: str = ""  # as Slurm lists them: gpu[07-08]
    workdir: str | None = None
    printed: tuple[str, ...] = ()  # paths that the log says it writes to, and none that it reads; may be relative
    metrics: tuple[str, ...] = ()  # the watch's globs, relative to the log's folder
    checkpoints: str | None = None  # the watch's folder, likewise


class Glob(NamedTuple):
    base: str
    parts: tuple[str, ...]

    def covers(self, path: str) -> bool:
        return names.is_within(path, self.base) and names.matches(path[len(self.base) :].split("/")[1:], self.parts)


class Clues(Struct, frozen=True, kw_only=True):
    """Paths are real, and exist."""

    target: SearchTarget
    taken_at: float = 0.0
    started_at: float | None = None
    owner: int | None = None  # of the log
    hosts: frozenset[str] = frozenset()
    workdir: str | None = None
    log_folders: tuple[str, ...] = ()
    named: dict[str, str] = {}  # a file or folder -> what names it
    globs: tuple[Glob, ...] = ()
    checkpoints: str | None = None
    writer: LocalProcess | None = None
    pids: frozenset[int] = frozenset()  # of the writers and their descendants, past and present
    open_files: frozenset[str] = frozenset()

    @property
    def roots(self) -> list[str]:
        """Where to search, the most telling first."""
        configured = [*(glob.base for glob in self.globs), self.checkpoints]
        unsettled = not (self.target.metrics and self.target.checkpoints)
        others = [*self.open_files, *self.named, *self.log_folders, self.workdir] if unsettled else []
        return list(dict.fromkeys(filter(None, [*configured, *others])))


class Progress:
    """The run's step at times in the recent past."""

    def __init__(self) -> None:
        self._points: deque[tuple[float, int]] = deque(maxlen=_PROGRESS_KEPT)

    def note(self, at: float, step: int) -> None:
        if self._points and step < self._points[-1][1]:  # it has begun again
            self._points.clear()
        if len(self._points) > 1 and self._points[-1][0] - self._points[-2][0] < _PROGRESS_GAP_S:
            self._points.pop()
        self._points.append((at, step))

    def fits(self, step: int, at: float, slack_s: float) -> bool | None:
        """Whether the run was at that step at about that time. None if its reports do not tell."""
        points = list(self._points)
        before = max((reached for when, reached in points if when <= at - slack_s), default=0)
        after = min((reached for when, reached in points if when >= at + slack_s), default=None)
        if before > step or (after is not None and after < step):
            return False
        return True if any(reached >= step for _, reached in points) and points[0][0] <= at else None


def gather(disk: Disk, target: SearchTarget, before: Clues, processes: Callable[[], Processes], now: float) -> Clues:
    logs = _existing(disk, target.logs[:MOST_PATHS])
    log_folders = tuple(dict.fromkeys(map(os.path.dirname, logs)))
    local = _Local(processes(), logs) if logs and not target.job_ids else _Local(None, [])
    writer = local.writer or before.writer
    workdir = next(iter(_existing(disk, filter(None, [target.workdir or local.workdir or before.workdir]))), None)
    base = workdir or next(iter(log_folders), "/")
    named: dict[str, str] = {}
    for source, paths in (("the writer's command line", local.outputs), ("the log", target.printed)):
        folders = (_without_save(os.path.join(base, path)) for path in paths[-MOST_PATHS:])
        named |= {path: source for path in _existing(disk, folders) if not names.is_within(base, path)}
    relative_to = os.path.dirname(target.logs[0]) if target.logs else base
    globs = [names.split_glob(os.path.expanduser(glob)) for glob in target.metrics[:MOST_PATHS]]
    configured = [os.path.join(relative_to, os.path.expanduser(target.checkpoints))] if target.checkpoints else []
    return Clues(
        target=target,
        taken_at=now,
        started_at=target.started_at or before.started_at or (start_time(writer) if writer else None),
        owner=disk.stat(logs[0]).st_uid if logs else None,
        hosts=frozenset(map(names.short_host, [socket.gethostname()] if writer else expand_hosts(target.nodes))),
        workdir=workdir,
        log_folders=log_folders,
        named=named,
        globs=tuple(
            Glob(real, parts) for path, parts in globs for real in _existing(disk, [os.path.join(relative_to, path)])
        ),
        checkpoints=next(iter(_existing(disk, configured)), None),
        writer=writer,
        pids=local.pids | (before.pids if len(before.pids) < _MOST_PIDS else frozenset()),
        open_files=local.open_files,
    )


class _Local:
    """What /proc shows of the processes that write the logs."""

    def __init__(self, processes: Processes | None, logs: list[str]) -> None:
        writers = processes.writers(logs) if processes else []
        family = processes.family(writer.pid for writer in writers) if processes else []
        written = (path for pid in family for path in (processes.written_files(pid) if processes else ()))
        self.writer = writers[0] if writers else None
        self.workdir = working_directory(writers[0].pid) if writers else None
        self.pids = frozenset(family)
        self.open_files = frozenset(
            path for path in written if path.isprintable() and names.metrics_kind(os.path.basename(path))
        )
        outputs = (path for writer in writers[:MOST_PATHS] for path in names.output_arguments(arguments(writer.pid)))
        self.outputs = tuple(dict.fromkeys(outputs))


def _without_save(path: str) -> str:
    """A save, or a file in one, stands for the folder that holds the saves."""
    parts = os.path.normpath(path).split("/")
    for is_folder in (False, True):
        name = read_name(parts[-1], is_folder=is_folder)
        if name and (name.is_certain or name.number is not None) and not parts[-1].isdigit():  # or a job's folder
            parts.pop()
    return "/".join(parts) or "/"


def _existing(disk: Disk, paths: Iterable[str]) -> list[str]:
    """A mount that does not answer is an error."""
    found = []
    for path in dict.fromkeys(paths):
        try:
            found.append(disk.resolve(path))
        except TimeoutError:
            raise
        except OSError:
            continue
    return found
