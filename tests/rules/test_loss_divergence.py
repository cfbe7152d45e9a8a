import math

import pytest

from alerter.model import EventKind, Severity
from alerter.rules.loss_divergence import LossDivergence
from alerter.settings import Sensitivity
from alerter.testing import SimulatedRun
from tests.rules.curves import falling, noisy, play, swinging, told, tuned


def test_a_climb_is_told_from_the_best_level_and_names_the_checkpoint_before_it():
    run = play(LossDivergence, loss=noisy(2.0, 190))
    run.log("Saved checkpoint to /ckpt/step_190")
    play(run, loss=noisy(2.0, 10))
    play(run, loss=noisy(lambda index: 2.0 * 1.008**index, 40))
    run.log("Saved checkpoint to /ckpt/step_240")
    [alert] = play(run, loss=noisy(lambda index: 2.0 * 1.008 ** (40 + index), 40)).alerts
    assert alert.summary.startswith("The loss climbed from 1.9")
    assert "/ckpt/step_190" in alert.advice


def test_a_drift_too_slow_for_any_window_is_caught():
    assert told(play(LossDivergence, loss=falling(500) + noisy(lambda index: 2.6 + index / 10_000, 10_000))) == [
        ("warning", "open")
    ]


def test_a_loss_that_runs_away_from_the_start_is_critical():
    assert told(play(LossDivergence, loss=noisy(lambda index: 10 * 1.05**index, 100))) == [("critical", "open")]


def test_a_loss_that_never_falls_and_settles_well_above_its_start_is_told():
    assert play(LossDivergence, loss=noisy(lambda index: min(7, 4.7 + index / 50), 600, 0.05)).alerts


def test_it_resolves_when_the_loss_is_back():
    losses = noisy(2, 200) + noisy(3.5, 30) + noisy(2, 60)
    assert told(play(LossDivergence, loss=losses)) == [("warning", "resolved")]


@pytest.mark.parametrize(
    "losses",
    [
        pytest.param(falling(20_000, noise=0.15), id="a long noisy run"),
        pytest.param([4.0] * 5 + swinging(0.02, 10_000, sigma=1.2), id="a fine-tune near zero"),
        pytest.param(noisy(lambda index: 8 - abs(index - 60) / 20, 150), id="a rise through warm-up"),
        pytest.param(noisy(2, 200) + noisy(lambda index: 2 + 2.6 * 0.9**index, 60), id="a spike that heals"),
        pytest.param([4.0] * 50 + [3.0] * 15 + [1.0] * 10 + [1.2] * 5, id="a wobble after a fall"),
        pytest.param([*falling(50), 0.0, 0.4, 0.3, *[0.0] * 8, 0.2], id="a hinge loss"),
        pytest.param(noisy(lambda index: -1 - index / 100, 1000), id="a falling negative loss"),
        pytest.param([round(loss, 2) for loss in falling(5000, noise=0.0003)], id="few digits"),
        pytest.param([round(2 * 0.97**index, 4) for index in range(600)], id="rounded down to zero"),
    ],
)
def test_healthy_losses_are_not_mentioned(losses):
    assert play(LossDivergence, loss=losses).incidents == []


def test_a_loss_that_drops_with_each_epoch_and_rises_through_it_is_healthy():
    run = SimulatedRun(LossDivergence)
    for epoch in range(5):
        play(run, loss=noisy(lambda index, epoch=epoch: 0.5**epoch * (1 + index / 150), 100) if epoch else falling(100))
        run.event(EventKind.EPOCH)
    assert run.incidents == []


def test_a_moderate_rise_is_let_pass_until_the_warm_up_is_over():
    run = play(LossDivergence, loss=falling(100) + noisy(4.5, 100), lr=[index / 200 for index in range(200)])
    assert run.incidents == []
    assert play(run, loss=noisy(4.5, 20), lr=1.0).alerts


def test_cosine_restarts_are_intended():
    phases = [(1.01 + math.cos(math.pi * (index % 400) / 400)) / 2 for index in range(1600)]
    losses = noisy(lambda index: 1 + phases[index], 1600)
    assert play(LossDivergence, loss=losses, lr=[phase / 1000 for phase in phases]).incidents == []
    assert play(LossDivergence, loss=losses).alerts


def test_a_frozen_loss_is_critical():
    [alert] = play(LossDivergence, loss=falling(100) + [0.8024] * 25).alerts
    assert alert.severity is Severity.CRITICAL
    assert alert.summary == "The loss is frozen at 0.8024: it used to move, and has not for 25 reports"


def test_a_loss_that_falls_to_exactly_zero_is_critical_within_five_reports():
    [alert] = play(LossDivergence, loss=[1.5, 1.4, 1.3] + [0.0] * 5).alerts
    assert alert.summary == "The loss has been exactly 0 for 5 reports, after being 1.3"


@pytest.mark.parametrize(("grad_norm", "severity"), [(0.0, Severity.WARNING), (1.2, Severity.INFO)])
def test_a_loss_of_zero_from_the_start_is_wrong_unless_gradients_flow(grad_norm, severity):
    [found] = play(LossDivergence, loss=[0.0] * 30, grad_norm=grad_norm).incidents
    assert found.severity is severity


