"""One daemon per state directory, across hosts.

`HostLock` settles it on one host. `flock` may not reach other hosts (Lustre's `localflock`, NFS's `nolock`), or not
work at all, so the holder also writes its name in a file and touches it as a heartbeat. Another host's claim expires
when that heartbeat stops.
"""

import fcntl
import os
import socket
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from alerter.store.folder import StateError, is_full, make_private, write_atomically
from alerter.store.host_lock import HostLock

CLAIM_EXPIRY_S = 120.0  # twice the longest that NFS caches a file's attributes


class LockHolder(msgspec.Struct, frozen=True):
    host: str
    pid: int


def holder(state_dir: Path) -> LockHolder | None:
    """The daemon that is running on this state, on whichever host."""
    try:
        with open(state_dir / "holder.json", "rb") as file:  # opening makes NFS fetch fresh attributes
            claim = msgspec.json.decode(file.read(), type=LockHolder)
            quiet_s = time.time() - os.fstat(file.fileno()).st_mtime
    except (OSError, msgspec.DecodeError):
        return None
    alive = _is_running(claim.pid) if claim.host == socket.gethostname() else True
    return claim if alive and quiet_s < CLAIM_EXPIRY_S else None


class Lock:
    def __init__(self, state_dir: Path) -> None:
        """Take the state directory, or raise StateError naming who has it."""
        self._state_dir = state_dir
        self._claim = state_dir / "holder.json"
        self._me = LockHolder(socket.gethostname(), os.getpid())
        self._host_lock = HostLock(state_dir)
        self._descriptor: int | None = None
        try:
            self.renew()
        except StateError:
            self._close()
            self._host_lock.release()
            raise

    def renew(self) -> None:
        """Refresh the claim. Raises StateError if another daemon took over while this one was frozen or cut off."""
        if (pid := self._host_lock.acquire()) is not None:
            raise self._already_running(LockHolder(self._me.host, pid))
        if not self._has_lock_file():
            self._open()
            self._flock()
        other = holder(self._state_dir)
        if other and other.host != self._me.host:
            raise self._already_running(other)
        with suppress(OSError):  # a full disk must not stop the alerts
            if other == self._me:
                os.utime(self._claim)
            else:
                write_atomically(self._claim, msgspec.json.encode(self._me))

    def release(self) -> None:
        with suppress(OSError):
            if holder(self._state_dir) == self._me:
                self._claim.unlink()
        self._close()
        self._host_lock.release()

    def _has_lock_file(self) -> bool:
        """False if the directory has been deleted, even if another daemon has made it again."""
        with suppress(OSError):
            if self._descriptor is not None:
                return os.path.samestat(os.fstat(self._descriptor), os.stat(self._state_dir / "lock"))
        return False

    def _open(self) -> None:
        is_first = self._descriptor is None
        try:
            make_private(self._state_dir)
            descriptor = os.open(self._state_dir / "lock", os.O_CREAT | os.O_RDWR, 0o600)
        except OSError as error:
            if is_first and not is_full(error):
                raise StateError(f"cannot use the state directory {self._state_dir}: {error.strerror}") from error
            return
        self._close()
        self._descriptor = descriptor

    def _flock(self) -> None:
        if self._descriptor is None:
            return
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise self._already_running(holder(self._state_dir)) from None
        except OSError:  # the file system has no locks, so the claim alone decides
            if (other := holder(self._state_dir)) and other != self._me:
                raise self._already_running(other) from None

    def _close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _already_running(self, other: LockHolder | None) -> StateError:
        who = f"process {other.pid} on {other.host}" if other else "another process"
        return StateError(
            f"alerter is already running on {self._state_dir}, as {who}: stop it, or give this one another state_dir"
        )


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
