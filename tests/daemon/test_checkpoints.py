"""Checkpoints on disk, from the daemon's survey to the advice in an alert."""

import pytest

from alerter.checkpoints.checker import Checker
from alerter.daemon.checkpoints import CheckpointWatcher
from alerter.model import Change
from alerter.monitor.monitor import Monitor
from alerter.tailing.reports import Chunk
from tests.checkpoints import saves
from tests.daemon.logs import TRACEBACK, nan, steps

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


class TestWhileAnAlertWaitsForItsCheck:
    @pytest.fixture
    def answer(self, virtual, train, monkeypatch):
        """The check goes unanswered until this is called."""
        asked, check, watcher = [], Checker.check, CheckpointWatcher.is_checking
        monkeypatch.setattr(Checker, "check", lambda *arguments: asked.append(arguments))
        monkeypatch.setattr(CheckpointWatcher, "is_checking", False)

        def answer():
            monkeypatch.setattr(Checker, "check", check)
            monkeypatch.setattr(CheckpointWatcher, "is_checking", watcher)
            for arguments in asked:
                if arguments[0] is virtual.core.checkpoints._checker:
                    check(*arguments)
            virtual.settle()

        train(0.5, 0.5, 0.5)
        virtual.write("a.out", DIVERGED)
        assert virtual.alerts == []
        return answer

    @pytest.fixture
    def run(self, virtual, answer):
        [run] = virtual.core.runs
        return run

    def test_its_resolution_waits_behind_it(self, virtual, answer):
        virtual.write("a.out", steps(324, 700))
        answer()
        assert events_of(virtual, "non_finite") == ["opened", "resolved"]

    def test_a_reload_loses_nothing(self, virtual, answer):
        virtual.reload()
        answer()
        assert [alert["checkpoint"]["checked"] for alert in virtual.alerts] == [True]

    def test_a_review_of_history_does_not_tell_it_unchecked(self, virtual, run, answer):
        run.record.history_unreviewed = True
        virtual.write("a.out", nan(324))
        virtual.wait(2)
        answer()
        assert [alert["checkpoint"]["checked"] for alert in virtual.alerts] == [True]

    def test_history_that_resolves_it_comes_after_it(self, virtual, run, answer):
        [(path, log)] = run.logs.items()
        data = steps(324, 700).encode()
        chunk = Chunk(path, log.watch, data, log.position, history=True, backlog=False, caught_up=True, mtime=0.0)
        virtual.core.driver.feed(chunk, virtual.core.jobs.choose_run)
        answer()
        assert events_of(virtual, "non_finite") == ["opened", "resolved"]

    def test_it_goes_out_if_the_run_ends_and_its_snapshot_is_lost(self, virtual, run, answer):
        virtual.write("a.out", TRACEBACK)
        while not run.record.ended:
            virtual.wait(10)
        virtual.core.runs.unload(run)
        virtual.core.runs.tables.snapshots.delete(run.key)
        virtual.core.commit()
        virtual.crash()
        assert virtual.alerts == []
        virtual.start()
        assert [(run.record.live, run.record.held) for run in virtual.core.runs] == [(False, [])]
        assert events_of(virtual, "non_finite") == ["opened"]

    def test_it_goes_out_if_the_monitor_raises(self, virtual, answer, monkeypatch):
        monkeypatch.setattr(Monitor, "take_checks", lambda *_: 1 / 0)
        answer()
        assert events_of(virtual, "non_finite") == ["opened"]

    def test_a_review_of_history_leaves_a_waiting_resolution_its_own_words(self, virtual, run, answer):
        virtual.core.runs.release_held(run)
        run.record.held = [Change("updated", virtual.core.notifier.open_incidents()[0])]
        run.record.history_unreviewed = True
        virtual.write("a.out", steps(324, 700))
        virtual.wait(2)
        answer()
        assert events_of(virtual, "non_finite") == ["opened", "resolved"]
        assert "closed" not in virtual.alerts[-1]["evidence"]

    def test_its_run_is_not_merged_into_another_which_would_tell_it_again(self, virtual, run, answer):
        other = virtual.core.runs.get_or_create("other", "other", run.watch)
        assert not virtual.core.jobs._merge(run, other)

    def test_it_goes_out_if_its_run_is_forgotten(self, virtual, run, answer):
        virtual.core.runs.forget(run, "Its log was deleted.")
        virtual.core.commit()
        virtual.wait(1)
        assert events_of(virtual, "non_finite")[:2] == ["opened", "resolved"]


def events_of(virtual, rule):
    return [event for event, name in virtual.events if name == rule and event != "updated"]
