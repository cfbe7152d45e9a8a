import math

import pytest

from alerter.rules.reward_collapse import RewardCollapse
from tests.rules.curves import noisy, play, swinging, told

LEARNING = noisy(lambda index: min(0.8, 0.1 + index / 200), 300, 0.05)


def test_a_reward_that_falls_away_is_told_and_resolves_when_it_is_back():
    run = play(RewardCollapse, reward=LEARNING + noisy(0.05, 40, 0.05))
    assert run.alerts[0].summary.startswith("The reward fell from 0.8")
    assert told(play(run, reward=noisy(0.85, 80, 0.02))) == [("warning", "resolved")]


@pytest.mark.parametrize(("entropy", "alerts"), [(0.5, 0), (4.0, 1)])
def test_a_smaller_loss_of_reward_counts_beside_an_entropy_that_runs_off(entropy, alerts):
    entropies = noisy(0.5, 300) + noisy(entropy, 40)
    assert len(play(RewardCollapse, reward=LEARNING + noisy(0.45, 40, 0.05), entropy=entropies).alerts) == alerts


def test_a_collapse_in_the_first_few_reports_is_told_by_its_entropy():
    rewards, entropies = [90, 96, 92, 60, 30, 12, 3, 2, 1], [0.6, 0.5, 0.6, 1.1, 2.2, 3.1, 3.4, 4.0, 4.4]
    [alert] = play(RewardCollapse, reward=rewards, entropy=entropies).alerts
    assert alert.summary.endswith("entropy has risen to 4.4 at step 9")


@pytest.mark.parametrize(
    "rewards",
    [
        pytest.param(LEARNING, id="learning"),
        pytest.param(swinging(0.3, 1000, sigma=0.5), id="small batches"),
        pytest.param(noisy(lambda index: -200 + index / 2, 800, 0.2), id="from below zero"),
    ],
)
def test_healthy_runs_are_silent_though_their_kl_rises(rewards):
    kls = noisy(lambda index: 0.05 * (1.001 - math.exp(-index / 100)), len(rewards), 0.15)
    assert play(RewardCollapse, reward=rewards, kl=kls).incidents == []
