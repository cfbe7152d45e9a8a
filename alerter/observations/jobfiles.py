"""The files that were found to belong to a run, and why. Paths are absolute."""

from enum import StrEnum

from msgspec import Struct


class FileKind(StrEnum):
    TFEVENTS = "tfevents"
    WANDB = "wandb"
    CSV = "csv"  # Lightning's metrics.csv
    JSONL = "jsonl"  # LLaMA-Factory's trainer_log.jsonl
    CHECKPOINTS = "checkpoints"  # a folder that holds saves


class Found(Struct, frozen=True):
    path: str
    kind: FileKind
    reason: str  # why it was tied to the run, or refused, to follow a colon: "its name holds the writer's process id"


class LocalProcess(Struct, frozen=True):
    """A process on the daemon's host."""

    pid: int
    start_ticks: int  # since the host booted; it tells the process from a later one with the same id


class JobFiles(Struct, frozen=True, kw_only=True):
    """All that is known so far. One comes only when something has changed."""

    tied: tuple[Found, ...] = ()
    refused: tuple[Found, ...] = ()  # the newest few
    searched: tuple[str, ...] = ()  # the folders in which the search began
    writer: LocalProcess | None = None  # the process that was last seen to write the run's log
    started_at: float | None = None  # older files are not the run's: as it was given, or else the writer's start
    obstacle: str = ""  # why the search was not made, or was cut short

    @property
    def metrics(self) -> tuple[Found, ...]:
        return tuple(found for found in self.tied if found.kind is not FileKind.CHECKPOINTS)

    @property
    def checkpoint_folders(self) -> tuple[str, ...]:
        return tuple(found.path for found in self.tied if found.kind is FileKind.CHECKPOINTS)
