"""`run_stalled` with evidence, at default settings unless a test says otherwise. The stacks are recorded ones."""

import json

import pytest

from alerter.inspection.analysis import analyse
from alerter.model import Severity
from alerter.observations.inspection import Condition, Inspection
from alerter.rules.run_stalled import RunStalled
from alerter.settings import Duration
from alerter.testing import SimulatedRun
from tests.inspection.recorded import ALL_REDUCE, ASLEEP, BARRIER, EVALUATING, FETCH, doing, node, stack
from tests.monitor.timeline import HOUR, MINUTE, START_UP, job, told, traceback, train

STOPPED = analyse({"gpu-05": node([doing(ALL_REDUCE), doing(ALL_REDUCE), doing(FETCH, state="T")])})
IN_SAVE = analyse({"gpu-05": node([doing(stack("write_state faults.py:66")), doing(BARRIER), doing(BARRIER)])})
ALL_WAITING = analyse({"gpu-05": node([doing(ALL_REDUCE)] * 3)})
NO_STACKS = analyse({"gpu-05": node([doing(refusal="Permission denied")] * 3)})
ENDED = Inspection(condition=Condition.ENDED)
REFUSED = Inspection(condition=Condition.UNKNOWN, obstacle="srun failed (Access denied)")


class InspectedRun(SimulatedRun):
    """Each request is answered with `shows` after `answer_s`."""

    def __init__(self, *rules, inspect=True, **settings):
        durations = {name: Duration.parse(text) for name, text in settings.items()}
        super().__init__(*rules or [RunStalled(RunStalled.Settings(**durations))], inspect=inspect)
        self.shows, self.answer_s, self.looks = REFUSED, 10, []
        self._answer_at = None

    def wait(self, seconds):
        for _ in range(int(seconds)):
            super().wait(1)
            if self._answer_at is None and self.monitor.awaits_inspection:
                self._answer_at = self.now + self.answer_s
                self.looks.append(self.now)
            if self._answer_at is not None and self.now >= self._answer_at:
                self._answer_at = None
                self.monitor.take_inspection(self.shows, self.now)

    def until_alert(self, shows):
        self.shows, start = shows, self.now
        while not self.changes and self.now < start + 3 * HOUR:
            self.wait(1)
        return self.now - start


@pytest.fixture
def run():
    trained = InspectedRun()
    train(trained, 1, 30, save_every=20)
    return trained


@pytest.mark.parametrize(
    ("last_words", "shows", "ranks", "words"),
    [
        ([], ASLEEP, [1], "Rank 1 on gpu-05 has been in `fetch_shard` (faults.py:62) for 4 min; the other 2 wait in"),
        ([], STOPPED, [2], "Rank 2 on gpu-05 is stopped"),
        (["saving checkpoint to /ckpt/step_30.pt"], IN_SAVE, [0], "Rank 0 on gpu-05 has been in `write_state`"),
        (["***** Running Evaluation *****"], ASLEEP, [1], "Rank 1 on gpu-05"),
        ([], ALL_WAITING, [], "All 3 ranks have waited in `all_reduce`"),
    ],
)
def test_a_hang_is_critical_and_named_within_5_minutes(run, last_words, shows, ranks, words):
    run.log(*last_words)
    assert run.until_alert(shows) <= 5 * MINUTE
    hang = run.changes[0].incident
    assert (hang.severity, hang.evidence["suspect_ranks"]) == (Severity.CRITICAL, ranks)
    assert hang.evidence["suspect_hosts"] == list(hang.suspect_hosts) == (["gpu-05"] if ranks else [])
    assert hang.summary.startswith(words)
    assert any("train_ddp.py" in line for line in hang.stacks)


def test_a_start_up_that_hangs_is_not_waited_out():
    run = InspectedRun()
    run.log(START_UP)
    assert run.until_alert(ASLEEP) <= 5 * MINUTE


def test_one_of_2048_ranks_is_named_in_a_short_alert(run):
    def ranks(first):
        return [doing(FETCH if rank == 1234 else ALL_REDUCE) for rank in range(first, first + 8)]

    run.until_alert(analyse({f"gpu-{n:03}": node(ranks(8 * n), first=8 * n, world=2048) for n in range(256)}))
    [hang] = run.incidents
    assert hang.summary.startswith("Rank 1234 on gpu-154 has been in `fetch_shard`")
    assert hang.summary.endswith("the other 2,047 wait in `all_reduce`.")
    assert len(json.dumps(hang.to_json())) < 2500


def test_a_silent_evaluation_that_computes_for_10_minutes_interrupts_nobody():
    run = InspectedRun(*(spec.rule for spec in SimulatedRun().policy.rules))
    run.hear(job(elapsed_s=0))
    train(run, 1, 30)
    run.shows = EVALUATING
    run.wait(10 * MINUTE)
    train(run, 31, 60)
    assert not run.alerts


@pytest.mark.parametrize("odd_look", [ASLEEP, REFUSED])
def test_one_odd_look_at_working_ranks_is_no_hang(run, odd_look):
    for shows, looks in ((EVALUATING, 8), (odd_look, 9), (EVALUATING, 11)):
        run.shows = shows
        while len(run.looks) < looks:
            run.wait(1)
        run.wait(run.answer_s)
    assert not run.incidents