def test_a_bar_that_updates_its_loss_now_and_then_is_not_frozen():
    run = SimulatedRun(LossDivergence)
    losses = falling(40)
    run.log(
        *(
            f"Epoch 0: 10%|#  | {n}/2000 [00:{n % 60:02}<01:00, 9.1it/s, loss={losses[n // 50]:.3f}]"
            for n in range(2000)
        )
    )
    assert "loss" in run.monitor.view.latest
    assert run.incidents == []


def test_a_policy_loss_may_sit_at_zero_and_rise():
    losses = [0.0] * 50 + noisy(lambda index: index / 1000, 300)
    assert play(LossDivergence, loss=losses, reward=0.4).incidents == []


def test_a_reward_that_collapses_is_told():
    rewards = noisy(lambda index: min(0.8, 0.1 + index / 200), 300, 0.05) + noisy(0.2, 30, 0.05)
    [alert] = play(tuned(LossDivergence, metric="reward", direction="down"), reward=rewards).alerts
    assert alert.summary.startswith("The reward fell from 0.8")


def test_a_kl_may_rise_from_nothing_and_level_off():
    kls = noisy(lambda index: 0.05 * (1 - math.exp(-index / 100)), 600, 0.15)
    assert play(tuned(LossDivergence, metric="kl"), kl=kls, reward=0.4).incidents == []


def test_a_level_counts_as_held_though_its_best_came_first():
    assert play(LossDivergence, loss=[1.97, 1.98] * 10 + noisy(2, 100, 0.002) + noisy(3.2, 20)).alerts


def test_a_kl_that_runs_away_is_told():
    kls = noisy(0.02, 150, 0.1) + noisy(lambda index: 0.02 * 1.05**index, 50, 0.1)
    assert len(play(tuned(LossDivergence, metric="kl"), kl=kls, reward=0.4).alerts) == 1


@pytest.mark.parametrize(("tail", "alerts"), [([1.2, 1.3, 1.45, 1.6, 1.7], 1), ([1.12, 1.08, 1.11, 1.07], 0)])
def test_a_few_evaluations_show_overfitting(tail, alerts):
    run = SimulatedRun(tuned(LossDivergence, metric="eval_loss"))
    for value in [2.0, 1.5, 1.2, 1.1, 1.1, *tail]:
        play(run, loss=noisy(1.0, 10))
        run.log(f"{{'eval_loss': {value}, 'eval_runtime': 3.2}}")
    assert len(run.alerts) == alerts


@pytest.mark.parametrize(("rise", "heard_by"), [(1.15, ["high"]), (1.25, ["normal", "high"]), (1.5, list(Sensitivity))])
def test_sensitivity_moves_the_bar(rise, heard_by):
    losses = noisy(2.5, 200, 0.005) + noisy(2.5 * rise, 100, 0.005)
    assert [s for s in Sensitivity if play(tuned(LossDivergence, sensitivity=s), loss=losses).alerts] == heard_by


@pytest.mark.parametrize(("floor", "digits"), [(0.0001, 4), (0.35, 2), (2.3026, 4)])
def test_a_loss_that_slows_until_its_last_digit_stops_is_only_recorded(floor, digits):
    run = play(LossDivergence, loss=[round(floor + 0.8**index, digits) for index in range(300)])
    [found] = run.incidents
    assert run.alerts == []
    assert found.summary.startswith(f"The loss has flattened at {floor}")


@pytest.mark.parametrize(("stuck_at", "severity"), [(2.3026, Severity.CRITICAL), (1.5999, Severity.INFO)])
def test_a_bar_whose_loss_stands_still_for_a_thousand_steps_is_frozen_unless_it_crept_there(stuck_at, severity):
    run = SimulatedRun(LossDivergence)
    losses = [*(1.6 + left / 1000 for left in reversed(range(100))), *[stuck_at] * 1100]
    run.log(*(f" 5%|▌  | {n}/9000 [00:10<10:00,  2.00s/it, loss={loss:.4f}]" for n, loss in enumerate(losses, 1)))
    assert [incident.severity for incident in run.incidents] == [severity]


def test_a_slow_climb_is_dated_from_before_it_was_clear():
    [alert] = play(LossDivergence, loss=noisy(2, 300) + noisy(lambda index: 2 * 1.002**index, 200)).alerts
    assert 300 <= alert.plot.onset <= 330


def test_a_spike_of_long_ago_does_not_excuse_a_climb():
    run = play(LossDivergence, loss=noisy(2, 200) + noisy(5, 20) + noisy(2, 3000))
    play(run, loss=noisy(lambda index: 2 * 1.008**index, 100))
    assert told(run) == [("warning", "resolved"), ("warning", "open")]


def test_a_smooth_climb_over_many_short_epochs_is_no_restarted_average():
    run = SimulatedRun(LossDivergence)
    losses = [*noisy(2, 300, 0.001), *(2 * 1.008**index for index in range(100))]
    run.log(*(f"Epoch: [{index // 2}][{index % 2 * 20}]  Loss {loss:.4f}" for index, loss in enumerate(losses)))
    assert told(run) == [("warning", "open")]


@pytest.mark.parametrize(("level", "alerts"), [(0.01, 0), (0.1, 1)])
def test_a_loss_that_was_nearly_zero_may_be_rounded_to_it(level, alerts):
    assert len(play(LossDivergence, loss=noisy(level, 100) + [0.0] * 30).alerts) == alerts
