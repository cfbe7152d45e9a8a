import math
import shutil
import sqlite3
from contextlib import closing

import msgspec
import pytest
from msgspec import Struct

from alerter.store import StateError, Storage, Store, read_table, schema
from alerter.store.database import StoreFailure


class Row(Struct):
    value: float | bytes


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "state")) as opened:
        yield opened


def stored(tmp_path, table="runs"):
    return read_table(tmp_path / "state", table, Row)


def test_staged_rows_are_seen_at_once_and_stored_at_the_commit(store, tmp_path):
    runs = store.table("runs", Row)
    runs.put("a", Row(1.0))
    runs.put("b", Row(math.inf))
    assert (runs.get("a"), stored(tmp_path)) == (Row(1.0), [])
    store.commit()
    runs.delete("a")
    assert (runs.items(), list(runs.values())) == ([("b", Row(math.inf))], [Row(math.inf)])
    assert stored(tmp_path) == [("a", Row(1.0)), ("b", Row(math.inf))]


def test_a_full_database_stores_none_of_a_commit_and_loses_none_of_it(store, tmp_path):
    store._database.execute("PRAGMA max_page_count = 1")  # as full as it is now
    store.table("runs", Row).put("small", Row(1.0))
    store.table("snapshots", Row).put("large", Row(bytes(100_000)))
    assert (store.commit(), stored(tmp_path)) == (False, [])
    assert store.failing == StoreFailure("database or disk is full", may_be_full=True)
    assert store.table("runs", Row).get("small") == Row(1.0)
    store._database.execute("PRAGMA max_page_count = 1000")
    assert (store.commit(), store.failing, stored(tmp_path)) == (True, None, [("small", Row(1.0))])


def test_state_is_private_and_uses_no_wal(tmp_path):
    (tmp_path / "state").mkdir(mode=0o755)
    with closing(Store(tmp_path / "state")) as store:
        assert store._database.execute("PRAGMA journal_mode").fetchone() == ("truncate",)
    assert [path.stat().st_mode & 0o777 for path in (tmp_path / "state", tmp_path / "state/alerter.db")] == [
        0o700,
        0o600,
    ]


def test_a_newer_schema_is_refused_untouched(tmp_path):
    with closing(sqlite3.connect(tmp_path / "alerter.db")) as database:
        database.execute("PRAGMA user_version = 99")
    before = (tmp_path / "alerter.db").read_bytes()
    for attempt in (lambda: Store(tmp_path), lambda: read_table(tmp_path, "runs", Row)):
        with pytest.raises(StateError, match="format 99"):
            attempt()
    assert (tmp_path / "alerter.db").read_bytes() == before


def test_a_migration_keeps_the_rows_and_one_that_fails_leaves_the_old_version_whole(store, tmp_path, monkeypatch):
    store.table("runs", Row).put("a", Row(1.0))
    store.commit()

    def rename(database):
        database.execute("ALTER TABLE runs RENAME TO renamed")

    def fail(database):
        database.execute("DROP TABLE renamed")
        database.execute("nonsense")

    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, schema.Migration(rename), schema.Migration(fail)])
    with pytest.raises(StateError):
        Store(tmp_path / "state")
    assert stored(tmp_path, "renamed") == [("a", Row(1.0))]


@pytest.mark.parametrize("start", [0, 4096], ids=["header", "pages"])
def test_a_corrupt_database_is_set_aside(store, tmp_path, start):
    store.close()
    file = tmp_path / "state/alerter.db"
    damaged = file.read_bytes()[:start].ljust(file.stat().st_size, b"\xab")
    file.write_bytes(damaged)
    with closing(Store(tmp_path / "state")) as fresh:
        fresh.table("runs", Row).put("a", Row(1.0))
        assert (fresh.commit(), fresh.set_aside.read_bytes()) == (True, damaged)


def execute(file, *statements):
    with closing(sqlite3.connect(file)) as database, database:
        return [database.execute(statement).fetchall() for statement in statements][-1]


def delete_every_row(file):
    tables = execute(file, "SELECT name FROM sqlite_master WHERE type = 'table'")
    execute(file, *(f"DELETE FROM {table}" for (table,) in tables))


DAMAGE = {
    "emptied": lambda file: file.write_bytes(b""),
    "overwritten": lambda file: file.write_bytes(b"\xab" * 8192),
    "deleted": lambda file: file.unlink(),
    "folder deleted": lambda file: shutil.rmtree(file.parent),
    "rows deleted": delete_every_row,
    "older copy": lambda file: shutil.copyfile(file.parent.parent / "backup", file),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("is_idle", [True, False], ids=["idle", "busy"])
def test_a_database_that_is_lost_while_open_is_written_again_from_memory(tmp_path, damage, is_idle):
    file = tmp_path / "state/alerter.db"
    with closing(Store(file.parent)) as earlier:
        earlier.table("runs", Row).put("deleted since", Row(0.0))
        earlier.commit()
    shutil.copyfile(file, tmp_path / "backup")
    with closing(Store(file.parent)) as store:
        runs, on_disk = store.table("runs", Row), store.table("incidents", Row, Storage.ON_DISK)
        store.on_loss(lambda: on_disk.put("open", Row(3.0)))
        runs.delete("deleted since")
        runs.put("a", Row(1.0))
        store.commit()
        store.verify()
        assert (store.staged, store.rewritten_at) == (False, None)
        DAMAGE[damage](file)
        store.verify() if is_idle else runs.put("a", Row(1.0))
        assert (store.commit(), store.failing, bool(store.rewritten_at)) == (True, None, True)
    assert (stored(tmp_path), stored(tmp_path, "incidents")) == ([("a", Row(1.0))], [("open", Row(3.0))])


def test_a_lost_database_is_not_replaced_if_another_daemon_has_taken_over(tmp_path):
    def refuse():
        raise StateError("taken over")

    with closing(Store(tmp_path / "state", refuse)) as store:
        store.table("runs", Row).put("a", Row(1.0))
        shutil.rmtree(tmp_path / "state")
        with pytest.raises(StateError, match="taken over"):
            store.commit()
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize("storage", [Storage.RESIDENT, Storage.ON_DISK])
@pytest.mark.parametrize("value", [b"\xc1", msgspec.msgpack.encode({"renamed": 1.0})], ids=["damaged", "other shape"])
def test_a_row_that_does_not_decode_is_kept_where_no_write_replaces_it(store, tmp_path, storage, value, caplog):
    store.table("runs", Row).put("good", Row(1.0))
    store.commit()
    store.close()
    execute(store.path, f"INSERT INTO runs VALUES (CAST('bad' AS BLOB), x'{value.hex()}')")
    assert stored(tmp_path) == [("good", Row(1.0))]
    assert "1 row of the table runs" in caplog.text
    with closing(Store(tmp_path / "state")) as reopened:
        runs = reopened.table("runs", Row, storage)
        assert runs.items() == runs.items() == [("good", Row(1.0))]
        runs.put("bad", Row(2.0))
        reopened.commit()
    with closing(Store(tmp_path / "state")) as reopened:
        assert [(row.table, row.key, row.value) for row in reopened.undecodable.values()] == [("runs", b"bad", value)]


def test_a_row_of_a_cache_that_does_not_decode_is_only_a_miss(store):
    execute(store.path, "INSERT INTO snapshots VALUES (CAST('bad' AS BLOB), x'c1')")
    assert (store.table("snapshots", Row, Storage.CACHE).get("bad"), store.undecodable.items()) == (None, [])
