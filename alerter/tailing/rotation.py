"""Finds where a log's content went when it was renamed or copied, and recognises new files that are such copies.

Both use only stored positions and the disk, so a rotation that happened while the daemon was down is no special case.
Names and inodes only suggest where to look: content decides. Content that was compressed, or moved to another folder,
is not followed.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from alerter.tailing.files import NOT_FOUND_ERRORS, WINDOW_BYTES, OpenFile, digest_of, open_regular
from alerter.tailing.registry import LogRegistry
from alerter.tailing.reports import Fingerprint, Position

MAX_REMEMBERED_ROTATIONS = 32  # per log; older generations are mostly over a day old, and so not read anyway

_ADDITION = r"(?:[._-](?:\d[\d._:T-]*|old|bak|prev)|\.~\d+~|~)"
_AT_THE_END = re.compile(rf"(.+?){_ADDITION}")  # train.log.1, train.log-20261225, train.log.old
_BEFORE_THE_SUFFIX = re.compile(rf"(.+?){_ADDITION}(\.[A-Za-z]+)")  # train.1.log, train-2026-12-25.log
_SEPARATOR = re.compile(r"[._~-]")
_COPYING_S = 60.0  # how long before its truncation a log may have been copied


def original_names(name: str) -> set[str]:
    """The names of which this one could be a rotation."""
    if match := _AT_THE_END.fullmatch(name):
        suffix = ""
    elif match := _BEFORE_THE_SUFFIX.fullmatch(name):
        suffix = match[2]
    else:
        return set()
    # The original may itself end in a number: slurm-7.1.out is a rotation of slurm-7.out or of slurm.out.
    cuts = _SEPARATOR.finditer(name, len(match[1]), len(name) - len(suffix))
    return {name[: cut.start()] + suffix for cut in cuts}


class _FolderListing:
    def __init__(self, path: str) -> None:
        self.digest = digest_of(path)
        self.by_inode: dict[int, str] = {}
        self.by_original: defaultdict[str, list[str]] = defaultdict(list)
        with suppress(*NOT_FOUND_ERRORS, PermissionError), os.scandir(path) as entries:
            for entry in entries:
                if entry.is_file(follow_symlinks=False):
                    self.by_inode[entry.inode()] = entry.path
                    for original in original_names(entry.name):
                        self.by_original[original].append(entry.path)


class Rotations:
    def __init__(self, registry: LogRegistry) -> None:
        self._registry = registry
        self._folders: dict[str, _FolderListing] = {}

    def refresh(self) -> None:
        """Drop the cached folder listings. They are kept for one turn, since a thousand logs may be deleted at once."""
        self._folders.clear()

    def has_listed(self, path: str) -> bool:
        """True if the folder of `path` was already listed in this turn."""
        return os.path.dirname(path) in self._folders

    def is_listing_current(self, path: str) -> bool:
        """True if the folder has not changed since it was listed. A listing made during a rotation may be wrong."""
        return digest_of(os.path.dirname(path)) == self._folder(path).digest

    def find_moved_content(self, path: str, position: Position) -> str | None:
        """The file in the same folder that now holds the content at `position`, if any."""
        fingerprint = position.fingerprint
        if (
            not fingerprint.length
            and position.rotated
            and (unread := self.unread(path, position, position.rotated[-1]))
        ):
            return unread[0]
        renamed = self._folder(path).by_inode.get(fingerprint.inode, path)
        for file in _opened({renamed} - {path}):
            if file.matches(fingerprint) and (_is_named_after(renamed, path) or _is_renamed(file, fingerprint)):
                return renamed
        if not fingerprint.length:
            return None
        copies = [
            (file.mtime, file.path) for file in self._untracked_rotations(path, position) if _is_copy(file, fingerprint)
        ]
        return min(copies)[1] if copies else None

    def unread(self, path: str, position: Position, last: Fingerprint) -> list[str]:
        """The rotated files newer than `last` that have never been read, oldest first."""
        later = [
            (file.mtime, file.path)
            for file in self._untracked_rotations(path, position)
            if file.size and file.mtime >= last.mtime and not _was_read(file, last)
        ]
        return [name for _, name in sorted(later)]

    def belongs_to_another_log(self, file: OpenFile) -> bool:
        """True if all of the file's content has been read, or will be, as part of another log."""
        for path, position in self._possible_originals(file):
            if not file.size and _is_named_after(file.path, path):
                return True
            if any(file.size == fingerprint.length and file.matches(fingerprint) for fingerprint in position.rotated):
                return True
            if self._registry.owner(path) is not None and self._will_read(path, position, file):
                return True
        return False

    def known_part(self, file: OpenFile) -> int:
        """How many of its bytes were already read under another name."""
        fingerprints = [
            fingerprint
            for _, position in self._possible_originals(file)
            for fingerprint in (*position.rotated, position.fingerprint)
        ]
        return max(
            (
                fingerprint.length
                for fingerprint in fingerprints
                if _is_renamed(file, fingerprint) and file.matches(fingerprint)
            ),
            default=0,
        )

    def _will_read(self, path: str, position: Position, file: OpenFile) -> bool:
        beside = os.path.dirname(path) == os.path.dirname(file.path)
        if not beside and file.links == 1:
            return False
        for original in _opened([path]):
            # Require the full name as a prefix: train-2.log is more likely another job that printed the same lines.
            copied = file.path.startswith(path) and _is_named_after(file.path, path)
            if (copied or original.inode == file.inode) and original.matches(file.fingerprint(file.size)):
                return True  # a hard link, or a copy whose original has yet to be truncated
            if (
                position.fingerprint.length
                and original.inode == position.fingerprint.inode
                and original.matches(position.fingerprint)
            ):
                return False
        return beside and self._may_be_pending_rotation(path, position, file)

    def _may_be_pending_rotation(self, path: str, position: Position, file: OpenFile) -> bool:
        if not self.is_listing_current(path) or self._folder(path).by_inode.get(file.inode) != file.path:
            self.refresh()
        moved_to = self.find_moved_content(path, position)
        last = position.rotated[-1] if position.rotated and not position.fingerprint.length else position.fingerprint
        if moved_to is not None and (file.path == moved_to or file.path in self.unread(path, position, last)):
            return True
        return not (self.is_listing_current(path) and file.is_in_place())  # a later poll will ask again

    def _possible_originals(self, file: OpenFile) -> Iterator[tuple[str, Position]]:
        folder, name = os.path.split(file.path)
        paths = {os.path.join(folder, original) for original in original_names(name)}
        paths.add(self._registry.path_of(file.inode) or file.path)
        for path in paths - {file.path}:
            if position := self._registry.position(path):
                yield path, position

    def _untracked_rotations(self, path: str, position: Position) -> Iterator[OpenFile]:
        """The files named like rotations of `path` that are not logs themselves: `train.log.1` may be rank 1's log."""
        for file in _opened(self._folder(path).by_original.get(os.path.basename(path), ())):
            own = self._registry.position(file.path)
            if own and own.fingerprint.length and own.fingerprint.inode == file.inode and file.matches(own.fingerprint):
                continue
            if not any(_was_read(file, fingerprint) for fingerprint in position.rotated):
                yield file

    def _folder(self, path: str) -> _FolderListing:
        folder = os.path.dirname(path)
        if folder not in self._folders:
            self._folders[folder] = _FolderListing(folder)
        return self._folders[folder]


