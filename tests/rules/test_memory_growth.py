import math
import random
from itertools import accumulate

import pytest

from alerter.model import Severity
from alerter.rules.memory_growth import MemoryGrowth
from alerter.settings import Sensitivity
from alerter.testing import SimulatedRun
from tests.rules.curves import noisy, play, swinging, told, tuned


def leak(reports, gib_per_step, noise=0.0005):
    return noisy(lambda index: 40 + gib_per_step * index, reports, noise)


@pytest.mark.parametrize("steps", [200, 2000, 20_000])
def test_a_leak_is_told_early_with_the_step_at_which_memory_runs_out(steps):
    [alert] = play(MemoryGrowth, memory_gib=leak(steps // 2, 40 / steps), memory_capacity_gib=80).alerts
    assert alert.step < max(100, steps / 3)
    assert alert.evidence["full_at_step"] == pytest.approx(steps, rel=0.05)
    assert "fills all 80 GiB near step" in alert.summary


def test_the_capacity_is_read_from_a_percentage():
    run = SimulatedRun(MemoryGrowth)
    for step, used in enumerate(leak(200, 0.04), 1):
        run.log(f"step: {step}  loss: 2.5  memory: {used:.2f}GiB({used / 0.8:.2f}%)  tps: 9,000")
    assert run.alerts[0].evidence["full_at_step"] == pytest.approx(1000, rel=0.05)


def test_without_a_capacity_it_takes_more_growth_unless_the_config_gives_one():
    assert [found.severity for found in play(MemoryGrowth, memory_gib=leak(150, 0.02)).incidents] == [Severity.INFO]
    assert play(MemoryGrowth, memory_gib=leak(600, 0.02)).alerts
    assert play(tuned(MemoryGrowth, capacity_gib=80), memory_gib=leak(150, 0.02)).alerts


def test_a_leak_that_the_run_will_outlast_is_only_recorded():
    run = SimulatedRun(tuned(MemoryGrowth, capacity_gib=80))
    run.log(*(f"step {step}/900 | loss 2.5 | memory {used:.2f} GiB" for step, used in enumerate(leak(800, 0.02), 1)))
    [found] = run.incidents
    assert (found.severity, found.cost) == (Severity.INFO, "The run should end first, at step 900.")


def test_a_leak_may_begin_late_and_come_in_lumps():
    used = [40.0] * 5000 + [40 + index // 30 for index in range(600)]
    assert told(play(MemoryGrowth, memory_gib=used, memory_capacity_gib=80)) == [("warning", "open")]


def test_it_resolves_when_the_growth_has_stopped():
    run = play(MemoryGrowth, memory_gib=leak(400, 0.05) + [63.0] * 1500, memory_capacity_gib=80)
    assert told(run) == [("warning", "resolved")]


@pytest.mark.parametrize(
    "used",
    [
        pytest.param(noisy(70, 10_000, 0.05), id="noisy"),
        pytest.param([16.0] * 100 + [22.0] * 500, id="one jump at the first evaluation"),
        pytest.param([70 - 30 * math.exp(-index / 15) for index in range(1000)], id="a cache that fills"),
        pytest.param(list(accumulate(swinging(40, 5000, sigma=0.15), max)), id="a peak that is never reset"),
        pytest.param([40 + index % 20 + random.Random(index).random() for index in range(3000)], id="a sawtooth"),
    ],
)
def test_healthy_memory_interrupts_nobody(used):
    assert play(MemoryGrowth, memory_gib=used, memory_capacity_gib=80).alerts == []


def test_a_sequence_length_ramp_is_intended():
    lengths = [256 + 64 * (index // 10) for index in range(500)]
    used = [20 + length / 100 for length in lengths]
    assert play(MemoryGrowth, memory_gib=used, seq_len=lengths, memory_capacity_gib=80).incidents == []


def test_sensitivity_moves_the_bar():
    runs = [play(tuned(MemoryGrowth, sensitivity=s), memory_gib=leak(1000, 0.02)) for s in Sensitivity]
    low, normal, high = (run.alerts[0].step for run in runs)
    assert low > normal > high


@pytest.mark.parametrize("seed", range(4))
def test_a_warm_up_that_levels_off_is_no_leak(seed):
    used = noisy(lambda index: 50 - 10 * math.exp(-index / 30), 600, 0.0005, seed)
    assert play(MemoryGrowth, memory_gib=used).alerts == []


def test_memory_that_is_freed_again_and_again_is_told_once_with_its_peak():
    run = play(MemoryGrowth, memory_gib=[40 + index % 1000 / 100 for index in range(4000)])
    [alert] = run.alerts
    assert (alert.status, round(alert.evidence["value"])) == ("resolved", 50)
    assert told(play(run, memory_gib=leak(2000, 0.01)))[1:] == [("warning", "open")]


@pytest.mark.parametrize("grain", [0.01, 1.0])
def test_a_peak_that_rises_ever_more_slowly_is_no_leak(grain):
    used = [40 + 2 * math.log(index + 1) // grain * grain for index in range(3000)]
    assert play(MemoryGrowth, memory_gib=used).alerts == []


@pytest.mark.parametrize(("start_gib", "alerts"), [(0.2, 0), (2.0, 1)])
def test_growth_of_a_few_megabytes_is_bookkeeping_whatever_its_share(start_gib, alerts):
    used = noisy(lambda index: start_gib * (1 + index / 600), 300, 0.0005)
    assert len(play(MemoryGrowth, memory_gib=used).alerts) == alerts
