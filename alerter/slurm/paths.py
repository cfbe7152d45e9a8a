"""Where a batch job writes. squeue gives `--output` and `--error` unexpanded, so each is expanded exactly once."""

import re
from collections.abc import Mapping, Sequence

_PLACEHOLDER = re.compile(r"%(\d*)([%AabJjNnrstux])")
_NOT_IN_AN_ARRAY = "4294967294"  # what Slurm puts for %a then
_MAX_WIDTH = 10


def log_paths(
    patterns: Sequence[str], *, work_dir: str, job_id: str, raw_id: str, name: str, user: str, host: str, restarts: int
) -> list[str]:
    """The distinct files, given the patterns of standard output and standard error."""
    array, _, task = job_id.partition("_")
    numbers = {"A": array if task else raw_id, "a": task or _NOT_IN_AN_ARRAY, "J": raw_id, "j": raw_id}
    numbers |= {"b": numbers["a"][-1], "n": "0", "r": str(restarts), "t": "0"}
    words = {"%": "%", "N": host, "s": "batch", "u": user, "x": name}
    folder = work_dir.rstrip("/") + "/"
    paths = []
    for pattern in filter(None, patterns):
        relative = pattern.removeprefix(folder)  # the working directory is no pattern, whatever its name holds
        if task and relative == f"slurm-{raw_id}.out":  # older versions show this default for an array's tasks too
            relative = "slurm-%A_%a.out"
        path = _expand(relative, numbers, words)
        paths.append(path if relative.startswith("/") else folder + path)
    return [path for path in dict.fromkeys(paths) if not path.startswith("/dev/") or path.startswith("/dev/shm/")]


def _expand(pattern: str, numbers: Mapping[str, str], words: Mapping[str, str]) -> str:
    if "\\" in pattern:  # a backslash turns all placeholders off
        return pattern.replace("\\", "")

    def fill(match: re.Match[str]) -> str:
        width, letter = min(int(match[1] or 0), _MAX_WIDTH), match[2]
        return numbers[letter].zfill(width) if letter in numbers else words[letter]

    return _PLACEHOLDER.sub(fill, pattern)
