"""The paths of routes and silences. They are globs of files or folders, and a relative one applies at any depth.

An incident's file is a resolved path, and `/scratch` or `~/runs` is often a link, so a glob is tried both as it is
spelled and with its folders resolved.
"""

import os
from collections.abc import Collection
from concurrent.futures import wait
from functools import lru_cache, partial

from alerter.notify.worker import Worker
from alerter.tailing.globs import Glob

_TIMEOUT_S = 1.0  # resolving asks the file system, and a hung mount must not hang a reload


class PathGlobs:
    def __init__(self, patterns: Collection[str]) -> None:
        spelled = {pattern: os.path.join("/**", os.path.expanduser(pattern)) for pattern in patterns}
        worker = Worker("route-paths")
        resolved = {pattern: worker.submit(partial(os.path.realpath, path)) for pattern, path in spelled.items()}
        worker.close()
        wait(resolved.values(), _TIMEOUT_S)
        self._globs = {pattern: _compile(path) for pattern, path in spelled.items()}
        for pattern, answer in resolved.items():
            if answer.done() and not answer.exception():
                self._globs[pattern] += _compile(answer.result())

    def matches(self, pattern: str, file: str | None) -> bool:
        return file is not None and any(glob.matches(_names(file)) for glob in self._globs[pattern])


def names_file(pattern: str, file: str) -> bool:
    """With no I/O. A pattern with no slash is taken for no folder's name, or `a*` would cover all of /home/ada."""
    as_file, as_folder = _compile(os.path.join("/**", pattern))
    return as_file.matches(_names(file)) or ("/" in pattern and as_folder.matches(_names(file)))


@lru_cache(maxsize=256)
def _compile(path: str) -> tuple[Glob, ...]:
    return tuple(Glob(names, match_hidden=True) for names in (_names(path), [*_names(path), "**"]))


def _names(path: str) -> list[str]:
    return os.path.normpath(path).strip("/").split("/")
