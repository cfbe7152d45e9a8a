import pytest

from alerter.rules.slower_than_before import SlowerThanBefore
from alerter.testing import SimulatedRun
from tests.monitor.timeline import BANNER, OOM, job
from tests.rules.curves import told


def launch(run, step_times, *, is_printed=True):
    """The same losses each time. A speed that is not printed shows in the timestamps."""
    run.log(BANNER)
    for step, seconds in enumerate(step_times, 1):
        run.wait(seconds)
        speed = {"step_time_s": seconds} if is_printed else {"time": run.now}
        run.report(step, loss=2 + 10 / step, **speed)
    return run


def rerun(before_s, step_times, **how):
    run = launch(SimulatedRun(SlowerThanBefore), [before_s] * 60, **how)
    run.log(OOM)
    return launch(run, step_times, **how)


@pytest.mark.parametrize(("is_printed", "near_s", "slow_s"), [(True, 12, 14), (False, 14, 18)])
def test_a_speed_from_timestamps_must_be_further_off_than_a_printed_one(is_printed, near_s, slow_s):
    assert not rerun(10, [near_s] * 40, is_printed=is_printed).incidents
    assert told(rerun(10, [slow_s] * 40, is_printed=is_printed)) == [("warning", "open")]


@pytest.mark.parametrize(
    ("step_s", "too_few", "enough"),
    [(100, 9, 12), (10, 18, 22), (1, 55, 65), (0.1, 95, 105)],
    ids=["long steps", "usual steps", "the first minute", "quick steps"],
)
def test_the_slower_its_steps_the_fewer_it_takes(step_s, too_few, enough):
    assert not rerun(step_s / 2, [step_s] * too_few).incidents
    assert rerun(step_s / 2, [step_s] * enough).alerts


def test_a_launch_that_is_still_gaining_speed_is_given_time():
    warming = [80 * 0.96**step for step in range(35)]
    assert not rerun(10, warming).incidents
    assert rerun(10, warming + [20] * 15).alerts


def test_it_resolves_only_once_the_speed_has_stayed_back():
    assert told(rerun(10, [20] * 30 + [10] * 15)) == [("warning", "open")]
    assert told(rerun(10, [20] * 30 + [10] * 45)) == [("warning", "resolved")]


@pytest.mark.parametrize(("nodes", "advice"), [("n[15-18]", "--exclude=n17,n18"), ("n[17-32]", "compare GPU use")])
def test_only_a_few_new_nodes_are_worth_excluding(nodes, advice):
    first, run = SimulatedRun(SlowerThanBefore), SimulatedRun(SlowerThanBefore)
    first.hear(job(nodes="n[01-16]"))
    run.monitor.recall(launch(first, [10] * 60).monitor.profiles())
    run.hear(job(id="42", nodes=nodes))
    assert advice in launch(run, [20] * 30).alerts[0].advice
