"""Takes one action, after a last look at its checkpoint and its job. It blocks, for a bounded time."""

import os
import queue

from alerter.actions import wording
from alerter.actions.settings import ActionSettings
from alerter.checkpoints.checker import Checked, Checker
from alerter.model import Action, Checkpoint, Incident
from alerter.observations.checkpoints import Candidate
from alerter.slurm import control
from alerter.slurm.commands import SlurmError
from alerter.slurm.control import Listing
from alerter.slurm.job import TrackedJob


def execute(settings: ActionSettings, incident: Incident, job: TrackedJob) -> Action:
    job_id = job.state.id
    try:
        if settings.do == "requeue" and (flaw := _flaw_of(incident.checkpoint)):
            return wording.skipped(settings, job_id, flaw)
        if (listing := control.find(job)) is None:
            return wording.skipped(settings, job_id, "Slurm no longer lists it")
        if change := _change(job, listing):
            return wording.skipped(settings, job_id, change)
        if settings.dry_run:
            return wording.done(settings, job_id)
        (control.requeue if settings.do == "requeue" else control.cancel)(job)
        note = _keep_off(job, listing, incident.suspect_hosts) if settings.do == "requeue" else ""
        after = control.find(job)
    except SlurmError as error:
        return wording.failed(settings, job_id, str(error))
    if after and (after.state, after.started) == (listing.state, listing.started):
        return wording.failed(settings, job_id, f"Slurm took the command, but still lists it as {after.state}")
    return wording.done(settings, job_id, note)


def _flaw_of(checkpoint: Checkpoint | None) -> str:
    """It was whole when people were told, but may have been pruned or overwritten since."""
    if checkpoint is None or checkpoint.path is None:
        return "no checkpoint is known"
    answers = queue.SimpleQueue[Checked]()
    Checker(answers.put).check("", [Candidate(checkpoint.path, checkpoint.step)])
    checks = answers.get().checks
    return "" if checks.whole else f"its checkpoint {checkpoint.path} will not do, since {checks.results[-1].reason}"


def _change(job: TrackedJob, listing: Listing) -> str:
    """Why this is not the attempt that people were told of, if it is not."""
    if listing.uid != os.getuid():
        return "it is another user's"
    if listing.state != job.state.state:
        return f"it is {listing.state} by now"
    if job.state.reason:
        return "" if listing.reason == job.state.reason else "it waits for another reason by now"
    return "" if listing.started == job.started else "it has been started again since"


def _keep_off(job: TrackedJob, listing: Listing, hosts: tuple[str, ...]) -> str:
    """Slurm holds a requeued job back for a couple of minutes, so this is in time. Says what came of it."""
    if not (suspects := sorted(set(hosts) & set(job.hosts))):
        return ""
    names = ", ".join(suspects)
    try:
        others = control.usable_nodes(job, listing.partition) - {*suspects, *listing.excluded}
        if len(others) < listing.node_count or set(suspects) & set(listing.required):
            return f"It may return to {names}, since it could not start elsewhere."
        control.exclude(job, [*listing.excluded, *suspects])
    except SlurmError as error:
        return f"It may return to {names}: {error}."
    return f"It will keep off {names}."
