"""`alerter run`"""

import gc
import signal
import sys
from pathlib import Path

import click

from alerter.cli.options import config_errors, config_option
from alerter.cli.paths import as_globs
from alerter.config.document import ConfigError
from alerter.config.environment import EnvironmentFiles
from alerter.config.locations import find_config


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH_OR_GLOB]...", type=click.Path(readable=False))
@config_option
def command(paths: tuple[str, ...], config_path: Path | None) -> None:
    """Follow logs as they grow, and send alerts.

    With no config, every rule is on and alerts go to the terminal, and to Slack too if SLACK_WEBHOOK_URL is set.
    With no logs named, it follows your Slurm jobs. SIGHUP reloads the config.

    \b
    Examples:
      alerter run                    your Slurm jobs, wherever they log
      alerter run 'logs/*.out'       in quotes, so that new files match too
      alerter run -c config.yaml
    """
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until the daemon takes these over
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    from alerter.config.config import Config
    from alerter.daemon.daemon import Daemon
    from alerter.slurm import commands

    environment, globs = EnvironmentFiles(config_path), as_globs(paths)

    def load() -> Config:
        environment.apply()
        return Config(find_config(config_path), globs)

    with config_errors():
        config = load()
        if config.has_no_watches and not commands.available():
            config.sinks()  # a mistake in the file comes first
            if config.file:
                raise ConfigError(config.file, None, "`watch:` names no logs, and Slurm's squeue is not on PATH")
            raise click.UsageError("Name the logs, as in: alerter run 'logs/*.out' (Slurm's squeue is not on PATH).")
        daemon = Daemon(config, load)
    daemon.run()
    gc.freeze()  # freeing thousands of runs, object by object, would take seconds of the exit
