"""Finds the fields in a shape, in whatever spelling: `k=v`, `k: v`, `k v`, `"k": "v"`, `k (unit): v`, `v unit`, `n/N`.

This is grammar only. What a name means is for `names`.
"""

import re

from msgspec import Struct

from alerter.parsing.grammar.shapes import DURATION, INTEGER, MARKS, REAL
from alerter.parsing.grammar.units import Suffix, Unit, read_suffix, unit_named
from alerter.parsing.grammar.vocabulary import FILLERS, LOG_LEVELS

_KEY_CHARS = 160  # characters before a value in which its key is looked for

_MARK = re.compile(f"([{MARKS}])")
_NUMBERS = (INTEGER, REAL, DURATION)
_FRACTIONS = ([INTEGER, INTEGER], [REAL, INTEGER], [REAL, REAL])
_OUT_OF = re.compile(r" *(?:/|of|out of) *|\]/\[")
_WRAPPER = re.compile(r"(?i)\b(?:tf\.|np\.|device)?(?:tensor|array|float\d*|int\d+)\(\[*$")
_SEPARATORS = " \t'\":=>-~≈→[("
_BRACKETED = re.compile(r"(?<=\w) ?[(\[]([^()\[\]]{1,24})[)\]]$")
_KEY_BREAK = re.compile(r"[^\w/.@ -]| [-/.]+ |  |\.+ |--|\.\.")
_IS_WORDS = ("is", "was")
_MEASURES = re.compile(r"(?i)time|dt|took|elapsed|speed|rate|throughput|mem|vram")
_IS_NEXT_KEY = re.compile(r"['\"]? ?[:=]")
_TRAILING_KEY = re.compile(
    r"(?i) ?((?:avg |train )?loss(?= ?[,|;]|$)|steps?|iter(?:ation)?s?|epochs?|batch(?:es)?|updates)\b"
)
_DEFERRED_KEY = re.compile(r"(?i)((?:\w+ )?(?:loss|cost))(?: \([\w ]+\))? (?:at|after|for|in|on|of|@) (?:the )?$")
_ASSIGNMENT = re.compile(r" ?(?:[:=]|is|was) *")
_WORD_START = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")
_NOT_WORD = re.compile(r"[\W_]+")


class Field(Struct, kw_only=True):
    index: int  # of its value, among the marks of the shape
    mark: str
    before: str  # the text between the previous value and this key
    key: str = ""  # as printed
    bracketed: str = ""  # what is in brackets after the key
    separator: str = ""  # what joins the key to the value
    multiple: float = 1.0
    unit: Unit | None = None
    total: int | None = None  # the index of N in n/N
    after: str = ""  # the text after the value and its unit, up to the next mark


def snake_case(key: str) -> str:
    return _NOT_WORD.sub("_", _WORD_START.sub("_", key)).strip("_").lower()


def find_fields(shape: str, first_index: int = 0) -> list[Field]:
    parts = _MARK.split(shape)
    gaps, marks = parts[0::2], parts[1::2]
    fields: list[Field] = []
    before, at = gaps[0], 0
    while at < len(marks):
        if marks[at] not in _NUMBERS:
            before = f"{before[-_KEY_CHARS:]}{marks[at]}{gaps[at + 1]}"
            at += 1
            continue
        field = _field_with_key(before, first_index + at, marks[at])
        if marks[at : at + 2] in _FRACTIONS and _OUT_OF.fullmatch(gaps[at + 1]):
            at += 1
            field.total = first_index + at
        at += 1
        _read_following_text(field, gaps[at], gaps[at + 1] if at < len(marks) else None)
        if fields and not field.key:
            _take_deferred_key(field, fields[-1])
        fields.append(field)
        before = field.after
    return fields


def _field_with_key(before: str, index: int, mark: str) -> Field:
    """The field whose key, if it has one, ends the text before its value."""
    far, near = before[:-_KEY_CHARS], _WRAPPER.sub("", before[-_KEY_CHARS:])
    head = near.rstrip(_SEPARATORS)
    separator, bracketed = near[len(head) :], ""
    if found := _BRACKETED.search(head):
        head, bracketed = head[: found.start()], found[1]
    words = _KEY_BREAK.split(head := head.removesuffix("]"))[-1].split(" ")
    if words[-1] in _IS_WORDS:
        separator = words.pop()
        head = head.removesuffix(separator).removesuffix(" ")
    key = " ".join(words[_key_start(words, mark, separator) :]).lstrip(" /.-@")
    if not key:
        return Field(index=index, mark=mark, before=far + near)
    return Field(
        index=index, mark=mark, before=far + head.removesuffix(key), key=key, bracketed=bracketed, separator=separator
    )


def _key_start(words: list[str], mark: str, separator: str) -> int:
    """A key begins after a word such as `at` or `INFO`, but `loss on the test set: 0.3` is all one key."""
    start = 0
    for at, word in enumerate(words):
        if word.lower() == "loss" and mark == REAL and separator.strip():
            break
        if word in FILLERS or word in LOG_LEVELS:
            start = at + 1
    return start


def _read_following_text(field: Field, after: str, after_next: str | None) -> None:
    """Give the field the unit or the key that follows its value, unless those words belong to the next value."""
    suffix = read_suffix(after)
    trailing = None if suffix.length or field.key else _TRAILING_KEY.match(after)
    rest = after[trailing.end() if trailing else suffix.length :]
    if trailing and _IS_NEXT_KEY.match(rest) and after_next is not None and not after.startswith(" "):
        trailing, rest = None, after  # `10iter: 2.5 s` times ten steps, and is not the tenth
    if after.startswith(" ") and after_next is not None:
        names_next = not rest.strip() and bool(field.key) and not _keeps_unit(field.key, after_next)
        if _IS_NEXT_KEY.match(rest) or names_next or (trailing and not rest.strip(" [(")):
            suffix, trailing, rest = Suffix(), None, after
    if trailing:
        field.key = trailing[1]
    field.multiple, field.unit, field.after = suffix.multiple, suffix.unit or unit_named(field.bracketed), rest


def _keeps_unit(key: str, after_next: str) -> bool:
    """True for `time 2.5 s 900 tok/s`, where `s` is a unit. In `loss 2.5 tok/s 900`, `tok/s` is the next key."""
    return _MEASURES.search(key) is not None and read_suffix(after_next).unit is not None


def _take_deferred_key(field: Field, previous: Field) -> None:
    """In `loss at step 100: 0.3`, the key stands before another field."""
    if _ASSIGNMENT.fullmatch(field.before) and (found := _DEFERRED_KEY.search(previous.before[-_KEY_CHARS:])):
        field.key, field.separator = found[1], ":"
