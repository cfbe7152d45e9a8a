"""The state directory: the database, who holds it, and the files through which commands and the daemon talk."""

from alerter.store.database import KeyValueTable, Store, read_table
from alerter.store.folder import StateError

__all__ = ["KeyValueTable", "StateError", "Store", "read_table"]
