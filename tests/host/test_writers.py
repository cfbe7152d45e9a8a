import os
import signal
import subprocess

from alerter.host.writers import Processes, working_directory
from tests.daemon.logs import eventually


def test_the_program_behind_tee_is_a_writer_and_a_reader_is_none(tmp_path):
    log = tmp_path / "train.log"
    log.touch()
    script = "tail -f train.log & mkdir work; (cd work; exec sleep 60) | tee train.log"
    with subprocess.Popen(["sh", "-c", script], cwd=tmp_path, start_new_session=True) as shell:
        try:
            first, _ = eventually(lambda: len(found := Processes().writers([str(log)])) == 2 and found)
            eventually(lambda: working_directory(first.pid) == str(tmp_path / "work"))
            assert first.pid in Processes().family([shell.pid])
            assert Processes().is_alive(first)
        finally:
            os.killpg(shell.pid, signal.SIGKILL)
    eventually(lambda: not Processes().is_alive(first))
