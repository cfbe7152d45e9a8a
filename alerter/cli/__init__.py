"""The `alerter` command. Each subcommand is the `command` of a module here, imported only when it is called."""

import importlib
import io
import os
import sys
from typing import Any

import click

COMMANDS = (
    *("run", "replay", "parse", "check", "demo", "init", "status", "why", "inspect", "history"),
    *("ack", "accept", "silence", "report", "test-sink", "service"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            self.commands = {name: click.Command(name) for name in COMMANDS}  # for click's "did you mean"
            return None
        command: click.Command = importlib.import_module(f"alerter.cli.{cmd_name.replace('-', '_')}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        """Trouble with the disk or the pipe is a message, not a traceback."""
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:  # the reader, such as `head`, has all that it wants
            _discard_output()
            return None
        except OSError as error:
            _discard_output()
            raise click.ClickException(
                ": ".join(filter(None, (str(error.filename or ""), error.strerror or str(error))))
            ) from None
        except Exception as error:
            from alerter.store.folder import StateError  # only now, so that `replay` starts without SQLite

            if isinstance(error, StateError):
                raise click.ClickException(str(error)) from None
            raise
        return result


def _discard_output() -> None:
    """Python would try once more to flush it, as it exits."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="alerter", message="alerter %(version)s")
def main() -> None:
    """Watch training logs, and say what broke, what it costs and what to do.

    \b
    Examples:
      alerter demo                     see it work, on a simulated job
      alerter replay slurm-4242.out    what it would have said of a log
      alerter run 'logs/*.out'         follow logs as they grow
      alerter service install          keep it running, with no root

    \b
    For completion, add this to ~/.bashrc (zsh_source for zsh, fish_source for fish):
      eval "$(_ALERTER_COMPLETE=bash_source alerter)"
    """
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115 (it was closed before we started)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that is not UTF-8 still gets its answer
