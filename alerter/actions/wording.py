"""What an incident says of its action, at each stage."""

from alerter import figures
from alerter.actions.settings import ActionSettings
from alerter.model import Action, ActionStatus, Incident

_DONE = {"cancel": "cancelled", "requeue": "requeued"}


def planned(settings: ActionSettings, job_id: str, incident: Incident) -> Action:
    text = f"Job {job_id} {'would' if settings.dry_run else 'will'} be {_DONE[settings.do]}"
    text += f" {figures.duration(settings.after)} after this alert, unless someone runs `alerter ack {incident.id}`."
    return _action(settings, ActionStatus.PLANNED, text)


def held(settings: ActionSettings, job_id: str, reason: str) -> Action:
    return _action(settings, ActionStatus.HELD, f"Job {job_id} will not be {_DONE[settings.do]}: {reason}.")


def begun(settings: ActionSettings, job_id: str) -> Action:
    doing = "checked" if settings.dry_run else _DONE[settings.do]
    return _action(settings, ActionStatus.BEGUN, f"Job {job_id} is being {doing}.")


def done(settings: ActionSettings, job_id: str, note: str = "") -> Action:
    text = f"Job {job_id} {'would have been' if settings.dry_run else 'was'} {_DONE[settings.do]}. {note}".rstrip()
    return _action(settings, ActionStatus.DONE, text)


def skipped(settings: ActionSettings, job_id: str, reason: str) -> Action:
    return _action(settings, ActionStatus.SKIPPED, f"Job {job_id} was not {_DONE[settings.do]}: {reason}.")


def failed(settings: ActionSettings, job_id: str, error: str) -> Action:
    text = f"Trying to {settings.do} job {job_id} went wrong, and is not repeated: {error}."
    return _action(settings, ActionStatus.FAILED, text)


def interrupted(action: Action, job_id: str) -> Action:
    text = f"alerter stopped as it was about to {action.do} job {job_id}, and does not try again: see `squeue`."
    return Action(action.do, ActionStatus.FAILED, text, action.dry_run)


def replayed(settings: ActionSettings, reason_against: str) -> Action:
    """A replay knows neither the job, nor the disk, nor who would have answered."""
    if reason_against:
        text = f"Its job would not have been {_DONE[settings.do]}: {reason_against}."
        return Action(settings.do, ActionStatus.HELD, text, dry_run=True)
    text = f"Its job would have been {_DONE[settings.do]} {figures.duration(settings.after)} after the alert"
    text += ", if that was still open and unacknowledged"
    text += ", and a whole checkpoint was on disk." if settings.do == "requeue" else "."
    return Action(settings.do, ActionStatus.PLANNED, text, dry_run=True)


def too_often(settings: ActionSettings, times: int) -> str:
    return f"its run has been acted on {figures.count(times, 'time')}, and `at_most` is {settings.at_most}"


def _action(settings: ActionSettings, status: ActionStatus, text: str) -> Action:
    return Action(settings.do, status, f"Dry run: {text}" if settings.dry_run else text, settings.dry_run)
