"""`alerter ack`: stop an incident's reminders."""

from pathlib import Path

import click

from alerter.cli.options import config_option, state_dir
from alerter.cli.shared_state import describe, find_incident, read_incidents, require_open, submit_and_wait, user
from alerter.notify.requests import Ack
from alerter.sinks.text import printable


@click.command()
@click.argument("incident_ids", metavar="ID...", nargs=-1, required=True)
@config_option
def command(incident_ids: tuple[str, ...], config_path: Path | None) -> None:
    """Say that someone is on it, which stops an incident's reminders.

    You still hear when it resolves, or if it becomes more severe. The start of an id is enough. An incident of a
    group, or one that another has absorbed, stands for all that share its message.

    \b
    Examples:
      alerter ack 7f3a
      alerter ack 7f3a 0b5e 91c2
    """
    state = state_dir(config_path)
    records = read_incidents(state)
    named = [find_incident(records, prefix) for prefix in incident_ids]
    if still_open := [record for record in named if record.is_open]:
        submit_and_wait(state, *(Ack(record.incident.id, by=user()) for record in still_open))
    for record in still_open:
        others = f", and those like it in {printable(record.group.name)}" if record.group else ""
        click.echo(f"Acknowledged {describe(record.incident)}{others}: no more reminders.")
    require_open(*named)
