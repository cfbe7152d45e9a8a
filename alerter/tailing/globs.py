"""Glob matching.

`*`, `?` and `[...]` work as in the shell, so they skip names that start with a dot. `**` is any number of folders. A
path is matched one name at a time, so that a walk enters no folder that cannot lead to a match.
"""

import fnmatch
import os
import re
from collections.abc import Iterable
from typing import TypeAlias

from msgspec import Struct

GlobStates: TypeAlias = frozenset[int]  # the indices of the glob's parts that may match the next name

_WILDCARD = re.compile(r"[*?[]")
_STANDARD_OUTPUT = re.compile(r"(?s)(.*\.(?:std)?)out")
_STANDARD_ERROR = re.compile(r"(?s)(.*\.(?:std)?)err")


class WatchPattern(Struct, frozen=True):
    glob: str
    exclude: tuple[str, ...] = ()  # globs of files or folders; a relative one applies at any depth


class Glob:
    """The parts of a glob that lie below its base."""

    def __init__(self, parts: Iterable[str], *, match_hidden: bool) -> None:
        self._parts = list(parts)
        if self._parts[-1] == "**":
            self._parts.append("*")
        visible = "" if match_hidden else r"(?!\.)"
        # A name always matches itself, since the shell may have expanded the glob to `run[1].log`.
        self._matchers = [
            re.compile(("" if part.startswith(".") else visible) + fnmatch.translate(part)).match
            if _WILDCARD.search(part)
            else None
            for part in self._parts
        ]
        self._interned: dict[GlobStates, GlobStates] = {}
        self.start = self._closure({0})
        self.is_deep = len(self._parts) > 1

    def names(self, states: GlobStates) -> list[str] | None:
        """The only names that can match here, or None if the folder must be listed."""
        return None if any(self._matchers[index] for index in states) else [self._parts[index] for index in states]

    def enter(self, states: GlobStates, folder: str) -> GlobStates:
        """The states after entering this folder. Empty if nothing in it can match."""
        matched = (index for index in states if index < len(self._parts) - 1 and self._matches(index, folder))
        return self._closure({index if self._parts[index] == "**" else index + 1 for index in matched})

    def accepts(self, states: GlobStates, name: str) -> bool:
        return len(self._parts) - 1 in states and self.ends_in(name)

    def ends_in(self, name: str) -> bool:
        return self._matches(len(self._parts) - 1, name)

    def matches(self, names: list[str]) -> bool:
        if not self.ends_in(names[-1]):
            return False
        states = self.start
        for folder in names[:-1]:
            states = self.enter(states, folder)
        return self.accepts(states, names[-1])

    def _matches(self, index: int, name: str) -> bool:
        matcher = self._matchers[index]
        return name == self._parts[index] or (matcher is not None and matcher(name) is not None)

    def _closure(self, states: set[int]) -> GlobStates:
        for index, part in enumerate(self._parts):
            if index in states and part == "**":
                states.add(index + 1)
        closed = frozenset(states)
        return self._interned.setdefault(closed, closed)


class Selection:
    """A pattern, compiled."""

    def __init__(self, pattern: WatchPattern) -> None:
        parts = _split(os.path.abspath(pattern.glob)) or ["*"]
        fixed = next((index for index, part in enumerate(parts) if _WILDCARD.search(part)), len(parts) - 1)
        self.watch = pattern.glob
        self.base = "/" + "/".join(parts[:fixed])  # the folder before the first wildcard
        self.glob = Glob(parts[fixed:], match_hidden=False)
        self._prefix = self.base.rstrip("/") + "/"
        self._exclusions = [
            Glob(_split(text) if text.startswith("/") else [*parts[:fixed], "**", *_split(text)], match_hidden=True)
            for text in pattern.exclude
            if _split(text)
        ]

    def excludes(self, path: str) -> bool:
        """Whether it, or a folder that it is in, is excluded."""
        if not self._exclusions:
            return False
        names = _split(path)
        return any(glob.matches(names[:depth]) for glob in self._exclusions for depth in range(len(names), 0, -1))

    def covers(self, path: str) -> bool:
        """A glob that matches `X.out` covers `X.err` too."""
        output = standard_output_of(path)
        return self.matches(path) or (output is not None and self.matches(output) and not self.excludes(path))

    def matches(self, path: str) -> bool:
        below = path.removeprefix(self._prefix)
        return below != path and self.glob.matches(below.split("/")) and not self.excludes(path)


def standard_error_of(path: str) -> str | None:
    return f"{match[1]}err" if (match := _STANDARD_OUTPUT.fullmatch(path)) else None


def standard_output_of(path: str) -> str | None:
    return f"{match[1]}out" if (match := _STANDARD_ERROR.fullmatch(path)) else None


def names_metrics_files(glob: str) -> bool:
    name = os.path.basename(glob)
    return "events" in name or "wandb" in name


def _split(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]
