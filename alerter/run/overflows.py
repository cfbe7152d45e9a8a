"""An overflow counts once, however many ranks print it."""

from msgspec import Struct

from alerter.model import Event

OVERFLOWS_KEPT = 16  # ranks are never so many overflows out of step
SAME_MOMENT_S = 2.0  # ranks print one overflow within this of each other


class Overflow(Struct, array_like=True):
    scales: str
    lowers_scale: bool  # so the very next overflow cannot print the same
    reports: int  # how many had come before it
    time: float | None
    file: str
    rank: int | None


class OverflowFilter(Struct):
    """The latest skipped steps. Few of their lines print a step, so most are told apart by the scale."""

    step: int = -1
    recent: list[Overflow] = []

    def begin_epoch(self) -> None:
        """What their lines call a step may start again."""
        self.step = -1

    def take(self, event: Event, file: str, reports: int) -> bool:
        """Take in an overflow's line, and say whether it is of a new one."""
        scale_from, scale_to = event.overflow.scale_from, event.overflow.scale_to
        if event.step is not None:
            is_later, self.step = event.step > self.step, max(event.step, self.step)
            if not is_later and scale_to is None:
                return False
        lowers = scale_from is not None and scale_to is not None and scale_from != scale_to
        overflow = Overflow(f"{scale_from} {scale_to} {event.step}", lowers, reports, event.time, file, event.rank)
        if any(_repeats(overflow, earlier) for earlier in self.recent):
            return False
        self.recent = [*self.recent[1 - OVERFLOWS_KEPT :], overflow]
        return True


def _repeats(overflow: Overflow, earlier: Overflow) -> bool:
    if overflow.scales != earlier.scales:
        return False
    if overflow.time is not None and earlier.time is not None and overflow.time - earlier.time > SAME_MOMENT_S:
        return False
    if (overflow.file, overflow.rank) != (earlier.file, earlier.rank):
        return overflow.file != earlier.file or overflow.reports - earlier.reports <= 1
    return (overflow.rank is None or overflow.lowers_scale) and overflow.reports == earlier.reports
