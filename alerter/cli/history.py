"""`alerter history`: past and open incidents, and who was told of each."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import click

from alerter import figures
from alerter.cli.options import config_option, state_dir
from alerter.cli.shared_state import find_incident, read_incidents, require_rule, warn
from alerter.cli.tables import moment, print_rows
from alerter.cli.terminal import console, print_json
from alerter.notify.incident_log import Delivery, IncidentRecord, WithheldReason
from alerter.sinks import wording
from alerter.sinks.console import render
from alerter.sinks.payload import timestamp
from alerter.sinks.text import printable
from alerter.store.lock import holder

_DEFAULT_ROWS = 50  # rows
_HEADING = ("ID", "OPENED", "RUN", "RULE", "SEVERITY", "STATUS", "TOLD", "SUMMARY")
_CARD = ("{ID}  {OPENED}  {RUN}", "{SEVERITY} {RULE}, {STATUS}; told {TOLD}", "{SUMMARY}")
REASON_TEXTS = {
    WithheldReason.NO_ROUTE: "no route takes it to this sink",
    WithheldReason.BELOW_SEVERITY: "it is below the route's min_severity",
    WithheldReason.OWN_FAILURE: "it is about this very sink",
    WithheldReason.SILENCED: "it was silenced",
    WithheldReason.ABSORBED: "it is told as part of the incident that absorbed it",
    WithheldReason.QUIET_HOURS: "it waits for the end of quiet hours",
    WithheldReason.DECLINED: "the sink does not take such messages",
    WithheldReason.UNDELIVERABLE: "the sink would not take the message",
    WithheldReason.OUTBOX_FULL: "the sink was down for so long that its outbox overflowed",
    WithheldReason.SINK_REMOVED: "the sink left the config before it could be told",
}


@click.command()
@click.argument("incident_id", metavar="[ID]", required=False)
@click.option("--run", metavar="GLOB", default="*", help="Only runs whose name matches.")
@click.option("--rule", metavar="NAME", help="Only this rule.")
@click.option("--open", "only_open", is_flag=True, help="Only what is still open.")
@click.option("-n", "--last", type=click.IntRange(min=1), metavar="N", help="How many.  [default: 50; all in JSON]")
@click.option("--json", "as_json", is_flag=True, help="One object a line.")
@config_option
def command(
    incident_id: str | None,
    run: str,
    rule: str | None,
    only_open: bool,
    last: int | None,
    as_json: bool,
    config_path: Path | None,
) -> None:
    """List past and open incidents, or show one whole, with who was told or why nobody was.

    \b
    Examples:
      alerter history
      alerter history 7f3a
      alerter history --run 'llama-*' --rule crash --json
    """
    state = state_dir(config_path)
    records = read_incidents(state)
    if rule is not None:
        require_rule(rule, records, config_path)
    if incident_id is not None:
        chosen = [find_incident(records, incident_id)]
    else:
        chosen = [
            record
            for record in sorted(records.values(), key=lambda record: (record.opened_at, record.incident.line or 0))
            if fnmatchcase(record.incident.run or "", run)
            and rule in (None, record.incident.rule)
            and (record.is_open or not only_open)
        ]
    if as_json:
        for record in chosen[-(last or 0) :]:
            print_json(_to_json(record))
    elif incident_id is not None:
        _show(chosen[0])
    else:
        _list(chosen, last or _DEFAULT_ROWS)
    if not holder(state):
        warn(f"The daemon is not running on {state}: this is what it last stored.")


def _list(records: list[IncidentRecord], last: int) -> None:
    if not records:
        warn("No incidents.")
        return
    print_rows(_HEADING, map(_row, records[-last:]), _CARD)
    if len(records) > last:
        warn(f"The last {last:,} of {len(records):,}: --last shows more.")


def _row(record: IncidentRecord) -> tuple[str, ...]:
    incident = record.incident
    told = ", ".join(sink for sink, delivery in record.deliveries.items() if delivery.told_at is not None)
    what = wording.run_name(incident), wording.rule_name(incident), str(incident.severity)
    return incident.id, moment(record.opened_at), *what, _status(record), told or "nobody", wording.summary(incident)


def _status(record: IncidentRecord) -> str:
    if record.is_open:
        return "open" if record.acknowledged_by is None else "acked"
    return wording.status_word(record.incident)


def _show(record: IncidentRecord) -> None:
    console().print(render(record.incident))
    for label, text in _facts(record):
        click.echo(f"  {label:<8} {printable(text)}")


def _facts(record: IncidentRecord) -> Iterator[tuple[str, str]]:
    yield "Opened", moment(record.opened_at)
    if not record.is_open and not record.archived:
        lasted = figures.duration(max(record.changed_at - record.opened_at, 0))
        yield _status(record).capitalize(), f"{moment(record.changed_at)}, after {lasted}"
    if record.group:
        yield "Group", record.group.name
    if record.incident.absorbed_by:
        yield "Part of", f"incident {record.incident.absorbed_by}"
    if record.acknowledged_by is not None:
        yield "Acked", f"by {record.acknowledged_by}"
    if not record.deliveries:
        yield "Told", f"nobody: {record.archived or 'there was no sink'}"
    for sink, delivery in record.deliveries.items():
        yield "Not told" if delivery.told_at is None else "Told", f"{sink}: {delivery_text(delivery)}"


def delivery_text(delivery: Delivery) -> str:
    why = delivery.withheld and REASON_TEXTS[delivery.withheld] + (f" ({delivery.detail})" if delivery.detail else "")
    if delivery.told_at is None:
        return why or "it waits in the outbox; `alerter status` says if the sink is failing"
    return moment(delivery.told_at) + (f"; since then, {why}" if why else "")


def _to_json(record: IncidentRecord) -> dict[str, Any]:
    return record.incident.to_json() | {
        "opened_at": timestamp(record.opened_at),
        "resolved_at": None if record.is_open else timestamp(record.changed_at),
        "group": record.group.name if record.group else None,
        "acknowledged_by": record.acknowledged_by,
        "archived": record.archived,
        "sinks": {
            sink: {"told_at": delivery.told_at and timestamp(delivery.told_at), "withheld": delivery.withheld}
            for sink, delivery in record.deliveries.items()
        },
    }
