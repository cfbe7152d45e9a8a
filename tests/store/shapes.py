"""The shapes of the stored rows, derived from their types. `python -m tests.store.shapes` records new fields.

A shape is flat: each path into a row, such as `incidents.incident.quotes[].0:line`, with what is stored there.
"""

import json
import sys
from pathlib import Path

from msgspec import inspect

from alerter.daemon.rows import ActionRecord, FileRecord, JobRecord, LaunchRecord, RunRecord
from alerter.incidents.nodes import NodeSuspicion
from alerter.notify.conversations import Conversation
from alerter.notify.incident_log import IncidentRecord
from alerter.notify.outbox import OutboxEntry
from alerter.notify.silences import Silence
from alerter.notify.sink_state import SinkRecord
from alerter.store import schema
from alerter.store.database import UndecodableRow

ROWS = {
    "actions": ActionRecord,
    "daemon": float,
    "files": FileRecord,
    "runs": RunRecord,
    "jobs": JobRecord,
    "launches": LaunchRecord,
    "node_suspicions": NodeSuspicion,
    "incidents": IncidentRecord,
    "outbox": OutboxEntry,
    "silences": Silence,
    "sinks": SinkRecord,
    "threads": Conversation,
    "told_names": float,
    "undecodable": UndecodableRow,
}
CACHES = ("snapshots", "overviews", "job_files")
RECORDED = Path(__file__).with_name(f"shapes-{len(schema.MIGRATIONS)}.json")
REQUIRED = "required"


def shapes(rows=ROWS):
    found = {}
    for table, kind in rows.items():
        for path, what in _walk(table, inspect.type_info(kind)):
            found.setdefault(path, set()).add(what)
    return {path: sorted(found[path]) for path in sorted(found)}


def breaking_changes(old, new):
    """The paths at which a row of the old shape would be refused or lose a value."""
    narrowed = [path for path in old if not set(old[path]) - {REQUIRED} <= set(new.get(path, ()))]
    required = [path for path in new if REQUIRED in new[path] and REQUIRED not in old.get(path, ())]
    return narrowed + [path for path in required if "struct" in old.get(path.rpartition(".")[0], ())]


def _walk(path, kind):
    match kind:
        case inspect.UnionType():
            for option in kind.types:
                yield from _walk(path, option)
        case inspect.StructType():
            yield path, "struct"
            for index, field in enumerate(kind.fields):
                inner = f"{path}.{index}:{field.name}" if kind.array_like else f"{path}.{field.encode_name}"
                yield from [(inner, REQUIRED)] if field.required else []
                yield from _walk(inner, field.type)
        case inspect.EnumType():
            yield from ((path, repr(member.value)) for member in kind.cls)
        case inspect.LiteralType():
            yield from ((path, repr(value)) for value in kind.values)
        case inspect.CollectionType():
            yield path, "list"
            yield from _walk(f"{path}[]", kind.item_type)
        case inspect.TupleType():
            yield path, f"tuple of {len(kind.item_types)}"
            for index, item in enumerate(kind.item_types):
                yield from _walk(f"{path}[{index}]", item)
        case inspect.DictType():
            yield path, "dict"
            yield from _walk(f"{path}{{}}", kind.value_type)
        case _:
            yield path, type(kind).__name__.removesuffix("Type").lower()


if __name__ == "__main__":
    if RECORDED.exists() and (broken := breaking_changes(json.loads(RECORDED.read_text()), shapes())):
        sys.exit(f"These changes need a migration in alerter/store/schema.py: {', '.join(broken)}")
    lines = (f" {json.dumps(path)}: {json.dumps(what)}" for path, what in shapes().items())
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
