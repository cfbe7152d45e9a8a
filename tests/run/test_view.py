"""A rule cannot change the run that it judges."""

from contextlib import suppress
from dataclasses import FrozenInstanceError

import pytest

from alerter.plugin import Phase, RunView
from alerter.testing import SimulatedRun
from tests.monitor.timeline import BANNER, OOM, job, train

FIELDS = [name for name, member in vars(RunView).items() if isinstance(member, property)]


@pytest.fixture
def run():
    """One in which every field has a value."""
    run = SimulatedRun()
    run.hear(job())
    for _ in range(2):
        run.log(BANNER)
        train(run, 1, 12, total=100, save_every=5)
        run.log(OOM)
        run.wait(3)
    return run


def damage(value, depth=3):
    """Empty or overwrite all that can be reached."""
    if isinstance(value, list | dict | set):
        for item in list(value.values() if isinstance(value, dict) else value):
            damage(item, depth)
        value.clear()
    elif depth:
        for name in getattr(value, "__struct_fields__", None) or getattr(value, "__dataclass_fields__", ()):
            damage(getattr(value, name), depth - 1)
            with suppress(AttributeError, FrozenInstanceError):
                setattr(value, name, None)


def test_no_field_can_be_set_or_added(run):
    for name in (*FIELDS, "note"):
        with pytest.raises(AttributeError):
            setattr(run.monitor.view, name, None)


@pytest.mark.parametrize("name", FIELDS)
def test_changing_what_a_field_gives_changes_nothing(run, name):
    before = run.monitor.snapshot()
    damage(getattr(run.monitor.view, name))
    assert run.monitor.snapshot() == before


def test_nor_does_changing_the_last_save(run):
    before = run.monitor.snapshot()
    damage(run.monitor.view.last_save())
    assert run.monitor.snapshot() == before


def test_a_rules_own_tests_can_make_one_up():
    view = RunView("key", "name", phase=Phase.TRAINING, finishing=True, step=7, total=7)
    assert (view.phase, view.finishing, view.at_step()) == (Phase.TRAINING, True, " at step 7 of 7")
