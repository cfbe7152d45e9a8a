"""safetensors: the length of a JSON header, the header with each tensor's type and offsets, and the data."""

from typing import Annotated

import msgspec

from alerter.checkpoints.formats.tensors import FEWEST_VALUES, WIDTHS, DamagedError, Tensor, TooLargeError
from alerter.host.disk import File

_LENGTH_BYTES = 8
_LONGEST_HEADER_READ = 1 << 20  # bytes: about 8,000 tensors

_Offset = Annotated[int, msgspec.Meta(ge=0)]


class _Entry(msgspec.Struct):
    dtype: str = ""
    data_offsets: tuple[_Offset, _Offset] = (0, 0)


def read_tensors(file: File) -> list[Tensor]:
    """Those of a floating-point type. Raises DamagedError unless the file is as long as its header says."""
    length = int.from_bytes(file.read(0, _LENGTH_BYTES), "little")
    data_at = _LENGTH_BYTES + length
    if data_at > file.size:
        raise DamagedError("is cut short")
    if length > _LONGEST_HEADER_READ:
        raise TooLargeError
    try:
        header = msgspec.json.decode(file.read(_LENGTH_BYTES, length), type=dict[str, msgspec.Raw])
        entries = {
            name: msgspec.json.decode(raw, type=_Entry) for name, raw in header.items() if name != "__metadata__"
        }
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise DamagedError("has a damaged header") from None
    if data_at + max((max(entry.data_offsets) for entry in entries.values()), default=0) > file.size:
        raise DamagedError("is cut short")
    tensors = (
        Tensor(name, entry.dtype, data_at + begin, (end - begin) // WIDTHS[entry.dtype])
        for name, entry in entries.items()
        if entry.dtype in WIDTHS
        for begin, end in [entry.data_offsets]
    )
    return [tensor for tensor in tensors if tensor.values >= FEWEST_VALUES]
