"""The steps of a Trainer's dictionaries, from the bar that was drawn before them."""

import pytest

from tests.run.tracing import placed


@pytest.mark.parametrize(("drawn", "interval"), [(490, 100), (350, 70)])
def test_a_bar_that_is_a_little_behind_a_burst_still_gives_a_round_interval(drawn, interval):
    bars = [f"{step // 10}%|#| {step}/1000 [00:10<10:00, 1.00s/it]" for step in (0, 1, 2, drawn)]
    burst = [f"{{'loss': 2.{9 - n}, 'learning_rate': 0.001, 'epoch': 0.{n}}}" for n in range(1, 6)]
    steps = [sample.step for sample in placed([*bars, *burst]) if "loss" in sample.metrics]
    assert steps == [interval * n for n in range(1, 6)]
