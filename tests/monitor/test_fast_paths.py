"""The parser's short cuts change no incident: not its place, its figures or its quotes."""

import msgspec
import pytest

from alerter.monitor.monitor import Arrival, Monitor
from alerter.monitor.policy import Policy
from alerter.parsing import reader
from alerter.parsing.context.line_context import LineContext
from tests.monitor.timeline import BANNER, OOM, report, saved, traceback


def training(first, last, loss=lambda step: None):
    for step in range(first, last + 1):
        yield f"{report(step, total=3000, at=2 * step, loss=loss(step))} | grad_norm 0.{50 + step * 3 % 7}"
        if step % 100 == 0:
            yield saved(step)
        if step % 130 == 0:
            yield f"step {step} | val loss 2.5"


LOGS = {
    "loss_spike": [*training(1, 700, lambda step: 9.0 if 410 <= step < 420 else None)],
    "non_finite": [*training(1, 500, lambda step: float("nan") if step > 430 else None)],
    "crash": [BANNER, *training(1, 450), *traceback(OOM), BANNER, *training(401, 700)],
    "restart_loop": [BANNER, *training(1, 450), *traceback(OOM), BANNER, *training(1, 300)],
    "checkpoint_stalled": [*training(1, 600), *(line for line in training(601, 1500) if "saved" not in line)],
}


def changes_of(lines):
    monitor, changes = Monitor("run", "run", Policy()), []
    for start in range(0, len(lines), 64):
        data = "".join(f"{line}\n" for line in lines[start : start + 64]).encode()
        changes += monitor.feed("run.log", data, 0.0, arrival=Arrival.HISTORY)
    return [*changes, *monitor.finish()]


def count_calls(monkeypatch, owner, name):
    results, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: results.append(original(*arguments)) or results[-1])
    return results


@pytest.mark.parametrize("rule", LOGS)
@pytest.mark.parametrize("off", [("dense",), ("follows",), ("dense", "follows")], ids=" and ".join)
def test_a_whole_incident_is_the_same_with_a_short_cut_off(monkeypatch, rule, off):
    dense = count_calls(monkeypatch, reader.Parser, "_read_each_line")
    follows = count_calls(monkeypatch, LineContext, "follows")
    quick = changes_of(LOGS[rule])
    assert dense
    assert any(follows)
    assert any(change.incident.rule == rule and change.incident.quotes for change in quick)
    if "dense" in off:
        monkeypatch.setattr(reader.Parser, "_read_each_line", reader.Parser._read_candidates)
    if "follows" in off:
        monkeypatch.setattr(LineContext, "follows", lambda *_: False)
    assert msgspec.msgpack.encode(changes_of(LOGS[rule])) == msgspec.msgpack.encode(quick)
