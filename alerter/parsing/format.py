"""A format: the field aliases and event signatures of one framework, used on top of the general reader."""

from msgspec import Struct

from alerter.model import Cause, EventKind


class Signature(Struct, frozen=True, kw_only=True):
    """Recognises the lines that report one kind of event."""

    kind: EventKind
    literals: tuple[str, ...]  # a line must hold one of these, in this letter case, to be looked at
    regex: str | None = None  # must then match too; `step`, `rank` and `host` groups fill those fields, others details
    unless: str | None = None  # a regex that rules the line out
    cause: Cause | None = None
    details: dict[str, float | str | bool] = {}


class Format(Struct, frozen=True, kw_only=True):
    name: str
    aliases: dict[str, str] = {}  # a field's name in lower snake case -> the metric it means
    signatures: tuple[Signature, ...] = ()
