"""Follows one log, one poll at a time.

All state that must survive a restart is in the position, and every report carries the position after it. So a follower
created from any reported position continues with the next byte. A poll never blocks: when it has to wait for something,
it returns WAITING.
"""

import errno
import math
from contextlib import nullcontext
from enum import Enum, auto

from msgspec.structs import replace

from alerter.parsing.decoder import is_binary_format
from alerter.tailing import content
from alerter.tailing.context import RootContext
from alerter.tailing.files import ChangeStamp, OpenFile, open_regular
from alerter.tailing.globs import names_metrics_files
from alerter.tailing.names import spell
from alerter.tailing.registry import DAY_S
from alerter.tailing.reports import Chunk, Fingerprint, Found, Position, Replaced
from alerter.tailing.rotation import MAX_REMEMBERED_ROTATIONS

REOPEN_WAIT_S = 1.0  # a writer goes on in the renamed file until it has been told to reopen
STALE_SIZE_S = 60.0  # the longest that NFS keeps a file's attributes
_MAX_ROTATION_S = 5.0  # a folder that keeps changing for longer than this is busy, not being rotated
_NEXT_TURN_S = 0.1  # less than the pause before a waiting log is polled again
_BACKLOG_AFTER_S = 5.0  # bytes that may have waited for longer than this are a backlog


class PollOutcome(Enum):
    CAUGHT_UP = auto()  # nothing is unread
    BEHIND = auto()  # there is more to read at once
    WAITING = auto()  # there may be more to read later
    MISSING = auto()


