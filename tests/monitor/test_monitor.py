import itertools

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alerter.monitor.monitor import Arrival, Monitor, SnapshotError
from alerter.monitor.policy import Policy
from alerter.monitor.snapshot import version
from alerter.rules.crash import Crash
from alerter.rules.non_finite import NonFinite
from alerter.testing import SimulatedRun
from tests.monitor.timeline import (
    BANNER,
    CHILD_FAILED,
    COMPLETED,
    HOUR,
    MINUTE,
    OOM,
    START_UP,
    TIME_LIMIT,
    job,
    replay,
    report,
    saved,
    traceback,
    train,
)

POLICY = Policy()
LINES = {
    "banner": [BANNER],
    "start-up": [START_UP],
    "oom": traceback(OOM, 3),
    "traceback": traceback(),
    "mention": ["KeyError: 'x'"],
    "exit": [CHILD_FAILED],
    "time limit": [TIME_LIMIT],
    "finish": [COMPLETED],
    "evaluation": ["***** Running Evaluation *****", "eval loss 2.5"],
    "overflows": [
        f"OVERFLOW! Rank 0 Skipping step. Attempted loss scale: {2**n}, reducing to {2 ** (n - 1)}" for n in (3, 2, 1)
    ],
    "chatter": ["reading a shard"] * 8,
    "bar": ["\r".join(f"{n}%|#| {n}/100 [00:{n:02}<01:00, 1.00it/s, loss=2.{n}]" for n in range(1, 9))],
}
SCENES = st.lists(st.sampled_from([*LINES, "steps", "steps", "steps", "spike", "nan", "save", "rewind"]), max_size=14)
JOBS = st.builds(
    job,
    st.sampled_from(
        ["RUNNING", "RUNNING", "PENDING", "SUSPENDED", "REQUEUED", "FAILED", "TIMEOUT", "COMPLETED", "UNKNOWN"]
    ),
    id=st.sampled_from(["41", "42"]),
    attempt=st.integers(0, 1),
    successor=st.sampled_from([None, "42"]),
    limit_s=st.sampled_from([None, HOUR]),
)


def scenes_as_lines(scenes):
    """One list of lines for each scene."""
    step, clock = 0, itertools.count(0, 5)
    for scene in scenes:
        count, loss = {"steps": (70, None), "spike": (6, 9.0), "nan": (6, float("nan"))}.get(scene, (0, None))
        lines = [report(step + n + 1, total=400, at=next(clock), loss=loss) for n in range(count)]
        step = step // 3 if scene == "rewind" else step + count
        yield [*lines, *LINES.get(scene, []), *([saved(step)] if scene == "save" else [])]


def encoded(changes):
    """NaN is not equal to itself, but its bytes are."""
    return [msgspec.msgpack.encode(change) for change in changes]


def replayed(chunks, *, restoring=False):
    monitor, changes = Monitor("run", "run", POLICY), []
    for chunk in chunks:
        changes += monitor.feed("run.log", chunk, 0.0, arrival=Arrival.HISTORY)
        assert not monitor.take_faults()
        monitor = Monitor.restore(monitor.snapshot(), POLICY) if restoring else monitor
    return encoded([*changes, *monitor.finish(), *monitor.open_incidents()])


@settings(max_examples=60)
@given(SCENES, st.lists(st.floats(0, 1), max_size=12), st.booleans())
def test_any_chunking_gives_the_same_changes_with_or_without_restores(scenes, cuts, restoring):
    log = "".join(f"{line}\n" for lines in scenes_as_lines(scenes) for line in lines).encode()
    edges = [0, *sorted(int(cut * len(log)) for cut in cuts), len(log)]
    chunks = [log[start:end] for start, end in itertools.pairwise(edges)]
    assert replayed(chunks, restoring=restoring) == replayed([log])


def test_a_log_read_byte_by_byte_gives_the_same_changes():
    scenes = ["banner", "steps", "save", "nan", "mention", "chatter", "oom", "exit", "banner", "rewind", "bar"]
    log = "".join(f"{line}\n" for lines in scenes_as_lines(scenes) for line in lines).encode()
    assert replayed([bytes([byte]) for byte in log]) == replayed([log]) != []


