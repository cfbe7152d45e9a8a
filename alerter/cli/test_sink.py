"""`alerter test-sink`: a sample alert through the real sinks, and the reason if it does not arrive."""

import math
import secrets
import time
from collections.abc import Collection
from pathlib import Path

import click

from alerter.cli.options import config_option, load_config, load_sinks
from alerter.config.document import unknown_name
from alerter.model import Incident, Plot, Quote, Severity
from alerter.notify import charts
from alerter.sinks.protocol import Notification, Receipt, SendError, Sink
from alerter.sinks.text import mask, printable


@click.command()
@click.argument("name", required=False)
@config_option
@click.option("--critical", is_flag=True, help="Make the sample critical, which pings whoever `mention` names.")
def command(name: str | None, config_path: Path | None, critical: bool) -> None:
    """Send a sample alert, and explain a failure.

    It goes to the sink NAME or to every sink, whatever the routes say. The daemon need not be running. The exit
    status is 1 if any sink failed.

    \b
      alerter test-sink
      alerter test-sink oncall --critical
    """
    config = load_config(config_path)
    sinks = load_sinks(config)
    if name is not None:
        if name not in sinks:
            raise click.BadParameter(unknown_name("sink", name, sinks), param_hint="NAME")
        sinks = {name: sinks[name]}
    incident = _sample(Severity.CRITICAL if critical else Severity.WARNING)
    delivered = [_try(*named, incident, config.secrets) for named in sinks.items()]
    if not all(delivered):
        raise SystemExit(1)


def _try(name: str, sink: Sink, incident: Incident, hidden: Collection[str]) -> bool:
    now = time.time()
    try:
        receipt = sink.send(Notification(event="opened", incident=incident, time=now, opened_at=now)) or {}
        outcome = f"sent to {sink.describe()}{_try_chart(sink, incident, receipt)}"
    except (Exception, SystemExit) as error:  # a plugin may raise anything
        reason = error if isinstance(error, SendError) else f"{type(error).__name__}: {error}"
        click.echo(mask(printable(f"{name}: failed: {reason}"), hidden), err=True)
        return False
    click.echo(mask(printable(f"{name}: {outcome}"), hidden))
    return True


def _try_chart(sink: Sink, incident: Incident, receipt: Receipt) -> str:
    """A chart is optional, so its failure is only mentioned."""
    if not sink.takes_charts:
        return ""
    if not charts.is_available():
        return ", without a chart: that needs alerter[charts]"
    if (png := charts.draw(incident)) is None:
        return ", without a chart: it could not be drawn"
    try:
        sink.send_chart(png, incident, receipt)
    except SendError as error:
        return f", without a chart: {error}"
    return ", with a chart"


def _sample(severity: Severity) -> Incident:
    """It has no job, and a rule of its own, so that a `command` sink finds nothing to cancel."""
    steps = [float(step) for step in range(700, 1201, 10)]
    losses = [2.3 + 0.03 * math.sin(step**2) for step in steps[:-3]] + [4.1, 7.2, 7.9]
    return Incident(
        id=secrets.token_hex(5),
        rule="test_sink",
        severity=severity,
        run="test-run",
        step=1200,
        summary="This is a test, and nothing is wrong. A real alert would say: loss jumped from 2.31 to 7.9",
        cost="200 steps are not yet saved",
        before="The gradient norm rose to 412 at step 1170",
        advice="Nothing. If you can read this, alerts will reach you",
        quotes=[Quote(117, "step 1170 | loss 2.31 | grad_norm 412"), Quote(120, "step 1200 | loss 7.90")],
        plot=Plot(metric="loss", steps=steps, values=losses, normal=(2.2, 2.4), onset=1180, saves=[1000]),
    )
