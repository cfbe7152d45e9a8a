"""The migration from format 1 to format 2.

It works on plain mappings and has its own copy of what it needs, so that later changes to the code cannot change it.
"""

import sqlite3
from contextlib import suppress
from typing import Any, TypeAlias

import msgspec

Row: TypeAlias = dict[str, Any]

# Format 1 knew a rule's traits by its name.
_TRAITS: dict[str, Row] = {
    "checkpoint_stalled": {"deed": "stopped saving", "is_acceptable": True},
    "checkpoint_storm": {"deed": "saved too often", "is_acceptable": True},
    "crash": {"deed": "crashed", "is_death": True},
    "grad_spike": {"deed": "had exploding gradients"},
    "loss_divergence": {"deed": "diverged", "is_acceptable": True},
    "loss_scale_overflow": {"deed": "overflowed in fp16"},
    "loss_spike": {"deed": "had a loss spike"},
    "memory_growth": {"deed": "grew in memory"},
    "non_finite": {"deed": "went NaN or infinite"},
    "periodic_stall": {"deed": "stalled periodically", "is_acceptable": True},
    "restart_loop": {"deed": "restarted without progress"},
    "run_finished": {"deed": "finished", "is_good_news": True},
    "run_stalled": {"deed": "stalled"},
    "throughput_dip": {"deed": "slowed down", "is_acceptable": True},
    "time_limit": {"deed": "will hit the time limit"},
}
_CLOSURES = ("accepted", "rule_off", "unwatched")


def change_tables(database: sqlite3.Connection) -> None:
    database.execute("CREATE TABLE writer (id BLOB NOT NULL)")
    for table in (
        "actions",
        "job_files",
        "launches",
        "node_suspicions",
        "overviews",
        "sinks",
        "told_names",
        "undecodable",
    ):
        database.execute(f"CREATE TABLE {table} (key BLOB PRIMARY KEY, value BLOB NOT NULL)")
    for key, value in database.execute("SELECT key, value FROM runs").fetchall():
        with suppress(msgspec.DecodeError, ValueError, LookupError, TypeError):
            if overview := msgspec.msgpack.decode(value)["overview"]:
                database.execute("INSERT INTO overviews VALUES (?, ?)", (key, msgspec.msgpack.encode(overview)))


def _upgrade_outbox_entry(row: Row) -> Row:
    """Format 1 kept in an incident's evidence what now has fields of its own."""
    incident = row["incident"]
    rule, evidence = incident["rule"], incident.get("evidence", {})
    fields: Row = {"traits": _TRAITS.get(rule, {})}
    if rule == "crash":
        fields["cause"] = evidence.get("cause")
    if incident.get("status") == "resolved" and evidence.get("closed") in _CLOSURES:
        fields["closure"] = evidence["closed"]
    elif incident.get("status") == "resolved" and evidence.get("ended"):
        fields["closure"] = "run_ended"
    if isinstance(fraction := evidence.get("time_lost_fraction"), float):
        fields["time_lost_fraction"] = fraction
    return row | {"incident": incident | fields}


def _upgrade_incident_record(row: Row) -> Row:
    incident = row["incident"]
    about_sink = incident.get("evidence", {}).get("sink") if incident["rule"] == "daemon_health" else None
    return _upgrade_outbox_entry(row) | {"about_sink": about_sink}


def _upgrade_run(row: Row) -> Row:
    overview = row.pop("overview", None) or {}
    return row | {name: overview.get(name) for name in ("step", "last_save_step")}


def _upgrade_job(row: Row) -> Row:
    job = row.pop("job")
    listed = {name: job["listed"][name] for name in ("raw_id", "account", "submitted", "started")}
    return row | listed | {"state": job["state"], "logs": job["details"]["logs"]}


UPGRADE_ROW = {
    "incidents": _upgrade_incident_record,
    "outbox": _upgrade_outbox_entry,
    "runs": _upgrade_run,
    "jobs": _upgrade_job,
}
