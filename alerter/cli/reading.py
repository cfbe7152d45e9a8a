"""Reads a finished log for a command: a file, a gzipped file, or standard input."""

import contextlib
import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import cast

from alerter.cli import workers
from alerter.cli.options import UnreadableError
from alerter.cli.terminal import console

_CHUNK_BYTES = 256 << 10
_LONG_BYTES = 16 << 20  # a smaller file is read before a progress bar could be
_GZIP_MAGIC = b"\x1f\x8b"
_OTHER_MAGIC = {
    b"PK\x03\x04": "a zip archive or a spreadsheet; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Office document; save it as CSV or plain text",
    b"\xfd7zXZ\x00": "compressed with xz; pipe it in: xzcat FILE | alerter ... -",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; pipe it in: zstdcat FILE | alerter ... -",
    b"BZh91AY": "compressed with bzip2; pipe it in: bzcat FILE | alerter ... -",
    b"%PDF-": "a PDF; save the log as plain text",
    b"{\\rtf": "rich text; save the log as plain text",
}


def read_log(path: str) -> Iterator[bytes]:
    """The log's bytes in chunks. Raises UnreadableError, which names the cause."""
    try:
        with _open(path) as file, _progress(path, file) as show_progress:
            head = file.peek(8)
            for magic, what in _OTHER_MAGIC.items():
                if head.startswith(magic):
                    raise UnreadableError(f"cannot read {path}: it is {what}")
            log = gzip.GzipFile(fileobj=file) if head.startswith(_GZIP_MAGIC) else file
            while chunk := log.read1(_CHUNK_BYTES):
                yield chunk
                show_progress()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UnreadableError(f"cannot read {path}: the gzip data is damaged or cut short ({error})") from error
    except OSError as error:
        raise UnreadableError(f"cannot read {path}: {error.strerror or error}") from error


def _open(path: str) -> contextlib.AbstractContextManager[io.BufferedReader]:
    if path == "-":
        return contextlib.nullcontext(io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer), _CHUNK_BYTES))
    return open(path, "rb")


@contextlib.contextmanager
def _progress(path: str, file: io.BufferedReader) -> Iterator[Callable[[], None]]:
    size = os.fstat(file.fileno()).st_size if path != "-" and sys.stderr.isatty() else 0
    if size < _LONG_BYTES or workers.is_worker():  # several bars would overwrite each other
        yield lambda: None
        return
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    columns = ("Reading", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("", total=size)
        yield lambda: progress.update(task, completed=file.tell())
