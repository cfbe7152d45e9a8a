"""Whether a launch does the same work as an earlier one. When unsure, the answer is no.

Half the world submits every experiment as `train.sh`, so a like name only makes a candidate. It is the same work, on as
many GPUs and in batches of the same shape, if it resumes the other or if their lengths and early losses agree.
"""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice, pairwise

from alerter.observations.launches import LaunchProfile, Length, nearest
from alerter.quantiles import median
from alerter.run.pace import ALIKE
from alerter.run.position import REWIND
from alerter.run.sketch import END, START

CANDIDATES = 100  # the latest so many are looked at
IDENTICAL = 0.002  # losses that differ by less than this share come of the same seed ...
IDENTICAL_REPORTS = 3  # ... which so few show
NOISY_REPORTS = 12  # that it takes to see through the noise of another seed
SAME_LOSS = 0.01  # the share by which two curves may differ on average, unless their noise explains more ...
STANDARD_ERRORS = 3.0
FAR_APART = 0.05  # ... but never this much
RESUMED_LOSS = 0.1  # the share by which the loss may differ across a resume, beyond its range before


@lru_cache(maxsize=4096)
def likenesses(run: str, job_name: str) -> frozenset[str]:
    """Launches that share one of these are candidates: Slurm's name, or the file's but for its digits."""
    file = re.sub(r"\d+", "#", run.rpartition("/")[2])
    return frozenset((file, job_name)) - {""}


def same_work(launch: LaunchProfile, earlier: Sequence[LaunchProfile]) -> LaunchProfile | None:
    """The latest that did the same work. The run's own launches are asked first. `earlier` has the oldest first."""
    candidates = (other for other in reversed(earlier) if _is_candidate(launch, other))
    own_first = sorted(islice(candidates, CANDIDATES), key=lambda other: other.run_key != launch.run_key)
    return next((other for other in own_first if _resumes(launch, other) or _repeats(launch, other)), None)


def may_be_slower(launch: LaunchProfile, other: LaunchProfile) -> bool:
    """A quick test that every launch passes of which a comparison with `other` would have something to say."""
    if launch.speed_metric != other.speed_metric or not _is_candidate(launch, other):
        return False
    start = median(value for _, value in launch.slowness[:END])
    return start > (1 + ALIKE) * median(value for _, value in other.slowness)


def _is_candidate(launch: LaunchProfile, other: LaunchProfile) -> bool:
    is_alike = launch.run_key == other.run_key or not likenesses(launch.run, launch.job_name).isdisjoint(
        likenesses(other.run, other.job_name)
    )
    return is_alike and (launch.gpus, launch.shape, launch.length) == (other.gpus, other.shape, other.length)


def _resumes(launch: LaunchProfile, other: LaunchProfile) -> bool:
    is_own = launch.run_key == other.run_key
    if launch.origin:
        earliest = other.origin if is_own else min(other.last_save or math.inf, (1 - REWIND) * other.reached)
        follows = earliest <= launch.origin <= max(other.reached + _stride(other), other.last_save or 0)
    else:  # a log with no steps, whose progress starts again with each launch
        first, last = launch.first_epoch or 0, other.epoch or 0
        follows = first > max(1, other.first_epoch or 0) and abs(first - last) <= 1
    if not (follows and launch.packed_losses and other.packed_losses):
        return follows and is_own
    losses = [loss for _, loss in launch.losses[:END]]
    before = nearest(other.losses, launch.origin or other.reached, END)
    margin = RESUMED_LOSS * abs(median(before))
    return min(before) - margin <= median(losses) <= max(before) + margin


def _stride(launch: LaunchProfile) -> float:
    """Its last steps may not have been printed."""
    return max((later[0] - point[0] for point, later in pairwise(launch.slowness[-2:])), default=1)


def _repeats(launch: LaunchProfile, other: LaunchProfile) -> bool:
    if launch.origin != other.origin:
        return False
    theirs = dict(other.losses[:START])
    pairs = [(loss, theirs[step]) for step, loss in launch.losses[:START] if step in theirs]
    if len({loss for loss, _ in pairs}) < IDENTICAL_REPORTS:  # a constant, such as an RL loss of 0, is no evidence
        return False
    gaps = [(ours - their) / (max(abs(ours), abs(their)) or 1.0) for ours, their in pairs]
    if all(abs(gap) < IDENTICAL for gap in gaps):
        return True
    if launch.length == Length() or len(gaps) < NOISY_REPORTS:
        return False
    noise = math.sqrt(sum((later - gap) ** 2 for gap, later in pairwise(gaps)) / (2 * (len(gaps) - 1)))
    halves = gaps[: len(gaps) // 2], gaps[len(gaps) // 2 :]  # all models of one vocabulary begin at the same loss
    limit = min(max(SAME_LOSS, STANDARD_ERRORS * noise / math.sqrt(len(halves[0]))), FAR_APART)
    return all(abs(sum(half) / len(half)) < limit for half in halves)
