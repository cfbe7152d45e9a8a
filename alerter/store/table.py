"""One table of the store: MessagePack values by key, with the changes that have yet to be committed."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Generic, TypeAlias, TypeVar

import msgspec

T = TypeVar("T")

Select: TypeAlias = Callable[..., list[tuple[bytes, bytes]]]
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError)


class Storage(Enum):
    RESIDENT = auto()  # every row is also held in memory, so the table can be written again if the file is lost
    ON_DISK = auto()  # rows are read when they are asked for
    CACHE = auto()  # likewise, and a row that does not decode is only a miss


class KeyValueTable(Generic[T]):
    """A value is encoded at the commit, so it is stored as it then stands."""

    def __init__(
        self,
        name: str,
        kind: type[T],
        storage: Storage,
        select: Select,
        on_undecodable: Callable[[str, str, bytes, str], None],
    ) -> None:
        """`on_undecodable` is given the table's name, and a row's key, value and error."""
        self.name = name
        self.storage = storage
        self.staged: dict[str, T | None] = {}  # None deletes
        self._select = select
        self._on_undecodable = on_undecodable
        self._decoder = msgspec.msgpack.Decoder(kind)
        self._resident = dict(self._read_all()) if storage is Storage.RESIDENT else None

    def put(self, key: str, value: T) -> None:
        self.staged[key] = value
        if self._resident is not None:
            self._resident[key] = value

    def delete(self, key: str) -> None:
        self.staged[key] = None
        if self._resident is not None:
            self._resident.pop(key, None)

    def get(self, key: str) -> T | None:
        if self._resident is not None:
            return self._resident.get(key)
        if key in self.staged:
            return self.staged[key]
        rows = self._select(f"SELECT key, value FROM {self.name} WHERE key = ?", os.fsencode(key))
        return dict(self._decoded(rows)).get(key)

    def items(self) -> list[tuple[str, T]]:
        """Every row, in the order of its key."""
        return sorted(self._rows(), key=lambda row: row[0])

    def values(self) -> Iterator[T]:
        """Every row, decoded only as it is asked for."""
        return (value for _, value in self._rows())

    def stage_resident_rows(self) -> None:
        self.staged |= self._resident or {}

    def write_staged(self, database: sqlite3.Connection) -> None:
        deleted = ((os.fsencode(key),) for key, value in self.staged.items() if value is None)
        database.executemany(f"DELETE FROM {self.name} WHERE key = ?", deleted)
        changed = ((key, value) for key, value in self.staged.items() if value is not None)
        rows = ((os.fsencode(key), msgspec.msgpack.encode(value)) for key, value in changed)
        database.executemany(f"INSERT OR REPLACE INTO {self.name} VALUES (?, ?)", rows)

    def _rows(self) -> Iterator[tuple[str, T]]:
        if self._resident is not None:
            yield from list(self._resident.items())
            return
        staged = dict(self.staged)
        yield from ((key, value) for key, value in self._read_all() if key not in staged)
        yield from ((key, value) for key, value in staged.items() if value is not None)

    def _read_all(self) -> Iterator[tuple[str, T]]:
        return self._decoded(self._select(f"SELECT key, value FROM {self.name}"))

    def _decoded(self, rows: list[tuple[bytes, bytes]]) -> Iterator[tuple[str, T]]:
        for raw_key, value in rows:
            key = os.fsdecode(raw_key)
            try:
                yield key, self._decoder.decode(value)
            except DECODE_ERRORS as error:
                if self.storage is not Storage.CACHE and key not in self.staged:
                    self._on_undecodable(self.name, key, value, str(error))
                    self.staged[key] = None
