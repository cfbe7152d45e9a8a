import pytest

from alerter.rules.disk_space import DiskSpace
from alerter.testing import SimulatedRun
from tests.monitor.timeline import HOUR, train
from tests.rules.checkpoint_logs import GIB, on_disk, survey
from tests.rules.curves import told


@pytest.fixture
def saved():
    """A run that has kept ten daily saves of 1 GiB, and those saves."""
    run, saves = SimulatedRun(DiskSpace), []
    for day in range(10):
        train(run, 4 * day + 1, 4 * day + 4, every=6 * HOUR)
        saves.append(on_disk(run, 4 * day + 4))
        survey(run, saves, free_gib=1000, growth_bytes=GIB)
    return run, saves


@pytest.mark.parametrize(("free_gib", "alerts"), [(3, 1), (4, 0)])
def test_saves_that_are_a_day_apart_get_notice_of_three(saved, free_gib, alerts):
    run, saves = saved
    survey(run, saves, free_gib=free_gib, growth_bytes=GIB)
    assert len(run.alerts) == alerts


@pytest.mark.parametrize(("free_gib", "status"), [(5, "open"), (8, "resolved")])
def test_it_resolves_only_with_room_to_spare(saved, free_gib, status):
    run, saves = saved
    for free in (2, free_gib):
        survey(run, saves, free_gib=free, growth_bytes=GIB)
    assert told(run) == [("warning", status)]
