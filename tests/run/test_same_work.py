"""Whether another run's launch is one to compare with."""

import pytest

from alerter.monitor.monitor import Monitor
from alerter.testing import SimulatedRun
from tests.monitor.timeline import BANNER


def curve(steps, share=0.0, noise=0.0):
    """Losses by step, off by a share of the usual ones, and further off by turns."""
    return {step: (2 + 10 / (step + 5)) * (1 + share + noise * (-1) ** step) for step in steps}


def launch(run, losses, total):
    run.log(BANNER)
    for step, loss in losses.items():
        run.log(f"step {step}{f'/{total}' if total else ''} | loss {loss:.5f} | {9000 + step + len(losses)} tok/s")
    return run


def is_same_work(losses, *, total=None, reached=100):
    first, run = SimulatedRun(), SimulatedRun()
    run.monitor = Monitor("rerun", "run", run.policy)
    run.monitor.recall(launch(first, curve(range(1, reached + 1)), total).monitor.profiles())
    return launch(run, losses, total).monitor.view.earlier is not None


def test_with_no_length_to_go_by_the_losses_must_be_those_of_the_same_seed():
    assert is_same_work(curve(range(1, 11), share=0.001))
    assert not is_same_work(curve(range(1, 31), share=0.005))


def test_two_values_that_agree_are_no_evidence():
    def sparse(count):
        return {step: loss for step, loss in curve(range(1, 200)).items() if step <= count or step > 150}

    assert is_same_work(sparse(4))
    assert not is_same_work(sparse(2))


@pytest.mark.parametrize(
    ("noise", "near", "far"),
    [(0.0, 0.007, 0.02), (0.02, 0.018, 0.04), (0.1, 0.03, 0.08)],
    ids=["smooth", "noisy", "so noisy that anything would fit"],
)
def test_another_seed_may_differ_by_what_its_noise_explains(noise, near, far):
    assert is_same_work(curve(range(1, 31), near, noise), total=1000)
    assert not is_same_work(curve(range(1, 31), far, noise), total=1000)


def test_another_seed_takes_a_dozen_reports_to_recognise():
    assert not is_same_work(curve(range(1, 11), share=0.005), total=1000)
    assert is_same_work(curve(range(1, 14), share=0.005), total=1000)


def test_a_resume_carries_on_at_much_the_same_loss():
    assert is_same_work(curve(range(101, 131), share=0.05))
    assert not is_same_work(curve(range(101, 131), share=0.3))


def test_a_resume_begins_near_where_the_other_ended():
    assert is_same_work(curve(range(91, 121)))
    assert not is_same_work(curve(range(61, 91)))
