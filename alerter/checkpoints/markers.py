"""How each framework shows that a save is finished: a file that it writes last, in the save or beside it."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from alerter.checkpoints.contents import Contents, Save, SavedFile
from alerter.host.disk import Disk

CLOCK_SKEW_S = 30.0  # between the nodes that write the files of one save


class Marker(NamedTuple):
    """A file that is written last, into each folder of the save that holds a `sign`."""

    name: str
    sign: str  # regular expressions, like the rest
    data: str  # the files that come before it
    save: str = ".*"


class Pointer(NamedTuple):
    """A file beside the saves, which names the last one that was finished."""

    name: str
    save: str  # a regular expression, whose group is what the file then holds
    sign: str = ""  # a file that is only in saves which are sure to get one


MARKERS = (
    Marker("trainer_state.json", r"training_args\.bin", r"(model.*\.safetensors|optimizer\.pt)", r"checkpoint-\d+"),
    Marker(".metadata", r".*\.distcp", r".*\.distcp"),  # torch distributed
    Marker("_CHECKPOINT_METADATA", "_CHECKPOINT_METADATA", ""),  # Orbax, which renames the folder when it is done
)
POINTERS = (
    Pointer("latest", r"(global_step\d+)"),  # DeepSpeed, unless it is told not to
    Pointer("latest_checkpointed_iteration.txt", r"iter_0*(\d+)", r"common\.pt|mp_rank_.*/model_optim_rng\.pt"),
)
_TEMPORARY_FILE = re.compile(r"\.tmp(?:\w{6})?$")  # safetensors writes to .tmpXXXXXX, and renames it
_NUMBERED_SHARD = re.compile(r"(.*?)\d+-of-(\d{1,6})(\.\w+)")


class Ending(NamedTuple):
    flaw: str = ""  # why the save is not finished
    finished_at: float | None = None  # when the framework said that all of it was. None if it does not say.


def read_ending(disk: Disk, save: Save, contents: Contents) -> Ending:
    if save.name.is_temporary:
        return Ending("it still has its temporary name")
    if flaw := _missing_shards(contents):
        return Ending(flaw)
    endings = [_read_marker(disk, marker, contents) for marker in MARKERS if re.fullmatch(marker.save, save.members[0])]
    endings += [_read_pointer(disk, pointer, save, contents) for pointer in POINTERS]
    finished_at = max((ending.finished_at for ending in endings if ending.finished_at), default=None)
    flaws = [ending.flaw for ending in endings if ending.flaw]
    if not finished_at:
        flaws += [f"{file.name} is a temporary file" for file in contents.files if _TEMPORARY_FILE.search(file.name)]
    return Ending(flaws[0] if flaws else "", finished_at)


def _missing_shards(contents: Contents) -> str:
    for kind in contents.kinds.values():
        if (shard := _NUMBERED_SHARD.fullmatch(kind.example.name)) and round(kind.files) < int(shard[2]):
            return f"it has {round(kind.files):,} of the {int(shard[2]):,} files like {kind.example.name}"
    return ""


def _read_marker(disk: Disk, marker: Marker, contents: Contents) -> Ending:
    """One in a subfolder speaks only for that subfolder."""
    finished_at = None
    signs = (file.name for file in contents.files if re.fullmatch(marker.sign, os.path.basename(file.name)))
    for folder in sorted(set(map(os.path.dirname, signs))):
        name = os.path.join(folder, marker.name)
        if name not in contents.names:
            return Ending(f"it has no {name}, which is written last")
        last = SavedFile.of(disk, contents.root, name)
        if not last.size:
            return Ending(f"{name} is empty")
        data = re.compile(re.escape(os.path.join(folder, "")) + marker.data)
        for file in contents.files:
            if data.fullmatch(file.name) and file.written_at > last.written_at + CLOCK_SKEW_S:
                return Ending(f"{file.name} is newer than {name}, so it has been overwritten in part")
        finished_at = finished_at if folder else last.written_at
    return Ending("", finished_at)


def _read_pointer(disk: Disk, pointer: Pointer, save: Save, contents: Contents) -> Ending:
    if not (own := re.fullmatch(pointer.save, save.members[0])) or not contents.data:
        return Ending()
    unfinished = Ending(f"`{pointer.name}` beside it does not name it, as it would if the save had been finished")
    with suppress(FileNotFoundError, IsADirectoryError):
        file = SavedFile.of(disk, save.folder, pointer.name)
        lead_s = file.written_at - contents.data[-1].written_at
        if disk.head(file.path, 100).decode(errors="replace").strip() == own[1]:
            return Ending("", file.written_at) if lead_s > -CLOCK_SKEW_S else Ending()
        return unfinished if lead_s < 0 else Ending()
    return unfinished if any(re.fullmatch(pointer.sign, file.name) for file in contents.files) else Ending()
