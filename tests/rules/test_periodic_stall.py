import random

import pytest

from alerter.model import EventKind, Severity
from alerter.rules.periodic_stall import PeriodicStall
from alerter.settings import Sensitivity
from alerter.testing import SimulatedRun
from tests.rules.curves import noisy, play, swinging, told, tuned


def stalling(gaps, normal=1.0, stalled=6.0):
    """Step times, with a stall at the end of each gap."""
    return [time for gap in gaps for time in [normal] * (gap - 1) + [stalled]]


def test_the_fourth_stall_tells_the_period_and_the_cost():
    [alert] = play(PeriodicStall, tokens_per_s=[7000.0, *stalling([6] * 30, 9000.0, 1800.0)]).alerts
    assert alert.step == 25
    assert alert.summary == "Every 6 steps, throughput falls from 9k to 1.8k tok/s, costing 40% of wall time"
    assert (alert.evidence["period_steps"], alert.evidence["time_lost_fraction"]) == (6, 0.4)


def test_the_share_does_not_depend_on_where_the_log_ends():
    speeds = [7000.0, *stalling([6] * 30, 9000.0, 1800.0)]
    runs = [play(PeriodicStall, tokens_per_s=speeds[:end]) for end in (25, 30, 175, 178, 180)]
    assert {run.alerts[0].evidence["time_lost_fraction"] for run in runs} == {0.4}


def test_a_run_that_moves_is_never_said_to_lose_all_its_time():
    [alert] = play(PeriodicStall, step_time_s=stalling([7] * 6, stalled=5000.0)).alerts
    assert alert.summary.endswith("costing 99% of wall time")


def test_the_period_is_in_steps_and_the_loss_in_seconds():
    [alert] = play(PeriodicStall, 10, step_time_s=[1.0, *stalling([8] * 10)]).alerts
    assert (alert.evidence["period_steps"], alert.evidence["time_lost_s"]) == (80, 500)


def test_stalls_from_the_very_start_are_not_taken_for_noise():
    assert play(PeriodicStall, step_time_s=[1.0, 1.0, 6.0, 6.0, 1.0, *stalling([4] * 10)]).alerts


def test_a_period_may_jitter():
    [alert] = play(PeriodicStall, step_time_s=stalling([10, 11, 9, 10, 12, 9, 10, 11])).alerts
    assert alert.evidence["period_steps"] == 10


def test_stalls_with_no_period_are_judged_by_their_cost():
    gaps = [20, 3, 17, 6, 29, 4, 11, 25, 2, 19, 7]
    [alert] = play(PeriodicStall, step_time_s=stalling(gaps, stalled=12.0)).alerts
    assert alert.summary.startswith("Irregularly, about once in")
    assert play(PeriodicStall, step_time_s=stalling([gap * 10 for gap in gaps], stalled=12.0)).incidents == []


def test_it_resolves_when_the_stalls_have_stopped():
    run = play(PeriodicStall, step_time_s=stalling([8] * 10) + [1.0] * 20 + stalling([8] * 10))
    assert told(run) == [("warning", "open")]
    assert told(play(run, step_time_s=[1.0] * 60)) == [("warning", "resolved")]


@pytest.mark.parametrize("kind", [EventKind.SAVE_BEGUN, EventKind.EVAL, EventKind.EPOCH])
def test_a_slow_report_after_a_save_an_evaluation_or_an_epoch_start_is_explained(kind):
    run = SimulatedRun(PeriodicStall)
    for _ in range(20):
        play(run, step_time_s=[100.0] + [1.0] * 9)
        run.event(kind)
    assert run.incidents == []


def test_the_explanation_may_follow_the_slow_report():
    run = SimulatedRun(PeriodicStall)
    for _ in range(20):
        play(run, step_time_s=[1.0] * 9 + [100.0])
        run.event(EventKind.EVAL)
    assert run.incidents == []


def test_a_round_period_is_likely_scheduled_and_must_cost_more():
    assert play(PeriodicStall, step_time_s=stalling([100] * 8, stalled=26.0)).alerts == []
    assert play(PeriodicStall, step_time_s=stalling([97] * 8, stalled=26.0)).alerts


@pytest.mark.parametrize(
    "times",
    [
        pytest.param(swinging(1, 5000, sigma=0.9), id="noisy"),
        pytest.param(stalling([6] * 50, stalled=1.5), id="shallow"),
        pytest.param([*stalling([60] * 4, stalled=3.0), 5000.0], id="one long pause"),
        pytest.param(stalling([50, 2, 2, 2, 2]) + [1.0] * 50, id="one bad moment"),
        pytest.param([1.0] * 10 + stalling([2] * 100), id="every other report"),
        pytest.param(noisy(1, 100) + noisy(5, 500), id="a lasting slowdown"),
        pytest.param(random.Random(1).choices([1.0, 1.9], k=2000), id="two kinds of batch"),
    ],
)
def test_other_speeds_interrupt_nobody(times):
    assert play(PeriodicStall, step_time_s=times).alerts == []


def test_the_share_of_time_can_be_fixed():
    times = stalling([40] * 8)
    assert [found.severity for found in play(PeriodicStall, step_time_s=times).incidents] == [Severity.INFO]
    assert play(tuned(PeriodicStall, time_lost=0.1), step_time_s=times).alerts


@pytest.mark.parametrize(("gap", "heard_by"), [(40, ["high"]), (22, ["normal", "high"]), (10, list(Sensitivity))])
def test_sensitivity_moves_the_bar(gap, heard_by):
    times = stalling([gap] * 8)
    assert [s for s in Sensitivity if play(tuned(PeriodicStall, sensitivity=s), step_time_s=times).alerts] == heard_by


def test_a_period_that_jitters_is_given_as_about_its_mean():
    [alert] = play(PeriodicStall, step_time_s=stalling([10, 9, 9, 9, 10, 12, 12, 11], stalled=12.0)).alerts
    assert alert.summary.startswith("About every 10 steps")


def test_a_slowdown_that_hovers_at_the_depth_of_a_stall_is_no_series_of_them():
    assert play(PeriodicStall, step_time_s=[1.0] * 100 + [1.99, 1.99, 2.02] * 100).incidents == []


def test_stalls_in_every_other_report_are_told_if_they_set_in_after_an_even_spell():
    [alert] = play(PeriodicStall, step_time_s=[1.0] * 200 + stalling([2] * 20)).alerts
    assert alert.evidence["period_steps"] == 2


@pytest.mark.parametrize("seed", range(4))
def test_stalls_that_come_by_chance_do_not_flap(seed):
    times = random.Random(seed).choices([1.0, 10.0], weights=[92, 8], k=1500)
    assert told(play(PeriodicStall, step_time_s=[1.0] * 10 + times)) == [("warning", "open")]


def test_a_slow_report_that_carries_an_evaluation_is_explained():
    run, seconds = SimulatedRun(PeriodicStall), 0
    for step in range(1, 200):
        evaluated = {} if step % 10 else {"eval_loss": 2.5}
        seconds += 100 if evaluated else 10
        run.report(time=seconds, loss=2.5, **evaluated)
    assert run.incidents == []


def test_an_absurd_step_time_is_no_reading():
    run = SimulatedRun(PeriodicStall)
    for step in range(1, 200):
        run.report(loss=2.0, step_time_s=1e308 if step % 6 == 0 else 1.0)
    assert run.incidents == []
