"""Installing and controlling the systemd service, for a user with no root or for an administrator."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from alerter.config import locations
from alerter.config.config import Config
from alerter.config.environment import for_systemd, with_variables
from alerter.daemon import unit
from alerter.slurm.commands import my_name
from alerter.store.folder import write_atomically

SYSTEM_CONFIG = Path("/etc/alerter/config.yaml")

# A unit inherits nothing from the shell, such as loaded modules or the proxy.
_CARRIED_OVER = (
    *("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy", "TZ"),
)
_NEEDED_AT_START = ("LD_LIBRARY_PATH", "PYTHONPATH", "TZ", "XDG_CONFIG_HOME")  # before alerter can read that file
_TIMEOUT_S = 120  # longer than systemd waits for a unit to be ready


class ServiceError(Exception):
    """The text says what went wrong, and what to do."""


class Service:
    def __init__(self, *, system: bool) -> None:
        self.system = system
        self.scope = "--system" if system else "--user"
        folder = Path("/etc/systemd/system") if system else locations.config_home() / "systemd" / "user"
        self.unit_file = folder / unit.NAME

    def environment_file(self, config: Config) -> Path:
        if self.system:
            return (config.file or SYSTEM_CONFIG).absolute().with_name(locations.ENVIRONMENT_FILE)
        return locations.default_environment_file()

    def unit_text(self, config: Config, run_as: str) -> str:
        # -P: a folder named `alerter` in the unit's working directory, such as a clone, must not be imported.
        program = unit.command_line([sys.executable, "-P", "-m", "alerter"])
        options = f" {unit.command_line(['--config', str(config.file.absolute())])}" if config.file else ""
        if self.system:
            environment_file = str(self.environment_file(config)).replace("%", "%%")
            return unit.system_unit(program, options, environment_file, run_as)
        variables = {name: os.environ[name] for name in _NEEDED_AT_START if name in os.environ}
        return unit.user_unit(program, options, variables, socket.gethostname())

    def variables(self, config: Config) -> dict[str, str]:
        """What the service needs of this shell's environment, and what commands need to find the service."""
        names = [*_CARRIED_OVER, *sorted(set(config.variables) - {"HOME", "USER", "LOGNAME"})]
        if self.system:
            return {name: os.environ[name] for name in names if name in os.environ} | {"XDG_STATE_HOME": "/var/lib"}
        found = {name: os.environ[name] for name in (*names, "XDG_STATE_HOME", "XDG_CONFIG_HOME") if name in os.environ}
        return found | ({"ALERTER_CONFIG": str(config.file.absolute())} if config.file else {})

    def install(self, config: Config, run_as: str) -> None:
        self.require_manager()
        environment_file = self.environment_file(config)
        try:
            for folder in (environment_file.parent, self.unit_file.parent):
                folder.mkdir(parents=True, exist_ok=True)
            old = environment_file.read_text(encoding="utf-8") if environment_file.exists() else ""
            write_atomically(environment_file, os.fsencode(with_variables(old, self.variables(config))))
            self.unit_file.write_text(self.unit_text(config, run_as), encoding="utf-8")
        except OSError as error:
            raise ServiceError(f"cannot write {error.filename}: {error.strerror}") from None
        self.prepare_environment_file(config)
        self.systemctl("daemon-reload")
        self.systemctl("enable", unit.NAME)

    def uninstall(self) -> None:
        self.systemctl("disable", "--now", unit.NAME)
        self.unit_file.unlink()
        self.systemctl("daemon-reload")

    def prepare_environment_file(self, config: Config) -> None:
        """If systemd reads it, as under the system's unit or an older user's, leave no line that systemd would log."""
        file = self.environment_file(config)
        with suppress(OSError):
            text = os.fsdecode(file.read_bytes())
            if for_systemd(text) != text and "\nEnvironmentFile=" in self.unit_file.read_text(encoding="utf-8"):
                write_atomically(file, os.fsencode(for_systemd(text)))

    def restart(self) -> int:
        """Returns the process id. `systemctl` exits 0 when a condition skips the unit, so the state decides."""
        complaint = None
        try:
            self.systemctl("restart", unit.NAME)
        except ServiceError as error:
            complaint = str(error)
        state = self.state()
        if state.get("ActiveState") != "active":
            why = "its config is bad" if state.get("ExecMainStatus") == "78" else complaint or state.get("ActiveState")
            raise ServiceError(f"the service did not start ({why}). `alerter service logs` says more.")
        return int(state["MainPID"])

    def state(self) -> dict[str, str]:
        shown = self.systemctl("show", unit.NAME, "--property=ActiveState,SubState,MainPID,ExecMainStatus,NRestarts")
        return dict(line.split("=", 1) for line in shown.splitlines() if "=" in line)

    def other_host(self) -> str | None:
        """The login node that the installed unit is pinned to, unless that is this one."""
        host = unit.pinned_host(self.unit_file.read_text(encoding="utf-8")) if self.unit_file.exists() else None
        return host if host != socket.gethostname() else None

    def require_manager(self) -> None:
        try:
            self.systemctl("show", "--property=Version")
        except ServiceError as error:
            raise ServiceError(
                f"no systemd manager answers here ({error}).\nLog in by ssh rather than su. If the site has none, "
                f"add this line with `crontab -e`:\n  {cron_line()}"
            ) from None

    def systemctl(self, *arguments: str) -> str:
        return run(["systemctl", self.scope, "--no-ask-password", *arguments])

    def lingering_advice(self) -> str | None:
        if self.system or os.path.exists(f"/var/lib/systemd/linger/{my_name()}"):
            return None
        return (
            f"Lingering is off, so the service stops when you log out of {socket.gethostname()}. Turn it on:\n"
            "  loginctl enable-linger\n"
            f"If that is forbidden, ask an administrator for `loginctl enable-linger {my_name()}` on this node, or\n"
            f"run `alerter service uninstall` and add this line with `crontab -e`:\n  {cron_line()}"
        )


def cron_line() -> str:
    """Safe to run again and again, since a second daemon on the same state is refused."""
    return f"*/5 * * * * {sys.executable} -P -m alerter run >/dev/null 2>&1"


def run(arguments: list[str]) -> str:
    try:
        done = subprocess.run(arguments, capture_output=True, text=True, timeout=_TIMEOUT_S, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ServiceError(f"cannot run {arguments[0]}: {getattr(error, 'strerror', 'it timed out')}") from None
    if done.returncode:
        raise ServiceError(done.stderr.strip().partition("\n")[0] or f"{arguments[0]} exited with {done.returncode}")
    return done.stdout
