import os
from pathlib import Path

import pytest

from alerter.checkpoints import space
from alerter.checkpoints.space import Spaces, ask_quota
from alerter.host.disk import Disk
from alerter.host.mounts import Mount

LUSTRE, NFS = Mount("/scratch1", "lustre", "rw"), Mount("/home", "nfs4", "rw")
HEADING = "Disk quotas for user ada (uid 1000):\n Filesystem blocks quota limit grace files quota limit grace\n"


@pytest.fixture
def answer(no_slurm):
    folder = Path(os.environ["PATH"])

    def install(command, text):
        (folder / command).write_text(f"#!/bin/sh\necho >> {folder}/calls\necho '{text}'\nexit 1\n")
        (folder / command).chmod(0o755)
        return folder / "calls"

    return install


@pytest.mark.parametrize(
    ("mount", "command", "text", "free_kib"),
    [
        (LUSTRE, "lfs", "  /scratch1  700  900  1000  -  52  0  0  -", 300),
        (LUSTRE, "lfs", "/scratch1\n   1200*  900  1000  6d  52  0  0  -", 0),
        (LUSTRE, "lfs", "  /scratch1  700  0  0  -  52  100  200  -", None),
        (NFS, "quota", f"{HEADING} /home 700 900 0  52 0 0", 200),
        (NFS, "quota", "Disk quotas for user ada (uid 1000): none", None),
        (NFS, "another", "", None),
        (Mount("/home", "ext4", "rw,noquota"), "quota", f"{HEADING} /home 700 900 0  52 0 0", None),
    ],
)
def test_the_quota_is_read_where_there_is_one(answer, mount, command, text, free_kib):
    answer(command, text)
    assert ask_quota(mount) == (None if free_kib is None else free_kib * 1024)


def test_a_quota_counts_for_the_user_s_own_folders_and_is_seldom_asked_for(answer, tmp_path, monkeypatch):
    monkeypatch.setattr(space, "mount_of", lambda path: LUSTRE)
    calls, spaces = answer("lfs", "/scratch1 700 900 1000 - 52 0 0 -"), Spaces(Disk())
    for now in range(0, 400, 50):
        measured = spaces.measure(str(tmp_path), os.getuid(), now)
        assert (measured.free_bytes, measured.is_quota) == (300 * 1024, True)
    assert len(calls.read_text()) == 2
    assert not spaces.measure(str(tmp_path), os.getuid() + 1, 400).is_quota
