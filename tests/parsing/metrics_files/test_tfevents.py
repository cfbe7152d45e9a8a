import math
import struct

import pytest

from alerter.model import EventKind
from alerter.parsing.decoder import open_decoder
from alerter.parsing.metrics_files.protos import MAX_RECORD_BYTES
from tests.parsing.metrics_files.writers import (
    START,
    TFEVENTS,
    field,
    read,
    scalars,
    steps,
    tf_event,
    tf_header,
    tf_record,
    tf_value,
)
from tests.parsing.reading import DIALECT

FIRST, SECOND, THIRD = (scalars(step, {"loss": step / 2}) for step in (1, 2, 3))


def test_the_scalars_of_a_step_make_one_sample_at_its_last_record():
    version = tf_event(0, field(3, "brain.Event:2"))
    first, second = read(TFEVENTS, version + scalars(10, {"train/loss": 2.5, "train/lr": 0.5}) + scalars(20, {"x": 1}))
    assert (first.line, first.step, first.time, first.metrics) == (3, 10, START + 10, {"loss": 2.5, "lr": 0.5})
    assert first.text == "step 10 | train/loss 2.5 | train/lr 0.5"
    assert (second.line, second.step) == (4, 20)


@pytest.mark.parametrize(
    ("tensor", "metrics"),
    [
        (field(1, 1) + field(4, struct.pack("<f", 2.5)), [{"loss": 2.5}]),
        (field(1, 2) + field(4, struct.pack("<d", 2.5)), [{"loss": 2.5}]),
        (field(1, 1) + field(5, struct.pack("<f", 2.5)), [{"loss": 2.5}]),
        (field(1, 2) + field(6, 2.5), [{"loss": 2.5}]),
        (field(1, 1) + field(4, struct.pack("<2f", 2.5, 3.5)), []),
        (field(1, 7) + field(8, "text"), []),
    ],
)
def test_a_tensor_is_read_only_if_it_is_one_number(tensor, metrics):
    assert [it.metrics for it in read(TFEVENTS, tf_value(1, "loss", field(8, tensor)))] == metrics


@pytest.mark.parametrize(
    ("folder", "tag", "metric"),
    [
        ("train", "epoch_loss", "loss"),
        ("validation", "epoch_loss", "eval_loss"),
        ("validation", "epoch_accuracy", "eval_epoch_accuracy"),
        ("test", "train/loss", "loss"),
        ("lr_test", "loss", "loss"),
        ("Loss_train", "Loss", "loss"),
        ("Loss_val", "Loss", "eval_loss"),
    ],
)
def test_the_folder_can_say_that_scalars_are_an_evaluations(folder, tag, metric):
    assert steps(f"logs/{folder}/events.out.tfevents.1.host", scalars(4, {tag: 2.5})) == [(4, {metric: 2.5})]


def test_peek_gives_the_latest_step_once_and_later_scalars_follow():
    decoder = open_decoder(TFEVENTS, DIALECT)
    assert (decoder.feed(FIRST), decoder.unfinished) == ([], True)
    assert [it.metrics for it in decoder.peek()] == [{"loss": 0.5}]
    assert (decoder.peek(), decoder.unfinished) == ([], False)
    evaluation, sample = decoder.feed(scalars(1, {"eval/loss": 1.5}) + SECOND)
    assert (evaluation.kind, sample.step, sample.metrics) == (EventKind.EVAL, 1, {"eval_loss": 1.5})


@pytest.mark.parametrize(("loss", "given"), [(2.5, 0), (math.nan, 1)])
def test_in_mid_record_peek_gives_only_a_step_that_is_not_finite(loss, given):
    decoder = open_decoder(TFEVENTS, DIALECT)
    decoder.feed(scalars(1, {"loss": loss, "lr": 0.5})[:-5])
    assert len(decoder.peek()) == given


def test_a_half_written_record_waits():
    decoder = open_decoder(TFEVENTS, DIALECT)
    assert (decoder.feed(FIRST + SECOND[:-1]), decoder.lines) == ([], 1)
    assert [it.step for it in decoder.feed(SECOND[-1:]) + decoder.finish()] == [1, 2]
    assert decoder.cut_lines == 0


def test_a_large_record_is_skipped_without_being_held():
    large = tf_value(2, "image", field(4, bytes(MAX_RECORD_BYTES)))
    decoder = open_decoder(TFEVENTS, DIALECT)
    decoder.feed(FIRST + large[:500_000])
    assert decoder.state.buffer == b""
    assert [it.line for it in decoder.feed(large[500_000:] + THIRD) + decoder.finish()] == [1, 3]
    assert decoder.cut_lines == 0


@pytest.mark.parametrize(
    "damaged",
    [
        SECOND[:20] + b"?" + SECOND[21:],
        b"?" + SECOND[1:],
        bytes(5000),
        tf_header(2**40),
        tf_record(b"\xff not a protobuf message"),
    ],
    ids=["payload", "length", "hole", "absurd length", "message"],
)
def test_a_damaged_record_is_counted_and_passed(damaged):
    decoder = open_decoder(TFEVENTS, DIALECT)
    found = decoder.feed(FIRST + damaged + THIRD) + decoder.finish()
    assert ([(it.line, it.step) for it in found], decoder.cut_lines) == ([(1, 1), (3, 3)], 1)


def test_a_purge_step_is_a_resume():
    [event] = read(TFEVENTS, tf_event(300, field(7, field(1, 1))))
    assert (event.kind, event.step) == (EventKind.RESUME, 300)
