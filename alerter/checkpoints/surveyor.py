"""Follows the saves of every live run, and tells the core when something has changed."""

import os
import time
from collections import deque
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from alerter.checkpoints.folder import Folder
from alerter.checkpoints.space import Spaces
from alerter.host.disk import NO_ANSWER, Disk, why
from alerter.host.rounds import Rounds
from alerter.observations.checkpoints import DiskSave, SaveState, Space, Survey

CALLS_PER_S = 90.0  # for all runs together
INTERVAL_S = 5.0  # between two looks at a run ...
_SHARE_S = 0.15  # ... or so long for each run, which leaves half of the calls for saves that are being written
_BACKLOG_SPEED = 10  # times as often, while saves that were there before us are still to be examined
MOST_FOLDERS = 8  # of one run
_SPACE_EVERY_S = 60.0
_SPACE_CHANGE = 0.05  # less is not worth telling
_START_SLACK_S = 2.0  # Slurm gives a job's start in whole seconds, by another host's clock
_GROWTH_SAVES = 10


class SurveyTarget(Struct, frozen=True, kw_only=True):
    folders: tuple[str, ...]  # absolute; they need not exist yet
    started_at: float  # seconds since the epoch. Saves from before it are not the run's ...
    resumed_path: str | None = None  # ... but for the one at this absolute path, or around it ...
    resumed_step: int | None = None  # ... or at this step


class Surveyed(Struct, frozen=True):
    key: str
    survey: Survey


class Surveyor:
    """No method blocks. `post` is called from other threads."""

    def __init__(
        self,
        post: Callable[[Surveyed], None],
        interval_s: float = INTERVAL_S,
        monotonic: Callable[[], float] = time.monotonic,
        wall: Callable[[], float] = time.time,
    ) -> None:
        self.post, self.wall, self._interval_s = post, wall, interval_s
        self.disk = Disk()
        self.spaces = Spaces(self.disk)
        self.rounds = Rounds("checkpoints", self.disk, CALLS_PER_S, monotonic)
        self._runs: dict[str, _RunSurvey] = {}

    @property
    def interval_s(self) -> float:
        return max(self._interval_s, _SHARE_S * len(self._runs))

    def start(self) -> None:
        self.rounds.start()

    def stop(self) -> None:
        self.rounds.stop()

    def watch(self, key: str, target: SurveyTarget) -> None:
        """Begin to follow a run, or change what is known of it. To say the same again costs nothing."""
        if key not in self._runs or self._runs[key].target != target:
            self._runs.setdefault(key, _RunSurvey(self, key, target)).target = target
            self.hasten(key)

    def hasten(self, key: str) -> None:
        """Look soon, as when the log tells of a save, or the run has ended."""
        if key in self._runs:
            self.rounds.put(key, self._runs[key])

    def forget(self, key: str) -> None:
        """A survey that is under way may still be posted."""
        self._runs.pop(key, None)
        self.rounds.remove(key)


class _RunSurvey:
    def __init__(self, surveyor: Surveyor, key: str, target: SurveyTarget) -> None:
        self._surveyor, self._key, self.target = surveyor, key, target
        self._folders: dict[tuple[str, float], Folder] = {}
        self._told: Survey | None = None
        self._growth = _Growth()
        self._measured_at = 0.0

    def run(self) -> float:
        now = self._surveyor.wall()
        try:
            self._tell(self._survey(self.target, now))
        except Exception as error:  # a fault of ours must be heard of, and must not end the looking
            self._tell_unreadable(why(error))
            return self._surveyor.interval_s
        has_backlog = any(folder.has_backlog for folder in self._folders.values())
        return self._surveyor.interval_s / (_BACKLOG_SPEED if has_backlog else 1)

    def report_stuck(self) -> None:
        self._tell_unreadable(NO_ANSWER)

    def _tell_unreadable(self, reason: str) -> None:
        self._tell(replace(self._told or Survey(taken_at=0), taken_at=self._surveyor.wall(), unreadable=reason))

    def _tell(self, survey: Survey) -> None:
        if self._told is None or replace(self._told, taken_at=survey.taken_at) != survey:
            self._told = survey
            self._surveyor.post(Surveyed(self._key, survey))

    def _survey(self, target: SurveyTarget, now: float) -> Survey:
        since = target.started_at - _START_SLACK_S
        self._folders = {
            (path, since): self._folders.get((path, since)) or Folder(self._surveyor.disk, path, since)
            for path in target.folders[:MOST_FOLDERS]
        }
        saves = {}
        for (path, _), folder in self._folders.items():
            folder.look(now, target.resumed_step)
            for save in folder.reports:
                if save.written_at > since:
                    saves[save.path] = save
                elif save.state is SaveState.COMPLETE and _is_resumed_from(save, path, target):
                    saves[save.path] = replace(save, is_inherited=True)
        ordered = tuple(sorted(saves.values(), key=lambda save: (save.began_at, save.number or 0, save.path)))
        survey = Survey(taken_at=now, saves=ordered, space=self._space(ordered, now))
        if not any(folder.has_backlog for folder in self._folders.values()):
            self._growth.add(survey)
        return replace(survey, growth_bytes=self._growth.bytes_per_save())

    def _space(self, saves: tuple[DiskSave, ...], now: float) -> Space | None:
        told = self._told.space if self._told else None
        if self._told and saves == self._told.saves and now - self._measured_at < _SPACE_EVERY_S:
            return told
        self._measured_at = now
        owners = {folder.path: folder.owner for folder in self._folders.values() if folder.path}
        if not (path := os.path.dirname(saves[-1].path) if saves else next(iter(owners), None)):
            return None
        space = self._surveyor.spaces.measure(path, owners[path], now)
        is_same_place = told and space and replace(told, free_bytes=space.free_bytes) == space
        if (
            told
            and space
            and is_same_place
            and abs(space.free_bytes - told.free_bytes) <= _SPACE_CHANGE * told.free_bytes
        ):
            return told
        return space


def _is_resumed_from(save: DiskSave, given_folder: str, target: SurveyTarget) -> bool:
    """The log may spell the path with or without the links in it."""
    spellings = (f"{save.path}/", os.path.join(given_folder, os.path.basename(save.path), ""))
    if target.resumed_path and f"{os.path.normpath(target.resumed_path)}/".startswith(spellings):
        return True
    return target.resumed_step is not None and save.number == target.resumed_step


class _Growth:
    """What the run keeps on disk after each of its latest saves, since it began to prune or overwrite."""

    def __init__(self) -> None:
        self._kept: deque[tuple[float, int]] = deque(maxlen=_GROWTH_SAVES)  # when the save began, and the bytes
        self._present: dict[str, float] = {}
        self._has_pruned = False

    def add(self, survey: Survey) -> None:
        newest = survey.last_complete
        if newest is None or any(save.state is SaveState.WRITING for save in survey.saves):
            return
        present = {save.path: save.began_at for save in survey.saves}
        if self._kept and self._kept[-1][0] == newest.began_at:
            self._kept.pop()
        if not self._has_pruned and not self._present.items() <= present.items():
            self._has_pruned = True
            self._kept = deque(list(self._kept)[-1:], _GROWTH_SAVES)
        self._present = present
        self._kept.append((newest.began_at, survey.kept_bytes))

    def bytes_per_save(self) -> int | None:
        if len(self._kept) < 2:
            return None
        return max(0, self._kept[-1][1] - self._kept[0][1]) // (len(self._kept) - 1)
