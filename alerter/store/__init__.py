"""The state directory: the database, who holds it, and the files through which commands and the daemon talk."""

from alerter.store.database import Store
from alerter.store.folder import StateError
from alerter.store.reading import read_table
from alerter.store.table import KeyValueTable, Storage

__all__ = ["KeyValueTable", "StateError", "Storage", "Store", "read_table"]
