"""What one line reports. Each row is a line, and what it must give; None is what it must not."""

# ruff: noqa: C408 (rows read better with keywords)

from math import inf, nan

import pytest

from tests.parsing.reading import evaluations, figures, losses, samples

SPELLINGS = [
    ("Step 40/900 | Loss (avg over last 20): 2.75", dict(step=40, total=900, loss=2.75, last=None)),
    ("Step 40 | Mean loss over the last 100 batches: 2.75", dict(step=40, loss=2.75, batch=None)),
    ("step 40 loss 2.75 reward[last 50]=0.5", dict(reward=0.5)),
    ("step 40, [('loss_ctc', 2.5), ('loss', 2.75)]", dict(loss=2.75, loss_ctc=2.5)),
    ("Epoch 4: head: Default, loss=0.25, RMSE_E_per_atom= 12.5 meV", dict(loss=None, eval_loss=0.25)),
    ("step 40 loss 2.75 data_time: 0.25", dict(data_time_s=0.25, data_time=0.25)),
    ("step:40 loss:2.75 updt_s:0.5 data_s:8.25", dict(compute_time_s=0.5, data_time_s=8.25, data_s=8.25)),
    ("step 40 loss 2.75 fwd 250ms bwd 500ms", dict(forward_time_s=0.25, backward_time_s=0.5, fwd=250)),
    ("step 40 loss 2.75 | forward: 210.5 | data: 512", dict(forward_time_s=None, data_time_s=None, data=512)),
    ("step 40 loss=2.75, gb_free=12", dict(memory_free_gib=12, gb_free=12, memory_gib=None)),
    ("step 40 loss=2.75, free_mem=2048MiB", dict(memory_free_gib=2)),
    (
        "step:40 - actor/ppo_kl:0.001 - actor/kl_loss:0.25 - actor/entropy:1.5 - critic/rewards/max:1.0"
        " - critic/rewards/mean:0.5 - response_length/mean:812.5 - timing_s/gen:30.5",
        dict(kl=0.25, entropy=1.5, reward=0.5, response_length=812.5, generation_time_s=30.5, critic_rewards_mean=0.5),
    ),
    (
        "{'loss': 0.25, 'rewards/format': 1.0, 'reward_std': 0.1, 'completions/mean_length': 90.5, 'epoch': 0.5}",
        dict(reward=None, response_length=90.5, completions_mean_length=90.5),
    ),
    ("training batch, loss, lr: 40, 2.75, 0.001", dict(loss=2.75, lr=0.001)),
    ("Epoch 2 | train loss/acc: 2.75/0.5 | val loss/acc: 3.5/0.25", dict(loss=2.75, acc=0.5, eval_loss=3.5)),
    ("Epoch 2 [Avg. Loss, Loss]: [3.5, 2.75]", dict(epoch=2, loss=2.75)),
    ("loss: 2.75 || 10iter: 8.25 sec", dict(loss=2.75, step=None)),
    ("Epoch and iter 2 40 Loss 2.75", dict(epoch=2, step=40, loss=2.75)),
    ("Config {'epochs': 30, 'seed': 1, 'dropout': 0.1, 'lr': 0.5}, Epoch 2/30, Loss: 2.75", dict(loss=2.75, lr=None)),
    ("[epoch: 2/30, iter: 40/900] total: 2.75", dict(epoch=2, loss=2.75)),
    ("[epoch: 2/30, iter: 40/900] data: 0.25 total: 2.75", dict(loss=None)),
    ("step 40 train/loss_total_epoch=3.5, train/loss_total_step=2.75, loss_ce_step=2.5", dict(loss=2.75)),
    ("step=40 loss=2.75 lr=3e-4", dict(step=40, loss=2.75, lr=3e-4)),
    ("Step: 40 | Loss: 2.75 | Learning Rate: 3.0E-04", dict(step=40, loss=2.75, lr=3e-4)),
    ("STEP 40/900 LOSS 2.75 GNORM 1.5", dict(step=40, total=900, loss=2.75, grad_norm=1.5)),
    ("iter 1,200 of 9,000; loss -0.25", dict(step=1200, total=9000, loss=-0.25)),
    ("Epoch:2,Step:40,Loss:.75", dict(epoch=2, step=40, loss=0.75)),
    ("step40 loss2.75", dict(step=40, loss=2.75)),
    ("{'loss': '2.75', 'grad_norm': 0.5, 'epoch': 0.25}", dict(loss=2.75, grad_norm=0.5, epoch=0.25, step=None)),
    ('{"step": 40.0, "train/loss": NaN, "optim/lr": [0.01, 0.1]}', dict(step=40, loss=nan, lr=0.01)),
    ('{"step": 40, "loss": {"ce": 2.5, "total": 2.75}}', dict(loss=2.75, ce=2.5)),
    ('{"key": "train_loss", "value": 2.75, "metadata": {"step": 40}}', dict(step=40, loss=2.75)),
    ("step 40 loss tensor(2.75, device='cuda:0', grad_fn=<MeanBackward0>)", dict(loss=2.75, cuda=None)),
    ("step 40 loss np.float32(2.75)", dict(loss=2.75)),
    ("step 40 | loss: 2,75 | lr: 0,0003", dict(loss=2.75, lr=3e-4)),
    ("step 40 | loss: 2,750 | tok/s: 2,750", dict(loss=2.75, tokens_per_s=2750)),
    ("step 40 loss: 2.75acc: 0.5", dict(loss=2.75, acc=0.5)),
    ("{'loss': 2.75, 'epoch': 0.25, 'train_runtime': 90.5}", dict(loss=2.75, elapsed=90.5)),
    ("step 40 loss inf norm nan", dict(loss=inf, grad_norm=nan)),
    ("WARNING: NaN loss at step 40, skipping batch", dict(step=40, loss=nan)),
    ("Loss is nan, stopping training", dict(loss=nan)),
    ("Mean loss after iteration 40: 2.75", dict(step=40, loss=2.75)),
    ("Epoch 2 done. Average training loss over the epoch: 2.75", dict(epoch=2, loss=2.75)),
    ("Iteration 40, cost = 2.75", dict(step=40, loss=2.75)),
    ("第2轮，第40步，损失：2.75，学习率：0.01", dict(epoch=2, step=40, loss=2.75, lr=0.01)),
    ("|    loss    | 2.75    |", dict(loss=2.75)),
    ("step 40 | loss 2.75 | allocated=69.5GB reserved=72.0GB", dict(memory_gib=69.5)),
    ("step 40 | loss 2.75 | allocated=7", dict(memory_gib=None, allocated=7)),
    ("Finished training it 40/900 of epoch 0, 25.00 ms/it, loss 2.75", dict(step=40, step_time_s=0.025, loss=2.75)),
    ("| loss | 21 |", dict(loss=21)),
    ("Iter=40 train_loss=2.75 iter_dt=5.35e-01s sps=42.5", dict(step_time_s=0.535, samples_per_s=42.5)),
    ("Epoch is [2/9], mini-batch is [4/41], time consumption is 0.25, batch_loss is 2.75", dict(step_time_s=0.25)),
    ("Train: 2/20 ( 10%) [ 40/900 (  4%)]  Loss: 2.75", dict(epoch=2, batch=40, batches=900)),
    ("40 train 2.75", dict(step=40, loss=2.75)),
    ("40: loss 2.75", dict(step=40, loss=2.75)),
    (" 40: 2.75, 2.9 avg loss, 0.001 rate, 1.5 seconds, 640 images", dict(step=40, loss=2.75, step_time_s=1.5)),
    ("[NEW BEST] Epoch #2: train_loss=2.75", dict(epoch=2, loss=2.75)),
    ("Epoch 2 loss 2.75, saved best model", dict(loss=2.75)),
    ("step 40 loss 2.75 top1 0.5 Acc@5 0.75 KL/ref 0.25", dict(top1=0.5, acc_5=0.75, kl_ref=0.25)),
]

