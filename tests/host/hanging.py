"""A folder that stands for a hung mount: calls on what is in it do not return until it is released."""

import os
import threading

import pytest

from alerter.host import disk
from alerter.host.mounts import Mount


class HungMount:
    def __init__(self, path):
        self.path, self.calls, self._released = path, 0, threading.Event()
        self.release = self._released.set

    def holds(self, path):
        return str(path).startswith(f"{self.path}/")

    def hanging(self, function):
        def call(path, *arguments, **options):
            if self.holds(path) and not self._released.is_set():
                self.calls += 1
                self._released.wait()
            return function(path, *arguments, **options)

        return call


@pytest.fixture
def hung_mount(tmp_path, monkeypatch):
    mount = HungMount(tmp_path / "hung")
    mount.path.mkdir()
    for name in ("stat", "readlink", "scandir"):
        monkeypatch.setattr(os, name, mount.hanging(getattr(os, name)))
    monkeypatch.setattr(disk, "mount_of", lambda path: Mount(str(mount.path) if mount.holds(path) else "/", "", ""))
    yield mount
    mount.release()
