"""A shallow search for candidates: folders that changed since the run began come first, and no dataset is entered."""

import heapq
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from alerter.jobfiles import names
from alerter.jobfiles.index import Index, Listing, Status
from alerter.jobfiles.run import Clues
from alerter.observations.jobfiles import FileKind

DEEPEST = 6  # Lightning under Hydra: outputs/DATE/TIME/lightning_logs/version_0/checkpoints
MOST_FOLDERS = 150  # in one search
_DEEPEST_OLD = 2  # for a folder that is older than the run, and not named like output
_CROWD = 12  # of more subfolders than this, only those that changed since the run began are entered ...
_CROWD_MAX_AGE_S = 120.0  # ... which for the old ones is asked no more often than this
MAX_AGE_S = 2.0  # of what another run's search has learned
START_SLACK_S = 2.0  # names and Slurm give whole seconds, by other hosts' clocks


class Candidate(NamedTuple):
    path: str
    kind: FileKind
    modified_at: float  # of a checkpoint folder: its newest save's time
    owner: int | None = None
    created_by: float | None = None  # it existed at this time ...
    is_creation_known: bool = False  # ... or was made then
    host: str | None = None
    pid: int | None = None
    job_id: str | None = None
    step: int | None = None  # of its newest save


class Walk:
    def __init__(self, index: Index, clues: Clues) -> None:
        self._index, self._clues = index, clues
        self._since = (clues.started_at or 0.0) - START_SLACK_S
        self.candidates: dict[str, Candidate] = {}
        self._queue: list[tuple[bool, int, int, str]] = []  # whether it is old, its root's place, its depth, its path
        self._seen: set[str] = set()
        self._linked: set[str] = set()  # what links that are named like output folders lead to
        for place, root in enumerate(clues.roots):
            is_file = self._kind_of(root) is not None
            self._enqueue(os.path.dirname(root) if is_file else root, place, DEEPEST if is_file else 0, is_old=False)
        for _ in range(MOST_FOLDERS):
            if self._queue:
                _, place, depth, folder = heapq.heappop(self._queue)
                with _unless_gone():
                    self._visit(folder, place, depth)
        self.is_cut_short = any(not is_old for is_old, *_ in self._queue)

    def _enqueue(self, folder: str, place: int, depth: int, *, is_old: bool) -> None:
        if folder not in self._seen:
            self._seen |= set() if depth == DEEPEST else {folder}
            heapq.heappush(self._queue, (is_old, place, depth, folder))

    def _visit(self, folder: str, place: int, depth: int) -> None:
        status = self._index.status(folder, MAX_AGE_S)
        listing = self._index.listing(folder, status, is_output=depth == 0 or self._is_output(folder))
        for name in [*listing.metrics, *listing.tables]:
            with _unless_gone():
                self._add_file(os.path.join(folder, name), status)
        self._add_saves(folder, listing)
        if depth >= DEEPEST or any(name.endswith(".wandb") for name in listing.metrics):
            return
        is_crowded = len(listing.folders) > _CROWD
        for child in self._children(folder, listing):
            with _unless_gone():
                is_named = self._is_output(child)
                max_age_s = _CROWD_MAX_AGE_S if is_crowded and not is_named else MAX_AGE_S
                is_old = self._index.status(child, max_age_s).modified_at < self._since
                may_hold_news = not is_crowded and (depth < _DEEPEST_OLD or self._is_output(folder))
                if not is_old or is_named or may_hold_news:
                    self._enqueue(child, place, depth + 1, is_old=is_old and not is_named)

    def _children(self, folder: str, listing: Listing) -> list[str]:
        children = [os.path.join(folder, name) for name in listing.folders]
        for link in listing.links:
            with _unless_gone():
                children.append(self._index.disk.resolve(os.path.join(folder, link)))
                self._linked.add(children[-1])
        return children

    def _is_output(self, folder: str) -> bool:
        return folder in self._linked or names.OUTPUT_FOLDER.fullmatch(os.path.basename(folder)) is not None

    def _kind_of(self, path: str) -> FileKind | None:
        """Any table counts that the config asks for by its suffix."""
        name = os.path.basename(path)
        is_asked_for = (kind := names.table_kind(name)) and any(
            glob.covers(path) and (glob.base, *glob.parts)[-1].endswith(f".{kind}") for glob in self._clues.globs
        )
        return kind if is_asked_for else names.metrics_kind(name)

    def _add_file(self, path: str, folder: Status) -> None:
        if not (kind := self._kind_of(path)):
            return
        created_at, host, pid = names.read_event_file_name(os.path.basename(path))
        if created_at is not None and created_at < self._since:  # which needs no call
            self.candidates[path] = Candidate(path, kind, created_at, None, created_at, True)
            return
        status, job_id = self._index.status(path, MAX_AGE_S), None
        if kind is FileKind.WANDB and status.modified_at >= self._since:
            head = self._index.wandb_head(path, status)
            created_at, host, job_id = head.started_at, head.host, head.job_id
        created_by = created_at or min(status.modified_at, folder.modified_at)
        host = names.short_host(host) if host else None
        self.candidates[path] = Candidate(path, kind, *status, created_by, bool(created_at), host, pid, job_id)

    def _add_saves(self, folder: str, listing: Listing) -> None:
        saves = []
        for name, save in listing.saves:
            with _unless_gone():
                saves.append((self._index.status(os.path.join(folder, name), MAX_AGE_S), save.step))
        if saves:
            newest, step = max(saves, key=lambda save: save[0])
            self.candidates[folder] = Candidate(folder, FileKind.CHECKPOINTS, *newest, step=step)
        elif folder == self._clues.checkpoints:  # so that its first save is seen at once
            self.candidates[folder] = Candidate(folder, FileKind.CHECKPOINTS, *self._index.status(folder, MAX_AGE_S))


@contextmanager
def _unless_gone() -> Iterator[None]:
    """Whatever cannot be read is passed over, but a mount that does not answer ends the search."""
    try:
        yield
    except TimeoutError:
        raise
    except OSError:
        pass