COUNTERS = [
    ("Epoch [2][40/900] loss 2.75", dict(epoch=2, batch=40, batches=900, step=None)),
    ("Train: 2 [  40/900 (  4%)]  Loss: 2.75", dict(epoch=2, batch=40, batches=900, step=None)),
    ("Epoch: [2][40] Time 0.25 loss 2.75", dict(epoch=2, batch=40, step_time_s=0.25)),
    ("[2/30][40/900] loss 2.75", dict(epoch=2, batch=40, step=None)),
    ("[2,    40] loss: 2.75", dict(epoch=2, batch=40, step=None)),
    ("TRAIN Batch 2/40 loss 2.75", dict(epoch=2, batch=40, batches=None, step=None)),
    ("| epoch 2 | 40/ 900 batches | loss 2.75", dict(batch=40, batches=900)),
    ("Epoch [1/1](40/900) loss: 2.75", dict(batch=40, batches=900)),
    ("epoch 2: 40 / 900 loss=2.75, num_updates=940", dict(step=940, batch=40)),
    ("iter 320 step 40: loss 2.75", dict(step=40)),
    ('{"current_steps": 40, "total_steps": 900, "loss": 2.75, "epoch": 0.04}', dict(step=40, total=900)),
    ("(0/4) Epoch 2, loss=2.75", dict(epoch=2, batch=None)),
    ('{"step": [2, 40], "data": {"loss": 2.75}}', dict(epoch=2, batch=40, step=None)),
    ("epoch: 2/9, acc_iter=940, cur_iter=40/900, loss=2.75", dict(step=940)),
    ("step 12k loss 2.75", dict(step=None, loss=2.75)),
    ("Loss: 2.75 | Acc: 50.0% (20/40)", dict(batch=None, step=None)),
    ("iteration 40/ 900 | lm loss: 2.75 | number of nan iterations: 7 |", dict(step=40, number_of_nan_iterations=7)),
]

