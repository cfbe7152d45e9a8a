"""`alerter init`"""

import json
import os
from pathlib import Path

import click

from alerter.cli.options import config_option
from alerter.cli.paths import as_globs
from alerter.config.environment import EnvironmentFiles
from alerter.config.locations import default_config, find_config

_TEMPLATE = """\
# `alerter check` validates this file, and `alerter replay LOG` shows what it would have sent.

watch:
{watch}

sensitivity: normal   # low, normal or high

# Every rule is on, and learns what is normal from the run. Fixed limits are optional:
# rules:
#   throughput_dip: {{below: 2000}}
#   checkpoint_stalled: {{every: 2h}}

sinks:
  console:
    type: console
{slack}"""
_SLACK = "  slack:\n    type: slack\n    webhook_url: ${SLACK_WEBHOOK_URL}\n"


@click.command()
@click.argument("globs", nargs=-1, metavar="[GLOB]...", type=click.Path(readable=False))
@config_option
@click.option("--force", is_flag=True, help="Replace a config that is there.")
def command(globs: tuple[str, ...], config_path: Path | None, force: bool) -> None:
    """Write a working config.

    It sends to Slack if SLACK_WEBHOOK_URL is set. With no glob it watches your Slurm jobs, or else this folder.

    \b
    Examples:
      alerter init
      alerter init '/scratch/me/logs/**/*.out'
    """
    from alerter.slurm import commands

    EnvironmentFiles(config_path).apply()
    file = find_config(config_path) or default_config()
    if os.path.lexists(file) and not force:
        raise click.ClickException(f"{file} is there already: edit it, or replace it with --force")
    patterns = as_globs(globs or ([] if commands.available() else ["."]))
    watch = [f"  - {json.dumps(pattern.replace('${', '$${'), ensure_ascii=False)}" for pattern in patterns]
    has_slack = bool(os.environ.get("SLACK_WEBHOOK_URL"))
    slack = _SLACK if has_slack else "".join(f"  # {line[2:]}\n" for line in _SLACK.splitlines())
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(_TEMPLATE.format(watch="\n".join(watch) or "  - slurm: me", slack=slack), encoding="utf-8")
    except OSError as error:
        raise click.ClickException(f"cannot write {file}: {error.strerror}") from None
    click.echo(f"Wrote {file}")
    if not has_slack:
        click.echo("It sends to the terminal only. For Slack, set SLACK_WEBHOOK_URL and uncomment that sink.", err=True)
    click.echo("Next: alerter check, alerter test-sink, alerter service install", err=True)
