"""Which save in the log is which on the disk. Where the two differ, the disk is right."""

import math
from pathlib import PurePosixPath

from msgspec.structs import replace

from alerter.observations.save_names import read_name
from alerter.run.save import Save

NEAR_S = 5.0  # between a line about a save and its first file


def merged(logged: list[Save], on_disk: list[Save], stride: int) -> list[Save]:
    """Each save once, by launch and place. Of several at one place, the largest comes last."""
    if not on_disk:
        return list(logged)
    pairs = sorted(
        (distance, -disk_index, -log_index)
        for log_index, told in enumerate(logged)
        for disk_index, found in enumerate(on_disk)
        if (distance := _distance(told, found, 2 * max(1, stride))) is not None
    )
    saves, unmatched = list(on_disk), dict(enumerate(logged))
    for _, disk_index, log_index in pairs:
        if -log_index in unmatched and not saves[-disk_index].line:
            saves[-disk_index] = _joined(unmatched.pop(-log_index), saves[-disk_index])
    saves += unmatched.values()
    return sorted(saves, key=lambda save: (save.launch, save.place, save.disk.size_bytes if save.disk else 0))


def _distance(told: Save, found: Save, reach: int) -> float | None:
    """None if they are two saves. Of pairs that are as near, the latest is taken first."""
    is_named = told.path is not None and _name(found) in PurePosixPath(told.path).parts
    if found.step is not None and (is_named or told.step == found.step):
        return -1 if is_named else 0
    names_another = not is_named and read_name(_name(told), is_folder=False) is not None
    if names_another or told.launch != found.launch or None not in (told.step, found.step):
        return None
    if not found.is_placed:
        until = math.inf if found.until is None else found.until
        return reach - is_named if found.progress - reach <= told.place <= until else None
    ahead = found.place - told.progress
    is_simultaneous = ahead >= 0 and abs(told.began_at - found.began_at) <= NEAR_S  # a fast bar skips many steps
    return abs(ahead) if abs(ahead) <= reach or is_simultaneous else None


def _joined(told: Save, found: Save) -> Save:
    return replace(
        told,
        step=told.step if found.step is None else found.step,
        progress=found.progress if found.is_placed and told.in_steps else told.progress,
        in_steps=told.in_steps and (found.in_steps or found.step is None),
        path=found.path,
        best=told.best or found.best,
        done=found.done and not told.failed,
        disk=found.disk,
        is_gone=found.is_gone,
        until=found.until,
    )


def _name(save: Save) -> str:
    return PurePosixPath(save.path or "").name
