"""What is said of the labelled logs is what they printed."""

import gzip
import math
from pathlib import Path

import pytest

from alerter.model import Sample
from alerter.monitor.monitor import Monitor
from alerter.monitor.policy import Policy
from alerter.monitor.replay import replay
from alerter.parsing.reader import Dialect, Parser

SHARED = Path(__file__).parents[2] / "shared" / "logs"
LOGS = sorted(log for log in SHARED.glob("*/*.log*") if log.is_file())
ESTIMATE = 1.05  # lost work is counted at the typical time of a step, which may be a little above the mean

pytestmark = pytest.mark.skipif(not LOGS, reason="needs the labelled logs in ../shared/logs")


def printed_values(data):
    parser, values = Parser(Dialect()), {}
    for record in (*parser.feed(data), *parser.finish()):
        if isinstance(record, Sample):
            values.setdefault(record.line, []).append(record.metrics)
    return values


def is_printed(value, metric, reports):
    printed = [report[metric] for report in reports if metric in report]
    if not printed:  # it is the sum of a loss's parts, or Megatron has counted a NaN in place of printing it
        parts = (
            [each for name, each in report.items() if "loss" in name and "scale" not in name] for report in reports
        )
        printed = [*map(sum, parts), *(math.nan for report in reports if report.get("number_of_nan_iterations"))]
    return any(value == pytest.approx(each, nan_ok=True) for each in printed)


@pytest.mark.parametrize("log", LOGS, ids=lambda log: log.name)
def test_each_figure_is_from_its_line_and_no_cost_exceeds_the_runs_time(log):
    data = gzip.decompress(log.read_bytes()) if log.suffix == ".gz" else log.read_bytes()
    monitor = Monitor("run", "run", Policy())
    incidents = replay(monitor, {"run.log": [data]})
    placed = [
        (incident.evidence, key.removesuffix("_line"))
        for incident in incidents
        for key in incident.evidence
        if key.endswith("_line") and key.removesuffix("_line") in incident.evidence
    ]
    values = printed_values(data) if placed else {}
    for evidence, name in placed:
        assert is_printed(evidence[name], evidence["metric"], values[evidence[f"{name}_line"]]), evidence
    if (spent := monitor.wall_time()) and not monitor.history.time.has_gaps:
        run = monitor.view
        before_first_report_s = (run.step_time or 0) * max(1, run.stride)
        for incident in incidents:
            assert incident.evidence.get("time_lost_s", 0) <= ESTIMATE * (spent.total + before_first_report_s), (
                incident.summary
            )
