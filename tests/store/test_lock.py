import json
import os
import time

import pytest

from alerter.store import StateError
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
