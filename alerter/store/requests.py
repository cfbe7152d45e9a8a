"""Request files: how a command, on any node with the same home, asks the daemon to change its state."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from alerter.store.folder import StateError, make_private, write_atomically


def submit(state_dir: Path, request: msgspec.Struct) -> Path:
    """Returns the request's file, which the daemon removes once it has acted and committed."""
    path = state_dir / "requests" / f"{time.time_ns()}-{os.urandom(4).hex()}.json"
    try:
        make_private(state_dir)
        if os.geteuid() == 0 and (owner := state_dir.stat().st_uid):  # the daemon could not read what root left
            raise StateError(f"{state_dir} is another user's: run this as that user, with sudo -u '#{owner}'")
        make_private(path.parent)
        write_atomically(path, msgspec.json.encode(request))
    except OSError as error:
        raise StateError(f"cannot leave a request in {path.parent}: {error.strerror}") from error
    return path


def collect(state_dir: Path, kind: Any) -> list[tuple[Path, Any]]:
    """The waiting requests of this type or union, oldest first, each with its file. Unreadable ones are skipped."""
    folder = state_dir / "requests"
    try:
        names = sorted(name for name in os.listdir(folder) if name.endswith(".json"))
    except OSError:
        return []
    found = []
    for name in names:
        with suppress(OSError, msgspec.DecodeError):
            found.append((folder / name, msgspec.json.decode((folder / name).read_bytes(), type=kind)))
    return found
