from tests.detect.noise import caught_share, interrupted_share


def test_hardly_any_healthy_run_interrupts():
    assert interrupted_share(seeds=10) < 0.02


def test_a_loss_that_triples_and_stays_is_caught_nine_times_in_ten():
    assert caught_share(seeds=5) >= 0.9
