import pytest

from tests.parsing.reading import figures, lines, samples

ROWS = [(1000, 2.5, 0.001), (2000, 1234.5, 0.001)]


@pytest.mark.parametrize(
    "log",
    [
        "step,train_loss,lr\n1000,2.5,0.001\n2000,1234.5,1e-3\n",
        'STEP,Train Loss,LR\r\n"1,000","2.5","0.001"\r\n"2,000","1,234.5","0.001"\r\n',
        "Run of 4 March\n\nstep;loss;lr;\n;;;\n1.000;2,5;0,001;\n\n2.000;1.234,5;0,001;\n",
        "step;loss;lr\n1 000;2,5;0,001\n2 000;1 234,5;0,001\n",
        "step\tloss\tlr\n1000\t2.5\t0.001\n2000\t1234.5\t0.001",
        ",step,loss,lr,note\n0,1000,2.5,0.001,warm\n1,2000,1234.5,0.001\n",
        "| step | loss | lr |\n|---|---|---|\n| 1000 | 2.5 | 0.001 |\n| 2000 | 1234.5 | 0.001 |\n",
        "  step    loss     lr\n  ----    ----  -----\n  1000     2.5  0.001\nsaving\n  2000  1234.5  0.001\n",
        "Step Training Loss Learning Rate\n1000 2.5 0.001\n2000 1234.5 0.001\n",
        "3: step  loss  lr\n3: 1000  2.5  0.001\n3: 2000  1234.5  0.001\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(log):
    assert [(it.step, it.metrics["loss"], it.metrics["lr"]) for it in samples(log)] == ROWS


def test_a_column_named_i_is_a_count():
    assert [it.batch for it in samples("i,loss\n100,2.5\n200,2.25\n")] == [100, 200]


def test_a_row_is_quoted_as_printed():
    assert samples("step,loss\n10,2.5\n")[0].text == "10,2.5"


def test_sparse_rows_give_only_their_cells():
    found = samples(lines("lr-Adam,step,loss,val_loss", "0.1,9,,", ",9,2.5,", ",9,,3.5"))
    assert [it.metrics for it in found] == [{"lr": 0.1}, {"loss": 2.5}, {"eval_loss": 3.5}]


def test_a_column_may_hold_the_time_a_unit_or_the_split():
    log = lines(
        "timestamp,step,split,loss,step time (ms)",
        "2031-03-04 10:00:00,10,train,2.5,250",
        "2031-03-04 10:00:30,10,val,3.5,100",
    )
    training, evaluation = samples(log)
    assert training.metrics == {"loss": 2.5, "step_time_s": 0.25}
    assert (evaluation.metrics["eval_loss"], evaluation.time - training.time) == (3.5, 30)


def test_a_row_may_be_the_title_of_a_progress_bar():
    log = lines(
        "  Epoch  GPU_mem  box_loss  cls_loss  Size",
        "   3/99     7.5G      1.25       0.5   640:  50%|█████     | 10/20 [00:05<00:05,  2.00it/s]",
        "    all      300      0.75       0.5   0.25",
    )
    (sample,) = samples(log)
    assert figures(sample).items() >= {"epoch": 3, "batch": 10, "memory_gib": 7.5, "box_loss": 1.25}.items()
    assert "loss" not in sample.metrics


def test_a_later_header_replaces_the_first():
    found = samples(lines("step,loss,lr", "1,2.5,0.1", "step,lr,loss", "2,0.1,2.25"))
    assert [it.metrics["loss"] for it in found] == [2.5, 2.25]


def test_a_sentence_is_no_header():
    assert samples(lines("computing loss for epoch", "1 2 3 4")) == []


@pytest.mark.parametrize("log", ["# step loss\n40 2.75\n", "# step,loss\n40,2.75\n", "#  step  loss\n1  40  2.75\n"])
def test_a_header_may_begin_with_a_comment_mark(log):
    assert [(it.step, it.metrics) for it in samples(log)] == [(40, {"loss": 2.75})]


def test_lightnings_mean_for_an_epoch_is_not_one_more_step():
    log = "epoch,step,train_loss_epoch,train_loss_step\n0,49,,2.5\n0,59,2.75,\n1,99,,2.25\n"
    assert [(it.step, it.metrics) for it in samples(log) if it.metrics] == [(49, {"loss": 2.5}), (99, {"loss": 2.25})]
