"""Gathers a metrics file's scalars into one sample for each step.

A step may take several records, so it is complete only when the next begins; `peek` gives it sooner.
The training step is the step of the loss, or of the first tag in a file that has no loss. Other series may be written
against another counter, such as the epoch, and their samples then have no step.
"""

import math
from collections.abc import Callable, Mapping

from msgspec import Struct

from alerter.model import Event, EventKind, Record, Sample
from alerter.parsing.grammar.counters import MAX_EPOCH
from alerter.parsing.grammar.extractor import MAX_DEVICE_GIB, RESERVED_NAMES
from alerter.parsing.grammar.shapes import as_count
from alerter.parsing.grammar.vocabulary import CANONICAL, SPEEDS
from alerter.parsing.metrics_files.tag_choice import TagChoice
from alerter.parsing.metrics_files.tags import Match, Tag

MAX_SCALARS = 500  # of one step, and as many again if well known: statistics for each layer make thousands
_QUOTED_SCALARS = 6
_LAST_TIME_S = 1e10  # in the year 2286

TagReader = Callable[[str], Tag | None]

_SUMMARY_TAG = "train_runtime"  # the first that Hugging Face's Trainer writes after its last step
_UNKNOWN_TAG = Tag(name="", priority=(Match.LOSS_PART, True, 0))


class Scalars(Struct):
    """What was written for one step."""

    step: int | None
    line: int  # of the latest record
    time: float | None
    values: dict[str, float] = {}  # by tag


class SampleBuilder(Struct):
    pending: Scalars | None = None  # the latest step, which more scalars may follow
    choices: dict[str, TagChoice] = {}  # by role
    first_tag: str | None = None
    step: int | None = None  # the latest training step
    furthest_step: int = 0  # of any series, since the latest training step
    has_other_counter: bool = False  # some series was seen to run ahead of the training step
    summary_step: int | None = None  # the step under which the summary of the run is being written

    def add(self, scalars: Scalars, tag_of: TagReader) -> list[Record]:
        """Take in one record's scalars. Gives the records of the step before, if this one ends it."""
        tags = {text: tag for text in scalars.values if (tag := tag_of(text))}
        if any(text.endswith(_SUMMARY_TAG) for text in tags):
            self.summary_step = scalars.step
            finish = Event(EventKind.FINISH, scalars.line, "The run's summary was written", scalars.time, scalars.step)
            return [*self.flush(tag_of), finish]
        if not tags or (scalars.step is not None and scalars.step == self.summary_step):
            return []
        pending, records = self.pending, []
        if pending is None or pending.step != scalars.step or _repeats(tags, pending):
            records = self.flush(tag_of)
            pending = self.pending = Scalars(scalars.step, scalars.line, scalars.time)
        pending.line, pending.time, self.summary_step = scalars.line, scalars.time, None
        for text, tag in tags.items():
            if len(pending.values) < MAX_SCALARS * (2 if tag.is_well_known else 1):
                pending.values[text] = scalars.values[text]
        return records

    def peek(self, tag_of: TagReader, *, is_mid_record: bool) -> list[Record]:
        """The latest step. If the file ends in mid-record, more of that step may come, and only a NaN cannot wait."""
        if self.pending and is_mid_record and all(map(math.isfinite, self.pending.values.values())):
            return []
        return self.flush(tag_of)

    def flush(self, tag_of: TagReader) -> list[Record]:
        scalars, self.pending = self.pending, None
        return self._build(scalars, tag_of) if scalars else []

    def _build(self, scalars: Scalars, tag_of: TagReader) -> list[Record]:
        tags = {text: tag for text in scalars.values if (tag := tag_of(text))}
        chosen = self._choose(tags, tag_of)
        metrics, quoted = _name_metrics(scalars.values, tags, chosen)
        if not metrics:
            return []
        is_evaluation = any(tag.is_evaluation for tag in tags.values())
        step = self._training_step(scalars.step, tags)
        shown = [f"{text} {scalars.values[text]:.6g}" for text in quoted[:_QUOTED_SCALARS]]
        text = " | ".join(shown if step is None else [f"step {step}", *shown])
        sample = Sample(scalars.line, step, scalars.time, metrics, text)
        if "epoch" in chosen and 0 <= (epoch := scalars.values[chosen["epoch"]]) < MAX_EPOCH:
            sample.epoch = epoch
        if "total" in chosen:
            sample.total = as_count(scalars.values[chosen["total"]])
        evaluation = [Event(EventKind.EVAL, sample.line, text, sample.time, step)] if is_evaluation else []
        return [*evaluation, sample]

    def _choose(self, tags: Mapping[str, Tag], tag_of: TagReader) -> dict[str, str]:
        """The tag that gives each role in this step."""
        by_role: dict[str, list[str]] = {}
        for text, tag in tags.items():
            if tag.role:
                by_role.setdefault(tag.role, []).append(text)

        def known(text: str) -> Tag:  # a stored choice may name a tag that the aliases no longer cover
            return tag_of(text) or _UNKNOWN_TAG

        chosen = {}
        for role, present in by_role.items():
            choice = self.choices.get(role) or self.choices.setdefault(role, TagChoice())
            if (best := choice.observe(present, known)) in present:
                chosen[role] = best
        return chosen

    def _training_step(self, step: int | None, tags: Mapping[str, Tag]) -> int | None:
        if self.first_tag is None:
            self.first_tag = next((text for text, tag in tags.items() if not tag.is_evaluation), None)
        loss = self.choices.get("loss")
        if step is None:
            return None
        if (loss.candidates[0] if loss else self.first_tag) in tags:
            self.has_other_counter |= (self.step or 0) <= step < self.furthest_step
            self.step = self.furthest_step = step
        self.furthest_step = max(self.furthest_step, step)
        is_in_line = self.step is None or step == self.step or (step > self.step and not self.has_other_counter)
        return step if is_in_line else None


