import pytest

from benchmarks.accuracy.builds import Incident, Record
from benchmarks.accuracy.differences import differences
from benchmarks.accuracy.faults import inject
from benchmarks.accuracy.labels import CalmStretch, Label, Window
from benchmarks.accuracy.measures import Score

SPIKE = Window(["loss_spike"], (100, 110))
EARLIER = Window(["grad_spike"], (40, 60))
CANCELLED = Window(["crash"], cause="cancelled")


def found(line, rule="loss_spike", severity="warning", **fields):
    return Incident(rule, severity, line, **fields)


def judged(incidents, must=(), may=(), **label):
    score = Score()
    score.check_incidents(Label(must=list(must), may=list(may), **label), incidents)
    return score.totals


@pytest.mark.parametrize(
    ("incidents", "must", "may", "caught", "false"),
    [
        pytest.param([found(110)], SPIKE, [], 1, 0, id="in the window"),
        pytest.param([found(111)], SPIKE, [], 0, 1, id="late"),
        pytest.param([found(100, severity="info")], SPIKE, [], 0, 0, id="too quiet"),
        pytest.param([found(1, severity="info")], Window(["loss_spike"], info=True), [], 1, 0, id="info is enough"),
        pytest.param([found(1, step=7)], Window(["loss_spike"], steps=(5, 9)), [], 1, 0, id="by step"),
        pytest.param([found(100, "grad_spike")], SPIKE, [], 0, 0, id="a related rule"),
        pytest.param([found(100, "crash")], SPIKE, [], 0, 1, id="an unrelated rule"),
        pytest.param([found(50)], SPIKE, [EARLIER], 1, 0, id="still open from a debatable event"),
        pytest.param([found(50, end_line=99)], SPIKE, [EARLIER], 0, 0, id="closed since a debatable event"),
        pytest.param([found(50)], SPIKE, [], 0, 1, id="still open from a false alarm"),
        pytest.param([found(100), found(105)], SPIKE, [], 1, 1, id="doubled"),
        pytest.param([found(100, end_line=105), found(105)], SPIKE, [], 1, 0, id="told again"),
        pytest.param([found(100, id="a"), found(200, "crash", absorbed_by="a")], SPIKE, [], 1, 0, id="absorbed"),
        pytest.param(
            [found(100, id="a", end_line=150), found(200, "crash", absorbed_by="a")], SPIKE, [], 1, 1, id="too late"
        ),
        pytest.param([found(9, "crash", "info")], CANCELLED, [], 1, 0, id="a cancellation"),
        pytest.param([found(9, "crash")], CANCELLED, [], 1, 1, id="a cancellation that interrupts"),
    ],
)
def test_what_is_caught_and_what_is_false(incidents, must, may, caught, false):
    totals = judged(incidents, [must], may)
    assert (totals["incidents_ok"], totals["false_alarms"]) == (caught, false)


def test_an_unlabelled_hang_is_unjudged_only_in_a_public_log():
    public, written = judged([found(5, "run_stalled")], repo="a/b"), judged([found(5, "run_stalled")])
    assert (public["unjudged"], public["false_alarms"], written["unjudged"], written["false_alarms"]) == (1, 0, 0, 1)


@pytest.mark.parametrize(("advice", "step", "true"), [("Lower the RATE", 200, 3), ("Look for bad data", 300, 0)])
def test_statements_are_checked(advice, step, true):
    incident = found(1, advice=advice, checkpoint={"step": step})
    totals = judged([incident], [Window(["loss_spike"], checkpoint=200)], says=["rate"], never_says=["bad data"])
    assert (totals["statements"], totals["statements_ok"]) == (3, true)


@pytest.mark.parametrize(
    ("wanted", "right", "misread"),
    [
        ({"loss": 2.001}, 1, 0),
        ({"loss": 2.01}, 0, 1),
        ({"loss": None}, 0, 1),
        ({"step": 10_001}, 0, 1),
        ({"lr": 0.1}, 0, 0),
        ({"lr": None}, 1, 0),
        ({"grad_norm": "nan"}, 1, 0),
    ],
)
def test_a_value_is_right_missing_or_misread(wanted, right, misread):
    score = Score()
    sample = Record("sample", 3, 10_000, {"loss": 2.0, "grad_norm": "nan"})
    score.check_reading(Label(spot=[{"line": 3} | wanted], must=[], may=[]), [sample])
    assert (score.totals["values_ok"], score.totals["values_misread"]) == (right, misread)


@pytest.mark.parametrize(("lines", "labelled", "is_read"), [(980, 1000, 1), (979, 1000, 0), (7, 10, 1), (6, 10, 0)])
def test_a_log_is_read_when_nearly_all_its_lines_with_a_loss_are(lines, labelled, is_read):
    score = Score()
    redrawn = [Record("sample", line, None, {"loss": 2.0}) for line in range(lines)] * 2
    score.check_reading(Label(loss_lines=labelled, spot=[{"line": 1, "loss": 2.0}], must=[], may=[]), redrawn)
    assert score.totals["logs_read_ok"] == is_read


def test_faults_are_printed_as_the_log_prints_its_numbers():
    line = b'\xff "loss": 2.00e-01, 12,000 tok/s, 1.50 s'
    patterns = {"loss": r'loss": ([^,]+)', "tokens_per_s": r"(\S+) tok", "step_time_s": r"(\S+) s"}
    copies = {it.window.why: it for it in inject({"a.log": (line + b"\n") * 300}, CalmStretch(101, patterns))}
    lines = {name: copy.files["a.log"].splitlines() for name, copy in copies.items()}

    assert all(copy[:100] == [line] * 100 for copy in lines.values())
    assert all(copies[name].window.lines == (101, len(copy)) for name, copy in lines.items())
    assert lines["spike"][100] == line.replace(b"2.00e-01", b"3.60e-01")
    assert lines["climb"][-1] == line.replace(b"2.00e-01", b"4.40e-01")
    assert lines["nan"][100:] == [line.replace(b"2.00e-01", b"NaN")] * 5
    assert lines["slowdown"][100:] == [b'\xff "loss": 2.00e-01, 6,000 tok/s, 3.00 s'] * 140
    assert lines["periodic"][100:] == [b'\xff "loss": 2.00e-01, 2,400 tok/s, 7.50 s', *[line] * 6] * 10


def test_differences_tell_facts_from_wording():
    old = [found(1), found(2, summary="Up"), found(3), found(4, summary="Gone")]
    new = [found(1), found(2, summary="Rose"), found(3, severity="critical"), found(5, summary="New")]
    assert [(difference.text, difference.is_only_wording) for difference in differences(old, new)] == [
        ("~ loss_spike at line 2: reworded\n    - Up\n    + Rose", True),
        ("~ loss_spike at line 3: severity warning -> critical", False),
        ("- loss_spike at line 4 (warning): Gone", False),
        ("+ loss_spike at line 5 (warning): New", False),
    ]
