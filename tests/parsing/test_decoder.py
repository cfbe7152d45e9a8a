"""The promises of the metrics files' decoders for any input. Those for text are in test_reader."""

import math
import subprocess
import sys
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alerter.parsing.decoder import open_decoder
from tests.parsing.metrics_files import writers as write
from tests.parsing.reading import DIALECT

TAGS = st.sampled_from(
    [
        *("loss", "a/loss", "b/loss", "ce_loss", "val/loss", "lr", "epoch", "step", "global_step", "max_steps", "mfu"),
        *("memory", "steps_per_sec", "train_runtime", "_step", "_timestamp", "a._type", "(", "/", ""),
    ]
) | st.text(max_size=6)
NUMBERS = st.floats(width=32) | st.sampled_from([0, 1, 2, math.nan])
STEPS = st.integers(0, 3) | st.integers(-(2**63), 2**63 - 1)
VALUES = st.dictionaries(TAGS, NUMBERS, max_size=4)
NESTED = st.recursive(
    NUMBERS | st.text(max_size=3), lambda inner: st.dictionaries(TAGS, inner, max_size=2), max_leaves=4
)
MESSAGES = st.recursive(  # well formed, but with any fields
    st.binary(max_size=6) | STEPS | st.floats(),
    lambda inner: st.lists(
        st.builds(write.field, st.sampled_from([*range(1, 9), 13, 16, 17, 18]), inner), max_size=3
    ).map(b"".join),
    max_leaves=8,
).filter(lambda it: isinstance(it, bytes))
TFEVENTS = st.lists(st.builds(write.scalars, STEPS, VALUES) | MESSAGES.map(write.tf_record), max_size=12).map(b"".join)
WANDB = st.lists(
    st.builds(write.history, STEPS, st.dictionaries(TAGS, NESTED, max_size=4))
    | st.builds(write.console, st.sampled_from(["Killed", "\n", "Training complete\n", "x" * 20_000]))
    | st.builds(write.stats, STEPS)
    | st.builds(write.exit_code, STEPS)
    | MESSAGES,
    max_size=12,
).map(lambda records: write.wandb_file(*records))
FILES = st.tuples(st.just(write.TFEVENTS), TFEVENTS) | st.tuples(st.just(write.WANDB), WANDB)
DAMAGE = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 20), st.binary(max_size=20)), max_size=2)


@given(FILES, DAMAGE, st.lists(st.floats(0, 1), max_size=8))
def test_any_file_in_any_chunks_with_restarts_between_them_gives_the_same_records(file, damage, cuts):
    path, data = file
    for place, removed, added in damage:
        at = int(place * len(data))
        data = data[:at] + added + data[at + removed :]
    whole, found, decoder = open_decoder(path, DIALECT), [], open_decoder(path, DIALECT)
    for start, end in pairwise([0, *sorted(int(cut * len(data)) for cut in cuts), len(data)]):
        found += decoder.feed(data[start:end])
        decoder = write.restored(decoder)
    found += decoder.finish()
    assert list(map(repr, found)) == list(map(repr, whole.feed(data) + whole.finish()))
    assert (decoder.lines, decoder.cut_lines) == (whole.lines, whole.cut_lines)
    assert [it.line for it in found] == sorted(it.line for it in found)
    assert all(0 <= (it.step or 0) < 2**63 and math.isfinite(it.time or 0) for it in found)


@pytest.mark.parametrize(
    ("path", "is_metrics_file"),
    [
        ("events.out.tfevents", True),
        ("/runs/events.out.tfevents.1900000000.n7.cluster.org.42.0.v2", True),
        ("run-a1b2.wandb", True),
        ("run-a1b2.wandb.gz", True),
        ("events.out.tfevents.1900000000.csv", False),
        ("/runs/a.wandb/train.log", False),
        ("-", False),
    ],
)
def test_the_decoder_is_chosen_by_the_files_name(path, is_metrics_file):
    assert open_decoder(path, DIALECT).is_buffered is is_metrics_file


def test_text_logs_import_neither_protobuf_nor_the_crc_library():
    program = (
        "import sys; from alerter.parsing.decoder import Dialect, open_decoder;"
        "open_decoder('a.log', Dialect()).feed(b'step 1 loss 2.5\\n');"
        "print([name for name in sys.modules if name.startswith('google') and 'google' != name])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
