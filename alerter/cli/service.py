"""`alerter service`"""

import os
import pwd
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from alerter.cli.options import config_option, load_checked_config, state_dir
from alerter.daemon import diagnostics, unit
from alerter.daemon.service import SYSTEM_CONFIG, Service, ServiceError, run
from alerter.slurm import commands
from alerter.store.lock import holder

system_option = click.option("--system", is_flag=True, help="The system's service, not your own. Needs root.")


@click.group()
def command() -> None:
    """Keep the daemon running under systemd, with no root.

    \b
    Examples:
      alerter service install
      alerter service install --print     show the unit, and change nothing
      alerter service restart             after an upgrade
    """


@command.command()
@config_option
@system_option
@click.option("--run-as", default="alerter", metavar="USER", show_default=True, help="With --system: the user.")
@click.option("--print", "only_print", is_flag=True, help="Print the unit, and change nothing.")
def install(config_path: Path | None, system: bool, run_as: str, only_print: bool) -> None:
    """Write the unit and its environment file, enable it, and start it."""
    service = Service(system=system)
    config_path = _config_of(config_path, system) if not only_print or SYSTEM_CONFIG.exists() else config_path
    config = load_checked_config(config_path)
    if only_print:
        click.echo(service.unit_text(config, run_as), nl=False)
        variables = ", ".join(service.variables(config))
        click.echo(f"It would write that to {service.unit_file},", err=True)
        click.echo(f"and {variables} to {service.environment_file(config)}.", err=True)
        return
    if config.has_no_watches and not commands.available():
        raise click.ClickException("there is nothing to watch: run `alerter init 'PATH/*.out'` first")
    with _as_message():
        if system:
            _require_user(run_as)
        else:
            _require_no_other_daemon(service, config.settings.state_dir)
        service.install(config, run_as)
        click.echo(f"Wrote {service.unit_file} and {service.environment_file(config)}")
        _say_running(service, service.restart())


@command.command()
@config_option
@system_option
def restart(config_path: Path | None, system: bool) -> None:
    """Check the config, then start the daemon afresh. It goes on where it stopped."""
    with _installed(system) as service:
        service.prepare_environment_file(load_checked_config(_config_of(config_path, system)))
        _say_running(service, service.restart())


@command.command()
@system_option
def uninstall(system: bool) -> None:
    """Stop the daemon and remove its unit. Config, secrets and state stay."""
    with _installed(system) as service:
        service.uninstall()
        click.echo(f"Stopped the service, and removed {service.unit_file}")


@command.command()
@system_option
def status(system: bool) -> None:
    """Say whether the service runs. Exits with 1 if it does not."""
    with _installed(system) as service:
        state = service.state()
        if state["ActiveState"] != "active":
            cause = ": its config is bad" if state.get("ExecMainStatus") == "78" else ""
            raise ServiceError(f"the service is {state['ActiveState']}{cause}. `alerter service logs` says more.")
        _say_running(service, int(state["MainPID"]))


@command.command()
@config_option
@system_option
@click.option("-n", "--lines", default=50, show_default=True, type=click.IntRange(1), help="How many to show.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing new ones.")
def logs(config_path: Path | None, system: bool, lines: int, follow: bool) -> None:
    """Show the daemon's own log: from the journal, or else from its state directory."""
    reader = ["journalctl", "--quiet", "--no-pager", f"--{'' if system else 'user-'}unit={unit.NAME}"]
    entries = ""
    with suppress(ServiceError):  # many sites keep users out of the journal
        entries = run([*reader, "--lines=1"])
    if not entries.strip():
        file = state_dir(_config_of(config_path, system)) / diagnostics.FILE_NAME
        if not file.exists():
            raise click.ClickException(f"the journal shows nothing of alerter, and there is no {file}")
        reader = ["tail", str(file)]
    os.execvp(reader[0], [*reader, f"--lines={lines}", *(["--follow"] if follow else [])])


@contextmanager
def _as_message() -> Iterator[None]:
    try:
        yield
    except ServiceError as error:
        raise click.ClickException(str(error)) from None


@contextmanager
def _installed(system: bool) -> Iterator[Service]:
    service = Service(system=system)
    with _as_message():
        if not service.unit_file.exists():
            raise ServiceError("the service is not installed: run `alerter service install`")
        if host := service.other_host():
            raise ServiceError(f"the service is pinned to {host}: run this command there")
        service.require_manager()
        yield service


def _config_of(config_path: Path | None, system: bool) -> Path | None:
    return config_path or (SYSTEM_CONFIG if system else None)


def _require_user(name: str) -> None:
    try:
        pwd.getpwnam(name)
    except KeyError:
        raise ServiceError(f"there is no user {name}: run `useradd --system {name}`, or give --run-as") from None


def _require_no_other_daemon(service: Service, state: Path) -> None:
    """Installing again is fine. Installing beside a daemon that this manager does not own is not."""
    service.require_manager()
    if (other := holder(state)) and (other.host, str(other.pid)) != (socket.gethostname(), service.state()["MainPID"]):
        raise ServiceError(f"alerter is already running, as process {other.pid} on {other.host}: stop it there first")


def _say_running(service: Service, pid: int) -> None:
    click.echo(f"alerter is running on {socket.gethostname()}, as process {pid}.")
    if advice := service.lingering_advice():
        click.echo(advice, err=True)
