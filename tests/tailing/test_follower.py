import errno
import os

import msgspec
import pytest

from alerter.tailing.follower import STALE_SIZE_S
from alerter.tailing.reports import Chunk, Gone, Position, Replaced
from alerter.tailing.root import GONE_AFTER_S
from tests.tailing.site import lines

BANNER = lines("banner", 400)


def test_each_poll_gives_what_was_appended_since_the_last(site):
    site.append("a.log", b"one\ntw")
    site.scan()
    site.poll()
    site.append("a.log", b"o\n")
    site.poll()
    assert [chunk.data for chunk in site.heard(Chunk)] == [b"one\ntw", b"o\n"]
    assert site.positions[site.path("a.log")].offset == 8


def test_no_descriptor_is_held_between_polls(site):
    before = os.listdir("/proc/self/fd")
    site.append("a.log", b"one\n")
    site.settle()
    assert site.text() == b"one\n"
    assert len(os.listdir("/proc/self/fd")) <= len(before)


def test_a_restart_goes_on_after_what_was_consumed_rather_than_what_was_read(site):
    site.append("a.log", b"one\n")
    site.scan()
    site.append("a.log", b"two\n")
    site.turn(after=2)
    site.restart()
    site.poll()
    assert site.text() == b"one\ntwo\n"


def test_a_position_survives_being_stored(site):
    site.append("a.log", b"one\n")
    site.scan()
    site.rotate("a.log")
    site.append("a.log", b"two\n")
    site.settle()
    position = site.positions[site.path("a.log")]
    assert position.rotated
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(position), type=Position) == position


@pytest.mark.parametrize("count", [2, 50, 900], ids=["shorter", "the same size", "longer"])
def test_a_requeue_under_the_same_banner_is_read_from_its_start(site, count):
    site.append("a.log", BANNER + lines("first", 50))
    site.scan()
    site.rewrite("a.log", BANNER + lines("again", count))
    site.poll()
    assert site.generations("a.log") == [BANNER + lines("first", 50), BANNER + lines("again", count)]


def test_a_relaunch_that_differs_only_at_its_start_is_read_from_there(site):
    site.append("a.log", b"job 1\n" + BANNER)
    site.scan()
    site.rewrite("a.log", b"job 2\n" + BANNER)
    site.poll()
    assert site.generations("a.log") == [b"job 1\n" + BANNER, b"job 2\n" + BANNER]


def test_a_rewrite_that_leaves_size_and_time_as_they_were_is_noticed(site):
    site.append("a.log", b"first\n")
    site.scan()
    before = os.stat(site.path("a.log"))
    site.rewrite("a.log", b"again\n")
    os.utime(site.path("a.log"), ns=(before.st_atime_ns, before.st_mtime_ns))
    site.poll()
    assert site.generations("a.log") == [b"first\n", b"again\n"]


def test_a_log_that_is_deleted_and_made_again_is_read_from_its_start(site):
    site.append("a.log", b"first\n")
    site.scan()
    site.delete("a.log")
    site.poll()
    site.append("a.log", b"again, and longer\n")
    site.poll()
    assert site.generations("a.log") == [b"first\n", b"again, and longer\n"]


def test_the_same_content_in_a_new_inode_is_not_read_again(site):
    site.append("a.log", b"one\n")
    site.scan()
    site.append("incoming", b"one\ntwo\n")
    site.move("incoming", "a.log")
    site.poll()
    assert site.generations("a.log") == [b"one\ntwo\n"]


def test_a_size_that_goes_back_with_the_time_is_stale_and_no_truncation(site):
    site.append("a.log", b"one\ntwo\n")
    site.scan()
    site.rewrite("a.log", b"one\n", age=30)
    site.settle()
    site.append("a.log", b"two\nthree\n")
    site.poll()
    assert site.generations("a.log") == [b"one\ntwo\nthree\n"]


def test_a_size_that_stays_back_is_believed_in_the_end(site):
    site.append("a.log", b"one\ntwo\n")
    site.scan()
    site.rewrite("a.log", b"old\n", age=30)
    site.poll()
    site.poll(after=STALE_SIZE_S + 1)
    assert site.generations("a.log") == [b"one\ntwo\n", b"old\n"]


def test_a_stale_handle_is_reopened_within_the_poll(site, monkeypatch):
    site.append("a.log", b"one\n")
    site.scan()
    site.append("a.log", b"two\n")

    def stale_once(*_):
        monkeypatch.undo()
        raise OSError(errno.ESTALE, "Stale file handle")

    monkeypatch.setattr(os, "pread", stale_once)
    site.scan()
    assert site.text() == b"one\ntwo\n"
    assert not site.problems()


def test_a_deleted_log_is_forgotten_after_some_minutes(site):
    site.append("a.log", b"one\n")
    site.scan()
    site.delete("a.log")
    site.settle()
    assert not site.heard(Gone)
    site.scan(after=GONE_AFTER_S)
    assert site.heard(Gone, "a.log")
    assert not site.root.followers
    assert not site.registry.positions()


def test_a_log_deleted_while_we_were_down_is_forgotten_too(site):
    site.append("a.log", b"one\n")
    site.scan()
    site.delete("a.log")
    site.restart()
    site.poll()
    site.scan(after=GONE_AFTER_S)
    assert site.heard(Gone, "a.log")


def test_a_fifo_in_a_logs_place_is_not_read_and_the_log_may_come_back(site):
    site.append("a.log", b"one\n")
    site.scan()
    site.delete("a.log")
    os.mkfifo(site.path("a.log"))
    site.settle()
    assert not site.heard(Replaced)
    site.delete("a.log")
    site.append("a.log", b"two\n")
    site.poll()
    assert site.generations("a.log") == [b"one\n", b"two\n"]
