"""Decides which run a candidate belongs to. Between two equal claims it decides nothing. It does no I/O."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from alerter.jobfiles.claims import Claim, Run, Strength, are_of_one_writer, claim
from alerter.jobfiles.run import Clues, SearchTarget
from alerter.jobfiles.walk import Candidate
from alerter.observations.jobfiles import FileKind, Found

MOST_TIES = 32  # of one run
_RANKS_START_WITHIN_S = 10.0
_MOST_ENDED = 1000  # runs that are remembered, so that what they left is not taken for a live run's


class Outcome(NamedTuple):
    refused: list[Found]  # the newest first
    by_timing: list[Found]  # not tied yet: a run that we have not heard of may still turn up to claim them


class Ties:
    """A tie lasts, unless another run turns out to have a better claim."""

    def __init__(self) -> None:
        self._by_root = defaultdict[str, set[Run]](set)
        self._owners: dict[str, Run] = {}
        self._ended: dict[str, Run] = {}
        self.losers: list[Run] = []  # that lost a tie; the caller empties it

    def begin(self, key: str, target: SearchTarget) -> Run:
        """A run that begins again keeps what it had."""
        run = self._ended.pop(key, None) or Run(key, target)
        run.target, run.ended_at = target, None
        return run

    def set_clues(self, run: Run, clues: Clues) -> None:
        self._unlist(run)
        run.clues = clues
        for root in clues.roots:
            self._by_root[root].add(run)

    def end(self, run: Run, now: float) -> None:
        run.ended_at = now
        self._ended[run.key] = run
        if len(self._ended) > _MOST_ENDED:
            self.release(next(iter(self._ended)))

    def release(self, key: str) -> None:
        """Forget a run that has ended."""
        if run := self._ended.pop(key, None):
            self._unlist(run)
            for path in run.ties:
                self._owners.pop(path, None)

    def tie(self, run: Run, found: Found) -> None:
        if (loser := self._owners.get(found.path)) and loser is not run:
            del loser.ties[found.path]
            self.losers.append(loser)
        self._owners[found.path], run.ties[found.path] = run, found

    def decide(self, run: Run, candidates: Mapping[str, Candidate]) -> Outcome:
        """Metrics files come first and the oldest first, since each tie is a clue to the rest."""
        refused, by_timing = [], []
        run.remember(candidates)
        untied = (each for each in candidates.values() if each.path not in run.ties)
        for candidate in sorted(untied, key=lambda each: (each.kind is FileKind.CHECKPOINTS, each.created_by or 0)):
            own = claim(run, candidate, candidates)
            if objection := self._objection(run, own, candidate, candidates):
                refused.append((candidate, objection))
            elif own.strength is Strength.TIMING:
                by_timing.append(candidate)
            else:
                self.tie(run, Found(candidate.path, candidate.kind, own.reason))
                run.remember(candidates)
        likely = []
        for candidate in by_timing:
            own = claim(run, candidate, candidates)  # again, in the light of the ties that were just made
            if own.strength is Strength.NONE:
                refused.append((candidate, own.reason))
            elif other := next((each for each in by_timing if _are_alternatives(each, candidate)), None):
                refused.append((candidate, f"{other.path} could as well be the run's"))
            else:
                likely.append(Found(candidate.path, candidate.kind, own.reason))
        refused.sort(key=lambda pair: -(pair[0].created_by or pair[0].modified_at))
        return Outcome([Found(candidate.path, candidate.kind, reason) for candidate, reason in refused], likely)

    def _objection(self, run: Run, own: Claim, candidate: Candidate, around: Mapping[str, Candidate]) -> str:
        if own.strength is Strength.NONE:
            return own.reason
        if len(run.ties) >= MOST_TIES:
            return f"the run already has {MOST_TIES} files and folders"
        if owner := self._owners.get(candidate.path):
            theirs = claim(owner, candidate, around)
            if theirs.rank >= own.rank or (owner.ended_at is None and own.strength is Strength.TIMING):
                return f"it belongs to {owner.name}"
        for rival in self._near(candidate.path):
            if rival is not run and (theirs := claim(rival, candidate, around)).rank >= own.rank:
                is_left = rival.ended_at is not None and candidate.modified_at <= rival.ended_at
                if rival.ended_at is None or (is_left and own.strength < Strength.NAMED):
                    return f"it {'could as well be' if theirs.rank == own.rank else 'is likelier to be'} {rival.name}'s"
        return ""

    def _near(self, path: str) -> Iterator[Run]:
        while True:
            yield from sorted(self._by_root.get(path, ()), key=lambda run: run.key)
            if path == "/":
                return
            path = os.path.dirname(path)

    def _unlist(self, run: Run) -> None:
        for root in run.clues.roots:
            self._by_root[root].discard(run)
            if not self._by_root[root]:
                del self._by_root[root]


def _are_alternatives(one: Candidate, other: Candidate) -> bool:
    """Each rank may write an event file of its own into the run's folder."""
    is_same_folder = one.kind is not FileKind.CHECKPOINTS and os.path.dirname(one.path) == os.path.dirname(other.path)
    is_together = is_same_folder and abs((one.created_by or 0) - (other.created_by or 0)) < _RANKS_START_WITHIN_S
    return one.kind is other.kind and not (one is other or is_together or are_of_one_writer(one, other))
