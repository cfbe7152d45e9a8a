"""The text of the systemd units. The files in `systemd/` are these with their defaults, and a test keeps them so.

They use nothing newer than systemd 239, and no hardening that fails in a user manager.
"""

import re
from collections.abc import Mapping, Sequence

from alerter.config.environment import SERVICE_VARIABLE

NAME = "alerter.service"

_TEXT = """\
# `alerter service install{flag}` writes this unit, with the right paths.
[Unit]
Description=alerter: alerts from the logs of training jobs
{placement}
# Never give up restarting: a monitor that stays down is worse than none.
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={program} run{options}
# A reload is asynchronous, so a bad config is refused here, where systemctl can say so.
ExecReload={program} check --quiet{options}
ExecReload=/bin/kill -HUP $MAINPID
{environment}
Environment=PYTHONUNBUFFERED=1 PYTHONFAULTHANDLER=1
WatchdogSec=60
Restart=on-failure
RestartSec=5
# A bad config, which restarting cannot fix.
RestartPreventExitStatus=78
TimeoutStopSec=15
LimitCORE=0
UMask=0077
NoNewPrivileges=yes
{identity}
[Install]
WantedBy={target}
"""

_USER_ENVIRONMENT = """\
# alerter itself reads secrets, PATH and proxy from ~/.config/alerter/alerter.env: systemd would log a line it refuses.
Environment={variables}"""

_SYSTEM_ENVIRONMENT = """\
# Secrets, PATH and proxy. Keep it at mode 0600, and write no `export`: systemd would log that line.
EnvironmentFile=-{file}"""

_SYSTEM_IDENTITY = """\
# This user must be able to read the logs.
User={user}
StateDirectory=alerter
StateDirectoryMode=0700
Environment=XDG_STATE_HOME=/var/lib
ProtectSystem=full
"""


def user_unit(
    program: str = "%h/.local/bin/alerter",
    options: str = "",
    variables: Mapping[str, str] | None = None,
    host: str | None = None,
) -> str:
    """`variables` are those that must be set before Python starts. Anyone may see them."""
    assignments = [f"{name}={value}" for name, value in {SERVICE_VARIABLE: "1", **(variables or {})}.items()]
    pin = f"ConditionHost={host}" if host else "#ConditionHost=login1"
    return _TEXT.format(
        flag="",
        placement=f"# A shared home enables the unit on every login node: run it on this one only.\n{pin}",
        program=program,
        options=options,
        environment=_USER_ENVIRONMENT.format(variables=" ".join(map(_quoted, assignments))),
        identity="",
        target="default.target",
    )


def system_unit(
    program: str = "/usr/local/bin/alerter",
    options: str = " --config /etc/alerter/config.yaml",
    environment_file: str = "/etc/alerter/alerter.env",
    user: str = "alerter",
) -> str:
    return _TEXT.format(
        flag=" --system",
        placement="Wants=network-online.target\nAfter=network-online.target remote-fs.target",
        program=program,
        options=options,
        environment=_SYSTEM_ENVIRONMENT.format(file=environment_file),
        identity=_SYSTEM_IDENTITY.format(user=user),
        target="multi-user.target",
    )


def command_line(words: Sequence[str]) -> str:
    """As `ExecStart=` reads it."""
    return " ".join(_quoted(word.replace("$", "$$")) for word in words)


def _quoted(word: str) -> str:
    escaped = re.sub(r'(["\\])', r"\\\1", word).replace("%", "%%")
    return escaped if re.fullmatch(r"[\w@%+=:,./-]+", escaped) else f'"{escaped}"'


def pinned_host(text: str) -> str | None:
    match = re.search(r"^ConditionHost=(.+)$", text, re.MULTILINE)
    return match[1] if match else None
