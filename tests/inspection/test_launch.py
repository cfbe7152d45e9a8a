import ast
import json
import os
import signal
from pathlib import Path

import msgspec
import pytest

from alerter.host.writers import Processes
from alerter.inspection import probe
from alerter.inspection.launch import Pace, Target, inspect
from alerter.inspection.report import read_reports
from tests.inspection.jobs import PACE, TOKEN, install, job, skip_unless_stacks_can_be_read

pytestmark = pytest.mark.usefixtures("no_slurm")

RUN_THE_STEP = 'while [ "${1#--}" != "$1" ]; do shift; done; SLURMD_NODENAME=n1 exec "$@"'


@pytest.fixture
def log(tmp_path):
    return tmp_path / "train.log"


def here(log, **known):
    return inspect(Target(logs=(str(log),), **known), PACE)


def test_the_writer_of_a_log_is_seen_with_its_stack_and_none_of_its_secrets(log):
    with job(log) as process:
        seen = here(log)
        skip_unless_stacks_can_be_read(seen)
        assert process.poll() is None
    (group,) = seen.groups
    assert (seen.condition, group.pid, group.own_frame.function) == ("all_waiting", process.pid, "fetch_shard")
    assert TOKEN.encode() not in msgspec.json.encode(seen)
    assert log.read_text() == "ready\n"


def test_a_loop_through_one_line_is_at_work_and_a_stopped_one_stays_stopped(log):
    with job(log, "evaluate") as process:
        assert here(log).condition == "working"
        process.send_signal(signal.SIGSTOP)
        assert [here(log).condition, here(log).condition] == ["stopped"] * 2


def test_ranks_with_logs_of_their_own_are_found_together(log):
    launch = {"WORLD_SIZE": "2", "MASTER_PORT": "29511"}
    with (
        job(log, RANK="0", **launch),
        job(log.with_name("1.log"), "evaluate", RANK="1", **launch),
        job(log.with_name("other.log"), RANK="0", WORLD_SIZE="2", MASTER_PORT="29512"),
    ):
        seen = here(log)
    assert (seen.condition, seen.ranks_seen, seen.groups[0].ranks) == ("working", 2, (1,))


def test_it_has_ended_only_if_its_writer_was_once_seen_here(log):
    with job(log):
        (writer,) = Processes().writers([str(log)])
    assert here(log, writer=writer).condition == "ended"
    assert "no process of this user on this host writes its log" in here(log).obstacle


def slurm_with(*, row="7_1|9|{uid}|RUNNING|n1", srun=RUN_THE_STEP):
    install("squeue", f"echo '{row.format(uid=os.getuid())}'")
    install("srun", f'echo "$*" > "$0.arguments"; env > "$0.environment"\n{srun}')
    return Path(os.environ["PATH"])


def test_a_step_sees_the_job_s_processes_and_gets_none_of_our_secrets(log, monkeypatch):
    folder = slurm_with(row="7_1|9|{uid}|RUNNING|n[1-2]")
    with job(log, "evaluate", SLURM_JOB_ID="9"), job(log.with_name("neighbour.log"), SLURM_JOB_ID="10"):
        monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-secret")
        seen = inspect(Target(job_id="7_1"), PACE)
    assert (seen.condition, seen.ranks_seen, seen.groups[0].hosts) == ("working", 1, ("n1",))
    assert seen.obstacle.endswith("no answer came (n2)")
    assert (folder / "srun.arguments").read_text().startswith("--overlap --jobid=9 --job-name=alerter-inspect ")
    assert "xoxb" not in (folder / "srun.environment").read_text()


@pytest.mark.parametrize(
    ("row", "obstacle"),
    [
        ("7_1|9|54321|RUNNING|n1", "job 7_1 is another user's"),
        ("7_1|9|{uid}|SUSPENDED|n1", "job 7_1 is suspended, not running"),
        ("CLUSTER: a\n7_1|9|{uid}|PENDING|", "job 7_1 is pending, not running"),
        ("", "Slurm lists no job 7_1"),
    ],
)
def test_no_step_is_started_but_in_a_running_job_of_our_own(row, obstacle):
    folder = slurm_with(row=row)
    assert inspect(Target(job_id="7_1"), PACE).obstacle == obstacle
    assert not (folder / "srun.arguments").exists()


def test_a_slurm_from_before_overlap_is_asked_without_it():
    slurm_with(srun=f"[ $1 = --overlap ] && echo \"srun: unrecognized option '$1'\" >&2 && exit 1\n{RUN_THE_STEP}")
    assert inspect(Target(job_id="7_1"), PACE).condition == "ended"


def test_a_refusal_or_a_timeout_is_told():
    slurm_with(srun="echo 'srun: error: Unable to create step' >&2; exit 1")
    assert inspect(Target(job_id="7_1"), PACE).obstacle == "srun failed (srun: error: Unable to create step)"
    slurm_with(srun="sleep 600")
    assert inspect(Target(job_id="7_1"), Pace(gap_s=0, slack_s=1)).obstacle == "srun did not answer within 1 s"


def test_gpus_are_read_from_either_vendor_s_tool():
    card = {"GPU use (%)": "97", "GPU Memory Allocated (VRAM%)": "80", "GPU Memory Read/Write Activity (%)": "2"}
    assert probe.gpu_use() == {}
    install("rocm-smi", f"echo '{json.dumps({'card0': card})}'")
    assert probe.gpu_use() == {"card0": [97, 2]}
    use, processes = "GPU-a, 100, 0\nGPU-b, [N/A], [N/A]", "5, GPU-b, 9000\n5, GPU-a, 400"
    install("nvidia-smi", f"case $1 in --query-gpu*) echo '{use}';; *) echo '{processes}';; esac")
    assert (probe.gpu_use(), probe.gpu_of_each_process()) == ({"GPU-a": [100, 0]}, {5: "GPU-b"})


def test_the_probe_keeps_to_the_syntax_of_old_pythons():
    ast.parse(Path(probe.__file__).read_text(), feature_version=(3, 6))


def test_a_node_that_fails_midway_is_told_apart_from_one_with_no_processes():
    reports = read_reports(f"Welcome to the cluster\n{probe.MARK} n1\n{probe.MARK} n2\n{probe.MARK} n2 eJyr\n")
    assert {host: report.error for host, report in reports.items()} == {
        "n1": "no Python 3.6 or later finished the probe",
        "n2": "its answer was cut short",
    }
