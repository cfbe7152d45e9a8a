"""Each way in which a new launch shows itself, and what looks like it but is not."""

import json

import pytest
from click.testing import CliRunner

from alerter.cli import parse
from alerter.run.boundaries import BOUNDARIES, NEW_JOB
from alerter.testing import SimulatedRun
from tests.monitor.timeline import (
    BANNER,
    CHILD_FAILED,
    COMPLETED,
    OOM,
    START_UP,
    TIME_LIMIT,
    job,
    report,
    traceback,
)
from tests.run.tracing import alerts, boundaries, replayed

STEPS = [*map(report, range(1, 31))]
OPENING = "reading the settings of this experiment"
TRACKING = "wandb: Tracking run with wandb version 0.17.0"
LSF_FAILED = ["Exited with exit code 1.", "", "Resource usage summary:", *["    Max Threads : 6"] * 5]


def bars(last, total=100):
    return [f"{n}%|##| {n}/{total} [00:{n % 60:02}<01:00, 1.00it/s, loss=2.{n}]" for n in range(1, last + 1)]


def in_function(error="KeyError: 'lr'"):
    """A traceback that may have been caught."""
    return ["Traceback (most recent call last):", '  File "fit.py", line 9, in fit', "    step()", error]


def epochs(last):
    return [line for epoch in range(last) for line in (f"Epoch {epoch}", *(f"Loss: 0.{epoch}{n}5" for n in range(4)))]


# A reason, the lines before the boundary, and those from it on; in a second file if they are a tuple.
CASES = [
    ("counter_rewound", [*STEPS, report(1), report(2)], [report(3)]),
    ("start_up_banner", STEPS, [BANNER]),
    ("banner_after_exit", [OOM, CHILD_FAILED], [START_UP]),
    ("resume_after_death", [*STEPS, TIME_LIMIT], ["Resuming from checkpoints/step_30.pt", report(31)]),
    ("start_up_repeated", [START_UP, *STEPS, COMPLETED], [START_UP]),
    ("start_up_repeated", [START_UP, *traceback()], [START_UP]),
    ("start_up_repeated", [OPENING, *traceback()], [OPENING]),
    ("start_up_repeated", [OPENING, *[line.replace("train.py", "serve.py") for line in traceback()]], [OPENING]),
    ("start_up_repeated", [OPENING, "Epoch 1/9", *in_function()], [OPENING]),
    ("start_up_repeated", [OPENING, *["1"] * 100, *in_function()], [OPENING]),
    ("next_jobs_file", [*STEPS, TIME_LIMIT], (report(31),)),
    ("earlier_step_after_start_up", [*STEPS, START_UP], [report(21)]),
    (
        "new_loop_after_start_up",
        [OPENING, TRACKING, *bars(40), OPENING, TRACKING],
        bars(1),
    ),
    ("new_loop_after_start_up", [OPENING, *bars(100), OPENING], [bars(1)[0].replace("loss=2.1", "loss=3.3")]),
    ("earlier_step_in_new_file", [report(n, at=n) for n in range(1, 31)], (report(21, at=500),)),
    ("first_epoch_again", epochs(5), ["Epoch 0"]),
    (
        "first_epoch_after_death",
        [*(f"epoch {step // 10} global_step {step} loss 2.{step}" for step in range(1, 60)), *traceback()],
        ["Epoch: [0][10/700] loss 9.1"],
    ),
    ("new_loop_after_death", [*bars(40), *traceback()], bars(1)),
    ("first_step_after_death", traceback(), [report(1)]),
    ("steps_after_exit", [report(1, at=0), f"2026-03-01 00:00:01 {CHILD_FAILED}"], [report(2, at=600)]),
    ("error_in_start_up", [START_UP, *STEPS, START_UP], traceback()),
    ("import_failed", [*STEPS, *traceback()[:-1]], ["ModuleNotFoundError: No module named 'einops'"]),
    ("error_after_death", [*STEPS, *traceback(), *["1"] * 101], traceback()),
    ("second_job_report", [*STEPS, *LSF_FAILED], LSF_FAILED),
]
ONE_LAUNCH = {
    "two reports out of order": [*STEPS, report(1), report(2), report(31)],
    "a banner that steps follow as before": [START_UP, *STEPS, START_UP, report(31)],
    "a slow rank's banner while the first one dies": [START_UP, START_UP, *traceback(rank=0), START_UP],
    "a slow rank's first line after a caught error": [OPENING, *in_function(), OPENING, *STEPS],
    "a first line long after a caught error": [OPENING, "Epoch 1/9", *in_function(), *["1"] * 41, OPENING],
    "a warning with every epoch's bar": [OPENING, *bars(100), OPENING, *bars(100)],
    "a banner with every epoch's bar": [*["start training", *bars(100)] * 2],
    "an import that fails in the loop": [*STEPS, *traceback()[:2], *in_function("ImportError: no plots")[1:]],
    "the tracebacks of several ranks": [*STEPS, *traceback(rank=0), *["1"] * 101, *traceback(rank=1)],
    "one report of the scheduler's": [
        *STEPS,
        "TERM_RUNLIMIT: job killed after reaching LSF run time limit.",
        *LSF_FAILED,
    ],
}


