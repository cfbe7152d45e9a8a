"""Checking one checkpoint. It blocks for as long as the disk does."""

import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile

from alerter import figures
from alerter.checkpoints.contents import MOST_ENTRIES, Contents, Save, SavedFile, saves_in
from alerter.checkpoints.evidence import PREDECESSORS, Shape, read_headers, shape_of, shortfall
from alerter.checkpoints.formats.files import sample_weights
from alerter.checkpoints.formats.tensors import DamagedError, spread
from alerter.checkpoints.markers import read_ending
from alerter.host.disk import Disk, File, why
from alerter.observations.checkpoints import Candidate, Check, Soundness
from alerter.observations.save_names import TENSOR_FILE, SaveName, pattern_of

ENOUGH_BYTES = 3 << 20  # read of one checkpoint. No further file is opened; one file takes 2 MB at the worst.
_FILES_SAMPLED = 6  # for their weights
_TENSORS_SAMPLED = 48  # in all of those
_SMALL_SHARE = 0.001  # of the largest file
_MOST_HEADERS = 512
_LONGEST_REASON = 300


class _RefusedError(Exception):
    def __init__(self, soundness: Soundness, reason: str) -> None:
        self.soundness, self.reason = soundness, reason


def check(disk: Disk, candidate: Candidate, finish_by: float) -> Check:
    """A sample of the files is always read, and the headers of the rest until `finish_by`, on the monotonic clock."""
    examination = _Examination(disk, candidate)
    soundness, reason = Soundness.WHOLE, ""
    try:
        examination.run(finish_by)
    except _RefusedError as refusal:
        soundness, reason = refusal.soundness, refusal.reason
    except (FileNotFoundError, NotADirectoryError):
        soundness, reason = Soundness.MISSING, "it is no longer on disk"
    except OSError as error:
        soundness, reason = Soundness.UNCHECKED, why(error)
    return Check(
        path=examination.path,
        step=examination.step,
        soundness=soundness,
        reason=figures.excerpt(reason, _LONGEST_REASON),
        values_sampled=examination.values_sampled,
    )


class _Examination:
    def __init__(self, disk: Disk, candidate: Candidate) -> None:
        self._disk, self._candidate = disk, candidate
        self.path, self.step, self.values_sampled = candidate.path, candidate.step, 0
        self._bytes_read = 0

    def run(self, finish_by: float) -> None:
        save, siblings = self._locate()
        self.path, self.step = save.path, save.name.step if self.step is None else self.step
        contents = Contents(self._disk, save)
        self._require_same_save(contents)
        ending = read_ending(self._disk, save, contents)
        _require_no(ending.flaw or ("" if contents.data else "it holds no data"))
        tensor_files = [file for file in contents.files if file.holds_tensors]
        headers = read_headers(self._open, self._affordable(tensor_files))
        _require_no(headers.flaw)
        self._require_finite(_without_small(tensor_files))
        predecessors = self._shapes_before(save, siblings)
        _require_no(shortfall(shape_of(contents, ending), predecessors))
        if not (headers.verified or ending.finished_at or any(predecessors)):
            raise _RefusedError(Soundness.UNCHECKED, "its format is not one that can be checked")
        _require_no(read_headers(self._open, self._affordable(self._other_files(contents, finish_by))).flaw)

    def _locate(self) -> tuple[Save, list[Save]]:
        """A log may name the folder that holds the saves, or a link to one."""
        path = self._disk.resolve(self._candidate.path)
        folder, name = os.path.split(path)
        is_folder = stat.S_ISDIR(self._disk.stat(path).st_mode)
        siblings = saves_in(folder, self._disk.entries(folder, MOST_ENTRIES))
        if save := next((save for save in siblings if name in save.members), None):
            return save, siblings
        inside = saves_in(path, self._disk.entries(path, MOST_ENTRIES)) if is_folder else []
        if numbered := [save for save in inside if save.name.number is not None]:
            if self.step is not None and (save := next((s for s in numbered if s.name.number == self.step), None)):
                return save, inside
            raise _RefusedError(Soundness.UNCHECKED, "it is a folder of checkpoints, not one of them")
        return Save(folder, (name,), SaveName(pattern_of(name), None, None, None, False, False), is_folder), []

    def _require_same_save(self, contents: Contents) -> None:
        surveyed_at = self._candidate.written_at
        if surveyed_at is not None and any(file.written_at > surveyed_at for file in contents.data):
            raise _RefusedError(Soundness.OVERWRITTEN, "it has been overwritten since")

    def _shapes_before(self, save: Save, siblings: list[Save]) -> list[Shape]:
        earlier = {
            other.name.number: other
            for other in siblings
            if other.name.series == save.name.series and not other.name.is_temporary
            if other.name.number is not None and other.name.number < (save.name.number or 0)
        }
        shapes = []
        for number in sorted(earlier)[-PREDECESSORS:]:
            with suppress(FileNotFoundError):  # pruned meanwhile
                contents = Contents(self._disk, earlier[number])
                if not (ending := read_ending(self._disk, earlier[number], contents)).flaw:
                    shapes.append(shape_of(contents, ending))
        return shapes

    def _require_finite(self, files: list[SavedFile]) -> None:
        """Optimizers' states are sampled too, since with ZeRO they hold the only copy of the weights."""
        chosen = spread(sorted(files, key=lambda file: ("optim" in file.name, file.name)), _FILES_SAMPLED)
        for file in self._affordable(chosen):
            with self._open(file.path) as opened:
                try:
                    weights = sample_weights(file.name, opened, _TENSORS_SAMPLED // len(chosen))
                except DamagedError as error:
                    raise _RefusedError(Soundness.INCOMPLETE, f"{file.name} {error}") from None
            self.values_sampled += weights.sample.values
            if self.step is None and "optim" not in file.name:
                self.step = weights.step
            if weights.sample.flaw:
                raise _RefusedError(Soundness.NON_FINITE, f"{file.name} holds {weights.sample.flaw}")

    def _other_files(self, contents: Contents, finish_by: float) -> Iterator[SavedFile]:
        names = [name for name in contents.unsampled() if TENSOR_FILE.fullmatch(name)]
        for name in spread(names, _MOST_HEADERS):
            if time.monotonic() < finish_by:
                yield SavedFile(os.path.join(contents.root, name), name, 0, 0.0)

    def _affordable(self, files: Iterable[SavedFile]) -> Iterator[SavedFile]:
        return takewhile(lambda _: self._bytes_read < ENOUGH_BYTES, files)

    @contextmanager
    def _open(self, path: str) -> Iterator[File]:
        with self._disk.open(path) as file:

            def read(offset: int, length: int) -> bytes:
                self._bytes_read += len(data := file.read(offset, length))
                return data

            yield File(file.size, read)


def _require_no(flaw: str) -> None:
    if flaw:
        raise _RefusedError(Soundness.INCOMPLETE, flaw)


def _without_small(files: list[SavedFile]) -> list[SavedFile]:
    """Random states and schedulers would take the place of weights in the sample."""
    largest = max((file.size for file in files), default=0)
    return [file for file in files if file.size >= _SMALL_SHARE * largest]
