"""Which metric each tag gives, and at which step."""

import pytest

from alerter.model import EventKind
from alerter.parsing.custom import FormatSettings
from alerter.parsing.dialect import Dialect
from alerter.parsing.metrics_files.samples import MAX_SCALARS
from alerter.parsing.metrics_files.tag_choice import MAX_CANDIDATES
from tests.parsing.metrics_files.writers import TFEVENTS, read, scalars, steps


def written(*rows):
    return b"".join(scalars(step, values) for step, values in rows)


def losses(*rows):
    return [(step, metrics["loss"]) for step, metrics in steps(TFEVENTS, written(*rows)) if "loss" in metrics]


@pytest.mark.parametrize(
    ("values", "metrics"),
    [
        ({"Loss/train": 2.5, "Loss/val": 3.5}, {"loss": 2.5, "eval_loss": 3.5}),
        ({"train loss:": 2.5, "lr-AdamW": 0.5}, {"loss": 2.5, "lr": 0.5}),
        ({"losses/ce": 2.0, "losses/total": 2.5}, {"losses_ce": 2.0, "loss": 2.5}),
        ({"vae/kl_loss": 0.5, "vae/ce_loss": 2.0, "vae/total_loss": 2.5}, {"loss": 2.5}),
        ({"losses/td_loss": 2.5}, {"loss": 2.5, "losses_td_loss": 2.5}),
        ({"actor/loss": 2.5, "critic/loss": 3.5}, {"actor_loss": 2.5, "critic_loss": 3.5, "loss": None}),
        ({"best/loss": 2.5}, {"loss": None}),
        ({"optim/gnorm": 1.5, "x/lr0": 0.5, "x/lr1": 0.25}, {"grad_norm": 1.5, "lr": 0.5, "x_lr1": 0.25}),
        ({"train/lr(1e-3)": 0.5}, {"lr": None}),
        ({"step_time (ms)": 250, "mfu": 0.5}, {"step_time_s": 0.25, "mfu": 50}),
        ({"mfu(%)": 0.5, "steps_per_sec": 4}, {"mfu": 0.5, "step_time_s": 0.25}),
        ({"memory/max_active(GiB)": 20}, {"memory_gib": 20}),
        ({"gpu_memory": 2**34}, {"memory_gib": 16}),
        ({"eval/samples_per_second": 9}, {"samples_per_s": None, "eval_samples_per_second": 9}),
    ],
)
def test_tags_are_read_with_the_vocabulary_of_text(values, metrics):
    [(_, found)] = steps(TFEVENTS, scalars(1, values))
    assert {name: found.get(name) for name in metrics} == metrics


@pytest.mark.parametrize("tag", ["fit/misfit", "misfit"])
def test_an_alias_outranks_any_name(tag):
    dialect = Dialect(settings=FormatSettings(aliases={"misfit": "loss"}))
    assert steps(TFEVENTS, scalars(1, {"loss": 9, tag: 2.5}), dialect) == [(1, {"loss": 2.5})]


def test_a_loss_for_each_epoch_is_not_mixed_into_the_loss_for_each_step():
    rows = [(step, {"train/loss": 2.5}) for step in range(10, 20)]
    rows.insert(5, (0, {"train/total_loss": 900, "val/loss": 3.5}))
    found = steps(TFEVENTS, written(*rows))
    assert found.pop(5) == (None, {"train_total_loss": 900, "eval_loss": 3.5})
    assert found == [(step, {"loss": 2.5}) for step in range(10, 20)]


def test_a_better_tag_that_is_written_as_often_takes_over_at_once():
    rows = [(1, {"ce_loss": 2}), (2, {"loss": 2.5}), (3, {"total_loss": 3}), (4, {"loss": 2.5}), (5, {"total_loss": 3})]
    assert losses(*rows)[2:] == [(3, 3), (5, 3)]


