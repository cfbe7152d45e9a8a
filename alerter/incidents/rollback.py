"""Which checkpoint an alert tells people to go back to. Wrong advice here is the worst thing that we can say."""

from alerter.incidents.case import Case
from alerter.model import Checkpoint, Finding
from alerter.run.save import Save
from alerter.run.view import RunView

CANDIDATES = 4  # to fall back on, where the newest turn out to be damaged


def candidates(finding: Finding, run: RunView) -> list[Save]:
    """The finished saves that a healthy report has followed, newest first."""
    saves = [save for save in reversed(run.saves) if save.done and finding.is_placed]
    if finding.onset_step is not None:
        last_healthy = (
            finding.onset_step - max(1, run.launch.stride) if finding.healthy_step is None else finding.healthy_step
        )
        saves = [save for save in saves if save.place < last_healthy]
    return saves[:CANDIDATES]


def advise(case: Case, run: RunView) -> tuple[Checkpoint | None, str]:
    saves = run.saves
    known = {(save.launch, save.line): save for save in saves}
    current = (known.get((save.launch, save.line), save) for save in case.checkpoints)
    save = next((save for save in current if not save.failed), None)
    if save is None:
        return None, "The log shows no checkpoint from before the trouble" if saves and case.finding.is_placed else ""
    step = save.step if save.step is not None else save.progress if save.in_steps else None
    where = "" if step is None else f"step {step:,}"
    which = f"{where} ({save.path})" if where and save.path else where or save.path or f"on line {save.line:,}"
    rivals = [other for other in saves if _is_file(save.path) and other.path == save.path and other.place != save.place]
    if rivals and (rivals[-1].launch, rivals[-1].line) > (save.launch, save.line):
        return None, f"The last checkpoint from before the trouble, {which}, has since been saved over"
    caution = "; copy it before the next save overwrites it" if rivals and not (run.death or run.ended) else ""
    advice = f"The last checkpoint from before the trouble is {which}, not checked on disk{caution}"
    return Checkpoint(step, save.path), advice


def _is_file(path: str | None) -> bool:
    """Many frameworks print only the folder that holds all their saves."""
    return path is not None and "." in path.rpartition("/")[2].lstrip(".")
