"""Which rank a collective that timed out was waiting for.

The ranks that report a timeout had joined the collective. The one to look at is one that did not.
"""

from msgspec import Struct

from alerter.details import ErrorDetails

RANKS_KEPT = 1024


class Timeout(Struct, frozen=True):
    waiting: tuple[int, ...] = ()
    missing: tuple[int, ...] = ()  # a line says that they never joined
    idle: tuple[int, ...] = ()  # they had no collective under way

    def with_report(self, error: ErrorDetails) -> "Timeout":
        return Timeout(
            _with(self.waiting, error.waiting_rank, error.timed_out_rank),
            _with(self.missing, error.missing_rank),
            _with(self.idle, error.idle_rank),
        )

    def suspects(self, gpus: int) -> list[int]:
        """The ranks that were likely waited for. Silence points at a rank only if most of the others did report."""
        if named := set(self.missing) or set(self.idle) - set(self.waiting):
            return sorted(named)
        ranks = max(gpus, max(self.waiting, default=-1) + 1)
        is_few = ranks - len(self.waiting) <= len(self.waiting)
        return sorted(set(range(ranks)) - set(self.waiting)) if is_few else []


def _with(known: tuple[int, ...], *ranks: int | None) -> tuple[int, ...]:
    new = {rank for rank in ranks if rank is not None and rank not in known}
    return (*known, *sorted(new))[:RANKS_KEPT]
