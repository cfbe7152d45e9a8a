"""A line's shape is its text with a mark in place of each value: `step #/# | loss § | eta ¤`.

What a line means is worked out from its shape alone, so it is worked out once for all the lines that share it. No
pattern here may depend on a digit's value: `layouts` assumes that lines which differ only in digits are split alike.
"""

import re

from msgspec import Struct

from alerter.parsing.prefixes import Prefix

INTEGER = "#"
REAL = "§"
DURATION = "¤"
BAR = "¦"  # the drawn part of a progress bar
OPAQUE = "¬"  # a date, path or address, whose digits are no values
MARKS = INTEGER + REAL + DURATION + BAR + OPAQUE

_MAX_COUNT_DIGITS = 15  # a float cannot hold every longer integer

_FILE_TYPES = r"py|cc|cpp|pt|pth|ckpt|bin|safetensors|h\d|hdf\d|keras|tar|pkl|npz|pdparams|json|yaml|txt|log|png|jpg"
_EXTENSION = rf"\.(?:{_FILE_TYPES})\b"
_SIGN_OF_PATH = re.compile(rf"{_EXTENSION}|/(?<![\w)\]]/)[\w.-]++/", re.ASCII)
_PATH = re.compile(
    rf"""
      (?<![^\s'"(\[=]) (?:\.{{0,2}}|~|\w{{2,5}}:/) /[\w.-]++/[^\s'",)\]]*+
    | (?<![\w./\\=+-]) [\w./\\=+-]{{1,200}} {_EXTENSION} (?:[: ]\d++(?=[\]):\s])|\[line:\d++\])?
    """,
    re.VERBOSE | re.ASCII,
)

# Digits after a letter belong to a name (`top1`, `loss_2`), except after a few words such as `step40`.
_NOT_IN_NAME = r"(?:(?<!\w)(?<!\d\.)(?<![A-Za-z]@)|(?i:(?<=step)|(?<=iter)|(?<=epoch)|(?<=\bep)|(?<=rank)))"
_SIGN = r"(?:(?<![\w)\]-])[-+])?"
_EXPONENT = r"[eE][-+]?\d{1,3}(?!\d)"
_THOUSANDS = r"\d{1,3}(?:(?:,\d{3}){1,6}|(?:_\d{3}){1,6})"
_TOKEN = re.compile(
    rf"""
    (?=[-+.\d|\[━╸╺─{OPAQUE}]|[nNiI][aAnN][nNfF]) (?:                         # rejects most characters quickly
      (?P<opaque> {OPAQUE}++ | (?<![\w.])
        (?: \dx[\da-fA-F]{{6,}}+ | \d{{1,4}}(?:\.\d{{1,4}}){{2,3}}(?![\d.]) | \d{{4}}[-/]\d\d[-/]\d\d(?!\d) ) )
    | (?P<bar> (?<=%)\|[^|]{{0,400}}+\| | \[(?=[=>.]{{8}})=*+>?\.*+\] | [━╸╺─]{{5,}}+ )
    | (?P<duration> (?<![\w.]) (?:
          (?:\d{{1,4}}\ days?,\ )? \d{{1,6}}(?::\d\d){{1,2}} (?:\.\d++)? (?![\d.])
        | (?:\d{{1,4}}[dhm][ :]?){{1,3}} \d{{1,4}}(?:\.\d++)?[hms] (?![a-z/]) ) )
    | (?P<real> {_SIGN} (?:
          {_NOT_IN_NAME} (?: {_THOUSANDS}\.\d++ | \d++{_EXPONENT} | \d++\.(?=[,)\]]) )
        | (?:{_NOT_IN_NAME}|(?<=loss)|(?<=lr)) (?:\d++|(?<![.\w]))\.\d++ (?:{_EXPONENT})?
        | (?:(?<=[:=])|(?<=[:=]\ )|(?<=oss\ )) \d{{1,3}},(?:\d{{4,}}+|\d\d?) (?:{_EXPONENT})? (?![\d./]|,\d)   # 0,25
        | (?<!\w)(?<!of\ ) (?i:nan|inf(?:inity)?) (?!\w|\ (?:or|in|iterations|detected|found|values?|count)\b) ) )
    | (?P<integer> {_SIGN} {_NOT_IN_NAME} (?: {_THOUSANDS}(?!\d|\.\d) | \d++ ) )
    )
    """,
    re.VERBOSE | re.ASCII,
)
_MARK_OF: dict[str | None, str] = {"opaque": OPAQUE, "bar": BAR, "duration": DURATION, "real": REAL, "integer": INTEGER}
_LITERAL_MARK = re.compile(f"[{REAL}{DURATION}{BAR}]")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+")


class Shape(Struct, frozen=True):
    text: str
    places: list[slice]  # of the value that each mark stands for


def find_shape(text: str, prefix: Prefix) -> Shape:
    """The shape of the line after its launchers' prefixes."""
    text, start = _masked(text, prefix.stamp), prefix.end
    gaps, marks, places = [], [], []
    for token in _TOKEN.finditer(text, start):
        first, end = token.span()
        gaps.append(text[start:first].replace(INTEGER, " "))
        marks.append(_MARK_OF[token.lastgroup])
        places.append(slice(first, end))
        start = end
    return Shape("".join(map(str.__add__, gaps, marks)) + text[start:].replace(INTEGER, " "), places)


def _masked(text: str, stamp: slice | None) -> str:
    """The text at the same length, with its timestamp and its paths replaced by OPAQUE."""
    if stamp:
        text = text[: stamp.start] + OPAQUE * (stamp.stop - stamp.start) + text[stamp.stop :]
    if _SIGN_OF_PATH.search(text):
        text = _PATH.sub(lambda path: OPAQUE * len(path[0]), text)
    return _LITERAL_MARK.sub(" ", text)


def read_number(text: str) -> float:
    """An integer or real value, whose commas may group thousands or be a decimal point."""
    if "," not in text:
        return float(text)
    is_point = text.count(",") == 1 and "." not in text and not _GROUPED.fullmatch(text)
    return float(text.replace(",", "." if is_point else ""))


def read_count(text: str) -> int | None:
    """A counter's value, or None if it is fractional, negative or absurdly large."""
    if text.isdecimal() and len(text) < _MAX_COUNT_DIGITS:
        return int(text)
    return as_count(read_number(text))


def as_count(number: float) -> int | None:
    return int(number) if 0 <= number < 10**_MAX_COUNT_DIGITS and number % 1 == 0 else None