UNITS = [
    ("step 40 loss 2.75 gnorm 1.5 48,100 tok/s", dict(grad_norm=1.5, tokens_per_s=48100)),
    ("step 40 loss 2.75 tok/s 48100", dict(loss=2.75, tokens_per_s=48100)),
    ("step 40 loss 2.75 tok/s 48100 ms/step 250", dict(loss=2.75, tokens_per_s=48100, step_time_s=0.25)),
    ("step 40 loss 2.75 time 0.25 s 48100 tok/s", dict(tokens_per_s=48100, step_time_s=0.25)),
    ("step 40 loss 2.75 Kt/s=48.1 time/batch: 39", dict(tokens_per_s=48100, step_time_s=None)),
    ("step 40, Loss function: 2.75, avg. samples / sec: 310.5", dict(loss=2.75, samples_per_s=310.5)),
    ("step 40 loss 2.75 | took 0.25 s", dict(step_time_s=0.25)),
    ("step 40 loss 2.75 | 48.1k tokens/sec/gpu", dict(tokens_per_s=48100)),
    ("step 40 loss 2.75 tokens_per_sec: 1.5M", dict(tokens_per_s=1.5e6)),
    ("step 40 loss 2.75 (310.5 examples/sec; 0.25 sec/batch)", dict(samples_per_s=310.5, step_time_s=0.25)),
    ("step 40 loss 2.75 lr 0.1 ms/batch 250.0", dict(lr=0.1, step_time_s=0.25)),
    ("step 40 loss 2.75 | 250.0 ms | 41.5% bf16 MFU", dict(step_time_s=0.25, mfu=41.5)),
    ("step 40 loss 2.75 | elapsed time per iteration (ms): 250.0", dict(step_time_s=0.25, elapsed=None)),
    ("step 40 loss 2.75 step_time_ms=1.5K", dict(step_time_s=1.5)),
    ("step 40 loss 2.75, 4.0 it/s", dict(step_time_s=0.25)),
    ("step 40 loss 2.75 data_time: 0.5 optimizer_step_time: 0.1", dict(step_time_s=None)),
    ("step 40 loss 2.75 (12.5 sec)", dict(step_time_s=None)),
    ("step 40 loss 2.75 mfu=0.415", dict(mfu=41.5)),
    ("step 40 loss 2.75 mfu: 0.41", dict(mfu=0.41)),
    ("step 40 loss 2.75 max mem: 20480", dict(memory_gib=20)),
    ("step 40 loss 2.75 max_mem: 20480M", dict(memory_gib=20)),
    ("step 40 loss 2.75 memory: 20.00GiB(25.00%)", dict(memory_gib=20, memory_capacity_gib=80)),
    ("step 40 loss 2.75 mem 20.0/80GB", dict(memory_gib=20, memory_capacity_gib=80)),
    ("step 40 loss 2.75 mem 20.0GB/80GB", dict(memory_gib=20, memory_capacity_gib=80)),
    ("step 40 loss 2.75 | 48\u202f100 tok/s", dict(tokens_per_s=48100)),
    ("step 40 loss 2.75 | 48_100 tok/s", dict(tokens_per_s=48100)),
    ("step 40 | loss 2.75 | ktok/s 48.1 | |g| 0.5", dict(tokens_per_s=48100, grad_norm=0.5)),
    ("step 40 | loss 2.75 | scale 65536 | bs 64 | ctx 512", dict(loss_scale=65536, batch_size=64, seq_len=512)),
    ("step 40 loss 2.75 loss_scale 2^16 logit scale 14", dict(loss_scale=None)),
    ("step 40 | loss 2.75 | bsz 64", dict(batch_size=64)),
    ("step 40 | loss 2.75 | wpb 900.5 | bsz 64", dict(batch_size=None, bsz=64)),
    ("global_step=40, MemAllocated=2.5GB, MaxMemAllocated=20.0GB", dict(memory_gib=20)),
    ("step:40 - perf/mfu/actor:0.415 - perf/throughput:900.5", dict(mfu=41.5, tokens_per_s=900.5)),
    ("{'loss': 2.75, 'train_speed(iter/s)': 0.25, 'epoch': 0.5}", dict(step_time_s=None, train_speed=0.25)),
    ("Training epoch 0, iteration 40/900 | global_step: 40 | train_loss: 2.75", dict(step=40, total=900)),
    ("Loss after 40 iterations: 2.75", dict(step=40, loss=2.75)),
    ("step 40 loss 2.75 mem: 25%", dict(memory_gib=None)),
    ("step 40 loss 2.75 elapsed: 1 day, 1:00:05 eta: 0:10:00", dict(elapsed=90005)),
    ("step 40 loss 2.75 Elapsed 2m 5s", dict(elapsed=125)),
    ("step 40 loss 2.75 total time: 1.5m", dict(elapsed=90)),
    ("step 40 loss 2.75 Training tokens per second (%): 6.5", dict(tokens_per_s=None)),
]

