from itertools import pairwise

from alerter.run.sketch import Sketch


def test_a_long_series_keeps_both_ends_whole_and_a_few_points_of_every_stretch():
    sketch = Sketch()
    for step in range(1, 10_001):
        sketch.add(step, 1.0)
    steps = [step for step, _ in sketch.points()]
    assert steps[:20] == list(range(1, 21))
    assert steps[-5:] == list(range(9996, 10_001))
    assert len(steps) < 80
    assert all(later <= 2 * step for step, later in pairwise(steps))