@settings(max_examples=60)
@given(SCENES, st.lists(st.tuples(st.sampled_from([0, 1, MINUTE, HOUR]), st.none() | JOBS), min_size=1, max_size=8))
def test_a_live_run_is_told_the_same_across_restarts_and_its_changes_are_well_formed(scenes, pauses):
    steady, restarted = SimulatedRun(), SimulatedRun()
    for lines, (seconds, word) in zip(scenes_as_lines(scenes), itertools.cycle(pauses)):
        for run in (steady, restarted):
            run.log(*lines)
            run.wait(seconds)
            if word:
                run.hear(word)
        restarted.restart()
    assert encoded(restarted.changes) == encoded(steady.changes)
    assert_well_formed(steady.changes)


def assert_well_formed(changes):
    open_, resolved = {}, set()
    for change in changes:
        incident = change.incident
        was = open_.get(incident.rule)
        assert incident.id not in resolved
        assert (change.kind == "opened") == (was is None)
        assert was is None or (was.id == incident.id and was.severity <= incident.severity)
        assert incident.absorbed_by is None or incident.absorbed_by in {other.id for other in open_.values()}
        open_[incident.rule] = incident
        if change.kind == "resolved":
            resolved.add(open_.pop(incident.rule).id)


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data.replace(version().encode(), b"0" * 16)])
def test_a_damaged_or_outdated_snapshot_is_refused(damage):
    with pytest.raises(SnapshotError):
        Monitor.restore(damage(Monitor("run", "run", POLICY).snapshot()), POLICY)


def test_a_snapshot_does_not_grow_with_the_log():
    run, sizes = SimulatedRun(), []
    for stretch in (range(1, 2000), range(2000, 20000)):
        replay(run, *(line for step in stretch for line in (report(step), *[saved(step)] * (step % 50 == 0))))
        sizes.append(len(run.monitor.snapshot()))
    assert sizes[1] < 1.2 * sizes[0] < 30_000


def test_after_a_reload_the_incidents_of_removed_rules_resolve_and_others_stay():
    run = SimulatedRun(NonFinite, Crash)
    run.log(*(report(step, loss=float("nan")) for step in range(1, 9)), OOM)
    run.wait(3)
    run.policy = SimulatedRun(Crash).policy
    run.restart()
    run.wait(0)
    assert [(found.rule, found.status) for found in run.incidents] == [("non_finite", "resolved"), ("crash", "open")]
    assert run.incidents[0].evidence["closed"] == "rule_off"


def test_the_last_line_of_a_file_that_goes_away_is_read():
    run = SimulatedRun(Crash)
    run.monitor.feed("run.log", OOM.encode(), run.now)
    run.monitor.drop_file("run.log", run.now)
    run.wait(3)
    assert run.incidents[0].evidence["cause"] == "cuda_oom"


class TestTheOverview:
    def test_shows_where_a_run_stands_and_when_silence_would_alarm(self):
        run = SimulatedRun()
        train(run, 1, 130, total=1000, save_every=50)
        overview = run.monitor.overview()
        assert (overview.state, overview.file, overview.step, overview.total) == ("training", "run.log", 130, 1000)
        assert (overview.eta_s, overview.last_save_step, overview.speed) == (8700, 100, 10)
        assert (overview.heard_at, overview.alarm_at) == (1300, 1570)
        assert 12 <= len(overview.losses) <= 24
        assert overview.losses[-1] == overview.loss
        run.wait(5 * MINUTE)
        assert (run.monitor.overview().state, run.monitor.overview().incidents) == ("stalled", [run.incidents[0].id])

    @pytest.mark.parametrize(("line", "state"), [("reticulating splines", "unrecognised"), (START_UP, "starting")])
    def test_does_not_pass_an_unread_log_off_as_healthy(self, line, state):
        run = SimulatedRun()
        run.log(line)
        assert run.monitor.overview().state == state


def test_wall_time_is_split_into_training_saves_and_restarts():
    run = SimulatedRun()
    replay(run, *(report(step, at=10 * step) for step in range(1, 101)), f"{saved(100)} in 30 seconds")
    replay(run, *(report(step, at=10 * step + 30) for step in range(101, 121)), OOM, BANNER)
    replay(run, *(report(step, at=10 * step + 1000) for step in range(101, 201)))
    spent = run.monitor.wall_time()
    assert (spent.saves, spent.stalls) == (30, 0)
    assert (spent.restarts, spent.work_done_twice) == pytest.approx((780, 200), abs=15)
    assert spent.training == pytest.approx(2000, abs=40)
