"""The tailer on a real mount that raises no events, caches attributes, and hangs."""

import os
import signal
import subprocess
import sys
import time

import pytest

from alerter.tailing.discovery import WatchPattern
from alerter.tailing.reports import Checked, Replaced
from alerter.tailing.tailer import HUNG_AFTER_S
from tests.tailing.daemon import TIMEOUT_S, Daemon, append

pytestmark = pytest.mark.system


def test_lines_new_logs_and_rotations_are_found_with_no_event(share):
    append(share.back / "a.log", b"one\n")
    with Daemon() as daemon:
        daemon.tailer.watch([WatchPattern(f"{share.mount}/**/*.log*")])
        daemon.until(daemon.text)
        append(share.back / "a.log", b"two\n")
        daemon.until(lambda: daemon.text() == b"one\ntwo\n")

        append(share.back / "a.log", b"three\n")
        (share.back / "a.log").rename(share.back / "a.log.1")
        append(share.back / "a.log", b"four\n")
        append(share.back / "new" / "b.log", b"five\n")
        daemon.until(lambda: b"four" in daemon.text() and b"five" in daemon.text(), meanwhile=daemon.tailer.rescan)
        assert daemon.text(share.mount / "a.log") == b"one\ntwo\nthree\nfour\n"
        assert sorted(daemon.text().split()) == [b"five", b"four", b"one", b"three", b"two"]


def test_a_requeue_behind_cached_attributes_is_read_once(share):
    append(share.back / "a.log", b"banner\nfirst\n")
    with Daemon() as daemon:
        daemon.tailer.watch([WatchPattern(f"{share.mount}/*.log")])
        daemon.until(daemon.text)
        (share.back / "a.log").write_bytes(b"banner\nagain\nand more\n")
        daemon.until(lambda: daemon.text().endswith(b"more\n"))
        assert daemon.text() == b"banner\nfirst\nbanner\nagain\nand more\n"
        assert len(daemon.heard(Replaced)) == 1


def test_a_hung_mount_is_one_problem_stops_no_other_root_and_loses_nothing(share, tmp_path):
    logs = [share.back / "x" / "a.log", share.back / "y" / "b.log", tmp_path / "local" / "c.log"]
    for log in logs:
        append(log, b"")
    with Daemon() as daemon:
        tailer = daemon.tailer
        tailer.watch(
            [WatchPattern(f"{folder}/*.log") for folder in (share.mount / "x", share.mount / "y", logs[2].parent)]
        )
        daemon.until_scanned(watches=3)

        share.server.send_signal(signal.SIGSTOP)
        os.waitpid(share.server.pid, os.WUNTRACED)
        for log in logs:
            append(log, log.name.encode())
        tailer.check(str(share.mount / "x" / "a.log"))
        daemon.until(lambda: daemon.text() and tailer.hung_roots(time.monotonic() + HUNG_AFTER_S - 3))
        [problem] = tailer.hung_roots(time.monotonic() + HUNG_AFTER_S - 3)
        assert problem.subject == str(share.mount) == tailer.root_of(str(share.mount / "y" / "b.log"))
        assert daemon.text() == b"c.log"
        assert not daemon.heard(Checked)

        share.server.send_signal(signal.SIGCONT)
        daemon.until(lambda: len(daemon.text()) == len(b"a.logb.logc.log") and daemon.heard(Checked))
        assert tailer.hung_roots(time.monotonic()) == []


def test_a_process_can_exit_while_its_mount_hangs(share):
    program = """
import sys, time
from alerter.tailing.discovery import WatchPattern
from alerter.tailing.tailer import HUNG_AFTER_S, Tailer
tailer = Tailer(print, {}, [])
tailer.watch([WatchPattern(sys.argv[1])])
while not tailer.hung_roots(time.monotonic() + HUNG_AFTER_S - 1):
    time.sleep(0.05)
tailer.stop()
"""
    share.server.send_signal(signal.SIGSTOP)
    assert subprocess.run([sys.executable, "-c", program, f"{share.mount}/*.log"], timeout=TIMEOUT_S).returncode == 0
