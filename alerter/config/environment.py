"""The environment file, which holds the secrets. The daemon and every command read it themselves."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from alerter.config import locations

SERVICE_VARIABLE = "ALERTER_SERVICE"  # set by the user's unit, whose other variables are only systemd's defaults
_EXPORT = re.compile(r"^[ \t]*export[ \t]+", re.MULTILINE)
_ASSIGNMENT = re.compile(r"\s*(?:export\s+)?([A-Za-z_]\w*)\s*=\s*(.*?)\s*")
_ESCAPED = re.compile(r"""\\(["\\`$])""")
_SPECIAL = re.compile(r"""(["\\`$])""")


def read_environment(file: Path) -> dict[str, str]:
    """Nothing, if the file is missing or another user's."""
    try:
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return {}
    assignments = filter(None, map(_ASSIGNMENT.fullmatch, text.replace("\0", "").splitlines()))
    return {match[1]: _unquoted(match[2]) for match in assignments}


def with_variables(text: str, variables: Mapping[str, str]) -> str:
    """An environment file's text, with these set and its other lines kept."""
    kept = [line for line in text.splitlines() if not (m := _ASSIGNMENT.fullmatch(line)) or m[1] not in variables]
    quoted = {name: _SPECIAL.sub(r"\\\1", value) for name, value in variables.items()}
    return "".join(f"{line}\n" for line in [*kept, *(f'{name}="{value}"' for name, value in quoted.items())])


def for_systemd(text: str) -> str:
    """systemd refuses a line that starts with `export`, and writes it to the journal with its secret."""
    return _EXPORT.sub("", text)


class EnvironmentFiles:
    """Adds to `os.environ` from the user's environment file, and from one beside the config."""

    def __init__(self, given_config: Path | None) -> None:
        self._given_config = given_config
        self._applied: dict[str, str] | None = {} if os.environ.get(SERVICE_VARIABLE) else None

    def apply(self) -> None:
        """The first call overrides no variable. Later calls apply those that have changed in a file,
        such as a token.
        """
        variables = read_environment(locations.default_environment_file())
        if config := locations.find_config(self._given_config):
            variables |= read_environment(config.with_name(locations.ENVIRONMENT_FILE)) if config.name else {}
        for name, value in variables.items():
            if name not in os.environ or (self._applied is not None and self._applied.get(name) != value):
                os.environ[name] = value
        self._applied = variables


def _unquoted(value: str) -> str:
    if len(value) >= 2 and value[0] == value[-1] == "'":
        return value[1:-1]
    if len(value) >= 2 and value[0] == value[-1] == '"':
        return _ESCAPED.sub(r"\1", value[1:-1])
    return value
