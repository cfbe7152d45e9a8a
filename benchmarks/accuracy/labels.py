"""A folder of labelled logs: for each run, NAME.json and the files that it describes."""

import glob
import gzip
from dataclasses import dataclass
from pathlib import Path

import click
import msgspec
from msgspec import Struct

Files = dict[str, bytes]  # the content of one run's files by name; the one with the training reports comes first


class Window(Struct, omit_defaults=True):
    """Where one of `rules` must, or may, open an incident. With neither `lines` nor `steps`, anywhere in the log."""

    rules: list[str]
    lines: tuple[int, int] | None = None
    steps: tuple[int, int] | None = None
    cause: str | None = None
    checkpoint: int | None = None  # the step that the alert should tell people to go back to
    info: bool = False  # an incident at `info` is enough
    why: str = ""


class CalmStretch(Struct):
    """Where faults can be written in. The first group of each metric's regex is the number to change."""

    line: int
    patterns: dict[str, str]


class Label(Struct, omit_defaults=True, kw_only=True):
    repo: str | None = None
    commit: str | None = None
    path: str | list[str] | None = None  # a list has an entry for each of `files`
    sha256: str | list[str] | None = None  # likewise
    licence: str | None = None
    files: list[str] = []
    loss_lines: int | None = None
    spot: list[dict[str, int | float | str | None]] = []
    must: list[Window]
    may: list[Window]
    says: list[str] = []
    never_says: list[str] = []
    inject: CalmStretch | None = None


@dataclass(frozen=True)
class LabelledLog:
    folder: Path
    name: str
    label: Label
    paths: list[Path]

    def read(self) -> Files:
        """As the job wrote them: a file that is kept gzipped is unpacked, and loses that suffix."""
        files = {}
        for path in self.paths:
            name, content = path.relative_to(self.folder).as_posix(), path.read_bytes()
            files[name.removesuffix(".gz")] = gzip.decompress(content) if name.endswith(".gz") else content
        return files


def read_folder(folder: Path) -> list[LabelledLog]:
    logs = [_read_label(path) for path in sorted(folder.glob("*.json"))]
    if not logs:
        raise click.UsageError(f"{folder} holds no labels: each log needs a NAME.json beside it")
    return logs


def _read_label(path: Path) -> LabelledLog:
    try:
        label = msgspec.json.decode(path.read_bytes(), type=Label)
    except msgspec.DecodeError as error:
        raise click.ClickException(f"{path}: {error}") from None
    folder, name = path.parent, path.stem
    paths = [folder / file for file in label.files] or sorted(folder.glob(f"{glob.escape(name)}.log*"))
    for log in paths or [folder / f"{name}.log"]:
        if not log.is_file():
            raise click.ClickException(f"{path} labels {log}, which is missing")
    return LabelledLog(folder, name, label, paths)
