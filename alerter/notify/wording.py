"""The words of the messages that are about many incidents: a group's, and a summary."""

import shlex
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from alerter import figures
from alerter.model import Incident, Severity
from alerter.notify.incident_log import RunGroup
from alerter.sinks.wording import ended, status_word, subject

MAX_SENTENCES = 12  # past a phone's screenful, runs are only named
MAX_NAMES = 100  # so many still fit in one Slack message
_MAX_HEADLINES = 3
_NAMES_WIDTH = 200  # characters in a line of names


def group_title(group: RunGroup, incidents: Sequence[Incident]) -> str:
    """14 of 60 runs of lr-sweep finished, 2 ended on NaN."""
    runs = figures.count(max(group.size, len(incidents)), "run")
    (deed, most), *others = Counter(map(_what_runs_did, incidents)).most_common()
    return f"{most:,} of {runs} of {group.name} {deed}" + "".join(f", {times:,} {deed}" for deed, times in others)


def group_commands(group: RunGroup, still_open: Sequence[Incident]) -> list[str]:
    """The line with the commands to quiet the group, if it needs one. `still_open` has the most severe first."""
    if not still_open or (worst := still_open[0]).severity is Severity.INFO:
        return []
    ack = f"alerter ack {worst.id}  or  " if worst.severity is Severity.CRITICAL else ""
    return [f"Quiet: {ack}alerter silence --run {shlex.quote(group.name)} --rule {worst.rule} --for 2h"]


def summary_title(incidents: Sequence[Incident]) -> str:
    """198 runs crashed (nccl), sft-7b stalled."""
    kinds = _by_kind(incidents)
    return ", ".join(map(_headline, kinds[:_MAX_HEADLINES])) + (", and more" if kinds[_MAX_HEADLINES:] else "")


def by_urgency(incidents: Iterable[Incident]) -> list[Incident]:
    by_name = sorted(incidents, key=_name)
    return sorted(by_name, key=lambda incident: (incident.status == "open", incident.severity), reverse=True)


def listing(incidents: Sequence[Incident]) -> list[str]:
    """A sentence for each of a few. Of many, one sentence for each kind, and the names of the rest."""
    if len(incidents) <= MAX_SENTENCES:
        return [*_actions(incidents), *map(_sentence, incidents)]
    lines = _actions(incidents)
    for first, *others in _by_kind(incidents):
        lines.append(_sentence(first))
        if others:
            names = ", ".join(_name(incident) for incident in others[:MAX_NAMES]) + (
                ", …" if others[MAX_NAMES:] else ""
            )
            rest = f"{len(others):,} more {_outcome(first)}: {names}"
            lines += textwrap.wrap(rest, _NAMES_WIDTH, break_long_words=False, break_on_hyphens=False)
    return lines


def _actions(incidents: Sequence[Incident]) -> list[str]:
    """They come first, since a long list is cut. Of many at one stage, the first stands for the rest."""
    by_stage = defaultdict(list)
    for action in (incident.action for incident in incidents if incident.action):
        by_stage[action.do, action.status].append(action.text)
    if sum(map(len, by_stage.values())) <= MAX_SENTENCES:
        return [text for texts in by_stage.values() for text in texts]
    return [
        f"{first} Likewise {figures.count(len(others), 'other job')}: see `alerter history`." if others else first
        for first, *others in by_stage.values()
    ]


def _by_kind(incidents: Sequence[Incident]) -> list[list[Incident]]:
    kinds = defaultdict(list)
    for incident in incidents:
        kinds[_outcome(incident)].append(incident)
    return list(kinds.values())


def _headline(alike: Sequence[Incident]) -> str:
    who = subject(alike[0]) if len(alike) == 1 or not alike[0].run else figures.count(len(alike), "run")
    return f"{who} {_outcome(alike[0])}"


def _outcome(incident: Incident) -> str:
    notes = ", ".join(str(note) for note in (incident.cause, _ending(incident)) if note)
    deed = _what_runs_did(incident) if incident.run else "had trouble of its own"
    return f"{deed} ({notes})" if notes else deed


def _sentence(incident: Incident) -> str:
    ending = _ending(incident)
    return f"{subject(incident)}: {incident.summary} ({ending + ', ' if ending else ''}{incident.id})"


def _ending(incident: Incident) -> str:
    if incident.status == "open" or incident.traits.is_good_news:
        return ""
    return "run ended" if ended(incident) else status_word(incident)


def _name(incident: Incident) -> str:
    return incident.run or "alerter"


def _what_runs_did(incident: Incident) -> str:
    return incident.traits.deed or f"set off {incident.rule}"
