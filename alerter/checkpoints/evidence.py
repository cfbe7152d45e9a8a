"""Whether a save is whole: by its own markers and headers, and by what the saves before it were made of."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, TypeAlias

from alerter.checkpoints.contents import Contents, SavedFile
from alerter.checkpoints.formats.files import verify_ends
from alerter.checkpoints.formats.tensors import DamagedError
from alerter.checkpoints.markers import CLOCK_SKEW_S, Ending
from alerter.host.disk import File

PREDECESSORS = 3  # a save is held to what most of so many have in common
SMALLEST_SHARE = 0.9  # of their size. Saves of one model differ only by the history and settings in them.
MINOR_SHARE = 0.01  # of a save. Smaller files, such as random states, come and go with the number of ranks.
_SAME_SIZE = 1.02  # fewer shards that are larger than this were made by fewer ranks


class Extent(NamedTuple):
    files: int
    size: float
    example: str

    @property
    def mean(self) -> float:
        return self.size / self.files


Shape: TypeAlias = dict[str, Extent]  # for each kind of file with tensors


class Headers(NamedTuple):
    flaw: str = ""
    verified: int = 0  # files whose format showed them to be whole


def read_headers(open_file: Callable[[str], AbstractContextManager[File]], files: Iterable[SavedFile]) -> Headers:
    verified = 0
    for file in files:
        try:
            with open_file(file.path) as opened:
                verified += verify_ends(file.name, opened)
        except DamagedError as error:
            return Headers(f"{file.name} {error}")
    return Headers("", verified)


def shape_of(contents: Contents, ending: Ending) -> Shape:
    """Without what was added after the save was finished, such as a copy in another format."""
    until = ending.finished_at + CLOCK_SKEW_S if ending.finished_at else float("inf")
    return {
        pattern: Extent(round(kind.files), kind.size, kind.example.name)
        for pattern, kind in contents.kinds.items()
        if kind.example.holds_tensors and kind.example.written_at <= until
    }


def shortfall(shape: Shape, predecessors: Sequence[Shape]) -> str:
    """What it lacks of its predecessors, or nothing."""
    expected = _usual(predecessors)
    total = sum(usual.size for usual in expected.values())
    kept_counts = {usual.files for key, usual in expected.items() if key in shape and shape[key].files == usual.files}
    for pattern, usual in expected.items():
        if not (own := shape.get(pattern)):
            return f"it has no {'file like ' if '#' in pattern else ''}{usual.example}, which earlier saves have"
        is_minor = usual.size <= MINOR_SHARE * total
        may_have_fewer_ranks = usual.files not in kept_counts and (is_minor or own.mean > _SAME_SIZE * usual.mean)
        if own.files < usual.files and not may_have_fewer_ranks:
            return f"it has {own.files:,} of the {usual.files:,} files like {own.example} that earlier saves have"
        if own.size < SMALLEST_SHARE * usual.size and not is_minor:
            subject = f"{own.example} is" if own.files == 1 else f"the files like {own.example} are"
            return f"{subject} only {own.size / usual.size:.0%} of the size in earlier saves"
    return ""


def _usual(shapes: Sequence[Shape]) -> Shape:
    """The kinds that more than half of them have, each as large as more than half have it."""
    usual, majority = {}, len(shapes) // 2 + 1
    for pattern in sorted({pattern for shape in shapes for pattern in shape}):
        extents = sorted((shape[pattern] for shape in shapes if pattern in shape), key=lambda extent: -extent.size)
        if len(extents) >= majority:
            usual[pattern] = extents[majority - 1]
    return usual
