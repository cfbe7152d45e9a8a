"""Finds the files that match a glob, cheaply enough to repeat every few seconds.

A folder is listed only when it has changed, and names are matched before any `stat`. Symlinks are followed, except to a
parent folder, and no folder is entered twice. A scan is a generator that yields at each folder and file, so a huge tree
does not block reading.
"""

import math
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from alerter.tailing.files import NOT_FOUND_ERRORS, ChangeStamp
from alerter.tailing.globs import GlobStates, Selection, WatchPattern, standard_error_of
from alerter.tailing.mounts import is_local
from alerter.tailing.names import is_within, spell

__all__ = ["Match", "Scanner", "WatchPattern", "covers", "matches"]

_RELIST_S = 300.0  # off the local disk: mounted object stores never change a folder's time


class Match(NamedTuple):
    alias: str  # as the glob matched it, with symlinks unresolved
    path: str  # resolved


class _ScannedFolder(Struct, gc=False):
    alias: str
    path: str
    states: GlobStates
    stamp: ChangeStamp
    relist_at: float = math.inf
    links: tuple[str, ...] = ()  # checked at every scan: a link's target can change while its folder does not


class Scanner:
    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.base = selection.base  # resolved by each scan
        self.errors: dict[str, OSError] = {}  # by folder; a subfolder that has vanished is not an error
        self._folders: dict[str, _ScannedFolder] = {}
        self._pending: list[_ScannedFolder] = []

    def forget(self) -> None:
        """Make the next scan yield every match again."""
        self._folders, self.errors = {}, {}

    def scan(self, now: float, wall: float) -> Iterator[Match | None]:
        """Yields every new match, and possibly old ones. Yields None where the caller may pause."""
        base = os.path.realpath(self.selection.base)
        if base != self.base:
            self.base = base
            self.forget()
        self._pending = list(self._folders.values())
        self._enter(self.selection.base, base, self.selection.glob.start)
        while self._pending:
            folder = self._pending.pop()
            if now >= folder.relist_at or not folder.stamp.is_unchanged(folder.path):
                yield from self._relist(folder, now, wall)
            for name in folder.links:
                yield self._resolve(folder, name)
            yield None

    def _enter(self, alias: str, path: str, states: GlobStates) -> None:
        known = self._folders.get(path)
        if known is None:
            self._folders[path] = _ScannedFolder(alias, path, states, ChangeStamp())
            self._pending.append(self._folders[path])
        elif not states <= known.states:  # a symlink reached it at another part of the glob
            known.states |= states
            known.stamp.invalidate()
            self._pending.append(known)

    def _relist(self, folder: _ScannedFolder, now: float, wall: float) -> Iterator[Match]:
        folder.stamp.invalidate()
        folder.links = ()
        try:
            status = os.lstat(folder.path)
            if not stat.S_ISDIR(status.st_mode):
                raise NotADirectoryError(folder.path)
            files, folders, links = self._list(folder.alias, folder.path, folder.states)
        except OSError as error:
            self.errors[folder.alias] = error
            if isinstance(error, NOT_FOUND_ERRORS) and folder.path != self.base:
                self._folders.pop(folder.path, None)
                del self.errors[folder.alias]
            return
        self.errors.pop(folder.alias, None)
        for name in files:
            yield _below(folder, name)
        for name in folders:
            self._enter(*_below(folder, name), self.selection.glob.enter(folder.states, name))
        folder.links = tuple(links)
        folder.relist_at = math.inf if is_local(status.st_dev) else now + _RELIST_S
        folder.stamp.take(status, now, wall)

    def _resolve(self, folder: _ScannedFolder, link: str) -> Match | None:
        alias, path = _below(folder, link)
        glob, target = self.selection.glob, os.path.realpath(path)
        if os.path.isdir(target):
            if (inside := glob.enter(folder.states, link)) and not is_within(folder.path, target):
                self._enter(alias, target, inside)
        elif glob.accepts(folder.states, link) and os.path.isfile(target) and not self.selection.excludes(target):
            return Match(alias, target)
        return None

    def _list(self, alias: str, folder: str, states: GlobStates) -> tuple[list[str], list[str], list[str]]:
        """The files, subfolders and symlinks in a folder that may lead to a match."""
        glob = self.selection.glob
        found: dict[int, list[str]] = {stat.S_IFREG: [], stat.S_IFDIR: [], stat.S_IFLNK: []}
        names = glob.names(states)
        entries = dict(_entries(folder, names and [*names, *filter(None, map(standard_error_of, names))]))
        matched = {name for name, kind in entries.items() if kind != stat.S_IFDIR and glob.accepts(states, name)}
        errors = {standard_error_of(name) for name in matched if not self.selection.excludes(f"{alias}/{name}")}
        for name, kind in entries.items():
            is_file = name in matched or (name in errors and kind == stat.S_IFREG)
            leads_to_match = kind != stat.S_IFREG and glob.enter(states, name)
            if kind in found and (is_file or leads_to_match) and not self.selection.excludes(f"{alias}/{name}"):
                found[kind].append(name)
        return sorted(found[stat.S_IFREG]), found[stat.S_IFDIR], found[stat.S_IFLNK]


def _below(folder: _ScannedFolder, name: str) -> Match:
    path = os.path.join(folder.path, name)
    return Match(path if folder.alias == folder.path else os.path.join(folder.alias, name), path)


def _entries(folder: str, names: list[str] | None) -> Iterator[tuple[str, int]]:
    """Each entry's name and file type. With `names`, only those are looked up, which avoids listing a large folder."""
    if names is None:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_file(follow_symlinks=False):
                    yield entry.name, stat.S_IFREG
                elif entry.is_dir(follow_symlinks=False):
                    yield entry.name, stat.S_IFDIR
                elif entry.is_symlink():
                    yield entry.name, stat.S_IFLNK
        return
    for name in names:
        with suppress(FileNotFoundError):
            yield name, stat.S_IFMT(os.lstat(os.path.join(folder, name)).st_mode)


_compiled = lru_cache(maxsize=256)(Selection)


def covers(pattern: WatchPattern, path: str) -> bool:
    """True if the pattern matches this absolute path. It does no I/O, so symlinks are not resolved."""
    return _compiled(pattern).covers(path)


def matches(pattern: WatchPattern) -> list[str]:
    """The regular files that the pattern matches now, each once, with symlinks unresolved."""
    aliases: dict[str, str] = {}
    for match in filter(None, Scanner(_compiled(pattern)).scan(now=0.0, wall=0.0)):
        aliases.setdefault(match.path, spell(match.alias))
    return sorted(aliases.values())
