import os

import pytest

from alerter.host.disk import Disk
from alerter.host.mounts import mount_of


def test_links_are_followed_as_the_kernel_does(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "relative").symlink_to("a/b")
    (tmp_path / "absolute").symlink_to(tmp_path / "relative")
    (tmp_path / "loop").symlink_to("loop")
    for path in ("relative", "absolute/", "absolute/../b/.", "a//b"):
        assert Disk().resolve(f"{tmp_path}/{path}") == os.path.realpath(tmp_path / "a/b")
    with pytest.raises(OSError, match="cannot be followed"):
        Disk().resolve(f"{tmp_path}/loop")


def test_a_listing_is_bounded_and_holds_only_names_that_are_text(tmp_path):
    for name in (b"a", b"b", b"c", b"caf\xe9"):
        (tmp_path / os.fsdecode(name)).touch()
    assert sorted(entry.name for entry in Disk().entries(str(tmp_path), 10)) == ["a", "b", "c"]
    assert len(Disk().entries(str(tmp_path), 2)) <= 2


def test_a_path_s_mount_is_the_nearest_above_it():
    assert mount_of("/proc/self/stat")[:2] == ("/proc", "proc")
    assert mount_of("/procession").point == "/"
