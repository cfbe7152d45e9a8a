from datetime import datetime, timedelta
from itertools import accumulate

import pytest

from alerter.model import Sample, Severity
from alerter.rules.throughput_dip import ThroughputDip
from alerter.settings import Sensitivity
from alerter.testing import SimulatedRun
from tests.rules.curves import noisy, play, swinging, told, tuned


def test_a_lasting_drop_is_told_with_what_it_costs():
    [alert] = play(ThroughputDip, step_time_s=[10.0] * 100 + [20.0] * 60).alerts
    assert alert.summary == "Training has slowed by 50%, from 10 to 20 s/step, since step 101"
    assert alert.cost == "10 min lost in the last 60 steps."
    assert (alert.evidence["time_lost_s"], alert.evidence["time_lost_fraction"]) == (600, 0.5)


def test_without_any_clock_lasting_is_counted_in_reports():
    [alert] = play(ThroughputDip, tokens_per_s=[9000.0] * 100 + [4500.0] * 40).alerts
    assert alert.step == 117
    assert alert.cost == "The last 40 steps took 2.0 times as long as they needed to."


def test_a_slowdown_of_days_never_becomes_normal():
    run = play(ThroughputDip, step_time_s=noisy(10, 100) + noisy(50, 5000))
    assert told(run) == [("critical", "open")]
    assert told(play(run, step_time_s=noisy(10, 250))) == [("critical", "resolved")]


def test_a_slowdown_that_comes_and_goes_is_one_incident():
    run = play(ThroughputDip, step_time_s=noisy(10, 100) + (noisy(20, 60) + noisy(10, 40)) * 5)
    assert told(run) == [("warning", "open")]


@pytest.mark.parametrize("steps", [200, 1000, 10_000])
def test_a_step_time_that_keeps_growing_from_the_start_is_told(steps):
    run = play(ThroughputDip, step_time_s=noisy(lambda index: 5 * (1 + index / steps), steps, 0.03))
    assert told(run) == [("warning", "open")]
    assert run.alerts[0].evidence["normal"] == pytest.approx(5, rel=0.25)


def stamped(step_times):
    run = SimulatedRun(ThroughputDip)
    for step, seconds in enumerate(accumulate(step_times), 1):
        run.log(f"{datetime(2026, 1, 1, 23, 50) + timedelta(seconds=seconds)} step {step} loss 2.5")
    return run


def test_speed_is_derived_from_timestamps_where_none_is_printed():
    [alert] = stamped([4] * 200 + [10] * 100).alerts
    assert alert.summary.startswith("Training has slowed by 60%, from 4 to 10 s/step")


def test_a_moderate_dip_in_a_derived_speed_must_have_cost_half_an_hour():
    assert stamped(noisy(10, 100, 0.12) + noisy(16, 200, 0.12)).alerts == []
    assert stamped(noisy(10, 100, 0.12) + noisy(16, 600, 0.12)).alerts


def test_twenty_minutes_are_enough_where_the_clock_times_nothing_but_even_steps():
    assert stamped(noisy(10, 100) + noisy(14.5, 60)).alerts == []
    assert stamped(noisy(10, 100) + noisy(14.5, 100)).alerts


def test_a_derived_speed_may_go_back_to_a_pace_that_it_kept_before():
    assert stamped([20] * 100 + [8] * 100 + [20] * 600).alerts == []


@pytest.mark.parametrize(
    "times",
    [
        pytest.param([300.0, 40.0, *noisy(10, 500)], id="warm-up"),
        pytest.param(noisy(10, 100) + noisy(40, 4) + noisy(10, 100), id="a hiccup"),
        pytest.param(noisy(0.1, 100) + noisy(0.2, 45) + noisy(0.1, 100), id="a few seconds"),
        pytest.param(noisy(10, 300) + noisy(6, 300), id="a speed-up"),
        pytest.param(swinging(10, 5000, sigma=0.4), id="batches of every length"),
    ],
)
def test_healthy_speeds_interrupt_nobody(times):
    assert play(ThroughputDip, step_time_s=times).alerts == []


@pytest.mark.parametrize(("slow_steps", "alerts"), [([2000.0], 0), ([60.0] * 40, 1)])
def test_a_bar_that_smooths_one_pause_over_many_steps_is_no_dip(slow_steps, alerts):
    run = SimulatedRun(ThroughputDip)
    rates = accumulate([25.0] * 80 + slow_steps + [25.0] * 50, lambda rate, step: 0.7 * rate + 0.3 * step)
    run.log(*(f" 10%|#    | {step}/900 [10:00<60:00, {rate:.2f}s/it]" for step, rate in enumerate(rates, 1)))
    assert len(run.alerts) == alerts


