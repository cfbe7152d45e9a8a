"""200 live runs, each with 20 checkpoints. All follow the same folder, each for itself."""

import os

import pytest

from alerter.checkpoints.surveyor import Surveyor, SurveyTarget
from tests.checkpoints import saves
from tests.host.virtual import VirtualTime

RUNS = 200
CALLS = {"stat": 1, "readlink": 1, "statvfs": 1, "open": 1, "fstat": 1, "pread": 1, "close": 1, "scandir": 6}


class Cluster:
    def __init__(self, folder, layout):
        self.clock, self.surveys = VirtualTime(), {}
        for step in range(1, 21):
            saves.write(folder, layout(step), at=self.clock.now - 1000 + step)
        self.surveyor = Surveyor(self._hear, monotonic=self.clock, wall=self.clock)
        for key in range(RUNS):
            self.surveyor.watch(str(key), SurveyTarget(folders=(str(folder),), started_at=0))

    def _hear(self, answer):
        self.surveys[answer.key] = answer.survey

    def calls_per_s(self, seconds):
        """Counted apart from the surveyor's own count."""
        calls = []

        def counted(function, weight):
            return lambda *arguments: calls.append(weight) or function(*arguments)

        with pytest.MonkeyPatch.context() as patch:
            for name, weight in CALLS.items():
                patch.setattr(os, name, counted(getattr(os, name), weight))
            self.clock.run(self.surveyor.rounds, seconds)
        return sum(calls) / seconds

    @property
    def newest_steps(self):
        return [survey.last_complete.step for survey in self.surveys.values()]


def test_checkpoints_of_500_files_are_seen_soon_and_within_the_budget(tmp_path):
    cluster = Cluster(tmp_path, lambda step: saves.distributed(step, ranks=499))
    assert cluster.calls_per_s(240) < 100
    assert cluster.newest_steps == [20] * RUNS

    saves.write(tmp_path, saves.distributed(21, ranks=499), at=cluster.clock.now)
    assert cluster.calls_per_s(240) < 100
    assert cluster.newest_steps == [21] * RUNS


def test_at_rest_it_uses_half_of_the_budget(tmp_path):
    cluster = Cluster(tmp_path, saves.distributed)
    cluster.calls_per_s(1200)
    assert {len(survey.saves) for survey in cluster.surveys.values()} == {20}
    assert cluster.calls_per_s(120) < 55
