import queue

from alerter.checkpoints.checker import Checker
from alerter.observations.checkpoints import Candidate, Soundness
from tests.checkpoints.saves import NAN, trainer, write
from tests.host.hanging import hung_mount  # noqa: F401


def test_candidates_are_checked_until_one_is_whole(tmp_path):
    paths = [write(tmp_path, trainer(step, NAN if step > 200 else 0.5)) for step in (100, 200, 300)]
    answers = queue.Queue()
    Checker(answers.put).check("a", [Candidate(str(path)) for path in [tmp_path / "gone", *reversed(paths)]])
    answer = answers.get(timeout=60)
    assert [check.soundness for check in answer.checks.results] == ["missing", "non_finite", "whole"]
    assert (answer.key, answer.checks.whole.step) == ("a", 200)


def test_each_request_is_answered_once_though_a_mount_hangs(tmp_path, hung_mount):  # noqa: F811
    answers = queue.Queue()
    checker = Checker(answers.put, deadline_s=1.0)
    for key in range(6):
        checker.check(str(key), [Candidate(f"{hung_mount.path}/checkpoint-100", 100)] * 2)
    results = [answers.get(timeout=60).checks.results for _ in range(6)]
    assert {(check.soundness, check.reason, check.step) for (check,) in results} == {
        (Soundness.UNCHECKED, "the file system does not answer in time", 100)
    }

    checker.check("more", [Candidate(f"{hung_mount.path}/checkpoint-100")])
    assert answers.get(timeout=60).checks.results[0].reason == "the file system does not answer"
    assert hung_mount.calls == 6
    hung_mount.release()
    checker.check("elsewhere", [Candidate(str(write(tmp_path, trainer(100))))])
    answer = answers.get(timeout=60)
    assert (answer.key, answer.checks.whole.step) == ("elsewhere", 100)


def test_a_fault_of_ours_is_an_answer_too():
    answers = queue.Queue()
    Checker(answers.put).check("a", [Candidate(None)])
    assert answers.get(timeout=60).checks.results[0].soundness is Soundness.UNCHECKED
