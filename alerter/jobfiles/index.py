"""What is in the folders near runs, kept for all of them: twenty jobs of a sweep list their directory once."""

import os
import re
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

import msgspec

from alerter.host.disk import Disk, Entry
from alerter.jobfiles import names
from alerter.observations.save_names import TENSOR_FILE, SaveName, read_name
from alerter.parsing.metrics_files.wandb import HEAD_BYTES, WandbHead, read_wandb_head

T = TypeVar("T")

MOST_ENTRIES = 20_000  # of a folder that is known to hold output
DATASET_ENTRIES = 500  # any other folder with so many holds a dataset
_MOST_SUBFOLDERS = 256  # of one folder, and so on for each kind of entry: those whose names sort last
_MOST_FILES = 64
_MOST_SAVES = 3
_MOST_KEPT = 30_000  # paths in each cache
_RECENT_S = 60.0
_SAVE_MARKERS = ("_CHECKPOINT_METADATA", ".metadata")
_LONGEST_METADATA = 1 << 18  # bytes


class Listing(NamedTuple):
    folders: list[str]  # without the saves
    links: list[str]  # that are named like output folders
    metrics: list[str]
    tables: list[str]  # other CSV and JSON Lines files
    saves: list[tuple[str, SaveName]]


class Status(NamedTuple):
    modified_at: float
    owner: int


class _Metadata(msgspec.Struct):
    slurm: dict[str, str] = {}


class Index:
    """Any method may raise OSError."""

    def __init__(self, disk: Disk, clock: Callable[[], float]) -> None:
        self.disk, self._clock = disk, clock
        self._statuses = OrderedDict[str, tuple[float, Status]]()  # with when it was asked for
        self._listings = OrderedDict[str, tuple[object, Listing]]()  # with what it is valid for
        self._heads = OrderedDict[str, tuple[object, WandbHead]]()

    def status(self, path: str, max_age_s: float) -> Status:
        now, known = self._clock(), self._statuses.get(path)
        if known is None or not 0 <= now - known[0] <= max_age_s:
            found = self.disk.stat(path)
            _keep(self._statuses, path, known := (now, Status(found.st_mtime, found.st_uid)))
        return known[1]

    def listing(self, folder: str, status: Status, *, is_output: bool) -> Listing:
        """It is read again while the folder's time is recent: that is coarse, and a new save fills up later."""
        is_recent = abs(self._clock() - status.modified_at) < _RECENT_S
        version = (status.modified_at, is_output, self._statuses.get(folder) if is_recent else None)
        if (known := self._listings.get(folder)) is None or known[0] != version:
            entries = self.disk.entries(folder, MOST_ENTRIES if is_output else DATASET_ENTRIES)
            is_dataset = not is_output and len(entries) >= DATASET_ENTRIES
            _keep(self._listings, folder, known := (version, self._sort(folder, [] if is_dataset else entries)))
        return known[1]

    def wandb_head(self, path: str, status: Status) -> WandbHead:
        """It is read again as the file grows, until all that it can say has been written."""
        known = self._heads.get(path)
        if known is None or known[0] not in (None, status.modified_at):
            head = read_wandb_head(data := self.disk.head(path, HEAD_BYTES))
            head = msgspec.structs.replace(head, job_id=head.job_id or self._job_in_metadata(path))
            is_final = len(data) == HEAD_BYTES or (head.job_id and head.started_at)
            _keep(self._heads, path, known := (None if is_final else status.modified_at, head))
        return known[1]

    def _job_in_metadata(self, path: str) -> str | None:
        """Where older versions of W&B record it."""
        with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            text = self.disk.head(f"{os.path.dirname(path)}/files/wandb-metadata.json", _LONGEST_METADATA)
            return msgspec.json.decode(text, type=_Metadata).slurm.get("job_id")
        return None

    def _sort(self, folder: str, entries: list[Entry]) -> Listing:
        listing = Listing([], [], [], [], [])
        holds_saves: dict[str, bool] = {}  # by series
        wanted = [entry for entry in entries if not entry.name.endswith((".out", ".err", ".log"))]
        for name, is_folder, is_link in sorted(wanted, key=_natural_order, reverse=True):
            save = None if is_link else read_name(name, is_folder=is_folder)
            if save and save.series not in holds_saves:
                holds_saves[save.series] = save.is_certain or self._is_save(f"{folder}/{name}")
            if save and holds_saves[save.series]:
                listing.saves.append((name, save))
            elif is_link and names.OUTPUT_FOLDER.fullmatch(name):
                listing.links.append(name)
            elif is_folder and not names.NEVER_ENTERED.fullmatch(name):
                listing.folders.append(name)
            elif not is_folder and not is_link and (names.metrics_kind(name) or names.table_kind(name)):
                (listing.metrics if names.metrics_kind(name) else listing.tables).append(name)
        links, metrics, tables = (part[:_MOST_FILES] for part in (listing.links, listing.metrics, listing.tables))
        return Listing(listing.folders[:_MOST_SUBFOLDERS], links, metrics, tables, _ends(listing.saves))

    def _is_save(self, folder: str) -> bool:
        """A job's own folder may be named like a save, but it also holds logs, metrics or saves."""
        try:
            entries = self.disk.entries(folder, DATASET_ENTRIES)
        except (FileNotFoundError, PermissionError):
            return False
        for name, is_folder, _ in entries:
            inner = read_name(name, is_folder=is_folder)
            if names.metrics_kind(name) or name.endswith((".log", ".out")) or names.OUTPUT_FOLDER.fullmatch(name):
                return False
            if inner and inner.step is not None:
                return False
        return any(TENSOR_FILE.fullmatch(entry.name) or entry.name in _SAVE_MARKERS for entry in entries)


def _ends(saves: list[tuple[str, SaveName]]) -> list[tuple[str, SaveName]]:
    """Those likeliest to be new: of each series the last, and the first, which a second run overwrites first."""
    last = {save.series: (name, save) for name, save in reversed(saves)}
    first = {save.series: (name, save) for name, save in saves}
    return list(dict([*list(last.values())[-_MOST_SAVES:], *list(first.values())[:_MOST_SAVES]]).items())


def _natural_order(entry: Entry) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(16), entry.name)


def _keep(cache: OrderedDict[str, T], path: str, value: T) -> None:
    cache[path] = value
    if len(cache) > _MOST_KEPT:
        cache.popitem(last=False)
