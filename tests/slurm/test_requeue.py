"""A requeued job, heard of through the tracker at every moment of its life."""

import pytest

from alerter.slurm import commands
from alerter.slurm.output import read_sacct, read_squeue
from alerter.slurm.tracker import JobTracker
from alerter.testing import SimulatedRun
from tests.slurm.fake_slurm import squeue_line

EPOCH = 1_800_000_000
REQUEUED_AT, RESTARTED_AT, ENDED_AT = 100, 113, 140
REQUEUE = "slurmstepd: error: *** JOB 3 ON gpu07 CANCELLED AT 2027-01-15T08:01:40 DUE TO JOB REQUEUE ***"


def line_at(second):
    """No banner marks the second launch, and its first report is of the step that the first launch had reached."""
    step = 10 * second if second <= 51 else 500 + 10 * (second - 119) if 120 <= second < ENDED_AT else None
    said = {REQUEUED_AT: REQUEUE, 119: "Resuming from checkpoints/step_500.pt"}
    return f"step {step}/700 | loss {1 + step % 7 / 100}" if step else said.get(second)


def listing_at(second):
    if second < REQUEUED_AT:
        return squeue_line("3", started=EPOCH, elapsed=f"0:{second}")
    if second < RESTARTED_AT:
        state = "COMPLETING" if second < REQUEUED_AT + 3 else "PENDING"
        return squeue_line("3", state, started="N/A", elapsed="0:00", restarts=1)
    state = "RUNNING" if second < ENDED_AT else "COMPLETING" if second < ENDED_AT + 3 else "COMPLETED"
    elapsed = f"0:{min(second, ENDED_AT) - RESTARTED_AT}"
    return squeue_line("3", state, started=EPOCH + RESTARTED_AT, elapsed=elapsed, restarts=1)


@pytest.mark.parametrize("first_poll", range(1, 60, 3))
def test_it_is_told_as_requeued_and_then_as_finished(first_poll, monkeypatch):
    run, tracker = SimulatedRun(), JobTracker()
    monkeypatch.setattr(commands, "squeue", lambda _: read_squeue(listing_at(int(run.now))))
    monkeypatch.setattr(commands, "sacct", lambda *_: read_sacct(f"3|REQUEUED|0:0|{EPOCH}|01:40"))
    for second in range(1, 300):
        run.wait(1)
        if line := line_at(second):
            run.log(line)
        for job in tracker.poll([]).jobs if second % 60 == first_poll else ():
            run.hear(job.state)
    told = [(incident.summary.partition(" of ")[0], incident.status) for incident in run.incidents]
    assert told == [("Was requeued at step 510", "resolved"), ("Finished at step 700", "open")]
    assert run.monitor.view.job.attempt == 1
