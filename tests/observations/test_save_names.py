import pytest

from alerter.observations.save_names import read_name


@pytest.mark.parametrize(
    ("name", "step", "number"),
    [
        ("checkpoint-500/", 500, 500),
        ("tmp-checkpoint-500/", 500, 500),
        ("global_step30/", 30, 30),
        ("iter_0001000/", 1000, 1000),
        ("1200/", 1200, 1200),
        ("1200.orbax-checkpoint-tmp-1733/", 1200, 1200),
        ("epoch_3/", None, 3),
        ("last/", None, None),
        ("epoch=3-step=400.ckpt", 400, 400),
        ("epoch=03-val_loss=0.25.ckpt", None, 3),
        ("ep2-ba300-rank0.pt", 300, 300),
        ("model_5.pt", None, 5),
        ("model-00001-of-00004.safetensors", None, None),
        ("pytorch_model.bin", None, None),
        ("checkpoint.pth.tar", None, None),
    ],
)
def test_a_step_is_known_only_where_the_name_says_that_it_is_one(name, step, number):
    read = read_name(name.rstrip("/"), is_folder=name.endswith("/"))
    assert (read.step, read.number) == (step, number)


@pytest.mark.parametrize("name", ["train.bin", "training_args.bin", "config.json", "runs/", "version_0/", "sweep1/"])
def test_other_things_are_no_saves(name):
    assert read_name(name.rstrip("/"), is_folder=name.endswith("/")) is None
