"""Whether a printed count is the global step."""

import pytest

from tests.run.tracing import placed


def bar(count, total, postfix=""):
    return f" 50%|█████     | {count}/{total} [00:10<00:10,  2.00it/s{postfix}]"


def steps(log):
    return [sample.step for sample in placed(log)]


def test_a_step_that_starts_again_with_the_epoch_stops_being_the_step():
    found = placed([f"epoch {epoch} step {step}/20 loss 1.5" for epoch in (1, 2) for step in (10, 20)])
    assert [(it.step, it.batch, it.total) for it in found] == [
        *((10, 10, None), (20, 20, None), (None, 10, None), (None, 20, None)),
    ]


def test_a_step_that_carries_on_through_an_epoch_is_global_and_has_its_total():
    *_, last = placed(["epoch 1 step 10/40 loss 1.5", "epoch 1 step 20/40 loss 1.5", "epoch 2 step 30/40 loss 1.5"])
    assert (last.step, last.total, last.batch) == (30, 40, None)


def test_a_counter_with_no_name_is_the_step_once_it_has_outlasted_an_epoch():
    assert steps(["Epoch 1 [10/90] loss 1.5", "Epoch 2 [20/90] loss 1.5", "Epoch 2 [30/90] loss 1.5"]) == [None, 20, 30]


def test_a_new_epoch_may_be_printed_just_before_its_counter_is_reset():
    places = [(0, 10), (1, 20), (1, 1), (1, 10)]
    assert steps([f"epoch {e} step {n} loss 1.5" for e, n in places])[2:] == [None, None]
    assert set(steps([f"Epoch {e}:{bar(n, 20, ', loss=1.5')}" for e, n in places])) == {None}


def test_an_epoch_may_stand_on_a_line_of_its_own():
    assert steps(["Epoch 1/9", "step 20 loss 1.5", "Epoch 2/9", "step 10 loss 1.5"]) == [20, None]


def test_a_bar_with_a_loss_counts_steps_until_it_starts_again():
    assert steps([bar(count, 20, ", loss=1.5") for count in (10, 20, 1, 10)]) == [10, 20, None, None]


@pytest.mark.parametrize(
    "line", ["Epoch [1/1](40/900) loss: 2.75", "Steps:  4%|#3  | 40/900 [01:10<25:05,  1.75s/it, step_loss=2.75]"]
)
def test_a_count_with_a_loss_is_the_step_where_there_is_no_other_epoch(line):
    assert steps([line]) == [40]


def test_a_column_named_i_counts_the_steps():
    assert steps(["i,loss", "100,2.5", "200,2.25"]) == [100, 200]


def test_a_run_that_starts_over_keeps_its_steps():
    assert steps(["step 50/50 loss 1.5", "step 1/50 loss 9.5"]) == [50, 1]


def test_a_step_that_has_run_through_several_epochs_stays_global_when_the_run_starts_over():
    run = [line for n in range(1, 6) for line in (f"Step {n}00, Loss: 1.5", f"Epoch {n} completed. Average loss: 1.5")]
    assert [it.step for it in placed([*run, *run]) if it.epoch is None] == [100, 200, 300, 400, 500] * 2
