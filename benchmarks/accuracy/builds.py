"""A build of alerter, reached only through its command line.

Each run is copied to a folder of its own, so that one `replay` can take many runs without joining any two.
"""

import fcntl
import gzip
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec
from msgspec import Struct

from benchmarks.accuracy.labels import Files

_SECONDS_PER_RUN = 60  # the largest listed log takes a few seconds, so a command that takes this long has hung
_T = TypeVar("_T")


class Record(Struct, gc=False):
    """A line of `parse --json`."""

    kind: str
    line: int | None = None
    step: int | None = None
    metrics: dict[str, float | str | None] = {}


class Incident(Struct):
    """A line of `replay --json`."""

    rule: str
    severity: str
    line: int
    id: str | None = None
    file: str | None = None
    end_line: int | None = None
    step: int | None = None
    absorbed_by: str | None = None
    checkpoint: dict[str, Any] | None = None
    evidence: dict[str, Any] = {}
    summary: str = ""
    cost: str | None = None
    before: str | None = None
    advice: str | None = None
    resolution: str | None = None

    @property
    def words(self) -> str:
        return "\n".join(part or "" for part in (self.summary, self.cost, self.before, self.advice, self.resolution))


class Failure(Struct):
    """The command gave no answer for a run."""

    reason: str


@dataclass(frozen=True)
class Build:
    command: Sequence[str]
    cache: Path | None = None  # only for a build that cannot change

    def parse(self, run: Files) -> list[Record] | Failure:
        first = dict([next(iter(run.items()))])
        (output,) = self._outputs("parse", [first])
        return _decode(output, Record)

    def replay(self, runs: Sequence[Files]) -> list[list[Incident] | Failure]:
        return [_decode(output, Incident) for output in self._outputs("replay", runs)]

    def _outputs(self, verb: str, runs: Sequence[Files]) -> list[bytes | Failure]:
        if not self.cache:
            return self._call(verb, runs)
        entries = [self.cache / f"{verb}-{hashlib.sha256(msgspec.msgpack.encode(run)).hexdigest()}.gz" for run in runs]
        new = {entry: run for entry, run in zip(entries, runs, strict=True) if not entry.exists()}
        outputs = dict(zip(new, self._call(verb, list(new.values())), strict=True))
        for entry, output in outputs.items():
            if isinstance(output, bytes):
                with tempfile.NamedTemporaryFile(dir=self.cache, delete=False) as draft:
                    draft.write(gzip.compress(output, compresslevel=1))
                os.replace(draft.name, entry)
        return [outputs[entry] if entry in outputs else gzip.decompress(entry.read_bytes()) for entry in entries]

    def _call(self, verb: str, runs: Sequence[Files]) -> list[bytes | Failure]:
        """One process for all the runs. If that fails, one for each, so that only the run at fault is lost."""
        if not runs:
            return []
        try:
            return list(self._call_once(verb, runs))
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            if len(runs) == 1:
                return [Failure(f"{verb} failed: {_explain(error)}")]
        return [output for run in runs for output in self._call(verb, [run])]

    def _call_once(self, verb: str, runs: Sequence[Files]) -> list[bytes]:
        with tempfile.TemporaryDirectory(prefix="alerter-accuracy-") as name:
            scratch = Path(name).resolve()
            folders = [scratch / str(number) for number in range(len(runs))]
            paths = [path for folder, run in zip(folders, runs, strict=True) for path in write_files(folder, run)]
            environment = {key: value for key, value in os.environ.items() if not key.startswith("ALERTER_")}
            done = subprocess.run(
                [*self.command, verb, *paths, "--json"],
                env=environment | {"XDG_CONFIG_HOME": name},  # default settings, whatever the user's own are
                capture_output=True,
                check=True,
                timeout=_SECONDS_PER_RUN * len(runs),
            )
        return _split_by_folder(done.stdout, [os.fsencode(f"{folder}/") for folder in folders])


def write_files(folder: Path, files: Files) -> list[Path]:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return [folder / name for name in files]


def _split_by_folder(output: bytes, folders: list[bytes]) -> list[bytes]:
    """Each run's lines, with its temporary folder taken out of them so that two builds can be compared."""
    if len(folders) == 1:
        return [output.replace(folders[0], b"")]
    lines: dict[bytes, list[bytes]] = {folder: [] for folder in folders}
    for line in output.splitlines(keepends=True):
        (folder,) = (folder for folder in folders if folder in line)  # ValueError unless the line names one run
        lines[folder].append(line.replace(folder, b""))
    return [b"".join(own) for own in lines.values()]


def _decode(output: bytes | Failure, kind: type[_T]) -> list[_T] | Failure:
    if isinstance(output, Failure):
        return output
    try:
        return msgspec.json.Decoder(kind).decode_lines(output)
    except msgspec.DecodeError as error:
        return Failure(f"the output is not as documented: {error}")


def _explain(error: Exception) -> str:
    if isinstance(error, subprocess.CalledProcessError):
        last_line = error.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return f"status {error.returncode}: {last_line}"
    return f"no answer in {error.timeout:.0f} s" if isinstance(error, subprocess.TimeoutExpired) else str(error)


def find_build(name: str, repository: Path) -> Build:
    """A revision of the repository, or else a command."""
    revision = ["git", "-C", str(repository), "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}"]
    found = subprocess.run(revision, capture_output=True, text=True)
    if found.returncode == 0:
        return _install(repository, found.stdout.strip())
    command = shlex.split(name)
    if not command or not shutil.which(command[0]):
        raise click.UsageError(f"{name!r} is neither a git revision nor a command")
    return Build(command)


def _install(repository: Path, commit: str) -> Build:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "alerter-accuracy", commit)
    venv, results = folder / "venv", folder / "results"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # several checkouts may share the cache
        if not results.exists():
            click.echo(f"Installing {commit[:7]} in {folder}", err=True)
            pip = [sys.executable, "-m", "pip", "--python", str(venv), "--quiet", "--disable-pip-version-check"]
            try:
                subprocess.check_call([sys.executable, "-m", "venv", "--clear", "--without-pip", venv])
                subprocess.check_call([*pip, "install", f"git+{repository.as_uri()}@{commit}"])
            except subprocess.CalledProcessError:
                raise click.ClickException(f"{commit[:7]} could not be installed: see the errors above") from None
            results.mkdir()
    return Build([str(venv / "bin" / "alerter")], results)
