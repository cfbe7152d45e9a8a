import queue

from alerter.slurm.poller import SlurmPoller
from alerter.slurm.scope import Scope


def test_it_goes_on_asking_after_a_failure(slurm):
    rounds = queue.SimpleQueue()
    slurm.fail("squeue")
    poller = SlurmPoller(rounds.put, [], interval_s=0.01)
    poller.watch([Scope(users=["me"])])
    try:
        assert "squeue failed" in rounds.get(timeout=30).error
        slurm.queue("7", logs=["/logs/7.out"])
        jobs = next(answer.jobs for answer in iter(lambda: rounds.get(timeout=30), None) if answer.jobs)
        assert [job.state.id for job in jobs] == ["7"]
    finally:
        poller.stop()
        poller._thread.join()
