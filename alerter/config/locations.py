"""Where the config, the environment file and the state are, when nothing says otherwise."""

import os
from pathlib import Path

ENVIRONMENT_FILE = "alerter.env"


def config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def default_config() -> Path:
    return config_home() / "alerter" / "config.yaml"


def default_environment_file() -> Path:
    return config_home() / "alerter" / ENVIRONMENT_FILE


def default_state_dir() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "alerter"


def find_config(given: Path | None) -> Path | None:
    """A file that was asked for is returned even if it is missing, so that reading it says so."""
    if named := given or os.environ.get("ALERTER_CONFIG"):
        return Path(os.path.expanduser(named))
    return default_config() if os.path.exists(default_config()) else None
