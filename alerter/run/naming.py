"""Which run a file belongs to, which rank wrote it, and what people call the run."""

import re
from pathlib import PurePosixPath

from alerter.parsing.decoder import is_binary_format

_STREAM_SUFFIX = re.compile(r"(?:\.(?:std)?(?:out|err))?(?:\.gz)?$", re.IGNORECASE)
_FORMAT_SUFFIX = re.compile(r"(?:\.(?:log|txt|jsonl?|csv|tsv|wandb))+$", re.IGNORECASE)
_GENERIC_WORD = (
    "(?:pre)?train(?:ing|er)?|logs?|out(?:puts?)?|err(?:or)?|std(?:out|err)|nohup|main|run|job|slurm|console|debug"
    "|metrics|summary|results|progress|latest|files|tb|tensorboard|lightning_logs|runs|version_\\d+"
)
_GENERIC = re.compile(rf"(?:(?:{_GENERIC_WORD}|(?:rank|worker|node)[-_]?\d+)[-_.]?)*|\d{{1,3}}", re.IGNORECASE)
_EVENT_FILE = re.compile(r"(?:/(?:train|validation|val|eval))?/[^/]*\.tfevents(?:\.[^/]*)?$")
_RANK = re.compile(r"(?:^|[/._-])rank[-_]?(\d{1,6})(?:/[^/]+|(?:\.[a-z]+)*)$")


def run_key(path: str) -> str:
    """`X.out` and `X.err` are one run, and so are the event files of one folder. The path should be resolved."""
    if is_binary_format(path):
        path = _EVENT_FILE.sub("", path, count=1) or path
    return _STREAM_SUFFIX.sub("", path, count=1)


def run_name(path: str) -> str:
    """The file's stem. Where that says nothing (`train`), the nearest folder that does is put before it."""
    file = PurePosixPath(run_key(path))
    stem = _FORMAT_SUFFIX.sub("", file.name) or file.name
    if not _GENERIC.fullmatch(stem):
        return stem
    folders = [folder.name for folder in file.parents if folder.name]
    telling = [folder for folder in folders if not _GENERIC.fullmatch(folder)] or folders
    return f"{telling[0]}/{stem}" if telling else stem


def rank_of(path: str) -> int | None:
    """The rank that a file or its folder is named for, as in `rank5.log`."""
    found = _RANK.search(path)
    return int(found[1]) if found else None
