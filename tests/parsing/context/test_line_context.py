"""What only earlier lines can settle."""

import pytest

from alerter.model import EventKind
from tests.parsing.reading import evaluations, events, lines, losses, samples


def bar(count, total, postfix=""):
    return f" 50%|█████     | {count}/{total} [00:10<00:10,  2.00it/s{postfix}]"


def test_a_step_within_an_epoch_is_given_as_a_batch_too():
    (found,) = samples("epoch 2 step 10/20 loss 1.5")
    assert (found.step, found.batch, found.batches, found.total) == (10, 10, 20, None)


def test_an_epoch_may_stand_on_a_line_of_its_own():
    log = lines("Epoch 1/9", "step 20 loss 1.5", "Epoch 2/9", "step 10 loss 1.5")
    assert [it.line for it in events(log, EventKind.EPOCH)] == [1, 3]


def test_settings_that_mention_epochs_and_evaluations_are_no_events():
    assert events(lines("mesh: DP=8 EP=1", "data size: 900, training epoch: 200", "eval_iters : 10")) == []


def test_an_announced_total_holds_until_the_run_goes_past_it():
    found = samples(lines("Total training steps: 6", *(f"step {n} loss 1.5" for n in range(1, 8))))
    assert [it.total for it in found] == [6] * 6 + [None]


def test_a_number_that_starts_each_line_is_the_step_only_while_it_rises():
    assert [it.step for it in samples(lines("10 loss 1.5", "20 loss 1.5"))] == [10, 20]
    assert [it.step for it in samples(lines(*["4711 loss 1.5"] * 3))][1:] == [None, None]


def test_lines_under_a_heading_take_its_step():
    log = lines(
        "[step=30/900]", "    train/CrossEntropyLoss=2.5", "    train/ZLoss=0.001", "    Peak Memory (MB)=2,048"
    )
    found = samples(log)[1:]
    assert {(it.step, it.total) for it in found} == {(30, 900)}
    assert losses(log) == [2.5]
    assert found[-1].metrics == {"memory_gib": 2}


def test_a_heading_is_the_step_of_one_loss_only():
    found = samples(lines("Step 30 per-step time 0.5s", "loss: 2.5", "loss: 2.25"))
    assert [it.step for it in found] == [30, 30, None]


def test_a_step_printed_after_its_figures_is_not_given_to_the_next_ones():
    log = lines('"loss": 2.5,', '"step": 10', '"loss": 2.25,', '"step": 20')
    assert [(it.step, it.metrics) for it in samples(log)] == [
        *((None, {"loss": 2.5}), (10, {}), (None, {"loss": 2.25}), (20, {})),
    ]


def test_a_time_that_only_rises_is_a_stopwatch():
    last = samples(lines(*(f"step {n} loss 1.5 time {n * 2.5}s" for n in range(1, 6))))[-1]
    assert (last.elapsed, last.metrics.get("step_time_s")) == (12.5, None)


def test_a_stopwatch_may_start_again_with_each_epoch():
    log = lines(*(f"epoch {epoch} [{n}/4] loss 1.5 time {n * 2.5}s" for epoch in (1, 2, 3) for n in range(1, 5)))
    assert not any("step_time_s" in it.metrics for it in samples(log)[2:])


def test_a_step_time_stays_one_when_it_later_grows():
    times = [9.0, 0.5, 0.6, 0.5, *(0.5 + n for n in range(1, 30))]
    found = samples(lines(*(f"step {n} loss 1.5 time {time}s" for n, time in enumerate(times))))
    assert [it.metrics["step_time_s"] for it in found] == times


def test_estimates_between_reports_are_evaluations():
    estimate = "step {}: train loss 3.5, val loss 3.75".format
    log = lines(estimate(0), "iter 0: loss 4.5", "iter 1: loss 4.25", estimate(2), "iter 2: loss 4.0")
    assert (losses(log), evaluations(log)) == ([4.5, 4.25, 4.0], [1, 4])


def test_estimates_are_told_apart_in_a_resumed_run_that_begins_with_one():
    estimate = "step {}: train loss 3.5, val loss 3.75".format
    assert losses(lines(estimate(50), "iter 50: loss 4.5", estimate(51), "iter 51: loss 4.0"))[1:] == [4.5, 4.0]


def test_estimates_are_the_reports_of_a_log_that_has_no_others():
    assert losses(lines(*(f"step {n}: train loss 3.5, val loss 3.75" for n in (100, 200)))) == [3.5, 3.5]


def test_a_report_stays_one_when_a_validation_loss_is_added_to_it():
    assert losses(lines("step 1 loss 4.5", "step 2 loss 4.25 val_loss 5.0")) == [4.5, 4.25]