class Follower:
    __slots__ = (
        "_alias",
        "_caught_up_at",
        "_context",
        "_history",
        "_holes",
        "_is_text",
        "_lost",
        "_stamp",
        "_waiting_since",
        "mtime",
        "path",
        "position",
        "unread",
    )

    def __init__(self, context: RootContext, path: str, watch: str, alias: str, *, history: bool) -> None:
        """`history` is True if the file's current content is history. It is ignored if a position is stored."""
        stored = context.registry.position(path)
        self.path = path
        self.position = stored or Position()
        self.mtime = self.position.fingerprint.mtime
        self.unread = 0  # bytes
        self._context = context
        self._alias = None if stored else alias  # None once `Found` has been reported
        self._history = None if stored else history  # None after the first poll
        self._holes: content.Holes | None = None
        self._is_text = not is_binary_format(path)  # only in text is a run of NULs a hole
        self._lost = False  # missing, and not to be found under another name
        self._caught_up_at = -math.inf
        self._waiting_since: float | None = None
        self._stamp = ChangeStamp()
        self.assign(watch)

    @property
    def is_announced(self) -> bool:
        return self._alias is None

    @property
    def in_history(self) -> bool:
        return self.position.offset < self.position.history_end

    def assign(self, watch: str) -> None:
        if watch != self.position.watch:
            self._set_position(replace(self.position, watch=watch))

    def is_quiet(self) -> bool:
        """True if the file is known to be unchanged, so that no poll is needed."""
        if not self._stamp.is_unchanged(self.path):
            return False
        self._caught_up_at = self._context.now
        return True

    def poll(self, limit: int) -> PollOutcome:
        """Report at most `limit` bytes. Raises OSError if the log is there but cannot be read."""
        self._stamp.invalidate()
        try:
            return self._poll_once(limit)
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
            return self._poll_once(limit)  # another host replaced it between our opening and our reading

    def _poll_once(self, limit: int) -> PollOutcome:
        with open_regular(self.path) as file:
            if file and not self.is_announced and not self._announce(file):
                return self._mark_caught_up(file)
            outcome = self._advance(file, limit)
        if outcome in (PollOutcome.CAUGHT_UP, PollOutcome.MISSING):
            self.unread, self._caught_up_at, self._waiting_since = 0, self._context.now, None
        return outcome

    def _announce(self, file: OpenFile) -> bool:
        """Report the log as found. Returns False if it is binary, or is a rotation of another log."""
        context = self._context
        if self._history is not None:
            length = file.size if self._history or file.mtime < context.wall - DAY_S else 0
            self._set_position(replace(self.position, history_end=length, fingerprint=file.fingerprint(length)))
            self._history = None
        if self._is_unwanted(file):
            return False
        if not file.matches(self.position.fingerprint):
            self._set_position(replace(self.position, history_end=0, fingerprint=file.fingerprint(0)))
        alias, self._alias = self._alias or self.path, None
        self._skip_what_is_known(file)
        context.emit(Found(spell(self.path), self.position.watch, self.position, file.mtime, spell(alias)))
        return True

    def _skip_what_is_known(self, file: OpenFile) -> None:
        """Skip any bytes that were already read under another file name."""
        known = self._context.rotations.known_part(file)
        fingerprint = file.fingerprint(known) if known > self.position.fingerprint.length else self.position.fingerprint
        self._set_position(replace(self.position, offset=known, fingerprint=fingerprint))

    def _is_unwanted(self, file: OpenFile) -> bool:
        if not self._is_text:  # a glob such as `runs/**` is not asking for every TensorBoard file as a run
            return not (self.path in self._context.registry.always_read or names_metrics_files(self.position.watch))
        return content.is_binary(file) or self._context.rotations.belongs_to_another_log(file)

    def _advance(self, file: OpenFile | None, limit: int) -> PollOutcome:
        """Continue reading from our position, in whichever file now holds that content."""
        if file is None and (self._lost or not self.is_announced):
            return PollOutcome.MISSING
        self._lost = False
        fingerprint = self.position.fingerprint
        # An empty fingerprint matches any file, so it cannot show that a rotating log has not rotated again.
        is_conclusive = fingerprint.length or not self.position.rotated
        if file and is_conclusive and file.inode == fingerprint.inode and file.matches(fingerprint):
            return self._read_in_place(file, limit)
        return self._follow_rotation(file, limit)

    def _follow_rotation(self, file: OpenFile | None, limit: int) -> PollOutcome:
        """The path is missing or holds other content: look for the file that its old content moved to."""
        rotations = self._context.rotations
        listed_before = rotations.has_listed(self.path)
        moved_to = rotations.find_moved_content(self.path, self.position)
        with open_regular(moved_to) if moved_to else nullcontext() as rotated:
            if not rotations.is_listing_current(self.path) and self._should_wait(_MAX_ROTATION_S):
                return PollOutcome.WAITING
            if rotated:
                return self._read_rotated(rotated, file, limit)
        if listed_before and self._should_wait(_NEXT_TURN_S):
            return PollOutcome.WAITING  # the listing may predate a rotation within the same mtime tick
        if file is None:
            self._lost = True
            return PollOutcome.MISSING
        return self._start_over_unless_same(file, limit)

    def _start_over_unless_same(self, file: OpenFile, limit: int) -> PollOutcome:
        fingerprint = self.position.fingerprint
        if file.matches(fingerprint):
            return self._read_in_place(file, limit)
        seems_stale = (
            file.inode == fingerprint.inode and file.size < fingerprint.length and file.mtime <= fingerprint.mtime
        )
        if seems_stale and self._should_wait(STALE_SIZE_S):
            return PollOutcome.WAITING
        return self._begin_generation(file, self.position.rotated)

    def _read_in_place(self, file: OpenFile, limit: int) -> PollOutcome:
        if self.position.offset == 0:
            if self._is_old_and_unread(file) or self._is_unwanted(file):
                return self._mark_caught_up(file)
            if not self.in_history:
                self._skip_what_is_known(file)
        outcome = self._read(file, limit)
        return self._mark_caught_up(file) if outcome is PollOutcome.CAUGHT_UP else outcome

    def _is_old_and_unread(self, file: OpenFile) -> bool:
        unchanged = self.position.offset == 0 and file.size <= self.position.history_end
        return unchanged and self._context.is_old(file.mtime) and self.path not in self._context.registry.always_read

    def _read_rotated(self, rotated: OpenFile, successor: OpenFile | None, limit: int) -> PollOutcome:
        """Read the rotated file to its end, and move on to the next generation once that has content."""
        if rotated.size >= self.position.fingerprint.length and not self._is_old_and_unread(rotated):
            outcome = self._read(rotated, limit)
            if outcome is not PollOutcome.CAUGHT_UP:
                return outcome
        finished = rotated.fingerprint(rotated.size)
        if not self._context.rotations.unread(self.path, self.position, finished):
            if successor is None and self._context.is_old(rotated.mtime):
                return PollOutcome.MISSING
            if successor is None or not successor.size:
                return PollOutcome.CAUGHT_UP
            if self._should_wait(REOPEN_WAIT_S):
                return PollOutcome.WAITING
        return self._begin_generation(successor, (*self.position.rotated, finished)[-MAX_REMEMBERED_ROTATIONS:])

    def _begin_generation(self, file: OpenFile | None, rotated: tuple[Fingerprint, ...]) -> PollOutcome:
        old = self.position
        self._holes = (
            content.Holes(old.fingerprint.length)
            if file and content.was_truncated_under_writer(file, old.fingerprint.length)
            else None
        )
        self._waiting_since = None
        self._set_position(
            Position(0, old.generation + 1, 0, file.fingerprint(0) if file else Fingerprint(), rotated, old.watch)
        )
        self._context.emit(Replaced(spell(self.path), old.watch, self.position))
        return PollOutcome.BEHIND

    def _read(self, file: OpenFile, limit: int) -> PollOutcome:
        old, history = self.position, self.in_history
        data, fingerprint, outcome = self._read_history(file, limit) if history else self._read_new(file, limit)
        self._set_position(replace(old, offset=old.offset + len(data), fingerprint=fingerprint))
        self.mtime, self.unread = file.mtime, max(0, file.size - self.position.offset)
        if not self.unread and outcome is PollOutcome.BEHIND:
            outcome = PollOutcome.CAUGHT_UP
        if data:
            backlog = not history and self._context.now - self._caught_up_at > _BACKLOG_AFTER_S
            name, caught_up = spell(self.path), outcome is PollOutcome.CAUGHT_UP
            text = content.without_holes(data) if self._is_text else data
            self._context.emit(Chunk(name, old.watch, text, self.position, history, backlog, caught_up, file.mtime))
        elif limit and outcome is PollOutcome.BEHIND:
            return PollOutcome.WAITING  # its size says that there is more, but the read returned nothing
        return outcome

    def _read_history(self, file: OpenFile, limit: int) -> tuple[bytes, Fingerprint, PollOutcome]:
        """The next bytes, the fingerprint after them, and the outcome to report if the file holds more."""
        position = self.position
        data = file.read(position.offset, min(position.offset + limit, position.history_end))
        return data, replace(position.fingerprint, inode=file.inode), PollOutcome.BEHIND

    def _read_new(self, file: OpenFile, limit: int) -> tuple[bytes, Fingerprint, PollOutcome]:
        offset, fingerprint = self.position.offset, self.position.fingerprint
        block = file.read_after(fingerprint, min(offset + limit, file.size))
        if block is None:
            return b"", fingerprint, PollOutcome.WAITING  # the file changed while it was being read
        before, data = block
        outcome = PollOutcome.BEHIND
        if self._is_text and content.has_hole(data):
            self._holes = self._holes or content.Holes()
            stable_prefix = self._holes.stable_prefix(data, offset, file.size, self._context.now)
            if len(stable_prefix) < len(data):
                data = stable_prefix
                outcome = PollOutcome.WAITING if self._holes.is_awaiting(offset + len(data)) else PollOutcome.CAUGHT_UP
        return data, file.extend(fingerprint, before, data), outcome

    def _mark_caught_up(self, file: OpenFile) -> PollOutcome:
        """Record that nothing needs reading until the file changes."""
        self.mtime = file.mtime
        self._stamp.take(file.status, self._context.now, self._context.wall)
        return PollOutcome.CAUGHT_UP

    def _should_wait(self, seconds: float) -> bool:
        """True until `seconds` have passed since the current wait began. The first call begins it."""
        if self._waiting_since is None:
            self._waiting_since = self._context.now
        return self._context.now - self._waiting_since < seconds

    def _set_position(self, position: Position) -> None:
        self.position = position
        if self.is_announced:
            self._context.registry.record(self.path, position)
