import errno
import queue
import shutil

import pytest
from watchdog.observers.inotify_c import InotifyFD

from alerter.tailing import waker as waker_module
from alerter.tailing.discovery import WatchPattern
from alerter.tailing.waker import MAX_EVENTS_PER_S, Waker
from tests.tailing.daemon import TIMEOUT_S, Daemon, append


@pytest.fixture
def events():
    return queue.SimpleQueue()


@pytest.fixture
def waker(events):
    waker = Waker(lambda path, is_new: events.put(path), note_progress=lambda: None)
    yield waker
    waker.stop()


def wait_for(events, path):
    while events.get(timeout=TIMEOUT_S) != str(path):
        pass


def test_a_write_anywhere_in_a_tree_is_noticed(waker, events, tmp_path):
    append(tmp_path / "x" / "a.log", b"")
    waker.set_folders({str(tmp_path): True}, [], now=0)
    append(tmp_path / "x" / "a.log", b"one\n")
    wait_for(events, tmp_path / "x" / "a.log")


def test_of_a_huge_tree_only_the_active_folders_are_watched(waker, events, tmp_path, monkeypatch):
    monkeypatch.setattr(waker_module, "_MAX_FOLDERS", 2)
    for folder in ("quiet", "lively"):
        (tmp_path / folder).mkdir()
    waker.set_folders({str(tmp_path): True}, [str(tmp_path / "lively")], now=0)
    append(tmp_path / "quiet" / "a.log", b"one\n")
    append(tmp_path / "lively" / "a.log", b"one\n")
    assert events.get(timeout=TIMEOUT_S) == str(tmp_path / "lively" / "a.log")


def test_a_tree_that_has_grown_huge_is_no_longer_watched_whole(waker, events, tmp_path, monkeypatch):
    monkeypatch.setattr(waker_module, "_MAX_FOLDERS", 2)
    (tmp_path / "quiet").mkdir()
    waker.set_folders({str(tmp_path): True}, [], now=0)
    (tmp_path / "lively").mkdir()
    wait_for(events, f"{tmp_path}/lively/")
    waker.set_folders({str(tmp_path): True}, [str(tmp_path / "lively")], now=3600)
    append(tmp_path / "quiet" / "a.log", b"one\n")
    append(tmp_path / "lively" / "a.log", b"one\n")
    assert events.get(timeout=TIMEOUT_S) == str(tmp_path / "lively" / "a.log")


def test_a_root_that_is_deleted_and_made_again_is_watched_again(waker, events, tmp_path):
    logs = tmp_path / "logs"
    logs.mkdir()
    waker.set_folders({str(logs): False}, [], now=0)
    shutil.rmtree(logs)
    logs.mkdir()

    def aim_and_write():
        waker.set_folders({str(logs): False}, [], now=0)
        append(logs / "a.log", b"one\n")

    Daemon().until(lambda: not events.empty(), meanwhile=aim_and_write)


def test_with_too_many_events_it_pauses_for_longer_each_time(waker, tmp_path):
    def write_a_burst():
        for job in range(2 * MAX_EVENTS_PER_S):
            append(tmp_path / f"{job}.log", b"one\n")

    now, rests = 0.0, []
    for _ in range(3):
        waker.set_folders({str(tmp_path): False}, [], now)
        Daemon().until(lambda: waker.is_overloaded, meanwhile=write_a_burst)
        waker.pause(now)
        rests.append(waker.paused_until - now)
        now = waker.paused_until
    assert rests == [2, 4, 8]


def test_a_new_log_in_a_new_folder_is_read_without_waiting_for_a_rescan(tmp_path):
    with Daemon() as daemon:
        daemon.tailer.watch([WatchPattern(f"{tmp_path}/**/*.log")])
        daemon.until_scanned()
        append(tmp_path / "job" / "a.log", b"one\n")
        daemon.until(daemon.text)


@pytest.mark.parametrize(("call", "limit"), [("_create_inotify_fd", errno.EMFILE), ("add_callback", errno.ENOSPC)])
def test_with_inotify_exhausted_logs_are_still_polled(tmp_path, monkeypatch, caplog, call, limit):
    def exhausted(*_):
        raise OSError(limit, "inotify limit reached")

    monkeypatch.setattr(InotifyFD, call, exhausted)
    append(tmp_path / "a.log", b"")
    with Daemon() as daemon:
        daemon.tailer.watch([WatchPattern(f"{tmp_path}/*.log")])
        daemon.until(lambda: "only polled" in caplog.text)
        append(tmp_path / "a.log", b"one\n")
        daemon.until(daemon.text)
