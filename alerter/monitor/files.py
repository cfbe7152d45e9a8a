"""A run's files, each with its decoder. A decoder that raises is reported once, and loses only the bytes at hand."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from alerter.model import Record
from alerter.monitor.dispatch import Fault
from alerter.parsing.decoder import Decoder, DecoderState, is_binary_format, open_decoder, restore_decoder
from alerter.parsing.dialect import Dialect

SLICE_BYTES = 1 << 18  # decoded at a time, so that the records are still in the processor's cache when they are judged

_TEXT_METRICS_FILES = ("metrics.csv", "trainer_log.jsonl")


def is_metrics_file_name(file: str) -> bool:
    return is_binary_format(file) or PurePosixPath(file).name in _TEXT_METRICS_FILES


class Files:
    def __init__(self, dialect: Dialect, states: dict[str, DecoderState], faults: list[Fault]) -> None:
        self._dialect, self._faults = dialect, faults
        self._has_failed = False
        self.decoders = {file: restore_decoder(state, dialect) for file, state in states.items()}

    def decoder(self, file: str) -> Decoder:
        if file not in self.decoders:
            self.decoders[file] = open_decoder(file, self._dialect)
        return self.decoders[file]

    def decode(self, file: str, data: bytes) -> Iterator[list[Record]]:
        decoder = self.decoder(file)
        for start in range(0, len(data), SLICE_BYTES):
            try:
                yield decoder.feed(data[start : start + SLICE_BYTES])
            except Exception as error:
                if not self._has_failed:
                    self._faults.append(Fault("the parser", f"{type(error).__name__}: {error}"))
                self._has_failed = True

    def replace(self, file: str, earlier: Decoder | None) -> None:
        self.decoders[file] = open_decoder(file, self._dialect, replacing=earlier.state if earlier else None)

    def is_metrics_file(self, file: str) -> bool:
        """One of text counts only beside a log. Alone, it is the log."""
        if file in self.decoders and self.decoders[file].is_buffered:
            return True
        return len(self.decoders) > 1 and is_metrics_file_name(file)

    def states(self) -> dict[str, DecoderState]:
        return {file: decoder.state for file, decoder in self.decoders.items()}
