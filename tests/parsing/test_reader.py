"""The parser's promises for any input."""

import hashlib
from itertools import pairwise
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alerter.model import Cause, Event
from alerter.parsing.custom import FormatSettings, LineSettings
from alerter.parsing.grammar import layouts
from alerter.parsing.openings import MOST_REPEATS
from alerter.parsing.reader import Dialect, Parser, ParserState
from tests.parsing.reading import DIALECT, records, samples

FIXTURES = sorted(Path(__file__).with_name("frameworks").glob("fixtures/*.txt"))
REAL_LINES = [line for path in FIXTURES for line in path.read_text().splitlines() if not line.startswith("=>")]
TAUGHT = Dialect(
    settings=FormatSettings(aliases={"fit": "loss"}, lines=[LineSettings(regex=r"^@(?P<step>\S*) (?P<loss>\S*)")]),
    ignore_lines=["^probe"],
    patterns=[r"\d$", "x*"],
)

WORDS = [
    *("step", "loss", "epoch", "lr", "val", "train", "time", "mem", "mfu", "batch", "fit", "probe", "rank", "is", "at"),
    *("0", "7", "42", "1,234", "2.5", "0,25", "1e999", "9" * 30, "nan", "-inf", "12:34:56", "99:99", "1h 2m", "٣"),
    *("2031-03-04 ", "31/02 ", "Mar 4 ", "1930435170", "ms", "k", "GB", "%", "it/s", "tok/s", "|██|", "a/b.pt"),
    *" \t:=,;|/()[]{}<\"'#§¤¦¬@.-",
    *(" ", " ", ": ", "\n", "\r", "\r\n", "\b", "\0", "\x1b[A", "\x1b[31m", "\x1b", "\u00a0", "\ufeff", "损失"),
    *("step,loss,lr\n", "step  loss\n", "[step=5/90]\n", " 5/9 [00:01<00:02, ", "Traceback (most recent call last):"),
]
soups = st.lists(st.sampled_from(WORDS), max_size=60).map("".join)
endings = st.sampled_from(["\n", "\n", "\r\n", "\r", ""])
texts = st.lists(st.tuples(st.sampled_from(REAL_LINES) | soups, endings).map("".join), max_size=20).map("".join)
logs = st.builds(str.encode, texts, st.sampled_from(["utf-8", "utf-8", "utf-16"])) | st.binary(max_size=300)


def spelled(found):
    """Records in a form in which NaN equals NaN."""
    return list(map(repr, found))


@settings(max_examples=300)
@given(logs, st.lists(st.floats(0, 1), max_size=12), st.sampled_from([DIALECT, TAUGHT]))
def test_any_chunks_with_any_restarts_between_them_give_the_same_records(log, places, dialect):
    found, parser = [], Parser(dialect)
    for start, end in pairwise([0, *sorted(int(place * len(log)) for place in places), len(log)]):
        found += parser.feed(log[start:end])
        parser = Parser(dialect, msgspec.msgpack.decode(msgspec.msgpack.encode(parser.state), type=ParserState))
    assert spelled(found + parser.finish()) == spelled(records(log, dialect))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_byte_at_a_time_gives_the_same_records(encoding):
    log = "\r\n".join(REAL_LINES[::7]).encode(encoding)
    parser = Parser(DIALECT)
    found = [record for at in range(len(log)) for record in parser.feed(log[at : at + 1])]
    assert spelled(found + parser.finish()) == spelled(records(log))
    assert len(found) > 20


@settings(max_examples=500)
@given(soups | st.text())
def test_no_text_raises_or_gives_a_record_that_cannot_be_stored(text):
    parser = Parser(DIALECT)
    found = parser.feed(f"step loss {text}".encode()) + parser.peek() + parser.finish()
    assert all(1 <= record.line <= parser.lines for record in found)
    msgspec.msgpack.encode([found, parser.state, parser.last_text])


@given(st.sampled_from(REAL_LINES), st.permutations("0123456789"))
def test_what_was_learned_from_other_digits_changes_nothing(line, digits):
    other = line.translate(str.maketrans("0123456789", "".join(digits)))
    records(line)
    assert spelled(records(other)) == spelled(records(other, Dialect()))


def test_lines_that_differ_only_in_the_digits_of_a_name_keep_their_names():
    found = samples("step 1 loss 2.5 top1 0.5\nstep 1 loss 2.5 top5 0.5\n")
    assert [list(it.metrics) for it in found] == [["loss", "top1"], ["loss", "top5"]]


