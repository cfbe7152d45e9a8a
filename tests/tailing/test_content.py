import gzip
import random
import struct

import pytest

from alerter.tailing.content import HOLE_TIMEOUT_S
from tests.tailing.site import lines

NOISE = random.Random(0).randbytes(20_000)
TEXT = lines("train", 300)

BINARY = {
    "random bytes": NOISE,
    "a few random bytes": NOISE[:200],
    "gzip": gzip.compress(TEXT),
    "a checkpoint": b"PK\x03\x04" + TEXT,
    "floats": struct.pack("5000f", *(random.Random(seed).gauss() for seed in range(5000))),
}
LOGS = {
    "UTF-16": "шаг 1 损失 0.5\n".encode("utf-16") * 50,
    "UTF-16 with no mark": TEXT.decode().encode("utf-16-le"),
    "stray NULs": TEXT.replace(b"\n", b"\0\n"),
    "a legacy encoding": "шаг первый потеря\n".encode("cp1251") * 50,
    "a progress bar": "\r\x1b[32m 50%|█████▌    |\x1b[0m\b\b\b\a".encode() * 50,
    "rubbish before the text": NOISE[:3000] + TEXT,
}


@pytest.mark.parametrize("data", BINARY.values(), ids=BINARY)
def test_a_binary_file_is_skipped(site, data):
    site.append("a.log", data)
    site.settle()
    assert site.found() == []


@pytest.mark.parametrize("data", LOGS.values(), ids=LOGS)
def test_odd_text_is_read_at_once(site, data):
    site.append("a.log", data)
    site.scan()
    assert site.text() == data


def test_an_empty_file_that_fills_with_binary_data_is_not_read(site):
    site.append("a.log", b"")
    site.scan()
    site.append("a.log", NOISE)
    site.settle()
    assert site.text() == b""


def test_a_log_that_takes_a_binary_files_place_is_reported(unwatched):
    site = unwatched
    site.append("a.log", NOISE)
    site.start("*.log")
    site.rewrite("a.log", b"one\n")
    site.poll()
    assert site.news() == b"one\n"


def test_nuls_that_are_filled_in_later_are_read_as_what_they_become(site):
    site.append("a.log", b"one\n\0\0\0\0three\n")
    site.scan()
    site.poll()
    assert site.text() == b"one\n"
    site.write_at("a.log", 4, b"two\n")
    site.poll(after=0.25)
    assert site.generations("a.log") == [b"one\ntwo\nthree\n"]


def test_holes_that_stay_cost_one_wait_between_them_and_are_left_out(site):
    site.append("a.log", b"one\n" + (bytes(100) + b"more\n") * 5)
    site.scan()
    site.poll(after=HOLE_TIMEOUT_S + 1)
    assert site.text() == b"one\n" + b"more\n" * 5


def test_space_set_aside_at_the_end_may_be_filled_at_any_time(site):
    site.append("a.log", b"one\n" + bytes(4096))
    site.scan()
    site.poll(after=HOLE_TIMEOUT_S)
    site.poll(after=3600)
    site.write_at("a.log", 4, b"two\n")
    site.poll()
    assert site.generations("a.log") == [b"one\ntwo\n"]


def test_truncation_under_a_writer_that_does_not_append_costs_no_wait(site):
    text = lines("train", 40_000)
    site.append("a.log", text)
    site.scan()
    site.rewrite("a.log", b"")
    site.write_at("a.log", len(text), b"next\n")
    site.poll()
    assert site.generations("a.log") == [text, b"next\n"]
