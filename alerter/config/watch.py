"""One entry of `watch:`: which logs, how they are judged, and how they join into runs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from alerter.config.document import Node
from alerter.monitor.policy import Policy
from alerter.run.naming import run_key, run_name
from alerter.settings import Regex, Sensitivity, Settings
from alerter.slurm.scope import Scope
from alerter.tailing.globs import Selection, WatchPattern


class WatchSettings(Settings, frozen=True, kw_only=True):
    path: Path | None = None
    slurm: list[str] | Scope | None = None  # `me`, users, or {account: ...}
    exclude: list[str] = []  # globs for paths or job names
    labels: dict[str, str] = {}
    rules: Node | None = None
    sensitivity: Sensitivity | None = None
    expect: list[str] = []
    ignore_lines: list[Regex] = []
    run_key: Regex | None = None
    group: str | None = None
    training: bool = False
    inspect: bool = True  # look at the processes of a run that has fallen silent
    metrics: list[str] = []  # globs, relative to the log's folder
    checkpoints: str | None = None  # the folder that holds them, likewise

    def __post_init__(self) -> None:
        if (self.path is None) == (self.slurm is None):
            raise ValueError("a watch needs either `path` or `slurm`")


@dataclass(frozen=True)
class Watch:
    settings: WatchSettings
    policy: Policy

    @cached_property
    def scope(self) -> Scope | None:
        slurm = self.settings.slurm
        return Scope(users=slurm) if isinstance(slurm, list) else slurm

    @cached_property
    def pattern(self) -> WatchPattern | None:
        return WatchPattern(self.id, tuple(self.settings.exclude)) if self.settings.path else None

    @cached_property
    def id(self) -> str:
        """What it watches, which stays the same while its other settings are tuned."""
        return f"slurm:{self.scope}" if self.scope else str(self.settings.path)

    def excludes(self, path: str) -> bool:
        return self.pattern is not None and Selection(self.pattern).excludes(path)

    def run_of(self, path: str) -> tuple[str, str]:
        """The key and name of the run that a log belongs to."""
        name = self.joined_name(path)
        return (f"{self.id}#{name}", name.rsplit("/", 1)[-1] or name) if name else (run_key(path), run_name(path))

    def joined_name(self, path: str) -> str | None:
        """What `run_key` finds in the path: its groups, or all that it matches. A plain word names one run."""
        if not self.settings.run_key:
            return None
        if match := self._search(path):
            return "-".join(filter(None, match.groups())) or str(match.group())
        return None if set(self.settings.run_key) & set("\\([*+?^$|") else str(self.settings.run_key)

    @cached_property
    def _search(self) -> Callable[[str], Any]:
        import re2

        search: Callable[[str], Any] = re2.compile(str(self.settings.run_key)).search
        return search
