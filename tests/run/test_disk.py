"""Where in the run a save that was found on disk belongs."""

import pytest

from alerter.testing import SimulatedRun
from tests.monitor.timeline import train
from tests.rules.checkpoint_logs import on_disk, survey


@pytest.mark.parametrize(("named", "in_steps"), [(95, True), (25, False)])
def test_a_number_in_a_name_that_is_far_behind_the_log_counts_something_else(named, in_steps):
    run = SimulatedRun()
    train(run, 1, 100)
    survey(run, [on_disk(run, named)])
    [save] = run.monitor.view.saves
    assert (save.in_steps, save.progress) == (in_steps, named if in_steps else 100)


def test_a_save_with_no_number_is_placed_by_when_it_began_though_it_is_found_later():
    run = SimulatedRun()
    train(run, 1, 200, every=0.5)
    found = on_disk(run, None)
    train(run, 201, 300, every=0.1)
    train(run, 301, 310, every=5)
    survey(run, [found])
    assert run.monitor.view.saves[0].progress == pytest.approx(200, abs=5)


@pytest.mark.parametrize(("later_s", "saves"), [(2, 1), (30, 2)])
def test_a_line_and_a_file_that_come_together_are_one_save_though_steps_were_skipped(later_s, saves):
    run = SimulatedRun()
    train(run, 1, 20)
    run.log("Saving model checkpoint")
    run.wait(later_s)
    survey(run, [on_disk(run, 50)])
    assert len(run.monitor.view.saves) == saves
