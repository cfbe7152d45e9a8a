"""Opening the SQLite file, and what its errors mean.

The journal is a rollback journal, since WAL is not safe on NFS. Some file systems have no locks at all. SQLite runs
without them there, which is safe because `lock` admits only one writer.
"""

import errno
import fcntl
import os
import sqlite3
from pathlib import Path

from alerter.store import schema
from alerter.store.folder import is_full, make_private

_BUSY_TIMEOUT_S = 2.0  # a command that reads holds the database for milliseconds
_READER_TIMEOUT_S = 10.0
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


def open_for_writing(path: Path | None) -> sqlite3.Connection:
    """Create, check and migrate the database. With no path, it is in memory."""
    if path:
        make_private(path.parent)
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    database = _connect(_uri(path, "rw") if path else "file::memory:", _BUSY_TIMEOUT_S)
    try:
        schema.version(database)
        if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            damaged = sqlite3.DatabaseError("database disk image is malformed")
            damaged.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
            raise damaged
        database.execute("PRAGMA journal_mode = TRUNCATE")
        database.execute("PRAGMA cache_size = -512")  # KiB: rows are read once and then live in memory
        schema.migrate(database)
    except BaseException:
        database.close()
        raise
    return database


def open_for_reading(path: Path) -> sqlite3.Connection:
    return _connect(_uri(path, "ro"), _READER_TIMEOUT_S)


def has_locks(path: Path) -> bool:
    with open(path, "rb") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1)  # SQLite's own locks are on other bytes
        except OSError as error:
            return error.errno not in _NO_LOCKS
    return True


def is_corrupt(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_busy(error: Exception) -> bool:
    return _code(error) == sqlite3.SQLITE_BUSY


def may_be_full(error: Exception) -> bool:
    """A full disk or quota, which SQLite may also report as an I/O error, or as a journal that it cannot create."""
    if isinstance(error, OSError):
        return is_full(error)
    return _code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)


def reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _uri(path: Path, mode: str) -> str:
    return f"{path.absolute().as_uri()}?mode={mode}&nolock={int(not has_locks(path))}"


def _connect(uri: str, timeout_s: float) -> sqlite3.Connection:
    return sqlite3.connect(uri, uri=True, timeout=timeout_s, isolation_level=None)


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
