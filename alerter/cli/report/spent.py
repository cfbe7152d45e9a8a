"""Where a run's wall time went, as the parts of a bar."""

from collections.abc import Sequence

from msgspec import Struct

from alerter import figures
from alerter.model import Incident
from alerter.run.wall_time import WallTime

_LEAST_SHARE = 0.001  # less is the rounding of printed times
_UNKNOWN_SHARE = 0.1  # of the bar, for a time of which not even the length is known


class Part(Struct, frozen=True):
    name: str
    share: float
    figure: str = ""
    amount: str = ""


class Spent(Struct, frozen=True):
    parts: list[Part]
    remark: str
    has_bar: bool = True  # without the time of training, it would show the other parts as nearly all


def spent(time: WallTime | None, incidents: Sequence[Incident], *, is_whole: bool) -> Spent:
    if time is None:
        return _from_speeds(incidents)
    shares = [(name, part / time.total, figures.duration(part)) for name, part in time.parts()]
    shares = [each for each in shares if each[1] >= _LEAST_SHARE]
    if is_whole:
        parts = [Part(name, share, _percent(share), amount) for name, share, amount in shares]
        remark = f"From the first report to the last, in all {figures.duration(time.total)}."
        return Spent(
            parts, remark if time.training else f"{remark} The log does not time its steps apart from the rest."
        )
    parts = [Part(name, share, amount) for name, share, amount in shares if name != "unknown"]
    remark = "The log's times do not cover the whole run, so these are only the parts that it timed."
    return Spent([*parts, Part("unknown", _UNKNOWN_SHARE, amount="the rest")], remark, has_bar=time.training > 0)


def _from_speeds(incidents: Sequence[Incident]) -> Spent:
    """Speeds without times still show what share of the time a stall took."""
    shares = [
        (share, number)
        for number, incident in enumerate(incidents, 1)
        if (share := incident.time_lost_fraction) and 0 < share < 1
    ]
    if not shares:
        return Spent([], "Unknown: no report of progress comes with a time, or with the time of a step.", has_bar=False)
    lost, number = max(shares)
    parts = [Part("training", 1 - lost, _percent(1 - lost)), Part("stalls", lost, _percent(lost))]
    return Spent(parts, f"During incident {number}; the log has no times.")


def _percent(share: float) -> str:
    return f"{share:.0%}" if 0.01 <= share <= 0.99 or share == 1 else f"{share:.1%}"
