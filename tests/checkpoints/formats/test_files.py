import random
from contextlib import suppress

import pytest

from alerter.checkpoints.formats.files import sample_weights, verify_ends
from alerter.checkpoints.formats.tensors import DamagedError
from alerter.host.disk import File
from tests.checkpoints.saves import INF, NAN, STORAGES, Tensor, distcp, safetensors, torch_zip, weights

FORMATS = {"a.safetensors": safetensors, "a.pt": torch_zip, "a.distcp": distcp}


def opened(data):
    def read(offset, length):
        assert 0 <= offset < 2**63
        assert 0 <= length <= 1 << 20
        return data[offset : offset + length]

    return File(len(data), read)


def sampled(name, data):
    return sample_weights(name, opened(data), 8).sample


@pytest.mark.parametrize("kind", STORAGES)
@pytest.mark.parametrize("name", FORMATS)
def test_nan_is_found_in_every_type_and_format(name, kind):
    assert sampled(name, FORMATS[name](weights(60000.0, kind=kind))) == (3 * 256, "")
    assert sampled(name, FORMATS[name](weights(NAN, kind=kind))).flaw.startswith("NaN")


@pytest.mark.parametrize("protocol", [2, 4])
def test_the_spoilt_tensor_is_named(protocol):
    state = {"model": weights() | {"head.weight": Tensor(INF)}}
    assert sampled("a.pt", torch_zip(state, protocol=protocol)).flaw == "infinity in head.weight"


@pytest.mark.parametrize("name", ["a.safetensors", "a.pt"])
def test_masks_and_best_scores_may_be_infinite_or_nan(name):
    state = weights() | {"attention.mask": Tensor(-INF), "best_loss": Tensor(NAN, 1)}
    assert sampled(name, FORMATS[name](state)).flaw == ""


def test_the_step_is_read_from_the_pickle():
    state = {"optimizer": {"step": 3}, "global_step": 70000, "model": weights()}
    assert sample_weights("last.ckpt", opened(torch_zip(state)), 8).step == 70000


@pytest.mark.parametrize("name", ["a.safetensors", "a.pt"])
def test_a_file_that_is_cut_anywhere_is_found_out(name):
    data = FORMATS[name](weights(count=16))
    assert verify_ends(name, opened(data))
    for length in range(len(data)):
        with pytest.raises(DamagedError, match=r"is cut short|is empty"):
            verify_ends(name, opened(data[:length]))


def test_an_archive_that_was_closed_after_an_exception_is_not_whole():
    with pytest.raises(DamagedError, match="holds no data"):
        verify_ends("a.pt", opened(torch_zip({}, without=["data.pkl"])))
    with pytest.raises(DamagedError, match="lacks some of its tensors"):
        sampled("a.pt", torch_zip(weights(), without=["data/2"]))


def test_nothing_is_said_against_an_unknown_format_or_a_huge_header():
    huge = safetensors({"x" * (2 << 20): Tensor()})
    for name, data in (("a.pt", b"\x80\x02 an old torch's pickle"), ("a.safetensors", huge), ("a.distcp", b"")):
        assert not verify_ends(name, opened(data))
        assert sampled(name, data) == (0, "")


@pytest.mark.parametrize("name", FORMATS)
def test_any_damage_gives_an_answer(name):
    chance, original = random.Random(name), FORMATS[name](weights(count=16))
    outcomes = set()
    for _ in range(1500):
        data = bytearray(original)
        for _ in range(chance.randint(1, 6)):
            at, length = chance.randrange(len(data)), chance.choice([1, 1, 2, 4, 8])
            patch = chance.choice([chance.randbytes(length), b"\xff" * length, bytes(length), b"", b"9" * length])
            data[at : at + length] = patch
        outcome = "damaged"
        with suppress(DamagedError):
            verify_ends(name, opened(bytes(data)))
            outcome = "read" if sampled(name, bytes(data)).values else "unknown"
        outcomes.add(outcome)
    assert outcomes >= {"damaged", "read"}
