"""Finds the logs that one root should read: those that match its globs, and those requested by name."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct

from alerter.tailing.context import RootContext
from alerter.tailing.discovery import Scanner
from alerter.tailing.files import NOT_FOUND_ERRORS
from alerter.tailing.globs import Selection, standard_output_of
from alerter.tailing.names import is_within, spell
from alerter.tailing.problems import problem_from_error
from alerter.tailing.reports import Named, ReadProblem, Scanned


class FollowRequest(NamedTuple):
    tag: str
    is_new: bool  # True if the file's existing content should be reported, rather than treated as history


class Assignment(Struct, frozen=True):
    """The watches and named files that one root is responsible for."""

    watches: Mapping[str, Selection] = {}  # of all roots, in the order in which they take precedence
    own: tuple[str, ...] = ()  # the watches that this root scans
    requests: Mapping[str, FollowRequest] = {}  # by path as named


class Candidate(NamedTuple):
    path: str
    alias: str
    watch: str
    history: bool


class Finder:
    def __init__(self, context: RootContext) -> None:
        self.problems: list[ReadProblem] = []  # as of the last scan
        self._context = context
        self._assignment = Assignment()
        self._scanners: dict[str, Scanner] = {}
        self._named: dict[str, str] = {}  # requested path -> resolved path
        self._unmatched: set[str] = set()  # watches that have yet to match anything
        self._release_count = context.registry.release_count

    def assign(self, assignment: Assignment) -> None:
        old, self._assignment = self._assignment, assignment
        if assignment.watches is not old.watches or assignment.own != old.own:
            self._scanners = {watch: Scanner(assignment.watches[watch]) for watch in assignment.own}
            self._unmatched = set(assignment.own)
        for alias, path in list(self._named.items()):
            if assignment.requests.get(alias) != old.requests.get(alias):
                del self._named[alias]
                self._context.registry.always_read.discard(path)

    def kept(self, watches: Mapping[str, str]) -> dict[str, str]:
        """Given logs and their watches, returns the logs that are still wanted, each with its current watch."""
        requests = self._assignment.requests
        tags = {self._named.get(alias, alias): request.tag for alias, request in requests.items()}
        kept = {}
        for path, watch in watches.items():
            selection = self._assignment.watches.get(watch)
            if selection and self._context.registry.is_wanted(path, selection):
                kept[path] = self._first_watch(watch, path)
            elif path in tags:
                kept[path] = tags[path]
        return kept

    def folders(self) -> dict[str, bool]:
        """The folders to watch for events, each with whether its subfolders are needed too."""
        folders = {os.path.dirname(self._named.get(alias, alias)): False for alias in self._assignment.requests}
        for scanner in self._scanners.values():
            folders[scanner.base] = folders.get(scanner.base, False) or scanner.selection.glob.is_deep
        return folders

    def may_want(self, path: str) -> bool:
        name = os.path.basename(path)
        output = standard_output_of(name) or name
        globs = (scanner.selection.glob for scanner in self._scanners.values())
        return path in self._assignment.requests or any(glob.ends_in(name) or glob.ends_in(output) for glob in globs)

    def is_in_missing_tree(self, path: str) -> bool:
        """True if the base folder of the log's glob is missing, as when it is not mounted."""
        scanners = self._scanners.values()
        return any(scanner.selection.base in scanner.errors and is_within(path, scanner.base) for scanner in scanners)

    def scan(self) -> Iterator[Candidate | None]:
        """Each candidate must be handled before the next is requested. Yields None where the caller may pause."""
        problems: list[ReadProblem] = []
        if self._release_count != self._context.registry.release_count:
            self._release_count = self._context.registry.release_count
            for scanner in self._scanners.values():
                scanner.forget()
        for scanner in self._scanners.values():
            yield from self._scan_watch(scanner)
            problems.extend(self._problems_of(scanner))
        for alias, request in self._assignment.requests.items():
            try:
                yield self._resolve(alias, request)
            except OSError as error:
                problems.append(problem_from_error(alias, error))
                yield None
        self.problems = problems

    def _scan_watch(self, scanner: Scanner) -> Iterator[Candidate | None]:
        watch, scanned = scanner.selection.watch, self._context.registry.scanned
        known = self._context.registry.positions() if watch in self._unmatched else {}
        for match in scanner.scan(self._context.now, self._context.wall):
            if match is None or self._context.registry.ignores(match.path, scanner.base):
                yield None
                continue
            self._unmatched.discard(watch)
            first = self._first_watch(watch, match.alias, match.path)
            is_new = watch in scanned or scanned.covers(match.alias, match.path)
            # An X.err that is first wanted now, beside an X.out that was read before, is not news.
            is_new &= standard_output_of(match.path) not in known or scanner.selection.matches(match.alias)
            yield Candidate(match.path, match.alias, first, history=not is_new)
        # A missing folder counts as scanned, so logs created in it later are new. An unreadable folder does not.
        error = scanner.errors.get(scanner.selection.base)
        if watch not in scanned and (error is None or isinstance(error, NOT_FOUND_ERRORS)):
            scanned.add(scanner.selection)
            self._context.emit(Scanned(watch))

    def _problems_of(self, scanner: Scanner) -> list[ReadProblem]:
        watch = scanner.selection.watch
        if not scanner.errors and watch in self._unmatched:
            return [ReadProblem(spell(watch), "matches no file yet", absent=True)]
        return [problem_from_error(folder, error) for folder, error in scanner.errors.items()]

    def _resolve(self, alias: str, request: FollowRequest) -> Candidate:
        path = self._named.get(alias)
        if path is None or (path != alias and os.path.islink(alias)) or self._context.registry.owner(path) is None:
            path = os.path.realpath(alias, strict=True)
        if self._named.get(alias) != path:
            self._named[alias] = path
            self._context.emit(Named(spell(path), request.tag, spell(alias)))
        self._context.registry.always_read.add(path)
        return Candidate(path, alias, request.tag, history=not request.is_new)

    def _first_watch(self, watch: str, *aliases: str) -> str:
        for other, selection in self._assignment.watches.items():
            if other == watch or any(map(selection.covers, aliases)):
                return other
        return watch
