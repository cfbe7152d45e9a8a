import json
import os
import shutil
import time

import pytest

from alerter.store import StateError
from alerter.store.host_lock import HostLock
from alerter.store.lock import CLAIM_EXPIRY_S, Lock, LockHolder, holder


def claim(folder, host, *, age_s=0):
    (folder / "holder.json").write_text(json.dumps({"host": host, "pid": 4242}))
    os.utime(folder / "holder.json", (time.time() - age_s,) * 2)


def test_it_is_held_until_it_is_released(tmp_path):
    lock = Lock(tmp_path)
    with pytest.raises(StateError, match=f"process {os.getpid()} on"):
        Lock(tmp_path)
    lock.release()
    assert holder(tmp_path) is None
    Lock(tmp_path).release()


def test_it_is_still_held_when_the_directory_has_been_deleted_however_often_that_is_tried(tmp_path):
    lock = Lock(tmp_path / "state")
    for _ in range(300):  # more than a socket's backlog, as from cron
        shutil.rmtree(tmp_path / "state")
        with pytest.raises(StateError, match=f"process {os.getpid()} on"):
            Lock(tmp_path / "state")
        lock.renew()
    lock.release()


def test_a_daemon_finds_out_that_one_which_shares_only_the_files_has_made_the_directory_again(tmp_path, monkeypatch):
    first = Lock(tmp_path / "state")
    shutil.rmtree(tmp_path / "state")
    monkeypatch.setattr(HostLock, "acquire", lambda self: None)  # as in another container
    second = Lock(tmp_path / "state")
    with pytest.raises(StateError, match="already running"):
        first.renew()
    for lock in (first, second):
        lock.release()


def test_a_daemon_on_another_host_is_respected_though_flock_does_not_reach_it(tmp_path):
    claim(tmp_path, "login2")
    with pytest.raises(StateError, match="process 4242 on login2"):
        Lock(tmp_path)
    assert holder(tmp_path) == LockHolder("login2", 4242)


def test_another_hosts_claim_lapses_with_its_heartbeat(tmp_path):
    claim(tmp_path, "login2", age_s=CLAIM_EXPIRY_S + 1)
    lock = Lock(tmp_path)
    assert holder(tmp_path).pid == os.getpid()
    lock.release()


def test_a_daemon_that_was_taken_over_finds_out_and_leaves_the_new_claim_alone(tmp_path):
    lock = Lock(tmp_path)
    claim(tmp_path, "login2")
    with pytest.raises(StateError, match="login2"):
        lock.renew()
    lock.release()
    assert holder(tmp_path) == LockHolder("login2", 4242)
