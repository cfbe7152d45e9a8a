"""Chooses the one tag that gives a canonical metric, so that its series never mixes two.

A file may hold a loss for each step and another for each epoch, or a new tag for each stage of training. The choice is
made among the tags that appear at the start, and moves only when the chosen one has stopped appearing.

Among losses that could each be a part, the total is the one whose name all the others add to: `vae_loss`, beside
`vae_recon_loss` and `vae_kld_loss`.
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

    def observe(self, present: Sequence[str], tag_of: Callable[[str], Tag]) -> str | None:
        """Take in one step's tags for this metric, and give the chosen tag, which may not be among them.

        Several losses that are equally unsure and have no total, such as an actor's and a critic's, give none.
        """
        if new := [text for text in present if text not in self.candidates and self._may_join(text, tag_of)]:
            self._sort([*self.candidates, *new], tag_of)
        if self.candidates[0] in present:
            self.reports += 1
            self.others = {}
        else:
            self._count_others(present, tag_of)
        return None if self._is_tied(tag_of) else self.candidates[0]

    def _is_tied(self, tag_of: Callable[[str], Tag]) -> bool:
        best = tag_of(self.candidates[0])
        if not best.subject:
            return False
        rivals = (tag for tag in map(tag_of, self.candidates[1:]) if tag.priority[0] is best.priority[0])
        return not all(best.subject <= rival.subject for rival in rivals)

    def _may_join(self, text: str, tag_of: Callable[[str], Tag]) -> bool:
        if self.reports <= SETTLING_REPORTS:
            return True
        tag, best = tag_of(text), tag_of(self.candidates[0])
        if tag.priority[0] is Match.ALIAS:
            return best.priority[0] is not Match.ALIAS
        is_coarser = tag.is_per_epoch and not best.is_per_epoch and not self._is_tied(tag_of)
        return best.priority[0] is Match.LOSS_PART and tag.priority[0] < Match.LOSS_PART and not is_coarser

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
        self.candidates = sorted(texts, key=lambda text: _rank(tag_of(text)))[:MAX_CANDIDATES]


def _rank(tag: Tag) -> tuple[int, ...]:
    match, *rest = tag.priority
    return match, len(tag.subject), *rest
