"""The tailer with its threads, in real time."""

import os
import threading
import time

import msgspec
import pytest

from alerter.tailing import tailer
from alerter.tailing.discovery import WatchPattern
from alerter.tailing.reports import Checked, Chunk, Found, Named, ReadProblem, Rewound
from alerter.tailing.root import Root
from tests.tailing.daemon import Daemon, append
from tests.tailing.site import lines


@pytest.fixture
def daemon():
    with Daemon() as daemon:
        yield daemon


def threads_under(folder):
    return [thread for thread in threading.enumerate() if thread.name.startswith(f"tail {folder}")]


def test_a_log_larger_than_may_be_in_flight_arrives_whole(daemon, tmp_path):
    text = lines("train", 1000) * 400
    append(tmp_path / "a.log", text)
    daemon.tailer.watch([WatchPattern(f"{tmp_path}/*.log")])
    daemon.until(lambda: any(chunk.caught_up for chunk in daemon.heard(Chunk)))
    assert daemon.text() == text
    daemon.until(lambda: daemon.tailer.lag() == 0)


def test_a_writer_that_rotates_as_fast_as_it_can_loses_and_repeats_nothing(daemon, tmp_path):
    log, expected = tmp_path / "a.log", [lines(f"part {part}", 50) for part in range(21)]
    daemon.tailer.watch([WatchPattern(f"{tmp_path}/*")])
    daemon.until_scanned()
    append(log, expected[0])
    daemon.until(daemon.text, meanwhile=daemon.tailer.rescan)
    for part, text in enumerate(expected[1:]):
        log.rename(tmp_path / f"a.log.{part}")
        time.sleep(0.02)  # generations are put in order by their times, which the kernel rounds
        for line in text.splitlines(keepends=True):
            append(log, line)
    daemon.until(lambda: daemon.text().endswith(expected[-1]))
    assert daemon.text() == b"".join(expected)


def test_a_check_straight_after_a_restart_waits_for_what_was_missed(daemon, tmp_path):
    log, patterns = tmp_path / "a.log", [WatchPattern(f"{tmp_path}/*.log")]
    append(log, b"one\n")
    daemon.tailer.watch(patterns)
    daemon.until(daemon.text)
    daemon.tailer.stop()
    append(log, b"two\n")
    with daemon.successor() as successor:
        successor.tailer.watch(patterns)
        successor.tailer.check(str(log))
        successor.until(lambda: successor.heard(Checked))
        assert successor.text() == b"two\n"
        assert not successor.heard(Found)


def test_a_check_of_an_unknown_path_is_answered(daemon):
    daemon.tailer.check("/nowhere/a.log")
    daemon.until(lambda: daemon.reports == [Checked("/nowhere/a.log")])


def test_rereading_is_announced_before_its_chunks(daemon, tmp_path):
    append(tmp_path / "a.log", b"one\n")
    daemon.tailer.watch([WatchPattern(f"{tmp_path}/*.log")])
    daemon.until(daemon.text)
    [chunk] = daemon.heard(Chunk)
    daemon.tailer.reread(chunk.path, chunk.position.rewound())
    daemon.until(lambda: daemon.text() == b"one\none\n")
    assert [type(report) for report in daemon.heard(Chunk | Rewound)] == [Chunk, Rewound, Chunk]


def test_a_log_under_two_roots_is_read_once_for_the_first_pattern(daemon, tmp_path):
    log = tmp_path / "team" / "a.log"
    append(log, b"one\n")
    daemon.tailer.watch([WatchPattern(f"{tmp_path}/**/*.log"), WatchPattern(f"{tmp_path}/team/*")])
    daemon.until_scanned(watches=2)
    daemon.tailer.check(str(log))
    daemon.until(lambda: daemon.heard(Checked))
    assert [(chunk.data, chunk.watch) for chunk in daemon.heard(Chunk)] == [(b"one\n", f"{tmp_path}/**/*.log")]


def test_a_reload_hands_a_log_to_another_root_and_ends_the_old_thread(daemon, tmp_path):
    log = tmp_path / "team" / "a.log"
    append(log, b"one\n")
    daemon.tailer.watch([WatchPattern(f"{tmp_path}/team/*.log")])
    daemon.until(daemon.text)
    daemon.tailer.watch([WatchPattern(f"{tmp_path}/*/a.*")])
    append(log, b"two\n")
    daemon.until(lambda: daemon.text() == b"one\ntwo\n", meanwhile=daemon.tailer.rescan)
    daemon.tailer.watch([])
    daemon.until(lambda: not threads_under(tmp_path), meanwhile=daemon.tailer.rescan)


