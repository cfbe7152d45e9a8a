"""The messages that the tailer sends to the daemon.

The reports about one path arrive in order. A `path` is resolved, and always valid Unicode: bytes of a file's name that
are not UTF-8 are escaped as `\\xNN`. Times are the file system's, in seconds since the epoch.
"""

from typing import Self, TypeAlias

from msgspec import Struct, field, structs


class Fingerprint(Struct, frozen=True, gc=False, array_like=True):
    """Identifies a file's first `length` bytes, so that they can be recognised under any name."""

    length: int = 0
    inode: int = 0  # only a hint: inodes are reused, and some file systems change them
    mtime: float = 0.0
    head: int = 0  # a checksum of the first bytes
    tail: int = 0  # and one of the last bytes, since the logs of two launches start with the same banner


class Position(Struct, frozen=True, gc=False, omit_defaults=True):
    """How far a path has been read. It is stored, so a new field needs a default."""

    offset: int = 0
    generation: int = 0  # how many times the file at this path has been replaced
    history_end: int = 0  # the bytes before this were there before we first looked
    fingerprint: Fingerprint = field(default=Fingerprint(), name="mark")  # up to max(offset, history_end)
    rotated: tuple[Fingerprint, ...] = ()  # of earlier generations that were read to their end under another name
    watch: str = ""  # lets a restart find a log that its glob no longer matches, such as a link's old target

    def rewound(self) -> Self:
        """The position from which to read the file again, treating what was already read as history."""
        return structs.replace(self, offset=0, history_end=max(self.offset, self.history_end))


class Found(Struct, frozen=True):
    """A log that has no stored position. It comes before the log's first chunk."""

    path: str
    watch: str  # the glob that matched, or the tag that it is followed under
    position: Position
    mtime: float
    alias: str  # the path as it was matched or named, before links were resolved


class Named(Struct, frozen=True):
    """Answers `follow`, once the file exists and again if a link to it is retargeted: `alias` leads to `path`.

    It comes before the log's `Found`, if there is one: a glob may have found the log already.
    """

    path: str
    tag: str
    alias: str


class Chunk(Struct, frozen=True):
    """The next bytes of a log. A chunk never spans the end of the history."""

    path: str
    watch: str
    data: bytes  # without runs of NULs, so it may be shorter than the step in position, or empty
    position: Position  # after `data`
    history: bool
    backlog: bool  # written while we were down or behind, so the time of its arrival means nothing
    caught_up: bool  # nothing more was there to read
    mtime: float


class Replaced(Struct, frozen=True):
    """The file was replaced. All of the old content that could be recovered has been delivered."""

    path: str
    watch: str
    position: Position


class Rewound(Struct, frozen=True):
    """Answers `reread`: the chunks that follow start from the position asked for."""

    path: str


class Checked(Struct, frozen=True):
    """Answers `check`: nothing is unread."""

    path: str


class CheckFailed(Struct, frozen=True):
    """Answers `check`: the log cannot be read at present."""

    path: str


class Gone(Struct, frozen=True):
    """The log was deleted and has not come back. It is forgotten."""

    path: str


class Scanned(Struct, frozen=True):
    """A watch's first scan is complete: logs that it finds from now on are new, not history."""

    watch: str


class ReadProblem(Struct, frozen=True):
    """A path cannot be read, or has become readable again."""

    subject: str  # a root, a folder or a file
    reason: str | None  # None when it is readable again
    hung: bool = False  # a call to the file system has not returned
    absent: bool = False  # it only does not exist yet, which is normal before a job starts


Report: TypeAlias = Found | Named | Chunk | Replaced | Rewound | Checked | CheckFailed | Gone | Scanned | ReadProblem
