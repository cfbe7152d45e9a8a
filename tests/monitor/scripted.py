"""Rules that say what a test tells them to, through the metrics of a report."""

from alerter.model import Finding, Recovery, Severity
from alerter.rules import built_in
from alerter.rules.protocol import Rule

WELL, INFO, WARNING, CRITICAL = range(4)


def scripted(rule_name, **finding):
    """Its verdict is the metric of its own name; `size` is the finding's magnitude, and `onset` its onset."""

    class Scripted(Rule):
        name = rule_name
        relations = built_in().get(rule_name, Rule).relations

        def metrics(self):
            return (rule_name,)

        def on_sample(self, sample, run):
            level, size, onset = int(sample.metrics[rule_name]), *map(sample.metrics.get, ("size", "onset"))
            if level == WELL:
                return Recovery("Well again.")
            summary = f"{rule_name} at {run.step}"
            severity = list(Severity)[level - 1]
            return Finding(severity=severity, summary=summary, magnitude=size or 0.0, onset_step=onset, **finding)

    return Scripted
