"""Finding the saves in a folder, and the files of one save at a cost that does not grow with their number.

Files whose names differ only in their numbers are of one *kind*, and a few of each kind stand for the rest.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, Self

from alerter.checkpoints.formats.tensors import spread
from alerter.host.disk import Disk, Entry
from alerter.observations.save_names import TENSOR_FILE, SaveName, pattern_of, read_name

MOST_ENTRIES = 20_000  # of one folder
SAMPLED_OF_A_KIND = 4
_MOST_KINDS = 32  # in one folder. Beyond that, as with a folder for each parameter, only the suffix makes a kind.
_MOST_FOLDERS = 32  # of one save
_NOTES = re.compile(r".*\.(?:jsonl?|txt|md|log|ya?ml|csv|py|png|jpe?g|html|jinja|lock)|.*tfevents.*")


class Save(NamedTuple):
    """A save as its folder lists it."""

    folder: str
    members: tuple[str, ...]  # a folder, or a file and the parts that go with it
    name: SaveName
    is_folder: bool

    @property
    def path(self) -> str:
        return os.path.join(self.folder, self.members[0])


class SavedFile(NamedTuple):
    path: str
    name: str  # within the save
    size: int
    written_at: float

    @classmethod
    def of(cls, disk: Disk, root: str, name: str) -> Self:
        status = disk.stat(path := os.path.join(root, name))
        return cls(path, name, status.st_size, status.st_mtime)

    @property
    def holds_tensors(self) -> bool:
        return TENSOR_FILE.fullmatch(self.name) is not None

    @property
    def is_note(self) -> bool:
        """Such files are also added later, by evaluations and by people."""
        return _NOTES.fullmatch(self.name) is not None


class Kind(NamedTuple):
    files: float  # estimated, where folders too are sampled
    size: float
    example: SavedFile


def saves_in(folder: str, entries: Iterable[Entry]) -> list[Save]:
    """A link, such as `last.ckpt`, is only another name for a save."""
    saves, parts = list[Save](), defaultdict[int | None, list[Save]](list)
    for entry in sorted(entries):
        if not entry.is_link and (name := read_name(entry.name, is_folder=entry.is_folder)):
            save = Save(folder, (entry.name,), name, entry.is_folder)
            (parts[name.number] if name.is_part else saves).append(save)
    whole = []
    for save in saves:
        companions = [] if save.is_folder else parts.pop(save.name.number, [])
        whole.append(save._replace(members=(*save.members, *(part.members[0] for part in companions))))
    return whole + [group[0]._replace(members=tuple(part.members[0] for part in group)) for group in parts.values()]


class Contents:
    """Raises OSError if the save cannot be listed. A file that goes meanwhile is left out."""

    def __init__(self, disk: Disk, save: Save) -> None:
        self._disk = disk
        self.root = save.path if save.is_folder else save.folder
        self.names: set[str] = set()  # of all the files that were listed
        self.files: list[SavedFile] = []  # the sample
        self.kinds: dict[str, Kind] = {}
        self._folders_left = _MOST_FOLDERS
        members = [Entry(member, False, False) for member in save.members]
        self._add("", disk.entries(save.path, MOST_ENTRIES) if save.is_folder else members, 1.0)

    @property
    def size(self) -> int:
        return round(sum(kind.size for kind in self.kinds.values()))

    @property
    def data(self) -> list[SavedFile]:
        """The sample without the notes, in the order of writing."""
        return sorted((file for file in self.files if not file.is_note), key=lambda file: file.written_at)

    def unsampled(self) -> list[str]:
        return sorted(self.names - {file.name for file in self.files})

    def add_extremes(self, most: int) -> None:
        """Add to the sample the likeliest to be cut short among so many other files: the smallest and the newest."""
        others = self._stat("", spread(self.unsampled(), most))
        if others := [file for file in others if not file.is_note]:
            self.files += {min(others, key=lambda file: file.size), max(others, key=lambda file: file.written_at)}

    def _add(self, prefix: str, entries: list[Entry], weight: float) -> None:
        """This folder stands for `weight` like it."""
        self.names.update(prefix + entry.name for entry in entries if not entry.is_folder)
        for (pattern, is_folder), names in _by_kind(entries).items():
            chosen = spread(sorted(names), SAMPLED_OF_A_KIND)
            if is_folder:
                self._add_folders(prefix, chosen, weight * len(names) / len(chosen))
            elif files := self._stat(prefix, chosen):
                self.files += files
                count, key = weight * len(names), pattern_of(prefix) + pattern
                size = count * sum(file.size for file in files) / len(files)
                before = self.kinds.get(key, Kind(0, 0, files[0]))
                self.kinds[key] = Kind(before.files + count, before.size + size, before.example)

    def _add_folders(self, prefix: str, names: list[str], weight: float) -> None:
        for name in names:
            self._folders_left -= 1
            if self._folders_left >= 0:
                with suppress(FileNotFoundError):
                    entries = self._disk.entries(os.path.join(self.root, prefix, name), MOST_ENTRIES)
                    self._add(f"{prefix}{name}/", entries, weight)

    def _stat(self, prefix: str, names: list[str]) -> list[SavedFile]:
        files = []
        for name in names:
            with suppress(FileNotFoundError):
                files.append(SavedFile.of(self._disk, self.root, prefix + name))
        return files


def _by_kind(entries: list[Entry]) -> dict[tuple[str, bool], list[str]]:
    kinds = defaultdict[tuple[str, bool], list[str]](list)
    for entry in entries:
        kinds[pattern_of(entry.name), entry.is_folder].append(entry.name)
    if len(kinds) > _MOST_KINDS:
        kinds.clear()
        for entry in entries:
            suffix = "" if entry.is_folder else pattern_of(os.path.splitext(entry.name)[1])
            kinds[f"*{suffix}", entry.is_folder].append(entry.name)
    return dict(sorted(kinds.items())[:_MOST_KINDS])
