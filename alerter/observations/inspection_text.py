"""An inspection in words: one sentence for an alert, and the whole for its thread."""

from collections.abc import Sequence
from itertools import groupby

from alerter import figures
from alerter.observations.inspection import Activity, Condition, Frame, Inspection, RankGroup

_MOST_NAMED = 4  # ranges of ranks, or hosts, in one sentence
_VERBS = {  # for one process, and for several
    Activity.STOPPED: ("is stopped", "are stopped"),
    Activity.BLOCKED: ("is in uninterruptible I/O", "are in uninterruptible I/O"),
    Activity.STILL: ("stands still", "stand still"),
    Activity.UNCLEAR: ("computes or spins", "compute or spin"),
    Activity.WORKING: ("is at work", "are at work"),
    Activity.WAITING: ("waits", "wait"),
}


def inspection_summary(inspection: Inspection, silent_s: float | None = None) -> str:
    """`silent_s` is how long the run has printed nothing. Without it, no length of time is claimed."""
    match inspection.condition:
        case Condition.ENDED:
            return "No process of the run is left, so it has ended."
        case Condition.UNKNOWN if not inspection.groups:
            return f"Its processes could not be inspected: {inspection.obstacle}."
        case Condition.UNKNOWN:
            return f"Its processes do not show whether it has hung: {inspection.obstacle}."
        case Condition.RANK_GONE:
            sentence = f"{_gone(inspection)}; {_others(inspection.groups, inspection.ranks_seen)}"
        case _:
            sentence = _first_and_others(inspection, silent_s)
    return f"{sentence[0].upper()}{sentence[1:]}."


def inspection_details(inspection: Inspection) -> str:
    """Each group of like ranks with its stack, innermost call first."""
    lines = []
    for group in inspection.groups:
        facts = [f"CPU {group.cpu_percent}%"]
        facts += [f"GPU {group.gpu_percent}%"] if group.gpu_percent is not None else []
        facts += [f"kernel: {group.kernel_wait}"] if group.kernel_wait else []
        heading = f"{_subject(group)} {_verb(group)} ({', '.join(facts)})"
        lines.append(heading[0].upper() + heading[1:])
        lines += [f"    {frame.function} ({frame.file}:{frame.line})" for frame in group.frames]
    if unlisted := inspection.ranks_seen - sum(group.count for group in inspection.groups):
        lines.append(f"Not listed: {figures.count(unlisted, 'more process')}.")
    if inspection.obstacle and inspection.condition is not Condition.UNKNOWN:
        lines.append(f"Not all could be seen: {inspection.obstacle}.")
    return "\n".join(lines)


def _first_and_others(inspection: Inspection, silent_s: float | None) -> str:
    first, *rest = inspection.groups
    others = inspection.ranks_seen - first.count
    subject = _subject(first) if others or first.count == 1 else f"all {first.count:,} {_noun(first)}"
    if silent_s is not None and first.activity in (Activity.STILL, Activity.WAITING):
        verb = "been" if first.activity is Activity.STILL else "waited"
        clause = f"{'has' if first.count == 1 else 'have'} {verb}{_place(first)} for {figures.duration(silent_s)}"
    else:
        clause = _verb(first) + _place(first)
    return f"{subject} {clause}; {_others(rest, others)}" if rest else f"{subject} {clause}"


def _others(groups: Sequence[RankGroup], total: int) -> str:
    """The largest group of the rest, with those that differ from it only in their stacks."""
    largest = max(groups, key=lambda group: group.count)
    like = sum(group.count for group in groups if _brief(group) == _brief(largest))
    verb = _VERBS[largest.activity][like > 1]
    if like == total:
        subject = "the other" if total == 1 else f"the other {total:,}"
    else:
        subject = f"{like:,} of the other {total:,}"
    return f"{subject} {verb}{_brief(largest)[1]}"


def _brief(group: RankGroup) -> tuple[Activity, str]:
    return group.activity, f" in `{group.call}`" if group.activity is Activity.WAITING and group.call else _place(group)


def _gone(inspection: Inspection) -> str:
    ranks, hosts = inspection.suspect_ranks, inspection.suspect_hosts
    if not ranks:
        return f"no answer came from {_some(hosts)}"
    subject = f"rank {ranks[0]}" if len(ranks) == 1 else f"ranks {_ranges(ranks)}"
    return f"{subject}{f' on {_some(hosts)}' if hosts else ''} {'has' if len(ranks) == 1 else 'have'} gone"


def _subject(group: RankGroup) -> str:
    if group.ranks:
        who = f"rank {group.ranks[0]}" if group.count == 1 else f"ranks {_ranges(group.ranks)}"
    elif group.count == 1:
        who = f"process {group.pid}" if group.frames else f"process {group.pid} (`{group.program}`)"
    else:
        who = f"{group.count:,} processes"
    return f"{who} on {_some(group.hosts)}"


def _noun(group: RankGroup) -> str:
    return "ranks" if group.ranks else "processes"


def _verb(group: RankGroup) -> str:
    return _VERBS[group.activity][group.count > 1]


def _place(group: RankGroup) -> str:
    own = group.own_frame
    if own and group.call:
        return f" in `{group.call}` (called from {_frame(own, '{}, {}')})"
    if own:
        return f" in {_frame(own, '{} ({})')}"
    return f" in `{group.call}`" if group.call else ""


def _frame(frame: Frame, layout: str) -> str:
    return layout.format(f"`{frame.function}`", f"{frame.file}:{frame.line}")


def _ranges(ranks: Sequence[int]) -> str:
    """0, 2-63"""
    runs = [[rank for _, rank in run] for _, run in groupby(enumerate(ranks), lambda pair: pair[1] - pair[0])]
    named = ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:_MOST_NAMED])
    more = sum(map(len, runs[_MOST_NAMED:]))
    return f"{named} and {more:,} more" if more else named


def _some(hosts: Sequence[str]) -> str:
    return ", ".join(hosts) if len(hosts) <= _MOST_NAMED else f"{len(hosts):,} hosts"