def test_paths_in_very_many_folders_share_a_few_threads(daemon, tmp_path):
    logs = [tmp_path / str(job) / "a.log" for job in range(40)]
    for log in logs:
        append(log, b"x")
    daemon.tailer.watch([WatchPattern(str(log)) for log in logs[:20]])
    for log in logs[20:]:
        daemon.tailer.follow(str(log), "job", is_new=True)
    daemon.until(lambda: daemon.text() == b"x" * 40)
    assert len({daemon.tailer.root_of(str(log)) for log in logs}) < 10


def test_a_named_file_that_does_not_exist_yet_is_read_when_it_does(daemon, tmp_path):
    log = tmp_path / "later" / "slurm-1.out"
    daemon.tailer.follow(str(log), "job", is_new=True)
    daemon.until(lambda: daemon.heard(ReadProblem))
    append(log, b"one\n")
    daemon.until(daemon.text, meanwhile=daemon.tailer.rescan)
    assert daemon.heard(Named) == [Named(str(log), "job", str(log))]


def test_a_name_that_is_not_utf8_can_be_stored_and_is_known_after_a_restart(daemon, tmp_path):
    log, patterns = tmp_path / os.fsdecode(b"caf\xe9.log"), [WatchPattern(f"{tmp_path}/*.log")]
    append(log, b"one\n")
    daemon.tailer.watch(patterns)
    daemon.until(daemon.text)
    assert b"caf\\xe9.log" in msgspec.msgpack.encode(daemon.reports)
    append(log, b"two\n")
    with daemon.successor() as successor:
        successor.tailer.watch(patterns)
        successor.until(successor.text)
        assert successor.text(tmp_path / "caf\\xe9.log") == b"two\n"


def test_a_root_that_hangs_is_named_and_stops_neither_the_others_nor_shutdown(daemon, tmp_path, monkeypatch):
    hung, healthy = tmp_path / "hung", tmp_path / "healthy"
    append(hung / "a.log", b"")
    append(healthy / "b.log", b"")
    daemon.tailer.watch([WatchPattern(f"{hung}/*.log"), WatchPattern(f"{healthy}/*.log")])
    daemon.until_scanned(watches=2)
    stuck, release, stat = threading.Event(), threading.Event(), os.stat

    def hanging_stat(path, **options):
        if str(path).startswith(str(hung)):
            stuck.set()
            release.wait()
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", hanging_stat)
    try:
        daemon.tailer.check(str(hung / "a.log"))
        daemon.until(stuck.is_set)
        append(healthy / "b.log", b"one\n")
        daemon.until(daemon.text)
        problem = ReadProblem(daemon.tailer.root_of(str(hung / "a.log")), "the file system does not answer", hung=True)
        assert daemon.tailer.hung_roots(time.monotonic()) == []
        assert problem in daemon.tailer.hung_roots(time.monotonic() + tailer.HUNG_AFTER_S)
        assert not daemon.heard(Checked)
        daemon.tailer.stop()
    finally:
        release.set()


def test_a_fault_in_a_reader_is_reported_and_the_reading_goes_on(daemon, tmp_path, monkeypatch):
    def fail_once(*_):
        monkeypatch.setattr(Root, "turn", turn)
        raise ZeroDivisionError("oops")

    turn = Root.turn
    monkeypatch.setattr(Root, "turn", fail_once)
    append(tmp_path / "a.log", b"one\n")
    daemon.tailer.watch([WatchPattern(f"{tmp_path}/*.log")])
    daemon.until(lambda: daemon.text() and len(daemon.heard(ReadProblem)) == 2, meanwhile=daemon.tailer.rescan)
    assert [problem.reason for problem in daemon.heard(ReadProblem)] == ["ZeroDivisionError: oops", None]


def test_ignored_files_and_folders_are_skipped_under_any_name(daemon, tmp_path):
    for name in ("job.out", "nohup.out", "state/alerter.out"):
        append(tmp_path / name, b"one\n")
    (tmp_path / "link.out").symlink_to("nohup.out")
    daemon.tailer.ignore([f"{tmp_path}/nohup.out", f"{tmp_path}/state"])
    daemon.tailer.watch([WatchPattern(f"{tmp_path}/**/*.out")])
    daemon.until_scanned()
    assert [found.path for found in daemon.heard(Found)] == [f"{tmp_path}/job.out"]


def test_a_glob_that_starts_inside_an_ignored_folder_is_read(daemon, tmp_path):
    append(tmp_path / "logs" / "job.out", b"one\n")
    daemon.tailer.ignore([str(tmp_path)])
    daemon.tailer.watch([WatchPattern(f"{tmp_path}/logs/*.out")])
    daemon.until(daemon.text)
