"""Tells which of a line's fields are training's and which an evaluation's."""

import re

from alerter.parsing.grammar.names import COUNTERS, LOSSES, FieldMeaning, Split, split_of
from alerter.parsing.grammar.shapes import REAL
from alerter.parsing.grammar.vocabulary import CANONICAL

# A word alone, or at the head of a tag such as `[valid_inner]`. `test_run:` is too often the name of a job.
_LABEL = re.compile(r"(?<![\w./-])(?:[^\W\d_]+(?![\w/-]|\.\w)|(?:valid|val|eval)(?=[-_][a-z]+ ?[\]|:]))")
_STATED = re.compile(r"""(?i)\b(?:mode|split|phase|stage|subset|type|event|prefix)["']? ?[:=] ?["']?([a-z]+)""")
_OF_THE_RUN = (*(name for name in CANONICAL if "loss" not in name), "loss_scale", "elapsed", "time", "steps_per_s")


def labels(text: str) -> list[str]:
    """The words that stand alone, rather than in a name or a path."""
    return _LABEL.findall(text.lower())


def assign_splits(meanings: list[FieldMeaning], shape: str) -> None:
    """A separate word, as in `Val: loss 1 acc 2`, sets the split of the fields after it. `val_acc` does not."""
    scope: Split | None = split_of([word.lower() for word in _STATED.findall(shape)])
    inherited = []
    for meaning in meanings:
        field = meaning.field
        is_figure = meaning.is_label and field.mark == REAL  # `val 2.5` names a figure, not what follows
        scope = split_of(labels(field.before if is_figure else f"{field.before} {field.key}")) or scope
        counts = meaning.role in COUNTERS or (meaning is meanings[0] and field.total is not None)
        if counts and meaning.split:
            scope = meaning.split
        if meaning.split is None:
            meaning.split = scope
            inherited.append(meaning)
    if any(meaning.role in LOSSES and meaning.split != "evaluation" for meaning in meanings):
        # In `train loss 1, val loss 2, lr 3`, the learning rate is not the evaluation's.
        for meaning in inherited:
            if meaning.role in _OF_THE_RUN and meaning.split == "evaluation":
                meaning.split = None