@pytest.mark.parametrize(("slow_from", "alerts"), [(400, 0), (500, 1)])
def test_among_bars_with_no_epoch_a_dip_is_told_if_it_begins_inside_one(slow_from, alerts):
    run = SimulatedRun(ThroughputDip)
    for index, rate in enumerate(noisy(5, slow_from) + noisy(12, 300)):
        run.log(f"train: 10%|#    | {index % 200 + 1}/200 [10:00<60:00, {rate:.2f}s/it]")
    assert len(run.alerts) == alerts


def test_a_small_drop_is_only_recorded():
    run = play(ThroughputDip, step_time_s=noisy(10, 100) + noisy(12.5, 500))
    assert [found.severity for found in run.incidents] == [Severity.INFO]


def test_a_batch_ramp_is_intended_and_its_twin_without_the_sizes_is_not():
    sizes = [size for size in (32, 64, 128, 256, 512) for _ in range(150)]
    times = noisy(lambda index: sizes[index] / 8, len(sizes))
    assert play(ThroughputDip, step_time_s=times, global_batch_size=sizes).incidents == []
    assert play(ThroughputDip, step_time_s=times).alerts


def test_rl_steps_may_grow_longer():
    assert play(ThroughputDip, step_time_s=noisy(lambda index: 60 + index / 10, 600), reward=0.4).alerts == []


def test_a_fixed_limit_is_broken_by_one_report_and_does_not_flap():
    run = play(tuned(ThroughputDip, below=2000), tokens_per_s=([9350.0] * 5 + [1690.0]) * 30)
    [alert] = run.alerts
    assert (alert.step, alert.summary) == (6, "Throughput in tok/s is 1.69k, below the limit of 2k")
    assert told(play(run, tokens_per_s=[9350.0] * 40)) == [("warning", "resolved")]


@pytest.mark.parametrize(("slow", "heard_by"), [(12.7, ["high"]), (15, ["normal", "high"]), (18, list(Sensitivity))])
def test_sensitivity_moves_the_bar(slow, heard_by):
    times = noisy(10, 100) + noisy(slow, 40)
    assert [s for s in Sensitivity if play(tuned(ThroughputDip, sensitivity=s), step_time_s=times).alerts] == heard_by


@pytest.mark.parametrize(("slow", "noise", "alerts"), [(18, 0.01, 1), (15, 0.01, 0), (17, 0.12, 0)])
def test_a_moderate_dip_in_an_rl_run_is_told_if_it_is_a_clear_step_between_two_even_paces(slow, noise, alerts):
    run = play(ThroughputDip, step_time_s=noisy(10, 100, noise) + noisy(slow, 150, noise), reward=0.5)
    assert len(run.alerts) == alerts


def test_a_limit_is_on_tokens_even_where_samples_are_printed_first():
    run = SimulatedRun(tuned(ThroughputDip, below=2000))
    for step in range(1, 20):
        run.report(step, samples_per_s=20)
        run.report(step, tokens_per_s=5000)
    assert run.incidents == []


def test_an_average_since_the_start_that_carries_one_long_pause_is_no_dip():
    run = SimulatedRun(ThroughputDip)
    for step, elapsed in enumerate(accumulate([10] * 50 + [2000] + [10] * 300), 1):
        run.take([Sample(step, step, None, {"step_time_s": elapsed / step}, elapsed=elapsed)])
    assert run.incidents == []


def test_a_short_slow_spell_does_not_hide_a_lasting_one_that_follows():
    spell = noisy(10, 100) + (noisy(19, 2) + noisy(10, 8)) * 6
    assert told(play(ThroughputDip, step_time_s=spell + noisy(18, 100))) == [("warning", "open")]
    assert told(play(ThroughputDip, step_time_s=spell + noisy(10, 100))) == []


@pytest.mark.parametrize("size", ["curriculum_seqlen", "block_size", "grad_accum"])
def test_a_size_under_any_of_its_names_explains_a_slowdown(size):
    assert not play(
        ThroughputDip, step_time_s=[1.0] * 100 + [4.0] * 200, **{size: [8.0] * 100 + [32.0] * 200}
    ).incidents


@pytest.mark.parametrize(("first_s", "alerts"), [(0.02, 0), (0.5, 1)])
def test_first_steps_that_took_next_to_no_time_were_skipped_and_are_not_the_normal(first_s, alerts):
    assert len(play(ThroughputDip, step_time_s=noisy(first_s, 12) + noisy(10, 100)).alerts) == alerts
