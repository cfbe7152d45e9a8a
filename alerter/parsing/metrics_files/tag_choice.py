"""Chooses the one tag that gives a canonical metric, so that its series never mixes two.

A file may hold a loss for each step and another for each epoch, or a new tag for each stage of training. The choice is
made among the tags that appear at the start, and moves only when the chosen one has stopped appearing.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct

from alerter.parsing.metrics_files.tags import Match, Tag

# A tag that first appears within so many reports of the chosen one is logged as often as it is. One that appears more
# often than this, with none of the chosen one in between, is logged more often, or belongs to a later stage.
SETTLING_REPORTS = 3
MAX_CANDIDATES = 16  # a gradient norm for each layer makes hundreds


class TagChoice(Struct):
    candidates: list[str] = []  # the best first
    reports: int = 0  # of the best
    others: dict[str, int] = {}  # how often each other tag has appeared since the best did

    def observe(self, present: Sequence[str], tag_of: Callable[[str], Tag], *, needs_one: bool) -> str | None:
        """Take in one step's tags for this metric, and give the chosen tag, which may not be among them.

        With `needs_one`, several tags that are equally unsure, such as an actor's loss and a critic's, give none.
        """
        if new := [text for text in present if text not in self.candidates and self._may_join(text, tag_of)]:
            self._sort([*self.candidates, *new], tag_of)
        if self.candidates[0] in present:
            self.reports += 1
            self.others = {}
        else:
            self._count_others(present, tag_of)
        best = tag_of(self.candidates[0]).priority[0]
        is_tied = best > Match.NAME and any(tag_of(text).priority[0] is best for text in self.candidates[1:2])
        return None if needs_one and is_tied else self.candidates[0]

    def _may_join(self, text: str, tag_of: Callable[[str], Tag]) -> bool:
        if self.reports <= SETTLING_REPORTS:
            return True
        match, best = tag_of(text).priority[0], tag_of(self.candidates[0]).priority[0]
        return match < best and (match is Match.ALIAS or best is Match.LOSS_PART)

    def _count_others(self, present: Sequence[str], tag_of: Callable[[str], Tag]) -> None:
        best = tag_of(self.candidates[0]).priority[0]
        for text in present:
            may_replace = best is Match.LOSS_PART or (best > Match.ALIAS and tag_of(text).priority[0] < Match.LOSS_PART)
            if may_replace and (text in self.others or len(self.others) < MAX_CANDIDATES):
                self.others[text] = self.others.get(text, 0) + 1
        if max(self.others.values(), default=0) > SETTLING_REPORTS:
            self._sort(list(self.others), tag_of)
            self.reports, self.others = SETTLING_REPORTS + 1, {}

    def _sort(self, texts: list[str], tag_of: Callable[[str], Tag]) -> None:
        self.candidates = sorted(texts, key=lambda text: tag_of(text).priority)[:MAX_CANDIDATES]
