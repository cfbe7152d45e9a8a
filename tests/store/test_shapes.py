"""A stored row must not change its shape without a migration."""

import json
from enum import Enum

import pytest
from msgspec import Struct, defstruct, inspect

from alerter.store import Storage
from tests.daemon.virtual import VirtualDaemon
from tests.store.shapes import CACHES, RECORDED, ROWS, breaking_changes, shapes


def test_the_rows_have_their_recorded_shapes():
    recorded = json.loads(RECORDED.read_text())
    assert breaking_changes(recorded, shapes()) == [], "add a migration to alerter/store/schema.py"
    assert shapes() == recorded, "these additions need no migration: record them with `python -m tests.store.shapes`"


def test_every_table_of_the_daemon_is_recorded_or_is_a_cache(tmp_path):
    daemon = VirtualDaemon(tmp_path)
    daemon.start()
    tables = dict(daemon.core.store._tables)
    daemon.stop()
    assert {name for name, table in tables.items() if table.storage is Storage.CACHE} == set(CACHES)
    assert {name: table._decoder.type for name, table in tables.items() if name not in CACHES} == ROWS


def test_no_row_holds_a_struct_of_the_monitor_or_of_the_tracker():
    def modules(kind):
        if isinstance(kind, inspect.StructType | inspect.EnumType):
            yield kind.cls.__module__
        parts = [getattr(kind, name, None) for name in ("item_type", "value_type")]
        for part in (*parts, *getattr(kind, "types", ()), *(field.type for field in getattr(kind, "fields", ()))):
            yield from modules(part) if part else ()

    used = {module for kind in ROWS.values() for module in modules(inspect.type_info(kind))}
    homes = ("alerter.model", "alerter.daemon.rows", "alerter.tailing.reports", "alerter.notify.", "alerter.store.")
    homes += ("alerter.observations.launches", "alerter.incidents.nodes")
    assert {module for module in used if not module.startswith(homes)} == set()


class Inner(Struct):
    needed: int


def row(*fields, **options):
    return shapes({"table": defstruct("Row", fields, **options)})


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        (row(("a", int)), row(("a", int), ("b", int, 0)), False),
        (row(("a", int)), row(("a", int | None), ("b", Inner | None, None)), False),
        (row(("a", Enum("E", "x"))), row(("a", Enum("E", "x y"))), False),
        (row(("a", int)), row(("a", int), ("b", int)), True),
        (row(("a", int, 0)), row(("b", int, 0)), True),
        (row(("a", int, 0)), row(("a", int)), True),
        (row(("a", list[int])), row(("a", list[str])), True),
        (row(("a", Enum("E", "x y"))), row(("a", Enum("E", "x"))), True),
        (row(("a", int), ("b", int), array_like=True), row(("b", int), ("a", int), array_like=True), True),
    ],
)
def test_only_a_change_that_old_rows_would_not_survive_is_breaking(old, new, breaks):
    assert bool(breaking_changes(old, new)) == breaks
