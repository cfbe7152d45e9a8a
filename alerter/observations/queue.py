"""Slurm's reasons for a job's waiting that no amount of waiting cures, in plain words.

A limit on one job is such a reason. A limit on all of a user's or a group's jobs is not, and nor is a person's hold.
"""

import re
from typing import NamedTuple

from alerter.model import JobState


class Blocker(NamedTuple):
    words: str
    advice: str  # {job} stands for the job's id


_CHANGE = "Change that with `scontrol update JobId={job}`, or cancel it and submit it again"
_RELEASE = "`scontrol release {job}` lets it try again; if that fails too, tell the administrators"
_DEPEND = "Cancel it, or let it start regardless with `scontrol update JobId={job} Dependency=`"

_BLOCKERS = (
    ("DependencyNeverSatisfied", "a job that it depends on did not end as it requires", _DEPEND),
    ("launch failed requeued held", "its launch failed, and Slurm holds it", _RELEASE),
    ("user env retrieval failed requeued held", "Slurm could not load its user's environment, and holds it", _RELEASE),
    ("JobHoldMaxRequeue", "it has been requeued too often, and Slurm holds it", _RELEASE),
    ("PartitionTimeLimit", "it asks for more time than its partition allows", _CHANGE),
    ("PartitionNodeLimit", "its partition does not allow that number of nodes, or has too few working", _CHANGE),
    ("PartitionConfig", "it asks for resources that its partition does not have or allow", _CHANGE),
    ("BadConstraints", "no set of nodes meets its constraints", _CHANGE),
    ("MaxMemPerLimit", "it asks for more memory than is allowed for a CPU or a node", _CHANGE),
    ("InvalidAccount", "its account is not valid", _CHANGE),
    ("InvalidQOS", "its QOS is not valid", _CHANGE),
    ("AccountNotAllowed", "its account may not use its partition", _CHANGE),
    ("QOSNotAllowed", "its QOS is not allowed in its partition", _CHANGE),
    ("Reservation ?Deleted", "its reservation has been deleted", _CHANGE),
    ("QOSMaxWall.*", "it asks for more time than its QOS allows one job", _CHANGE),
    ("AssocMaxWall.*", "it asks for more time than its account allows one job", _CHANGE),
    (r"QOSMax\w+Per(Job|Node)(Limit)?", "it asks for more than its QOS allows one job", _CHANGE),
    (r"AssocMax\w+Per(Job|Node)(Limit)?", "it asks for more than its account allows one job", _CHANGE),
    (r"QOSMin\w+", "it asks for less than its QOS requires of a job", _CHANGE),
)


def blocker_of(job: JobState) -> Blocker | None:
    for reason, words, advice in _BLOCKERS:
        if re.fullmatch(reason, job.reason):
            return Blocker(words, advice.format(job=job.id.partition("_[")[0]))
    return None
