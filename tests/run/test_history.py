"""What is kept of a run's past, for an alert to show."""

import pytest

from alerter.model import EventKind
from alerter.testing import SimulatedRun
from tests.rules.curves import falling, play


def test_a_chart_begins_a_little_before_the_onset():
    history = play(SimulatedRun(), loss=falling(100)).monitor.history
    assert 20 < history.plot("loss", 95, None).steps[0] < 50


def test_a_chart_of_a_long_trouble_is_small_and_still_reaches_back_to_its_start():
    plot = play(SimulatedRun(), loss=falling(3000)).monitor.history.plot("loss", 10, None)
    assert plot.steps[0] < 100
    assert 50 < len(plot.steps) <= 200


@pytest.mark.parametrize(("apart", "together"), [(3, 2), (20, 1)])
def test_only_events_that_are_a_few_reports_apart_count_together(apart, together):
    run = SimulatedRun()
    for scale in (4096.0, 2048.0):
        play(run, loss=falling(apart))
        run.event(EventKind.OVERFLOW, details={"scale_from": scale, "scale_to": scale / 2})
    assert run.monitor.history.recent[EventKind.OVERFLOW].count == together
