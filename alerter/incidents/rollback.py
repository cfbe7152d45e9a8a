"""Which checkpoint an alert tells people to go back to. Wrong advice here is the worst thing that we can say.

Saves are tried newest first. One is advised if it surely comes from before the trouble, and either a check found it
whole, or it is known to have ended and nothing is known against it. The advice says which of the two it is.
"""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple, Self

from msgspec import Struct

from alerter.figures import sentences
from alerter.model import Checkpoint, Finding
from alerter.observations.checkpoints import Candidate, Check, Soundness
from alerter.run.save import Save
from alerter.run.view import RunView

_DAMAGED = (Soundness.INCOMPLETE, Soundness.NON_FINITE)


class Advice(NamedTuple):
    checkpoint: Checkpoint | None = None
    words: str = ""


class Rollback(Struct, kw_only=True):
    """Where one trouble began, and what has been found of the saves before it."""

    launch: int
    progress: int  # when it was found
    found_at: float
    onset: int | None  # None if it spoils no weights: any save that had begun will do
    healthy: int  # the progress of the last report known to be healthy
    last_save: Save | None = None  # from before it; the run forgets its older saves
    checks: list[tuple[Candidate, bool, Check]] = []  # each with whether the save was gone from the survey by then

    @classmethod
    def of(cls, finding: Finding, run: RunView) -> Self:
        onset, healthy = finding.onset_step, finding.healthy_step
        if healthy is None:
            healthy = run.progress if onset is None else onset - max(1, run.launch.stride)
        rollback = cls(launch=run.launch.number, progress=run.progress, found_at=run.now, onset=onset, healthy=healthy)
        earlier = (save for save in rollback._saves(run) if save.done and rollback._is_before(save, None))
        rollback.last_save = next(earlier, None)
        return rollback

    def unchecked(self, run: RunView) -> list[Candidate]:
        """What a check of the disk should look at, newest first, for the advice to be as good as it can be."""
        wanted = []
        for save in self._saves(run):
            check, candidate = self._check_of(save, run), _candidate(save)
            if check is None and candidate:
                wanted.append(candidate)
            elif self._is_usable(save, check, run):
                break
        return wanted

    def take_check(self, candidate: Candidate, check: Check, run: RunView) -> None:
        if save := next((save for save in self._saves(run) if _candidate(save) == candidate), None):
            present = set(map(_candidate, self._saves(run))) - {candidate}
            self.checks = [*(known for known in self.checks if known[0] in present), (candidate, save.is_gone, check)]

    def advise(self, run: RunView) -> Advice:
        passed: list[tuple[Save, Check | None]] = []
        for save in self._saves(run):
            check = self._check_of(save, run)
            if self._is_usable(save, check, run):
                checkpoint, words = _going_back_to(save, check, run)
                return Advice(checkpoint, sentences(words, _warning(passed)))
            passed.append((save, check))
        return Advice(None, sentences(self._why_none(passed, run), _warning(passed)))

    def _saves(self, run: RunView) -> Iterator[Save]:
        """Those that may come from before the trouble, newest first."""
        is_on_disk = bool(run.disk.saves)  # then a line that matches no file names nothing to go back to
        saves = [save for save in run.saves if self._may_be_before(save) and (_candidate(save) or not is_on_disk)]
        saves = saves or ([self.last_save] if self.last_save else [])
        return (save for save in reversed(saves) if not save.failed)

    def _may_be_before(self, save: Save) -> bool:
        had_begun = save.began_at <= self.found_at if save.disk else save.progress <= self.progress
        if self.onset is None:
            return save.launch < self.launch or (save.launch == self.launch and had_begun)
        return save.launch <= self.launch and save.place <= self.healthy and (had_begun or save.is_placed)

    def _is_before(self, save: Save, check: Check | None) -> bool:
        """A report tells of the weights before its step, and a save at that step holds those after it."""
        if self.onset is None:
            return True
        place = save.place if save.is_placed else save.until
        if check and check.step is not None and save.in_steps and check.step >= save.progress:
            place = check.step
        is_sampled = check is not None and check.values_sampled > 0 and self.onset > self.healthy + 1
        return place is not None and place < self.healthy + is_sampled

    def _is_usable(self, save: Save, check: Check | None, run: RunView) -> bool:
        if _is_saved_over(save, run) or not self._is_before(save, check):
            return False
        if check is None or check.soundness is Soundness.UNCHECKED:
            return save.done and not save.is_gone
        # Its files may be whole while the log still waits for a part that they do not show.
        return check.soundness is Soundness.WHOLE and (save.done or save.disk is not None)

    def _check_of(self, save: Save, run: RunView) -> Check | None:
        key = (_candidate(save), save.is_gone)
        check = next((check for candidate, is_gone, check in self.checks if (candidate, is_gone) == key), None)
        if check and check.soundness is Soundness.MISSING and not _is_visible(save, run):
            return Check(path=check.path, soundness=Soundness.UNCHECKED, reason="it cannot be seen from this host")
        return check

    def _why_none(self, passed: list[tuple[Save, Check | None]], run: RunView) -> str:
        for save, check in passed:
            is_missing = check.soundness is Soundness.MISSING if check else save.is_gone
            is_over = _is_saved_over(save, run) or (check and check.soundness is Soundness.OVERWRITTEN)
            if (is_over or is_missing) and self._is_before(save, None):
                fate = "saved over" if is_over else "deleted"
                return f"The last checkpoint from before the trouble, {_which(save, None)}, has since been {fate}"
        if run.disk.saves:
            return "No whole checkpoint on disk is known to be from before the trouble"
        return "The log shows no checkpoint from before the trouble" if run.saves else ""


