"""Runs on each node of a job, and prints what its processes do. It only reads: it pauses and signals none of them.

Its text is piped to whichever Python the node has, so it keeps to the standard library and the syntax of Python 3.6.
What it prints is described in `report.py`. Of a process's environment only the numbers of its rank leave the node, and
nothing of its arguments or variables.
"""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
import zlib
from typing import Any

MARK = "ALERTER_PROBE"  # starts each line of output, and is in the environment of a probe's own processes
PATIENCE_S = 5.0  # for one round of questions. Even /proc blocks, on a process that hangs in a page fault.
MOST_PROCESSES = 512
MOST_STACKS = 32  # in one look
MOST_FRAMES = 100
LINE_LENGTH = 900  # srun may mix longer lines of different nodes
NUMBERS = {
    "rank": ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK"),
    "world": ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"),
    "local_rank": ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"),
    "local_world": ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    "node_rank": ("NODE_RANK",),
    "task": ("SLURM_PROCID",),
    "tasks": ("SLURM_STEP_NUM_TASKS",),
}
LAUNCH = ("WORLD_SIZE", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE")  # the same for all ranks of one launch


def read(path: str, most: int = 1 << 20) -> str:
    try:
        with open(path, "rb") as file:
            return file.read(most).decode("utf-8", "replace")
    except OSError:
        return ""


def link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def run(*command: str) -> "tuple[str, str]":
    try:
        pipe = subprocess.PIPE
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)
    except OSError as error:
        return "", f"cannot run {command[0]}: {error.strerror}"
    try:
        out, err = child.communicate(timeout=PATIENCE_S - 0.5)
    except subprocess.TimeoutExpired:
        child.kill()
        return "", "it did not answer in time"
    return out.decode("utf-8", "replace"), err.decode("utf-8", "replace")


def for_each(function: Any, items: "list[Any]") -> "dict[Any, Any]":
    """All at once. Those that fail or do not return in time are left out."""
    results: dict[Any, Any] = {}
    threads = [threading.Thread(target=lambda i=item: results.update({i: function(i)}), daemon=True) for item in items]
    deadline = time.monotonic() + PATIENCE_S
    for thread in threads:
        thread.start()
        thread.join(0.02)
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))
    return dict(results)


def stat(pid: int) -> "list[str]":
    """The program's name, and then the fields from the state on."""
    head, _, rest = read(f"/proc/{pid}/stat").rpartition(") ")
    return [head.partition("(")[2], *rest.split()] if rest else []


def environment(pid: int) -> "dict[str, str]":
    return dict(entry.partition("=")[::2] for entry in read(f"/proc/{pid}/environ").split("\0"))


def find_processes(request: "dict[str, Any]") -> "list[dict[str, Any]]":
    """The user's own, of the job or below the given ones, with parents before their children."""
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    mine = [pid for pid in pids if f"\nUid:\t{os.getuid()}\t" in read(f"/proc/{pid}/status")]
    stats = {pid: fields for pid, fields in ((pid, stat(pid)) for pid in mine) if fields and fields[1] != "Z"}
    variables = for_each(environment, list(stats))
    parents = {pid: int(fields[2]) for pid, fields in stats.items() if MARK not in variables.get(pid, ())}
    parents.pop(request.get("asker", 0), None)

    def launch(pid: int) -> "list[Any]":
        return [parents.get(pid), *map(variables.get(pid, {}).get, LAUNCH)]

    job, given = request.get("job"), request.get("pids", [])
    launches = [launch(pid) for pid in given if any(launch(pid)[1:])]
    members = {
        pid
        for pid in parents
        if pid in given or launch(pid) in launches or (job and variables.get(pid, {}).get("SLURM_JOB_ID") == job)
    }
    found = sorted(pid for pid in members if parents[pid] not in members)
    for pid in found:  # which grows meanwhile
        found += [child for child, parent in parents.items() if parent == pid and child not in found]
    return [describe(pid, stats[pid], variables.get(pid, {})) for pid in found[:MOST_PROCESSES]]


def describe(pid: int, fields: "list[str]", variables: "dict[str, str]") -> "dict[str, Any]":
    process: dict[str, Any] = {"pid": pid, "parent": int(fields[2]), "program": fields[0], "looks": []}
    process["is_python"] = os.path.basename(link(f"/proc/{pid}/exe")).startswith("python")
    for key, names in NUMBERS.items():
        values = (variables.get(name, "") for name in names)
        process[key] = next((int(value) for value in values if re.fullmatch("[0-9]{1,6}", value)), None)
    return process


def spinners(pid: int) -> "dict[str, bool]":
    files = [link(f"/proc/{pid}/fd/{number}") for number in os.listdir(f"/proc/{pid}/fd")[:1024]]
    return {
        "uses_gpu": any(re.match(r"/dev/(nvidia\d|kfd)", file) for file in files),
        "uses_mpi": bool(re.search(r"mpi4py|mca_pml|(sm|vader)_segment|libccl\.so", read(f"/proc/{pid}/maps"))),
    }


