"""SQLite with write-behind: changes are staged in memory, and `commit` stores them all or none.

What could not be stored stays staged and readable, so a full disk loses nothing while the process lives. If the file is
emptied, replaced or deleted meanwhile, it is written again from memory. One thread uses a Store.
"""

import os
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

from msgspec import Struct

from alerter.store import connection
from alerter.store.folder import StateError
from alerter.store.table import KeyValueTable, Storage

T = TypeVar("T")

FILE_NAME = "alerter.db"
UNDECODABLE_TABLE = "undecodable"


class UndecodableRow(Struct, frozen=True, kw_only=True):
    """A row that could not be read. It is moved here, where no later write replaces it."""

    table: str
    key: bytes
    value: bytes
    error: str
    found_at: float  # seconds since the epoch


class StoreFailure(Struct, frozen=True):
    reason: str
    may_be_full: bool


class Store:
    def __init__(self, state_dir: Path | None, confirm_lock: Callable[[], None] = lambda: None) -> None:
        """`confirm_lock` is called before a lost database is replaced. It raises if another daemon has taken over."""
        self.path = state_dir / FILE_NAME if state_dir else None
        self.failing: StoreFailure | None = None  # why the last commit stored nothing
        self.set_aside: Path | None = None  # where a corrupt database was moved
        self.rewritten_at: float | None = None  # when a lost database was last written again from memory
        self._confirm_lock = confirm_lock
        self._database: sqlite3.Connection | None = None
        self._inode = 0
        self._writer_id: bytes | None = None  # stored by our first commit: a database without it has been replaced
        self._is_lost = False
        self._tables: dict[str, KeyValueTable[Any]] = {}
        self._on_loss: list[Callable[[], None]] = []
        try:
            self._connect()
        except (OSError, sqlite3.Error) as error:
            if not connection.may_be_full(error):
                raise StateError(f"cannot open {self.path}: {connection.reason(error)}") from error
            self._note(error)
        self.undecodable = self.table(UNDECODABLE_TABLE, UndecodableRow)

    @classmethod
    def in_memory(cls) -> Self:
        return cls(None)

    def table(self, name: str, kind: type[T], storage: Storage = Storage.RESIDENT) -> KeyValueTable[T]:
        if name not in self._tables:
            keep = self._keep_undecodable if name != UNDECODABLE_TABLE else lambda *_: None
            self._tables[name] = KeyValueTable(name, kind, storage, self._select, keep)
        return self._tables[name]

    def on_loss(self, stage_again: Callable[[], None]) -> None:
        """If the database is lost, `stage_again` is to put back what its caller holds of a table that is on disk."""
        self._on_loss.append(stage_again)

    @property
    def staged(self) -> bool:
        return self._is_lost or any(table.staged for table in self._tables.values())

    def verify(self) -> None:
        """Check that the file is still the one that we wrote. If not, the next commit writes it again."""
        try:
            if self._database and not self._is_ours(self._database):
                self._lose()
        except (OSError, sqlite3.Error) as error:
            if not connection.is_busy(error) and not connection.may_be_full(error):
                self._lose()

    def commit(self) -> bool:
        """Store all that is staged in one transaction. False, with `failing` set, if nothing could be."""
        if not self.staged:
            return True
        self.verify()
        if self._is_lost:
            self._confirm_lock()
        try:
            self._write()
        except (OSError, sqlite3.Error) as error:
            self._note(error)
            return False
        for table in self._tables.values():
            table.staged.clear()
        if self._is_lost:
            self._is_lost, self.rewritten_at = False, time.time()
        self.failing = None
        return True

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _write(self) -> None:
        writer_id = self._writer_id or os.urandom(8)
        with self._database or self._connect() as database:
            database.execute("BEGIN IMMEDIATE")
            for table in self._tables.values():
                if self._is_lost and table.storage is not Storage.ON_DISK:  # an older copy may have been put in place
                    database.execute(f"DELETE FROM {table.name}")
                table.write_staged(database)
            if self._writer_id is None:
                database.execute("DELETE FROM writer")
                database.execute("INSERT INTO writer VALUES (?)", (writer_id,))
        self._writer_id = writer_id

    def _is_ours(self, database: sqlite3.Connection) -> bool:
        if self.path and os.stat(self.path).st_ino != self._inode:
            return False
        stored = database.execute("SELECT id FROM writer").fetchone()
        return self._writer_id is None or stored == (self._writer_id,)

    def _lose(self) -> None:
        self.close()  # the next commit connects again, which sets a corrupt file aside or makes a new one
        self._is_lost, self._writer_id = True, None
        for table in self._tables.values():
            table.stage_resident_rows()
        for stage_again in self._on_loss:
            stage_again()

    def _select(self, query: str, *parameters: bytes) -> list[tuple[bytes, bytes]]:
        try:
            return self._database.execute(query, parameters).fetchall() if self._database and not self._is_lost else []
        except sqlite3.Error as error:
            self._note(error)
            return []

    def _note(self, error: Exception) -> None:
        self.failing = StoreFailure(connection.reason(error), connection.may_be_full(error))
        if connection.is_corrupt(error):
            self._lose()

    def _keep_undecodable(self, table: str, key: str, value: bytes, error: str) -> None:
        row = UndecodableRow(table=table, key=os.fsencode(key), value=value, error=error, found_at=time.time())
        self.undecodable.put(f"{table}/{key}/{time.time_ns()}", row)

    def _connect(self) -> sqlite3.Connection:
        try:
            self._database = connection.open_for_writing(self.path)
        except sqlite3.DatabaseError as error:
            if not connection.is_corrupt(error) or not self.path:
                raise
            self.set_aside = self.path.rename(f"{self.path}.corrupt-{time.strftime('%Y%m%d-%H%M%S')}")
            Path(f"{self.path}-journal").unlink(missing_ok=True)
            self._database = connection.open_for_writing(self.path)
        self._inode = os.stat(self.path).st_ino if self.path else 0
        return self._database
