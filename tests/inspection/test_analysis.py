import msgspec
import pytest

from alerter.inspection.analysis import MOST_GROUPS, analyse
from alerter.inspection.report import NodeReport, Process
from alerter.observations.inspection_text import inspection_details, inspection_summary
from tests.inspection.recorded import (
    ALL_REDUCE,
    BACKWARD,
    BARRIER,
    EVALUATE,
    FETCH,
    IDLE,
    ITEM,
    MAIN,
    SPAWN,
    SPINNING,
    WORKER,
    WORKING,
    doing,
    node,
    python,
    stack,
)

WAITS, ASLEEP, SPINS = doing(ALL_REDUCE), doing(FETCH), doing(ITEM, cpu=1.0, state="R")
DENIED = "Permission Denied: Try running again with elevated permissions"


def told(report, **others):
    seen = analyse({"gpu-05": report, **others})
    return seen.condition, list(seen.suspect_ranks)


@pytest.mark.parametrize(
    ("second", "condition", "suspects"),
    [
        (ASLEEP, "stuck", [1]),
        (doing(FETCH, wakes_per_s=1), "stuck", [1]),  # it polls for a file
        (doing(ALL_REDUCE, state="T"), "stopped", [1]),
        (doing(FETCH, state="D"), "blocked", [1]),
        (None, "rank_gone", [1]),
        (WAITS, "all_waiting", []),
        (doing(BARRIER), "all_waiting", []),
        (doing(EVALUATE, cpu=1.0), "working", []),  # in one long call, or through one line
        (doing(EVALUATE, cpu=0.03, state="R"), "working", []),  # on a crowded node
        (doing(FETCH, io_per_s=5e6), "working", []),
        (doing(FETCH, state="D", wakes_per_s=50), "working", []),  # in a long fsync
        (doing(FETCH, EVALUATE), "working", []),
    ],
)
def test_one_rank_of_three_on_cpus(second, condition, suspects):
    assert told(node([WAITS, second, WAITS])) == (condition, suspects)


def test_a_slow_loop_is_at_work_since_its_collectives_end():
    keeps_pace = doing(ALL_REDUCE, wakes_per_s=2)
    seen = analyse({"gpu-05": node([keeps_pace, doing(FETCH, wakes_per_s=2), keeps_pace])})
    assert seen.condition == "working"


def test_polling_cannot_be_told_from_a_slow_loop_when_nobody_waits():
    assert told(node([doing(FETCH, wakes_per_s=2)])) == ("unknown", [])
    assert told(node([ASLEEP])) == ("all_waiting", [])


def test_a_rank_whose_loader_works_is_at_work():
    assert told(node([WAITS, ASLEEP], worker=doing(cpu=0.9))) == ("working", [])


def test_the_odd_one_out_is_blamed_where_no_collective_shows():
    assert told(node([doing(ITEM), ASLEEP, doing(ITEM)])) == ("stuck", [1])
    assert told(node([doing(ITEM), ASLEEP])) == ("all_waiting", [])


def test_what_befell_all_ranks_is_blamed_on_none():
    assert told(node([doing(FETCH, state="D")] * 3)) == ("blocked", [])


@pytest.mark.parametrize(
    ("ranks", "gpus", "condition", "suspects"),
    [
        ([SPINS, ASLEEP, SPINS], [SPINNING, IDLE, SPINNING], "stuck", [1]),
        ([SPINS, SPINS, SPINS], [SPINNING] * 3, "all_waiting", []),
        ([SPINS, SPINS, SPINS], [WORKING] * 3, "working", []),
        ([SPINS, SPINS, SPINS], [SPINNING, IDLE, SPINNING], "working", []),  # rank 1 computes on its CPU
        ([doing(BARRIER, cpu=1.0), SPINS], [SPINNING, WORKING], "working", []),
        ([doing(BACKWARD, cpu=1.0), ASLEEP], [SPINNING, IDLE], "stuck", [1]),
        ([doing(cpu=1.0, refusal=DENIED), doing(refusal=DENIED)], [SPINNING, IDLE], "stuck", [1]),
    ],
)
def test_spinning_in_nccl_is_no_work(ranks, gpus, condition, suspects):
    assert told(node(ranks, gpus=gpus)) == (condition, suspects)


@pytest.mark.parametrize("trait", ["uses_gpu", "uses_mpi"])
def test_a_busy_cpu_alone_settles_nothing_where_waiting_spins(trait):
    assert told(node([SPINS, ASLEEP], **{trait: True})) == ("unknown", [])
    assert told(node([doing(BARRIER, cpu=1.0, wakes_per_s=900), ASLEEP], **{trait: True})) == ("stuck", [1])
    assert told(node([doing(ITEM, BACKWARD, cpu=1.0)] * 2, **{trait: True})) == ("working", [])


