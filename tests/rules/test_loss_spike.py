import math
import random
from itertools import accumulate

import pytest

from alerter.model import EventKind, Severity
from alerter.rules.loss_divergence import LossDivergence
from alerter.rules.loss_spike import LossSpike
from alerter.settings import Sensitivity
from alerter.testing import SimulatedRun
from tests.rules.curves import accept, falling, noisy, play, swinging, told, tuned

SPIKE = [4.9, 5.2, 4.6, 4.0, 3.5, 3.1]


def test_a_spike_is_told_within_three_reports_against_what_is_normal():
    run = play(LossSpike, loss=noisy(2.5, 100) + SPIKE)
    [alert] = run.alerts
    assert (alert.severity, alert.step) == (Severity.WARNING, 103)
    assert alert.summary == (
        "The loss jumped from 2.47 to 5.2 at step 102, starting at step 101, and was 3.1 at step 106"
    )
    assert [quote.line for quote in alert.quotes] == [101, 102, 106]


def test_it_resolves_only_after_staying_well_and_an_aftershock_is_the_same_incident():
    run = play(LossSpike, loss=noisy(2.5, 100) + SPIKE + noisy(2.5, 10) + SPIKE + noisy(2.5, 10))
    assert told(run) == [("warning", "open")]
    assert told(play(run, loss=noisy(2.5, 30))) == [("warning", "resolved")]


def test_a_loss_that_stays_doubled_never_becomes_normal_and_turns_critical():
    assert told(play(LossSpike, loss=noisy(2.5, 100) + noisy(6, 2000))) == [("critical", "open")]


def test_one_hard_batch_is_only_recorded():
    run = play(LossSpike, loss=[*noisy(2.5, 100), 9.0, *noisy(2.5, 50)])
    assert [(found.severity, found.status) for found in run.incidents] == [(Severity.INFO, "resolved")]


@pytest.mark.parametrize(
    ("burst", "alerts"),
    [([0.3, 0.3], 0), ([0.3, 0.01, 0.3, 0.3, 0.01], 0), ([0.3] * 5, 1), ([50.0] * 3, 1)],
    ids=["two together", "three of five", "unbroken", "far taller"],
)
def test_where_hard_batches_are_a_habit_a_spike_must_be_unbroken_or_far_taller(burst, alerts):
    habit = [*noisy(0.01, 30, 0.1), 0.3] * 5
    assert len(play(LossSpike, loss=habit + noisy(0.01, 30, 0.1) + burst).alerts) == alerts
    assert play(LossSpike, loss=noisy(0.01, 100, 0.1) + burst).alerts


@pytest.mark.parametrize("level", [3e-7, 100, -4])
def test_the_size_of_the_loss_does_not_matter(level):
    assert len(play(LossSpike, loss=noisy(level, 100) + noisy(level + 0.6 * abs(level), 5)).alerts) == 1


def test_a_steep_fall_does_not_hide_a_spike():
    losses = noisy(lambda index: 10 * 0.992**index, 106)
    assert play(LossSpike, loss=losses[:100] + [loss * 1.7 for loss in losses[100:]]).alerts


@pytest.mark.parametrize(
    "losses",
    [
        pytest.param(falling(5000), id="pretraining"),
        pytest.param(falling(5000, noise=0.25), id="small batches"),
        pytest.param([4.0, 1.0, *swinging(0.02, 5000, sigma=1.2)], id="a fine-tune near zero"),
        pytest.param([2.3, 0.9, *swinging(0.002, 300, 0.5), *swinging(0.03, 9, 0.5)], id="a fitted model's wobble"),
        pytest.param([10.0, 22.0, 14.0, *falling(100)], id="a wild start"),
        pytest.param(noisy(7, 100) + noisy(lambda index: 7 + index / 30, 90), id="a gentle rise"),
        pytest.param([2.5] * 100 + [2.6] * 100, id="a small step in a noiseless loss"),
        pytest.param(noisy(lambda index: math.sin(index / 3), 2000, 0.3), id="a loss that changes sign"),
    ],
)
def test_healthy_losses_interrupt_nobody(losses):
    assert play(LossSpike, loss=losses).alerts == []


def test_a_run_that_is_known_to_wander_must_jump_further():
    wander = noisy(2.5, 100, 0.005) + noisy(2.9, 8, 0.005)
    jump = noisy(2.5, 100, 0.005) + noisy(3.4, 8, 0.005)
    assert play(LossSpike, loss=jump).alerts
    assert play(LossSpike, loss=wander + jump).alerts == []


