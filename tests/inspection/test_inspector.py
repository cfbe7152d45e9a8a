import queue
import threading
import time
from itertools import pairwise

import pytest

from alerter.inspection import inspector
from alerter.inspection.inspector import Inspector, Limits
from alerter.inspection.launch import Target
from alerter.observations.inspection import Condition, Inspection
from tests.daemon.logs import eventually


class Steps:
    """Stands for the inspections themselves, which last until they are released."""

    def __init__(self):
        self.started, self.released, self.answers = [], threading.Event(), queue.Queue()

    def inspect(self, target, pace):
        self.started.append((target.job_id, time.monotonic()))
        self.released.wait()
        return Inspection(condition=Condition.WORKING, span_s=1 / int(target.job_id))

    def inspector(self, **limits):
        return Inspector(self.answers.put, limits=Limits(**{"start_gap_s": 0, "same_run_gap_s": 0} | limits))

    def hear(self, count):
        answers = [self.answers.get(timeout=60) for _ in range(count)]
        return {answer.key: answer.inspection for answer in answers}


@pytest.fixture
def steps(monkeypatch):
    steps = Steps()
    monkeypatch.setattr(inspector, "inspect", steps.inspect)
    yield steps
    steps.released.set()


def ask(service, *numbers):
    for number in numbers:
        service.request(str(number), Target(job_id=str(number)))


def test_200_jobs_are_inspected_a_few_at_a_time_and_each_once(steps):
    service = steps.inspector(at_once=10)
    ask(service, *range(1, 201), *range(1, 201))
    eventually(lambda: len(steps.started) >= 10)
    service.cancel("200")
    time.sleep(0.1)
    assert len(steps.started) == 10
    steps.released.set()
    assert set(steps.hear(199)) == {str(number) for number in range(1, 200)}
    assert len(steps.started) == 199


def test_starts_are_spaced_and_a_run_rests_between_inspections(steps):
    steps.released.set()
    service, began = steps.inspector(start_gap_s=0.05, same_run_gap_s=0.5), time.monotonic()
    ask(service, 1, 2, 3)
    steps.hear(3)
    assert time.monotonic() - began >= 0.1
    ask(service, 1)
    steps.hear(1)
    ((first, second),) = pairwise(at for job, at in steps.started if job == "1")
    assert second - first >= 0.5


def test_one_that_gets_no_turn_is_told_so(steps):
    ask(steps.inspector(at_once=1, longest_wait_s=0.5), 1, 2)
    assert steps.hear(1)["2"].obstacle == "too many jobs are waiting to be inspected"


def test_a_fault_of_ours_is_an_answer_too(steps):
    steps.released.set()
    ask(steps.inspector(), 0)
    assert "ZeroDivisionError" in steps.hear(1)["0"].obstacle