RIVALS = [
    ("iter 40 loss_cls: 0.5 loss_box: 0.25 loss: 2.75", dict(loss=2.75, loss_cls=0.5)),
    ("iter 40 loss: 0.5 total_loss: 2.75", dict(loss=2.75)),
    ("iter 40 Loss/box_loss: 0.5 Loss/total_loss: 2.75", dict(loss=2.75)),
    ("it=40 total=2.75 rec=2.5 kl=0.25 lr=0.1", dict(loss=2.75)),
    ("step 40 | train 2.75 | val 3.5", dict(loss=2.75, eval_loss=3.5)),
    ("Epoch: 2, Loss: 2.75, Train: 0.75, Val: 0.5", dict(loss=2.75, eval_loss=None)),
    ("iter 40 avg_loss: 3.5 loss: 2.75", dict(loss=2.75, avg_loss=3.5)),
    ("iter 40 loss: 2.75 (3.5)", dict(loss=2.75)),
    ("iter 40 ce_loss: 2.75 aux_loss: 0.01", dict(loss=2.75)),
    ("iter 40 vae_recon_loss: 2.5 avg_vae_loss: 2.75 vae_kld_loss: 0.25", dict(loss=2.75)),
    ("iter 40 Loss_D: 0.5 Loss_G: 2.75", dict(loss=None, loss_d=0.5, loss_g=2.75)),
    ("iter 40 best_loss: 0.5 loss_ratio: 2.0 acc: 0.5", dict(loss=None)),
    ("iter 40 loss 2.75 lrm: 1.00 min_lr: 0.1", dict(lr=None)),
    ("iter 40 loss 2.75 actor/lr(1e-4):0.010", dict(lr=None)),
    ("iter 40 loss 2.75 | params norm: 600.5 | max_grad_norm: 1.0", dict(grad_norm=None)),
    ("iter 40 loss 2.75 | loss scale: 4096.0", dict(loss=2.75, loss_scale=4096)),
    ("Epoch 2: v_loss 3.5  loss 2.75", dict(loss=2.75, eval_loss=3.5)),
    ("Epoch 2 | Train: loss 2.75 acc 0.5 | Val: loss 3.5 acc 0.25", dict(loss=2.75, acc=0.5, eval_acc=0.25)),
    ("Epoch 2 | Train Loss: 2.75 | Val Loss: 3.5 | LR: 0.1", dict(loss=2.75, eval_loss=3.5, lr=0.1)),
    ("Epoch 2, Train/Val Loss: 2.75/3.5", dict(loss=2.75, eval_loss=3.5)),
    ("Epoch 2: 2.75 (train loss), 3.5 (val loss)", dict(loss=2.75, eval_loss=3.5)),
    ("test_run - INFO - tests/eval/run.py:12 step 40 loss 2.75", dict(loss=2.75)),
]

