"""SQUEUE and SACCT were recorded from Slurm 22.05 in tests/rigs/slurm.sh."""

import pytest
from msgspec.structs import replace

from alerter.slurm.output import SEPARATOR, read_sacct, read_squeue
from tests.slurm.fake_slurm import squeue_line

SQUEUE = """\
2_0¦10¦COMPLETED¦test¦root¦root¦1798220468¦1798220470¦0:00¦UNLIMITED¦0¦node1¦node1¦1¦1¦cpu=1,node=1,billing=1¦N/A¦N/A¦\
N/A¦None¦(null)¦1¦/run/jobs/top10%noise¦/run/jobs/top10%noise/slurm-10.out¦/run/jobs/top10%noise/slurm-10.out¦arr
9¦9¦COMPLETED¦test¦root¦root¦1798220468¦1798220470¦0:00¦UNLIMITED¦0¦node1¦localhost¦1¦1¦cpu=1,node=1,billing=1¦N/A¦N/A¦\
N/A¦None¦(null)¦0¦/run/jobs/plain¦/run/jobs/plain/slurm-9.out¦N/A¦inter
6_[0-9%2]¦6¦PENDING¦test¦root¦root¦1798220468¦N/A¦0:00¦UNLIMITED¦0¦¦n/a¦1¦1¦cpu=1,mem=1M,node=1,billing=1¦N/A¦N/A¦N/A¦\
JobHeldUser¦(null)¦1¦/run/jobs/plain¦/run/jobs/plain/slurm-6.out¦/run/jobs/plain/slurm-6.out¦held
4¦4¦RUNNING¦test¦root¦root¦1798220468¦1798220470¦0:09¦UNLIMITED¦0¦node1¦node1¦1¦1¦cpu=1,node=1,billing=1¦N/A¦N/A¦N/A¦\
None¦(null)¦1¦/run/jobs/plain¦/run/jobs/plain/%x-%5j.out¦/run/jobs/plain/%N-%u-100%%.err¦a|b%n
""".replace("¦", SEPARATOR)
SACCT = """\
4|FAILED|3:0|1798178985|00:00:01
4.batch|FAILED|3:0|1798178985|00:00:01
4.0|FAILED|3:0|1798178985|00:00:01
5|CANCELLED by 0|0:0|1798178985|00:00:06
5.batch|CANCELLED|0:15|1798178985|00:00:06
6|REQUEUED|0:0|1798178985|00:00:06
6.batch|CANCELLED|0:15|1798178985|00:00:06
3_0|RUNNING|0:0|1798178985|00:00:15
6|PENDING|0:0|Unknown|00:00:00
"""
ROWS = {row.id: row for row in read_squeue(f"CLUSTER: a banner\n{SQUEUE}")[0]}


def row_of(job_id="7", **fields):
    (row,), unreadable = read_squeue(squeue_line(job_id, **fields))
    assert not unreadable
    return row


def test_squeue_gives_a_row_for_each_job_and_skips_a_banner():
    assert list(ROWS) == ["2_0", "9", "6_[0-9%2]", "4"]
    assert (ROWS["4"].name, ROWS["4"].elapsed_s, ROWS["4"].limit_s, ROWS["4"].reason) == ("a|b%n", 9, None, "")
    assert (ROWS["6_[0-9%2]"].started, ROWS["6_[0-9%2]"].reason) == (None, "JobHeldUser")
    assert row_of(limit="1-02:00:00").limit_s == 26 * 3600


def test_a_waiting_array_stands_for_its_tasks():
    assert [(row.array, row.tasks) for row in ROWS.values()] == [("2", 1), (None, 1), ("6", 10), (None, 1)]
    assert replace(ROWS["4"], id="3_[1,4-10:3]").tasks == 4


def test_only_a_batch_job_that_has_started_has_logs():
    assert [row.logs for row in ROWS.values()] == [
        ["/run/jobs/top10%noise/slurm-2_0.out"],
        [],
        [],
        ["/run/jobs/plain/a|b%n-00004.out", "/run/jobs/plain/node1-root-100%.err"],
    ]


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("/top10%noise/slurm-%A_%a.out", "/top10%noise/slurm-8_13.out"),  # the default from Slurm 24.05
        ("logs/%x.out", "/top10%noise/logs/50%a.out"),
        ("/logs/%A_%3a_%J_%b_%r_%s_%n%t", "/logs/8_013_11_3_2_batch_00"),
        ("/logs/%N-%%j-%q", "/logs/gpu07-%j-%q"),
        ("/logs/k\\%j.out", "/logs/k%j.out"),
        ("/dev/shm/%j.out", "/dev/shm/11.out"),
    ],
)
def test_a_pattern_is_expanded_once_and_the_working_directory_never(pattern, path):
    assert row_of("8_13", raw=11, name="50%a", work_dir="/top10%noise", restarts=2, logs=[pattern]).logs == [path]


@pytest.mark.parametrize(
    ("fields", "gpus"),
    [
        ({"tres-alloc": "cpu=8,gres/gpu=16,gres/gpu:a100=16,gres/gpumem=80G", "tres-per-node": "gres:gpu:1"}, 16),
        ({"tres-alloc": "cpu=8,gres/gpu:a100=4,gres/gpu:1g.10gb=2"}, 6),
        ({"tres-per-node": "gpu:4"}, 8),
        ({"tres-per-node": "gres:gpu:a100:4,gres:nvme:100"}, 8),
        ({"tres-per-node": "gres/gpu"}, 2),
        ({"tres-per-node": "gres/gpu:h100"}, 2),
        ({"tres-per-job": "gres/gpu:3"}, 3),
        ({"tres-per-task": "cpu=8,gres/gpu=2"}, 8),
        ({}, 0),
    ],
)
def test_gpus_are_those_allocated_or_else_follow_from_the_request(fields, gpus):
    assert row_of(**{"tres-alloc": "cpu=8,node=2", "NumNodes": 2, "NumTasks": 4} | fields).gpus == gpus


def test_sacct_gives_each_jobs_attempts_in_order():
    attempts = {job: [(a.state, a.exit_code) for a in each] for job, each in read_sacct(SACCT).items()}
    assert attempts == {
        "4": [("FAILED", 3)],
        "5": [("CANCELLED", 0)],
        "6": [("REQUEUED", 0), ("PENDING", 0)],
        "3_0": [("RUNNING", 0)],
    }


def test_a_job_that_failed_with_a_step_out_of_memory_ran_out_of_memory():
    assert read_sacct(SACCT.replace("4.0|FAILED", "4.0|OUT_OF_MEMORY"))["4"][0].state == "OUT_OF_MEMORY"
