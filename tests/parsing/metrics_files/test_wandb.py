import math

import pytest

from alerter.model import Cause, EventKind, Sample
from alerter.parsing.decoder import open_decoder
from alerter.parsing.metrics_files.protos import MAX_RECORD_BYTES
from alerter.parsing.metrics_files.wandb import WandbHead, read_wandb_head
from tests.parsing.metrics_files.writers import (
    BLOCK,
    START,
    WANDB,
    console,
    exit_code,
    field,
    history,
    read,
    stats,
    steps,
    wandb_file,
)
from tests.parsing.reading import DIALECT

RUN = [history(call, {"loss": 2.5, "note": "x" * 300}) for call in range(300)]  # more than three blocks


def test_a_history_record_is_a_sample_at_once():
    [sample] = open_decoder(WANDB, DIALECT).feed(wandb_file(field(21, b""), history(7, {"loss": 2.5, "ok": True})))
    assert (sample.line, sample.step, sample.time, sample.metrics) == (2, 7, START + 7, {"loss": 2.5})


def test_records_that_span_blocks_are_read():
    assert [step for step, _ in steps(WANDB, wandb_file(*RUN))] == list(range(300))


@pytest.mark.parametrize(
    "values",
    [
        {"train": {"loss": 2.5}, "picture": {"_type": "image-file", "width": 64}},
        {("train", "loss"): 2.5, ("picture", "width"): 64, ("picture", "_type"): "image-file"},
    ],
)
def test_nested_keys_are_read_and_media_are_not(values):
    assert steps(WANDB, wandb_file(history(0, values))) == [(0, {"loss": 2.5})]


@pytest.mark.parametrize("value", [math.nan, "NaN"])
def test_nan_is_read_bare_or_quoted(value):
    assert math.isnan(read(WANDB, wandb_file(history(0, {"loss": value})))[0].metrics["loss"])


def test_typed_values_are_read():
    items = field(1, field(1, "loss") + field(6, 2.5)) + field(1, field(1, "seq_len") + field(5, 1024))
    assert steps(WANDB, wandb_file(field(2, items + field(2, field(1, 3))))) == [(3, {"loss": 2.5, "seq_len": 512})]


def test_the_runs_own_counter_is_the_step_and_joins_its_records():
    rows = [{"trainer/global_step": step, name: 0.5} for step in (49, 99) for name in ("lr-AdamW", "train_loss")]
    found = steps(WANDB, wandb_file(*(history(call, row) for call, row in enumerate(rows))))
    assert found == [(49, {"lr": 0.5, "loss": 0.5}), (99, {"lr": 0.5, "loss": 0.5})]


def test_a_counter_that_starts_again_gives_way_to_wandbs():
    rows = [history(call, {"step": call % 3, "loss": 2.5}) for call in range(6)]
    assert [step for step, _ in steps(WANDB, wandb_file(*rows))] == list(range(6))


def test_the_console_gives_errors_that_are_marked_as_captured_and_no_reports():
    pieces = [
        console("RuntimeError: CUDA out"),
        console("step 1 loss 9.5\n", stream=1),
        console(" of memory.\n", second=5),
    ]
    [error] = read(WANDB, wandb_file(*pieces))
    assert (error.line, error.time, error.cause, error.error.captured) == (3, START + 5, Cause.CUDA_OOM, True)


@pytest.mark.parametrize(
    ("code", "kind", "cause", "status"),
    [(0, EventKind.FINISH, None, None), (1, EventKind.ERROR, None, 1), (255, EventKind.ERROR, Cause.CANCELLED, None)],
)
def test_the_exit_code_ends_the_run_after_its_last_step(code, kind, cause, status):
    sample, end = read(WANDB, wandb_file(history(0, {"global_step": 5, "loss": 2.5}), exit_code(code)))
    assert (sample.step, end.kind, end.cause, end.error.status) == (5, kind, cause, status)
    assert end.finish.final if code == 0 else end.error.role == "exit"


def test_only_system_metrics_newer_than_all_else_are_a_heartbeat():
    found = read(WANDB, wandb_file(history(20, {"loss": 2.5}), stats(15), stats(30), stats(30), stats(45)))
    assert [(it.kind, it.time - START) for it in found[1:]] == [(EventKind.HEARTBEAT, 30), (EventKind.HEARTBEAT, 45)]


def test_a_half_written_record_waits():
    data, decoder = wandb_file(*RUN[:2]), open_decoder(WANDB, DIALECT)
    assert [[it.step for it in decoder.feed(part)] for part in (data[:-1], data[-1:])] == [[0], [1]]


def test_a_large_record_is_skipped():
    large = history(1, {"loss": 2.5, "table": "x" * MAX_RECORD_BYTES})
    decoder = open_decoder(WANDB, DIALECT)
    found = decoder.feed(wandb_file(RUN[0], large, RUN[2]))
    assert ([(it.line, it.step) for it in found], decoder.cut_lines) == ([(1, 0), (3, 2)], 0)


def test_a_damaged_record_costs_only_itself():
    data, decoder = bytearray(wandb_file(*RUN)), open_decoder(WANDB, DIALECT)
    data[100] ^= 1
    found = decoder.feed(bytes(data))
    assert ([(it.line, it.step) for it in found], decoder.cut_lines) == ([(n + 1, n) for n in range(1, 300)], 1)


def test_after_a_hole_reading_starts_again_at_the_next_block():
    data, decoder = wandb_file(*RUN), open_decoder(WANDB, DIALECT)
    found = [it.step for it in decoder.feed(data[:1000] + bytes(2000) + data[3000:]) if isinstance(it, Sample)]
    first_of_next_block = next(n for n in range(300) if len(wandb_file(*RUN[:n])) >= BLOCK)
    assert (found, decoder.cut_lines) == ([0, 1, *range(first_of_next_block, 300)], 1)


def test_the_head_says_where_and_when_the_run_began():
    run = field(17, field(13, "node7") + field(17, field(1, START)))
    slurm = b"".join(field(27, field(1, key) + field(2, value)) for key, value in [("ntasks", "8"), ("job_id", "4242")])
    data = wandb_file(run, field(26, slurm), *RUN)
    assert read_wandb_head(data) == WandbHead(host="node7", job_id="4242", started_at=START)
    assert read_wandb_head(wandb_file(run)).job_id is None
    assert read_wandb_head(b"not a W&B file" * 9) == WandbHead()
