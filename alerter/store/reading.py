"""Reading the database from a command, which never writes it."""

import logging
import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from alerter import figures
from alerter.store import connection, schema
from alerter.store.database import FILE_NAME
from alerter.store.folder import StateError
from alerter.store.table import DECODE_ERRORS

T = TypeVar("T")

log = logging.getLogger(__name__)

_TRIES = 20
_PAUSE_S = 0.1


def read_table(state_dir: Path, name: str, kind: type[T], *, only: str | None = None) -> list[tuple[str, T]]:
    """A table as last committed, in the present format whichever release wrote it. Empty if no daemon has run yet.

    `only` is the key of the one row that is wanted.
    """
    path = state_dir / FILE_NAME
    try:
        if not path.exists():
            return []
        rows = _read_committed(path, name, only)
    except (OSError, sqlite3.Error) as error:
        raise StateError(f"cannot read {path}: {connection.reason(error)}") from error
    decoder, decoded = msgspec.msgpack.Decoder(kind), []
    for key, value in rows:
        with suppress(*DECODE_ERRORS):
            decoded.append((os.fsdecode(key), decoder.decode(value)))
    if missing := len(rows) - len(decoded):
        log.warning("%s of the table %s in %s cannot be read.", figures.count(missing, "row"), name, path)
    return decoded


def _read_rows(path: Path, name: str, only: str | None) -> list[tuple[bytes, bytes]]:
    with closing(connection.open_for_reading(path)) as database:
        database.execute("BEGIN")
        if not (version := schema.version(database)):
            return []
        clause, keys = ("ORDER BY key", []) if only is None else ("WHERE key = ?", [os.fsencode(only)])
        rows = database.execute(f"SELECT key, value FROM {name} {clause}", keys).fetchall()
    return [(key, schema.upgraded(name, value, version)) for key, value in rows]


def _read_committed(path: Path, name: str, only: str | None) -> list[tuple[bytes, bytes]]:
    """Where locks do not reach the daemon, a read that overlaps a commit fails or mixes two states."""
    needs_two_equal_reads, previous = not connection.has_locks(path), None
    for _ in range(_TRIES):
        try:
            rows = _read_rows(path, name, only)
        except sqlite3.DatabaseError as error:
            if connection.is_busy(error):  # it has already waited
                raise
            time.sleep(_PAUSE_S)
            continue
        if rows == previous or not needs_two_equal_reads:
            return rows
        previous = rows
    return _read_rows(path, name, only)