def test_a_running_average_that_starts_again_each_epoch_is_no_spike():
    run, rng = SimulatedRun(LossSpike), random.Random(1)
    for epoch in range(1, 5):
        batches = [2.0, 1.7, 1.6] + [rng.gauss(1, 0.3) for _ in range(197)]
        run.log(*(f"Epoch {epoch} batch {n}/200 loss: {sum(batches[:n]) / n:.4f}" for n in range(1, 201)))
    assert run.monitor.view.progress == 800
    assert run.alerts == []


def test_a_cosine_restart_is_intended_but_a_warm_up_excuses_nothing():
    losses = noisy(1.0, 200) + noisy(1.8, 20)
    restarted = [1e-3 * (1.01 + math.cos(math.pi * (index % 200) / 200)) for index in range(220)]
    assert play(LossSpike, loss=losses, lr=restarted).alerts == []
    assert play(LossSpike, loss=losses, lr=[1e-6 * 1.03**index for index in range(220)]).alerts


def test_a_new_fold_starts_the_baseline_again():
    run = SimulatedRun(LossSpike)
    for fold in range(3):
        run.log(*(f"step {fold * 60 + n + 1} epoch {n // 2} loss {loss:.3f}" for n, loss in enumerate(falling(60))))
    assert run.alerts == []


def test_a_change_of_sequence_length_starts_the_baseline_again():
    assert play(LossSpike, loss=noisy(2, 100) + noisy(3, 50), seq_len=[2048] * 100 + [512] * 50).alerts == []


@pytest.mark.parametrize(("first_step", "alerts"), [(951, 1), (1, 0)])
def test_a_relaunch_keeps_the_baseline_only_if_it_carries_on(first_step, alerts):
    run = play(LossSpike, loss=noisy(2.5, 1000))
    run.event(EventKind.LAUNCH, details={"strong": True})
    if first_step > 1:
        run.event(EventKind.RESUME, step=first_step - 1)
    run.report(first_step, loss=9.0)
    assert len(play(run, loss=noisy(9, 10)).alerts) == alerts


def test_a_policy_loss_is_not_judged_but_its_kl_and_reward_can_be():
    calm, jump, drop = noisy(0.5, 100), noisy(3, 10), noisy(0.1, 10)
    series = {"loss": calm + jump, "kl": calm + jump, "reward": calm + drop}
    assert play(LossSpike, **series).incidents == []
    [kl] = play(tuned(LossSpike, metric="kl"), **series).alerts
    [reward] = play(tuned(LossSpike, metric="reward", direction="down"), **series).alerts
    assert (kl.evidence["peak"], reward.evidence["peak"]) == (max(jump), min(drop))
    assert kl.summary.startswith("kl jumped from")
    assert reward.summary.startswith("The reward fell from")


def test_a_fixed_limit_needs_no_baseline_and_does_not_flap():
    run = play(tuned(LossSpike, above=3), loss=[3.1, 2.9] * 40)
    [alert] = run.alerts
    assert (alert.step, alert.summary) == (1, "The loss is 3.1, above the limit of 3")
    assert told(play(run, loss=noisy(2.5, 30))) == [("warning", "resolved")]


@pytest.mark.parametrize(("rise", "heard_by"), [(1.18, ["high"]), (1.3, ["normal", "high"]), (1.5, list(Sensitivity))])
def test_sensitivity_moves_the_bar(rise, heard_by):
    losses = noisy(2.5, 100, 0.005) + noisy(2.5 * rise, 10, 0.005)
    assert [s for s in Sensitivity if play(tuned(LossSpike, sensitivity=s), loss=losses).alerts] == heard_by


def test_accepting_makes_the_new_level_normal():
    run = accept(play(LossSpike, loss=noisy(2.5, 100) + noisy(4, 10)))
    assert told(play(run, loss=noisy(4, 200))) == [("warning", "resolved")]


def test_a_blow_up_before_there_is_a_normal_is_judged_against_the_first_values():
    [alert] = play(LossSpike, loss=[4.3, 4.1, 4.0, 40.0, 400.0, 4e3, 4e4, 4e5, 4e6]).alerts
    assert alert.evidence["normal"] == 4.1


def test_one_evaluation_is_enough_since_it_is_an_average_already():
    assert play(tuned(LossSpike, metric="eval_loss"), loss=2.0, eval_loss=[*noisy(2, 20), 5.0]).alerts


@pytest.mark.parametrize("rule", [LossSpike, LossDivergence])
def test_a_loss_that_is_summed_over_each_epoch_is_not_judged(rule):
    run = play(rule, loss=[total for _ in range(3) for total in accumulate(noisy(2.5, 150, 0.1))])
    assert run.incidents == []
    assert "running sum" in run.monitor.blind()[rule.name]