def _opened(paths: Iterable[str]) -> Iterator[OpenFile]:
    for path in paths:
        with suppress(PermissionError), open_regular(path) as file:
            if file:
                yield file


def _is_named_after(path: str, original: str) -> bool:
    return os.path.basename(original) in original_names(os.path.basename(path))


def _is_renamed(file: OpenFile, fingerprint: Fingerprint) -> bool:
    """A rename keeps the mtime, unlike another job's log that reuses the inode and has the same lines."""
    return (
        fingerprint.length > 0
        and file.inode == fingerprint.inode
        and (file.size > fingerprint.length or file.mtime == fingerprint.mtime)
    )


def _is_copy(file: OpenFile, fingerprint: Fingerprint) -> bool:
    if file.size >= fingerprint.length:
        return file.mtime >= fingerprint.mtime and file.matches(fingerprint)
    # We have read lines that were written after the copy was made.
    return (
        file.size >= WINDOW_BYTES
        and file.mtime >= fingerprint.mtime - _COPYING_S
        and file.fingerprint(WINDOW_BYTES).head == fingerprint.head
    )


def _was_read(file: OpenFile, fingerprint: Fingerprint) -> bool:
    return (
        fingerprint.length > 0
        and (file.size == fingerprint.length or file.inode == fingerprint.inode)
        and file.matches(fingerprint)
    )
