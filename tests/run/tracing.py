"""Replays text as a run's files, as `alerter replay` and `alerter parse` do."""

from alerter.model import Sample, Severity
from alerter.monitor.monitor import Monitor
from alerter.monitor.policy import Policy
from alerter.monitor.replay import Boundary, replay, trace

POLICY = Policy()


def _files(log):
    """`log` is the lines of one file, or those of several by name."""
    named = log if isinstance(log, dict) else {"run.log": log}
    return {name: ["".join(f"{line}\n" for line in lines).encode()] for name, lines in named.items()}


def traced(log):
    shown = []
    trace(Monitor("run", "run", POLICY), _files(log), lambda _, record: shown.append(record))
    return shown


def placed(log):
    """The samples, with their counters as the run has understood them."""
    return [record for record in traced(log) if isinstance(record, Sample)]


def boundaries(log):
    return [record for record in traced(log) if isinstance(record, Boundary)]


def replayed(log, rule=None, policy=POLICY):
    monitor = Monitor("run", "run", policy)
    incidents = replay(monitor, _files(log))
    assert not monitor.take_faults()
    return [incident for incident in incidents if rule in (None, incident.rule)]


def alerts(log):
    return [found for found in replayed(log) if found.severity > Severity.INFO and not found.absorbed_by]
