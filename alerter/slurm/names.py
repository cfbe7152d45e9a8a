"""Job ids in the names of logs: `slurm-4242.out`, `sweep-4242_7.err`, `4242/rank3.log`."""

import re

from alerter.slurm.job import TrackedJob

_NUMBER = re.compile(r"(?<!\d)(?=(\d+)(?:[-_](\d+))?)")
_MIN_ID_DIGITS = 4  # a shorter number is as likely a rank or a seed, unless the file is named as Slurm names them


def ids_in(path: str) -> set[str]:
    """Every job id that the file's name, or its folder's, may hold."""
    *_, folder, name = ["", *path.split("/")]
    found = set()
    for text, is_slurm_name in ((folder, False), (name, name.endswith((".out", ".err")))):
        for match in _NUMBER.finditer(text):
            job, task = match.groups()
            is_last = is_slurm_name and text[match.start() :].rpartition(".")[0] in (job, f"{job}_{task}")
            if len(job) >= _MIN_ID_DIGITS or is_last:
                found |= {job, f"{job}_{int(task)}"} if task else {job}
    return found


def ids_of(job: TrackedJob) -> set[str]:
    """An array's last task has the array's own number, which all the other tasks' logs hold too."""
    return {job.state.id} if job.raw_id == job.state.array else {job.state.id, job.raw_id}