def counters(pid: int) -> "dict[str, Any]":
    fields = stat(pid)
    if not fields or fields[1] == "Z":
        return {}
    wakes = re.search(r"^voluntary_ctxt_switches:\s*(\d+)", read(f"/proc/{pid}/status"), re.MULTILINE)
    return {
        "at": time.monotonic(),
        "state": fields[1],
        "cpu_s": sum(map(int, fields[12:16])) / os.sysconf("SC_CLK_TCK"),
        "io_bytes": sum(map(int, re.findall(r"^(?:[rw]char|\w+_bytes): (\d+)", read(f"/proc/{pid}/io"), re.MULTILINE))),
        "wakes": int(wakes.group(1)) if wakes else 0,
        "kernel_wait": read(f"/proc/{pid}/wchan").strip("0\n"),
    }


def main_stack(py_spy: str, pid: int) -> "dict[str, Any]":
    out, err = run(py_spy, "dump", "--nonblocking", "--json", "--pid", str(pid))
    try:
        threads = json.loads(out)
    except ValueError:
        return {"refusal": err.strip().partition("\n")[0][:200] or "it gave no answer"}
    mains = [each for each in threads if each["os_thread_id"] == pid or each["thread_name"] == "MainThread"]
    frames = (mains or threads)[-1]["frames"] if threads else []
    return {"stack": [[each["name"][:100], each["filename"][-300:], each["line"]] for each in frames[:MOST_FRAMES]]}


def gpu_use() -> "dict[str, list[float]]":
    """For each GPU, the percentages of time in which a kernel ran, and in which its memory was read or written."""
    query = "--query-gpu=uuid,utilization.gpu,utilization.memory"
    rows = re.findall(
        r"^(\S+), (\d+), (\d+)$", run("nvidia-smi", query, "--format=csv,noheader,nounits")[0], re.MULTILINE
    )
    if not rows:
        cards = re.findall(r'"(card\d+)": *\{([^}]*)', run("rocm-smi", "--showuse", "--showmemuse", "--json")[0])
        pattern = re.compile(
            r'GPU use \(%\)": *"(\d+).*(?:Read/Write Activity|GPU memory use) \(%\)": *"(\d+)', re.DOTALL
        )
        rows = [(card, *found) for card, text in cards for found in pattern.findall(text)]
    return {gpu: [float(kernels), float(memory)] for gpu, kernels, memory in rows}


def gpu_of_each_process() -> "dict[int, str]":
    """The one on which it holds the most memory, since ranks often touch the first GPU too."""
    text = run("nvidia-smi", "--query-compute-apps=pid,gpu_uuid,used_memory", "--format=csv,noheader,nounits")[0]
    rows = sorted(re.findall(r"^(\d+), (\S+), (\d+)$", text, re.MULTILINE), key=lambda row: int(row[2]))
    return {int(pid): gpu for pid, gpu, _ in rows}


def worth_a_stack(processes: "list[dict[str, Any]]") -> "list[int]":
    """A child that has its parent's rank is a helper of that rank."""
    ranks = {each["pid"]: (each["rank"], each["local_rank"]) for each in processes if each["is_python"]}
    pythons = (each for each in processes if each["is_python"])
    wanted = [
        each["pid"] for each in pythons if each["rank"] is None or ranks.get(each["parent"]) != ranks[each["pid"]]
    ]
    return sorted(wanted, key=lambda pid: ranks[pid] == (None, None))[:MOST_STACKS]


def collect(request: "dict[str, Any]") -> "dict[str, Any]":
    processes = find_processes(request)
    py_spy = shutil.which(request["py_spy"]) or shutil.which("py-spy")
    pythons = worth_a_stack(processes)
    traits = for_each(spinners, pythons)
    has_gpus = any(found["uses_gpu"] for found in traits.values())
    gpus = gpu_of_each_process() if has_gpus else {}
    gpu_looks, next_at = [], time.monotonic()
    for _ in range(request["looks"] if processes else 0):
        time.sleep(max(0.0, next_at - time.monotonic()))
        next_at = time.monotonic() + request["gap_s"]
        looks = {process["pid"]: counters(process["pid"]) for process in processes}
        stacks = for_each(
            lambda pid: main_stack(py_spy, pid) if py_spy else {"refusal": "it is not on the node"}, pythons
        )
        gpu_looks.append(gpu_use() if has_gpus else {})
        for process in processes:
            look = looks[process["pid"]]
            process["looks"] += [dict(look, **stacks.get(process["pid"], {}))] if look else []
    for process in processes:
        process.update(traits.get(process["pid"], {}), gpu=gpus.get(process["pid"]))
    alive = [process for process in processes if len(process["looks"]) == len(gpu_looks)]
    return {"processes": alive, "gpu_looks": gpu_looks}


def main() -> None:
    host, request = sys.argv[1], json.loads(sys.argv[2])
    try:
        report = collect(request)
    except Exception as error:
        report = {"error": repr(error)[:200]}
    text = base64.b64encode(zlib.compress(json.dumps(report).encode())).decode()
    for start in range(0, len(text), LINE_LENGTH):
        print(MARK, host, text[start : start + LINE_LENGTH], flush=True)
    os._exit(0)  # a thread may still be blocked


if __name__ == "__main__":
    main()
