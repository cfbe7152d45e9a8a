"""Makes text from logs and file names safe to show. Every pattern here matches in linear time."""

import re
from collections.abc import Collection
from functools import cache

from ahocorasick_rs import BytesAhoCorasick, Implementation

MASK = "[masked]"
_MIN_SECRET_LENGTH = 6  # characters; masking anything shorter would blank out ordinary words and numbers

_TOKEN = re.compile(
    r"""(?:(?<![A-Za-z0-9])|(?<=[\d\[]m))(?:                   # at the start of a word, or after a colour code
        hf_[A-Za-z0-9]{16,}                                  # Hugging Face
      | (?:xox[a-z](?:\.xox[a-z])?|xapp)-[A-Za-z0-9-]{8,}    # Slack
      | sk-(?=[\w-]{0,64}[A-Z0-9])[\w-]{16,}                 # OpenAI, Anthropic
      | (?:AKIA|ASIA)[A-Z0-9]{16,}                           # AWS key id
      | (?:gh[pousr]_|github_pat_|glpat-)[\w-]{16,}          # GitHub, GitLab
      | AIza[\w-]{30,}                                       # Google
      | wandb_v1_\w{16,}                                     # Weights & Biases
    )""",
    re.VERBOSE | re.ASCII,
)
# Each of these keeps its first group, which tells the reader what was there.
_LABELLED = (
    re.compile(r"(://[^\s/:@]{0,128}:)[^\s/]{1,512}(?=@)"),
    re.compile(r"(hooks\.slack\.com/\w{1,16}/)[\w/-]+"),
    re.compile(r"(\bBearer |Authorization: Basic )[\w.~+/=-]{12,}", re.IGNORECASE),
    re.compile(r"([?&](?:token|sig|signature|x-amz-signature|x-amz-security-token)=)[^\s&'\"]+", re.IGNORECASE),
    re.compile(r"(--(?:password|(?:api|access|auth|hf|hub)[_-](?:key|token)) )(?!-)\S{4,}"),
    # A bare `token` is left alone: training logs are full of `pad_token=` and `tokens: 4096`.
    re.compile(
        r"""((?:password|passwd|secret|(?:api|access|secret)[_-]?key|(?:api|access|auth|session|hf|hub|bot)[_-]?token)
            ['"]?\ {0,2}[=:]\ {0,2}['"]?)(?!None\b|null\b|\[masked\])[^\s'",;&)}]{4,}""",
        re.IGNORECASE | re.VERBOSE,
    ),
)

# Every match of the patterns above contains one of these, ignoring case.
_SECRET_HINTS = (
    *("hf_", "xox", "xapp-", "sk-", "akia", "asia", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-"),
    *("aiza", "wandb_v1_", "://", "hooks.slack", "bearer ", "authorization", "sig=", "signature=", "passw", "secret"),
    *("token=", "token ", "token:", "token'", 'token"', "_key", "-key", "apikey", "accesskey"),
)

_ESCAPE_SEQUENCE = re.compile(r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")
_LINE_BREAK = re.compile(r"[\t-\r\x85\u2028\u2029]+")
# Control codes, the marks that reverse the direction of text, and halves of characters, which cannot be encoded.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_OBEYED_IN_JSON = re.compile(rf"{_UNPRINTABLE.pattern}|[\u2028\u2029]")

_JOINER = "\u2060"  # invisible, and enough to keep a chat service from seeing a mention or an address
_INSIDE_MENTION_OR_LINK = re.compile(
    r"(?<=@)(?=[\w&!])|(?<=<)(?=[!@#]|mailto:|tel:)|(?<=:)(?=//)|(?<=\bwww)(?=\.)|(?<=\])(?=\()", re.IGNORECASE
)


def may_need_masking(data: bytes, secrets: Collection[str] = ()) -> bool:
    """A quick test of UTF-8, or of bytes that hold some: if it is False, `mask` would change nothing."""
    has_hint = bool(_hint_finder().find_matches_as_indexes(data.lower()))
    return has_hint or any(secret.encode(errors="replace") in data for secret in secrets)


@cache
def _hint_finder() -> BytesAhoCorasick:
    return BytesAhoCorasick([hint.encode() for hint in _SECRET_HINTS], implementation=Implementation.DFA)


def mask(text: str, secrets: Collection[str] = ()) -> str:
    """Hide `secrets`, and whatever looks like a token or password."""
    if not may_need_masking(text.encode(errors="replace"), secrets):
        return text
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _MIN_SECRET_LENGTH:
            text = text.replace(secret, MASK)
    text = _TOKEN.sub(MASK, text)
    for pattern in _LABELLED:
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def printable(text: str) -> str:
    """The text as one line, with no escape sequences or control codes."""
    return _UNPRINTABLE.sub("", _LINE_BREAK.sub(" ", _ESCAPE_SEQUENCE.sub("", text)))


def escape_in_json(text: str) -> str:
    """Spell as `\\uNNNN` what JSON may hold raw but a terminal would obey. `text` is one line of JSON."""
    return _OBEYED_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def break_mentions_and_links(text: str) -> str:
    """Insert invisible characters so that a chat service sees no mention and no link in the text."""
    return _INSIDE_MENTION_OR_LINK.sub(_JOINER, text)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def tidy(text: str, limit: int) -> str:
    """Printable, masked and short, in that order: a colour code or a cut could otherwise hide a token from the mask."""
    return clip(mask(printable(text)), limit)
