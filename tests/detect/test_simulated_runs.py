from tests.detect.noise import SHAPES, alerts, losses

SEEDS = range(10)


def test_fewer_than_one_healthy_run_in_a_hundred_interrupts():
    runs = [(*shape, seed) for shape in SHAPES for seed in SEEDS]
    interrupted = [run for run in runs if alerts(losses(*run, reports=1000), run[1])]
    assert len(interrupted) < len(runs) / 100, interrupted


def test_a_loss_that_triples_and_stays_is_caught_nine_times_in_ten():
    runs = [(*shape, seed) for shape in SHAPES for seed in SEEDS[:5]]
    told = [alerts(losses(*run, reports=900, tripled_from=600), run[1]) for run in runs]
    assert sum(any(alert.line > 600 for alert in each) for each in told) >= 0.9 * len(runs)
