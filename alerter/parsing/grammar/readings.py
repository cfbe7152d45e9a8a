"""Decides what a shape reports: training, evaluation, or nothing, as for config dumps, code and prose.

A misread is worse than a gap, so whatever is in doubt is left out. A reading depends on the shape alone; what only
earlier lines can settle is marked in it, and left to `context`.
"""

import re
from collections.abc import Mapping
from enum import Enum, auto

from msgspec import Struct

from alerter.parsing.grammar import vocabulary as words
from alerter.parsing.grammar.claims import Claim, find_claim, find_unnamed_losses
from alerter.parsing.grammar.counters import Counters, find_counters
from alerter.parsing.grammar.extractor import MetricExtractor, build_extractor
from alerter.parsing.grammar.names import COUNTERS, LOSSES, FieldMeaning, classify_field, split_of
from alerter.parsing.grammar.prose import is_prose, is_setting
from alerter.parsing.grammar.rewrites import rewrite_shape
from alerter.parsing.grammar.segments import ProgressBar, Segment, split_segments
from alerter.parsing.grammar.shapes import BAR, REAL
from alerter.parsing.grammar.splits import assign_splits, labels
from alerter.parsing.grammar.units import Quantity

_MAX_REPORTS = 64  # glued into one line; more is a dump of history
_LOSS_KEY = re.compile(r"""["']loss["']: """)


class Kind(Enum):
    LOSS = auto()  # a report of the training loss, or of its parts
    PROGRESS = auto()  # a report with no loss, but a counter and a metric that we know
    FIGURES = auto()  # a counter with figures that we do not know
    FRAGMENT = auto()  # figures with no counter, which are a report only beside others
    HEADING = auto()  # counters alone, which the lines below may belong to
    BARE_BAR = auto()  # a progress bar that does not say what it counts
    OTHER_BAR = auto()  # one that counts something else
    EVALUATION = auto()
    PLAN = auto()  # how many steps there will be


class Reading(Struct, frozen=True):
    """Which of a line's values make one report."""

    kind: Kind
    counters: Counters
    gauges: MetricExtractor
    is_bar: bool
    claim: Claim | None  # for Kind.LOSS
    plain_step: int | None  # the index of the step, if the line is a step's loss and metrics and nothing more


def interpret(shape: str, aliases: Mapping[str, str]) -> tuple[Reading, ...]:
    segments = list(split_segments(rewrite_shape(shape)))
    is_history = "}, {" in shape and (len(segments) > 2 or len(_LOSS_KEY.findall(shape)) > 2)
    if is_history or len(segments) > _MAX_REPORTS:
        return ()
    return tuple(filter(None, (_read(segment, aliases) for segment in segments)))


def _read(segment: Segment, aliases: Mapping[str, str]) -> Reading | None:
    meanings = [classify_field(field, aliases) for field in segment.fields]
    assign_splits(meanings, segment.text)
    find_unnamed_losses(meanings, segment.text)
    counters = find_counters(meanings, segment.bar)
    if is_setting(segment, meanings, counters) or is_prose(segment, meanings, counters):
        return None
    training = [meaning for meaning in meanings if meaning.split != "evaluation"]
    evaluation = [meaning for meaning in meanings if meaning.split == "evaluation"]
    kind = _kind(segment.bar, training, evaluation, counters)
    if kind is None:
        return None
    if kind is Kind.EVALUATION:
        training = []
    gauges = build_extractor(training, evaluation, segment.bar)
    claim = find_claim(training, evaluation, counters) if kind is Kind.LOSS else None
    is_bar = segment.bar is not None or BAR in segment.text
    extras = (counters.epoch, counters.batch, gauges.elapsed, gauges.time, gauges.seconds)
    is_plain = claim and claim.is_whole and not (claim.beside_evaluation or is_bar) and extras == (None,) * len(extras)
    return Reading(kind, counters, gauges, is_bar, claim, counters.step if is_plain else None)


def _kind(
    bar: ProgressBar | None, training: list[FieldMeaning], evaluation: list[FieldMeaning], counters: Counters
) -> Kind | None:
    roles = {meaning.role for meaning in training}
    has_eval_loss = any(meaning.role in LOSSES for meaning in evaluation)
    if not roles.isdisjoint(LOSSES):
        return Kind.LOSS
    if "planned_steps" in roles and not counters.any:
        return Kind.PLAN
    if bar and not bar.counts_epochs:
        return Kind.EVALUATION if has_eval_loss and not training else _kind_of_bar(bar, roles)
    if has_eval_loss or (counters.any and any(it.field.mark == REAL or _is_position(it) for it in evaluation)):
        return Kind.EVALUATION
    if not roles.isdisjoint((*words.CANONICAL, "steps_per_s")):
        return Kind.PROGRESS if counters.within_epoch else Kind.FRAGMENT
    if any(meaning.field.mark == REAL and meaning.name and meaning.role != "epoch" for meaning in training):
        return Kind.FIGURES if counters.any else None
    return Kind.HEADING if _is_heading(training, counters) else None


def _is_heading(meanings: list[FieldMeaning], counters: Counters) -> bool:
    """True for a line of counters alone. An epoch must come first, since lines of settings also mention one."""
    named = [meaning for meaning in meanings if not meaning.is_label]
    if not named:
        return counters.batches is not None
    return counters.any and any(map(_is_position, named if counters.within_epoch else named[:1]))


def _is_position(meaning: FieldMeaning) -> bool:
    """`step 500` and `steps: 5/500` say where the run is, but `steps: 500` says how long it will be."""
    return meaning.role in COUNTERS and (not meaning.name.endswith("s") or meaning.field.total is not None)


def _kind_of_bar(bar: ProgressBar, roles: set[str | None]) -> Kind | None:
    title = [label for label in labels(bar.title) if label.upper() not in words.LOG_LEVELS]
    if split_of(title) == "evaluation":
        return Kind.EVALUATION
    if bar.count is None or (bar.unit and bar.unit.quantity not in (Quantity.STEP_RATE, Quantity.STEP_TIME)):
        return None
    if not words.SAMPLING_BARS.isdisjoint(title):
        return Kind.OTHER_BAR
    if not roles.isdisjoint((*COUNTERS, *words.CANONICAL)) or not words.TRAINING_BARS.isdisjoint(title):
        return Kind.PROGRESS
    if bar.total is None:
        return None
    return Kind.OTHER_BAR if title else Kind.BARE_BAR
