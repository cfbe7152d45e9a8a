import math

import pytest

from alerter.model import Sample
from alerter.run.pace import Pace


def observe(pace, step, time=None, elapsed=None, batch=None, bar=False, **metrics):
    pace.observe(Sample(step, step, time, metrics, elapsed=elapsed, batch=batch, bar=bar), step)
    return pace.slowness


def test_tokens_outrank_step_time_and_the_first_report_is_excused():
    pace = Pace()
    assert [observe(pace, step, step_time_s=2.0, tokens_per_s=100.0) for step in (1, 2, 3)] == [None, 0.01, 0.01]
    assert (pace.metric, pace.value, pace.seconds_per_step) == ("tokens_per_s", 100.0, 2.0)


def test_a_printed_speed_outranks_a_derived_one_which_still_times_the_steps():
    pace = Pace()
    for step in range(1, 10):
        observe(pace, step, time=10.0 * step)
    assert (pace.derived, pace.slowness) == (True, 10.0)
    for step in range(10, 20):
        observe(pace, step, time=10.0 * step, step_time_s=8.0)
    assert (pace.derived, pace.slowness, pace.seconds_per_step) == (False, 8.0, 10.0)


def test_a_speed_printed_once_gives_way_to_one_that_keeps_coming():
    pace = Pace()
    observe(pace, 1, samples_per_s=5.0)
    for step in range(2, 400):
        observe(pace, step, step_time_s=2.0)
    assert (pace.metric, pace.slowness) == ("step_time_s", 2.0)


def test_whole_seconds_are_pooled_until_rounding_matters_little():
    pace = Pace()
    readings = [observe(pace, step, elapsed=float(int(step * 0.7))) for step in range(1, 200)]
    assert all(reading == pytest.approx(0.7, rel=0.17) for reading in readings if reading)
    assert any(readings)


def test_lines_stamped_as_a_buffer_lets_them_go_show_an_even_pace():
    pace = Pace()
    readings = [observe(pace, step, time=step // 50 * 100 + step % 50 / 1000) for step in range(1000)]
    assert {round(reading, 6) for reading in readings if reading} == {2.0}


def test_a_clock_that_steps_back_gives_no_reading():
    pace = Pace()
    times = [100.0, 110.0, 120.0, 130.0, 20.0, 30.0]
    assert [observe(pace, step, time) for step, time in enumerate(times)][3:] == [10.0, None, 10.0]


def test_an_interruption_is_excused_for_as_long_as_a_smoothed_speed_is_shedding_it():
    pace = Pace()
    for step in range(5):
        observe(pace, step, step_time_s=1.0)
    pace.interrupt()
    readings = [observe(pace, step, step_time_s=time) for step, time in enumerate([30.0, 9.0, 3.0, 1.0, 5.0], 5)]
    assert readings == [None, None, None, 1.0, 5.0]


def test_the_leap_with_which_a_resumed_bar_begins_is_not_the_normal_pace():
    pace = Pace()
    readings = [observe(pace, step, bar=True, step_time_s=10 / (1 + 5000 * 0.7 ** max(3, step))) for step in range(60)]
    assert min(reading for reading in readings if reading) > 8


def test_a_step_whose_loss_is_nan_gives_no_reading():
    pace = Pace()
    readings = [observe(pace, step, step_time_s=1.0, loss=loss) for step, loss in enumerate([2.0, 2.0, math.nan])]
    assert readings == [None, 1.0, None]


def test_a_counter_that_ends_somewhere_else_begins_a_new_series():
    pace, series = Pace(), []
    for step, batches in enumerate([500, 500, 510, 40]):
        pace.observe(Sample(step, None, None, {"step_time_s": 1.0}, batch=step, batches=batches), step)
        series.append(pace.series)
    assert series[0] == series[2] < series[3]


def test_a_batch_counter_that_starts_again_is_an_epoch_start():
    pace = Pace()
    readings = [observe(pace, step, batch=step % 5, step_time_s=1.0 if step % 5 else 9.0) for step in range(20)]
    assert set(readings) == {None, 1.0}


def test_interruptions_before_every_report_are_the_normal_pace():
    pace = Pace()
    for step in range(10):
        pace.interrupt()
        observe(pace, step, step_time_s=15.0)
    assert pace.slowness == 15.0


def test_a_restart_begins_a_new_series():
    pace = Pace()
    observe(pace, 1, tokens_per_s=100.0)
    series = pace.series
    pace.restart()
    assert observe(pace, 2, step_time_s=1.0) is None
    assert (pace.metric, pace.series > series) == ("step_time_s", True)


@pytest.mark.parametrize(("seconds", "is_own_lap"), [(1, False), (5, True)])
def test_a_pause_is_never_pooled_with_quick_steps(seconds, is_own_lap):
    pace = Pace()
    for step in range(1, 40):
        observe(pace, step, elapsed=float(step // 2))
    assert (observe(pace, 40, elapsed=19.0 + seconds) == seconds) is is_own_lap


@pytest.mark.parametrize(("apart", "is_new_series"), [(50, False), (200, True)])
def test_a_speed_that_comes_far_more_rarely_than_it_did_is_of_other_steps(apart, is_new_series):
    pace = Pace()
    for step in range(10, 101, 10):
        observe(pace, step, step_time_s=1.0)
    series = pace.series
    observe(pace, 100 + apart, step_time_s=5.0)
    assert (pace.series > series) is is_new_series


def test_the_typical_time_of_a_step_follows_a_new_pace_and_not_a_few_slow_steps():
    pace, typical = Pace(), {}
    for step, seconds in enumerate([1.0] * 200 + [3.0] * 50, 1):
        observe(pace, step, step_time_s=seconds)
        typical[step] = pace.seconds_per_step
    assert (typical[205], typical[250]) == (1.0, 3.0)


@pytest.mark.parametrize(("quick_s", "is_pause"), [(0.0, False), (0.5, True)])
def test_a_gap_after_steps_that_took_no_time_is_a_buffer_filling_and_no_pause(quick_s, is_pause):
    pace = Pace()
    for step in range(13):
        observe(pace, step, elapsed=float(step))
    observe(pace, 22, elapsed=12 + 10 * quick_s)
    observe(pace, 23, elapsed=30.0)
    assert pace.stopwatch.is_pause is is_pause


@pytest.mark.parametrize(("seconds", "is_read"), [(5e-13, False), (1e-6, True), (1e6, True), (5e15, False)])
def test_an_absurd_step_time_gives_no_reading(seconds, is_read):
    pace = Pace()
    readings = [observe(pace, step, step_time_s=time) for step, time in enumerate([1.0, 1.0, seconds])]
    assert (readings[-1] is not None) is is_read
