"""A lock on a state directory that lives in this host's kernel, not in the directory.

It is a listening socket in the abstract namespace, named after the directory. So it works on a file system that has no
locks, and it holds when the directory is deleted.
"""

import hashlib
import os
import socket
import struct
from contextlib import suppress
from pathlib import Path

_PEER_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid


class HostLock:
    def __init__(self, state_dir: Path) -> None:
        digest = hashlib.blake2s(os.fsencode(os.path.realpath(state_dir)), digest_size=16).hexdigest()
        self._address = f"\0alerter/{os.geteuid()}/{digest}"
        self._listener: socket.socket | None = None

    def acquire(self) -> int | None:
        """Returns the id of the process that has it instead, if any. Call it now and then while it is held."""
        if self._listener:
            with suppress(OSError):
                while True:  # those who asked who has it
                    self._listener.accept()[0].close()
            return None
        listener = _socket()
        try:
            listener.bind(self._address)
        except OSError:
            listener.close()
            return self._holder()
        listener.listen()
        self._listener = listener
        return None

    def release(self) -> None:
        if self._listener:
            self._listener.close()
            self._listener = None

    def _holder(self) -> int | None:
        """Anyone can take any name, so another user's socket does not count."""
        with suppress(OSError), _socket() as client:
            client.connect(self._address)
            credentials = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS.size)
            pid, uid, _ = _PEER_CREDENTIALS.unpack(credentials)
            return int(pid) if uid == os.geteuid() else None
        return None


def _socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
