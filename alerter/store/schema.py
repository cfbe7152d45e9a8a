"""The database's format, and the migration from each version to the next.

Every table maps a key to a MessagePack value, whose struct belongs to the component that uses the table. A new
field with a default needs no migration. Any other change needs one here, and `tests/store/test_shapes.py` fails until
it has one.
"""

import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from alerter.store import format_2
from alerter.store.folder import StateError


@dataclass(frozen=True)
class Migration:
    change_tables: Callable[[sqlite3.Connection], None]  # runs first, on the old rows
    upgrade_row: Mapping[str, Callable[[dict[str, Any]], dict[str, Any]]] = field(default_factory=dict)  # by table

    def upgraded(self, table: str, value: bytes) -> bytes:
        """A row that does not have the old shape is left as it is, to be reported when it is read."""
        if table not in self.upgrade_row:
            return value
        try:
            return msgspec.msgpack.encode(self.upgrade_row[table](msgspec.msgpack.decode(value)))
        except (msgspec.DecodeError, ValueError, LookupError, TypeError, AttributeError):
            return value


def _create(database: sqlite3.Connection) -> None:
    for table in ("daemon", "files", "runs", "snapshots", "jobs", "incidents", "outbox", "silences", "threads"):
        database.execute(f"CREATE TABLE {table} (key BLOB PRIMARY KEY, value BLOB NOT NULL)")


MIGRATIONS = [Migration(_create), Migration(format_2.change_tables, format_2.UPGRADE_ROW)]
"""The n-th takes version n to version n + 1."""


def version(database: sqlite3.Connection) -> int:
    """The stored version; one from a later release is refused before anything is written."""
    (found,) = database.execute("PRAGMA user_version").fetchone()
    if found > len(MIGRATIONS):
        raise StateError(
            f"the state has format {found}, but this alerter knows only up to {len(MIGRATIONS)}: "
            "upgrade alerter, or give this one another state_dir"
        )
    return int(found)


def migrate(database: sqlite3.Connection) -> None:
    """Each migration is one transaction, so an interrupted upgrade leaves a whole older version."""
    for reached, migration in list(enumerate(MIGRATIONS, 1))[version(database) :]:
        with database:
            database.execute("BEGIN IMMEDIATE")
            migration.change_tables(database)
            for table in migration.upgrade_row:
                rows = database.execute(f"SELECT key, value FROM {table}").fetchall()
                changed = ((migration.upgraded(table, value), key) for key, value in rows)
                database.executemany(f"UPDATE {table} SET value = ? WHERE key = ?", changed)
            database.execute(f"PRAGMA user_version = {reached}")


def upgraded(table: str, value: bytes, stored_version: int) -> bytes:
    """A row as it will be once the daemon has migrated it."""
    for migration in MIGRATIONS[stored_version:]:
        value = migration.upgraded(table, value)
    return value