BARS = [
    (
        "Epoch 2:  40%|████      | 40/100 [01:10<01:45,  2.00it/s, loss=2.75, v_num=3]",
        dict(epoch=2, batch=40, batches=100, elapsed=70, loss=2.75, step_time_s=0.5, step=None, v_num=None),
    ),
    ("Steps:  4%|#3  | 40/900 [01:10<25:05,  1.75s/it, step_loss=2.75]", dict(batch=40, step_time_s=1.75)),
    ("loss 2.75: 40it [01:10,  2.00it/s]", dict(batch=40, loss=2.75)),
    ("Epochs:  40%|████      | 4/10 [01:10<01:45, 17.5s/it, loss=2.75]", dict(epoch=4, batch=None, step_time_s=None)),
    ("40/100 [====>.......] - ETA: 1:10 - loss: 2.75 - accuracy: 0.5", dict(batch=40, loss=2.75, accuracy=0.5)),
    ("100/100 ━━━━━━━━━━━━━━━━━━━━ 25s 250ms/step - loss: 2.75", dict(batches=100, step_time_s=0.25)),
]


@pytest.mark.parametrize(("line", "wanted"), SPELLINGS + COUNTERS + UNITS + RIVALS + BARS)
def test_a_report_gives_its_figures(line, wanted):
    (sample,) = samples(line)
    assert {name: figures(sample).get(name) for name in wanted} == pytest.approx(wanted, nan_ok=True)


@pytest.mark.parametrize(
    "line",
    [
        "validate step: 40  loss: 3.5  tps: 900",
        "Test set: Average loss: 3.5, Accuracy: 50/100",
        " Val. Loss: 3.5 |  Val. Acc: 50.0%",
        "validation loss at iteration 40 | lm loss value: 3.5E+00 | lm loss PPL: 3.3E+01",
        "{'eval_loss': 3.5, 'eval_samples_per_second': 80.5, 'epoch': 1.0}",
        '{"iter": 40, "loss": 3.5, "mode": "val"}',
        "Epoch 2, loss on the test set: 3.5",
        " Accuracy: 71.0%, Avg loss: 3.5",
        "s:40 tel:3.5",
    ],
)
def test_an_evaluation_gives_its_loss_and_no_figure_of_training(line):
    (sample,) = samples(line)
    assert sample.metrics["eval_loss"] == 3.5
    assert not {"loss", "tokens_per_s", "samples_per_s"} & set(sample.metrics)
    assert evaluations(line) == [1]


