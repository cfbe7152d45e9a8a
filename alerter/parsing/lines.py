"""Turns chunks of bytes into blocks of whole lines, without terminal codes.

A line here ends at `\\r` as well as at `\\n`, so that a progress bar is read as it grows. Cleaning keeps
every `\\n`, and never looks across the end of a line, which is why any chunking gives the same text.
"""

import codecs
import re
from collections.abc import Iterator

from msgspec import Struct

MAX_LINE_BYTES = 1 << 20  # the rest of a longer line is dropped, which bounds memory on any input

_UTF16_MARKS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_UTF16_DECODERS = {"utf-16-le": codecs.utf_16_le_decode, "utf-16-be": codecs.utf_16_be_decode}

_REDRAW = re.compile(rb"\x1b\[\d{0,4}[AFG]")  # cursor up, or to a column: what follows replaces what was shown
_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|\][^\a\x1b\r\n]{0,2048}(?:\a|\x1b\\)|\([A-Z]|[=>78M])?")
_BACKSPACES = re.compile(rb"\x08+")
_THIN_THOUSANDS = re.compile(rb"\xe2\x80[\x89\xaf](?<=\d...)(?=\d{3}(?!\d))")  # a thin space inside a number
_RESPELLINGS = {
    **dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " "),
    **dict.fromkeys("\ufeff\u200b", ""),
    **dict(zip("\u2212│┃：，＝．０１２３４５６７８９", "-||:,=.0123456789", strict=True)),
}
_PLAIN = {odd.encode(): plain.encode() for odd, plain in _RESPELLINGS.items()}


class LineBuffer(Struct):
    """Holds the unfinished line between chunks."""

    encoding: str | None = None  # None until the first two bytes have come
    undecoded: bytes = b""
    pending: bytearray = bytearray()  # the unfinished line
    overlong: bool = False  # it exceeded MAX_LINE_BYTES, and the rest is being dropped
    cut_lines: int = 0

    def take(self, data: bytes) -> Iterator[bytes]:
        """The lines that `data` completes, in blocks."""
        for start in range(0, len(data), MAX_LINE_BYTES // 2):  # as UTF-8, UTF-16 grows by half at most
            piece = self._as_utf8(data[start : start + MAX_LINE_BYTES // 2])
            end = max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1
            if end:
                first = min(at for at in (piece.find(b"\n"), piece.find(b"\r")) if at >= 0)
                self._hold(piece[:first])
                yield clean(self._release() + memoryview(piece)[first:end])
            self._hold(piece[end:])

    def flush(self) -> bytes:
        """The unfinished line, as a block."""
        if self.encoding is None:
            self._hold(self.undecoded)
        self.undecoded = b""
        return clean(self._release()) + b"\n" if self.pending else b""

    def _as_utf8(self, data: bytes) -> bytes:
        if self.encoding == "utf-8":
            return data
        data = self.undecoded + data
        if self.encoding is None and (len(data) > 1 or data.isascii()):
            self.encoding = _UTF16_MARKS.get(data[:2], "utf-8")
        if self.encoding is None:
            self.undecoded = data
            return b""
        if self.encoding == "utf-8":
            self.undecoded = b""
            return data
        text, used = _UTF16_DECODERS[self.encoding](data, "replace", False)
        self.undecoded = data[used:]
        return text.encode()

    def _hold(self, part: bytes) -> None:
        room = MAX_LINE_BYTES - len(self.pending)
        self.pending += part[:room]
        if len(part) > room and not self.overlong:
            self.overlong = True
            self.cut_lines += 1

    def _release(self) -> bytes:
        line = bytes(self.pending)
        self.pending, self.overlong = bytearray(), False
        return line


def clean(block: bytes) -> bytes:
    """The text as a terminal would show it, with each redraw on a line of its own."""
    if b"\0" in block:  # holes in a file, and UTF-16 that has no mark
        block = block.replace(b"\0", b"")
    if b"\x1b" in block:
        block = _ESCAPE.sub(b"", _REDRAW.sub(b"\r", block))
    if b"\b" in block:
        block = _BACKSPACES.sub(b"\r", block)
    if not block.isascii():
        block = _THIN_THOUSANDS.sub(b",", block) if b"\xe2\x80" in block else block
        for odd, plain in _PLAIN.items():
            if odd[:1] in block:
                block = block.replace(odd, plain)
    return block


def decode(line: bytes) -> str:
    """A line that is not UTF-8 is most likely from Windows, where a no-break space is one byte."""
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode(errors="surrogateescape").replace("\udca0", " ").encode(errors="replace").decode()
