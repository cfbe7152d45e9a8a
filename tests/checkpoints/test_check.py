import os
import time

import pytest

from alerter.checkpoints.check import check
from alerter.host.disk import Disk
from alerter.observations.checkpoints import Candidate, Soundness
from tests.checkpoints import saves
from tests.checkpoints.saves import LAYOUTS, NAN, TYPED_LAYOUTS, Tensor, interruptions, torch_zip, weights, write

WHOLE, INCOMPLETE, UNCHECKED = Soundness.WHOLE, Soundness.INCOMPLETE, Soundness.UNCHECKED


def checked(path, **known):
    return check(Disk(), Candidate(str(path), **known), time.monotonic() + 60)


def verdict(path, **known):
    result = checked(path, **known)
    return result.soundness, result.reason


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_save_of_a_healthy_run_is_whole(tmp_path, layout):
    paths = {step: write(tmp_path, layout(step), at=step) for step in (100, 200, 300)}
    for step, path in paths.items():
        result = checked(path)
        assert (result.soundness, result.path, result.step) == (WHOLE, str(path), step)
        assert (result.values_sampled > 0) == (layout in TYPED_LAYOUTS)


@pytest.mark.parametrize("layout", TYPED_LAYOUTS)
def test_one_full_of_nan_is_refused(tmp_path, layout):
    soundness, reason = verdict(write(tmp_path, layout(100, NAN)))
    assert soundness is Soundness.NON_FINITE
    assert " holds NaN" in reason


@pytest.mark.parametrize("layout", TYPED_LAYOUTS)
def test_one_that_was_interrupted_anywhere_is_refused(tmp_path, layout):
    for number, files in enumerate(interruptions(layout(200))):
        write(tmp_path / str(number), layout(100), at=100)
        assert verdict(write(tmp_path / str(number), files, at=200))[0] is INCOMPLETE, list(files)


def test_orbax_is_not_done_before_it_renames_the_folder(tmp_path):
    path = write(tmp_path, saves.orbax(100, suffix=".orbax-checkpoint-tmp-17"))
    assert verdict(path) == (INCOMPLETE, "it still has its temporary name")


def test_it_is_held_to_the_files_and_sizes_of_its_predecessors(tmp_path):
    write(tmp_path, saves.trainer(100))
    path = write(tmp_path, saves.trainer(200))
    (path / "optimizer.pt").write_bytes(torch_zip([Tensor(count=200)]))
    assert verdict(path) == (INCOMPLETE, "optimizer.pt is only 28% of the size in earlier saves")
    (path / "optimizer.pt").unlink()
    assert verdict(path) == (INCOMPLETE, "it has no optimizer.pt, which earlier saves have")


def test_one_shard_of_many_that_is_missing_or_cut_is_found(tmp_path):
    write(tmp_path, saves.distributed(100, ranks=60))
    path = write(tmp_path, saves.distributed(200, ranks=60))
    os.truncate(path / "__31_0.distcp", 2000)
    assert verdict(path) == (INCOMPLETE, "__31_0.distcp is cut short")
    (path / "__31_0.distcp").unlink()
    assert verdict(path) == (INCOMPLETE, "it has 59 of the 60 files like __0_0.distcp that earlier saves have")


def test_shards_say_in_their_names_how_many_they_are(tmp_path):
    path = write(tmp_path, {"best/model-00001-of-00002.safetensors": saves.safetensors(weights())})
    assert verdict(path) == (INCOMPLETE, "it has 1 of the 2 files like model-00001-of-00002.safetensors")


def test_fewer_ranks_write_fewer_and_larger_shards(tmp_path):
    write(tmp_path, saves.deepspeed(100, ranks=4), at=100)
    assert verdict(write(tmp_path, saves.deepspeed(200, ranks=2), at=200)) == (WHOLE, "")


def test_what_was_added_to_a_predecessor_later_is_not_expected(tmp_path):
    write(tmp_path, saves.trainer(100), at=100)
    write(tmp_path, {"checkpoint-100/merged/model.safetensors": saves.safetensors(weights())}, at=180)
    assert verdict(write(tmp_path, saves.trainer(200), at=200)) == (WHOLE, "")


def test_one_that_is_overwritten_in_part_is_refused(tmp_path):
    path = write(tmp_path, saves.trainer(100), at=100)
    write(tmp_path, {"checkpoint-100/model.safetensors": saves.safetensors(weights())}, at=900)
    assert verdict(path)[0] is INCOMPLETE


def test_one_that_was_overwritten_since_the_survey_is_another_save(tmp_path):
    path = write(tmp_path, {"last.pt": torch_zip(weights())}, at=200)
    assert verdict(path, written_at=200)[0] is WHOLE
    assert verdict(path, written_at=100) == (Soundness.OVERWRITTEN, "it has been overwritten since")


def test_a_link_or_the_folder_of_saves_leads_to_the_save(tmp_path):
    path = write(tmp_path / "out", saves.deepspeed(100))
    (tmp_path / "last").symlink_to("out/global_step100")
    assert checked(tmp_path / "last").path == checked(tmp_path / "out", step=100).path == str(path)
    assert verdict(tmp_path / "out") == (UNCHECKED, "it is a folder of checkpoints, not one of them")


def test_what_cannot_be_checked_is_not_called_whole(tmp_path):
    assert verdict(tmp_path / "checkpoint-5")[0] is Soundness.MISSING
    assert verdict(write(tmp_path, {"model.h5": b"HDF"})) == (UNCHECKED, "its format is not one that can be checked")
    os.mkfifo(tmp_path / "pipe.pt")
    assert verdict(tmp_path / "pipe.pt") == (UNCHECKED, "not a regular file")


def test_it_reads_a_few_megabytes_of_a_large_one(tmp_path, monkeypatch):
    shard = saves.safetensors({f"experts.{number}.weight": Tensor(count=16) for number in range(5000)})
    path = write(tmp_path, {f"step_1/rank_{rank}.safetensors": shard for rank in range(40)})
    lengths, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda file, length, at: lengths.append(length) or pread(file, length, at))
    result = checked(path)
    assert (result.soundness, result.values_sampled > 0) == (WHOLE, True)
    assert sum(lengths) < 5 << 20
