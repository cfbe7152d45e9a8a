"""Seeded losses of healthy runs, with noise of many shapes."""

import math
import random
from collections import deque

from alerter.model import Sample
from alerter.testing import SimulatedRun


def gaussian(rng):
    sigma = rng.uniform(0.005, 0.15)
    return lambda: max(0.05, rng.gauss(1, sigma))


def log_normal(rng):
    sigma = rng.uniform(0.2, 0.7)
    return lambda: rng.lognormvariate(0, sigma)


def heavy_tailed(rng):
    shape, size = rng.uniform(1.8, 3.5), rng.uniform(0.1, 0.6)
    return lambda: 1 + size * (rng.paretovariate(shape) - 1)


def hard_batches(rng):
    chance, height = rng.uniform(0.005, 0.05), rng.uniform(2, 10)
    return lambda: rng.gauss(1, 0.05) * (rng.uniform(1.5, height) if rng.random() < chance else 1)


def two_kinds(rng):
    share, other = rng.uniform(0.1, 0.5), rng.uniform(1.3, 2.5)
    return lambda: rng.gauss(1, 0.05) * (other if rng.random() < share else 1)


def wandering(rng):
    memory, sigma, level = rng.uniform(0.8, 0.97), rng.uniform(0.02, 0.12), 0.0

    def draw():
        nonlocal level
        level = memory * level + rng.gauss(0, sigma * math.sqrt(1 - memory**2))
        return math.exp(level)

    return draw


def raw(values, rng):
    return values


def exponential_average(values, rng):
    memory, level = rng.choice([0.7, 0.9, 0.95, 0.99]), values[0]
    return [level := memory * level + (1 - memory) * value for value in values]


def window_average(values, rng):
    window = deque(maxlen=rng.choice([5, 20, 50]))
    return [window.append(value) or sum(window) / len(window) for value in values]


def epoch_average(values, rng):
    sums = [0.0]
    for index, value in enumerate(values):
        sums.append(value + (sums[-1] if index % EPOCH else 0))
    return [total / (index % EPOCH + 1) for index, total in enumerate(sums[1:])]


EPOCH = 150
NOISES = (gaussian, log_normal, heavy_tailed, hard_batches, two_kinds, wandering)
SMOOTHINGS = (raw, exponential_average, window_average, epoch_average)
SHAPES = [(noise, smoothing) for noise in NOISES for smoothing in SMOOTHINGS]


def losses(noise, smoothing, seed, reports, tripled_from=None):
    rng = random.Random(f"{noise.__name__} {smoothing.__name__} {seed}")
    draw, floor, pace = noise(rng), rng.uniform(0.3, 3), rng.uniform(10, 200)
    start = floor * rng.uniform(0.5, 4)
    values = [(floor + start / (1 + index / pace)) * draw() for index in range(reports)]
    if tripled_from is not None:
        values[tripled_from:] = [3 * value for value in values[tripled_from:]]
    return smoothing(values, rng)


def alerts(values, smoothing):
    """What all the rules say of a run with these losses."""
    run = SimulatedRun()
    if smoothing is epoch_average:
        places = [{"epoch": float(n // EPOCH), "batch": n % EPOCH + 1, "batches": EPOCH} for n in range(len(values))]
        run.take(Sample(n + 1, None, None, {"loss": value}, **places[n]) for n, value in enumerate(values))
    else:
        run.take(Sample(step, step, None, {"loss": value}) for step, value in enumerate(values, 1))
    return run.alerts


def interrupted_share(seeds):
    runs = [(*shape, seed) for shape in SHAPES for seed in range(seeds)]
    return sum(bool(alerts(losses(*run, reports=1500), run[1])) for run in runs) / len(runs)


def caught_share(seeds):
    runs = [(*shape, seed) for shape in SHAPES for seed in range(seeds)]
    told = [alerts(losses(*run, reports=900, tripled_from=600), run[1]) for run in runs]
    return sum(any(alert.line > 600 for alert in each) for each in told) / len(runs)


if __name__ == "__main__":
    print(f"healthy runs that interrupt: {interrupted_share(60):.1%}; tripled losses caught: {caught_share(30):.1%}")
