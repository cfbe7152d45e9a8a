"""sd_notify(3). Outside systemd, all of it does nothing."""

import os
import socket
from contextlib import suppress


class Systemd:
    def __init__(self) -> None:
        # Removed from the environment, so that no child process can notify systemd.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        microseconds = os.environ.pop("WATCHDOG_USEC", "")
        self._feed_every_s = int(microseconds) / 1e6 / 3 if microseconds.isdigit() else None
        self._fed_at = float("-inf")

    def notify(self, message: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)

    def feed_watchdog(self, now: float) -> None:
        """Only the loop calls this, so systemd restarts a daemon whose loop has hung."""
        if self._feed_every_s and now - self._fed_at >= self._feed_every_s:
            self._fed_at = now
            self.notify("WATCHDOG=1")
