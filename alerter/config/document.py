"""A config file as a tree whose every node knows its line.

Scalars stay text: the setting's type gives them their meaning, so `no` can be a label and `1e-5` a number.
"""

import codecs
import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import yaml

MAX_BYTES = 1_000_000
_MAX_NODES = 100_000  # with aliases expanded; far more than anyone writes
_MAX_TEXT = 4 * MAX_BYTES
_MAX_DEPTH = 32
_MERGE, _NULL = "tag:yaml.org,2002:merge", "tag:yaml.org,2002:null"
_UNBOUNDED = "the config expands without bound: look at its anchors and nesting"


class ConfigError(Exception):
    """A bad config. The text gives file, line and cause."""

    def __init__(self, file: Path, line: int | None, cause: str) -> None:
        super().__init__(f"{file}:{line}: {cause}" if line else f"{file}: {cause}")


Value: TypeAlias = "str | list[Node] | dict[str, Node] | None"


@dataclass(frozen=True)
class Node:
    value: Value
    file: Path
    line: int  # of its key, where it has one
    path: str = ""  # the keys that lead here

    def error(self, cause: str) -> ConfigError:
        return ConfigError(self.file, self.line, f"{self.path}: {cause}" if self.path else cause)

    def with_value(self, value: Value) -> "Node":
        return Node(value, self.file, self.line, self.path)

    def entries(self) -> dict[str, "Node"]:
        if self.value is None:
            return {}
        if not isinstance(self.value, dict):
            raise self.error(f"expected `key: value` pairs, found {self.shape}")
        return self.value

    def keys(self) -> dict[str, "Node"]:
        """The entries of a mapping whose keys are ours, which may be typed in any letter case."""
        folded: dict[str, Node] = {}
        for key, child in self.entries().items():
            if earlier := folded.get(normalise(key)):
                raise child.error(f"duplicate key, first given on line {earlier.line}")
            folded[normalise(key)] = child
        return folded

    def items(self) -> list["Node"]:
        """A list's items. A lone value is a list of one."""
        if self.value is None:
            return []
        return self.value if isinstance(self.value, list) else [self]

    def at(self, key: str) -> "Node":
        """The child under a key, or an empty node."""
        return self.keys().get(key) or self.with_value(None)

    @property
    def shape(self) -> str:
        shapes: dict[type, str] = {str: "text", list: "a list", dict: "a mapping"}
        return shapes.get(type(self.value), "nothing")


def normalise(word: str) -> str:
    return word.strip().lower().replace("-", "_")


def unknown_name(what: str, word: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    if close := difflib.get_close_matches(normalise(word), choices, n=1, cutoff=0.7):
        return f"unknown {what} {word!r}; did you mean {close[0]!r}?"
    return f"unknown {what} {word!r}; choose from {', '.join(choices) or 'none'}"


def read_document(file: Path) -> Node:
    import yaml

    text = read_text(file)
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        # Its own text quotes the line, which may hold a secret.
        unclosed = "quoted scalar" in (error.context or "") or "flow" in (error.context or "")
        mark = error.context_mark if unclosed and error.context_mark else error.problem_mark
        raise ConfigError(file, mark.line + 1 if mark else None, _syntax_cause(error)) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ConfigError(file, line, "holds a control character: is this a text file?") from None
    except RecursionError:
        raise ConfigError(file, None, _UNBOUNDED) from None
    return _Builder(file).build(root, 1, "", 0) if root else Node(None, file, 1)


def read_text(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(file, None, f"cannot read it: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise ConfigError(file, None, "is over 1 MB, too large for a config")
    try:
        text = raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise ConfigError(file, raw.count(b"\n", 0, error.start) + 1, "is not UTF-8: save it as that") from None
    return text.replace("\N{NO-BREAK SPACE}", " ").rstrip("\x1a")  # as pasted from a web page, or saved by DOS


def _syntax_cause(error: "yaml.MarkedYAMLError") -> str:
    problem, context = error.problem or "", error.context or ""
    if "'\\t'" in problem:
        return "holds a tab: YAML is indented with spaces"
    if "alias" in problem or "alias" in context:
        return "a value that starts with * must be in quotes, like '*.out'"
    if "escape" in problem:
        return "a backslash is special inside double quotes: put a regex in 'single quotes'"
    if "flow" in context and "'{'" in problem:
        return "inside [...] or {...}, a value with ${VARIABLE} must be in quotes"
    return f"not valid YAML: {context}{', ' if context else ''}{problem}"


class _Builder:
    """Copies PyYAML's graph into a tree, within bounds."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._nodes = 0
        self._text = 0

    def build(self, source: "yaml.Node", line: int, path: str, depth: int) -> Node:
        self._nodes += 1
        self._text += len(source.value) if isinstance(source.value, str) else 0
        if self._nodes > _MAX_NODES or self._text > _MAX_TEXT or depth > _MAX_DEPTH:
            raise ConfigError(self._file, line, _UNBOUNDED)
        node = Node(None, self._file, line, path)
        if isinstance(source.value, str):
            if "\0" in source.value:
                raise node.error("holds a NUL character: inside double quotes, write a backslash twice")
            return node if source.tag == _NULL else node.with_value(source.value)
        if source.id == "sequence":  # type: ignore[attr-defined]
            return node.with_value(
                [self.build(item, item.start_mark.line + 1, path, depth + 1) for item in source.value]
            )
        return node.with_value(self._mapping(source, path, depth + 1))

    def _mapping(self, source: "yaml.Node", path: str, depth: int) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key, value in source.value:
            line = key.start_mark.line + 1
            if key.tag == _MERGE:
                for part in self.build(value, line, path, depth).items():
                    merged = part.entries() | merged
                continue
            if not isinstance(key.value, str):
                raise ConfigError(self._file, line, "a key must be plain text")
            child = self.build(value, line, f"{path}.{key.value}" if path else key.value, depth)
            if key.value in own:
                raise child.error(f"duplicate key, first given on line {own[key.value].line}")
            own[key.value] = child
        return merged | own
