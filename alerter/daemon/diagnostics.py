"""The daemon's own log: to standard error, and to a file for hosts whose journal users may not read."""

import logging
import logging.handlers
import os
import queue
import threading
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

from alerter.sinks.text import mask, printable

FILE_NAME = "alerter.log"
_FILE_BYTES = 1_000_000
_MAX_QUEUED_LINES = 1000  # while standard error is blocked; later lines go only to the file
_FLUSH_S = 0.5


class _SafeFormatter(logging.Formatter):
    def __init__(self, layout: str, secrets: Collection[str]) -> None:
        super().__init__(layout, datefmt="%Y-%m-%d %H:%M:%S")
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(printable, mask(super().format(record), self._secrets).split("\n")))


class _StandardError(logging.Handler):
    """Writes unbuffered from its own thread, so that a paused terminal blocks neither the loop nor the exit."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: queue.Queue[bytes | threading.Event] = queue.Queue(_MAX_QUEUED_LINES)
        threading.Thread(target=self._write, name="stderr", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(f"{self.format(record)}\n".encode(errors="replace"))

    def flush(self) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(written := threading.Event())
            written.wait(_FLUSH_S)

    def _write(self) -> None:
        while True:
            line = self._lines.get()
            if isinstance(line, threading.Event):
                line.set()
                continue
            with suppress(OSError):
                while line:
                    line = line[os.write(2, line) :]


_standard_error = cache(_StandardError)  # one, however often the config is reloaded


def start_logging(state_dir: Path, secrets: Collection[str]) -> None:
    logging.raiseExceptions = False  # a full disk is reported once, not at every line
    stamped = _SafeFormatter("%(asctime)s %(message)s", secrets)
    stderr = _standard_error()
    stderr.setFormatter(_SafeFormatter("%(message)s", secrets) if "JOURNAL_STREAM" in os.environ else stamped)
    handlers: list[logging.Handler] = [stderr]
    with suppress(OSError):
        (state_dir / FILE_NAME).touch(0o600)
        handlers.append(logging.handlers.RotatingFileHandler(state_dir / FILE_NAME, "a", _FILE_BYTES, 1, "utf-8"))
        handlers[-1].setFormatter(stamped)
    logging.basicConfig(level=logging.WARNING, handlers=handlers, force=True)
    logging.getLogger("alerter").setLevel(logging.INFO)
