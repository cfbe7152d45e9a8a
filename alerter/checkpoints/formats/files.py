"""The two questions that are asked of a file in a checkpoint, whatever its format. Both raise DamagedError."""

from contextlib import suppress
from typing import NamedTuple

from alerter.checkpoints.formats import safetensors, torch_zip
from alerter.checkpoints.formats.tensors import DamagedError, Sample, TooLargeError, sample, spread
from alerter.host.disk import File

_HEAD_BYTES = 8


class Weights(NamedTuple):
    sample: Sample = Sample(0)
    step: int | None = None  # as the file itself records it


def verify_ends(name: str, file: File) -> bool:
    """Cheap. True if it begins and ends as it should, and False if its format cannot tell."""
    if not file.size:
        if name.endswith(".distcp"):  # of a rank that had nothing to save
            return False
        raise DamagedError("is empty")
    head = file.read(0, _HEAD_BYTES)
    if name.endswith(".safetensors"):
        with suppress(TooLargeError):
            safetensors.read_tensors(file)
            return True
    elif torch_zip.MAGIC.startswith(head[: len(torch_zip.MAGIC)]):
        torch_zip.check_end(file)
        return True
    elif not any(head):
        raise DamagedError("begins with nothing but zeros")
    return False


def sample_weights(name: str, file: File, most_tensors: int) -> Weights:
    with suppress(TooLargeError):
        if name.endswith(".safetensors"):
            return Weights(sample(file, spread(safetensors.read_tensors(file), most_tensors)))
        if file.read(0, len(torch_zip.MAGIC)) != torch_zip.MAGIC:
            return Weights()
        if name.endswith(".distcp"):
            return Weights(_sample_last_archives(file, most_tensors))
        archive = torch_zip.read_archive(file, file.size, most_tensors)
        return Weights(sample(file, archive.tensors), archive.step)
    return Weights()


def _sample_last_archives(file: File, most: int) -> Sample:
    """Each holds one tensor, and only an archive's end tells where it starts."""
    tensors, end = [], file.size
    for _ in range(most):
        archive = torch_zip.read_archive(file, end, 1)
        tensors += archive.tensors
        if not 0 < archive.start < end:
            break
        end = archive.start
    return sample(file, tensors)
