"""From writing a NaN line to its request's arrival at an idle Slack webhook. Each trial spoils a run of its own."""

import math
import queue
import random
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from alerter.sinks.slack import SlackSink
from benchmarks import product, webhook
from benchmarks.bench import Bench, WrongResultError, note
from benchmarks.verdicts import AtMost, Figure
from benchmarks.workloads import HEX_IDS, Training, append, write_runs

_P99 = AtMost("NaN line to Slack request: p99", "{:.3f} s", must=0.5, aim=0.1)
_BEHIND = AtMost("The same, behind 20 MB of hex ids in another log: worst", "{:.3f} s", must=0.5, aim=0.1)

_HEAD_START_S = 0.1  # in which the daemon begins on the large log
_PAUSE_S = (0.1, 0.5)  # beyond the sink's spacing; at random, so that trials cannot fall in step with a poll
_TIMEOUT_S = 30.0
_ROUTES = [{"to": "slack", "rules": "non_finite"}]  # the spoilt runs go on to stall, and the sink must stay idle


def measure(bench: Bench) -> Iterator[Figure]:
    runs = write_runs(bench.folder / product.LOGS, bench.scale.latency_trials, steps=200, age_s=3600)
    with product.daemon(bench, routes=_ROUTES) as daemon:
        daemon.wait_until_read(runs)
        delays = sorted(_trial(path, training, daemon.slack) for path, training in runs.items())
    note(f"  {len(delays)} trials: median {statistics.median(delays):.3f} s, worst {delays[-1]:.3f} s")
    yield Figure(_P99, delays[math.ceil(0.99 * len(delays)) - 1])


def measure_behind_a_backlog(bench: Bench) -> Iterator[Figure]:
    """Before each trial, another live run's log grows by 20 MB at once."""
    trials = 2 * bench.scale.pairs
    runs = write_runs(bench.folder / product.LOGS, trials, steps=200, age_s=3600)
    large = {bench.folder / product.LOGS / "large.out": Training(0, trials * HEX_IDS.steps, HEX_IDS.id_layout)}
    ((large_log, large_run),) = large.items()
    append(large_log, large_run.reports(200))
    delays = []
    with product.daemon(bench, routes=_ROUTES) as daemon:
        for path, training in runs.items():
            daemon.wait_until_read(runs | large)
            burst = large_run.reports(HEX_IDS.steps)
            delays.append(_trial(path, training, daemon.slack, partial(_write_ahead, large_log, burst)))
            note(f"  {delays[-1]:.3f} s")
        daemon.wait_until_read(runs | large)
    yield Figure(_BEHIND, max(delays))


def _write_ahead(log: Path, text: str) -> None:
    append(log, text)
    time.sleep(_HEAD_START_S)


def _trial(path: Path, training: Training, slack: webhook.Webhook, before: Callable[[], None] = lambda: None) -> float:
    append(path, training.report())
    _wait_until_idle(slack)
    before()
    line, written_at = training.nan_report(), time.monotonic()
    append(path, line)
    try:
        post = slack.posts.get(timeout=_TIMEOUT_S)
    except queue.Empty:
        raise WrongResultError(f"the NaN in {path.name} never reached Slack") from None
    if path.stem not in post.body or "NaN" not in post.body:
        raise WrongResultError(f"the request is not about the NaN in {path.name}: {post.body}")
    return post.arrived_at - written_at


def _wait_until_idle(slack: webhook.Webhook) -> None:
    with suppress(queue.Empty):
        while True:
            slack.posts.get(timeout=SlackSink.spacing_s + random.uniform(*_PAUSE_S))
