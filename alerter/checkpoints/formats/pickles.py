"""What a pickle of `torch.save` says of its tensors, read from its opcodes as from any other data.

A tensor is a call of `_rebuild_tensor_v2` whose first argument is ("storage", type, key, device, count), and its name
is the string before that call. So it is enough to list the constants in order.
"""

import pickletools
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_TYPES = {"DoubleStorage": "F64", "FloatStorage": "F32", "HalfStorage": "F16", "BFloat16Storage": "BF16"}
_STEP_KEYS = ("global_step", "global_steps", "iter_num", "iteration", "step")  # the least ambiguous first
_CONSTANTS = frozenset(("BINUNICODE", "SHORT_BINUNICODE", "BININT", "BININT1", "BININT2", "LONG1"))
_PUTS = frozenset(("BINPUT", "LONG_BINPUT", "MEMOIZE"))
_GETS = frozenset(("BINGET", "LONG_BINGET"))
_LONGEST_NAME = 120


class Storage(NamedTuple):
    key: str  # its record in the archive is data/KEY
    type: str | None  # None unless it is floating-point
    values: int
    name: str


class Index(NamedTuple):
    storages: list[Storage]
    step: int | None


class _Global(NamedTuple):
    name: str


_STORAGE_ENDS = object()


def read_index(pickle: bytes) -> Index:
    """Of a pickle that is cut or damaged, what comes before that place."""
    storages, steps, name = {}, dict[str, int](), ""
    atoms = _atoms(pickle)
    for place, atom in enumerate(atoms[1:], 1):
        before = atoms[place - 1]
        if isinstance(atom, _Global) and atom.name.startswith("_rebuild"):
            name = before if isinstance(before, str) else name if isinstance(before, _Global) else ""
        elif isinstance(atom, int) and isinstance(before, str) and before in _STEP_KEYS and 0 <= atom < 2**63:
            steps.setdefault(before, atom)
        elif atom is _STORAGE_ENDS:
            match atoms[max(0, place - 5) : place]:
                case ["storage", _Global(kind), str(key), str(), int(values)]:
                    storages[key] = Storage(key, _TYPES.get(kind), values, name[:_LONGEST_NAME])
    return Index(list(storages.values()), next((steps[key] for key in _STEP_KEYS if key in steps), None))


def _atoms(pickle: bytes) -> list[object]:
    """Each constant and name of a class in order, with None for anything else that is built."""
    atoms: list[object] = []
    memo: dict[object, object] = {}
    for code, argument in _opcodes(pickle):
        if code in _PUTS:
            memo[len(memo) if argument is None else argument] = atoms[-1] if atoms else None
        elif code in _GETS:
            atoms.append(memo.get(argument))
        elif code == "GLOBAL":
            atoms.append(_Global(str(argument).rpartition(" ")[2]))
        elif code == "STACK_GLOBAL":
            atoms[-2:] = [_Global(str(atoms[-1]) if atoms and isinstance(atoms[-1], str) else "")]
        elif code == "BINPERSID":
            atoms[-1:] = [_STORAGE_ENDS]  # in place of the tuple
        elif code not in ("MARK", "FRAME"):
            atoms.append(argument if code in _CONSTANTS else None)
    return atoms


def _opcodes(pickle: bytes) -> Iterator[tuple[str, object]]:
    with suppress(ValueError):
        for opcode, argument, _ in pickletools.genops(pickle):
            yield opcode.name, argument
