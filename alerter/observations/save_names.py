"""What the name of a file or folder says of a save."""

import re

from msgspec import Struct

_TENSORS = r"(?:pt|pth|pth\.tar|ckpt|safetensors|distcp|npz|msgpack)"
TENSOR_FILE = re.compile(rf".*\.{_TENSORS}|(?:.*/)?(?:pytorch_model|adapter_model|optimizer)[^/]*\.bin")

_TEMPORARY = re.compile(r"^tmp[-_]|(?:\.orbax-checkpoint-tmp|[._-](?:tmp|temp|part|partial))(?:[-._]?\d+)?$")
_FOLDER = re.compile(
    r"\d+|.*\.ckpt|.*?(?<![a-z])(?:checkpoint|ckpt|(?:global_?)?step|iter(?:ation)?|epoch|ep)s?[-_=]?\d+.*"
    r"|(?:(?:checkpoint|ckpt|model)[-_])?(?:last|latest|best|final)(?:[-_](?:checkpoint|ckpt|model))?",
    re.IGNORECASE,
)
_FRAMEWORK_FOLDER = re.compile(r"checkpoint[-_]\d+|global_step\d+|iter_\d{7}|.*\.ckpt")
_STEP = re.compile(
    r"(?<![a-z])(?:(?:global_?)?step|iter(?:ation)?|update|ba)s?[-_=]?(\d{1,15})|(\d{1,15})_?steps", re.IGNORECASE
)
_STEP_FOLDER = re.compile(r"(?:checkpoint[-_])?(\d{1,15})")  # Trainer's, Flax's and Orbax's
_EPOCH = re.compile(r"(?<![a-z])ep(?:och)?s?[-_=]?(\d{1,15})", re.IGNORECASE)
_SHARD = re.compile(r"(?:rank|shard)[-_=]?\d+|\d+-of-\d+|^__\d+_\d+", re.IGNORECASE)
_COMPANION = re.compile(r"optim|(?<![a-z])(?:opt|rng|scaler|sched(?:uler)?)(?![a-z])", re.IGNORECASE)
_VARYING = re.compile(r"[0-9a-f]{16,}|\d+")


class SaveName(Struct, frozen=True):
    series: str
    step: int | None
    epoch: int | None
    number: int | None  # the step, or else the epoch, or else a number that does not say what it counts
    is_part: bool  # a shard, or an optimizer's state: it makes a save together with the files of the same number
    is_temporary: bool  # it is renamed once it is written
    is_certain: bool = True  # False for a folder such as `3` or `epoch_3`, which may as well hold samples or a job


def read_name(name: str, *, is_folder: bool) -> SaveName | None:
    """None if a save would not be called so."""
    final = _TEMPORARY.sub("", name)
    if not (_FOLDER if is_folder else TENSOR_FILE).fullmatch(final):
        return None
    step = _number(_STEP.search(final) or (_STEP_FOLDER.fullmatch(final) if is_folder else None))
    epoch = _number(_EPOCH.search(final))
    bare = _number(re.search(r"(?<![\d.])(\d{1,15})(?!\.?\d)", _SHARD.sub("", final)))
    number = next((each for each in (step, epoch, bare) if each is not None), None)
    is_part = not is_folder and bool(_SHARD.search(final) or _COMPANION.search(final))
    is_certain = not is_folder or "orbax" in name or bool(_FRAMEWORK_FOLDER.fullmatch(final))
    return SaveName(pattern_of(final), step, epoch, number, is_part, final != name, is_certain)


def pattern_of(name: str) -> str:
    """With `#` for each number or hash."""
    return _VARYING.sub("#", name)


def _number(match: re.Match[str] | None) -> int | None:
    return int(match[match.lastindex or 0]) if match else None