def _candidate(save: Save) -> Candidate | None:
    """The step of a file that may be overwritten is left for the check to read."""
    if save.disk:
        return Candidate(save.disk.path, save.disk.step, save.disk.written_at)
    return Candidate(save.path, save.step) if save.path and save.path.startswith("/") else None


def _is_visible(save: Save, run: RunView) -> bool:
    """A path in the log may be on the node's own disk, or in a container."""
    folders = {PurePosixPath(other.path).parent for other in run.disk.saves if other.path}
    return save.disk is not None or PurePosixPath(save.path or "").parent in folders


def _same_file(save: Save, run: RunView) -> list[Save]:
    """Its file's saves, oldest first. Many frameworks print only the folder that holds them all."""
    is_one_save = save.disk is not None or "." in PurePosixPath(save.path or "").name.lstrip(".")
    return [other for other in run.saves if other.path == save.path] if is_one_save else []


def _is_saved_over(save: Save, run: RunView) -> bool:
    others = _same_file(save, run)
    if save.is_gone:
        return any(other.disk and not other.is_gone for other in others)
    return save.disk is None and any((other.launch, other.place) > (save.launch, save.place) for other in others)


def _step(save: Save, check: Check | None) -> int | None:
    if save.step is not None:
        return save.step
    if check and check.step is not None:
        return check.step
    return save.progress if save.line and save.in_steps else None


def _which(save: Save, check: Check | None) -> str:
    step, path = _step(save, check), _path(save, check)
    if step is None:
        return path or f"on line {save.line:,}"
    return f"step {step:,} ({path})" if path else f"step {step:,}"


def _path(save: Save, check: Check | None) -> str | None:
    return check.path if check and check.soundness is Soundness.WHOLE else save.path


def _going_back_to(save: Save, check: Check | None, run: RunView) -> Advice:
    is_whole = check is not None and check.soundness is Soundness.WHOLE
    words = f"The last checkpoint from before the trouble is {_which(save, check)}"
    if check and is_whole:
        words += ": it is whole on disk" + (", and a sample of its weights is finite" if check.values_sampled else "")
    else:
        words += ", not checked on disk" + (f" ({check.reason})" if check and check.reason else "")
    if not (run.death or run.ended):
        if len(_same_file(save, run)) > 1:
            words += "; copy it before the next save overwrites it"
        elif run.disk.prunes:
            words += "; copy it, since this run deletes its older checkpoints"
    return Advice(Checkpoint(_step(save, check), _path(save, check), is_whole), words)


def _warning(passed: list[tuple[Save, Check | None]]) -> str:
    """Of the newest that is damaged, which a plain resume would pick."""
    damaged = next((check for _, check in passed if check and check.soundness in _DAMAGED), None)
    return f"Do not resume from {damaged.path}: {damaged.reason}" if damaged else ""
