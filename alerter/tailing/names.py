"""Reversible escaping of file names that are not valid Unicode: `unspell(spell(path))` is always `path`."""

import os
import re

_UNDECODABLE = re.compile(r"[\udc80-\udcff]|\\(?=x[0-9a-f]{2})")
_SPELLED = re.compile(rb"\\x([0-9a-f]{2})")


def spell(path: str) -> str:
    """Escape each undecodable byte as `\\xNN`, and likewise a backslash that would look like such an escape."""
    return _UNDECODABLE.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", path)


def unspell(name: str) -> str:
    if "\\x" not in name:
        return name
    return os.fsdecode(_SPELLED.sub(lambda match: bytes([int(match[1], 16)]), os.fsencode(name)))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
