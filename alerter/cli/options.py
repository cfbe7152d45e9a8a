"""What the commands share: finding the config, and turning a user's mistake into a message and an exit status."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from alerter.config.document import ConfigError
from alerter.config.environment import EnvironmentFiles
from alerter.config.locations import find_config
from alerter.settings import Duration

if TYPE_CHECKING:
    from alerter.config.config import Config
    from alerter.sinks.protocol import Sink


class UnreadableError(click.ClickException):
    exit_code = 2


class BadConfigError(click.ClickException):
    exit_code = 78  # EX_CONFIG, on which systemd does not restart us


class _DurationType(click.ParamType[Duration]):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Duration:
        try:
            return value if isinstance(value, Duration) else Duration.parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


DURATION = _DurationType()

config_option = click.option(
    "-c",
    "--config",
    "config_path",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="The config. Without it: $ALERTER_CONFIG, then ~/.config/alerter/config.yaml.",
)


@contextmanager
def config_errors() -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise BadConfigError(str(error)) from None


def load_config(config_path: Path | None, paths: Sequence[str] = ()) -> "Config":
    from alerter.config.config import Config

    EnvironmentFiles(config_path).apply()
    with config_errors():
        return Config(find_config(config_path), paths)


def load_sinks(config: "Config") -> dict[str, "Sink"]:
    with config_errors():
        return config.sinks()


def load_checked_config(config_path: Path | None) -> "Config":
    """With the parts that need secrets read too, as the daemon would."""
    config = load_config(config_path)
    with config_errors():
        config.sinks()
        config.heartbeat()
    return config


def state_dir(config_path: Path | None) -> Path:
    from alerter.config.config import state_dir_of

    EnvironmentFiles(config_path).apply()
    with config_errors():
        return state_dir_of(find_config(config_path))
