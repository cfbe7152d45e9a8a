"""The config's JSON Schema, for editors, made from the same settings classes that read it."""

import json
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec

from alerter import rules, sinks
from alerter.config.config import FileSettings
from alerter.config.convert import aliases_of, choices_of, is_struct
from alerter.config.document import Node
from alerter.config.watch import WatchSettings
from alerter.notify.heartbeat import HeartbeatSettings
from alerter.parsing.custom import FormatSettings
from alerter.settings import Duration, Steps

Schema = dict[str, Any]

_VARIABLE: Schema = {"type": "string", "pattern": r"\$\{"}
_SCALARS: dict[Any, Schema] = {
    bool: {"type": "boolean"},
    int: {"anyOf": [{"type": "integer"}, _VARIABLE]},
    float: {"anyOf": [{"type": "number"}, {"type": "string", "pattern": r"\$\{|^[-+.\d]+[eE][-+]?\d+$"}]},
    Duration: {"type": "string", "pattern": r"\$\{|^(\d+(\.\d+)? *(ms|sec|min|[smhdw]) *)+$", "examples": ["10m"]},
    Steps: {"type": ["integer", "string"], "minimum": 1, "pattern": r"\$\{|^\d+ *(steps?)?$"},
    Path: {"type": "string"},
    Node: {},
}


def schema_text() -> str:
    return json.dumps(schema(), indent=1) + "\n"


def schema() -> Schema:
    watch = _struct(WatchSettings)
    watch["properties"]["rules"] = {"$ref": "#/$defs/rules"}
    top = _struct(FileSettings)
    top["properties"] |= {
        "watch": _one_or_many({"anyOf": [{"type": "string"}, watch]}),
        "rules": {"$ref": "#/$defs/rules"},
        "sinks": {"type": "object", "additionalProperties": _sinks()},
        "formats": _struct(FormatSettings) | {"additionalProperties": {"type": "string"}},
        "heartbeat": _struct(HeartbeatSettings),
    }
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "alerter's config"}
    return header | top | {"$defs": {"rules": _rules()}}


def _rules() -> Schema:
    """Nothing is required of a rule, since a watch may override a single key. Other names may be plugins."""
    settings = {name: {**_struct(rule.Settings), "required": []} for name, rule in sorted(rules.built_in().items())}
    typed = {"type": "object", "required": ["type"], "$ref": "#/$defs/rules/additionalProperties"}
    named = {name: {"anyOf": [{"type": "boolean"}, keys, typed]} for name, keys in settings.items()}
    return {"type": "object", "properties": named, "additionalProperties": _by_type(settings)}


def _sinks() -> Schema:
    settings = {name: _struct(sink.Settings) for name in sinks.NAMES if (sink := sinks.built_in(name))}
    return _by_type(settings) | {"type": ["object", "string"], "required": ["type"]}


def _by_type(settings: dict[str, Schema]) -> Schema:
    cases = [
        {
            "if": {"type": "object", "required": ["type"], "properties": {"type": {"const": name}}},
            "then": _with_type(keys),
        }
        for name, keys in settings.items()
    ]
    return {"properties": {"type": {"type": "string", "examples": list(settings)}}, "allOf": cases}


def _with_type(keys: Schema) -> Schema:
    return keys | {"properties": {"type": {"type": "string"}} | keys["properties"]}


def _struct(kind: type[msgspec.Struct]) -> Schema:
    fields = msgspec.structs.fields(kind)
    properties, aliases = {field.encode_name: _of(field.type) for field in fields}, aliases_of(kind)
    return {
        "type": "object",
        "properties": properties,
        "patternProperties": {f"^{alias}$": properties[key] for alias, key in aliases.items()},
        "required": [
            field.encode_name for field in fields if field.required and field.encode_name not in aliases.values()
        ],
        "additionalProperties": False,
    }


def _of(kind: Any) -> Schema:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _of(arguments[0])
    if origin in (Union, UnionType):
        options = [_of(option) for option in arguments if option is not NoneType]
        return {"anyOf": options} if options[1:] else options[0]
    if origin in (list, tuple):
        return _one_or_many(_of(arguments[0]))
    if origin is dict:
        return {"type": "object", "additionalProperties": _of(arguments[1])}
    if choices := choices_of(kind):
        return {"enum": list(choices)}
    if is_struct(kind):
        short: list[Schema] = [{"type": "string"}] if hasattr(kind, "parse") else []
        short += [{"type": "array"}] if hasattr(kind, "LIST_KEY") else []
        return {"anyOf": [*short, _struct(kind)]} if short else _struct(kind)
    return _SCALARS.get(kind, {"type": ["string", "number", "boolean"]})


def _one_or_many(item: Schema) -> Schema:
    return {"anyOf": [{"type": "array", "items": item}, item]}