@pytest.mark.parametrize("rule", [LossSpike, LossDivergence])
def test_a_loss_that_only_began_like_a_sum_is_judged_after_all(rule):
    assert play(rule, loss=[1.0, 2.0, 3.0, 4.0, 5.0, *noisy(2.5, 150), *noisy(6, 30)]).alerts


def test_a_loss_that_gathers_pace_from_the_start_is_no_sum():
    assert play(LossSpike, loss=[2.0 * 1.5**index for index in range(20)]).alerts


def test_a_recorded_jump_that_became_normal_is_not_said_to_have_come_back():
    [found] = play(LossSpike, loss=[*noisy(2.5, 100), 9.0, *noisy(2.7, 100)]).incidents
    assert found.resolution.startswith("The loss is back in its usual range, at 2.")


def test_a_peak_that_came_long_after_the_onset_is_not_called_a_jump():
    [alert] = play(LossSpike, loss=noisy(2.5, 100) + [3.5 + index / 20 for index in range(51)]).alerts
    assert alert.summary == "The loss climbed from 2.47 to 6 at step 151, starting at step 101"


def test_a_jump_from_the_top_of_a_slight_rise_is_a_spike():
    [alert] = play(LossSpike, loss=noisy(7.5, 60) + noisy(8.1, 15, 0.002) + noisy(13.0, 6)).alerts
    assert "at step 76" in alert.summary


def test_an_absurd_first_loss_does_not_excuse_a_later_explosion():
    restless = swinging(0.02, 60, sigma=0.5)
    assert play(LossSpike, loss=[4e11, *restless, 9e6, 7e6, 3e6]).alerts


def test_the_steep_fall_with_which_a_run_began_does_not_pass_for_noise():
    losses = noisy(lambda index: max(1.0, 25 * 0.8**index), 60, 0.15)
    assert play(LossSpike, loss=losses + noisy(4, 12, 0.15)).alerts


def test_an_epoch_that_ends_in_an_early_jump_does_not_excuse_it():
    run = play(LossSpike, loss=noisy(0.11, 9, 0.05) + noisy(0.47, 4, 0.05))
    run.event(EventKind.EPOCH)
    assert play(run, loss=noisy(0.47, 12, 0.05)).alerts


@pytest.mark.parametrize(("factor", "alerts"), [(1.8, 0), (10, 1)])
def test_the_parts_of_a_loss_with_no_total_are_judged_by_their_sum_and_must_jump_further(factor, alerts):
    boxes = noisy(2.5, 100) + noisy(2.5 * factor, 10)
    run = play(LossSpike, box_loss=boxes, cls_loss=noisy(1.0, 110))
    assert [alert.summary.partition(" from")[0] for alert in run.alerts] == ["The sum of the losses jumped"] * alerts


def test_the_parts_of_a_validation_loss_are_not_in_that_sum():
    losses = noisy(2.5, 100) + noisy(25, 10)
    assert not play(LossSpike, box_loss=noisy(2.5, 110), cls_loss=noisy(1.0, 110), box_val_loss=losses).incidents


def test_a_running_average_that_jumps_late_in_its_epoch_is_a_spike():
    """Early in an epoch, the same jump may be one hard batch."""
    run, totals = SimulatedRun(LossSpike), list(accumulate(noisy(7.0, 63, 0.1)))
    for epoch, batch in [(epoch, batch) for epoch in range(1, 6) for batch in range(1, 64)][:-12]:
        factor = 1.75 if epoch == 5 and batch >= 39 else 1
        run.log(f"Epoch {epoch} batch {batch}/63 loss {factor * totals[batch - 1] / batch:.4f}")
    assert [alert.severity for alert in run.alerts] == [Severity.WARNING]


@pytest.mark.parametrize(("heading", "alerts"), [("Epoch 1/30", 0), ("Epoch 2/30", 1)])
def test_a_loss_that_is_back_at_its_start_under_the_first_epochs_heading_again_is_another_trainings(heading, alerts):
    run = SimulatedRun(LossSpike)
    for title, level in (("Epoch 1/30", 0.7), (heading, 2.0)):
        run.log(title, *(f"Batch {10 * n}/600 | Loss: {loss:.4f}" for n, loss in enumerate(noisy(level, 60))))
    assert len(run.alerts) == alerts


def test_a_noisy_loss_that_has_long_been_raw_is_held_closer_to_its_record():
    def caught(seed):
        rng = random.Random(seed)
        factors = [1.0] * 600 + [1 + 0.8 * (1 - report / 20) for report in range(10)]
        return bool(play(LossSpike, loss=[factor * rng.lognormvariate(0, 0.11) for factor in factors]).alerts)

    assert sum(map(caught, range(20))) >= 16