def test_gpus_that_cannot_be_put_down_to_ranks_count_only_if_they_agree():
    assert told(node([SPINS] * 2, gpus=[SPINNING] * 2, gpu=None)) == ("all_waiting", [])
    assert told(node([SPINS] * 2, gpus=[SPINNING, IDLE], gpu=None)) == ("unknown", [])


def test_without_stacks_it_says_why_and_gives_what_proc_shows():
    seen = analyse({"gpu-05": node([doing(refusal=DENIED)] * 3)})
    assert (seen.condition, seen.ranks_seen) == ("unknown", 3)
    assert "ptrace_scope" in inspection_summary(seen)
    assert told(node([doing(refusal=DENIED), doing(state="T", refusal=DENIED)])) == ("stopped", [1])


def test_a_node_that_does_not_answer_is_the_suspect():
    seen = analyse({"gpu-05": node([WAITS] * 2, world=4)}, silent_hosts=["gpu-06"])
    assert (seen.suspect_hosts, inspection_summary(seen)) == (
        ("gpu-06",),
        "No answer came from gpu-06; the other 2 wait in `all_reduce`.",
    )


def test_ranks_that_could_not_be_seen_may_be_at_work():
    assert told(node([WAITS] * 2, world=4)) == ("unknown", [])
    assert told(node([WAITS] * 2, world=4), other=NodeReport(error="no Python")) == ("unknown", [])


def test_it_has_ended_only_if_every_node_says_so():
    assert told(NodeReport()) == ("ended", [])
    assert told(NodeReport(), other=NodeReport(error="no Python")) == ("unknown", [])


def test_a_program_that_is_not_python_is_described_and_not_blamed():
    shell = Process(pid=1, parent=0, program="bash", looks=doing())
    for cpu, condition in ((0.0, "unknown"), (0.8, "working")):
        child = Process(pid=2, parent=1, program="rsync", looks=doing(cpu=cpu))
        seen = analyse({"gpu-05": NodeReport(processes=(shell, child))})
        assert (seen.condition, [group.program for group in seen.groups]) == (condition, ["rsync"])


def test_ranks_may_be_waiting_for_a_server_beside_them():
    report = node([WAITS, ASLEEP])
    server = python(9, 0, doing(EVALUATE, cpu=1.0))
    assert told(msgspec.structs.replace(report, processes=(*report.processes, server))) == ("unknown", [])


def test_spawned_ranks_are_found_though_they_have_no_numbers():
    ranks = [python(10 + place, 1, looks) for place, looks in enumerate([WAITS, ASLEEP, WAITS, doing(WORKER)])]
    seen = analyse({"gpu-05": NodeReport(processes=(python(1, 0, doing(SPAWN)), *ranks))})
    assert (seen.suspect_ranks, seen.suspect_hosts) == ((), ("gpu-05",))
    assert inspection_summary(seen).startswith(
        "Process 11 on gpu-05 stands still in `fetch_shard` (faults.py:62); the other 2"
    )


def test_lightning_s_first_process_is_a_rank():
    others = [python(10 + local, 1, doing(BACKWARD), local_rank=local, node_rank=0, world=3) for local in (1, 2)]
    assert told(NodeReport(processes=(python(1, 0, ASLEEP), *others))) == ("stuck", [0])


def test_slurm_s_tasks_are_ranks():
    tasks = [python(10 + task, 0, WAITS, task=task, tasks=3) for task in (0, 2)]
    assert told(NodeReport(processes=tuple(tasks))) == ("rank_gone", [1])


def cluster(looks_of):
    ranks = [[looks_of(8 * host + local) for local in range(8)] for host in range(256)]
    return {f"gpu-{host:03d}": node(looks, first=8 * host, world=2048) for host, looks in enumerate(ranks)}


def test_one_rank_of_2048_is_named():
    seen = analyse(cluster(lambda rank: ASLEEP if rank == 1337 else WAITS))
    assert (seen.suspect_ranks, seen.suspect_hosts) == ((1337,), ("gpu-167",))
    assert inspection_summary(seen, 300) == (
        "Rank 1337 on gpu-167 has been in `fetch_shard` (faults.py:62) for 5 min; the other 2,047 wait in `all_reduce`."
    )
    assert inspection_details(seen).splitlines()[6:9] == [
        "Ranks 0-1336, 1338-2047 on 256 hosts wait (CPU 1%)",
        "    all_reduce (torch/distributed/distributed_c10d.py:3252)",
        "    train (train_ddp.py:54)",
    ]


def test_the_verdict_stays_small_when_2048_ranks_all_differ():
    seen = analyse(cluster(lambda rank: doing(stack(f"load data.py:{rank}", *MAIN)) if rank % 2 else WAITS))
    assert (len(seen.suspect_ranks), len(seen.groups)) == (1024, MOST_GROUPS)
    assert inspection_summary(seen).endswith("1,024 of the other 2,047 wait in `all_reduce`.")
    assert len(inspection_details(seen)) < 3000
