import sys

import pytest
from msgspec import Struct, defstruct

from alerter.model import Finding, Recovery, Severity
from alerter.monitor.monitor import Monitor
from alerter.monitor.policy import Policy, RuleSpec
from alerter.rules.protocol import Rule, RuleSettings
from alerter.rules.threshold import Threshold
from tests.monitor.timeline import BANNER, report

HIGH_LOSS = RuleSpec("high_loss", Threshold, Threshold.Settings(metric="loss", above=1))


def fails(*_):
    raise ZeroDivisionError("oops")


def spec(**members):
    rule = type("Faulty", (Rule,), {"name": "faulty", **members})
    return RuleSpec("faulty", rule, rule.Settings())


def exercise(monitor):
    for _ in range(2):
        monitor.feed("a.log", f"{report(1)}\n{report(2)}\n{BANNER}\n{report(1)}\n".encode(), 0.0)
        monitor.tick(1.0)
        monitor.snapshot()


@pytest.mark.parametrize("hook", ["__init__", "metrics", "on_sample", "on_event", "on_launch", "deadline"])
def test_a_rule_that_raises_is_reported_once_and_the_others_carry_on(hook):
    monitor = Monitor("a", "a", Policy([spec(**{"on_sample": lambda *_: None, hook: fails}), HIGH_LOSS]))
    exercise(monitor)
    [fault] = monitor.take_faults()
    assert (fault.component, fault.error) == ("rule faulty", "ZeroDivisionError: oops")
    assert [incident.rule for incident in monitor.open_incidents()] == ["high_loss"]
    assert not monitor.take_faults()


@pytest.mark.parametrize(
    "members",
    [
        {"on_sample": lambda *_: "bad"},
        {"on_sample": lambda *_: Finding(severity=Severity.INFO, summary="hot", evidence={"gpu": object()})},
        {"deadline": lambda *_: "soon"},
        {"deadline": lambda *_: 0.0, "on_deadline": lambda *_: None},
        {"on_sample": lambda self, *_: setattr(self, "state", object())},
    ],
    ids=[
        "a wrong verdict",
        "wrong evidence",
        "a wrong deadline",
        "a deadline that never moves",
        "a state that cannot be stored",
    ],
)
def test_a_rule_that_breaks_the_protocol_is_a_fault_too(members):
    monitor = Monitor("a", "a", Policy([spec(**members)]))
    exercise(monitor)
    assert len(monitor.take_faults()) == 1
    assert monitor.deadline() is None


def test_a_rule_that_exits_ends_only_itself():
    monitor = Monitor("a", "a", Policy([spec(on_sample=lambda *_: sys.exit("bye"))]))
    exercise(monitor)
    assert [fault.error for fault in monitor.take_faults()] == ["SystemExit: bye"]


def test_a_severity_may_be_spelled_as_a_word():
    monitor = Monitor("a", "a", Policy([spec(on_sample=lambda *_: Finding(severity="warning", summary="hot"))]))
    exercise(monitor)
    assert monitor.open_incidents()[0].severity is Severity.WARNING


def test_a_rule_sees_only_samples_with_its_metrics():
    seen = []
    picky = spec(metrics=lambda _: ("mfu",), on_sample=lambda _, sample, run: seen.append(sample.step))
    Monitor("a", "a", Policy([picky])).feed("a.log", b"step 1 loss 2.0\nstep 2 loss 2.0 mfu 40%\n", 0.0)
    assert seen == [2]


def test_a_rule_whose_state_has_changed_shape_starts_afresh():
    class Old(Struct):
        seen: str = "text"

    class New(Struct):
        seen: int = 0

    snapshot = Monitor("a", "a", Policy([spec(State=Old)])).snapshot()
    seen = []
    changed = spec(State=New, on_sample=lambda self, *_: seen.append(self.state.seen))
    Monitor.restore(snapshot, Policy([changed])).feed("a.log", b"step 1 loss 2.0\n", 0.0)
    assert seen == [0]


def test_a_renamed_state_field_leaves_no_incident_open_for_ever():
    def rule(field):
        def on_sample(self, sample, run):
            was_hot, is_hot = getattr(self.state, field), sample.metrics["loss"] > 5
            setattr(self.state, field, is_hot)
            return Finding(severity="warning", summary="hot") if is_hot else Recovery() if was_hot else None

        return spec(State=defstruct("State", [(field, bool, False)]), on_sample=on_sample)

    monitor = Monitor("a", "a", Policy([rule("hot")]))
    monitor.feed("a.log", b"step 1 loss 9.0\n", 0.0)
    assert Monitor.restore(monitor.snapshot(), Policy([rule("hot")])).deadline() is None
    monitor = Monitor.restore(monitor.snapshot(), Policy([rule("is_hot")]))
    [change] = monitor.tick(monitor.deadline())
    assert change.incident.resolution == "Its rule has changed, and starts afresh."


def test_a_rule_that_says_it_is_idle_still_hears_every_report():
    heard = []
    hooks = {"is_idle": lambda self, metrics: True, "on_sample": lambda self, sample, run: heard.append(sample.step)}
    Monitor("run", "run", Policy([spec(**hooks)])).feed("log", b"step 1 | loss 2.5\nstep 2 | loss 2.4\n", 0.0)
    assert heard == [1, 2]


def test_a_plugins_own_setting_called_regex_is_left_to_it():
    class Settings(RuleSettings):
        regex: str = r"(?<=loss )\d"  # which RE2 refuses

    monitor = Monitor("a", "a", Policy([spec(Settings=Settings), HIGH_LOSS]))
    exercise(monitor)
    assert (monitor.take_faults(), len(monitor.open_incidents())) == ([], 1)
