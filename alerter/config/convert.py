"""Nodes -> typed settings. No error repeats a variable's value or a secret."""

import math
import os
import re
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from alerter.config.document import ConfigError, Node, normalise, unknown_name
from alerter.settings import Regex, Secret

S = TypeVar("S", bound=msgspec.Struct)

_VARIABLE = re.compile(r"\$\$\{|\$\{(\w+)(?::-([^}]*))?\}")
_BARE_VARIABLE = re.compile(r"\$([A-Z_]+)\b")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_LISTS = (list, tuple, set, frozenset)


class Converter:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self.secrets: set[str] = set()
        self.variables: set[str] = set()  # those that were asked for

    def struct(self, node: Node, kind: type[S]) -> S:
        fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
        if isinstance(node.value, list) and (key := getattr(kind, "LIST_KEY", None)):  # short for `{key: [...]}`
            return _built(node, kind, {fields[key].name: self.value(node, fields[key].type)})
        if isinstance(node.value, str | list):
            raise node.error(f"expected `key: value` pairs ({', '.join(fields) or 'none'}), found {node.shape}")
        values, aliases = {}, aliases_of(kind)
        for written, child in node.keys().items():
            key = aliases.get(written, written)
            if key not in fields:
                raise ConfigError(child.file, child.line, _within(node, unknown_name("key", key, fields)))
            if fields[key].name in values:
                raise child.error(f"duplicate key: it means the same as `{key}`")
            if child.value is not None:
                values[fields[key].name] = self.value(child, fields[key].type)
        for key, field in fields.items():
            if field.required and field.name not in values:
                raise node.error(f"`{key}` is missing")
        return _built(node, kind, values)

    def value(self, node: Node, kind: Any) -> Any:
        origin, arguments = get_origin(kind) or kind, get_args(kind)
        if kind is Node:
            return node
        if origin is Annotated:
            return self._constrained(node, arguments[0], arguments[1:])
        if origin in (Union, UnionType):
            return self._either(node, arguments)
        if origin in _LISTS:
            return origin(self.value(item, arguments[0] if arguments else str) for item in node.items())
        if origin in (dict, Mapping):
            key_kind, value_kind = arguments or (str, str)
            return {
                self.value(child.with_value(key), key_kind): self.value(child, value_kind)
                for key, child in node.entries().items()
            }
        if is_struct(kind) and not (isinstance(node.value, str) and hasattr(kind, "parse")):
            return self.struct(node, kind)
        return self._scalar(node, kind)

    def _either(self, node: Node, choices: tuple[Any, ...]) -> Any:
        """The first choice that takes the node, trying those of the node's own shape first."""
        fitting = sorted((c for c in choices if c is not NoneType), key=lambda choice: not _fits(node, choice))
        errors = []
        for choice in fitting:
            try:
                return self.value(node, choice)
            except ConfigError as error:
                errors.append(error)
        raise errors[0]

    def _constrained(self, node: Node, kind: Any, limits: tuple[Any, ...]) -> Any:
        value = self.value(node, kind)
        plain = next((base for base in (int, float, str, list, dict) if isinstance(value, base)), None)
        try:
            if plain:
                msgspec.convert(plain(value), Annotated[plain, *limits])
        except msgspec.ValidationError as error:
            raise node.error(re.sub(r"Expected `\w+`", "expected a value", str(error))) from None
        return value

    def _scalar(self, node: Node, kind: Any) -> Any:
        if not isinstance(node.value, str):
            raise node.error(f"expected a single value, found {node.shape}")
        text = self._expand(node, node.value)
        if kind is Secret:
            self.secrets.add(text.strip())
            return Secret(text.strip())
        if kind is Path:
            if (bare := _BARE_VARIABLE.search(node.value)) and bare[1] in self._environment:
                raise node.error(f"write ${{{bare[1]}}}, with braces")
            return node.file.absolute().parent / os.path.expanduser(text)
        try:
            return _parse(text, kind)
        except ValueError as error:
            raise node.error(str(error).replace(repr(text), repr(node.value))) from None

    def _expand(self, node: Node, text: str) -> str:
        def replace(match: re.Match[str]) -> str:
            name, default = match.groups()
            if name is None:
                return "${"
            self.variables.add(name)
            if value := self._environment.get(name) or default:
                return value
            if default is None:
                raise node.error(f"the variable {name} is {'empty' if name in self._environment else 'not set'}")
            return ""

        return _VARIABLE.sub(replace, text)


def is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)


def aliases_of(kind: type[msgspec.Struct]) -> dict[str, str]:
    """Other spellings of keys: the singular of a list's, and those that the class names as its `ALIASES`."""
    fields = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
    plurals = (key for key, held in fields.items() if key.endswith("s") and get_origin(held) is list)
    singulars = {key[:-1]: key for key in plurals if key[:-1] not in fields}
    return singulars | dict(getattr(kind, "ALIASES", {}))


def choices_of(kind: Any) -> dict[str, Any]:
    """The words that an enum or a Literal takes; none for any other type."""
    if get_origin(kind) is Literal:
        return {normalise(str(choice)): choice for choice in get_args(kind)}
    if isinstance(kind, type) and issubclass(kind, Enum):
        return {normalise(str(member.value)): member for member in kind}
    return {}


def _built(node: Node, kind: type[S], values: dict[str, Any]) -> S:
    try:
        return kind(**values)
    except (ValueError, TypeError) as error:
        raise node.error(str(error)) from None


def _parse(text: str, kind: Any) -> Any:
    if choices := choices_of(kind):
        if normalise(text) not in choices:
            raise ValueError(unknown_name("value", text, choices))
        return choices[normalise(text)]
    if kind is bool:
        if normalise(text) not in _BOOLEANS:
            raise ValueError(f"expected true or false, found {text!r}")
        return _BOOLEANS[normalise(text)]
    if kind in (int, float):
        return _number(text, kind)
    if kind is Regex:
        return _regex(text)
    if parse := getattr(kind, "parse", None):
        return parse(text)
    try:
        return msgspec.convert(text, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"{text!r} will not do: {error}") from None


def _number(text: str, kind: type) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise ValueError(f"expected a {'whole number like 2000' if kind is int else 'number like 0.5'}, found {text!r}")
    return int(number) if kind is int else number


def _regex(text: str) -> Regex:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        re2.compile(text, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise ValueError(f"bad regex: {reason} (patterns are RE2: no look-around or back-references)") from None
    return Regex(text)


def _fits(node: Node, kind: Any) -> bool:
    origin = get_origin(kind) or kind
    if origin is Annotated:
        return _fits(node, get_args(kind)[0])
    shape = list if origin in _LISTS else dict if origin in (dict, Mapping) or is_struct(kind) else str
    return isinstance(node.value, shape)


def _within(node: Node, cause: str) -> str:
    return f"{node.path}: {cause}" if node.path else cause
