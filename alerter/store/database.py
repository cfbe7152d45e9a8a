"""SQLite with write-behind: changes are staged in memory, and `commit` stores them all or none.

What could not be stored stays staged and readable, so a full disk loses nothing while the process lives. The journal is
a rollback journal, since WAL is not safe on NFS. One thread uses a Store.
"""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import msgspec

from alerter.store import schema
from alerter.store.folder import StateError, is_full, make_private

T = TypeVar("T")

FILE_NAME = "alerter.db"
_BUSY_TIMEOUT_S = 2.0  # a command that reads holds the database for milliseconds
_CORRUPT = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class KeyValueTable(Generic[T]):
    """Structs by key. A value is encoded at the commit, so it is stored as it then stands."""

    def __init__(self, store: "Store", name: str, kind: type[T]) -> None:
        self._store = store
        self._name = name
        self._decoder = msgspec.msgpack.Decoder(kind)
        self._staged: dict[str, T | None] = {}

    def put(self, key: str, value: T) -> None:
        self._staged[key] = value

    def delete(self, key: str) -> None:
        self._staged[key] = None

    def get(self, key: str) -> T | None:
        if key in self._staged:
            return self._staged[key]
        rows = self._store._select(f"SELECT key, value FROM {self._name} WHERE key = ?", os.fsencode(key))
        return dict(_decoded(rows, self._decoder)).get(key)

    def items(self) -> list[tuple[str, T]]:
        """Every row, in the order of its key."""
        rows = self._store._select(f"SELECT key, value FROM {self._name}")
        merged = dict(_decoded(rows, self._decoder)) | self._staged
        return [(key, value) for key in sorted(merged) if (value := merged[key]) is not None]

    def values(self) -> Iterator[T]:
        """Every row, decoded only as it is asked for."""
        rows = self._store._select(f"SELECT key, value FROM {self._name}")
        staged = dict(self._staged)
        yield from (value for key, value in _decoded(rows, self._decoder) if key not in staged)
        yield from (value for value in staged.values() if value is not None)

    def _write(self, database: sqlite3.Connection) -> None:
        for key, value in self._staged.items():
            if value is None:
                database.execute(f"DELETE FROM {self._name} WHERE key = ?", (os.fsencode(key),))
            else:
                row = (os.fsencode(key), msgspec.msgpack.encode(value))
                database.execute(f"INSERT OR REPLACE INTO {self._name} VALUES (?, ?)", row)


class Store:
    def __init__(self, state_dir: Path | None) -> None:
        self._path = state_dir / FILE_NAME if state_dir else None
        self._database: sqlite3.Connection | None = None
        self._tables: dict[str, KeyValueTable[Any]] = {}
        self.failing: str | None = None  # why the last commit stored nothing
        self.set_aside: Path | None = None  # where a corrupt database was moved
        try:
            self._connect()
        except (OSError, sqlite3.Error) as error:
            if not _is_transient(error):
                raise StateError(f"cannot open {self._path}: {_reason(error)}") from error
            self.failing = _reason(error)

    @classmethod
    def in_memory(cls) -> Self:
        return cls(None)

    def table(self, name: str, kind: type[T]) -> KeyValueTable[T]:
        if name not in self._tables:
            self._tables[name] = KeyValueTable(self, name, kind)
        return self._tables[name]

    @property
    def staged(self) -> bool:
        return any(table._staged for table in self._tables.values())

    def commit(self) -> bool:
        """Store all that is staged in one transaction. False, with `failing` set, if nothing could be."""
        if not self.staged:
            return True
        try:
            with self._database or self._connect() as database:
                database.execute("BEGIN IMMEDIATE")
                for table in self._tables.values():
                    table._write(database)
        except (OSError, sqlite3.Error) as error:
            self._note(error)
            return False
        for table in self._tables.values():
            table._staged.clear()
        self.failing = None
        return True

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _select(self, query: str, *parameters: bytes) -> list[tuple[bytes, bytes]]:
        try:
            return self._database.execute(query, parameters).fetchall() if self._database else []
        except sqlite3.Error as error:
            self._note(error)
            return []

    def _note(self, error: Exception) -> None:
        self.failing = _reason(error)
        if _code(error) in _CORRUPT or (self._path and not os.path.exists(self._path)):
            self.close()  # the next commit connects again, which sets the file aside or makes a new one

    def _connect(self) -> sqlite3.Connection:
        try:
            self._database = _open(self._path)
        except sqlite3.DatabaseError as error:
            if _code(error) not in _CORRUPT or not self._path:
                raise
            self.set_aside = self._path.rename(f"{self._path}.corrupt-{time.strftime('%Y%m%d-%H%M%S')}")
            Path(f"{self._path}-journal").unlink(missing_ok=True)
            self._database = _open(self._path)
        return self._database


def read_table(state_dir: Path, name: str, kind: type[T]) -> list[tuple[str, T]]:
    """A table as last committed, for commands, which never write. Empty if no daemon has run yet."""
    path = state_dir / FILE_NAME
    try:
        if not path.exists():
            return []
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=10)) as database:
            if not schema.version(database):
                return []
            rows = database.execute(f"SELECT key, value FROM {name} ORDER BY key").fetchall()
    except (OSError, sqlite3.Error) as error:
        raise StateError(f"cannot read {path}: {_reason(error)}") from error
    return list(_decoded(rows, msgspec.msgpack.Decoder(kind)))


def _open(path: Path | None) -> sqlite3.Connection:
    if path:
        make_private(path.parent)
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    database = sqlite3.connect(path or ":memory:", timeout=_BUSY_TIMEOUT_S, isolation_level=None)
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


def _decoded(rows: list[tuple[bytes, bytes]], decoder: "msgspec.msgpack.Decoder[T]") -> Iterator[tuple[str, T]]:
    for key, value in rows:
        try:
            yield os.fsdecode(key), decoder.decode(value)
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue  # one damaged row must not cost the others


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _is_transient(error: Exception) -> bool:
    """A full disk or quota, which SQLite may report as an I/O error, or as a journal that it cannot create."""
    if isinstance(error, OSError):
        return is_full(error)
    return _code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
