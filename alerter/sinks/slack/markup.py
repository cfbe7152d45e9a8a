"""Slack's building blocks, made so that no text put in them can ping, link or format.

Only `mention` makes active markup, and only from the config. All other text goes in `plain_text` or in the text
elements of `rich_text`. Slack does not promise that those are never parsed, so mentions and links are broken there too.
"""

import re
from collections.abc import Sequence
from typing import Any, TypeAlias

from alerter.sinks.text import break_mentions_and_links, clip

Block: TypeAlias = dict[str, Any]

_HEADER_LENGTH = 150
_SECTION_LENGTH = 3000

_MENTIONS = (
    (re.compile(r"<?@?([UW][A-Z0-9]{2,})>?"), r"<@\1>"),
    (re.compile(r"(?:<!subteam\^)?(S[A-Z0-9]{2,})>?"), r"<!subteam^\1>"),
    (re.compile(r"(?:@|<!)?(here|channel)>?"), r"<!\1>"),
)


def mention(who: str) -> str:
    for pattern, markup in _MENTIONS:
        if match := pattern.fullmatch(who):
            return match.expand(markup)
    raise ValueError(
        f"Slack cannot ping {who!r} by name: give a member ID like U0123ABCD (in the profile, ⋮, Copy member ID), "
        "a group ID like S0123ABCD, here or channel"
    )


def escape(text: str) -> str:
    """For a message's own `text`, which is always read as mrkdwn."""
    return break_mentions_and_links(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def header(text: str) -> Block:
    return {"type": "header", "text": _plain(text, _HEADER_LENGTH)}


def section(text: str) -> Block:
    return {"type": "section", "text": _plain(text, _SECTION_LENGTH)}


def context(*texts: str) -> Block:
    return {"type": "context", "elements": [_plain(text, _SECTION_LENGTH) for text in texts if text]}


def pings(mentions: Sequence[str]) -> Block:
    return {"type": "section", "text": {"type": "mrkdwn", "text": " ".join(mentions), "verbatim": True}}


def span(text: str, *styles: str) -> Block:
    element: Block = {"type": "text", "text": break_mentions_and_links(text)}
    return element | {"style": dict.fromkeys(styles, True)} if styles else element


def paragraph(spans: Sequence[Block]) -> Block:
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": list(spans)}]}


def preformatted(lines: Sequence[str]) -> Block:
    element = {"type": "rich_text_preformatted", "elements": [span("\n".join(lines))]}
    return {"type": "rich_text", "elements": [element]}


def _plain(text: str, limit: int) -> Block:
    return {
        "type": "plain_text",
        "text": clip(break_mentions_and_links(text), limit) or "…",
        "emoji": False,
    }  # empty is invalid
