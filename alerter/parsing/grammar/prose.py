"""Tells reports from the other text that has numbers in it: settings, source code, summaries and sentences."""

import re

from alerter.parsing.grammar import vocabulary as words
from alerter.parsing.grammar.counters import Counters
from alerter.parsing.grammar.names import COUNTERS, LOSSES, FieldMeaning
from alerter.parsing.grammar.segments import Segment
from alerter.parsing.grammar.shapes import REAL

_MANY_SETTINGS = 3  # beside a loss and an epoch, there may be a flag or two

# Consecutive words that make a line a sentence. The limit is higher for a line that looks more like a report.
_SENTENCE_WITH_LOSS_AND_COUNTER = 9
_SENTENCE_WITH_METRIC = 6
_SENTENCE = 3

_FLAG = re.compile(r"[:=] ?(?:True|False|None|true|false)\b|(?<!\S)--[a-z][\w.-]*+[ =]")
_CODE = re.compile(
    r"""
      ^\s+[\w.]+\ +=\ +[#§]\s*(?:$|\ \ )                  # an indented assignment
    | ^\s*(?:if|elif|for|while|def|return|assert|print|self)[ .(] | [+*]=\  | \w=dict\(
    | ^\s*\(\w+\):\ \w+\(                                  # a printed module
    | \.{6}\ ?[#§]                                         # Megatron's list of arguments
    """,
    re.VERBOSE,
)
_WORD = re.compile(r"(?<![\w./\"'-])[a-z]+(?![\w/-]|\.\w)")
_BEST_TAG = re.compile(r"[\[(*](?:new )?best[\])*]")  # a tag on a real report, unlike `best loss so far`
_RUN_OF_WORDS = re.compile(r"[A-Za-z']++(?: [A-Za-z']++)*+")
_SENTENCE_CONTINUES = re.compile(r" (?!and\b)[a-z]+!? [a-z]+ [a-z]")


def is_setting(segment: Segment, meanings: list[FieldMeaning], counters: Counters) -> bool:
    names = {meaning.name for meaning in meanings}
    is_summary = not words.SUMMARY_FIELDS.isdisjoint(names) and "loss" not in names and not counters.within_epoch
    if is_summary or _CODE.search(segment.text):
        return True
    losses = [meaning.field.mark for meaning in meanings if meaning.role in LOSSES]
    if REAL in losses and counters.within_epoch and not counters.is_guess:
        return False
    if losses and REAL not in losses and not counters.any:
        return True
    signs = len(words.SETTINGS & names) + len(_FLAG.findall(segment.text))
    is_epoch_report = counters.any and any(meaning.role == "loss" for meaning in meanings)
    return signs >= (_MANY_SETTINGS if is_epoch_report else 1)


def is_prose(segment: Segment, meanings: list[FieldMeaning], counters: Counters) -> bool:
    """Only the text up to the loss counts: a report may well end in `saved best model`."""
    loss = next((at for at, meaning in enumerate(meanings) if meaning.role in LOSSES), None)
    if loss is not None:
        opening = " | ".join(map(_free_text, meanings[: loss + 1]))
        is_doubtful = meanings[loss].field.separator in ("is", "was") or not counters.any
        if is_doubtful and _SENTENCE_CONTINUES.match(meanings[loss].field.after):
            return True
    elif segment.bar:
        opening = segment.bar.title
    else:
        opening = " | ".join([meanings[0].field.key, *map(_free_text, meanings), meanings[-1].field.after])
    if not words.NOT_PROGRESS.isdisjoint(_WORD.findall(_BEST_TAG.sub("", opening.lower()))):
        return True
    if loss is not None and counters.any:
        limit = _SENTENCE_WITH_LOSS_AND_COUNTER
    elif loss is not None or any(meaning.role in words.CANONICAL for meaning in meanings):
        limit = _SENTENCE_WITH_METRIC
    else:
        limit = _SENTENCE
    return not segment.bar and any(run.count(" ") + 1 >= limit for run in _RUN_OF_WORDS.findall(opening))


def _free_text(meaning: FieldMeaning) -> str:
    """The text before a value, leaving out a key that cannot be part of a sentence."""
    field = meaning.field
    is_plain_key = meaning.role not in (*LOSSES, *COUNTERS) and (field.separator.strip() or " " not in field.key)
    return field.before if is_plain_key else field.before + field.key
