"""Which of a log's losses is the training loss, where a line alone cannot say.

Logs also print the losses of evaluations that do not say so, estimates, parts of the loss, and their weights. A line
is weighed against the best evidence of training that the launch has given so far.
"""

from msgspec import Struct

from alerter.parsing.grammar.claims import Claim, Evidence

_USUAL_REPORTS = 3  # so many reports of a kind show that this is how the log reports, and no stray line
_NEW_STAGE_REPORTS = 20  # so many in a row without the usual loss are another stage of training


class LossChooser(Struct):
    best: Claim | None = None  # None until a loss has been reported
    usual: int = 0  # times that it has been made, up to `_USUAL_REPORTS`
    unusual: int = 0  # other claims since, of those that could take its place
    bare: int = 0  # whole losses believed with no evidence
    line: int = 0  # of the last report

    @property
    def is_counted(self) -> bool:
        return self.best is not None and self.best.evidence is Evidence.COUNTER

    def is_usual(self, claim: Claim) -> bool:
        return self.best is not None and claim.name == self.best.name

    def is_estimate(self, claim: Claim, step: int | None) -> bool:
        """nanoGPT's `step 0: train loss 4.2, val loss 4.2` is an evaluation, since its reports say just `loss`."""
        return not self.is_usual(claim) if self.is_counted else step == 0

    def believes(self, claim: Claim) -> bool:
        """A bare loss after better reports is more likely an evaluation's."""
        if claim.evidence or not self.best or not self.best.evidence:
            return True
        return self.bare >= _USUAL_REPORTS and claim.is_whole and not self.is_counted

    def repeats(self, claim: Claim | None) -> bool:
        """Whether accepting the claim would teach nothing new."""
        return (claim is self.best or claim == self.best) and self.usual >= _USUAL_REPORTS and not self.unusual

    def accept(self, claim: Claim, line: int) -> None:
        self.line = line
        if self.best is None or claim.strength > self.best.strength:
            self._adopt(claim)
        elif claim.name == self.best.name and claim.evidence is self.best.evidence:
            self.usual, self.unusual = min(self.usual + 1, _USUAL_REPORTS), 0
        else:
            self.doubt(claim)
        if not claim.evidence and claim.is_whole:
            self.bare += 1

    def doubt(self, claim: Claim) -> None:
        """Count a claim that is not the usual one, so that no early line can leave the rest of a log unread."""
        if self.best and (claim.evidence >= self.best.evidence or self.usual < _USUAL_REPORTS):
            self.unusual += 1
            if self.unusual >= _NEW_STAGE_REPORTS:
                self._adopt(claim)

    def _adopt(self, claim: Claim) -> None:
        self.best, self.usual, self.unusual = claim, 1, 0