def test_ranks_that_stand_still_in_another_place_each_time_do_not_end_the_wait_early(run):
    run.log("***** Running Evaluation *****")
    for shows in (ASLEEP, IN_SAVE) * 5:
        run.shows, looks = shows, len(run.looks)
        while len(run.looks) == looks:
            run.wait(1)
        run.wait(run.answer_s)
    assert not run.incidents


def test_ranks_that_work_on_and_on_are_told_of_once_after_an_hour_and_a_few_looks(run):
    assert run.until_alert(EVALUATING) == HOUR
    assert len(run.looks) <= 16
    run.wait(HOUR / 2)
    [silence] = run.incidents
    assert silence.severity is Severity.WARNING
    assert "is at work in `evaluate` (faults.py:73)" in silence.summary
    assert told(run) == [("opened", "run_stalled")]


def test_a_hang_that_follows_silent_work_is_found(run):
    run.shows = EVALUATING
    run.wait(10 * MINUTE)
    assert run.until_alert(ASLEEP) <= 5 * MINUTE


def test_no_process_left_means_that_it_has_ended(run):
    run.until_alert(ENDED)
    run.wait(HOUR)
    [change] = run.changes
    assert change.incident.summary.endswith("No process of the run is left, so it has ended.")
    assert (change.incident.severity, len(run.looks)) == (Severity.WARNING, 2)


def test_an_end_after_an_error_is_left_to_crash():
    run = InspectedRun()
    run.log(START_UP, *traceback(), *["closing"] * 50)
    run.shows = ENDED
    run.wait(9 * MINUTE)
    assert run.looks
    assert not run.incidents


@pytest.mark.parametrize("answer_s", [1, 45, 24 * HOUR])
def test_a_look_that_is_refused_or_never_answered_does_not_delay_the_alert(run, answer_s):
    blind = InspectedRun(inspect=False)
    train(blind, 1, 30, save_every=20)
    run.answer_s = answer_s
    assert run.until_alert(REFUSED) == blind.until_alert(REFUSED)
    assert not blind.looks


def test_a_refusal_is_said_once_and_seldom_tried_again(run):
    run.wait(2 * HOUR)
    [change] = run.changes
    assert change.incident.advice.startswith("Its processes could not be inspected: srun failed (Access denied). ")
    assert "suspect_ranks" not in change.incident.evidence
    assert len(run.looks) <= 7


def test_processes_whose_stacks_cannot_be_read_show_at_least_that_it_has_not_ended(run):
    run.until_alert(NO_STACKS)
    [hang] = run.incidents
    assert hang.severity is Severity.CRITICAL
    assert "ended" not in hang.summary
    assert "ptrace_scope" in hang.advice


@pytest.mark.parametrize(("shows", "then"), [(ASLEEP, "updated"), (EVALUATING, "resolved")])
def test_an_answer_that_comes_after_the_alert_corrects_it(run, shows, then):
    run.answer_s = 200
    run.until_alert(shows)
    run.wait(100)
    assert told(run) == [("opened", "run_stalled"), (then, "run_stalled")]


def test_a_later_look_that_fails_does_not_take_back_the_suspect(run):
    run.until_alert(ASLEEP)
    run.shows = REFUSED
    run.wait(HOUR)
    assert run.incidents[0].evidence["suspect_ranks"] == [1]


def test_a_run_that_prints_is_never_looked_at(run):
    for _ in range(20):
        run.wait(MINUTE)
        run.log("waiting for the data server")
    assert not run.looks


def test_a_pause_that_the_run_has_shown_before_is_not_looked_into():
    run = InspectedRun()
    train(run, 1, 4, every=10 * MINUTE)
    run.looks.clear()
    train(run, 5, 8, every=10 * MINUTE)
    assert not run.looks


@pytest.mark.parametrize("line", ["step 31 | loss 2.0", "retrying"])
def test_a_look_during_which_the_run_printed_counts_for_nothing(run, line):
    run.shows = ASLEEP
    while not run.looks:
        run.wait(1)
    run.wait(1)
    run.log(line)
    run.wait(run.answer_s)
    assert run.monitor.view.inspections.latest is None


def test_the_evidence_outlasts_a_restart(run):
    run.shows = EVALUATING
    run.wait(4 * MINUTE)
    run.restart()
    run.answer_s = HOUR
    run.wait(3 * MINUTE)
    assert not run.incidents


@pytest.mark.parametrize(("after", "alert_s"), [("20m", 20 * MINUTE), ("6s", 23)])
def test_a_fixed_wait_is_kept_but_for_the_time_that_one_look_takes(after, alert_s):
    run = InspectedRun(after=after)
    train(run, 1, 30, every=1)
    assert alert_s / 2 < run.until_alert(ASLEEP) <= alert_s
    assert run.now - 30 >= Duration.parse(after)
    assert run.changes[0].incident.evidence["suspect_ranks"] == [1]
