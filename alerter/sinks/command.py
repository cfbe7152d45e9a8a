"""Runs a program for every change, with the JSON on its standard input.

No shell is involved, and nothing from a log ever becomes an argument. At the timeout, or when the daemon stops, the
program is killed together with its children.
"""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from typing import IO, Annotated

from msgspec import Meta

from alerter import figures, settings
from alerter.settings import Duration
from alerter.sinks import payload
from alerter.sinks.protocol import (
    MessageRefusedError,
    Notification,
    SendError,
    Sink,
    SinkRefusedError,
    UncertainSendError,
)
from alerter.sinks.text import printable, tidy

_TAIL_BYTES = 4096  # of standard error, which is searched for a last line
_ERROR_LINE_LENGTH = 200


class CommandSink(Sink):
    name = "command"

    class Settings(settings.Settings, frozen=True, kw_only=True):
        command: list[str]
        timeout: Annotated[Duration, Meta(gt=0)] = Duration(30)

        def __post_init__(self) -> None:
            if not self.command or not self.command[0] or any("\0" in word for word in self.command):
                raise ValueError("command must be a list of a program and its arguments")
            if " " in self.command[0] and not os.path.exists(os.path.expanduser(self.command[0])):
                raise ValueError(
                    "no shell is used, so write command as a list with an item for each argument: [ls, -l]"
                )

    settings: Settings

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._running: subprocess.Popen[bytes] | None = None
        self._is_closed = False

    def describe(self) -> str:
        return f"the program {self._program}"  # its arguments may hold a secret

    def doubts(self) -> list[str]:
        if shutil.which(self._program):
            return []
        return [f"{self._program} is not " + ("a program that can be run" if os.sep in self._program else "on PATH")]

    def close(self) -> None:
        self._is_closed = True
        self._kill()

    @property
    def _program(self) -> str:
        return os.path.expanduser(self.settings.command[0])

    def send(self, notification: Notification) -> None:
        try:
            # A file, since a pipe would keep us waiting on any child that the program leaves in the background.
            with tempfile.TemporaryFile() as errors:
                status = self._run(notification, errors)
                complaint = _last_line(errors)
        except OSError as error:
            raise SendError(f"cannot run {self._program}: {error.strerror}") from None
        if status != 0:
            ending = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
            failure = MessageRefusedError if status == os.EX_DATAERR else SendError
            raise failure(f"{self._program} {ending}" + (complaint and f": {complaint}"))

    def _run(self, notification: Notification, errors: IO[bytes]) -> int:
        with self._start(notification, errors) as process:
            self._running = process
            try:
                if self._is_closed:  # while the program was starting
                    self._kill()
                process.communicate(payload.encode(notification), self.settings.timeout)
            except subprocess.TimeoutExpired:
                waited = figures.duration(self.settings.timeout)
                raise UncertainSendError(f"{self._program} did not finish in {waited}, and was killed") from None
            finally:
                self._kill()
        return process.returncode

    def _kill(self) -> None:
        """Background processes of a program that has exited are left running."""
        if (process := self._running) and process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    def _start(self, notification: Notification, errors: IO[bytes]) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                [self._program, *self.settings.command[1:]],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                env=_environment(notification),
                start_new_session=True,
            )
        except (FileNotFoundError, PermissionError) as error:
            raise SinkRefusedError(f"cannot run {self._program}: {error.strerror}") from None


def _environment(notification: Notification) -> dict[str, str]:
    """The main fields again, for scripts that would rather not parse JSON."""
    incident = notification.incident
    fields = {
        "EVENT": notification.event,
        "ID": incident.id,
        "RULE": incident.rule,
        "SEVERITY": incident.severity.value,
        "STATUS": incident.status,
        "RUN": incident.run or "",
        "JOB_ID": incident.job.id if incident.job else "",
    }
    # only the daemon may notify systemd
    inherited = {name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"}
    return inherited | {f"ALERTER_{name}": printable(value) for name, value in fields.items()}


def _last_line(errors: IO[bytes]) -> str:
    errors.seek(max(errors.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    return tidy(errors.read(_TAIL_BYTES).decode(errors="replace").strip().rpartition("\n")[2], _ERROR_LINE_LENGTH)