@pytest.mark.parametrize(
    "line",
    [
        "Test: [ 10/48]  Time: 0.25  Loss: 3.5",
        "Epoch(val) [2][10/48]  time: 0.25",
        "Validating:  20%|██        | 10/48 [00:02<00:08,  4.50it/s, loss=3.5]",
        "Test-log: [ 10/48] Time: 0.25 Loss: 3.5",
        "[valid_inner] 10/48 loss=3.5",
        "CV Batch 2/10 loss 3.5",
    ],
)
def test_one_batch_of_an_evaluation_is_only_an_event(line):
    assert (samples(line), evaluations(line)) == ([], [1])


@pytest.mark.parametrize(
    "line",
    [
        "Namespace(epochs=10, lr=0.001, loss=0.5, seed=1, step=10)",
        "{'lr': 0.001, 'epochs': 30, 'dice_loss': 0.5, 'num_workers': 8}",
        "  loss_scale ...................................... 1024.0",
        "learning_rate: 0.001",
        "ce_loss: 1.0",
        "loss: 1",
        "python train.py --steps 5000 --lr 0.001",
        "    running_loss = 0.0",
        "    if step > 100 and loss > 2.5:",
        "  Total optimization steps = 1,000",
        "Train steps : 5000",
        "Step 2/5",
        "wandb:   train/loss 0.25",
        "{'train_runtime': 90.5, 'train_loss': 0.25, 'epoch': 3.0}",
        "Best loss: 0.25 at epoch 5",
        "Saving checkpoint at step 40 with loss 0.25",
        "Wrote out/epoch=3-step=40-loss=0.25.ckpt",
        "Step 1: The loss is 25.5 dollars after the sale.",
        "Giving up because of a NaN loss.",
        "rank=0 time (ms) | forward: 210.25 | step: 23.50",
        "[{'step': 1, 'loss': 0.5}, {'step': 2, 'loss': 0.4}, {'step': 3, 'loss': 0.3}]",
        '{"global_step": 3, "history": [{"loss": 0.5, "step": 1}, {"loss": 0.4, "step": 2}, {"loss": 0.3, "step": 3}]}',
        "losses: [0.5, 0.4, 0.3]",
        "Loading shards:  50%|█████     | 1/2 [00:05<00:05,  5.00s/it]",
        "Generating train split: 100%|██████████| 900/900 [00:01<00:00, 850.50 examples/s]",
    ],
)
def test_settings_code_summaries_and_prose_report_nothing(line):
    assert samples(line) == []


def test_two_ranks_lines_run_together_are_two_reports():
    found = samples("step 40 | loss 2.75 | lr 0.1step 40 | loss 2.5 | lr 0.1")
    assert [(it.step, it.metrics["loss"]) for it in found] == [(40, 2.75), (40, 2.5)]


@pytest.mark.parametrize(
    "line",
    [
        "step 40 | loss 2.7slurmstepd: error: *** JOB 7 CANCELLED",
        "step 40 | loss 2.slurmstepd: error: *** JOB 7 CANCELLED",
        " 40%|████  | 40/100 [01:10<01:45,  1.75s/it, lr=0.1, loss=0",
    ],
)
def test_a_value_that_was_cut_short_is_left_out(line):
    assert losses(line) == []


def test_a_dict_glued_to_a_bar_does_not_take_its_step():
    bar, report = samples(" 40%|████  | 40/100 [01:10<01:45,  1.75s/it]{'loss': 2.75, 'epoch': 0.1}")
    assert (bar.bar, bar.batch) == (True, 40)
    assert (report.bar, report.batch, report.step, report.metrics) == (False, None, None, {"loss": 2.75})