@pytest.mark.parametrize(("reason", "before", "after"), CASES, ids=[case[0] for case in CASES])
def test_a_boundary_is_found_at_its_line_with_its_reason(reason, before, after):
    is_new_file = isinstance(after, tuple)
    log = {"41.log": before, "42.log": after} if is_new_file else [*before, *after]
    assert boundaries(log) == [(1 if is_new_file else len(before) + 1, reason)]


@pytest.mark.parametrize("log", ONE_LAUNCH.values(), ids=ONE_LAUNCH)
def test_what_only_looks_like_one_is_none(log):
    assert boundaries(log) == []


def test_a_file_that_is_replaced_after_the_end_is_the_next_launchs():
    run = SimulatedRun()
    run.log(*STEPS, OOM)
    run.monitor.begin_file("run.log", 1, run.now)
    run.log(*traceback())
    assert run.monitor.view.launch.reason == "file_replaced"


def test_the_schedulers_next_job_is_a_launch():
    run = SimulatedRun()
    run.hear(job())
    run.log(*STEPS)
    run.wait(600)
    run.hear(job(id="42"))
    assert run.monitor.view.launch.reason == NEW_JOB


def test_every_boundary_has_a_case():
    assert {test.__name__.lstrip("_") for test, _ in BOUNDARIES} == {"file_replaced", *(case[0] for case in CASES)}


def test_parse_shows_each_boundary_and_its_reason():
    log = "\n".join([*STEPS, BANNER, *STEPS, *STEPS])
    records = map(json.loads, CliRunner().invoke(parse.command, ["-", "--json"], input=log).stdout.splitlines())
    found = [(record["line"], record["reason"]) for record in records if record["kind"] == "boundary"]
    assert found == [(31, "start_up_banner"), (64, "counter_rewound")]
    table = CliRunner().invoke(parse.command, ["-"], input=log).stdout.replace("_", " ")
    assert "start up banner" in table
    assert "counter rewound" in table


class TestALaunchThatDiesBeforeItsFirstStep:
    FINISHED = (START_UP, *(report(step, total=30) for step in range(1, 31)), COMPLETED)

    @pytest.mark.parametrize(
        "lines",
        [
            [START_UP, *traceback()],
            traceback("SyntaxError: invalid syntax"),
            ["Successfully completed.", *["1"] * 9, *LSF_FAILED],
        ],
        ids=["with a banner", "while it is imported", "with only the scheduler's report"],
    )
    def test_is_not_pinned_on_the_one_that_finished_before_it(self, lines):
        finished, crash = replayed([*self.FINISHED, *lines])
        assert finished.summary.startswith("Finished at step 30 of 30")
        assert " before its first step" in crash.summary
        assert (crash.step, crash.cost) == (None, "")

    def test_is_not_hidden_by_the_cancellation_of_the_one_before(self):
        cancelled = "slurmstepd: error: *** JOB 41 ON n1 CANCELLED AT 2026-03-01T09:00:00 ***"
        [crash] = alerts([*STEPS, cancelled, *traceback("ModuleNotFoundError: No module named 'einops'")])
        assert crash.summary == "Crashed before its first step: ModuleNotFoundError: No module named 'einops'"


def test_a_restarted_script_with_only_a_bar_is_no_new_epoch():
    [loop] = replayed([line for _ in range(3) for line in (*bars(39), *traceback(OOM))], "restart_loop")
    assert loop.summary == "3 launches in a row have died (cuda_oom), and none got past step 39 or saved"
