"""What a run's pauses so far say about the next."""

from alerter.run.rhythm import PauseLengths, Rhythm
from tests.monitor.timeline import HOUR


def after(*pauses):
    lengths = PauseLengths()
    for seconds in pauses:
        lengths.add(seconds)
    return lengths


def test_the_usual_pause_follows_a_new_pace_and_not_one_slow_step():
    assert after(*[10] * 200, 60).usual < 20
    assert after(*[10] * 200, *[60] * 30).usual > 55


def test_a_pause_of_a_day_is_expected_again_only_once_it_has_come_twice():
    steady = [10] * 200
    assert after(*steady, 2 * HOUR).longest == 2 * HOUR
    assert after(*steady, 24 * HOUR).longest < 4 * HOUR
    assert after(*steady, 24 * HOUR, 24 * HOUR).longest == 24 * HOUR


def test_only_reports_that_come_in_a_large_block_were_held_by_a_buffer():
    rhythm = Rhythm(live=True)
    rhythm.note_burst(8192, 100)
    assert rhythm.held == 100
    rhythm.note_burst(800, 10)
    assert rhythm.held == 1


def test_a_lone_long_pause_fades():
    assert after(*[10] * 200, 600, *[10] * 50).longest > 500
    assert after(*[10] * 200, 600, *[10] * 1000).longest < 100
