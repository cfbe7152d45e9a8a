"""Finds the queued job that will continue another one."""

import re
from collections.abc import Sequence

from alerter.slurm.output import QueueRow

_NEVER_STARTS = ("DependencyNeverSatisfied", "JobHeldAdmin", "JobHoldMaxRequeue")


def successor_of(job: QueueRow, same_name: Sequence[QueueRow]) -> QueueRow | None:
    """Among the owner's waiting jobs of the same name.

    A sweep's jobs share a name too. So one of several must wait on this job, or on its name (`singleton`), or be the
    next task of an array that runs one at a time, or have been submitted while this job ran.
    """
    waiting = [other for other in same_name if other.state == "PENDING" and other.reason not in _NEVER_STARTS]
    waiting = sorted((other for other in waiting if other.id != job.id), key=lambda other: other.submitted or 0)
    if job.array:
        return next((other for other in waiting if other.array == job.array and other.id.endswith("%1]")), None)
    waiting = [other for other in waiting if not other.array]
    depends = re.compile(rf":{job.raw_id}\b|singleton")
    if dependent := next((other for other in waiting if depends.search(other.dependency)), None):
        return dependent
    if any(other.state == "RUNNING" and other.id != job.id for other in same_name):
        return None
    later = [other for other in waiting if (other.submitted or 0) > (job.started or 0)]
    return later[0] if later else waiting[0] if len(waiting) == 1 else None
