"""What the names of files, folders and hosts say."""

import fnmatch
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from alerter.observations.jobfiles import FileKind

# Folders that frameworks and people keep their output in. They are entered first, and however many entries they have.
OUTPUT_FOLDER = re.compile(
    r"(?:.*[-_.])?(?:logs?|outputs?|out|runs?|multirun|results?|wandb|tb|tensorboard|checkpoints?|ckpts?|saves?"
    r"|experiments?|exps?|work_?dirs?)",
    re.IGNORECASE,
)
NEVER_ENTERED = re.compile(
    r"\..*|__pycache__|node_modules|site-packages|(?:.*[-_])?(?:data|datasets?|caches?|v?envs?)|(?:mini|ana)conda\d?",
    re.IGNORECASE,
)
# What a logger adds to the folder of its run.
_LOGGER_FOLDERS = re.compile(
    r"(?:/wandb/[^/]*run-[^/]+|(?:/runs/[A-Z][a-z]{2}\d\d_[^/]+|/(?:tb|tb_logs|tensorboard|logs?|summaries)(?:/[\d-]{8,})?)?"
    r"(?:/(?:train|validation|val|eval))?)$"
)
_TFEVENTS = re.compile(r".*\.tfevents(?:\.(\d{9,10})(?:\.(.*?)(?:\.(\d{1,7})\.\d+)?)?)?(?:\.v2)?")
_NOT_METRICS = (".profile-empty", ".csv", ".json", ".jsonl", ".txt", ".log")  # and exports of an event file
_KINDS = {"metrics.csv": FileKind.CSV, "trainer_log.jsonl": FileKind.JSONL}
_TABLES = {"csv": FileKind.CSV, "jsonl": FileKind.JSONL}
_OUTPUT_OPTION = re.compile(
    r"(?!.*(?:resume|load|init|pretrain|from|data|cache)).*(?:out|save|log|ckpt|checkpoint|dir).*"
)


class EventFileName(NamedTuple):
    created_at: float | None
    host: str | None
    pid: int | None


def metrics_kind(name: str) -> FileKind | None:
    if name.endswith(".wandb"):
        return FileKind.WANDB
    if _TFEVENTS.fullmatch(name) and not name.endswith(_NOT_METRICS):
        return FileKind.TFEVENTS
    return _KINDS.get(name)


def table_kind(name: str) -> FileKind | None:
    """For a file that the config names."""
    return _TABLES.get(name.rpartition(".")[2])


def read_event_file_name(name: str) -> EventFileName:
    """events.out.tfevents.TIME.HOST.PID.N, of which some writers leave out the end."""
    match = _TFEVENTS.fullmatch(name)
    time, host, pid = match.groups() if match else (None, None, None)
    return EventFileName(float(time) if time else None, host or None, int(pid) if pid else None)


def run_folder(metrics_file: str) -> str:
    return _LOGGER_FOLDERS.sub("", metrics_file.rpartition("/")[0], count=1)


def output_arguments(arguments: Sequence[str]) -> list[str]:
    """The values of options such as `--output_dir X` and `log_dir=X`. What a run reads may be another run's."""
    pairs = [argument.partition("=")[::2] for argument in arguments if "=" in argument]
    pairs += [(flag, value) for flag, value in pairwise(arguments) if flag.startswith("--")]
    return [
        value
        for flag, value in pairs
        if "=" not in flag and _OUTPUT_OPTION.fullmatch(flag) and value[:1] not in ("", "-")
    ]


def short_host(host: str) -> str:
    return host.partition(".")[0].lower()


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def split_glob(glob: str) -> tuple[str, tuple[str, ...]]:
    """The path before the first wildcard, and the rest."""
    parts = glob.split("/")
    fixed = next((place for place, part in enumerate(parts) if re.search(r"[*?[]", part)), len(parts))
    return "/".join(parts[:fixed]), tuple(filter(None, parts[fixed:]))


def matches(names: Sequence[str], glob: Sequence[str]) -> bool:
    """Whether the glob matches this path, or a folder that it is in."""
    if not glob:
        return True
    if glob[0] == "**":
        return any(matches(names[skipped:], glob[1:]) for skipped in range(len(names) + 1))
    return bool(names) and fnmatch.fnmatchcase(names[0], glob[0]) and matches(names[1:], glob[1:])