def test_a_bare_loss_among_better_reports_is_left_out():
    assert losses(lines("Epoch [1][10/20] loss 2.5", "* Acc@1 50.0 loss 9.5")) == [2.5]
    assert losses(lines("train loss = 2.5", "loss: 9.5, patience used up")) == [2.5]


def test_bare_losses_stay_reports_after_the_summary_of_their_epoch():
    assert losses(lines(*["loss: 2.5"] * 3, "Epoch 1 train loss 2.75", "loss: 2.25")) == [2.5, 2.5, 2.5, 2.75, 2.25]


def test_one_early_line_does_not_hide_a_log_of_bare_losses():
    assert losses(lines("warm-up step 0 loss 9.5", *["loss: 2.5"] * 50)).count(2.5) == 30


def test_only_one_part_of_the_loss_stands_in_for_it():
    assert losses(lines(*["step 1 d_loss 0.5", "step 1 g_loss 2.5"] * 2)) == [0.5, 0.5]
    assert losses(lines("step 1 loss 2.5", "step 1 dice_loss 0.5")) == [2.5]


@pytest.mark.parametrize("later", ["step {} mse_loss 1.5", "step {} train loss 1.5, val loss 9.5"])
def test_a_later_stage_may_report_its_loss_another_way(later):
    found = losses(lines("step 1 loss 2.5", *map(later.format, range(2, 52))))
    assert set(found[1:]) == {1.5}
    assert len(found) > 25


def test_a_short_pass_between_long_ones_is_an_evaluation():
    epoch = [bar(200, 400, ", loss=2.5"), bar(400, 400, ", loss=2.5"), bar(40, 80, ", loss=9.5")]
    assert (losses(lines(*epoch * 2)), evaluations(lines(*epoch * 2))) == ([2.5] * 4, [3, 6])


def test_short_passes_in_a_row_are_another_training():
    short = [bar(40, 80, ", loss=1.5"), bar(80, 80, ", loss=1.5")]
    assert losses(lines(bar(400, 400, ", loss=2.5"), *short * 2)) == [2.5, 1.5, 1.5]


def test_a_time_does_not_show_that_a_pass_is_trainings():
    assert losses(lines("Epoch 1 [400/400] time 0.5 loss 2.5", "Epoch 1 [40/80] time 0.1 loss 9.5")) == [2.5]


def test_a_bare_bar_inside_the_trainings_is_an_evaluation():
    log = lines(bar(9, 20), "{'loss': 2.5, 'epoch': 0.5}", bar(1, 300), bar(300, 300), bar(10, 20))
    assert [it.batch for it in samples(log) if it.bar] == [9, 10]
    assert evaluations(log) == [3, 4]


def test_a_finished_bar_of_preparation_gives_way_to_the_trainings():
    assert [it.batches for it in samples(lines(bar(900, 900), bar(1, 20)))] == [900, 20]


def test_an_evaluation_does_not_turn_the_step_back():
    assert [it.step for it in samples(lines("step 500 loss 2.5", "eval step 3 loss 3.5"))] == [500, None]


@pytest.mark.parametrize("trained", [30, 1000])
def test_an_evaluation_that_counts_to_its_own_end_has_no_result_until_it_gets_there(trained):
    log = lines(f"Iter(train) [{trained}/8000] loss: 2.5", *(f"Iter(val) [{n}/500] loss: 0.{n}" for n in (50, 500)))
    assert [event.evaluation.midway for event in events(log, EventKind.EVAL)] == [True, False]
    assert [(it.step, it.metrics) for it in samples(log)[1:]] == [(None, {"eval_loss": 0.5})]


def test_an_evaluation_that_counts_to_the_trainings_end_has_its_step():
    assert samples(lines("step 490/8000 loss 2.5", "step 500/8000 val loss 2.75"))[1].step == 500


def test_a_speed_on_its_own_line_is_read_only_beside_the_loss():
    speed = "throughput: 300.5 samples/s"
    log = lines(speed, "step 1 loss 2.5", speed, *["chatter"] * 30, speed)
    assert [it.line for it in samples(log)] == [2, 3]


def test_the_steps_of_a_models_answer_are_not_the_runs():
    log = lines("step 500 loss 2.5", "Step 1: x = 3.5", "Step 2:", "step 501 reward 0.5")
    assert [it.step for it in samples(log)] == [500, 501]


def test_an_epochs_summary_of_both_losses_is_no_estimate():
    log = lines("Epoch: [3][10/90] Loss 1.5", "Epoch: [3][90/90] Loss 1.4", "Training Loss 1.45 Validation Loss 1.7")
    assert losses(log) == [1.5, 1.4, 1.45]
