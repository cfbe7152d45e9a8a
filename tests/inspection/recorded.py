"""Stacks that py-spy gave of tests/trainers/jobs/train_ddp.py under torchrun, and nodes that are made of them."""

from alerter.inspection.analysis import analyse
from alerter.inspection.report import GpuLook, Look, NodeReport, Process, RawFrame

SITE = "/opt/env/lib/python3.11/site-packages"
LOOKS, GAP_S = 4, 3.0


def stack(*frames):
    """Each is "function file:line". A file in a folder is a library's."""
    parts = [frame.replace(":", " ").split() for frame in frames]
    return tuple(
        RawFrame(name, f"{SITE if '/' in file else '/home/ada'}/{file}", int(line)) for name, file, line in parts
    )


MAIN = ("main train_ddp.py:72", "<module> train_ddp.py:77")
WRAPPER = "_exception_logger.<locals>.wrapper torch/distributed/c10d_logger.py:83"
ALL_REDUCE = stack("all_reduce torch/distributed/distributed_c10d.py:3252", WRAPPER, "train train_ddp.py:54", *MAIN)
BARRIER = stack("barrier torch/distributed/distributed_c10d.py:5200", WRAPPER, "save train_ddp.py:29", *MAIN)
BACKWARD = stack(
    "_engine_run_backward torch/autograd/graph.py:979",
    "backward torch/autograd/__init__.py:395",
    "Tensor.backward torch/_tensor.py:623",
    "train train_ddp.py:56",
    *MAIN,
)
FETCH = stack("fetch_shard faults.py:62", "Fault.in_step faults.py:39", "train train_ddp.py:52", *MAIN)
EVALUATE = stack("evaluate faults.py:73", "Fault.in_step faults.py:41", "train train_ddp.py:52", *MAIN)
ITEM = stack("train train_ddp.py:59", *MAIN)
TORCHRUN = stack(
    "SimpleElasticAgent._invoke_run torch/distributed/elastic/agent/server/api.py:923",
    "SimpleElasticAgent.run torch/distributed/elastic/agent/server/api.py:745",
    "launch_agent torch/distributed/launcher/api.py:374",
)
SPAWN = stack("ProcessContext.join torch/multiprocessing/spawn.py:149", *MAIN)
WORKER = stack("Queue.get multiprocessing/queues.py:113", "_worker_loop torch/utils/data/_utils/worker.py:315", *MAIN)

IDLE, SPINNING, WORKING = GpuLook(0, 0), GpuLook(100, 0), GpuLook(100, 38)


def doing(*stacks, cpu=0.01, state="S", io_per_s=0, wakes_per_s=0, refusal=""):
    """The looks at a process, which goes through these stacks in turn."""
    return tuple(
        Look(
            at=(at := number * GAP_S),
            state=state,
            cpu_s=5 + cpu * at,
            io_bytes=int(io_per_s * at),
            wakes=int(wakes_per_s * at),
            stack=stacks[number % len(stacks)] if stacks else (),
            refusal=refusal,
        )
        for number in range(LOOKS)
    )


def python(pid, parent, looks, **fields):
    return Process(pid=pid, parent=parent, program="python", is_python=True, looks=looks, **fields)


def node(ranks, *, first=0, world=None, gpus=(), worker=None, **traits):
    """torchrun, a rank for each list of looks that is not None, and a data-loader worker for each rank."""
    processes = [python(1, 0, doing(TORCHRUN, wakes_per_s=10))]
    for local, looks in enumerate(ranks):
        numbers = {"rank": first + local, "world": world or len(ranks), "local_rank": local, "local_world": len(ranks)}
        if looks:
            own = {"uses_gpu": True, "gpu": f"GPU-{local}"} if gpus else {}
            processes.append(python(100 + local, 1, looks, **numbers, **own | traits))
            processes.append(python(200 + local, 100 + local, worker or doing(), **numbers))
    readings = {f"GPU-{local}": look for local, look in enumerate(gpus)}
    return NodeReport(processes=tuple(processes), gpu_looks=(readings,) * LOOKS)


ASLEEP = analyse({"gpu-05": node([doing(ALL_REDUCE), doing(FETCH), doing(ALL_REDUCE)])})
EVALUATING = analyse({"gpu-05": node([doing(ALL_REDUCE), doing(EVALUATE, cpu=1, state="R"), doing(ALL_REDUCE)])})
