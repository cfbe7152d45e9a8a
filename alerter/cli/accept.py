"""`alerter accept`: make an incident's level the new normal."""

from pathlib import Path

import click

from alerter.cli.options import config_option, state_dir
from alerter.cli.shared_state import describe, find_incident, read_incidents, require_open, submit_and_wait
from alerter.notify.requests import Accept


@click.command()
@click.argument("incident_id", metavar="ID")
@config_option
def command(incident_id: str, config_path: Path | None) -> None:
    """Make an incident's present level the new normal.

    For a change that you meant, such as a longer sequence that halves the speed. The incident resolves, and its rule
    learns the run afresh. The start of an id is enough.

    \b
    Example:
      alerter accept 7f3a
    """
    state = state_dir(config_path)
    record = find_incident(read_incidents(state), incident_id)
    require_open(record)
    incident = record.incident
    if incident.run_key is None:
        raise click.ClickException(f"{describe(incident)} is about no run, so has no level to accept: silence it")
    submit_and_wait(state, Accept(incident.id))
    click.echo(f"Accepted {describe(incident)}: it is closed, and its rule takes the run as it now is.")
