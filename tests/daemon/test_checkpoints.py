"""Checkpoints on disk, from the daemon's survey to the advice in an alert."""

import pytest

from alerter.checkpoints.checker import Checker
from tests.checkpoints import saves
from tests.daemon.logs import nan, steps

NAN = float("nan")
DIVERGED = steps(301, 320) + nan(321) + nan(322) + nan(323)


@pytest.fixture
def train(virtual):
    """A run that prints no save, and has saved at steps 100, 200 and 300 with these values in its weights."""

    def play(*values):
        (virtual.logs / "ckpt").mkdir()
        virtual.configure(watch=[{"path": "logs/*.out", "checkpoints": "ckpt"}])
        virtual.start()
        for step, value in zip((100, 200, 300), values, strict=True):
            virtual.write("a.out", steps(step - 99, step))
            saves.write(virtual.logs / "ckpt", saves.trainer(step, value))
            for _ in range(3):
                virtual.search()
                virtual.wait(6)

    return play


def test_the_first_message_names_a_checked_checkpoint_though_the_log_printed_none(virtual, train):
    train(0.5, 0.5, 0.5)
    virtual.write("a.out", DIVERGED)
    path = str(virtual.logs / "ckpt/checkpoint-300")
    assert virtual.alerts[0]["checkpoint"] == {"step": 300, "path": path, "checked": True}


def test_one_whose_weights_are_nan_is_passed_over_and_warned_of(virtual, train):
    train(0.5, 0.5, NAN)
    virtual.write("a.out", DIVERGED)
    assert virtual.alerts[0]["checkpoint"]["step"] == 200
    assert f"Do not resume from {virtual.logs}/ckpt/checkpoint-300" in virtual.alerts[0]["advice"]


def test_it_is_not_checked_again_as_the_run_goes_on(virtual, train, monkeypatch):
    train(0.5, 0.5, 0.5)
    virtual.write("a.out", DIVERGED)
    checks = []
    monkeypatch.setattr(Checker, "check", lambda *arguments: checks.append(arguments))
    virtual.write("a.out", nan(324))
    virtual.search()
    assert checks == []


def test_an_alert_that_waits_for_a_check_outlives_a_kill(virtual, train):
    train(0.5, 0.5, 0.5)
    virtual.core.monitors.after_use.clear()  # so that the check never begins
    virtual.write("a.out", DIVERGED)
    assert virtual.alerts == []
    virtual.crash()
    virtual.start()
    assert [alert["checkpoint"]["checked"] for alert in virtual.alerts if alert["event"] == "opened"] == [True]


def test_saves_that_stop_are_told_though_none_was_printed(virtual, train):
    train(0.5, 0.5, 0.5)
    for step in range(300, 900, 50):
        virtual.write("a.out", steps(step + 1, step + 50))
        virtual.search()
        virtual.wait(60)
    assert virtual.events[0] == ("opened", "checkpoint_stalled")