@pytest.mark.parametrize("spell", ["{:.8}", "{:.40}", "0x{:.12}", "run_{:.7}", "{0:.8}-{0:.4}-{0:.4}-{0:.4}-{0:.12}"])
def test_reports_that_each_carry_a_hex_id_are_analysed_only_a_few_times(monkeypatch, spell):
    analysed, find_shape = [], layouts.find_shape
    monkeypatch.setattr(layouts, "find_shape", lambda *line: analysed.append(line) or find_shape(*line))
    ids = [spell.format(hashlib.sha1(bytes(number)).hexdigest()) for number in range(1000)]
    log = "".join(f"step {1000 + step} | id {name} | loss 2.5 | lr 0.1\n" for step, name in enumerate(ids))
    found = samples(log, Dialect())
    assert [(it.step, it.metrics["loss"], it.metrics["lr"]) for it in found] == [
        (n, 2.5, 0.1) for n in range(1000, 2000)
    ]
    assert found[7].text == log.splitlines()[7]
    assert len(analysed) < len(ids) / 10  # an id that happens to read as a number has a layout of its own


@pytest.mark.parametrize(
    ("text", "value"), [("1234567", 1234567), ("1234567e-9", 0.001234567), ("0.1234567e1", 1.234567)]
)
def test_a_long_number_is_no_hex_id(text, value):
    assert samples(f"step 1 loss {text}")[0].metrics == {"loss": value}


def test_full_caches_change_nothing(monkeypatch):
    log = "\n".join(REAL_LINES * 2)
    wanted = spelled(records(log))
    monkeypatch.setattr(layouts, "_LAYOUT_BUDGET", 500)
    monkeypatch.setattr(layouts, "_SHAPE_BUDGET", 500)
    assert spelled(records(log, Dialect())) == wanted


def test_an_error_in_an_unfinished_line_is_given_once():
    parser = Parser(DIALECT)
    parser.feed(b"first\n 50%|##  | 5/10 [00:01<00:01]")
    assert parser.peek() == []
    parser.feed(b"torch.OutOfMemoryError: CUDA out of memory.")
    assert [(it.line, it.cause) for it in parser.peek()] == [(2, Cause.CUDA_OOM)]
    assert parser.peek() == []
    later = parser.feed(b" Tried 2 GiB\ntorch.OutOfMemoryError: CUDA out of memory.\n")
    assert [it.line for it in later if getattr(it, "cause", None)] == [3]


def test_the_last_text_is_the_last_line_that_says_anything():
    parser = Parser(DIALECT)
    parser.feed(b"one\n\x1b[1mloading data\x1b[0m\n \n")
    assert (parser.last_text, parser.lines, parser.unfinished) == ("loading data", 3, False)
    parser.feed(b"shard 3")
    assert (parser.last_text, parser.lines, parser.unfinished) == ("shard 3", 3, True)


def _with_other_digits(line, shift):
    return line.translate(str.maketrans("0123456789", "0123456789"[shift:] + "0123456789"[:shift]))


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from(REAL_LINES) | soups, max_size=8),
    st.integers(0, 9),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([DIALECT, TAUGHT]),
)
def test_lines_after_a_block_of_nothing_but_reports_are_read_as_any_others(lines, shift, ending, dialect):
    reports = "".join(f"step {step} | loss 2.5\n" for step in range(1, 30)).encode()
    rest = "".join(line + ending for line in (*lines, *(_with_other_digits(line, shift) for line in lines))).encode()
    parser = Parser(dialect)
    found = parser.feed(reports) + parser.feed(rest) + parser.finish()
    assert spelled(found) == spelled(records(reports + rest, dialect))


def test_a_report_is_searched_for_an_error_whose_words_differ_from_a_harmless_line_only_in_digits():
    parser = Parser(DIALECT)
    parser.feed("".join(f"step {step} | loss 2.5 | OSError: [Errno 11]\n" for step in range(10, 30)).encode())
    found = parser.feed(b"step 30 | loss 2.5 | OSError: [Errno 28]\n")
    assert [record.cause for record in found if isinstance(record, Event)] == [Cause.DISK]


def test_a_first_line_that_keeps_coming_is_chatter_and_no_banner():
    log = b"".join(b"checking the memory of rank %d\nstep %d | loss 2.5\n" % (step, step) for step in range(1, 1000))
    banners = [record for record in records(log) if isinstance(record, Event)]
    assert len(banners) == MOST_REPEATS