def _repeats(tags: Mapping[str, Tag], pending: Scalars) -> bool:
    """True if a tag comes a second time. Lightning writes `epoch` again with each evaluation, which is no repeat."""
    return any(text in pending.values and not tag.is_counter for text, tag in tags.items())


def _name_metrics(
    values: Mapping[str, float], tags: Mapping[str, Tag], chosen: Mapping[str, str]
) -> tuple[dict[str, float], list[str]]:
    """The step's metrics, and its tags in the order in which to quote them."""
    metrics, others = {}, []
    for text, tag in tags.items():
        if tag.is_counter or (tag.role == "mfu" and values[text] < 0):  # a placeholder until it has been measured
            continue
        is_chosen = tag.role is not None and chosen.get(tag.role) == text
        if tag.role and is_chosen and tag.role != "steps_per_s":
            metrics[tag.role] = _in_canonical_unit(tag, values[text])
        if (not is_chosen or tag.keeps_name) and tag.name not in RESERVED_NAMES:
            metrics.setdefault(tag.name, values[text])
        if not (is_chosen and tag.role in CANONICAL):
            others.append(text)
    if "steps_per_s" in chosen and metrics.keys().isdisjoint(SPEEDS) and (rate := values[chosen["steps_per_s"]]) > 0:
        metrics["step_time_s"] = 1 / rate
    return metrics, [chosen[role] for role in CANONICAL if role in chosen] + others


def _in_canonical_unit(tag: Tag, value: float) -> float:
    value *= tag.scale
    if tag.role == "mfu" and not tag.has_unit and value <= 1:
        return value * 100
    while tag.role == "memory_gib" and MAX_DEVICE_GIB < value < math.inf:  # MiB or bytes
        value /= 1024
    return value


def wall_time(seconds: float | None) -> float | None:
    """Unix seconds, or None if they were left out or are absurd."""
    return seconds if seconds and 0 < seconds < _LAST_TIME_S else None