@pytest.mark.parametrize(
    ("total", "others"),
    [
        ("vae_loss", ["vae_recon_loss", "vae_kld_loss"]),
        ("train/seg_total_loss", ["train/seg_dice_loss", "train/seg_edge_loss"]),
        ("tune/iter_train_loss", ["tune/iter_text_loss", "tune/iter_image_loss"]),
        ("student/loss", ["student/head/loss"]),
        ("dice_loss_step", ["dice_loss_epoch"]),
        ("det_loss", [f"det_head{n}_loss" for n in range(2 * MAX_CANDIDATES)]),
    ],
)
def test_the_total_is_the_loss_whose_name_the_others_add_to(total, others):
    values = dict.fromkeys(others, 0.5) | {total: 2.5}
    assert losses(*((step, values) for step in range(8))) == [(step, 2.5) for step in range(8)]


@pytest.mark.parametrize(
    "tags",
    [
        ["d_loss", "d_loss_real", "d_loss_fake", "g_loss"],
        ["d_loss", "d_loss_real", "g_adv_pixel_loss"],
        ["gen_total_loss", "disc_total_loss"],
        ["train/box_loss", "train/cls_loss"],
        ["head_1_loss", "head_2_loss"],
    ],
)
def test_losses_of_different_things_have_no_total(tags):
    assert losses(*((step, dict.fromkeys(tags, 0.5)) for step in range(8))) == []


def test_an_evaluations_total_is_found_in_the_same_way():
    [(_, metrics)] = steps(TFEVENTS, scalars(1, {"val/vae_recon_loss": 0.5, "val/vae_loss": 2.5}))
    assert metrics["eval_loss"] == 2.5


@pytest.mark.parametrize(
    ("values", "found"),
    [
        ({"dice_loss": 2.5}, [(step, 2.5) for step in range(20)]),
        ({"vae_loss": 2.5, "vae_recon_loss": 0.5}, [(step, 2.5) for step in range(20)]),
        ({"box_loss": 2.5, "cls_loss": 0.5}, [(9, 7), (19, 7)]),
    ],
)
def test_an_epochs_loss_takes_over_only_where_the_steps_give_none(values, found):
    assert losses(*((step, values | ({"epoch_loss": 7} if step % 10 == 9 else {})) for step in range(20))) == found


def test_the_loss_moves_to_the_tag_of_a_later_stage():
    rows = [(step, {f"stage{step // 10}/loss": step}) for step in range(20)]
    assert [step for step, _ in losses(*rows)] == [*range(10), *range(13, 20)]


def test_series_on_another_axis_give_no_step():
    rows = [row for step in (1, 2, 3) for row in ((step, {"loss": 2.5}), (step * 512, {"per_token/acc": 0.5}))]
    assert [step for step, _ in steps(TFEVENTS, written(*rows))][2:] == [2, None, 3, None]


def test_megatrons_second_copies_do_not_split_a_step():
    rows = [(1, {"learning-rate": 0.5}), (512, {"learning-rate vs samples": 0.5}), (1, {"lm loss": 2.5})]
    assert steps(TFEVENTS, written(*rows)) == [(1, {"lr": 0.5, "loss": 2.5})]


def test_a_tag_that_repeats_within_a_step_starts_another_sample_but_the_epoch_does_not():
    rows = [(9, {"loss": 2.5, "epoch": 1}), (9, {"loss": 1.5, "epoch": 1}), (9, {"val_loss": 3.5, "epoch": 1})]
    assert steps(TFEVENTS, written(*rows)) == [(9, {"loss": 2.5}), (9, {"loss": 1.5, "eval_loss": 3.5})]
    assert read(TFEVENTS, written(*rows))[0].epoch == 1


def test_the_trainers_summary_is_a_finish_and_no_report():
    summary = {"train/train_runtime": 90, "train/train_samples_per_second": 3, "train/train_loss": 9}
    sample, finish = read(TFEVENTS, written((500, {"train/loss": 2.5}), (500, summary)))
    assert (sample.metrics, finish.kind, finish.finish.final) == ({"loss": 2.5}, EventKind.FINISH, False)


def test_thousands_of_tags_are_bounded_and_do_not_crowd_out_the_loss():
    [(_, metrics)] = steps(TFEVENTS, scalars(1, {f"layer{n}/grad_norm": 1 for n in range(2000)} | {"loss": 2.5}))
    assert (len(metrics), metrics["loss"]) == (MAX_SCALARS + 1, 2.5)
