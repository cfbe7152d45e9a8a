import pytest

from alerter.observations.inspection import Activity, Condition, Frame, Inspection, RankGroup
from alerter.observations.inspection_text import inspection_details, inspection_summary

FETCH = Frame("fetch_shard", "data.py", 88, is_own=True)
STEP = Frame("step", "train.py", 40, is_own=True)
ALL_REDUCE = Frame("all_reduce", "torch/distributed/distributed_c10d.py", 2900)


def group(activity, ranks, *frames, hosts=("gpu-05",)):
    call = frames[0].function if frames and not frames[0].is_own else ""
    return RankGroup(activity=activity, count=len(ranks), ranks=tuple(ranks), hosts=hosts, frames=frames, call=call)


def inspection(condition, *groups, **fields):
    return Inspection(condition=condition, groups=groups, ranks_seen=sum(each.count for each in groups), **fields)


OTHERS = group(Activity.WAITING, [0, *range(2, 64)], ALL_REDUCE, STEP, hosts=tuple(f"gpu-0{n}" for n in range(8)))
STUCK = inspection(Condition.STUCK, group(Activity.STILL, [1], FETCH, STEP), OTHERS)


@pytest.mark.parametrize(
    ("seen", "sentence"),
    [
        (
            STUCK,
            "Rank 1 on gpu-05 has been in `fetch_shard` (data.py:88) for 5 min; the other 63 wait in `all_reduce`.",
        ),
        (
            inspection(Condition.STOPPED, group(Activity.STOPPED, [1]), OTHERS),
            "Rank 1 on gpu-05 is stopped; the other 63 wait in `all_reduce`.",
        ),
        (
            inspection(Condition.ALL_WAITING, OTHERS),
            "All 63 ranks have waited in `all_reduce` (called from `step`, train.py:40) for 5 min.",
        ),
        (
            inspection(Condition.RANK_GONE, OTHERS, suspect_ranks=(1,), suspect_hosts=("gpu-05",)),
            "Rank 1 on gpu-05 has gone; the other 63 wait in `all_reduce`.",
        ),
        (
            inspection(Condition.RANK_GONE, OTHERS, suspect_hosts=("gpu-09",)),
            "No answer came from gpu-09; the other 63 wait in `all_reduce`.",
        ),
        (
            inspection(
                Condition.WORKING, group(Activity.WORKING, [64], STEP), OTHERS, group(Activity.STILL, [1], FETCH)
            ),
            "Rank 64 on gpu-05 is at work in `step` (train.py:40); 63 of the other 64 wait in `all_reduce`.",
        ),
        (inspection(Condition.ENDED), "No process of the run is left, so it has ended."),
        (
            inspection(Condition.UNKNOWN, obstacle="srun did not answer"),
            "Its processes could not be inspected: srun did not answer.",
        ),
    ],
)
def test_the_summary_is_one_sentence(seen, sentence):
    assert inspection_summary(seen, 300) == sentence


def test_no_length_of_time_is_claimed_unless_the_caller_knows_it():
    assert inspection_summary(STUCK).startswith("Rank 1 on gpu-05 stands still in `fetch_shard` (data.py:88);")


def test_the_details_give_each_group_with_its_stack():
    assert inspection_details(STUCK).splitlines() == [
        "Rank 1 on gpu-05 stands still (CPU 0%)",
        "    fetch_shard (data.py:88)",
        "    step (train.py:40)",
        "Ranks 0, 2-63 on 8 hosts wait (CPU 0%)",
        "    all_reduce (torch/distributed/distributed_c10d.py:2900)",
        "    step (train.py:40)",
    ]
