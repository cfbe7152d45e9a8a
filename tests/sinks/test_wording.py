import pytest
from msgspec.structs import replace

from alerter.model import Closure, JobState, Plot, Quote, Severity, Traits
from alerter.sinks import wording
from tests.sinks.examples import CRITICAL, ENDED, JOB, RESOLVED, SPIKE, bulletin, notification


@pytest.mark.parametrize(
    ("message", "start"),
    [
        (notification(), "🟠 Warning"),
        (notification(CRITICAL, "updated", escalated=True), "🔴 Now critical"),
        (notification(CRITICAL, "updated", reminder=True, after_s=7200), "🔴 Still critical after 2 h"),
        (notification(CRITICAL, "updated", acknowledged=True), "🔴 Critical, acknowledged"),
    ],
)
def test_the_first_line_says_how_bad_which_run_and_what(message, start):
    assert wording.headline(message).startswith(f"{start} · llama-sft: Loss jumped from 2.31 to 7.9")


@pytest.mark.parametrize(
    ("closure", "start"),
    [
        (None, "✅ Resolved"),
        (Closure.RUN_ENDED, "⚫ Ended"),
        (Closure.ACCEPTED, "⚫ Accepted"),
        (Closure.RULE_OFF, "⚫ Closed (rule off)"),
        (Closure.UNWATCHED, "⚫ Closed"),
    ],
)
def test_a_resolution_leads_with_how_it_came_out_and_only_a_recovery_is_ticked(closure, start):
    over = replace(RESOLVED, closure=closure, resolution="The outcome.")
    first_line = wording.headline(notification(over, "resolved", after_s=720))
    assert first_line == f"{start} after 12 min · llama-sft: The outcome. Was: Loss jumped from 2.31 to 7.9"
    assert wording.bulletin_headline(bulletin(event="resolved", incidents=[over])).startswith(f"{start} · ")


@pytest.mark.parametrize(
    ("name", "subject"),
    [("dpo-8b", "slurm-42 (dpo-8b)"), *((name, "slurm-42") for name in ("", "wrap", "run_train.sbatch", "SLURM-42"))],
)
def test_the_first_line_names_the_job_where_that_says_more(name, subject):
    incident = replace(SPIKE, run="slurm-42", job=replace(JOB, name=name))
    assert f"· {subject}: " in wording.headline(notification(incident))


def test_the_daemons_own_problem_goes_under_its_name():
    assert "· alerter: " in wording.headline(notification(replace(SPIKE, run=None, file=None, job=None)))


def test_the_body_answers_the_questions_and_shows_its_evidence():
    assert list(wording.body(SPIKE)) == [
        "Cost: 200 steps are not yet saved",
        "Before: The gradient norm rose to 412 at step 1199",
        "Next: If it does not come back, resume from step 1000",
        "Curve: loss ▁▁▁█ 7.9 (range 2.3 to 7.9)",
        "Job: 4242 (sft) of ada, 16 GPUs on gpu[01-02]",
        "Labels: team=pretraining",
        "Log: /scratch/logs/llama-sft.out:1207, step 1,200",
        "   998 │ step 991 | loss 2.31",
        "  1207 │ step 1200 | loss 7.90",
        "Quiet: alerter silence 7f3a9c01de --for 2h",
    ]


def test_advice_is_dropped_on_recovery_but_kept_when_the_run_died():
    assert "Next" not in dict(wording.explanation_rows(RESOLVED))
    assert "Next" in dict(wording.explanation_rows(ENDED))


@pytest.mark.parametrize(
    ("values", "bars"),
    [([9, 9, 9, 9, 9, 1] * 30, "█████▁" * 4), ([1] * 60 + [9] * 60, "▁" * 12 + "█" * 12), ([float("nan")] * 3, "!!!")],
)
def test_the_sparkline_shows_a_pattern_or_an_old_onset_alike(values, bars):
    plot = Plot(metric="speed", steps=list(range(len(values))), values=values)
    assert wording.curve(replace(SPIKE, plot=plot)).split()[1] == bars


def test_an_absorbed_incident_is_named_once():
    assert wording.absorbed_rows(CRITICAL) == [("Also", "Loss is NaN since step 1210 (non_finite, critical)")]
    assert not wording.absorbed_rows(replace(CRITICAL, summary="Loss is NaN since step 1210. Before that: a spike"))


def test_a_job_known_only_by_its_id_is_just_that():
    assert wording.job(replace(SPIKE, job=JobState(id="7_1", state="PENDING"))) == "7_1"


def test_quotes_name_their_files_only_if_one_is_not_the_incidents_own():
    own = [Quote(7, "step 7"), Quote(8, "step 8", SPIKE.file)]
    assert wording.quotes(replace(SPIKE, quotes=own)) == ["7 │ step 7", "8 │ step 8"]
    others = [Quote(3, "KeyError", "/scratch/logs/llama-sft.err"), Quote(4, "lost", "/other/\x1b[2Jrank1.log")]
    assert wording.quotes(replace(SPIKE, quotes=[*own, *others])) == [
        *("llama-sft.out:", "7 │ step 7", "8 │ step 8"),
        *("llama-sft.err:", "3 │ KeyError"),
        *("/other/rank1.log:", "4 │ lost"),
    ]


def test_a_long_quotation_keeps_both_its_ends():
    quoted = wording.quotes(replace(SPIKE, quotes=[Quote(line, "text") for line in range(1, 31)]))
    assert [int(line.split()[0]) for line in quoted] == [1, 2, 3, 4, 27, 28, 29, 30]


@pytest.mark.parametrize(
    ("incident", "verbs"),
    [
        (CRITICAL, ["ack", "silence"]),
        (replace(SPIKE, traits=Traits(is_acceptable=True)), ["silence", "accept"]),
        (replace(SPIKE, severity=Severity.INFO), []),
        (RESOLVED, []),
    ],
)
def test_only_commands_that_would_help_are_offered(incident, verbs):
    assert [command.split()[1] for command in wording.commands(incident)] == verbs


def test_a_bulletin_that_is_cut_counts_what_is_left_out():
    *shown, count, last = wording.bulletin_lines(bulletin(200), 1000)
    assert sum(map(len, [*shown, last])) <= 1000
    assert count.startswith(f"… {199 - len(shown)} more lines")
    assert last.startswith("lr-sweep-199")
