"""`python -m benchmarks.accuracy.catalogue`: the list of every log scored: sources and labels, but no content."""

import hashlib
from http.client import HTTPException
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

import click
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from benchmarks.accuracy.builds import write_files
from benchmarks.accuracy.labels import Files, Label, LabelledLog, read_folder

CATALOGUE = Path(__file__).with_name("logs.jsonl")
_TIMEOUT_S = 60


class Entry(Struct, omit_defaults=True):
    """A log with no public source has only its checksum, since nobody else could use its label."""

    set: str
    name: str
    sha256: str | list[str]
    label: Label | None = None


class _RestoreError(Exception):
    pass


@click.group()
@click.option("--list", "path", type=Path, default=CATALOGUE, help="The list, if not the one in the repository.")
@click.pass_context
def main(context: click.Context, path: Path) -> None:
    """Keep the list of scored logs, and make labelled folders from it."""
    context.obj = path


@main.command()
@click.argument("set_name", metavar="SET")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--keep-why", is_flag=True, help="Keep each window's `why`. Only for labels written for this project.")
@click.pass_obj
def add(catalogue: Path, set_name: str, folder: Path, keep_why: bool) -> None:
    """List the labelled logs of FOLDER as SET, in place of whatever that set held."""
    added = [_entry(set_name, log) for log in read_folder(folder)]
    for entry in added:
        if entry.label and not keep_why:
            for window in entry.label.must + entry.label.may:
                window.why = ""
    entries = [entry for entry in read_catalogue(catalogue) if entry.set != set_name] + added
    catalogue.write_bytes(msgspec.json.Encoder().encode_lines(sorted(entries, key=lambda it: (it.set, it.name))))
    click.echo(f"Logs listed as {set_name}: {len(added)}")


@main.command()
@click.argument("set_name", metavar="SET")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--server", default="https://raw.githubusercontent.com", help="What serves /REPO/COMMIT/PATH.")
@click.pass_obj
def restore(catalogue: Path, set_name: str, folder: Path, server: str) -> None:
    """Download the logs of SET into FOLDER, each with its label. Logs that are already there are kept."""
    entries = read_catalogue(catalogue)
    wanted = [entry for entry in entries if entry.set == set_name]
    if not wanted:
        raise click.UsageError(f"there is no such set; the list has {', '.join(sorted({it.set for it in entries}))}")
    restored = 0
    for entry in wanted:
        try:
            write_files(folder, _download(entry, folder, server))
            restored += 1
        except _RestoreError as error:
            click.echo(f"{entry.name}: {error}", err=True)
    click.echo(f"Logs in {folder}: {restored} of {len(wanted)}")
    if restored < len(wanted):
        raise click.exceptions.Exit(1)


def read_catalogue(path: Path) -> list[Entry]:
    return msgspec.json.Decoder(Entry).decode_lines(path.read_bytes()) if path.exists() else []


def _entry(set_name: str, log: LabelledLog) -> Entry:
    label, files = log.label, log.read()
    checksums = [_checksum(content) for content in files.values()]
    if label.sha256 and _listed(label.sha256) != checksums:
        raise click.ClickException(f"{log.name}: the log does not have the checksum in its label")
    sha256 = checksums if len(checksums) > 1 else checksums[0]
    if not label.repo:
        return Entry(set_name, log.name, sha256)
    if not label.commit or len(_listed(label.path or [])) != len(files):
        raise click.ClickException(f"{log.name}: a label with a `repo` needs a `commit`, and a `path` for each file")
    names = [] if list(files) == [f"{log.name}.log"] else list(files)
    return Entry(set_name, log.name, sha256, replace(label, sha256=None, files=names))


def _download(entry: Entry, folder: Path, server: str) -> Files:
    """What the folder lacks of a log, and then its label, so that no label is left without its log."""
    label = entry.label
    if not label or not label.path:
        raise _RestoreError("it has no public source")
    files = {}
    names = label.files or [f"{entry.name}.log"]
    for name, path, checksum in zip(names, _listed(label.path), _listed(entry.sha256), strict=True):
        if (folder / name).is_file() and _checksum((folder / name).read_bytes()) == checksum:
            continue
        url = f"{server.rstrip('/')}/{label.repo}/{label.commit}/{quote(path)}"
        try:
            with urlopen(url, timeout=_TIMEOUT_S) as response:
                files[name] = response.read()
        except (OSError, HTTPException) as error:
            raise _RestoreError(f"{url}: {error}") from None
        if _checksum(files[name]) != checksum:
            raise _RestoreError(f"{url} does not have the listed checksum")
    text = msgspec.json.format(msgspec.json.encode(replace(label, sha256=entry.sha256)), indent=1)
    return files | {f"{entry.name}.json": text + b"\n"}


def _listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


if __name__ == "__main__":
    main()
