"""The incidents that differ between two builds' replays of one log."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from benchmarks.accuracy.builds import Incident


@dataclass(frozen=True)
class Difference:
    text: str
    is_only_wording: bool = False


def differences(old: list[Incident], new: list[Incident]) -> Iterator[Difference]:
    """Two incidents are the same one if the same rule opened them at the same line of the same file."""
    sides: dict[tuple[str, int, str], tuple[list[Incident], list[Incident]]] = defaultdict(lambda: ([], []))
    for side, incidents in enumerate((old, new)):
        for incident in incidents:
            sides[incident.file or "", incident.line, incident.rule][side].append(incident)
    for _, pair in sorted(sides.items()):
        for before, after in zip_longest(*pair):
            if before is None or after is None:
                only = before or after
                yield Difference(f"{'-' if before else '+'} {_title(only)} ({only.severity}): {only.summary}")
            elif changes := list(_changed_facts(before, after)):
                yield Difference(f"~ {_title(after)}: {', '.join(changes)}")
            elif before.words != after.words:
                parts = zip_longest(before.words.split("\n"), after.words.split("\n"), fillvalue="")
                reworded = "".join(f"\n    - {was}\n    + {now}" for was, now in parts if was != now)
                yield Difference(f"~ {_title(after)}: reworded{reworded}", is_only_wording=True)


def _title(incident: Incident) -> str:
    return f"{incident.rule} at line {incident.line}"


def _changed_facts(before: Incident, after: Incident) -> Iterator[str]:
    was, now = _facts(before), _facts(after)
    return (f"{name} {was[name]} -> {now[name]}" for name in was if was[name] != now[name])


def _facts(incident: Incident) -> dict[str, object]:
    return {
        "severity": incident.severity,
        "step": incident.step,
        "end_line": incident.end_line,
        "absorbed": bool(incident.absorbed_by),
        "cause": incident.evidence.get("cause"),
        "checkpoint": (incident.checkpoint or {}).get("step"),
    }
